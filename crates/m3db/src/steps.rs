//! From what is observed to the one next step, and its reason. Nothing here does I/O or reads a clock.
//!
//! After the checks that can stop everything, each stage offers steps, or says what it waits for. The first step wins,
//! so a stage that only waits never holds back a later one; each keeps to the safety rules by itself.

mod budget;
mod decision;
mod disks;
mod foundation;
mod group;
mod identities;
mod namespaces;
mod placing;
mod refilling;
mod remarks;
mod remembering;
mod resizing;
mod restarts;
mod rollout;
mod teardown;
mod waiting;

use flotilla_object::{ApiResource, ObjectExt, StringMap, Time};
use serde_json::Value;

pub use self::decision::{Attempt, Decision, Failure, State, Step, Verb, Write, reason};
use self::disks::Disks;
use self::group::Group;
use crate::placement::{Instance, Placement, Topology};
use crate::record::Record;
use crate::resource::{Cluster, Condition, PLACEMENT_INITIALIZED};
use crate::roster::Roster;
use crate::{check, names};

/// Everything that a decision rests on, read from the servers for that decision.
#[derive(Clone, Debug, Default)]
pub struct Observed {
    pub cluster: Cluster,
    pub now: Time,
    /// All of the Kubernetes namespace, since another's may have a name that we need.
    pub sets: Vec<Value>,
    /// Read after the sets, so that they are at least as new as what a set's status speaks of.
    pub pods: Vec<Value>,
    pub claims: Vec<Value>,
    /// The Services and the ConfigMap, as far as they exist.
    pub fixtures: Vec<Value>,
    /// The ConfigMap of the [`Roster`].
    pub roster: Option<Value>,
    /// The version of PodDisruptionBudget that is served, and all of the Kubernetes namespace.
    pub budgets: Option<(&'static ApiResource, Vec<Value>)>,
    /// The provider ID of each node that an identity needs.
    pub providers: StringMap,
    /// The answer to [`Step::Consult`].
    pub m3: Option<Result<Topology, String>>,
    /// The answer to [`Step::Rehearse`].
    pub rehearsal: Option<Result<(), String>>,
    /// The optional steps that this reconcile has taken.
    pub attempts: Vec<Attempt>,
}

pub fn next(observed: &Observed) -> Decision {
    let decider = Decider::new(observed);
    decider.first_step(decider.identify()).or_else(|| decider.preliminaries()).unwrap_or_else(|| decider.stages())
}

/// The conditions that do not depend on the step. One that cannot be judged now is left out.
pub fn remarks(observed: &Observed) -> Vec<Condition> {
    Decider::new(observed).remarks()
}

struct Decider<'a> {
    observed: &'a Observed,
    cluster: &'a Cluster,
    m3: Option<&'a Topology>,
    placement: Option<&'a Placement>,
    groups: Vec<Group<'a>>,
    disks: Disks<'a>,
    /// As it should be stored, given what is observed.
    record: Record,
    /// Likewise.
    roster: Roster,
}

impl<'a> Decider<'a> {
    fn new(observed: &'a Observed) -> Self {
        let (cluster, m3) = (&observed.cluster, observed.m3.as_ref().and_then(|answer| answer.as_ref().ok()));
        let (placement, record) = (m3.and_then(|m3| m3.placement.as_ref()), Record::of(cluster));
        let (disks, roster) = (Disks::new(observed), Roster::read(observed.roster.as_ref()));
        let mut groups = Group::all(observed, placement, &record, &roster);
        groups.iter_mut().for_each(|group| group.distrust(|pod| disks.is_misnamed(pod, &roster)));
        let mut decider = Self { observed, cluster, m3, placement, groups, disks, record, roster };
        decider.roster = decider.current_roster();
        decider.record = decider.current_record();
        decider
    }

    /// What comes before any change to the cluster, or instead of all.
    fn preliminaries(&self) -> Option<Decision> {
        let refuse = |problems: Vec<String>| (!problems.is_empty()).then(|| Decision::invalid(&problems));
        if self.cluster.spec.frozen {
            return Some(Decision::wait(reason::FROZEN, "spec.frozen is true, so nothing is changed or deleted"));
        } else if self.cluster.metadata.is_terminating() {
            return Some(self.teardown());
        }
        // Without nodes there is no coordinator to ask.
        let has_coordinator = self.record.begun || self.groups.iter().all(|group| group.set.is_some());
        refuse(check::grave(self.cluster))
            .or_else(|| refuse(self.impossible_changes()))
            .or_else(|| self.consult().filter(|_| has_coordinator))
            .or_else(|| self.refuse_creation())
    }

    fn stages(&self) -> Decision {
        let stages: [fn(&Self) -> Vec<Decision>; 17] = [
            Self::faults,
            Self::unrest,
            Self::identify,
            // Before the record, which forgets a namespace once it is deleted.
            Self::keep_roster,
            Self::rename,
            Self::bookkeeping,
            Self::fixtures,
            Self::budget,
            Self::mark_volumes,
            Self::sets,
            Self::initialize,
            Self::namespaces,
            Self::refill,
            Self::silence,
            Self::restarts,
            Self::rollouts,
            Self::resize,
        ];
        let mut waits = Vec::new();
        for decision in stages.iter().flat_map(|stage| stage(self)).filter_map(|it| it.after(&self.observed.attempts)) {
            if decision.step.is_some() {
                return decision;
            }
            waits.push(decision);
        }
        Decision::joined(waits).unwrap_or_else(|| self.settled())
    }

    fn first_step(&self, offered: Vec<Decision>) -> Option<Decision> {
        offered.into_iter().filter_map(|it| it.after(&self.observed.attempts)).find(|it| it.step.is_some())
    }

    fn consult(&self) -> Option<Decision> {
        self.observed.m3.is_none().then(|| Decision::act(reason::CREATING, "asking the coordinator", Step::Consult))
    }

    /// Whether there has ever been a placement.
    fn was_placed(&self) -> bool {
        self.record.placement.is_some() || self.cluster.status.holds(PLACEMENT_INITIALIZED)
    }

    /// Whether it is certain that no node has any data.
    fn is_blank(&self) -> bool {
        !self.record.begun && (!self.record.adopted || self.m3.is_some()) && self.surviving_placement().is_none()
    }

    /// The instances whose shards are coming or going.
    fn moving(&self) -> Vec<&'a Instance> {
        self.placement.iter().flat_map(|placement| &placement.instances).filter(|it| !it.is_available()).collect()
    }

    /// M3 has answered, has not lost the placement, and is moving no shard.
    fn shards_are_still(&self) -> bool {
        self.m3.is_some() && (self.placement.is_some() || !self.was_placed()) && self.moving().is_empty()
    }

    fn others<'s>(&'s self, group: &'s Group) -> impl Iterator<Item = &'s Group<'a>> {
        self.groups.iter().filter(move |other| other.name() != group.name())
    }

    /// The rule behind every restart and every resize: all other copies of the data are whole and at rest.
    fn may_disturb(&self, group: &Group) -> bool {
        self.shards_are_still()
            && self.others(group).all(|other| other.unrest().is_none() && self.hollow(other).is_none())
    }

    /// Changes that no step could carry out without losing shards.
    fn impossible_changes(&self) -> Vec<String> {
        let (spec, mut problems) = (&self.cluster.spec, Vec::new());
        let is_used = |set: &str| self.groups.iter().any(|group| group.set_name == set);
        for set in group::own_sets(self.observed).filter(|set| !is_used(set.name())) {
            let (name, group) = (set.name(), set.label(names::GROUP).unwrap_or_default());
            let remedy = if self.record.begun { "" } else { ", or delete the StatefulSet" };
            problems.push(format!(
                "spec.isolationGroups: StatefulSet {name} is of the group {group:?}, and a group cannot be renamed or \
                 removed; list it again{remedy}"
            ));
        }
        let is_stranded = |instance: &&Instance| {
            let is_ours = instance.seat().is_some_and(|(set, _)| names::is_set_of(self.cluster.name(), set));
            is_ours && self.groups.iter().all(|group| group.name() != instance.group)
        };
        if let Some(it) = self.placement.and_then(|placement| placement.instances.iter().find(is_stranded)) {
            problems.push(format!("spec.isolationGroups: {} holds shards in {:?}; list that again", it.pod, it.group));
        }
        if let Some(shape) = &self.record.placement {
            if shape.zone != spec.zone() {
                problems.push(format!("spec.zone: the placement is in the zone {:?}, and cannot move", shape.zone));
            }
            let is_new = |group: &Group| !self.record.sets.contains_key(group.name());
            if shape.replicas != spec.replication_factor && self.groups.iter().any(is_new) {
                problems
                    .push(format!("spec.replicationFactor: the placement's is {}, and cannot change", shape.replicas));
            }
        }
        problems
    }

    fn lesser_problems(&self) -> Vec<String> {
        check::lesser(&self.cluster.spec, |name| self.may_have_namespace(name))
    }
}

#[cfg(test)]
mod tests;
