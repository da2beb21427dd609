//! Writes the binding's and the template's status, and records what is news as events.

use std::{sync::atomic::Ordering, time::Duration};

use anyhow::{Context, Result};
use flotilla_api::{
    binding::{Binding, BindingStatus},
    keys::{condition, reason},
    names::{self, Identity},
};
use flotilla_object::{Condition, Conditions, ObjectExt, nesting};
use flotilla_plan::{
    claim::{Claim, bind},
    interpret::{self, Parts, customization},
    pass::Draft,
    report::verdict::{self, Delivery, Evidence},
};
use flotilla_runtime::{Event, Key, Priority, clock, stamp};
use serde_json::{Value, json, value::RawValue};

use super::{Pass, works::Delivered};
use crate::{
    cache::{CachedBinding, WorkIndex},
    plane::Plane,
};

/// How long a report waits for members that are about to answer, so that one write tells of them all.
const PATIENCE: Duration = Duration::from_secs(1);
const PATIENCE_UNDER_LOAD: Duration = Duration::from_secs(60);

/// Whether a pass that is only to report can be put off unrun, since a member is about to answer.
pub fn awaits_members(plane: &Plane, id: &Identity) -> bool {
    let is_ready = |namespace: &str| {
        let cluster = plane.clusters.get(&Key::new("", names::cluster_of(namespace).unwrap_or_default()));
        cluster.is_some_and(|cluster| cluster.0.status.conditions.is_true(condition::READY))
    };
    let mut awaited = plane.works.find(&WorkIndex::Template(id.clone()));
    if awaited.iter().any(|work| work.is_undecided()) {
        return false;
    }
    awaited.retain(|work| work.awaited && !work.terminating && is_ready(&work.key.namespace));
    // Answers that only wait to be stored will queue the template when they are.
    !awaited.is_empty() && (awaited.iter().all(|work| plane.courier.is_on_its_way(&work.key)) || puts_off(plane, id))
}

fn puts_off(plane: &Plane, id: &Identity) -> bool {
    let loaded = plane.queues.templates.backlog() + plane.members.depth() + plane.courier.unwritten() > 0;
    let waits = plane.memory.put_off(id) < if loaded { PATIENCE_UNDER_LOAD } else { PATIENCE };
    if waits {
        plane.queues.templates.add_after(id.clone(), Priority::Idle, PATIENCE * if loaded { 5 } else { 1 });
    }
    waits
}

impl Pass<'_> {
    pub(super) async fn report(&mut self, draft: &Draft, delivered: &Delivered, urgent: bool) -> Result<()> {
        let targets = self.targets(&draft.binding, delivered);
        let pending = targets.iter().any(|target| target.delivery() == Delivery::Pending);
        if !pending {
            self.plane.memory.reported(self.id);
        } else if !urgent && puts_off(self.plane, self.id) {
            return Ok(());
        }
        let items: Vec<_> = targets.iter().map(|target| target.item(self.id)).collect();
        let parts = if bind::is_divided(&draft.binding.spec) { Parts::Shares } else { Parts::WholeCopies };
        let summed = self.plane.interpreter.aggregate(&self.template.object, &items, parts, clock::now());
        let unsummed = summed.as_ref().err().map(|error| format!("its members' status cannot be summed up: {error}"));
        let hold = draft.undelivered().or(unsummed.as_deref());
        let failed = hold.is_some() || targets.iter().any(|it| matches!(it.delivery(), Delivery::Failed(_)));
        let (scheduling, shortfall) = (draft.scheduling.as_ref(), self.steps().shortfall(&targets));
        shortfall.iter().for_each(|why| self.notify(Event::warning("CompletionsUnplaced", why)));
        let (staying, shortfall) = (&delivered.staying, shortfall.as_deref());
        let evidence = Evidence { scheduling, targets: &targets, staying, shortfall, hold };
        let status = verdict::status(&draft.binding, &evidence, clock::now());

        if status != draft.binding.status {
            let stored = store_status(self.plane, Binding { status: status.clone(), ..draft.binding.clone() }).await?;
            // Only members' autoscalers and quotas have a pass act on the binding's status.
            if !self.plane.member_hpas.sync_replicas && self.plane.ledger.enforced(&self.id.namespace).is_empty() {
                self.wrote(&stored.metadata.resource_version);
            }
            if self.plane.step_events {
                self.tell_reports(&stored, &draft.binding.status);
            }
            self.announce(&stored, &draft.binding, &status, failed);
        }
        self.store_summed(summed.unwrap_or_default()).await?;
        self.keep_witness().await.context("cannot write the ReplicaSet that Helm waits for")
    }

    async fn store_summed(&mut self, mut summed: Option<Value>) -> Result<()> {
        let template = &self.template.object;
        if let Some(summed) = &mut summed {
            interpret::suit_plane(template, summed, self.plane.minor.load(Ordering::Relaxed));
        }
        let Some(summed) = summed.filter(|summed| summed != template.get("status").unwrap_or(&json!({}))) else {
            return Ok(());
        };
        if nesting::may_be_clipped(template) {
            return Ok(());
        }
        let mut updated = template.clone();
        updated.set_at(&["status"], summed);
        let api = self.plane.client.api(&self.template.source.resource, &self.id.namespace);
        let answer: Result<Box<RawValue>, _> = match self.plane.live.sources.lacks_status_subresource(template) {
            true if customization::only_follows_generation(template, &updated) => return Ok(()),
            true => api.replace(&updated).await,
            false => api.replace_status(&updated).await,
        };
        self.template.update(&answer.context("cannot write its status")?)
    }

    /// Once the binding is stored.
    pub(super) fn announce_conflict(&self, Draft { binding, conflict, .. }: &Draft) {
        let warning = conflict.as_ref().map(|conflict| Event::warning("DependencyPolicyConflict", conflict));
        if let Some(warning) = warning.filter(|warning| self.plane.memory.is_news(self.id, warning)) {
            let kind = self.plane.bindings.resource(&self.id.namespace);
            self.plane.events.record(&self.template.object, &warning);
            self.plane.events.record(&stamp(kind, json!({"metadata": binding.metadata})), &warning);
        }
    }

    /// Placements go on the template, where users look first. Failures go on the binding too.
    fn announce(&self, stored: &Binding, before: &Binding, status: &BindingStatus, failed: bool) {
        let news = |type_: &str| {
            let known = before.status.conditions.of_type(type_).map(|known| &known.message);
            status.conditions.of_type(type_).filter(|condition| Some(&condition.message) != known)
        };
        let scheduled = news(condition::SCHEDULED).map(|scheduled| {
            self.plane.meters.scheduled(scheduled.is_true());
            match (scheduled.is_true(), Claim::on(&before.metadata)) {
                (true, Some(policy)) => {
                    Event::normal("ScheduleBindingSucceed", format!("{} by {policy}", scheduled.message))
                }
                (true, None) => Event::normal("ScheduleBindingSucceed", &scheduled.message),
                (false, _) => Event::warning("ScheduleBindingFailed", &scheduled.message),
            }
        });
        let refused = news(condition::FULLY_APPLIED).filter(|_| failed);
        let refused = refused.map(|it| Event::warning("SyncFailed", &it.message));
        let dropped = news(condition::FIELDS_DROPPED).map(|it| Event::warning("FieldsDropped", &it.message));
        for event in scheduled.into_iter().chain(refused).chain(dropped) {
            self.plane.events.record(&self.template.object, &event);
            if event.warning {
                let kind = self.plane.bindings.resource(&self.id.namespace);
                self.plane.events.record(&stamp(kind, json!({"metadata": stored.metadata})), &event);
            }
        }
    }
}

/// Says on a binding that it is not acted on, because it is not its template's first.
pub async fn surplus(plane: &Plane, mut binding: Binding) -> Result<()> {
    let message = "Not acted on: a template has one binding, in its own namespace; delete this one or the other";
    let refusal = Condition::new(condition::FULLY_APPLIED, false, reason::FULLY_APPLIED_FAILED, message);
    let before = binding.status.clone();
    binding.status.conditions.set(refusal, clock::now());
    if binding.status != before {
        store_status(plane, binding).await?;
    }
    Ok(())
}

async fn store_status(plane: &Plane, binding: Binding) -> Result<Binding> {
    let namespace = &binding.metadata.namespace;
    let api = plane.client.api(plane.bindings.resource(namespace), namespace);
    let stored = api.replace_status(&binding).await.context("cannot write its binding's status")?;
    CachedBinding::record(plane.bindings.store(namespace), &stored);
    Ok(stored)
}
