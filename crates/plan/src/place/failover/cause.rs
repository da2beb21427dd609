//! What calls for an eviction, and from when.

use flotilla_api::{
    binding::{Binding, GracefulEvictionTask},
    cluster::Cluster,
    keys::condition,
    names::Identity,
    policy::{ClusterPurgeMode, PurgeMode},
};
use flotilla_object::{ConditionStatus, Conditions, Taint, Time};

use super::{Situation, state};
use crate::{
    apply::{drift, removal},
    place::drain::{self, Role},
    report::verdict,
};

pub const TAINT: &str = "TaintUntolerated";
pub const APPLICATION: &str = "ApplicationFailure";
const MESSAGE_LIMIT: usize = 1024;

pub struct Cause {
    pub cluster: String,
    pub due: Time,
    pub message: String,
    reason: &'static str,
}

/// At most one for each cluster that is not being evicted from already. A taint counts on any cluster.
pub fn all(binding: &Binding, situation: &Situation) -> Vec<Cause> {
    let is_evicting = |name: &str| binding.spec.graceful_eviction_tasks.iter().any(|task| task.from_cluster == name);
    let is_target = |name: &str| crate::find::target(&binding.spec.clusters, name).is_some();
    let cause = |cluster: &Cluster| {
        let name = cluster.metadata.name.as_str();
        // A taint that is not tolerated at all keeps the scheduler away by itself.
        let tolerations = binding.spec.placement.as_ref().map_or(&[][..], |it| &it.cluster_tolerations);
        if is_evicting(name) || (!is_target(name) && cluster.spec.taints.iter().any(|it| it.repels(tolerations))) {
            return None;
        }
        let failing = is_target(name).then(|| application(binding, name, situation)).flatten();
        taint(binding, cluster, situation).into_iter().chain(failing).min_by_key(|cause| cause.due)
    };
    situation.clusters.iter().filter_map(|cluster| cause(cluster)).collect()
}

/// The NoExecute taint whose toleration ends first.
pub fn taint(binding: &Binding, cluster: &Cluster, situation: &Situation) -> Option<Cause> {
    let (now, work) = (situation.now, situation.work(&cluster.metadata.name));
    let tolerations = &binding.spec.placement.as_ref().filter(|_| is_evictable(binding))?.cluster_tolerations;
    let due = |taint: &Taint| {
        let mut answers = tolerations.iter().filter(|toleration| toleration.tolerates(taint));
        // The most lenient one counts, and one without a limit tolerates for ever.
        let seconds = answers.try_fold(None, |most: Option<i64>, it| Some(most.max(Some(it.toleration_seconds?))))?;
        Some(seconds.map_or(Time::default(), |seconds| taint.time_added.unwrap_or(now).plus_seconds(seconds)))
    };
    let evicting = cluster.spec.taints.iter().filter(|taint| taint.effect == Taint::NO_EXECUTE);
    let evicting = evicting.filter(|taint| !work.is_some_and(|work| drain::spares(taint, work)));
    let (due, taint) = evicting.filter_map(|taint| Some((due(taint)?, taint))).min_by_key(|(due, _)| *due)?;
    let name = &cluster.metadata.name;
    Some(Cause { cluster: name.clone(), due, message: format!("{name} has the taint {taint}"), reason: TAINT })
}

/// Only fresh evidence counts: a copy on an unready cluster, or with an update on its way, is of unknown health.
/// One that is held, or on a paused cluster, is in somebody's hands.
fn application(binding: &Binding, cluster: &str, situation: &Situation) -> Option<Cause> {
    let failover = binding.spec.failover.as_ref().filter(|_| is_evictable(binding))?;
    let seconds = failover.application.as_ref()?.decision_conditions.toleration_seconds;
    let work = situation.work(cluster).filter(|work| verdict::attempt(work).is_some_and(|(applied, _)| applied))?;
    drift::held(work).is_none().then_some(())?;
    let health = work.status.conditions.of_type(condition::HEALTHY)?;
    (health.status == ConditionStatus::False && situation.is_ready(cluster) && !situation.is_paused(cluster)).then(
        || Cause {
            cluster: cluster.into(),
            due: health.last_transition_time.plus_seconds(seconds.into()),
            message: format!("It has been unhealthy on {cluster} for over {seconds} s"),
            reason: APPLICATION,
        },
    )
}

/// A Namespace or a CRD would take along what has nowhere else to go.
fn is_evictable(binding: &Binding) -> bool {
    !removal::is_container(&Identity::from(&binding.spec.resource))
}

impl Cause {
    pub fn is_taint(&self) -> bool {
        self.reason == TAINT
    }

    pub fn task(&self, binding: &Binding, situation: &Situation) -> GracefulEvictionTask {
        let behaviour = binding.spec.failover.clone().unwrap_or_default();
        let (producer, purge_mode, grace_period_seconds, rules) = if self.is_taint() {
            let cluster = behaviour.cluster.unwrap_or_default();
            let is_outlasting =
                situation.cluster(&self.cluster).is_some_and(drain::is_draining) && Role::of(binding) == Role::Support;
            let direct = cluster.purge_mode == ClusterPurgeMode::Directly && !is_outlasting;
            (
                "TaintManager",
                if direct { PurgeMode::Directly } else { PurgeMode::Gracefully },
                None,
                cluster.state_preservation,
            )
        } else {
            let it = behaviour.application.unwrap_or_default();
            (
                "resource-binding-application-failover-controller",
                it.purge_mode,
                it.grace_period_seconds,
                it.state_preservation,
            )
        };
        let report = situation.work(&self.cluster).and_then(|work| work.status.manifest_statuses.first());
        let (preserved_label_state, lost) = state::preserve(rules.as_ref(), report.and_then(|it| it.status.as_ref()));
        let mut message = [self.message.clone()].into_iter().chain(lost).collect::<Vec<_>>().join("; ");
        message.truncate(message.floor_char_boundary(MESSAGE_LIMIT));
        let targets = &binding.spec.clusters;
        GracefulEvictionTask {
            from_cluster: self.cluster.clone(),
            purge_mode: Some(purge_mode),
            replicas: targets.iter().find(|it| it.name == self.cluster).map(|it| it.replicas).filter(|held| *held > 0),
            reason: self.reason.into(),
            message,
            producer: producer.into(),
            grace_period_seconds,
            suppress_deletion: (purge_mode == PurgeMode::Never).then_some(true),
            preserved_label_state,
            creation_timestamp: Some(situation.now),
            clusters_before_failover: targets.iter().map(|target| target.name.clone()).collect(),
        }
    }
}
