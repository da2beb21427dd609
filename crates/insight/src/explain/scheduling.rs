//! The second part of an explanation: the clusters that were chosen and ruled out, the division, and evictions.

use flotilla_api::{
    binding::Binding,
    keys::{annotation, condition, reason},
};
use flotilla_object::Conditions;
use flotilla_plan::{
    claim::bind,
    place::{
        failover,
        preempt::{self, Preemption},
        schedule::{Attempt, Obstacle, Report, Strategy},
    },
    reason::{Hold, Notice, Wait, describe_takes},
};

use super::{Case, Explanation, State, Step, room, sentence};

pub(super) fn tell(case: &Case, binding: &Binding, story: &mut Explanation) {
    if bind::is_scheduling_suspended(binding) {
        let advice = format!("remove spec.suspension.scheduling from the binding {}.", binding.metadata.name);
        return story.add(State::Waiting, "Scheduling is suspended", advice);
    }
    let Some(scheduled) = binding.status.conditions.of_type(condition::SCHEDULED) else {
        if binding.spec.placement.is_some() && binding.spec.clusters.is_empty() {
            let text = format!("The scheduler {} has not placed it yet", binding.spec.scheduler_name);
            story.add(State::Waiting, text, "if this lasts, check that the scheduler is running.");
        }
        return;
    };
    // The verdict is the controller's. Only the details are worked out again.
    let (mut details, mut is_out_of_bounds) = (Vec::new(), false);
    if bind::is_ours_to_schedule(binding) {
        let mut trial = binding.clone();
        if scheduled.is_true() {
            // A placement that stands is not judged again, so its reasons are those of placing it afresh.
            (trial.spec.reschedule_triggered_at, trial.status.last_scheduled_time) = (Some(case.world.now), None);
        }
        let report = case.snapshot.try_out(&trial).report;
        is_out_of_bounds = report.attempts.iter().any(|it| matches!(it.obstacle, Some(Obstacle::Bounds { .. })));
        details = self::details(case, binding, scheduled.is_true(), &report);
    }
    let state = if scheduled.is_true() { State::Ok } else { State::Failed };
    story.steps.push(Step::new(state, &scheduled.message).with(details));
    preemption(binding, story);
    match scheduled.reason.as_str() {
        reason::SUCCESS => {}
        reason::NO_CLUSTER_FIT => story.advise("widen the policy's placement, or change a cluster so that it fits."),
        reason::UNSCHEDULABLE if is_out_of_bounds => {
            story.advise("change the replicas or perCluster, or add a cluster.")
        }
        reason::UNSCHEDULABLE => story.advise("lower the replicas or their requests, or add room to a cluster."),
        reason::QUOTA_EXCEEDED => story.advise(RAISE_QUOTA),
        _ => story.advise("remove the obstacle that the scheduler names."),
    }
    if binding.metadata.annotation(annotation::QUOTA_HELD_AT).is_some() {
        let why = match &case.decided.hold {
            // Where the scheduler was refused too, that has been told above.
            Some(hold @ Hold::Quota(_)) if scheduled.reason != reason::QUOTA_EXCEEDED => hold.to_string(),
            _ => "the running copies stay as they are until the quota allows more".into(),
        };
        story.add(State::Failed, format!("Changes are held back: {why}"), RAISE_QUOTA);
    }
    evictions(case, binding, story);
}

fn preemption(binding: &Binding, story: &mut Explanation) {
    match Preemption::on(binding) {
        noted if noted.takes.is_empty() => {}
        noted if noted.ended_at.is_none() && noted.moved_at.is_none() => {
            story.add(State::Waiting, sentence(Wait::Preempting(noted.takes)), "wait for those to move.");
        }
        noted => story
            .steps
            .push(Step::new(State::Note, format!("Room was made for it by moving {}", describe_takes(&noted.takes)))),
    }
    for (time, loss) in preempt::losses(binding) {
        story.steps.push(Step::new(State::Note, format!("{}, at {time}", Notice::MadeWay(loss))));
    }
}

const RAISE_QUOTA: &str = "raise the quota, or scale down another workload of the namespace.";

fn details(case: &Case, binding: &Binding, is_placed: bool, report: &Report) -> Vec<Step> {
    let (mut lines, in_use) = (Vec::new(), &binding.status.scheduler_observing_affinity_name);
    let is_target = |name: &str| is_placed && binding.spec.clusters.iter().any(|target| target.name == name);
    for Attempt { group, rejected, eligible, room, obstacle, .. } in &report.attempts {
        let prefix = group.as_ref().map(|name| format!("group {name}: ")).unwrap_or_default();
        if is_placed && obstacle.is_none() && group.as_ref().is_some_and(|name| name != in_use) {
            lines.push(format!("{prefix}it fits now, but only a rebalance takes running copies out of group {in_use}"));
            continue;
        }
        for it in rejected {
            lines.push(match is_target(&it.cluster) && obstacle.is_none() {
                true => {
                    format!("{prefix}{} keeps what it has, and would not be chosen again: {}", it.cluster, it.reason)
                }
                false => format!("{prefix}{} is ruled out: {}", it.cluster, it.reason),
            });
        }
        match obstacle {
            Some(Obstacle::NoRoom { .. } | Obstacle::NoRoomForSet) => lines.extend(room.iter().map(|(name, count)| {
                let limit = room::limit(case, binding, name).map(|limit| format!(": {limit}")).unwrap_or_default();
                format!("{prefix}{name} has room for {count} more{limit}")
            })),
            Some(Obstacle::Spread(why)) => lines.push(format!("{prefix}{why}")),
            Some(Obstacle::NoEligibleCluster | Obstacle::Bounds { .. }) => {}
            None if is_placed => {
                lines.extend(eligible.iter().filter(|name| !is_target(name)).map(|name| match room.get(name) {
                    Some(0) => {
                        format!("{prefix}{name} has no room: {}", room::limit(case, binding, name).unwrap_or_default())
                    }
                    _ => format!("{prefix}{name} qualifies, but is not needed"),
                }));
            }
            None => {}
        }
    }
    if is_placed {
        let own = &binding.spec.flotilla;
        let bounds = [("at least", own.per_cluster.min_replicas), ("at most", own.per_cluster.max_replicas)];
        let bounds = bounds.into_iter().filter_map(|(word, count)| Some(format!("{word} {} on each cluster", count?)));
        let prefer = own.prefer.iter().map(|it| format!("{:?} {} first, where there is a choice", it.order, it.label));
        let rules = bounds.filter(|_| report.strategy.divides()).chain(prefer);
        lines.splice(0..0, division(binding, report.strategy).into_iter().chain(rules));
    }
    lines.into_iter().map(|line| Step::new(State::Note, line)).collect()
}

fn division(binding: &Binding, strategy: Strategy) -> Option<String> {
    let replicas = match binding.spec.replicas {
        1 => "1 replica".into(),
        count => format!("{count} replicas"),
    };
    Some(match strategy {
        Strategy::Copied => return None,
        Strategy::Duplicated => format!("{replicas} on each cluster"),
        Strategy::StaticWeight => format!("{replicas}, divided by weight"),
        Strategy::DynamicWeight => format!("{replicas}, divided by the room that each cluster had"),
        Strategy::Aggregated => format!("{replicas}, packed into as few clusters as had room"),
    })
}

fn evictions(case: &Case, binding: &Binding, story: &mut Explanation) {
    let targets = case.snapshot.targets(binding, &case.works.problems);
    for task in &binding.spec.graceful_eviction_tasks {
        let (from, name) = (&task.from_cluster, &binding.metadata.name);
        let in_use =
            case.works.agenda.waits.iter().find(|it| matches!(it, Wait::InUse { cluster, .. } if cluster == from));
        let in_use = in_use.map(Wait::to_string);
        let (until, advice) = match task.suppress_deletion {
            Some(true) => (
                "the old copy stays until it is released",
                format!("set suppressDeletion to false on that task of the binding {name}."),
            ),
            _ if let Some(wait) = &in_use => (wait.as_str(), "wait for that, or ask `flotilla why` about it.".into()),
            _ if failover::is_direct(task) => {
                ("no new copy starts before the old one has gone", format!("if this lasts, bring {from} back."))
            }
            _ if !failover::gains(task, bind::is_divided(&binding.spec), &targets) => (
                "no other cluster takes its place, so the old copy stays while its cluster is out of reach",
                format!("bring {from} back, or unjoin it."),
            ),
            _ => ("the old copy stays until the new ones are healthy", "wait for the new copies.".into()),
        };
        let cause = if task.message.is_empty() { &task.reason } else { &task.message };
        let step = Step::new(State::Waiting, format!("Moving away from {from}: {cause}"));
        story.steps.push(step.with([Step::new(State::Note, until)]));
        story.advise(advice);
    }
    let agenda = &case.decided.agenda;
    for wait in &agenda.waits {
        match wait {
            Wait::EvictionPace(_) => {
                let advice = "wait: evictions start one at a time, at the pace of --resource-eviction-rate.";
                story.add(State::Waiting, sentence(wait), advice);
            }
            Wait::Failback { .. } | Wait::NothingToPreempt => story.steps.push(Step::new(State::Note, sentence(wait))),
            Wait::Toleration(_) if binding.status.conditions.is_true(condition::SCHEDULED) => {
                story.steps.push(Step::new(State::Note, sentence(wait)));
            }
            _ => {}
        }
    }
    for stuck in agenda.notices.iter().filter(|notice| matches!(notice, Notice::EvictionStuck(_))) {
        story.add(State::Failed, stuck.to_string(), "give the policy another cluster to go to.");
    }
}
