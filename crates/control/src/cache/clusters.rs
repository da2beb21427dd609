//! Clusters, whole.

use anyhow::Result;
use flotilla_api::{cluster::Cluster, keys::condition};
use flotilla_object::Conditions;
use flotilla_plan::pause;
use flotilla_runtime::Stored;
use serde_json::Value;

pub struct CachedCluster(pub Cluster);

impl Stored for CachedCluster {
    type Index = ();

    fn decode(object: Value) -> Result<Self> {
        Ok(Self(serde_json::from_value(object)?))
    }
}

/// All of a cluster that placement, overrides and status depend on, its room aside.
pub fn standing(cluster: &Cluster) -> impl PartialEq {
    let (meta, status) = (&cluster.metadata, &cluster.status);
    let ready = status.conditions.is_true(condition::READY);
    (
        &meta.labels,
        &meta.annotations,
        meta.is_terminating(),
        &cluster.spec,
        &status.api_enablements,
        ready,
        pause::is_paused(cluster),
    )
}
