//! Keeping the roster: each fact is stored before any step that relies on it.

use flotilla_object::{ObjectExt, digest};
use flotilla_runtime::builtin::CONFIG_MAP;

use super::{Decider, Decision, Verb, Write, reason};
use crate::identity;
use crate::objects::set::has_claims;
use crate::placement::Topology;
use crate::record::{Record, Title};
use crate::roster::{Behind, Holder, Roster};

impl Decider<'_> {
    /// The stored roster, with what is observed.
    pub(super) fn current_roster(&self) -> Roster {
        let mut roster = self.roster.clone();
        for pod in &self.observed.pods {
            let Some((id, disk)) = identity::of(pod).zip(self.disks.of(pod.name())) else { continue };
            if roster.holders.get(pod.name()).is_none_or(|holder| holder.id != id && !pod.is_terminating()) {
                roster
                    .holders
                    .insert(pod.name().into(), Holder { disk: disk.into(), id: id.into(), ..Holder::default() });
            }
        }
        for (pod, holder) in &mut roster.holders {
            let is_placed = self.placement.and_then(|it| it.principal(pod)).is_some_and(|it| it.id == holder.id);
            holder.is_stale &= !(is_placed && self.disks.of(pod) == Some(&holder.disk));
            holder.is_stale |= self.disks.pod(pod).is_some_and(|pod| self.disks.is_misnamed(pod, &self.roster));
        }
        // What a deletion takes out of etcd is still on the volumes.
        if let Some(m3) = self.m3.filter(|_| !self.cluster.metadata.is_terminating()) {
            self.note(&mut roster, m3);
        }
        let is_placed = |pod: &str| roster.placement.as_ref().is_some_and(|it| it.principal(pod).is_some());
        roster.holders.retain(|pod, _| self.disks.of(pod).is_some() || is_placed(pod));
        roster.behind.pods.retain(|uid| self.observed.pods.iter().any(|pod| pod.uid() == uid));
        if roster.behind.pods.is_empty() {
            roster.behind = Behind::default();
        }
        roster
    }

    fn note(&self, roster: &mut Roster, m3: &Topology) {
        let started = self.observed.pods.iter().filter(|pod| identity::of(pod).is_some()).map(|pod| pod.uid().into());
        if m3.placement.is_none() {
            if self.was_placed() {
                roster.behind.pods.extend(started);
                roster.behind.is_deaf = true;
            }
            return;
        }
        let titles = Record::of(self.cluster).namespaces;
        let is_deleted = |name: &&String| {
            !m3.namespaces.contains_key(*name) && !self.is_listed(name) && titles.get(*name) == Some(&Title::Created)
        };
        let deleted: Vec<String> = roster.namespaces.keys().filter(is_deleted).cloned().collect();
        if !deleted.is_empty() {
            roster.behind.pods.extend(started);
            roster.behind.namespaces.extend(deleted);
        }
        (roster.placement, roster.namespaces) = (m3.placement.clone(), m3.namespaces.clone());
        roster.is_cleared = false;
    }

    pub(super) fn keep_roster(&self) -> Vec<Decision> {
        self.noting(&self.roster).into_iter().collect()
    }

    pub(super) fn noting(&self, roster: &Roster) -> Option<Decision> {
        let write = self.store(roster)?;
        let message = format!("writing ConfigMap {} ({})", write.object.name(), digest(roster));
        Some(Decision::act(reason::UPDATING, message, write).quiet())
    }

    /// `None` if it is stored already.
    pub(super) fn store(&self, roster: &Roster) -> Option<Write> {
        let live = self.observed.roster.as_ref();
        let has_volumes = self.groups.iter().filter_map(|group| group.set).any(has_claims);
        let verb = if live.is_some() { Verb::Replace } else { Verb::Create };
        (*roster != Roster::read(live))
            .then(|| Write::new(&CONFIG_MAP, verb, roster.object(self.cluster, live, has_volumes)))
    }
}
