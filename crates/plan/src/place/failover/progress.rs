//! When an eviction is over, so that the old copy may go.

use flotilla_api::{
    binding::{GracefulEvictionTask, Health},
    keys::condition,
    policy::PurgeMode,
};
use flotilla_object::{Conditions, Taint, Time};

use super::Situation;
use crate::report::verdict::{self, Target};

/// For a task that states none.
const GRACE_SECONDS: i32 = 600;
/// How long after a cluster's return the taint of its outage may still be on it.
const RETURN_SECONDS: i64 = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    Done,
    /// Until a Work changes, or this time.
    Waiting(Option<Time>),
}

/// The old copy goes first, and the new ones wait for that.
pub fn is_direct(task: &GracefulEvictionTask) -> bool {
    matches!(task.purge_mode, Some(PurgeMode::Directly | PurgeMode::Immediately))
}

/// Whether another cluster takes a copy, or replicas, from the evicted one.
pub fn gains(task: &GracefulEvictionTask, divides: bool, targets: &[Target]) -> bool {
    let is_new = |it: &Target| task.clusters_before_failover.iter().all(|name| name != it.cluster);
    (divides && task.replicas.is_some()) || targets.iter().any(is_new)
}

/// `targets` must have Works that were rendered for the binding as it now is.
pub fn progress(task: &GracefulEvictionTask, divides: bool, targets: &[Target], situation: &Situation) -> Progress {
    let waiting_unless = |done: bool| if done { Progress::Done } else { Progress::Waiting(None) };
    let Some(old) = situation.must_go(&task.from_cluster) else {
        // The task carries the preserved state until the successor's Work has it.
        return waiting_unless(task.preserved_label_state.is_empty() || targets.iter().all(|it| it.work.is_some()));
    };
    if is_direct(task) {
        return Progress::Waiting(None);
    }
    if let Some(suppressed) = task.suppress_deletion {
        return waiting_unless(!suppressed);
    }
    let was_target = |it: &Target| task.clusters_before_failover.iter().any(|name| name == it.cluster);
    if !gains(task, divides, targets)
        && let Some(waiting) = awaits_return(task, situation)
    {
        return waiting;
    }
    // A cluster that had its copy before, and is out of reach now, is not what the old copy is waiting for.
    let is_bystander = |it: &&Target| !it.ready && was_target(it);
    let successors: Vec<&Target> = targets.iter().filter(|target| !is_bystander(target)).collect();
    if successors.is_empty() || !successors.iter().all(|it| it.ready && it.delivery().is_applied()) {
        return Progress::Waiting(None);
    }
    if successors.iter().all(|target| target.work.is_some_and(verdict::is_healthy)) {
        return Progress::Done;
    }
    // Time gives up only on a copy that is known to serve nobody.
    if !situation.is_ready(&task.from_cluster) || verdict::health(old) != Health::Unhealthy {
        return Progress::Waiting(None);
    }
    let grace = task.grace_period_seconds.unwrap_or(GRACE_SECONDS);
    match task.creation_timestamp.map(|started| started.plus_seconds(grace.into())) {
        Some(end) if end <= situation.now => Progress::Done,
        end => Progress::Waiting(end),
    }
}

/// An eviction that gains no cluster would only have the copy deleted on its cluster's return, and then made again.
fn awaits_return(task: &GracefulEvictionTask, situation: &Situation) -> Option<Progress> {
    let cluster = situation.cluster(&task.from_cluster)?;
    let Some(ready) = cluster.status.conditions.of_type(condition::READY).filter(|ready| ready.is_true()) else {
        return Some(Progress::Waiting(None));
    };
    let back = ready.last_transition_time;
    let is_older = |taint: &Taint| taint.effect == Taint::NO_EXECUTE && taint.time_added.is_some_and(|it| it < back);
    let end = back.plus_seconds(RETURN_SECONDS);
    (situation.now < end && cluster.spec.taints.iter().any(is_older)).then_some(Progress::Waiting(Some(end)))
}
