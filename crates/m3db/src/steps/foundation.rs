//! What the nodes stand on: the record, the finalizer, the configuration, the Services and the StatefulSets.

use flotilla_object::ObjectExt;
use flotilla_runtime::builtin::{CONFIG_MAP, SERVICE, STATEFUL_SET};
use serde_json::{Value, json};

use super::{Decider, Decision, Group, Step, Verb, Write, reason};
use crate::names::{ACCEPT_LOSS, FINALIZER, NEW_PLACEMENT, RECORD};
use crate::objects::{self, controller, set};
use crate::record::{Record, Shape};
use crate::resource::M3DB_CLUSTER;

impl Decider<'_> {
    /// Nothing is created for a new cluster unless all of it can be.
    pub(super) fn refuse_creation(&self) -> Option<Decision> {
        if self.record.begun || self.groups.iter().any(|group| group.set.is_some()) {
            return None;
        }
        let problems = self.lesser_problems();
        if !problems.is_empty() {
            return Some(Decision::invalid(&problems));
        } else if let Some(clash) = self.groups.iter().find_map(|group| self.clash(group)) {
            return Some(clash);
        }
        match &self.observed.rehearsal {
            None if Record::stored(self.cluster).is_none() => {
                let sets = self.groups.iter().map(|group| self.new_set(group)).collect();
                Some(Decision::act(reason::CREATING, "trying the StatefulSets out", Step::Rehearse(sets)))
            }
            Some(Err(why)) => Some(Decision::invalid(&[format!("spec: Kubernetes refuses the pods: {why}")])),
            _ => None,
        }
    }

    pub(super) fn current_record(&self) -> Record {
        let mut record = self.record.clone();
        let is_known = |group: &&Group| {
            group.set.is_some() || !group.placed().is_empty() || self.record.sets.contains_key(group.name())
        };
        record.sets = self.groups.iter().filter(is_known).map(|it| (it.name().into(), it.set_name.clone())).collect();
        record.adopted |= Record::stored(self.cluster).is_none() && self.groups.iter().any(|it| it.set.is_some());
        if let Some(placement) = self.placement {
            let zone = record.placement.map_or_else(|| self.cluster.spec.zone().into(), |shape| shape.zone);
            record.placement = Some(Shape { shards: placement.shards, replicas: placement.replicas, zone });
            record.begun = true;
        }
        // Namespaces that were lost with the placement come back with it.
        if let Some(m3) = self.m3.filter(|m3| m3.placement.is_some() || !self.was_placed()) {
            record.namespaces = self.titles(m3);
        }
        record
    }

    pub(super) fn bookkeeping(&self) -> Vec<Decision> {
        let metadata = &self.cluster.metadata;
        let is_current = Record::stored(self.cluster).as_ref() == Some(&self.record)
            && (self.cluster.spec.keep_etcd_data_on_delete || metadata.has_finalizer(FINALIZER))
            && self.spent_consents().is_empty();
        (!is_current).then(|| self.remember(&self.record)).into_iter().collect()
    }

    /// Each was for one loss.
    fn spent_consents(&self) -> Vec<&'static str> {
        let is_given = |key: &&str| self.placement.is_some() && self.cluster.metadata.annotation(key).is_some();
        let is_spent = |key: &&str| *key == NEW_PLACEMENT || self.lost().is_empty() && self.nameless().next().is_none();
        [NEW_PLACEMENT, ACCEPT_LOSS].into_iter().filter(is_given).filter(is_spent).collect()
    }

    /// Stores the record, and with it the finalizer: one without a record is the mark of m3db-operator.
    pub(super) fn remember(&self, record: &Record) -> Decision {
        let (mut metadata, text) = (self.cluster.metadata.clone(), json!(record).to_string());
        let mut changes = json!({"metadata": {"annotations": {RECORD: text}}});
        if !self.cluster.spec.keep_etcd_data_on_delete {
            metadata.add_finalizer(FINALIZER);
            changes["metadata"]["finalizers"] = json!(metadata.finalizers);
        }
        for key in self.spent_consents() {
            changes["metadata"]["annotations"][key] = Value::Null;
        }
        let write = Write::patch(&M3DB_CLUSTER, &self.cluster.stub(), changes);
        Decision::act(reason::UPDATING, format!("noting {text}"), write).quiet()
    }

    pub(super) fn fixtures(&self) -> Vec<Decision> {
        let config = objects::config_map(self.cluster).map(|wanted| (&CONFIG_MAP, wanted));
        let all = config.into_iter().chain(objects::services(self.cluster).map(|wanted| (&SERVICE, wanted)));
        let steps = all.filter_map(|(resource, wanted)| {
            let (kind, name) = (&*resource.kind, wanted.name().to_owned());
            let Some(live) = self.observed.fixtures.iter().find(|live| live.kind() == kind && live.name() == name)
            else {
                let write = Write::new(resource, Verb::Create, wanted);
                return Some(Decision::act(reason::CREATING, format!("creating {kind} {name}"), write));
            };
            // A Service that a user has made ahead of us is theirs, as it was under m3db-operator.
            let revised = match (kind, controller(live)) {
                (_, Some(uid)) if uid != self.cluster.metadata.uid => return None,
                ("Service", None) => return None,
                ("Service", _) => objects::revise_service(live, &wanted),
                _ => objects::revise_config_map(live, &wanted),
            };
            let write = (revised != *live).then(|| Write::new(resource, Verb::Replace, revised))?;
            Some(Decision::act(reason::UPDATING, format!("updating {kind} {name}"), write))
        });
        steps.map(Decision::optional).collect()
    }

    /// None of this waits for another group, since each only brings pods back.
    pub(super) fn sets(&self) -> Vec<Decision> {
        self.groups.iter().filter_map(|group| self.clash(group).or_else(|| self.keep_set(group))).collect()
    }

    fn keep_set(&self, group: &Group) -> Option<Decision> {
        let name = &group.set_name;
        let (verb, write) = match group.set {
            None => ("creating", Write::new(&STATEFUL_SET, Verb::Create, self.new_set(group))),
            Some(set) if set.is_terminating() => return None,
            Some(set) if controller(set).is_none() => {
                let mut owners = set.list_at(&["metadata", "ownerReferences"]).to_vec();
                owners.push(json!(self.cluster.as_owner()));
                ("adopting", Write::patch(&STATEFUL_SET, set, json!({"metadata": {"ownerReferences": owners}})))
            }
            Some(set) if group.extent() > group.replicas() => (
                "bringing back the pods that hold shards in",
                Write::patch(&STATEFUL_SET, set, json!({"spec": {"replicas": group.extent()}})),
            ),
            Some(_) => return None,
        };
        Some(Decision::act(reason::CREATING, format!("{verb} StatefulSet {name}"), write).optional())
    }

    fn new_set(&self, group: &Group) -> Value {
        let orphans = group.pods.iter().filter(|(_, pod)| controller(pod).is_none() && !pod.is_terminating());
        let survivors = orphans.map(|(ordinal, _)| ordinal + 1).max();
        let remembered = self.surviving_placement().and_then(|it| Some(group.ordinals_in(it).last()? + 1));
        let replicas =
            survivors.into_iter().chain(remembered).fold(group.spec.num_instances.max(group.extent()), i64::max);
        let mut set = set::new(self.cluster, group.spec, &group.set_name, replicas);
        if survivors.is_some() {
            // Kubernetes would restart the pods that it adopts, in as many groups as were orphaned.
            set["spec"]["updateStrategy"] = set::strategy(true);
        }
        set
    }

    fn clash(&self, group: &Group) -> Option<Decision> {
        let is_taken = group.set.is_none() && self.observed.sets.iter().any(|set| set.name() == group.set_name);
        let message = format!(
            "StatefulSet {} already exists and is not of this cluster's group {}; remove it, or rename the cluster",
            group.set_name,
            group.name()
        );
        is_taken.then(|| Decision::alarm(reason::NAME_CLASH, message))
    }
}
