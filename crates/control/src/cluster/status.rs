//! A Cluster's status and built-in taints, from what its connection has seen.

use std::{sync::Arc, time::Duration};

use flotilla_api::{
    cluster::{ApiEnablement, Cluster, ClusterStatus, EnabledResource, SyncMode},
    keys::{condition, reason, taint},
};
use flotilla_object::{Condition, ConditionStatus, Conditions, Taint, Time};
use flotilla_plan::{pause, place::capacity::Summary};
use flotilla_runtime::discovery::Discovery;

use crate::member::{Member, Probe};

/// How long a ready member may fail before it counts as not ready. A restart of its API server takes less.
const GRACE: Duration = Duration::from_secs(30);
/// A refused credential seldom heals by itself.
const CREDENTIAL_GRACE: Duration = Duration::from_secs(10);
/// Karmada's reason for a cluster whose agent is silent.
const SILENT: &str = "ClusterStatusUnknown";

/// What is `None` is not known, and leaves the stored status as it is.
#[derive(Default)]
pub struct Observation {
    version: Option<String>,
    /// The reason, the message, and how long it has lasted.
    failure: Option<(&'static str, String, Duration)>,
    discovery: Option<Arc<Discovery>>,
    capacity: Option<Arc<Summary>>,
    /// In place of [`GRACE`].
    grace: Option<Duration>,
    /// What to tell of an agent that is no longer heard.
    silence: Option<String>,
    /// Nothing is written to the member.
    has_stopped: bool,
}

impl Observation {
    pub fn of(member: &Member) -> Self {
        let mut seen = Self { discovery: member.discovery.latest(), capacity: member.capacity(), ..Self::default() };
        seen.has_stopped = member.brake.has_stopped();
        match member.probe() {
            Some(Probe::Up { version }) => {
                seen.version = Some(version);
                // A list that has never worked. One that has is retried with the last sums standing.
                let unlisted = member.capacity_failure().filter(|_| seen.capacity.is_none());
                seen.failure = unlisted.map(|why| (reason::STATUS_COLLECTION_FAILED, why, Duration::ZERO));
            }
            Some(Probe::Down { reason, message, since }) => seen.failure = Some((reason, message, since.elapsed())),
            None => {}
        }
        seen
    }

    pub fn unusable(why: String) -> Self {
        Self {
            failure: Some((reason::STATUS_COLLECTION_FAILED, why, Duration::MAX)),
            has_stopped: true,
            ..Self::default()
        }
    }

    /// All that the control plane sees of a pull member.
    pub fn of_agent(silence: Option<String>) -> Self {
        Self { silence, ..Self::default() }
    }

    pub fn with_grace(self, grace: Duration) -> Self {
        Self { grace: Some(grace), ..self }
    }
}

pub fn next(cluster: &Cluster, seen: &Observation, now: Time) -> ClusterStatus {
    let mut status = cluster.status.clone();
    if let Some(version) = &seen.version {
        status.kubernetes_version = version.clone();
    }
    if let Some(capacity) = &seen.capacity {
        status.node_summary = Some(capacity.nodes.clone());
        status.resource_summary = Some(capacity.resources.clone());
    }
    if let Some(discovery) = &seen.discovery {
        status.api_enablements = enablements(discovery, &cluster.status.api_enablements);
        status.conditions.set(completeness(discovery), now);
    }
    if let Some(message) = &seen.silence {
        status.conditions.set(Condition::new(condition::READY, ConditionStatus::Unknown, SILENT, message), now);
    }
    pause::confirm(cluster, seen.has_stopped, &mut status, now);
    match &seen.failure {
        Some((reason, message, lasted)) => {
            let grace = seen.grace.unwrap_or(GRACE);
            let grace = if *reason == reason::CREDENTIAL_REFUSED { grace.min(CREDENTIAL_GRACE) } else { grace };
            if *lasted >= grace || !status.conditions.is_true(condition::READY) {
                status.conditions.set(Condition::new(condition::READY, false, reason, message), now);
            }
        }
        None if seen.version.is_some() && seen.discovery.is_some() && seen.capacity.is_some() => {
            let message = "The member answers, and takes workloads";
            status.conditions.set(Condition::new(condition::READY, true, reason::CLUSTER_READY, message), now);
        }
        None => {}
    }
    status
}

/// The cluster's taints, with ours matching its readiness.
pub fn taints(cluster: &Cluster, status: &ClusterStatus) -> Vec<Taint> {
    let wanted = match status.conditions.of_type(condition::READY).map(|ready| ready.status) {
        Some(ConditionStatus::True) => None,
        Some(ConditionStatus::False) => Some(taint::NOT_READY),
        Some(ConditionStatus::Unknown) => Some(taint::UNREACHABLE),
        // A push member's first probe is under way.
        None => (cluster.spec.sync_mode == SyncMode::Pull).then_some(taint::NOT_READY),
    };
    let is = |held: &Taint, key: &str| held.key == key && held.effect == Taint::NO_SCHEDULE;
    let mut taints = cluster.spec.taints.clone();
    taints
        .retain(|held| [taint::NOT_READY, taint::UNREACHABLE].iter().all(|key| !is(held, key) || wanted == Some(key)));
    if let Some(key) = wanted.filter(|key| !taints.iter().any(|held| is(held, key))) {
        taints.push(Taint { key: key.into(), effect: Taint::NO_SCHEDULE.into(), ..Taint::default() });
    }
    taints
}

/// A group that does not answer keeps what was stored for it.
fn enablements(discovery: &Discovery, stored: &[ApiEnablement]) -> Vec<ApiEnablement> {
    let mut found = Vec::new();
    for version in &discovery.0 {
        let known = stored.iter().find(|known| version.failed && known.group_version == version.api_version);
        let kinds = version.kinds.iter().map(|served| &served.resource);
        let resources = kinds.map(|it| EnabledResource { name: it.plural.to_string(), kind: it.kind.to_string() });
        let fresh = || ApiEnablement { group_version: version.api_version.clone(), resources: resources.collect() };
        found.push(known.cloned().unwrap_or_else(fresh));
    }
    found.retain(|enabled| !enabled.resources.is_empty());
    found.sort_by(|a, b| a.group_version.cmp(&b.group_version));
    found
}

fn completeness(discovery: &Discovery) -> Condition {
    let (complete, reason, message) = match discovery.failed().collect::<Vec<_>>().join(", ") {
        failed if failed.is_empty() => (true, "Complete", "Every API group answers".into()),
        failed => (false, "Partial", format!("These API groups do not answer: {failed}")),
    };
    Condition::new(condition::COMPLETE_API_ENABLEMENTS, complete, reason, message)
}

#[cfg(test)]
mod tests {
    use super::*;
    use flotilla_plan::place::capacity::summarize;

    fn up() -> Observation {
        let (discovery, capacity) = (Some(Arc::default()), Some(Arc::new(summarize(&[], &[], &[]))));
        Observation { version: Some("v1.34.3".into()), discovery, capacity, ..Observation::default() }
    }

    fn down(reason: &'static str, seconds: u64) -> Observation {
        Observation { failure: Some((reason, String::new(), Duration::from_secs(seconds))), ..Observation::default() }
    }

    #[test]
    fn readiness_outlasts_a_blip_and_the_taint_follows_it() {
        let mut cluster = Cluster::default();
        cluster.spec.taints.push(Taint {
            key: taint::NOT_READY.into(),
            effect: "NoExecute".into(),
            ..Taint::default()
        });
        for (step, (seen, ready)) in [
            (down(reason::CLUSTER_NOT_REACHABLE, 0), false),
            (Observation { capacity: None, ..up() }, false),
            (up(), true),
            (Observation::default(), true),
            (down(reason::CLUSTER_NOT_REACHABLE, 29), true),
            (down(reason::CLUSTER_NOT_REACHABLE, 30), false),
            (up(), true),
            (Observation::of_agent(Some("silent".into())), false),
            (up(), true),
            (down(reason::CREDENTIAL_REFUSED, 10), false),
        ]
        .into_iter()
        .enumerate()
        {
            cluster.status = next(&cluster, &seen, Time::default());
            cluster.spec.taints = taints(&cluster, &cluster.status);
            assert_eq!(cluster.status.conditions.is_true(condition::READY), ready, "step {step}");
            assert_eq!(cluster.spec.taints.len(), if ready { 1 } else { 2 }, "step {step}");
        }
        assert_eq!(cluster.status.kubernetes_version, "v1.34.3");
    }
}
