//! ClusterTaintPolicies, which are applied when each cluster is reconciled.

use std::sync::Arc;

use anyhow::Result;
use flotilla_api::{
    cluster::{Cluster, ClusterStatus},
    taint_policy::ClusterTaintPolicy,
};
use flotilla_object::Taint;
use flotilla_plan::{cluster::taints, typed};
use flotilla_runtime::{Priority, Queue, Store, Stored, clock};
use serde_json::Value;

use crate::cache::CachedCluster;

pub struct CachedTaintPolicy(ClusterTaintPolicy);

impl Stored for CachedTaintPolicy {
    type Index = ();

    fn decode(object: Value) -> Result<Self> {
        Ok(Self(typed(&object)?))
    }
}

/// A store whose every change queues every cluster.
pub fn taint_policies(queue: Arc<Queue<String>>, clusters: Arc<Store<CachedCluster>>) -> Arc<Store<CachedTaintPolicy>> {
    Store::new(move |_| clusters.keys("").into_iter().for_each(|key| queue.add(key.name, Priority::Fresh)))
}

/// The cluster's taints once the policies have seen the status that it is about to get.
pub fn by_policy(policies: &Store<CachedTaintPolicy>, cluster: &Cluster, status: &ClusterStatus) -> Vec<Taint> {
    let cached = policies.all();
    let policies: Vec<_> = cached.iter().map(|cached| &cached.0).filter(|it| !it.metadata.is_terminating()).collect();
    taints::apply(&policies, cluster, &status.conditions, clock::now())
}
