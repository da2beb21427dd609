//! What `flotilla pause` has stored, and its way onto each Cluster.

use std::sync::Arc;

use flotilla_api::{cluster::Cluster, keys::namespace};
use flotilla_plan::pause::{self, Pauses};
use flotilla_runtime::{Client, Key, Priority, Queue, Selection, Store, Task, builtin, watch};
use serde_json::Value;

use crate::cache::CachedCluster;

pub struct Asked(Arc<Store<Value>>);

impl Asked {
    /// A change queues every cluster.
    pub fn new(queue: Arc<Queue<String>>, clusters: Arc<Store<CachedCluster>>) -> Self {
        Self(Store::new(move |_| clusters.keys("").into_iter().for_each(|key| queue.add(key.name, Priority::Fresh))))
    }

    pub async fn load(&self, client: &Client) -> Task {
        let task =
            watch(client.api(&builtin::CONFIG_MAP, namespace::SYSTEM), Selection::named(pause::NAME), self.0.clone());
        self.0.synced().await;
        task
    }

    /// Whether the Cluster has changed by it.
    pub fn mirror(&self, cluster: &mut Cluster) -> bool {
        Pauses::read(self.0.get(&Key::new(namespace::SYSTEM, pause::NAME)).as_deref()).mirror(&mut cluster.metadata)
    }
}
