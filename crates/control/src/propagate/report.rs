//! Writes the binding's and the template's status, and records what is news as events.

use std::time::Duration;

use anyhow::{Context as _, Result};
use flotilla_api::{
    binding::Binding,
    keys::{condition, reason},
    names::{self, Identity},
    work::Work,
};
use flotilla_object::{Condition, Conditions, ObjectExt, nesting};
use flotilla_plan::{
    claim::{Claim, bind},
    interpret::{self, customization},
    pass::Pass,
    report::drift,
};
use flotilla_runtime::{Event, Key, Priority, clock, stamp};
use serde_json::{Value, json, value::RawValue};

use super::{context::Context, executor::Executor};
use crate::cache::{CachedBinding, WorkIndex};

/// How long a report waits for members that are about to answer, so that one write tells of them all.
const PATIENCE: Duration = Duration::from_secs(1);
const PATIENCE_UNDER_LOAD: Duration = Duration::from_secs(60);

/// Whether a pass that is only to report can be put off unrun, since a member is about to answer.
pub fn awaits_members(cx: &Context, id: &Identity) -> bool {
    let is_ready = |namespace: &str| {
        let cluster = cx.clusters.get(&Key::new("", names::cluster_of(namespace).unwrap_or_default()));
        cluster.is_some_and(|cluster| cluster.0.status.conditions.is_true(condition::READY))
    };
    let mut awaited = cx.works.find(&WorkIndex::Template(id.clone()));
    if awaited.iter().any(|work| work.is_undecided()) || cx.rollouts.has_sighted(id) {
        return false;
    }
    awaited.retain(|work| work.awaited && !work.terminating && is_ready(&work.key.namespace));
    // Answers that only wait to be stored will queue the template when they are.
    !awaited.is_empty() && (awaited.iter().all(|work| cx.courier.is_on_its_way(&work.key)) || puts_off(cx, id))
}

fn puts_off(cx: &Context, id: &Identity) -> bool {
    let loaded = cx.template_queue.backlog() + cx.members.depth() + cx.courier.unwritten() > 0;
    let waits = cx.patience.put_off(id) < if loaded { PATIENCE_UNDER_LOAD } else { PATIENCE };
    if waits {
        cx.template_queue.add_after(id.clone(), Priority::Idle, PATIENCE * if loaded { 5 } else { 1 });
    }
    waits
}

impl Executor<'_> {
    pub(super) async fn report(&mut self, pass: &Pass, urgent: bool) -> Result<()> {
        if !pass.works().is_pending {
            self.cx.patience.end(self.id);
        } else if !urgent && puts_off(self.cx, self.id) {
            return Ok(());
        }
        let Some((report, before)) = self.decide(|snapshot, _| pass.report(snapshot)).zip(self.binding.take()) else {
            return Ok(());
        };
        report.notice.iter().for_each(|notice| self.tell(notice));
        if report.binding != before.status {
            let stored = store_status(self.cx, Binding { status: report.binding, ..before.clone() }).await?;
            // Only members' autoscalers and quotas have a pass act on the binding's status.
            if !self.cx.member_hpas.sync_replicas && self.cx.ledger.enforced(&self.id.namespace).is_empty() {
                self.wrote(&stored.metadata.resource_version);
            }
            if self.cx.events.tells_steps {
                self.tell_reports(&stored, &before.status);
            }
            self.announce(&stored, &before, report.has_failed);
        }
        self.store_summed(report.template).await?;
        self.keep_witness().await.context("cannot write the ReplicaSet that Helm waits for")
    }

    async fn store_summed(&mut self, mut summed: Option<Value>) -> Result<()> {
        let template = &self.template.object;
        if let Some(summed) = &mut summed {
            interpret::suit_plane(template, summed, self.cx.served.minor());
        }
        let Some(summed) = summed.filter(|summed| summed != template.get("status").unwrap_or(&json!({}))) else {
            return Ok(());
        };
        if nesting::may_be_clipped(template) {
            return Ok(());
        }
        let mut updated = template.clone();
        updated.set_at(&["status"], summed);
        let api = self.cx.client.api(self.template.resource()?, &self.id.namespace);
        let answer: Result<Box<RawValue>, _> = match self.cx.interpreter.sources.lacks_status_subresource(template) {
            true if customization::only_follows_generation(template, &updated) => return Ok(()),
            true => api.replace(&updated).await,
            false => api.replace_status(&updated).await,
        };
        self.template.update(&answer.context("cannot write its status")?)
    }

    /// Moves go on the template, where users look first. Failures go on the binding too.
    fn announce(&self, stored: &Binding, before: &Binding, failed: bool) {
        let news = |type_: &str| {
            let known = before.status.conditions.of_type(type_).map(|known| &known.message);
            stored.status.conditions.of_type(type_).filter(|condition| Some(&condition.message) != known)
        };
        let scheduled = news(condition::SCHEDULED).map(|scheduled| {
            self.cx.meters.scheduled(scheduled.is_true());
            match (scheduled.is_true(), Claim::on(&before.metadata)) {
                (true, Some(policy)) => {
                    Event::normal("ScheduleBindingSucceed", format!("{} by {policy}", scheduled.message))
                }
                (true, None) => Event::normal("ScheduleBindingSucceed", &scheduled.message),
                (false, _) => Event::warning("ScheduleBindingFailed", &scheduled.message),
            }
        });
        // Nothing has happened to an object that is placed at once, and its event would be a write in eleven.
        let is_first = before.status.conditions.of_type(condition::SCHEDULED).is_none();
        let scheduled = scheduled.filter(|event| event.warning || !is_first || self.cx.events.tells_steps);
        let refused = news(condition::FULLY_APPLIED).filter(|_| failed);
        let refused = refused.map(|it| Event::warning("SyncFailed", &it.message));
        let dropped = news(condition::FIELDS_DROPPED).map(|it| Event::warning("FieldsDropped", &it.message));
        let left = [condition::DRIFTED, condition::HELD]
            .into_iter()
            .filter_map(|type_| news(type_).filter(|it| it.is_true()).map(|it| Event::warning(type_, &it.message)));
        for event in scheduled.into_iter().chain(refused).chain(dropped).chain(left) {
            self.cx.events.record(&self.template.object, &event);
            if event.warning {
                let kind = self.cx.bindings.resource(&self.id.namespace);
                self.cx.events.record(&stamp(kind, json!({"metadata": stored.metadata})), &event);
            }
        }
    }
}

/// Says on a binding that it is not acted on, because it is not its template's first.
pub async fn surplus(cx: &Context, mut binding: Binding) -> Result<()> {
    if let Binding { metadata: meta, .. } = &binding
        && meta.is_terminating()
    {
        let api = cx.client.api(cx.bindings.resource(&meta.namespace), &meta.namespace);
        return Ok(api.drop_finalizer(meta, bind::finalizer(&binding)).await?);
    }
    let message = "Not acted on: a template has one binding, in its own namespace; delete this one or the other";
    let refusal = Condition::new(condition::FULLY_APPLIED, false, reason::FULLY_APPLIED_FAILED, message);
    let before = binding.status.clone();
    binding.status.conditions.set(refusal, clock::now());
    if binding.status != before {
        store_status(cx, binding).await?;
    }
    Ok(())
}

/// Has a deleted binding, which gets no other report, show the holds that it waits for.
pub async fn holds(cx: &Context, bindings: Vec<Binding>, works: &[Work]) -> Result<()> {
    let has_hold = works.iter().any(|work| flotilla_plan::apply::drift::held(work).is_some());
    for mut binding in bindings.into_iter().filter(|binding| has_hold && binding.metadata.is_terminating()) {
        let mut conditions = binding.status.conditions.clone();
        drift::note(&mut conditions, &binding, works, clock::now());
        if conditions != binding.status.conditions {
            binding.status.conditions = conditions;
            store_status(cx, binding).await?;
        }
    }
    Ok(())
}

async fn store_status(cx: &Context, binding: Binding) -> Result<Binding> {
    let namespace = &binding.metadata.namespace;
    let api = cx.client.api(cx.bindings.resource(namespace), namespace);
    let stored = api.replace_status(&binding).await.context("cannot write its binding's status")?;
    CachedBinding::record(cx.bindings.store(namespace), &stored);
    Ok(stored)
}
