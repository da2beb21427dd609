//! The restarts that nobody asked for, but without which a node would stay wrong. They take one pod at a time.

use flotilla_object::ObjectExt;
use flotilla_runtime::builtin::POD;
use serde_json::Value;

use super::disks::is_ephemeral;
use super::{Decider, Decision, Group, Write, reason};
use crate::names::listed;

impl<'a> Decider<'a> {
    /// This waits for nothing, since such a pod does harm for as long as it runs.
    pub(super) fn rename(&self) -> Vec<Decision> {
        let pods = self.observed.pods.iter().filter(|pod| !pod.is_terminating());
        let misnamed = pods.filter(|pod| self.disks.is_misnamed(pod, &self.roster));
        misnamed.map(|pod| restart(pod, "since its volume is not the one that its identity is for")).collect()
    }

    pub(super) fn restarts(&self) -> Vec<Decision> {
        let is_startable = self.m3.is_some_and(|m3| m3.placement.is_some() && !m3.namespaces.is_empty());
        let offered = self.refill_hollow().or_else(|| self.catch_up());
        offered.filter(|_| is_startable).into_iter().collect()
    }

    fn refill_hollow(&self) -> Option<Decision> {
        let (group, ordinal) = self.groups.iter().find_map(|group| Some((group, self.hollow(group)?)))?;
        let wait = || Decision::wait(reason::REPLACING, format!("{} is to be refilled", group.pod_name(ordinal)));
        let pod = group.pods.get(&ordinal).filter(|_| self.is_at_rest());
        Some(pod.map_or_else(wait, |pod| restart(pod, "to refill it from its peers")))
    }

    /// The pods that are behind etcd.
    pub(super) fn behind(&self) -> Vec<(&Group<'a>, &'a Value)> {
        let pods = self.groups.iter().flat_map(|group| group.pods.values().map(move |pod| (group, *pod)));
        pods.filter(|(_, pod)| self.roster.behind.pods.contains(pod.uid())).collect()
    }

    fn catch_up(&self) -> Option<Decision> {
        let (behind, is_deaf) = (self.behind(), self.roster.behind.is_deaf);
        let pods = listed(behind.iter().map(|(_, pod)| pod.name()));
        let purpose = match is_deaf {
            true => "to follow etcd again".to_owned(),
            false => format!("to drop namespace {}", listed(&self.roster.behind.namespaces)),
        };
        // With no replica to spare a restart stops writes, which a deleted namespace is not worth.
        if behind.is_empty() || !is_deaf && !self.can_spare_a_replica() {
            return None;
        } else if !self.can_spare_a_replica() && behind.iter().any(|(_, pod)| is_ephemeral(pod)) {
            let message =
                format!("{pods} must restart {purpose}, which loses their emptyDirs; delete them when you can");
            return Some(Decision::wait(reason::RESTARTING, message));
        }
        // A deaf node never hears of the shards that it is to receive, so the move cannot be waited for.
        let blocks_a_move = |(group, pod): &&(&Group, &Value)| {
            let instance = self.placement.and_then(|placement| placement.principal(pod.name()));
            let is_receiver = is_deaf && instance.is_some_and(|it| it.is_receiving()) && !pod.is_terminating();
            is_receiver && self.others(group).all(Group::is_whole)
        };
        let is_free = self.is_at_rest() && self.groups.iter().all(|group| group.updating().is_none());
        Some(match behind.iter().find(blocks_a_move).or(behind.first().filter(|_| is_free)) {
            Some((_, pod)) => restart(pod, &purpose),
            None => Decision::wait(reason::RESTARTING, format!("{pods} will restart {purpose}")),
        })
    }

    fn is_at_rest(&self) -> bool {
        self.shards_are_still() && self.groups.iter().all(|group| group.unrest().is_none())
    }
}

fn restart(pod: &Value, why: &str) -> Decision {
    Decision::act(reason::RESTARTING, format!("restarting {} {why}", pod.name()), Write::delete(&POD, pod))
}
