//! Remedies, which are applied when each cluster is reconciled.

use std::sync::Arc;

use anyhow::Result;
use flotilla_api::{cluster::ClusterStatus, remedy::Remedy};
use flotilla_plan::typed;
use flotilla_runtime::{Priority, Queue, Store, Stored};
use serde_json::Value;

use crate::cache::CachedCluster;

pub struct CachedRemedy(Remedy);

impl Stored for CachedRemedy {
    type Index = ();

    fn decode(object: Value) -> Result<Self> {
        Ok(Self(typed(&object)?))
    }
}

/// A store whose every change queues every cluster.
pub fn remedies(queue: Arc<Queue<String>>, clusters: Arc<Store<CachedCluster>>) -> Arc<Store<CachedRemedy>> {
    Store::new(move |_| clusters.keys("").into_iter().for_each(|key| queue.add(key.name, Priority::Fresh)))
}

pub fn apply(remedies: &Store<CachedRemedy>, cluster: &str, status: &mut ClusterStatus) {
    let cached = remedies.all();
    let remedies: Vec<_> = cached.iter().map(|cached| &cached.0).collect();
    status.remedy_actions = flotilla_plan::cluster::remedy::actions(&remedies, cluster, &status.conditions);
}
