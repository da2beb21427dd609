//! What a pass owes to other bindings: it waits its turn, keeps to the quota, and counts the room that it takes.

use std::sync::Arc;

use anyhow::Result;
use flotilla_api::{
    binding::{Binding, Health},
    keys::condition,
    names,
    policy::Policy,
    work::Work,
};
use flotilla_object::{Conditions, ObjectExt};
use flotilla_plan::{
    place::{
        capacity::Demand,
        quota::Budget,
        schedule::{self, Outcome, Stranded, Strategy},
    },
    report::verdict,
};
use flotilla_runtime::{Event, clock};
use parking_lot::MutexGuard;
use tokio::sync::OwnedMutexGuard;

use super::Pass;

impl<'a> Pass<'a> {
    /// To be held from before the draft until the binding is stored. `None` if no other binding bears on this one.
    pub(super) async fn take_turn(&self, policy: Option<&Policy>) -> Result<Option<OwnedMutexGuard<()>>> {
        let (ledger, namespace) = (&self.plane.ledger, &self.id.namespace);
        if policy.is_some_and(|policy| policy.spec.schedule_priority.is_some()) {
            ledger.classes.load(&self.plane.client).await?;
        }
        let is_grouped = policy.is_some_and(|policy| policy.spec.placement.workload_affinity.is_some());
        Ok(if is_grouped || !ledger.enforced(namespace).is_empty() { Some(ledger.turn(namespace).await) } else { None })
    }

    /// To be held from before scheduling until after [`Self::account`]. `None` if room decides nothing.
    pub(super) fn lock_room(&self, binding: &Binding) -> Option<MutexGuard<'a, ()>> {
        let (spec, placement) = (&binding.spec, binding.spec.placement.as_ref()?);
        let may_ask = Strategy::of(spec, placement).needs_room()
            || !placement.spread_constraints.is_empty()
            || spec.components.len() > 1;
        may_ask.then(|| self.plane.ledger.room.lock())
    }

    /// Completes a scheduled binding. Returns why its Works must stay as they are, if they must.
    pub(super) fn account(
        &self,
        binding: &mut Binding,
        stored: Option<&Binding>,
        outcome: Option<&Outcome>,
    ) -> Option<String> {
        let is_unmoved = |binding: &Binding| stored.is_some_and(|stored| stored.spec.clusters == binding.spec.clusters);
        if matches!(outcome, Some(Outcome::Placed { .. })) && is_unmoved(binding) {
            self.deschedule(binding);
        }
        let hold = self.steps().keep_to_quota(binding);
        if is_unmoved(binding) && stored.is_some_and(|stored| stored.spec.components == binding.spec.components) {
            self.end_assumptions();
        } else if hold.is_none() {
            self.assume(binding, stored);
        }
        hold
    }

    fn assume(&self, binding: &Binding, stored: Option<&Binding>) {
        let spec = &binding.spec;
        if spec.replicas == 0 && spec.replica_requirements.is_none() && spec.components.is_empty() {
            return;
        }
        let demand = Arc::new(Demand::of(spec, Some(&self.template.object)));
        let former = stored.map(|stored| (Demand::of(&stored.spec, None), &stored.spec.clusters));
        let targets = spec.clusters.iter().chain(stored.iter().flat_map(|stored| &stored.spec.clusters));
        for member in targets.filter_map(|target| self.plane.members.get(&target.name)) {
            let before = former.as_ref().map_or(0, |(demand, targets)| demand.pods_on(targets, &member.name));
            member.room().assume(self.id, &demand, before, demand.pods_on(&spec.clusters, &member.name));
        }
    }

    /// A healthy copy has its pods, whatever they are called and whenever they came.
    fn end_assumptions(&self) {
        let is_healthy = |work: &&Work| {
            matches!(verdict::attempt(work), Some((true, _)))
                && work.status.manifest_statuses.first().is_some_and(|report| report.health == Health::Healthy)
        };
        let clusters = self.works.iter().filter(is_healthy).filter_map(|it| names::cluster_of(&it.metadata.namespace));
        clusters.filter_map(|name| self.plane.members.get(name)).for_each(|it| it.room().end_assumption(self.id));
    }

    fn deschedule(&self, binding: &mut Binding) -> Option<()> {
        let (threshold, spec) = (self.plane.ledger.deschedule_after?, &binding.spec);
        if !Strategy::of(spec, spec.placement.as_ref()?).needs_room() || verdict::is_rescheduling(binding) {
            return None;
        }
        let steps = self.steps();
        let stranded = spec.clusters.iter().filter_map(|target| {
            let cluster = &target.name;
            let replicas = self.plane.members.get(cluster)?.room().stranded(self.id, target.replicas, threshold);
            let work = steps.work_in(cluster)?;
            // A cluster that a lower share would not reach, or whose news is old, is left alone.
            let follows = steps.cluster(cluster)?.status.conditions.is_true(condition::READY)
                && work.spec.suspend_dispatching != Some(true)
                && verdict::attempt(work)?.0;
            let ready = work.status.manifest_statuses.first()?.status.as_ref()?.int_at(&["readyReplicas"]).unwrap_or(0);
            let ready = ready.try_into().ok()?;
            (follows && replicas > 0).then(|| Stranded { cluster: cluster.clone(), replicas, ready })
        });
        let (stranded, now): (Vec<_>, _) = (stranded.collect(), clock::now());
        stranded.first()?;

        let (template, shunned) = (Some(&self.template.object), schedule::shunned(binding, now));
        let reserved = steps.reserved(binding);
        let relief = steps.with_request(binding, template, &reserved, Budget::UNLIMITED, |request, clusters, room| {
            schedule::relieve(request, clusters, room, &stranded, &shunned)
        });
        let Some(relief) = relief else {
            let names = Vec::from_iter(stranded.iter().map(|it| it.cluster.as_str())).join(", ");
            let message = format!("Replicas stay unschedulable on {names}, and cannot be moved to another cluster");
            self.notify(Event::warning("DescheduleBindingFailed", message));
            return None;
        };
        for loss in schedule::record_relief(binding, &relief.clusters, now) {
            let message = format!("Moving replicas that stay unschedulable: {} from {}", loss.replicas, loss.name);
            self.plane.events.record(&self.template.object, &Event::normal("DescheduleBindingSucceed", message));
        }
        binding.spec.clusters = relief.clusters;
        Some(())
    }
}
