//! Asks the scheduler, with what is known of the members and of other bindings.

use std::{
    cell::{Cell, LazyCell},
    collections::BTreeMap,
    sync::Arc,
};

use flotilla_api::{
    binding::{Binding, TargetCluster},
    cluster::Cluster,
    keys::annotation,
    names::Identity,
};
use flotilla_object::{ResourceList, add_resources};
use serde_json::Value;

use super::{Agenda, Snapshot};
use crate::{
    apply::removal,
    claim::bind,
    inherit,
    place::{
        capacity::{self, Demand, FreeNodes, Promise},
        failback::{self, Return},
        failover::{self, Placed},
        handover,
        quota::{self, Budget},
        schedule::{self, Decision, Ledger, Outcome, Request},
    },
    reason::{Hold, Notice, Wait},
    render,
    report::verdict,
};

/// How many of the bindings that wait with a higher priority are tried out ahead of this one.
const MOST_AHEAD: usize = 32;

/// What waiting bindings of higher priority could take now, and so is not to be had.
#[derive(Default)]
pub(super) struct Reserved {
    /// By cluster.
    pods: BTreeMap<String, Vec<Promise>>,
    /// By namespace.
    quota: BTreeMap<String, ResourceList>,
}

impl Snapshot<'_> {
    /// Gives the binding its clusters, with the evictions that are due. `None` if it is not ours to schedule now.
    pub(super) fn schedule(&self, binding: &mut Binding, may_evict: bool, agenda: &mut Agenda) -> Option<Outcome> {
        inherit::placement::expire(binding);
        if bind::is_released(binding) {
            let stays = |name: &str| self.cluster(name).is_some_and(|cluster| !cluster.metadata.is_terminating());
            binding.spec.clusters.retain(|target| stays(&target.name));
            agenda.waits.push(Wait::PolicyLost);
            return None;
        }
        if bind::is_scheduling_suspended(binding) {
            agenda.waits.push(Wait::SchedulingSuspended);
            return None;
        }
        if !bind::is_ours_to_schedule(binding) {
            let is_placed = binding.spec.placement.is_some() && binding.spec.required_by.is_empty();
            agenda.waits.extend(is_placed.then(|| Wait::OtherScheduler(binding.spec.scheduler_name.clone())));
            return None;
        }
        let affinity_name = binding.status.scheduler_observing_affinity_name.as_str();
        if self.is_finished() && !binding.spec.clusters.is_empty() {
            return Some(Outcome::Placed { affinity_name: Some(affinity_name.into()) });
        }

        let decide = |binding: &Binding| self.try_out(binding);
        let observed = affinity_name.to_owned();
        if let Some(kept) = inherit::placement::keep(binding, &self.situation(), &decide) {
            agenda.wake_at(kept.wake);
            agenda.waits.push(Wait::Inherited(kept.instead));
            return Some(Outcome::Placed { affinity_name: Some(observed) });
        }
        match failback::consider(binding, &self.situation(), &decide) {
            Some(Return::Begun(clusters)) => agenda.notices.push(Notice::FailingBack(clusters)),
            Some(Return::Waiting { cluster, until }) => {
                agenda.wake_at(until);
                agenda.waits.push(Wait::Failback { cluster, seconds: until.map(|it| it.seconds_since(self.now)) });
            }
            None => {}
        }
        let evictions = binding.spec.graceful_eviction_tasks.clone();
        let Placed { decision, stuck, paced, wake } = match bind::is_observed(&binding.spec) {
            // No successor would ever start.
            true => Placed { decision: decide(binding), stuck: None, paced: Vec::new(), wake: None },
            false => failover::place(binding, &self.situation(), &decide, may_evict),
        };
        agenda.wake_at(wake);
        agenda.waits.extend(paced.into_iter().map(Wait::EvictionPace));
        agenda.waits.extend(wake.filter(|_| stuck.is_none()).map(|end| Wait::Toleration(end.seconds_since(self.now))));
        bind::place_on(binding, decision.clusters);
        let is_placed = matches!(decision.outcome, Outcome::Placed { .. });
        failback::remember(binding, &evictions, &self.situation(), is_placed);
        if is_placed {
            bind::record_placement(binding);
        }
        let outcome = match stuck {
            // A rebalance is repeated until it is reported as placed.
            Some(stuck) if stuck.unplaced && !verdict::is_rescheduling(binding) => stuck.outcome(),
            stuck => {
                agenda.notices.extend(stuck.map(|stuck| Notice::EvictionStuck(stuck.message)));
                decision.outcome
            }
        };
        if let Outcome::Failed { message, .. } = &outcome {
            agenda.waits.push(Wait::Unplaced(message.clone()));
        }
        Some(outcome)
    }

    /// If all its clusters have left the fleet in mid-move, the copies that it was moving from are its placement again.
    /// With no target they would be deleted, and they are the last.
    pub(super) fn fall_back(&self, binding: &mut Binding, scheduling: Option<&Outcome>) {
        let was_placed = self.binding.is_some_and(|stored| !stored.spec.clusters.is_empty());
        if !was_placed || !bind::targets(binding).is_empty() || matches!(scheduling, Some(Outcome::Placed { .. })) {
            return;
        }
        let is_evicted = |name: &str| binding.spec.graceful_eviction_tasks.iter().any(|task| task.from_cluster == name);
        let standing = self.bound(binding).filter(|(name, work)| {
            self.cluster(name).is_some()
                && !is_evicted(name)
                && !removal::is_left_behind(work)
                && !render::is_done(work)
        });
        let target = |(name, work): (&str, _)| TargetCluster::new(name, handover::given(work).unwrap_or(0));
        binding.spec.clusters = standing.map(target).collect();
    }

    /// The evictions that `binding` starts, and those that it calls off.
    pub(super) fn eviction_news(&self, binding: &Binding) -> Vec<Notice> {
        let known = self.binding.map_or(&[][..], |stored| &stored.spec.graceful_eviction_tasks);
        let tasks = &binding.spec.graceful_eviction_tasks;
        let started = tasks.iter().filter(|task| !known.contains(task)).map(|task| task.message.clone());
        let ended = known.iter().filter(|task| !tasks.contains(task)).map(|task| task.from_cluster.clone());
        started.map(Notice::EvictionStarted).chain(ended.map(Notice::EvictionCalledOff)).collect()
    }

    /// The scheduler has refused more copies and larger shares. This catches what the template itself would carry past
    /// the limit: its count, if that is not divided, and its requests. Gives why its Works must stay as they are.
    pub(super) fn keep_to_quota(&self, binding: &mut Binding) -> Option<Hold> {
        if self.around.quotas(&binding.metadata.namespace).is_empty() {
            binding.metadata.annotations.remove(annotation::QUOTA_HELD_AT);
            return None;
        }
        // Its Works are frozen anyway, so what they use is as it was noted.
        if bind::is_released(binding) {
            return None;
        }
        let grows = self.needs_more_quota(binding, &binding.spec.clusters);
        let budget = if grows { self.budget(binding, &self.reserved(binding)) } else { Budget::UNLIMITED };
        quota::hold(binding, &budget).map(Hold::Quota)
    }

    /// Where the scheduler would put a binding, which need not be the stored one, evictions aside.
    pub fn try_out(&self, binding: &Binding) -> Decision {
        let template = Some(self.template);
        let (decision, asked_room) = self.attempt(binding, template, &Reserved::default(), false);
        // Most passes ask for nothing more, and then neither quota nor priority has a say.
        let takes_room = asked_room && decision.clusters != binding.spec.clusters;
        if takes_room || self.needs_more_quota(binding, &decision.clusters) {
            return self.attempt(binding, template, &self.reserved(binding), true).0;
        }
        decision
    }

    /// Calls `act` with the scheduler's arguments for the binding.
    pub(super) fn with_request<T>(
        &self,
        binding: &Binding,
        template: Option<&Value>,
        reserved: &Reserved,
        budget: Budget,
        act: impl FnOnce(&Request, &[&Cluster], &dyn Fn(&Cluster) -> i32) -> T,
    ) -> T {
        let (id, applied) = (Identity::from(&binding.spec.resource), bind::applied_placement(binding));
        let [companions, rivals] = self.around.peers(binding);
        let ledger = {
            let fence = if id == *self.id { self.fence() } else { self.around.fence(&id.namespace) };
            Ledger { companions, rivals, budget, fence, homes: failback::homes(binding), ..Ledger::default() }
        };
        let demand = LazyCell::new(|| Demand::of(&binding.spec, template));
        let room = |cluster: &Cluster| {
            let name = &cluster.metadata.name;
            let ahead = reserved.pods.get(name).map_or(&[][..], Vec::as_slice);
            let on_nodes = self.around.room(name, &id, demand.pods_on(&binding.spec.clusters, name), &demand, ahead);
            let in_sum = |sums| capacity::estimate(&FreeNodes::pooled(sums), &[], ahead, &demand);
            on_nodes.or_else(|| cluster.status.resource_summary.as_ref().map(in_sum)).unwrap_or(0)
        };
        act(&Request { ledger: &ledger, ..Request::of(binding, applied.as_ref()) }, self.clusters, &room)
    }

    /// A binding that would not fit anyway reserves nothing, so it keeps no other waiting.
    pub(super) fn reserved(&self, binding: &Binding) -> Reserved {
        let mut reserved = Reserved::default();
        for other in self.around.waiting_above(bind::priority(binding), MOST_AHEAD) {
            if !bind::is_ours_to_schedule(&other) || bind::is_scheduling_suspended(&other) {
                continue;
            }
            let (Decision { clusters, outcome: Outcome::Placed { .. }, .. }, _) =
                self.attempt(&other, None, &reserved, true)
            else {
                continue;
            };
            let demand = Arc::new(Demand::of(&other.spec, None));
            for name in clusters.iter().map(|target| &target.name) {
                let pods = (demand.pods_on(&clusters, name) - demand.pods_on(&other.spec.clusters, name)).max(0);
                reserved.pods.entry(name.clone()).or_default().push(Promise { demand: demand.clone(), pods });
            }
            let more = quota::growth(&quota::usage(&other), &quota::cost(&other.spec, &clusters));
            add_resources(reserved.quota.entry(other.metadata.namespace).or_default(), &more);
        }
        reserved
    }

    fn needs_more_quota(&self, binding: &Binding, targets: &[TargetCluster]) -> bool {
        !self.around.quotas(&binding.metadata.namespace).is_empty()
            && !quota::has_finished(binding)
            && quota::grows(&self.around.charged(binding), &quota::cost(&binding.spec, targets))
    }

    fn budget(&self, binding: &Binding, reserved: &Reserved) -> Budget {
        let namespace = &binding.metadata.namespace;
        let quotas = self.around.quotas(namespace);
        if quotas.is_empty() {
            return Budget::UNLIMITED;
        }
        let mut others = self.around.used_by_others(binding);
        reserved.quota.get(namespace).into_iter().for_each(|ahead| add_resources(&mut others, ahead));
        Budget::new(&Vec::from_iter(&quotas), self.around.charged(binding), others)
    }

    /// The decision, and whether room had a part in it.
    fn attempt(
        &self,
        binding: &Binding,
        template: Option<&Value>,
        reserved: &Reserved,
        by_quota: bool,
    ) -> (Decision, bool) {
        let budget = if by_quota { self.budget(binding, reserved) } else { Budget::UNLIMITED };
        self.with_request(binding, template, reserved, budget, |request, clusters, room| {
            let asked = Cell::new(false);
            let decision = schedule::schedule(request, clusters, &|cluster| {
                asked.set(true);
                room(cluster)
            });
            (decision, asked.get())
        })
    }
}
