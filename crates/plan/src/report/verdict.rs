//! A binding's status, from the evidence in its Works.

use flotilla_api::{
    binding::{AggregatedStatusItem, Binding, BindingStatus, Health},
    keys::{condition, reason},
    names::Identity,
    work::Work,
};
use flotilla_object::{Condition, Conditions, ObjectExt, Time, nesting};
use serde_json::Value;

use crate::{
    apply::drift,
    claim::{bind, dependencies},
    interpret,
    pause::withheld,
    place::{handover::Stay, schedule::Outcome},
    reason::{Behind, Hold, Notice, Problem},
    render,
};

/// Of all members together, in a binding.
const MOST_STATUS_BYTES: usize = 768 * 1024;

/// What is known of one target cluster.
#[derive(Clone, Debug)]
pub struct Target<'a> {
    pub cluster: &'a str,
    pub ready: bool,
    pub work: Option<&'a Work>,
    /// Why the Work is missing, or is not what it should be.
    pub problem: Option<&'a Problem>,
}

#[derive(Clone, Copy, Debug)]
pub enum Delivery<'a> {
    /// The member has accepted the Work as it now is.
    Applied,
    /// The member has not answered yet, and is expected to.
    Pending,
    Suspended,
    Observed,
    /// Somebody holds the copy, for this reason.
    Held(&'a str),
    /// Its cluster is paused, and this write waits.
    Paused(&'a str),
    NotReady,
    /// The Work is missing, or is not what it should be.
    Unsent(&'a Problem),
    /// In the words of the Work's status.
    Refused(&'a str),
}

impl Delivery<'_> {
    pub fn is_applied(self) -> bool {
        matches!(self, Self::Applied)
    }

    pub fn has_failed(self) -> bool {
        matches!(self, Self::Unsent(_) | Self::Refused(_)) && !matches!(self, Self::Unsent(Problem::Unreleased(_)))
    }
}

/// Whether the last attempt on this generation of a Work succeeded, and its message; `None` if there was none.
pub fn attempt(work: &Work) -> Option<(bool, &str)> {
    let applied = work.status.conditions.of_type(condition::APPLIED)?;
    // Karmada's agents state no generation.
    [0, work.metadata.generation].contains(&applied.observed_generation).then(|| (applied.is_true(), &*applied.message))
}

/// What the member last said of a Work's copy.
pub fn health(work: &Work) -> Health {
    work.status.manifest_statuses.first().map_or(Health::Unknown, |report| report.health)
}

pub fn is_healthy(work: &Work) -> bool {
    health(work) == Health::Healthy
}

/// What a member's report says of a copy that is not healthy.
pub fn ailment(status: &Value) -> Option<String> {
    let failing = |it: &Value| if it["type"] == "ReplicaFailure" { "True" } else { "False" };
    let is_failing = |it: &&Value| it["status"] == failing(it) && !it.str_at(&["message"]).is_empty();
    let message = status.list_at(&["conditions"]).iter().find(is_failing).map(|it| it.str_at(&["message"]).to_owned());
    let count = |key| status.int_at(&[key]);
    // Pods that could not be created are not among the replicas.
    let wanted =
        count("unavailableReplicas").map(|lacking| lacking.saturating_add(count("availableReplicas").unwrap_or(0)));
    let pods =
        count("replicas").max(wanted).map(|all| format!("{} of {all} pods ready", count("readyReplicas").unwrap_or(0)));
    pods.into_iter().chain(message).reduce(|pods, message| format!("{pods}; {message}"))
}

impl<'a> Target<'a> {
    pub fn delivery(&self) -> Delivery<'a> {
        let work = self.work.filter(|work| !work.metadata.is_terminating());
        match (self.problem, work.and_then(attempt)) {
            (Some(problem), _) => Delivery::Unsent(problem),
            _ if let Some(write) = work.and_then(withheld::of) => Delivery::Paused(write),
            (None, Some((true, _))) => Delivery::Applied,
            _ if work.is_some_and(drift::is_observed) => Delivery::Observed,
            _ if let Some(why) = work.and_then(drift::held) => Delivery::Held(why),
            _ if work.is_some_and(|work| work.spec.suspend_dispatching == Some(true)) => Delivery::Suspended,
            _ if !self.ready => Delivery::NotReady,
            (None, Some((false, message))) => Delivery::Refused(message),
            (None, None) => Delivery::Pending,
        }
    }

    /// What an unready cluster last said is not counted, unless it is final.
    pub fn item(&self, template: &Identity) -> AggregatedStatusItem {
        let report = self.work.and_then(|work| work.status.manifest_statuses.first()).filter(|report| {
            let is_final = |status| interpret::is_finished(&template.group, &template.kind, status);
            self.ready || report.status.as_ref().is_some_and(is_final)
        });
        let delivery = self.delivery();
        let applied = delivery.is_applied();
        AggregatedStatusItem {
            cluster_name: self.cluster.into(),
            status: report.and_then(|report| report.status.clone()),
            applied,
            applied_message: match delivery {
                Delivery::Applied | Delivery::Pending => String::new(),
                other => other.to_string(),
            },
            health: report.filter(|_| applied).map_or(Health::Unknown, |report| report.health),
        }
    }
}

pub struct Evidence<'a> {
    /// `None` if we did not schedule the binding on this pass.
    pub scheduling: Option<&'a Outcome>,
    pub targets: &'a [Target<'a>],
    /// Clusters that have more than the binding calls for.
    pub staying: &'a [(String, Stay)],
    /// Why a Job cannot complete where it is.
    pub shortfall: Option<&'a Notice>,
    /// Why changes to the template or the policy are not being passed on.
    pub hold: Option<&'a Hold>,
    pub behind: Option<&'a Behind>,
}

pub fn status(binding: &Binding, evidence: &Evidence, now: Time) -> BindingStatus {
    let (template, generation) = (Identity::from(&binding.spec.resource), binding.metadata.generation);
    let mut status = binding.status.clone();
    status.placement = placement(binding);
    status.aggregated_status = evidence.targets.iter().map(|target| target.item(&template)).collect();
    trim(&mut status.aggregated_status);

    if let Some(outcome) = evidence.scheduling {
        let scheduled = match outcome {
            Outcome::Placed { affinity_name } => {
                status.scheduler_observing_affinity_name = affinity_name.clone().unwrap_or_default();
                let moved = status.placement != binding.status.placement;
                if moved || is_rescheduling(binding) || !status.conditions.is_true(condition::SCHEDULED) {
                    status.last_scheduled_time = Some(now).max(binding.spec.reschedule_triggered_at);
                }
                Condition::new(condition::SCHEDULED, true, reason::SUCCESS, format!("Placed on {}", status.placement))
            }
            Outcome::Failed { reason, message } => Condition::new(condition::SCHEDULED, false, reason, message),
        };
        status.scheduler_observed_generation = generation;
        status.conditions.set(scheduled.at_generation(generation), now);
    }
    status.conditions.set(fully_applied(binding, evidence).at_generation(generation), now);
    let moving = evidence.staying.iter().filter(|(_, stay)| stay.is_move());
    let moving = Vec::from_iter(moving.map(|(cluster, stay)| stay.describe(cluster)));
    let dropped =
        evidence.targets.iter().filter_map(|it| Some(format!("{} dropped {}", it.cluster, dropped(it.work?)?)));
    for (type_, reason, notes) in
        [(condition::MOVING, "Moving", moving), (condition::FIELDS_DROPPED, "NotInSchema", dropped.collect())]
    {
        match notes.join("; ") {
            none if none.is_empty() => status.conditions.unset(type_),
            message => {
                status.conditions.set(Condition::new(type_, true, reason, message).at_generation(generation), now)
            }
        }
    }
    status
}

/// The fields that the member has left out of the copy.
pub fn dropped(work: &Work) -> Option<&str> {
    work.status.conditions.of_type(condition::FIELDS_DROPPED).map(|dropped| dropped.message.as_str())
}

/// Leaves out the largest statuses, since a binding that cannot be stored would go on showing its last conditions.
fn trim(items: &mut [AggregatedStatusItem]) {
    let mut sized = Vec::from_iter(items.iter_mut().map(|item| (render::stored_size(&item.status), item)));
    sized.sort_by_key(|(bytes, _)| *bytes);
    let mut total = 0;
    for (bytes, item) in sized {
        total += bytes;
        item.status.take_if(|_| total > MOST_STATUS_BYTES);
    }
}

/// Whether a member's status can be stored in the Work of this manifest.
pub fn fits(status: &Value, manifest: &Value) -> bool {
    // What a Work leaves for its status.
    const SPARE: usize = 16 * 1024;
    let bytes = render::stored_size(status);
    nesting::depth(status) <= nesting::LIMIT
        && (bytes <= SPARE || bytes + render::stored_size(manifest) <= render::MAX_WORK_BYTES - 8 * SPARE)
}

/// A rebalance has been asked for, and has not been recorded as done.
pub fn is_rescheduling(binding: &Binding) -> bool {
    binding.spec.reschedule_triggered_at > binding.status.last_scheduled_time
}

/// Such as `member1:2,member2:1`.
pub fn placement(binding: &Binding) -> String {
    let is_workload = binding.spec.replicas > 0 || binding.spec.replica_requirements.is_some();
    let entry = |name: &str| match crate::find::target(&binding.spec.clusters, name) {
        Some(target) if is_workload => format!("{name}:{}", target.replicas),
        _ => name.to_owned(),
    };
    bind::targets(binding).into_iter().map(entry).collect::<Vec<_>>().join(",")
}

fn fully_applied(binding: &Binding, evidence: &Evidence) -> Condition {
    let lacking = evidence.targets.iter().filter(|target| !target.delivery().is_applied());
    let lacking = lacking.map(|target| format!("{}: {}", target.cluster, target.delivery()));
    let mut notes: Vec<String> = evidence.hold.map(Hold::to_string).into_iter().chain(lacking).collect();
    notes.extend(evidence.behind.map(Behind::to_string));
    if evidence.targets.is_empty() && !dependencies::is_only_required(binding) {
        notes.push(no_target(binding));
    }
    let applied = notes.is_empty();
    let is_left_alone = |it: &&Target| matches!(it.delivery(), Delivery::Observed | Delivery::Held(_));
    let reason = match evidence.targets.iter().filter(is_left_alone).count() {
        _ if applied => reason::FULLY_APPLIED_SUCCESS,
        all if all == notes.len() => reason::LEFT_ALONE,
        _ => reason::FULLY_APPLIED_FAILED,
    };
    if applied {
        notes.push("Every target cluster has accepted its copy".into());
    }
    notes.extend(evidence.staying.iter().map(|(cluster, stay)| stay.describe(cluster)));
    notes.extend(evidence.shortfall.map(Notice::to_string));
    if bind::is_released(binding) {
        notes.push("no policy selects the object any more, so edits to it are not passed on".into());
    }
    Condition::new(condition::FULLY_APPLIED, applied, reason, notes.join("; "))
}

fn no_target(binding: &Binding) -> String {
    match binding.spec.scheduler_name.as_str() {
        _ if bind::is_scheduling_suspended(binding) => "No cluster is chosen, because scheduling is suspended".into(),
        other if !other.is_empty() && !bind::is_released(binding) && !bind::is_ours_to_schedule(binding) => {
            format!("No cluster is chosen; that is left to the scheduler {other}")
        }
        _ => "No cluster is chosen".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{from_value, json};

    fn work(generation: i64, applied: bool, suspended: bool) -> Work {
        let mut work: Work = from_value(json!({"metadata": {"generation": 2}, "spec": {}})).unwrap();
        work.spec.suspend_dispatching = Some(suspended);
        let condition = Condition::new(condition::APPLIED, applied, "R", "refused").at_generation(generation);
        work.status.conditions.push(condition);
        work.status.manifest_statuses.push(Default::default());
        work.status.manifest_statuses[0].status = Some(json!({"readyReplicas": 1}));
        work.status.manifest_statuses[0].health = Health::Healthy;
        work
    }

    fn binding() -> Binding {
        let resource = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        let spec = json!({"resource": resource, "replicas": 2, "clusters": [{"name": "a", "replicas": 2}]});
        from_value(json!({"metadata": {"generation": 3}, "spec": spec})).unwrap()
    }

    #[test]
    fn success_needs_evidence_on_the_current_generation() {
        for (work, ready, problem, applied, counted, health) in [
            (Some(work(2, true, false)), true, None, true, true, Health::Healthy),
            (Some(work(1, true, false)), true, None, false, true, Health::Unknown),
            (Some(work(1, true, true)), true, None, false, true, Health::Unknown),
            (Some(work(2, false, false)), true, None, false, true, Health::Unknown),
            (Some(work(2, true, false)), false, None, true, false, Health::Unknown),
            (Some(work(2, true, false)), true, Some(&Problem::NotJoined), false, true, Health::Unknown),
            (None, true, None, false, false, Health::Unknown),
        ] {
            let targets = [Target { cluster: "a", ready, work: work.as_ref(), problem }];
            let evidence = Evidence {
                scheduling: None,
                targets: &targets,
                staying: &[],
                shortfall: None,
                hold: None,
                behind: None,
            };
            let status = status(&binding(), &evidence, Time::default());
            let item = &status.aggregated_status[0];
            assert_eq!((item.applied, item.status.is_some(), item.health), (applied, counted, health), "{targets:?}");
            assert_eq!(status.conditions.is_true(condition::FULLY_APPLIED), applied);
        }
    }

    #[test]
    fn a_second_verdict_changes_nothing_and_a_rebalance_is_consumed_once() {
        let (mut binding, outcome) = (binding(), Outcome::Placed { affinity_name: Some("main".into()) });
        let evidence = Evidence {
            scheduling: Some(&outcome),
            targets: &[],
            staying: &[],
            shortfall: None,
            hold: None,
            behind: None,
        };
        binding.spec.reschedule_triggered_at = Some(Time::from_unix(50));
        binding.status = status(&binding, &evidence, Time::from_unix(10));
        assert!(!is_rescheduling(&binding));
        assert_eq!((binding.status.placement.as_str(), binding.status.scheduler_observed_generation), ("a:2", 3));
        assert_eq!(status(&binding, &evidence, Time::from_unix(99)), binding.status);
    }
}
