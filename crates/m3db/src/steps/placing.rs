//! Making the placement: anew, or as the disks last had it.

use serde_json::Value;

use super::{Decider, Decision, Group, namespaces, reason};
use crate::call::Call;
use crate::identity;
use crate::names::NEW_PLACEMENT;
use crate::placement::{Instance, Placement, Topology};
use crate::record::Record;

impl Decider<'_> {
    pub(super) fn initialize(&self) -> Vec<Decision> {
        let Some(m3) = self.m3.filter(|m3| m3.placement.is_none()) else { return Vec::new() };
        let has_consent = self.cluster.metadata.annotation(NEW_PLACEMENT) == Some("true");
        if self.was_placed() && !self.knows_every_shard() && !has_consent {
            let message = format!(
                "the placement is gone from etcd, and it is not certain which shards each node has data for; restore \
                 etcd, or accept that some may be misplaced with the annotation {NEW_PLACEMENT}=true"
            );
            return vec![Decision::alarm(reason::PLACEMENT_LOST, message)];
        }
        let decision = match self.surviving_placement() {
            Some(placement) => Some(self.restore(m3, placement)),
            None => self.place_anew(m3),
        };
        let needs_noting = !self.record.begun && decision.as_ref().is_some_and(|it| it.step.is_some());
        let note = needs_noting.then(|| self.remember(&Record { begun: true, ..self.record.clone() }));
        note.or(decision).into_iter().collect()
    }

    /// While a resize is asked for, one may have been made that the roster does not show.
    fn knows_every_shard(&self) -> bool {
        self.roster.placement.as_ref().is_some_and(|placement| {
            self.groups.iter().all(|group| group.ordinals_in(placement).into_iter().eq(0..group.spec.num_instances))
        })
    }

    /// The last placement, if any of its disks is still there.
    pub(super) fn surviving_placement(&self) -> Option<&Placement> {
        let survives = |instance: &Instance| self.disks.of(&instance.pod).is_some() && !self.is_gone(instance);
        self.roster.placement.as_ref().filter(|placement| placement.instances.iter().any(survives))
    }

    /// Shards that are available are read from the disk, commit log included; in a new placement they would not be.
    /// The namespaces go first, since a node that starts in a placement deletes those that it is not told of.
    fn restore(&self, m3: &Topology, placement: &Placement) -> Decision {
        if !self.was_placed() {
            let joining = |group: &Group| group.ordinals_in(placement).into_iter().collect();
            if let Some(obstacle) = self.misfit(placement).or_else(|| self.old_volumes(joining)) {
                return obstacle;
            }
        }
        if let Some((name, options)) = self.roster.namespaces.iter().find(|(it, _)| !m3.namespaces.contains_key(*it)) {
            return namespaces::create(name, options.clone());
        }
        let message = format!("restoring the placement of {} instances from the roster", placement.instances.len());
        Decision::act(reason::CREATING, message, Call::Set(placement.clone()))
    }

    /// Says if a new cluster could not run on what the volumes of an earlier one hold.
    fn misfit(&self, placement: &Placement) -> Option<Decision> {
        let spec = &self.cluster.spec;
        let fits = |it: &Instance| {
            let is_in_zone = it.details.get("zone").is_some_and(|zone| zone == spec.zone());
            is_in_zone && self.groups.iter().any(|group| group.name() == it.group && group.has(&it.pod))
        };
        let is_alike = (placement.shards, placement.replicas) == (spec.number_of_shards, spec.replication_factor);
        let message = format!(
            "the volumes are those of an earlier cluster with numberOfShards {} and replicationFactor {}; give this one \
             the same, with that one's zone and groups, or delete their claims and pods",
            placement.shards, placement.replicas
        );
        (!is_alike || !placement.instances.iter().all(fits)).then(|| Decision::wait(reason::OLD_VOLUME, message))
    }

    fn place_anew(&self, m3: &Topology) -> Option<Decision> {
        let spec = &self.cluster.spec;
        let all = |holds: fn(&Group) -> bool| self.groups.iter().all(holds);
        if spec.namespaces.is_empty() && m3.namespaces.is_empty() {
            let message = "spec.namespaces is empty, and a node in a placement cannot start without a namespace";
            return Some(Decision::wait(reason::NO_NAMESPACE, message));
        } else if !self.was_placed() {
            let old = self.old_volumes(|group| (0..group.replicas()).collect());
            let is_sized = all(|group| group.replicas() == group.spec.num_instances);
            if old.is_some() || !is_sized || !self.lesser_problems().is_empty() {
                return old;
            }
        }
        let seats = self.groups.iter().flat_map(|group| (0..group.replicas()).map(move |ordinal| (group, ordinal)));
        let instances: Option<Vec<Value>> = seats.map(|(group, ordinal)| self.instance(group, ordinal)).collect();
        let instances = instances.filter(|_| all(|group| group.unrest().is_none()))?;
        let message = format!("creating the placement of {} instances", instances.len());
        let call = Call::Init { instances, shards: spec.number_of_shards, replicas: spec.replication_factor };
        Some(Decision::act(reason::CREATING, message, call))
    }

    /// The entry for an ordinal's pod, once that is Ready.
    pub(super) fn instance(&self, group: &Group, ordinal: i64) -> Option<Value> {
        identity::instance(self.cluster, group.name(), group.ready(ordinal)?)
    }
}
