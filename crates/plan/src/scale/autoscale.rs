//! A FederatedHPA's decision: the replicas that its members' metrics call for, and the status that says why.
//!
//! ```text
//! a Report from each member -> a proposal for each metric -> the largest -> stabilized -> paced and bounded
//! ```

mod pace;
mod pods;
mod proposal;
pub mod wire;

use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::autoscaling::{FederatedHpa, FederatedHpaSpec, FederatedHpaStatus, HpaCondition};
use flotilla_object::{Condition, Time};
use serde_json::Value;

pub use self::pace::History;

const ABLE: &str = "AbleToScale";
const ACTIVE: &str = "ScalingActive";
const LIMITED: &str = "ScalingLimited";
const REPORTING: &str = "AllMembersReporting";

/// What the clusters of a workload's binding said.
pub struct Survey {
    /// Otherwise each cluster runs all of the template's replicas.
    pub divided: bool,
    pub reports: Vec<Report>,
}

pub struct Report {
    pub cluster: String,
    /// Its replicas in the binding.
    pub share: i32,
    pub pods: Vec<Value>,
    /// For each metric in turn: the answer to its [`wire::path`], or why there is none.
    pub answers: Vec<Result<Value, String>>,
}

/// Why the autoscaler cannot do its work.
#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    pub reason: String,
    pub message: String,
}

impl Obstacle {
    pub fn new(reason: &str, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into() }
    }
}

/// The status to store. The target is to be scaled if its desired replicas differ from the current ones.
pub struct Decision {
    pub status: FederatedHpaStatus,
    /// What asks for the desired replicas.
    pub cause: String,
    now: Time,
}

/// Decides for a target that has `current` replicas, and adds the recommendation to `history`.
pub fn decide(
    hpa: &FederatedHpa,
    current: i32,
    survey: Result<&Survey, Obstacle>,
    history: &mut History,
    now: Time,
) -> Decision {
    let (spec, mut decision) = (&hpa.spec, Decision::blank(hpa, now));
    (decision.status.current_replicas, decision.status.desired_replicas) = (current, current);
    decision.set(ABLE, true, "ReadyForNewScale", "Nothing holds back a change");
    if current == 0 {
        history.forget();
        decision.set(ACTIVE, false, "ScalingDisabled", "The target has no replicas; scale it up to resume");
        return decision;
    }
    let recommended = survey.and_then(|survey| decision.measure(spec, survey, current)).unwrap_or_else(|obstacle| {
        decision.set(ACTIVE, false, &obstacle.reason, &obstacle.message);
        current
    });
    let stable = history.stabilize(spec, current, recommended, now);
    if stable != recommended {
        let reason = if recommended < current { "ScaleDownStabilized" } else { "ScaleUpStabilized" };
        decision.set(ABLE, true, reason, "Earlier recommendations in the stabilization window hold back a change");
    }
    let paced = history.pace(hpa, current, stable, now);
    let desired = paced.min(spec.max_replicas).max(spec.min_replicas.unwrap_or(1));
    let (reason, message) = match (desired.cmp(&paced), paced.cmp(&stable)) {
        (bound, _) if bound.is_lt() => ("TooManyReplicas", "maxReplicas allows no more"),
        (bound, _) if bound.is_gt() => ("TooFewReplicas", "minReplicas allows no fewer"),
        (_, pace) if pace.is_lt() => ("ScaleUpLimit", "The scaleUp policies allow no more for now"),
        (_, pace) if pace.is_gt() => ("ScaleDownLimit", "The scaleDown policies allow no fewer for now"),
        _ => ("DesiredWithinRange", "No bound or policy limits the recommendation"),
    };
    decision.set(LIMITED, desired != stable || desired != paced, reason, message);
    if desired != paced {
        decision.cause = message.into();
    }
    decision.status.desired_replicas = desired;
    decision
}

impl Decision {
    /// For a target whose scale cannot be read.
    pub fn without_target(hpa: &FederatedHpa, obstacle: &Obstacle, now: Time) -> Self {
        let mut decision = Self::blank(hpa, now);
        decision.set(ABLE, false, &obstacle.reason, &obstacle.message);
        decision.set(ACTIVE, false, &obstacle.reason, &obstacle.message);
        decision
    }

    pub fn scaled(&mut self, history: &mut History) {
        let FederatedHpaStatus { current_replicas: from, desired_replicas: to, .. } = self.status;
        history.scaled(to.saturating_sub(from), self.now);
        self.status.last_scale_time = Some(self.now);
        self.set(ABLE, true, "SucceededRescale", &format!("Scaled from {from} to {to}"));
    }

    pub fn failed_to_scale(&mut self, error: &str) {
        self.set(ABLE, false, "FailedUpdateScale", &format!("Cannot scale the target: {error}"));
    }

    /// The whole status. A condition's time moves only with its value.
    pub fn into_status(mut self, stored: &FederatedHpaStatus) -> FederatedHpaStatus {
        for condition in &mut self.status.conditions {
            let same = |held: &&HpaCondition| (&held.type_, &held.status) == (&condition.type_, &condition.status);
            let since = stored.conditions.iter().find(same).and_then(|held| held.last_transition_time);
            condition.last_transition_time = since.or(Some(self.now));
        }
        self.status.conditions.sort_by(|a, b| a.type_.cmp(&b.type_));
        self.status
    }

    fn blank(hpa: &FederatedHpa, now: Time) -> Self {
        let status = FederatedHpaStatus {
            observed_generation: Some(hpa.metadata.generation),
            current_metrics: Vec::new(),
            conditions: Vec::new(),
            ..hpa.status.clone()
        };
        Self { status, cause: String::new(), now }
    }

    /// The largest proposal. What is not known might ask for more, so then it is at least `current`.
    fn measure(&mut self, spec: &FederatedHpaSpec, survey: &Survey, current: i32) -> Result<i32, Obstacle> {
        let (mut largest, mut failure, mut silent) = (None, None, BTreeMap::new());
        for (index, metric) in spec.metrics.iter().enumerate() {
            let question = proposal::Question { spec, survey, index, current, now: self.now };
            silent.extend(question.silent());
            let name = wire::describe(metric);
            match question.propose(metric) {
                Ok((replicas, reading)) => {
                    self.status.current_metrics.push(reading);
                    largest = largest.max(Some((replicas, name)));
                }
                Err(why) => {
                    let reason = format!("FailedGet{}Metric", metric.type_);
                    failure = failure.or(Some(Obstacle::new(&reason, format!("Cannot use {name}: {why}"))));
                }
            }
        }
        match Vec::from_iter(silent.iter().map(|(cluster, why)| format!("{cluster}: {why}"))).join("; ") {
            list if list.is_empty() => self.set(REPORTING, true, "AllAnswered", "Every cluster of the target answers"),
            list => self.set(REPORTING, false, "MemberNotAnswering", &format!("No scaling down without {list}")),
        }
        match (largest, failure) {
            (Some((replicas, name)), failure) if replicas > current || failure.is_none() => {
                self.set(ACTIVE, true, "ValidMetricFound", &format!("Following {name}"));
                self.cause = format!("{name} is {} its target", if replicas > current { "above" } else { "below" });
                Ok(if silent.is_empty() { replicas } else { replicas.max(current) })
            }
            (_, failure) => {
                Err(failure.unwrap_or_else(|| Obstacle::new("InvalidMetricSourceType", "It has no metrics")))
            }
        }
    }

    fn set(&mut self, type_: &str, holds: bool, reason: &str, message: &str) {
        let Condition { type_, reason, message, .. } = Condition::new(type_, holds, reason, message);
        let status = if holds { "True" } else { "False" }.into();
        self.status.conditions.retain(|condition| condition.type_ != type_);
        self.status.conditions.push(HpaCondition { type_, status, reason, message, last_transition_time: None });
    }
}

/// The reasons and messages of the failures that `stored` does not show yet.
pub fn new_failures<'a>(stored: &FederatedHpaStatus, status: &'a FederatedHpaStatus) -> BTreeSet<(&'a str, &'a str)> {
    let is_failure = |it: &&HpaCondition| it.status == "False" && it.type_ != LIMITED && it.reason != "ScalingDisabled";
    let is_new = |it: &&HpaCondition| stored.conditions.iter().all(|held| held.message != it.message);
    status.conditions.iter().filter(is_failure).filter(is_new).map(|it| (&*it.reason, &*it.message)).collect()
}

#[cfg(test)]
mod tests;
