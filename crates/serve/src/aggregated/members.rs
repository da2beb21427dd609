//! This replica's connections to the members, made when they are first needed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use flotilla_api::accounts::Accounts;
use flotilla_api::cluster::{Cluster, LocalSecretReference, SyncMode};
use flotilla_api::keys::condition;
use flotilla_api::resources::CLUSTER;
use flotilla_object::{Conditions, ObjectExt, digest};
use flotilla_plan::cluster::impersonation::{Grantees, Role, RoleBinding};
use flotilla_runtime::{Client, Endpoint, Key, Selection, Store, Task, Typed, builtin, watch};
use http::HeaderMap;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::answer::Refusal;
use super::link::Link;
use super::loaded;
use crate::front_proxy::Caller;

/// How long a Secret is relied on before it is read again.
const SECRET_LIFE: Duration = Duration::from_secs(5);

/// Whose rights a request has on a member.
#[derive(Clone)]
pub(super) enum Authority {
    /// The controllers', by `secretRef`.
    Own,
    /// This user's, by `impersonatorSecretRef`.
    Caller(Caller),
}

pub(super) type Known = Typed<Cluster>;

#[derive(Clone)]
pub(super) struct Connection {
    pub client: Client,
    /// Changes with the address and the credentials.
    pub settings: String,
    /// The Cluster's UID, generation and accounts, when the Secrets were read.
    basis: (String, i64, Accounts),
    read: Instant,
}

pub(super) struct Members {
    client: Client,
    pub clusters: Arc<Store<Known>>,
    /// Hears of each change to a Cluster.
    pub changed: Arc<Notify>,
    roles: Arc<Store<Typed<Role>>>,
    bindings: Arc<Store<Typed<RoleBinding>>>,
    /// By cluster, and by whether they impersonate.
    connections: Mutex<BTreeMap<(String, bool), Connection>>,
}

impl Members {
    pub fn new(client: Client) -> Arc<Self> {
        let changed = Arc::new(Notify::new());
        let notify = changed.clone();
        let (clusters, roles, bindings) =
            (Store::new(move |_| notify.notify_one()), Store::new(|_| ()), Store::new(|_| ()));
        Arc::new(Self { client, clusters, changed, roles, bindings, connections: Mutex::default() })
    }

    pub fn start(&self) -> [Task; 3] {
        let api = |resource| self.client.api(resource, "");
        [
            watch(api(&CLUSTER), Selection::all(), self.clusters.clone()),
            watch(api(&builtin::CLUSTER_ROLE), Selection::all(), self.roles.clone()),
            watch(api(&builtin::CLUSTER_ROLE_BINDING), Selection::all(), self.bindings.clone()),
        ]
    }

    pub async fn loaded(&self) -> Result<()> {
        loaded(&self.clusters, "the Clusters").await?;
        loaded(&self.roles, "the ClusterRoles").await?;
        loaded(&self.bindings, "the ClusterRoleBindings").await
    }

    pub fn names(&self) -> Vec<String> {
        self.clusters.keys("").into_iter().map(|key| key.name).collect()
    }

    /// Why the cluster is known to be down, if it is. An answer from several members does not wait for such a one.
    pub fn outage(&self, name: &str) -> Option<String> {
        let known = self.clusters.get(&Key::new("", name))?;
        let ready = known.0.status.conditions.of_type(condition::READY).filter(|ready| !ready.is_true())?;
        Some(format!("it is not ready: {}", ready.message))
    }

    pub async fn link(&self, name: &str, authority: &Authority) -> Result<Link, Refusal> {
        let Authority::Caller(caller) = authority else {
            return Ok(Link::to_member(name, &self.connect(name, false).await?.client, HeaderMap::new()));
        };
        let client = self.connect(name, true).await?.client;
        let (roles, bindings) = (self.roles.all(), self.bindings.all());
        let grantees = Grantees::of(name, roles.iter().map(|it| &it.0), bindings.iter().map(|it| &it.0));
        Ok(Link::to_member(name, &client, caller.on_member(|group| grantees.passes(group))))
    }

    pub async fn connect(&self, name: &str, impersonates: bool) -> Result<Connection, Refusal> {
        self.loaded().await?;
        let known = self.clusters.get(&Key::new("", name));
        let known =
            known.ok_or_else(|| Refusal::new(404, format!("clusters.cluster.karmada.io {name:?} not found")))?;
        let (key, basis) = (
            (name.to_owned(), impersonates),
            (known.0.metadata.uid.clone(), known.0.metadata.generation, Accounts::of(&known.0)),
        );
        let held = self.connections.lock().get(&key).cloned();
        if let Some(held) = held.clone().filter(|held| held.basis == basis && held.read.elapsed() < SECRET_LIFE) {
            return Ok(held);
        }
        let context = || format!("cannot connect to the cluster {name}");
        let endpoint = self.endpoint(&known.0, impersonates).await.with_context(context)?;
        let settings = digest(&endpoint);
        let client = match held.filter(|held| held.settings == settings) {
            Some(held) => held.client,
            None => endpoint.connect().with_context(context)?,
        };
        let (connection, mut connections) =
            (Connection { client, settings, basis, read: Instant::now() }, self.connections.lock());
        connections.retain(|(name, _), _| self.clusters.get(&Key::new("", name)).is_some());
        connections.insert(key, connection.clone());
        Ok(connection)
    }

    async fn endpoint(&self, Cluster { spec, .. }: &Cluster, impersonates: bool) -> Result<Endpoint> {
        let (field, reference) = match impersonates {
            true => ("impersonatorSecretRef", &spec.impersonator_secret_ref),
            false => ("secretRef", &spec.secret_ref),
        };
        let remedy = match spec.sync_mode {
            SyncMode::Push => "run `flotilla join` again",
            SyncMode::Pull => "a pull member reports it only when asked to, by its agent's --report-secrets",
        };
        let reference = reference.as_ref().with_context(|| format!("its spec.{field} is not set; {remedy}"))?;
        ensure!(!spec.api_endpoint.is_empty(), "its spec.apiEndpoint is not set; set it to the member's API server");
        let [token, mut ca_bundle, mut server_name] = self.secret(reference).await?;
        ensure!(!token.is_empty(), "the Secret {}/{} has no token; {remedy}", reference.namespace, reference.name);
        if let Some(own) = spec.secret_ref.as_ref().filter(|_| impersonates && ca_bundle.is_empty()) {
            [_, ca_bundle, server_name] = self.secret(own).await?;
        }
        Ok(Endpoint {
            url: spec.api_endpoint.clone(),
            token,
            ca_bundle,
            server_name: Some(server_name).filter(|name| !name.is_empty()),
            insecure: spec.insecure_skip_tls_verification,
            proxy_url: spec.proxy_url.clone(),
            proxy_headers: spec.proxy_header.clone(),
        })
    }

    /// Its `token`, `caBundle` and `serverName`.
    async fn secret(&self, LocalSecretReference { namespace, name }: &LocalSecretReference) -> Result<[String; 3]> {
        let secret: Option<Value> = self.client.api(&builtin::SECRET, namespace).get(name).await?;
        let secret = secret.with_context(|| format!("the Secret {namespace}/{name} does not exist"))?;
        let entry = |key| BASE64_STANDARD.decode(secret.str_at(&["data", key])).unwrap_or_default();
        Ok(["token", "caBundle", "serverName"].map(|key| String::from_utf8_lossy(&entry(key)).trim().into()))
    }
}
