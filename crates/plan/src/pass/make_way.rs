//! The other side of a [preemption](crate::place::preempt): replicas move for a workload of higher priority, if they
//! have somewhere to go.

use flotilla_api::{
    binding::{Binding, GracefulEvictionTask, TargetCluster},
    keys::annotation::MADE_WAY,
    names::Identity,
};

use super::{Agenda, Snapshot, schedule::Reserved};
use crate::{
    apply::drift,
    claim::{bind, notes},
    interpret,
    place::{
        drain, failover,
        preempt::{self, Preemption, Take},
        quota::Budget,
        schedule::{self, Ledger, Outcome, Request},
    },
    reason::Notice,
    report::verdict,
};

/// How long each side goes on naming the other.
pub(super) const MEMORY_SECONDS: i64 = 24 * 3600;

pub(super) fn share_on(binding: &Binding, cluster: &str) -> i32 {
    binding.spec.clusters.iter().find(|target| target.name == cluster).map_or(0, |target| target.replicas)
}

impl Snapshot<'_> {
    pub(super) fn make_way(&self, binding: &mut Binding, scheduling: Option<&Outcome>, agenda: &mut Agenda) {
        let mut losses = preempt::losses(binding);
        losses.retain(|(time, _)| self.now.seconds_since(*time) < MEMORY_SECONDS);
        let is_placed = matches!(scheduling, Some(Outcome::Placed { .. }));
        for preemptor in self.around.preemptors().iter().filter(|_| is_placed) {
            let asked = Preemption::on(preemptor);
            let closed = Vec::from_iter(asked.open().iter().map(|take| take.cluster.as_str()));
            for take in asked.open().iter().filter(|take| take.workload == *self.id && asked.moved_at.is_none()) {
                let before = share_on(binding, &take.cluster);
                if before > take.keep
                    && self.may_displace(preemptor, binding)
                    && let Some(clusters) = self.way(binding, &take.cluster, take.keep, &closed)
                {
                    bind::place_on(binding, clusters);
                    let replicas = before - share_on(binding, &take.cluster);
                    let loss = Take { workload: Identity::from(&preemptor.spec.resource), replicas, ..take.clone() };
                    agenda.notices.push(Notice::MadeWay(loss.clone()));
                    losses.retain(|(_, it)| (&it.workload, &it.cluster) != (&loss.workload, &loss.cluster));
                    losses.push((self.now, loss));
                }
            }
        }
        notes::write(&mut binding.metadata, MADE_WAY, &losses);
    }

    /// Whether `other` is of the sort that is moved for `preemptor`: nothing is lost with its pods, and nobody has said
    /// that it must stay or never run twice.
    pub(super) fn may_displace(&self, preemptor: &Binding, other: &Binding) -> bool {
        let (spec, id) = (&other.spec, Identity::from(&other.spec.resource));
        let is_free = bind::is_ours_to_schedule(other)
            && spec.suspension.is_none()
            && spec.components.len() <= 1
            && spec.graceful_eviction_tasks.is_empty()
            && !bind::is_observed(spec)
            && !verdict::is_rescheduling(other)
            && !interpret::runs_once(&id)
            && !spec.failover.as_ref().is_some_and(failover::purges_directly);
        is_free
            && bind::priority(other) < bind::priority(preemptor)
            && self.around.fence(&preemptor.metadata.namespace).reaches(&self.around.fence(&id.namespace))
            && !self.around.works_of(&id).iter().any(|work| drain::uses_data(work) || drift::held(work).is_some())
    }

    /// The binding's clusters with at most `keep` replicas on `cluster`, if the others have room to take the rest.
    /// The `closed` ones take none.
    pub(super) fn way(
        &self,
        binding: &Binding,
        cluster: &str,
        keep: i32,
        closed: &[&str],
    ) -> Option<Vec<TargetCluster>> {
        let least = if bind::is_divided(&binding.spec) { 1 } else { binding.spec.replicas };
        let decision =
            self.with_request(binding, None, &Reserved::default(), Budget::UNLIMITED, |request, all, room| {
                let (mut spec, mut ledger) = (binding.spec.clone(), Ledger::clone(request.ledger));
                for it in all {
                    let (name, held) = (&it.metadata.name, share_on(binding, &it.metadata.name));
                    let is_open = !closed.contains(&name.as_str()) && self.is_ready(name) && !self.is_paused(name);
                    let cap =
                        if name == cluster { keep } else { held.saturating_add(if is_open { room(it) } else { 0 }) };
                    ledger.caps.insert(name.clone(), cap);
                    // The scheduler passes over a cluster that is being evicted from.
                    let barred = GracefulEvictionTask { from_cluster: name.clone(), ..Default::default() };
                    spec.graceful_eviction_tasks.extend((cap < least).then_some(barred));
                }
                schedule::schedule(&Request { spec: &spec, ledger: &ledger, ..*request }, all, room)
            });
        let (before, after) = (&binding.spec.clusters, &decision.clusters);
        let is_way = matches!(decision.outcome, Outcome::Placed { .. })
            && failover::gainers(before, after).next().is_some()
            && failover::gainers(after, before).all(|loser| loser.name == cluster)
            && after.iter().all(|target| target.name != cluster || target.replicas <= keep);
        is_way.then_some(decision.clusters)
    }
}
