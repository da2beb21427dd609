//! A rollout's phase and conditions.

use flotilla_api::{
    keys::condition,
    rollout::{ClusterState, Phase, RolloutStatus},
};
use flotilla_object::{Condition, Conditions};

use super::{Announcement, Facts};
use crate::{interpret::name_some, reason::Gate};

/// Fills them in. `gate` is what the newest release waits for, and `obstacle` why no other can be made.
pub(super) fn sum_up(
    facts: &Facts,
    status: &mut RolloutStatus,
    gate: Option<Gate>,
    obstacle: Option<&str>,
) -> Option<Announcement> {
    let (policy, now) = (&facts.rollout.policy, facts.now);
    let (of_release, reason, message) = match facts.rollout.history {
        Some(_) => describe(status, gate.as_ref()),
        None => (Phase::Progressing, "Starting", "What runs is being taken as the first release".into()),
    };
    let is_everywhere = status.release == status.stable_release;
    if let Some(newest) = status.history.last_mut() {
        newest.phase = Some(of_release);
        newest.completed_at = newest.completed_at.or(is_everywhere.then_some(now));
    }
    let is_settling = status.unreleased.is_some() && obstacle.is_none();
    let (phase, reason, message) = match (obstacle, of_release) {
        (Some(why), Phase::Complete | Phase::Progressing | Phase::Waiting) => {
            (Phase::Waiting, "CannotRelease", format!("No release can be made: {why}"))
        }
        (Some(why), phase) => (phase, reason, format!("{message}. No new release can be made: {why}")),
        (None, Phase::Complete | Phase::Waiting) if is_settling => {
            (Phase::Progressing, "Settling", format!("Edits are about to become release {}", status.release + 1))
        }
        (None, phase) => (phase, reason, message),
    };
    let is_stalled = obstacle.is_some() || (matches!(phase, Phase::Halted | Phase::RolledBack) && !is_settling);
    let is_ready = matches!(phase, Phase::Complete | Phase::Paused) && gate.is_none() && !is_settling && !is_stalled;

    let before = policy.status.conditions.of_type(condition::READY).map(|ready| ready.reason.as_str());
    let is_news = before != Some(reason) || policy.status.release != status.release;
    let is_notable = is_stalled || phase != Phase::Progressing;
    let generation = policy.metadata.generation;
    (status.phase, status.observed_generation) = (Some(phase), generation);
    let is_reconciling = !is_ready && !is_stalled;
    for (type_, holds) in
        [(condition::READY, is_ready), (condition::RECONCILING, is_reconciling), (condition::STALLED, is_stalled)]
    {
        let message = if holds || type_ == condition::READY { message.as_str() } else { "" };
        status.conditions.set(Condition::new(type_, holds, reason, message).at_generation(generation), now);
    }
    let is_warning = is_stalled || phase == Phase::RollingBack;
    (is_news && is_notable).then_some(Announcement { reason, message, is_warning })
}

fn describe(status: &RolloutStatus, gate: Option<&Gate>) -> (Phase, &'static str, String) {
    let RolloutStatus { release, stable_release: stable, failure, rollback, .. } = status;
    let late = status.clusters.iter().filter(|cluster| cluster.state == ClusterState::Unreachable);
    let late = late.filter(|cluster| cluster.release != status.target() || cluster.healthy_at.is_none());
    let late = match name_some(late.map(|cluster| cluster.name.as_str())) {
        none if none.is_empty() => none,
        names => format!("; left for later: {names}"),
    };
    match gate {
        _ if status.is_rolled_back() && !failure.is_empty() => {
            (Phase::Halted, "RollbackFailed", format!("The rollback to release {stable} has failed: {failure}"))
        }
        Some(gate) if status.is_rolled_back() => (
            Phase::RollingBack,
            "RollingBack",
            format!("Returning to release {stable}, and {gate}. The cause: {rollback}"),
        ),
        None if status.is_rolled_back() => (
            Phase::RolledBack,
            "RolledBack",
            format!("Release {release} was rolled back to {stable}: {rollback}{late}"),
        ),
        _ if !failure.is_empty() => (Phase::Halted, "Halted", format!("Release {release} has halted: {failure}")),
        _ if status.paused => (Phase::Paused, Gate::Paused.reason(), format!("Release {release} is {}", Gate::Paused)),
        Some(gate) => {
            let phase = if gate.is_motion() { Phase::Progressing } else { Phase::Waiting };
            (phase, gate.reason(), format!("Release {release} is {gate}"))
        }
        None => (Phase::Complete, "Complete", format!("Release {release} has reached every cluster{late}")),
    }
}
