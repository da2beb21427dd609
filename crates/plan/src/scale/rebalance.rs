//! What a WorkloadRebalancer has left to do, and when it expires.

use flotilla_api::{
    apps::{ObservedWorkload, WorkloadRebalancer, WorkloadRebalancerStatus, WorkloadReference},
    binding::Binding,
    keys::condition,
};
use flotilla_object::{Conditions, Time};

use crate::{claim::Claim, report::verdict};

const SUCCESSFUL: &str = "Successful";
const FAILED: &str = "Failed";
/// The reason of an entry that has been triggered and has no result yet.
const MOVING: &str = "Moving";

/// The entries of its status: one for each listed workload, and those of workloads that were rebalanced and then
/// taken off the list. An entry without a result is still to be done.
pub fn agenda(rebalancer: &WorkloadRebalancer) -> Vec<ObservedWorkload> {
    let listed = &rebalancer.spec.workloads;
    let stays = |entry: &&ObservedWorkload| entry.result == SUCCESSFUL || listed.contains(&entry.workload);
    let blank = |workload: &WorkloadReference| ObservedWorkload { workload: workload.clone(), ..Default::default() };
    let known = rebalancer.status.observed_workloads.iter().filter(stays).cloned();
    let mut entries: Vec<_> = known.chain(listed.iter().map(blank)).collect();
    entries.sort_by_cached_key(|ObservedWorkload { workload, .. }| {
        [&workload.api_version, &workload.kind, &workload.namespace, &workload.name].map(String::clone)
    });
    entries.dedup_by(|later, first| later.workload == first.workload);
    entries
}

/// The `rescheduleTriggeredAt` that has a binding placed afresh, or the reason why none would.
pub fn trigger(binding: Option<&Binding>, now: Time) -> Result<Time, &'static str> {
    let binding = movable(binding)?;
    // Times have whole seconds, and only a later one than the last scheduling's counts.
    let later = binding.status.last_scheduled_time.map(|last| last.plus_seconds(1));
    Ok(later.into_iter().chain(binding.spec.reschedule_triggered_at).fold(now, Time::max))
}

pub fn is_triggered(entry: &ObservedWorkload) -> bool {
    entry.reason == MOVING
}

/// Whether a triggered binding has been placed afresh, and its replicas have arrived where they now belong.
pub fn is_over(binding: Option<&Binding>) -> Result<bool, &'static str> {
    let binding = movable(binding)?;
    let status = &binding.status;
    Ok(!verdict::is_rescheduling(binding)
        && status.scheduler_observed_generation == binding.metadata.generation
        && !status.conditions.is_true(condition::MOVING)
        && status.aggregated_status.iter().all(|item| item.applied || !item.applied_message.is_empty()))
}

/// Notes whether the move is over, or why there is none.
pub fn record(entry: &mut ObservedWorkload, is_over: Result<bool, &str>) {
    let (result, reason) = match is_over {
        Ok(true) => (SUCCESSFUL, ""),
        Ok(false) => ("", MOVING),
        Err(reason) => (FAILED, reason),
    };
    (entry.result, entry.reason) = (result.into(), reason.into());
}

fn movable(binding: Option<&Binding>) -> Result<&Binding, &'static str> {
    let binding = binding.filter(|binding| !binding.metadata.is_terminating()).ok_or("ReferencedBindingNotFound")?;
    Claim::id_in(|key| binding.metadata.label(key)).ok_or("ReferencedBindingHasNoPolicy")?;
    Ok(binding)
}

pub fn status(rebalancer: &WorkloadRebalancer, entries: Vec<ObservedWorkload>, now: Time) -> WorkloadRebalancerStatus {
    let finished = entries.iter().all(|entry| !entry.result.is_empty());
    let earlier = rebalancer.status.finish_time.filter(|_| entries == rebalancer.status.observed_workloads);
    WorkloadRebalancerStatus {
        finish_time: finished.then(|| earlier.unwrap_or(now)),
        observed_generation: rebalancer.metadata.generation,
        observed_workloads: entries,
    }
}

/// When it is to be deleted.
pub fn expiry(rebalancer: &WorkloadRebalancer) -> Option<Time> {
    Some(rebalancer.status.finish_time?.plus_seconds(rebalancer.spec.ttl_seconds_after_finished?.into()))
}

#[cfg(test)]
mod tests {
    use flotilla_api::keys::label;

    use super::*;
    use crate::report::verdict::is_rescheduling;

    /// Lists `names`, does what is due, and gives the names of what that was. Workloads in capitals do not exist.
    fn pass(rebalancer: &mut WorkloadRebalancer, names: &str, now: i64) -> String {
        let workload = |name: char| WorkloadReference { name: name.into(), ..Default::default() };
        rebalancer.spec.workloads = names.chars().map(workload).collect();
        let (mut entries, mut done) = (agenda(rebalancer), String::new());
        for entry in entries.iter_mut().filter(|entry| entry.result.is_empty()) {
            done += &entry.workload.name;
            record(entry, if entry.workload.name.starts_with(char::is_uppercase) { Err("Missing") } else { Ok(true) });
        }
        rebalancer.status = status(rebalancer, entries, Time::from_unix(now));
        done
    }

    #[test]
    fn each_workload_is_done_once_and_an_edit_restarts_the_time_to_live() {
        let mut rebalancer = WorkloadRebalancer::default();
        rebalancer.spec.ttl_seconds_after_finished = Some(100);
        for (now, listed, done, shown, expires) in [
            (1, "baXa", "Xab", "Xab", 101),
            (2, "abX", "", "Xab", 101),
            (3, "bc", "c", "abc", 103),
            (4, "aX", "X", "Xabc", 104),
        ] {
            assert_eq!(pass(&mut rebalancer, listed, now), done);
            let names: String = rebalancer.status.observed_workloads.iter().map(|it| &*it.workload.name).collect();
            assert_eq!((&*names, expiry(&rebalancer)), (shown, Some(Time::from_unix(expires))));
        }
        rebalancer.spec.workloads.push(WorkloadReference::default());
        assert_eq!(status(&rebalancer, agenda(&rebalancer), Time::from_unix(5)).finish_time, None);
    }

    #[test]
    fn it_is_over_when_the_replicas_have_moved() {
        let mut binding = Binding::default();
        binding.metadata.labels.insert(label::POLICY_ID.into(), "id".into());
        binding.spec.reschedule_triggered_at = Some(Time::from_unix(5));
        assert_eq!(is_over(Some(&binding)), Ok(false));
        binding.status.last_scheduled_time = Some(Time::from_unix(5));
        binding.status.conditions.push(flotilla_object::Condition::new(condition::MOVING, true, "R", ""));
        assert_eq!(is_over(Some(&binding)), Ok(false));
        binding.status.conditions.clear();
        binding.status.aggregated_status.push(Default::default());
        assert_eq!(is_over(Some(&binding)), Ok(false), "the last share has yet to be applied");
        binding.status.aggregated_status[0].applied = true;
        assert_eq!(is_over(Some(&binding)), Ok(true));
        assert_eq!(is_over(None), Err("ReferencedBindingNotFound"));
    }

    #[test]
    fn a_rebalance_in_the_second_of_the_last_scheduling_counts() {
        let (mut binding, now) = (Binding::default(), Time::from_unix(50));
        assert_eq!(trigger(None, now), Err("ReferencedBindingNotFound"));
        assert_eq!(trigger(Some(&binding), now), Err("ReferencedBindingHasNoPolicy"));
        binding.metadata.labels.insert(label::POLICY_ID.into(), "id".into());
        for last in [10, 50, 51] {
            binding.status.last_scheduled_time = Some(Time::from_unix(last));
            binding.spec.reschedule_triggered_at = trigger(Some(&binding), now).ok();
            assert!(is_rescheduling(&binding), "{last}");
        }
    }
}
