//! Members that are paused, and what a restore of etcd can leave behind.

use flotilla_api::{cluster::Cluster, names::Identity, pause};
use flotilla_object::ObjectExt;
use serde::Deserialize;
use serde_json::Value;

use super::facts::time_at;
use super::{Facts, Notes, some_of};

/// A leader renews its lease every 2 s, and a cache in good order has that a moment later.
const MOST_LAG_SECONDS: i64 = 30;

pub(super) fn pauses(facts: &Facts, notes: &mut Notes) {
    for cluster in facts.clusters.iter().flatten().filter_map(|cluster| Cluster::deserialize(cluster).ok()) {
        let name = &cluster.metadata.name;
        match pause::describe(&cluster) {
            Some(state) if pause::is_confirmed(&cluster) => notes.warn(
                format!("nothing is written to the member {name}, which is {state}"),
                format!("run `flotilla resume {name}`, which first shows what waits"),
            ),
            Some(state) => notes.warn(
                format!("the member {name} may still be written to, though it is {state}"),
                "check that `flotilla serve` runs, and for a pull member an agent of the same release",
            ),
            None => {}
        }
        let strays = cluster.status.delivery.iter().flat_map(|record| &record.strays);
        let strays = Vec::from_iter(strays.map(|stray| Identity::from(stray).to_string()));
        if !strays.is_empty() {
            notes.warn(
                format!("the member {name} has copies from after the backup that was restored: {}", some_of(&strays)),
                "apply their templates and policies again, or delete them with the commands in `flotilla status`",
            );
        }
    }
}

/// An API server that was left running over a restore waits for revisions that etcd has yet to reach.
pub(super) fn watch_cache(facts: &Facts, notes: &mut Notes) {
    let Some([cached, stored]) = &facts.lease_views else { return };
    let revision = |lease: &Value| lease.resource_version().parse::<u64>().ok();
    let renewed = |lease| time_at(lease, &["spec", "renewTime"]);
    let is_ahead = revision(cached).zip(revision(stored)).is_some_and(|(cached, stored)| cached > stored);
    let lag = renewed(stored).zip(renewed(cached)).map_or(0, |(stored, cached)| stored.seconds_since(cached));
    if is_ahead || lag > MOST_LAG_SECONDS {
        notes.fault(
            "the API server's cache has lost track of etcd, as after a restore, so its watches and lists tell of no change",
            "restart every kube-apiserver of the control plane",
        );
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_cache_that_is_ahead_of_etcd_or_far_behind_is_a_fault() {
        let lease = |(revision, second): (u32, u32)| {
            let renewed = format!("2030-01-01T00:00:{second:02}Z");
            json!({"metadata": {"resourceVersion": revision.to_string()}, "spec": {"renewTime": renewed}})
        };
        for (cached, stored, faults) in
            [((9, 0), (9, 0), 0), ((9, 0), (10, 2), 0), ((90, 0), (10, 2), 1), ((9, 0), (99, 50), 1)]
        {
            let mut notes = Notes::default();
            watch_cache(&Facts { lease_views: Some([cached, stored].map(lease)), ..Facts::default() }, &mut notes);
            assert_eq!(notes.findings.len(), faults, "{cached:?} {stored:?}");
        }
    }
}
