//! Keeps each push member connected with the credential that its Secret holds now.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context as _, Result, anyhow, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_api::cluster::{Cluster, ClusterSpec, SyncMode};
use flotilla_object::{ObjectExt, digest};
use flotilla_plan::pause;
use flotilla_runtime::{Client, Endpoint, Key, Priority, Queue, Selection, Store, Task, builtin, watch};
use parking_lot::Mutex;
use serde_json::Value;

use crate::member::{self, Courier, Member, Members};

pub enum Connection {
    Open(Arc<Member>),
    /// Why the Cluster and its Secret make no connection.
    Unusable(String),
    /// It is a pull member, or its Secret is not loaded yet.
    None,
}

/// One watch for each cluster, on its Secret alone: the control plane may hold very many others.
pub struct Connections {
    client: Client,
    queue: Arc<Queue<String>>,
    members: Arc<Members>,
    courier: Arc<Courier>,
    watched: Mutex<BTreeMap<String, WatchedSecret>>,
    /// Each cluster's latest client, with its Cluster's UID. A deletion in the foreground takes the Secret first.
    latest: Mutex<BTreeMap<String, (String, Client)>>,
}

struct WatchedSecret {
    key: Key,
    store: Arc<Store<Value>>,
    _tasks: [Task; 2],
}

impl Connections {
    /// A change to a cluster's Secret puts the cluster on `queue`.
    pub fn new(client: Client, queue: Arc<Queue<String>>, members: Arc<Members>, courier: Arc<Courier>) -> Self {
        Self { client, queue, members, courier, watched: Mutex::default(), latest: Mutex::default() }
    }

    fn store(&self, cluster: &str, key: &Key) -> Arc<Store<Value>> {
        let mut watched = self.watched.lock();
        if let Some(held) = watched.get(cluster).filter(|held| held.key == *key) {
            return held.store.clone();
        }
        let (queue, name) = (self.queue.clone(), cluster.to_owned());
        let wake = move || queue.add(name.clone(), Priority::Fresh);
        let store = Store::new({
            let wake = wake.clone();
            move |_| wake()
        });
        let (api, loading) = (self.client.api(&builtin::SECRET, &key.namespace), store.clone());
        let tasks = [
            watch(api, Selection::named(&key.name), store.clone()),
            Task::spawn(async move {
                loading.synced().await;
                wake();
            }),
        ];
        watched.insert(cluster.into(), WatchedSecret { key: key.clone(), store: store.clone(), _tasks: tasks });
        store
    }

    pub fn ensure(&self, cluster: &Cluster) -> Connection {
        let name = &cluster.metadata.name;
        if cluster.spec.sync_mode == SyncMode::Pull {
            self.close(name);
            return Connection::None;
        }
        match self.connect(cluster) {
            Ok(Some(member)) => {
                member.brake.follow(cluster);
                Connection::Open(member)
            }
            Ok(None) => Connection::None,
            Err(error) => {
                self.members.remove(name);
                Connection::Unusable(format!("{error:#}"))
            }
        }
    }

    /// Stops the writes to a member that is connected, if the Cluster is paused.
    pub fn brake(&self, cluster: &Cluster) {
        let member = self.members.get(&cluster.metadata.name).filter(|_| pause::is_paused(cluster));
        member.into_iter().for_each(|member| member.brake.follow(cluster));
    }

    /// A client for a cluster that is being removed, whose Secret may have gone already.
    pub async fn last_visit(&self, Cluster { metadata, spec, .. }: &Cluster) -> Result<Client> {
        visit(&self.client, spec).await.map(|client| client.fenced_like(&self.client)).or_else(|error| {
            let latest = self.latest.lock().get(&metadata.name).cloned();
            latest.filter(|(uid, _)| *uid == metadata.uid).map(|(_, client)| client).ok_or(error)
        })
    }

    /// Drops all that is held for a Cluster that has gone.
    pub fn forget(&self, name: &str) {
        self.close(name);
        self.latest.lock().remove(name);
    }

    pub fn close(&self, name: &str) {
        self.members.remove(name);
        self.watched.lock().remove(name);
    }

    fn connect(&self, cluster: &Cluster) -> Result<Option<Arc<Member>>> {
        let (name, spec) = (&cluster.metadata.name, &cluster.spec);
        let reference = spec.secret_ref.as_ref().context("spec.secretRef is not set; run `flotilla join`")?;
        let key = Key::new(&reference.namespace, &reference.name);
        let store = self.store(name, &key);
        if !store.is_synced() {
            return store.failure().map_or(Ok(None), |why| Err(anyhow!("cannot read the Secret {key}: {why}")));
        }
        let secret =
            store.get(&key).with_context(|| format!("the Secret {key} does not exist; run `flotilla join` again"))?;
        let endpoint = endpoint(spec, &secret).with_context(|| format!("cannot use the Secret {key}"))?;

        let settings = digest(&(&cluster.metadata.uid, &endpoint, &spec.resource_models));
        if let Some(member) = self.members.get(name).filter(|member| member.settings == settings) {
            return Ok(Some(member));
        }
        let client = endpoint.connect()?.fenced_like(&self.client);
        self.latest.lock().insert(name.clone(), (cluster.metadata.uid.clone(), client.clone()));
        tracing::info!(cluster = name, server = client.server(), "connecting");
        let (queue, queued) = (self.queue.clone(), name.clone());
        let changed = Arc::new(move || queue.add(queued.clone(), Priority::Fresh));
        let member = member::start(name, settings, client, spec.resource_models.clone(), self.courier.clone(), changed);
        self.members.insert(member.clone());
        Ok(Some(member))
    }
}

/// A client for reading a pull member, with the credential that its agent has reported.
pub async fn visit(plane: &Client, spec: &ClusterSpec) -> Result<Client> {
    let unreported = "it is in pull mode, and its agent does not run with --report-secrets=KubeCredentials";
    let reference = spec.secret_ref.as_ref().context(unreported)?;
    let secret = plane.api(&builtin::SECRET, &reference.namespace).get(&reference.name).await?;
    endpoint(spec, &secret.unwrap_or_default()).context("cannot use its Secret")?.connect()
}

fn endpoint(spec: &ClusterSpec, secret: &Value) -> Result<Endpoint> {
    let entry = |key: &str| {
        let bytes = BASE64_STANDARD.decode(secret.str_at(&["data", key])).ok();
        bytes.and_then(|bytes| String::from_utf8(bytes).ok()).with_context(|| format!("its {key} is not text"))
    };
    let token = entry("token")?.trim().to_owned();
    ensure!(!token.is_empty(), "it has no token");
    Ok(Endpoint {
        url: spec.api_endpoint.clone(),
        token,
        ca_bundle: entry("caBundle")?,
        server_name: Some(entry("serverName")?).filter(|name| !name.is_empty()),
        insecure: spec.insecure_skip_tls_verification,
        proxy_url: spec.proxy_url.clone(),
        proxy_headers: spec.proxy_header.clone(),
    })
}
