//! The objects that make a cluster a member.

use anyhow::{Result, ensure};
use flotilla_api::accounts::Accounts;
use flotilla_api::keys::label;
use flotilla_api::names::{IMPERSONATOR, Identity};
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_runtime::builtin::{CLUSTER_ROLE, CLUSTER_ROLE_BINDING, NAMESPACE, SECRET, SERVICE_ACCOUNT};
use flotilla_runtime::{Api, Client, manifest};
use k8s_openapi::api::core::v1::{Namespace, Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;
use serde_json::{Value, json};

pub const TOKEN_TYPE: &str = "kubernetes.io/service-account-token";
pub const TOKEN_OWNER: &str = "kubernetes.io/service-account.name";

#[derive(Clone, Debug)]
pub struct Object {
    pub resource: &'static ApiResource,
    pub body: Value,
}

impl Object {
    pub fn new(resource: &'static ApiResource, namespace: &str, name: &str, body: impl Serialize) -> Self {
        let mut body = json!(body);
        body.set_at(&["metadata", "name"], name);
        if resource.namespaced {
            body.set_at(&["metadata", "namespace"], namespace);
        }
        body.set_label(label::SYSTEM, "true");
        Self { resource, body }
    }

    pub fn api(&self, client: &Client) -> Api {
        client.api(self.resource, self.body.namespace())
    }

    pub fn identity(&self) -> Identity {
        Identity::new(&self.resource.api_version(), &self.resource.kind, self.body.namespace(), self.body.name())
    }

    /// The first field in which an existing object of this name is not what we would make.
    pub fn differs(&self, existing: &Value) -> Option<&'static str> {
        let paths: [&[&str]; 5] =
            [&["rules"], &["roleRef"], &["subjects"], &["type"], &["metadata", "annotations", TOKEN_OWNER]];
        let differs = |path: &&[&str]| self.body.at(path).is_some_and(|wanted| existing.at(path) != Some(wanted));
        paths.into_iter().find(differs).and_then(|path| path.last().copied())
    }
}

pub fn namespace(name: &str) -> Object {
    Object::new(&NAMESPACE, "", name, Namespace::default())
}

pub fn check_unreserved(cluster: &str) -> Result<()> {
    ensure!(Accounts::shared(cluster).controller != IMPERSONATOR, "the name {cluster:?} is reserved; choose another");
    Ok(())
}

/// What a member needs besides the namespace, in the order of creation.
pub fn on_member(names: &Accounts, namespace: &str) -> Vec<Object> {
    accounts(names, namespace).into_iter().rev().flat_map(|(_, objects)| objects).collect()
}

/// The controllers' account and the impersonator, each by its name and with the objects that it takes.
pub fn accounts(names: &Accounts, namespace: &str) -> [(String, Vec<Object>); 2] {
    let [impersonator, (account, mut objects)] = [names.impersonator.clone(), names.controller.clone()].map(|name| {
        // From Kubernetes 1.24 on, an account gets a token only if such a Secret asks for one.
        let metadata =
            ObjectMeta { annotations: Some(manifest::string_map(&[(TOKEN_OWNER, &name)])), ..Default::default() };
        let token = Secret { metadata, type_: Some(TOKEN_TYPE.into()), ..Default::default() };
        let objects = vec![
            Object::new(&SERVICE_ACCOUNT, namespace, &name, ServiceAccount::default()),
            Object::new(&SECRET, namespace, &name, token),
        ];
        (name, objects)
    });
    objects.extend(all_rights(&names.role(), namespace, &account));
    [(account, objects), impersonator]
}

/// A ClusterRole and its binding, which let an account do anything.
pub fn all_rights(role: &str, namespace: &str, account: &str) -> [Object; 2] {
    let all = || manifest::strings(&["*"]);
    let rules = vec![
        PolicyRule { api_groups: Some(all()), resources: Some(all()), verbs: all(), ..Default::default() },
        PolicyRule { non_resource_urls: Some(all()), verbs: vec!["get".into()], ..Default::default() },
    ];
    let rules = ClusterRole { rules: Some(rules), ..Default::default() };
    let grant = ClusterRoleBinding {
        role_ref: manifest::role_ref("ClusterRole", role),
        subjects: Some(vec![manifest::account(namespace, account)]),
        ..Default::default()
    };
    [Object::new(&CLUSTER_ROLE, "", role, rules), Object::new(&CLUSTER_ROLE_BINDING, "", role, grant)]
}

/// The control plane's copies of the two tokens, the controllers' and the impersonator's, as yet without data.
pub fn on_plane(cluster: &str, namespace: &str) -> [Object; 2] {
    [cluster.to_owned(), format!("{cluster}-impersonator")]
        .map(|name| Object::new(&SECRET, namespace, &name, Secret::default()))
}
