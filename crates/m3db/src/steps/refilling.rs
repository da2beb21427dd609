//! Instances whose disks are gone: their pods' new ones are filled from a majority of the other replicas.
//!
//! Where no majority is left, M3 copies nothing. With the user's consent, empty nodes are then declared available until
//! there is one. They are *hollow*, and are refilled one by one, so that what a last replica has is on all again.

use std::collections::BTreeSet;

use flotilla_object::{ObjectExt, Time};
use serde::Deserialize;

use super::{Decider, Decision, Group, reason};
use crate::call::Call;
use crate::identity;
use crate::names::{ACCEPT_LOSS, listed};
use crate::placement::{Instance, Placement};
use crate::pods::readiness;

const CLEANING_SECONDS: i64 = 60;

impl<'a> Decider<'a> {
    /// Whether the disk that had the instance's data has been emptied or replaced, rather than being down.
    pub(super) fn is_gone(&self, instance: &Instance) -> bool {
        self.roster.holders.get(&instance.pod).is_some_and(|holder| {
            holder.id != instance.id || self.disks.of(&instance.pod).is_some_and(|disk| disk != holder.disk)
        })
    }

    pub(super) fn can_refill(&self, placement: &Placement, instance: &Instance) -> bool {
        let ready = self.groups.iter().flat_map(|group| group.pods.keys().filter_map(|ordinal| group.ready(*ordinal)));
        let serving: BTreeSet<&str> = ready.filter_map(identity::of).collect();
        placement.has_majority(instance, |peer| serving.contains(peer.id.as_str()))
    }

    pub(super) fn can_spare_a_replica(&self) -> bool {
        self.placement.is_some_and(Placement::can_spare_a_replica)
    }

    pub(super) fn accepts_loss(&self) -> bool {
        self.cluster.metadata.annotation(ACCEPT_LOSS) == Some("true")
    }

    /// The ordinal of a hollow instance of the group.
    pub(super) fn hollow(&self, group: &Group) -> Option<i64> {
        let is_hollow = |it: &Instance| self.roster.holders.get(&it.pod).is_some_and(|holder| holder.is_hollow);
        group.placed().iter().find(|(_, instance)| is_hollow(instance)).map(|(ordinal, _)| *ordinal)
    }

    /// The instances that need data which no majority of replicas is left to give.
    pub(super) fn lost(&self) -> Vec<&'a Instance> {
        let Some(placement) = self.placement else { return Vec::new() };
        let in_need = placement.instances.iter().filter(|it| self.is_gone(it) || it.is_receiving());
        let principals = in_need.filter(|it| placement.principal(&it.pod).is_some_and(|first| first.id == it.id));
        principals.filter(|it| !placement.has_majority(it, |peer| !self.is_gone(peer))).collect()
    }

    /// Only for an instance that cannot be replaced yet: nodes take 20 s to follow this, but follow a replacement at once.
    pub(super) fn silence(&self) -> Vec<Decision> {
        let Some(placement) = self.placement else { return Vec::new() };
        let is_heard = |old: &&Instance| !old.is_remnant() && self.heir(old).is_some_and(|heir| heir.id != old.id);
        let silence = |old: &Instance| {
            let message = format!("taking its address from instance {}", old.id);
            Decision::act(reason::REPLACING, message, Call::Set(placement.silenced(old))).quiet()
        };
        placement.instances.iter().find(is_heard).map(silence).into_iter().collect()
    }

    /// It is begun before the new node starts, so that this is neither Ready nor asked for data until it has some.
    pub(super) fn refill(&self) -> Vec<Decision> {
        let (Some(placement), lost) = (self.placement, self.lost()) else { return Vec::new() };
        let mut offered = Vec::from_iter(self.concede(placement, &lost));
        for group in &self.groups {
            let successors = group.pods.keys().filter(|it| group.is_successor(**it));
            let seated = successors.filter_map(|ordinal| placement.principal(&group.pod_name(*ordinal)));
            // One that was being removed needs no heir.
            let staying = seated.filter(|old| old.is_receiving() || !old.available.is_empty());
            offered.extend(staying.filter(|old| !lost.contains(old)).filter_map(|old| self.replace(placement, old)));
        }
        offered
    }

    /// A move cannot be waited for if the instance is part of it. Otherwise a rollout is an obstacle too, since
    /// Kubernetes would go on restarting pods while the shards move.
    fn replace(&self, placement: &Placement, old: &Instance) -> Option<Decision> {
        if !self.can_refill(placement, old) {
            let message = format!("{} is to be refilled once a majority of its peers is up", old.pod);
            return Some(Decision::wait(
                if old.is_receiving() { reason::MOVE_STUCK } else { reason::REPLACING },
                message,
            ));
        }
        if self.has_stale_files(&old.pod) {
            return Some(Decision::wait(
                reason::REPLACING,
                format!("{} is to be refilled once its disk is cleaned", old.pod),
            ));
        }
        let is_due = !old.is_available() || self.shards_are_still() && !self.groups.iter().any(Group::is_rolling);
        let call = Call::Replace(placement.replaced(old, self.heir(old).filter(|_| is_due)?));
        Some(Decision::act(reason::REPLACING, format!("replacing instance {} by its new pod", old.id), call))
    }

    /// A node outside the placement deletes its files within 20 s, and does not tell when it has.
    fn has_stale_files(&self, pod: &str) -> bool {
        let ready = self.disks.pod(pod).and_then(readiness);
        let since = ready.and_then(|it| Time::deserialize(&it["lastTransitionTime"]).ok());
        self.roster.holders.get(pod).is_some_and(|holder| holder.is_stale)
            && since.is_none_or(|since| self.observed.now < since.plus_seconds(CLEANING_SECONDS))
    }

    /// The node that now runs under the name of the instance's pod.
    fn heir(&self, instance: &Instance) -> Option<Instance> {
        let pod = self.disks.pod(&instance.pod);
        let pod = pod.filter(|pod| !pod.is_terminating() && !self.disks.is_misnamed(pod, &self.roster))?;
        Instance::read(identity::of(pod)?, &identity::instance(self.cluster, &instance.group, pod)?)
    }

    fn concede(&self, placement: &Placement, lost: &[&Instance]) -> Option<Decision> {
        let pods = listed(lost.iter().map(|instance| &instance.pod));
        if lost.is_empty() {
            return None;
        } else if !self.accepts_loss() {
            let message = format!(
                "too few replicas are left to refill {pods}; annotate the cluster {ACCEPT_LOSS}=true to go on with the \
                 data that remains"
            );
            return Some(Decision::alarm(reason::MAJORITY_LOST, message));
        }
        // Those that were only receiving come last, since one more replica may be all that they lack.
        let holders = lost.iter().filter(|instance| !instance.available.is_empty() || !instance.leaving.is_empty());
        let found = holders.chain(lost).find_map(|instance| {
            let is_replacing = placement.instances.iter().filter(|it| it.pod == instance.pod).count() > 1;
            self.heir(instance).filter(|heir| heir.id != instance.id || is_replacing).map(|heir| (*instance, heir))
        });
        let Some((instance, heir)) = found else {
            return Some(Decision::wait(reason::REPLACING, format!("waiting for the new pods of {pods}")));
        };
        let mut roster = self.roster.clone();
        roster.holders.get_mut(&instance.pod)?.is_hollow = placement.can_spare_a_replica();
        let message = format!("making {} available without its data, as the loss is accepted", instance.pod);
        let call = Call::Set(placement.conceded(instance, heir));
        self.noting(&roster).or_else(|| Some(Decision::act(reason::REPLACING, message, call)))
    }
}
