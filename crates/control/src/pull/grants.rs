//! Keeps each pull cluster's roles, Lease and Secrets, and withdraws them.

use std::sync::Arc;

use anyhow::{Context, Result};
use flotilla_api::{agent::AGENT_OF, cluster::Cluster};
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_plan::cluster::agent::rights::{self, RBAC};
use flotilla_runtime::{Change, Client, Key, Priority, Queue, Selection, Store, Stored, Task, watch};
use serde_json::{Value, json};

use super::KINDS;

/// What we decide of an object. An agent writes the rest of its Lease and Secrets.
#[derive(PartialEq)]
struct Granted {
    cluster: String,
    key: Key,
    terms: Value,
}

impl Granted {
    fn of(object: &Value) -> Self {
        Self {
            cluster: object.label(AGENT_OF).unwrap_or_default().into(),
            key: Key::of(object),
            terms: json!([object["metadata"]["ownerReferences"], object["rules"], object["subjects"]]),
        }
    }
}

impl Stored for Granted {
    /// The cluster.
    type Index = String;

    fn decode(object: Value) -> Result<Self> {
        Ok(Self::of(&object))
    }

    fn indexes(&self) -> Vec<String> {
        vec![self.cluster.clone()]
    }
}

pub struct Grants {
    client: Client,
    kinds: [(&'static ApiResource, Arc<Store<Granted>>); KINDS.len()],
}

impl Grants {
    pub(super) fn new(client: Client, clusters: &Arc<Queue<String>>) -> Self {
        let store = |clusters: Arc<Queue<String>>| {
            Store::new(move |change: Change<Granted>| {
                if change.old != change.new {
                    change.both().for_each(|granted| clusters.add(granted.cluster.clone(), Priority::Replay));
                }
            })
        };
        Self { client, kinds: KINDS.map(|kind| (kind, store(clusters.clone()))) }
    }

    pub(super) async fn start(&self) -> Vec<Task> {
        let follow = |(kind, store): &(&ApiResource, Arc<Store<Granted>>)| {
            let selection = Selection { metadata_only: kind.kind == "Secret", ..Selection::labels(AGENT_OF) };
            watch(self.client.api(kind, ""), selection, store.clone())
        };
        let tasks = self.kinds.iter().map(follow).collect();
        for (_, store) in &self.kinds {
            store.synced().await;
        }
        tasks
    }

    pub async fn keep(&self, cluster: &Cluster) -> Result<()> {
        let mut outcome = Ok(());
        for wanted in rights::of_agent(cluster) {
            let Some((kind, store)) = self.kinds.iter().find(|(kind, _)| kind.kind == wanted.kind()) else { continue };
            if store.get(&Key::of(&wanted)).is_none_or(|held| *held != Granted::of(&wanted)) {
                // A Secret that its agent has spoilt must not keep the bindings from changing.
                let written = self.write(kind, &wanted, &cluster.metadata.uid).await.map(|it| store.record(it));
                outcome = outcome.and(written.with_context(|| format!("cannot keep {} {}", kind.kind, wanted.name())));
            }
        }
        outcome
    }

    /// The garbage collector would do it too, but perhaps only after another cluster has taken the name.
    pub async fn withdraw(&self, cluster: &str) -> Result<()> {
        let mut outcome = Ok(());
        for (kind, store) in &self.kinds {
            for Key { namespace, name } in store.find(&cluster.to_owned()).iter().map(|granted| &granted.key) {
                let is_granted = |live: &Value| live.label(AGENT_OF) == Some(cluster);
                let deleted = self.client.api(kind, namespace).delete_if(name, is_granted).await;
                // An agent can protect its Lease and Secrets from deletion, which must not hold up its dismissal.
                if kind.group == RBAC || deleted.as_ref().is_err_and(|error| error.code() != Some(403)) {
                    outcome = outcome.and(deleted.map(drop));
                }
            }
        }
        Ok(outcome?)
    }

    async fn write(&self, kind: &ApiResource, wanted: &Value, owner: &str) -> Result<Value> {
        let api = self.client.api(kind, wanted.namespace());
        let Some(live) = api.get::<Value>(wanted.name()).await? else { return Ok(api.create(wanted).await?) };
        let mut wanted = wanted.clone();
        wanted.set_at(&["metadata", "resourceVersion"], live.resource_version());
        // Nothing is inherited from an earlier cluster of this name.
        let is_own = live.list_at(&["metadata", "ownerReferences"]).iter().any(|held| held["uid"] == owner);
        Ok(if is_own { api.merge_patch(live.name(), &wanted).await? } else { api.replace(&wanted).await? })
    }
}
