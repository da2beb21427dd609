//! What a CronFederatedHPA's rules call for now, and the record of it.
//!
//! A rule's only timer is the `nextExecutionTime` in its status, so a restart neither repeats a run nor loses one.

mod expression;
mod timetable;

use flotilla_api::autoscaling::{
    CronFederatedHpa, CronFederatedHpaSpec, CronFederatedHpaStatus, CronRule, ExecutionHistory, FailedExecution,
    SuccessfulExecution,
};
use flotilla_api::resources::FEDERATED_HPA;
use flotilla_object::{Time, split_api_version};

pub(crate) use self::expression::Expression;
pub(crate) use self::timetable::{Timetable, time_zone};

/// What to set on the target.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Setting {
    pub replicas: Option<i32>,
    pub min_replicas: Option<i32>,
    pub max_replicas: Option<i32>,
}

/// A rule that is due.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub rule: String,
    pub scheduled: Time,
    /// Without what a later run sets too.
    pub setting: Setting,
}

/// Whether its target is a FederatedHPA, rather than a workload.
pub fn moves_bounds(spec: &CronFederatedHpaSpec) -> bool {
    split_api_version(&spec.scale_target_ref.api_version).0 == FEDERATED_HPA.group
}

/// The latest run of each rule that is due, and the one change that they make together.
///
/// Runs that were missed are not played one by one, which would take the workload through sizes that are out of date.
pub fn due(cron: &CronFederatedHpa, now: Time) -> (Vec<Run>, Setting) {
    let is_due = |rule| {
        let stored = history(cron, rule)?.next_execution_time?;
        Some((timetable(rule)?.latest(stored, now)?, rule))
    };
    let mut rules: Vec<(Time, &CronRule)> = cron.spec.rules.iter().filter_map(is_due).collect();
    rules.sort_by_key(|(scheduled, _)| *scheduled);

    let (mut runs, mut whole, bounds) = (Vec::new(), Setting::default(), moves_bounds(&cron.spec));
    let claim = |taken: &mut Option<i32>, wanted: Option<i32>| {
        let granted = wanted.filter(|_| taken.is_none());
        *taken = taken.or(granted);
        granted
    };
    for (scheduled, rule) in rules.into_iter().rev() {
        let setting = Setting {
            replicas: claim(&mut whole.replicas, rule.target_replicas.filter(|_| !bounds)),
            min_replicas: claim(&mut whole.min_replicas, rule.target_min_replicas.filter(|_| bounds)),
            max_replicas: claim(&mut whole.max_replicas, rule.target_max_replicas.filter(|_| bounds)),
        };
        runs.push(Run { rule: rule.name.clone(), scheduled, setting });
    }
    (runs, whole)
}

/// The status once `runs` have been made, or have ended in `failure`. Histories list the newest first.
pub fn status(cron: &CronFederatedHpa, runs: &[Run], failure: Option<&str>, now: Time) -> CronFederatedHpaStatus {
    let of_rule = |rule: &CronRule| {
        let mut history = history(cron, rule).cloned().unwrap_or_default();
        history.rule_name = rule.name.clone();
        let ExecutionHistory { successful_executions: successes, failed_executions: failures, .. } = &mut history;
        if let Some(&Run { scheduled: schedule_time, setting, .. }) = runs.iter().find(|run| run.rule == rule.name) {
            let success = SuccessfulExecution {
                schedule_time,
                execution_time: now,
                applied_replicas: setting.replicas,
                applied_min_replicas: setting.min_replicas,
                applied_max_replicas: setting.max_replicas,
            };
            match failure.map(str::to_owned) {
                Some(message) => failures.insert(0, FailedExecution { schedule_time, execution_time: now, message }),
                None => successes.insert(0, success),
            }
        }
        successes.truncate(rule.successful_history_limit.try_into().unwrap_or_default());
        failures.truncate(rule.failed_history_limit.try_into().unwrap_or_default());
        // A new leader's clock may be behind that of the one which made the last run.
        let made = successes.iter().map(|run| run.schedule_time).chain(failures.iter().map(|run| run.schedule_time));
        let latest = made.fold(now, Time::max);
        history.next_execution_time = timetable(rule).and_then(|timetable| timetable.next_after(latest));
        history
    };
    CronFederatedHpaStatus { execution_histories: cron.spec.rules.iter().map(of_rule).collect() }
}

fn history<'a>(cron: &'a CronFederatedHpa, rule: &CronRule) -> Option<&'a ExecutionHistory> {
    cron.status.execution_histories.iter().find(|history| history.rule_name == rule.name)
}

fn timetable(rule: &CronRule) -> Option<Timetable> {
    Timetable::new(&rule.schedule, rule.time_zone.as_deref().unwrap_or_default()).ok().filter(|_| !rule.suspend)
}

#[cfg(test)]
mod tests;
