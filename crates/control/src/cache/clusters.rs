//! Clusters, whole.

use flotilla_api::{cluster::Cluster, keys::condition};
use flotilla_object::Conditions;
use flotilla_plan::pause;
use flotilla_runtime::Typed;

pub type CachedCluster = Typed<Cluster>;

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
