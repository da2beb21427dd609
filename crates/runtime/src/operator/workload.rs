//! The objects that run an operator on a cluster.

use flotilla_object::StringMap;
use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec};
use k8s_openapi::api::core::v1::{Container, ContainerPort, PodSpec, PodTemplateSpec, ServiceAccount};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::Rules;
use crate::manifest;

/// Where the pod's probes look for the operator.
pub const STATUS_PORT: u16 = 8080;

#[derive(Clone, Debug)]
pub struct Bundle {
    /// Of the account, its roles and the Deployment.
    pub name: &'static str,
    pub image: String,
    pub namespace: String,
    /// Confines the operator, and its rights, to the objects of its own namespace.
    pub namespaced: bool,
    pub pull_secrets: Vec<String>,
}

impl Bundle {
    /// In the order in which to apply them. The namespace is not among them, so that deleting them spares it.
    pub fn objects(&self, crd: Value, Rules { cluster, watched, own }: Rules, args: Vec<String>) -> Vec<Value> {
        let (everywhere, here) = match self.namespaced {
            true => (cluster, [watched, own].concat()),
            false => ([cluster, watched].concat(), own),
        };
        // Operators in two namespaces must not share, or delete, each other's rights.
        let cluster_role = format!("{}:{}", self.name, self.namespace);
        let cluster_wide = || ObjectMeta { labels: Some(self.labels()), ..manifest::named(&cluster_role) };
        let subjects = || Some(vec![manifest::account(&self.namespace, self.name)]);
        vec![
            crd,
            json!(ServiceAccount { metadata: self.metadata(), ..Default::default() }),
            json!(ClusterRole { metadata: cluster_wide(), rules: Some(everywhere), ..Default::default() }),
            json!(ClusterRoleBinding {
                metadata: cluster_wide(),
                role_ref: manifest::role_ref("ClusterRole", &cluster_role),
                subjects: subjects(),
            }),
            json!(Role { metadata: self.metadata(), rules: Some(here) }),
            json!(RoleBinding {
                metadata: self.metadata(),
                role_ref: manifest::role_ref("Role", self.name),
                subjects: subjects()
            }),
            json!(self.deployment(args)),
        ]
    }

    fn metadata(&self) -> ObjectMeta {
        ObjectMeta { labels: Some(self.labels()), ..manifest::named_in(&self.namespace, self.name) }
    }

    fn deployment(&self, args: Vec<String>) -> Deployment {
        let port = ContainerPort {
            name: Some("status".into()),
            container_port: STATUS_PORT.into(),
            protocol: Some("TCP".into()),
            ..Default::default()
        };
        let container = Container {
            name: "operator".into(),
            image: Some(self.image.clone()),
            image_pull_policy: Some("IfNotPresent".into()),
            args: Some(args),
            ports: Some(vec![port]),
            readiness_probe: Some(manifest::probe("status", "/readyz", 2)),
            liveness_probe: Some(manifest::probe("status", "/healthz", 20)),
            resources: Some(manifest::requests("10m", "32Mi")),
            security_context: Some(manifest::restricted_container(&[])),
            ..Default::default()
        };
        let pod = PodSpec {
            service_account_name: Some(self.name.into()),
            security_context: Some(manifest::restricted_pod()),
            containers: vec![container],
            image_pull_secrets: Some(manifest::pull_secrets(&self.pull_secrets)).filter(|all| !all.is_empty()),
            ..Default::default()
        };
        let template = PodTemplateSpec { metadata: Some(manifest::labelled(self.labels())), spec: Some(pod) };
        let spec = DeploymentSpec { selector: manifest::selector(self.labels()), template, ..Default::default() };
        Deployment { metadata: self.metadata(), spec: Some(spec), status: None }
    }

    fn labels(&self) -> StringMap {
        manifest::string_map(&[("app.kubernetes.io/name", self.name), ("app.kubernetes.io/instance", self.name)])
    }
}
