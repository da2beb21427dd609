//! One isolation group: its StatefulSet, pods, volumes and instances, matched by ordinal.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_object::ObjectExt;
use serde_json::Value;

use super::Observed;
use crate::identity;
use crate::names::{self, APP, CLUSTER, GROUP, UPDATING};
use crate::objects::controller;
use crate::objects::set::{ON_DELETE, STRATEGY};
use crate::placement::{Instance, Placement};
use crate::pods::readiness;
use crate::record::Record;
use crate::resource::IsolationGroup;
use crate::roster::Roster;

pub(super) struct Group<'a> {
    pub spec: &'a IsolationGroup,
    pub set_name: String,
    pub set: Option<&'a Value>,
    pub pods: BTreeMap<i64, &'a Value>,
    pub claims: BTreeMap<i64, &'a Value>,
    /// An ordinal has two during a replacement. `None` if there is no placement, or it is not known.
    placed: Option<Vec<(i64, &'a Instance)>>,
    /// The ordinals whose pods never count as Ready.
    distrusted: BTreeSet<i64>,
}

/// Those that the cluster controls, and those with its labels that nothing does, as after a restore from a backup.
pub(super) fn own_sets(observed: &Observed) -> impl Iterator<Item = &Value> {
    let cluster = &observed.cluster;
    observed.sets.iter().filter(|set| match controller(set) {
        Some(uid) => uid == cluster.metadata.uid,
        None => {
            let is_labelled = set.label(APP.0) == Some(APP.1) && set.label(CLUSTER) == Some(cluster.name());
            is_labelled && set.label(GROUP).is_some() && names::is_set_of(cluster.name(), set.name())
        }
    })
}

impl<'a> Group<'a> {
    /// A group keeps the StatefulSet that it has ever had, however the spec is reordered.
    pub fn all(
        observed: &'a Observed,
        placement: Option<&'a Placement>,
        record: &Record,
        roster: &Roster,
    ) -> Vec<Self> {
        let cluster = &observed.cluster;
        let instances = placement.or(roster.placement.as_ref()).map_or(&[][..], |placement| &placement.instances);
        let known = |group: &IsolationGroup| {
            let live = own_sets(observed).find(|set| set.label(GROUP) == Some(&group.name)).map(Value::name);
            let seats = instances.iter().filter(|instance| instance.group == group.name).filter_map(Instance::seat);
            let placed = seats.map(|(set, _)| set).find(|set| names::is_set_of(cluster.name(), set));
            live.or(placed).or(record.sets.get(&group.name).map(String::as_str)).map(str::to_owned)
        };
        let mut taken: Vec<String> = cluster.spec.isolation_groups.iter().filter_map(known).collect();
        taken.extend(own_sets(observed).map(|set| set.name().to_owned()));
        let groups = cluster.spec.isolation_groups.iter().enumerate().map(|(index, spec)| {
            let set_name = known(spec).unwrap_or_else(|| {
                let mut free = [index].into_iter().chain(0..).map(|index| names::set(cluster.name(), index));
                free.find(|name| !taken.contains(name)).unwrap_or_default()
            });
            taken.push(set_name.clone());
            Self::new(observed, placement, spec, set_name)
        });
        groups.collect()
    }

    fn new(observed: &'a Observed, placement: Option<&'a Placement>, spec: &'a IsolationGroup, name: String) -> Self {
        let ordinal = |pod: &str| names::split_pod(pod).filter(|(set, _)| *set == name).map(|(_, ordinal)| ordinal);
        let claims = observed.claims.iter().filter_map(|it| Some((ordinal(names::pod_of_claim(it.name())?)?, it)));
        let seated = |all: &'a Placement| all.instances.iter().filter_map(|it| Some((ordinal(&it.pod)?, it))).collect();
        Self {
            spec,
            set: own_sets(observed).find(|set| set.name() == name && set.label(GROUP) == Some(&spec.name)),
            pods: observed.pods.iter().filter_map(|pod| Some((ordinal(pod.name())?, pod))).collect(),
            claims: claims.collect(),
            placed: placement.map(seated),
            set_name: name,
            distrusted: BTreeSet::new(),
        }
    }

    pub fn distrust(&mut self, is_wrong: impl Fn(&Value) -> bool) {
        self.distrusted.extend(self.pods.iter().filter(|(_, pod)| is_wrong(pod)).map(|(ordinal, _)| *ordinal));
    }

    /// Whether a pod of this name would be the group's.
    pub fn has(&self, pod: &str) -> bool {
        names::split_pod(pod).is_some_and(|(set, _)| set == self.set_name)
    }

    pub fn ordinals_in(&self, placement: &Placement) -> BTreeSet<i64> {
        let seats = placement.instances.iter().filter_map(Instance::seat);
        seats.filter(|(set, _)| *set == self.set_name).map(|(_, ordinal)| ordinal).collect()
    }

    pub fn name(&self) -> &'a str {
        &self.spec.name
    }

    pub fn pod_name(&self, ordinal: i64) -> String {
        format!("{}-{ordinal}", self.set_name)
    }

    /// The set, unless it is being deleted.
    pub fn live_set(&self) -> Option<&'a Value> {
        self.set.filter(|set| !set.is_terminating())
    }

    pub fn replicas(&self) -> i64 {
        self.set.map_or(0, |set| set.int_at(&["spec", "replicas"]).unwrap_or(1))
    }

    pub fn placed(&self) -> &[(i64, &'a Instance)] {
        self.placed.as_deref().unwrap_or_default()
    }

    pub fn is_placed(&self, ordinal: i64) -> bool {
        self.placed().iter().any(|(held, _)| *held == ordinal)
    }

    /// How many replicas it takes for every instance to have its pod.
    pub fn extent(&self) -> i64 {
        self.placed().iter().map(|(ordinal, _)| ordinal + 1).max().unwrap_or_default()
    }

    /// The pod of an ordinal, if it is Ready and here to stay. One of a deleted set is only waiting to be collected.
    pub fn ready(&self, ordinal: i64) -> Option<&'a Value> {
        let pod = *self.pods.get(&ordinal).filter(|_| !self.distrusted.contains(&ordinal))?;
        let is_doomed =
            pod.is_terminating() || controller(pod).is_some_and(|uid| Some(uid) != self.set.map(Value::uid));
        (readiness(pod).is_some() && identity::of(pod).is_some() && !is_doomed).then_some(pod)
    }

    /// Whether the ordinal has a pod that is not the instance which holds its shards. Such a pod is Ready, and empty.
    pub fn is_successor(&self, ordinal: i64) -> bool {
        let Some(id) = self.pods.get(&ordinal).and_then(|pod| identity::of(pod)) else { return false };
        self.is_placed(ordinal) && self.placed().iter().all(|(_, instance)| instance.id != id)
    }

    /// The ordinals that hold shards, or for all we know do, and whose pods are not Ready.
    pub fn down(&self) -> Vec<i64> {
        let holds = |ordinal: &i64| self.placed.is_none() || self.is_placed(*ordinal);
        (0..self.replicas().max(self.extent())).filter(holds).filter(|it| self.ready(*it).is_none()).collect()
    }

    /// Whether every shard below this ordinal is being served.
    pub fn is_whole_below(&self, end: i64) -> bool {
        self.down().iter().all(|ordinal| *ordinal >= end) && !(0..end).any(|ordinal| self.is_successor(ordinal))
    }

    pub fn is_whole(&self) -> bool {
        self.live_set().is_some() && self.is_whole_below(self.replicas().max(self.extent()))
    }

    /// Whether the set's status speaks of its present spec. Until then its revision, and so its pods, prove nothing.
    pub fn is_observed(&self) -> bool {
        self.set.is_some_and(|set| set.int_at(&["status", "observedGeneration"]).unwrap_or(0) >= set.generation())
    }

    pub fn is_on_delete(&self) -> bool {
        self.set.is_some_and(|set| set.str_at(&STRATEGY) == ON_DELETE)
    }

    /// The ordinals whose pods are due a restart for the set's template.
    pub fn stale(&self) -> Vec<i64> {
        let Some(set) = self.set else { return Vec::new() };
        let revision = set.str_at(&["status", "updateRevision"]);
        let partition = set.int_at(&["spec", "updateStrategy", "rollingUpdate", "partition"]).unwrap_or_default();
        let is_stale = |pod: &Value| pod.label("controller-revision-hash").unwrap_or_default() != revision;
        self.pods.range(partition..).filter(|(_, pod)| is_stale(pod)).map(|(ordinal, _)| *ordinal).collect()
    }

    /// Whether Kubernetes may be about to restart a pod.
    pub fn is_rolling(&self) -> bool {
        self.set.is_some() && (!self.is_observed() || !self.is_on_delete() && !self.stale().is_empty())
    }

    /// During a rollout that was asked for, how many pods may be down at once.
    pub fn updating(&self) -> Option<usize> {
        self.set?.annotation(UPDATING).map(|count| count.parse().unwrap_or(1).max(1))
    }

    /// What keeps the group from being whole and at rest.
    pub fn unrest(&self) -> Option<String> {
        let (set, replicas) = (&self.set_name, self.replicas());
        let unready = || (0..replicas.max(self.extent())).find(|ordinal| self.ready(*ordinal).is_none());
        if self.live_set().is_none() {
            Some(format!("StatefulSet {set} to be created"))
        } else if !self.is_observed() {
            Some(format!("Kubernetes to take up StatefulSet {set}"))
        } else if let Some(ordinal) = unready() {
            let cause = self.pods.get(&ordinal).and_then(|pod| trouble(pod)).map(|cause| format!(" ({cause})"));
            Some(format!("pod {} to be Ready{}", self.pod_name(ordinal), cause.unwrap_or_default()))
        } else if let Some((ordinal, _)) = self.pods.range(replicas..).next() {
            Some(format!("pod {} to go", self.pod_name(*ordinal)))
        } else if self.is_rolling() {
            Some(format!("StatefulSet {set} to roll out"))
        } else {
            let successor = (0..replicas).find(|ordinal| self.is_successor(*ordinal))?;
            Some(format!("pod {} to replace its predecessor in the placement", self.pod_name(successor)))
        }
    }
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    ["initContainerStatuses", "containerStatuses"].into_iter().flat_map(|list| pod.list_at(&["status", list]))
}

/// Kubernetes's word for what keeps a pod from running, beyond the steps of an ordinary start.
pub(super) fn trouble(pod: &Value) -> Option<&str> {
    let waiting = containers(pod).map(|container| container.str_at(&["state", "waiting", "reason"]));
    let unscheduled = pod.list_at(&["status", "conditions"]).iter().filter(|it| it["type"] == "PodScheduled");
    let mut reasons = waiting.chain(unscheduled.map(|condition| condition.str_at(&["reason"])));
    reasons.find(|reason| !matches!(*reason, "" | "ContainerCreating" | "PodInitializing"))
}

pub(super) fn has_crashed(pod: &Value) -> bool {
    containers(pod).any(|container| container.int_at(&["restartCount"]) > Some(0))
}

/// Of a pod that is not Ready: whether it is not running or keeps crashing, rather than bootstrapping.
pub(super) fn is_failing(pod: &Value) -> bool {
    pod.str_at(&["status", "phase"]) != "Running" || has_crashed(pod) || trouble(pod).is_some()
}
