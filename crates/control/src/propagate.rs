//! Carries out the [pass](flotilla_plan::pass) over one template. What is written, and in which order, is decided there.
//!
//! One key covers the template, its binding and its Works, so the binding is created already scheduled and our own
//! passes never race for it.

mod bulk;
mod claim;
mod context;
pub mod early;
mod executor;
mod heirs;
mod pace;
mod patience;
mod report;
mod staging;
mod steps;
mod surroundings;
mod teardown;
mod unreadable;
mod witness;
mod write;

use std::{mem, sync::Arc, time::Duration};

use anyhow::Result;
use flotilla_api::{binding::Binding, names::Identity, work::Work};
use flotilla_object::ObjectExt;
use flotilla_plan::{
    pass::{Agenda, Life, Next, Pass, Write},
    reason::Wait,
    report::verdict,
};
use flotilla_runtime::{ApiError, Priority};

use self::{bulk::Admitted, executor::Executor, staging::Staged, write::is_race};
pub use self::{context::Context, pace::Pace};
use crate::{
    cache::{BindingIndex, Lookup, WorkIndex},
    template_queue::REPORT_DELAY,
};

/// How long a binding waits behind its changed Works, so that its write does not compete with those to the members.
const HEAD_START: Duration = Duration::from_millis(30);

pub async fn reconcile(cx: Arc<Context>, id: Identity, priority: Priority) -> Result<()> {
    if priority == Priority::Idle && report::awaits_members(&cx, &id) {
        return Ok(());
    }
    let Some(_permit) = cx.interpreter.template_permit(&id, priority) else { return Ok(()) };
    let awaited = cx.rollouts.begin_pass(&id);
    let admitted = cx.bulk.admit(cx.works.count(&WorkIndex::Template(id.clone()))).await;
    let result = cx.meters.propagation.time(run(&cx, &id, priority, admitted)).await;
    if let (Err(_), Some(awaited)) = (&result, awaited) {
        awaited.fail(&id);
    }
    result
}

async fn run(cx: &Context, id: &Identity, priority: Priority, admitted: Option<Admitted<'_>>) -> Result<()> {
    let bindings = cx.bindings.find(&BindingIndex::Template(id.clone()));
    let mut bindings: Vec<Binding> = bindings.iter().map(|cached| cached.parse()).collect::<Result<_>>()?;
    // Whoever writes a binding in one namespace has no say on the objects of another, nor on how they end.
    let foreign = Vec::from_iter(bindings.extract_if(.., |binding| binding.metadata.namespace != id.namespace));
    for binding in foreign {
        if let Err(error) = report::surplus(cx, binding).await {
            tracing::debug!("cannot say on a binding that it is in the wrong namespace: {error:#}");
        }
    }
    let works = cx.works.find(&WorkIndex::Template(id.clone()));
    let mut works: Vec<Work> = works.iter().map(|cached| cached.parse()).collect::<Result<_>>()?;
    if let Some(retry) = cx.heirs.store(&cx.writer, id, &mut works).await {
        cx.template_queue.add_after(id.clone(), Priority::Replay, retry);
    }
    let clusters = cx.clusters.all();
    let clusters = &Vec::from_iter(clusters.iter().map(|cached| &cached.0));

    let Some(Staged { lookup, covers, held }) = staging::look_up(cx, id, &bindings, &works, clusters).await? else {
        return Ok(());
    };
    let goes_on = teardown::settle(cx, id, &lookup, held, &bindings, &works, clusters).await?;
    let views = match lookup {
        Lookup::Found(views) if goes_on => views,
        Lookup::Found(_) | Lookup::Unknown => return report::holds(cx, bindings, &works).await,
        Lookup::Absent(_) => {
            cx.templates.forget(id);
            cx.events.forget(id);
            cx.patience.end(id);
            return report::holds(cx, bindings, &works).await;
        }
    };
    // A binding made by hand for a template that has one already must not fight over its Works.
    bindings.sort_by_key(|binding| binding.metadata.creation_timestamp);
    let mut bindings = bindings.into_iter();
    let binding = bindings.next();
    let Some((template, holder)) = claim::decide(cx, id, views, binding.as_ref()) else { return Ok(()) };
    if template.object.is_terminating() {
        return teardown::end_pod(cx, &template).await;
    }

    let changed_at = cx.template_queue.queued_at(id).filter(|_| priority == Priority::Fresh);
    let (covers, life) = (&covers, held.unwrap_or(Life::Stored));
    let mut executor =
        Executor { cx, id, holder: &holder, clusters, covers, life, changed_at, template, binding, works };
    let result = match execute(&mut executor, priority, admitted).await {
        // The template is about to be deleted too.
        Err(error) if executor.binding.is_none() && error.downcast_ref().is_some_and(ApiError::is_namespace_ending) => {
            Ok(())
        }
        Ok(Some(refusal)) => Err(anyhow::Error::new(refusal).context("cannot store a Work")),
        result => result.map(drop),
    };
    if let Err(error) = &result
        && !error.downcast_ref().is_some_and(is_race)
    {
        executor.warn("ApplyPolicyFailed", format!("{error:#}"));
    }
    for surplus in bindings {
        report::surplus(cx, surplus).await?;
    }
    result
}

/// Answers with the server's refusal to store a Work, if there was one. The pass goes on without that Work.
async fn execute<'a>(
    executor: &mut Executor<'a>,
    priority: Priority,
    mut admitted: Option<Admitted<'a>>,
) -> Result<Option<ApiError>> {
    let Executor { cx, id, .. } = *executor;
    executor.prepare().await?;
    let (mut pass, mut lock, mut refusal) = (Pass::default(), None, None);
    let (mut wrote_binding, mut wrote_works) = (false, false);
    while let Some(agenda) = advance(executor, &mut pass) {
        agenda.wake.into_iter().for_each(|time| executor.again_at(time));
        for write in agenda.writes {
            let is_binding = matches!(write, Write::StoreBinding(_));
            if is_binding && wrote_works && cx.template_queue.backlog() == 0 {
                tokio::time::sleep(HEAD_START).await;
            }
            wrote_binding |= is_binding;
            wrote_works |= matches!(write, Write::StoreWorks(_));
            let refusals = executor.write(write).await?;
            refusals.iter().for_each(|(cluster, error)| pass.refused(cluster, error.to_string()));
            if let Some((_, error)) = refusals.into_iter().next() {
                refusal = Some(error);
                break;
            }
        }
        agenda.notices.iter().for_each(|notice| executor.tell(notice));
        if agenda.next == Next::Lock {
            lock = Some(cx.ledger.lock(&id.namespace).await);
        }
        lock.take_if(|_| pass.has_stored_binding());
        // Only now is it known how many copies a new template has.
        if admitted.is_none() && pass.has_stored_binding() {
            admitted = cx.bulk.admit(executor.binding.as_ref().map_or(0, |it| it.spec.clusters.len())).await;
        }
    }
    pass.take_sightings().into_iter().for_each(|sightings| cx.rollouts.post(id, sightings));

    if let Some(binding) = executor.binding.as_ref().filter(|_| pass.is_due_a_report()) {
        // A rebalance would be repeated until its status is written, and a failure will not get better by waiting.
        let urgent = verdict::is_rescheduling(binding) || refusal.is_some();
        if urgent || (priority != Priority::Fresh && !wrote_binding && !wrote_works) {
            executor.report(&pass, urgent).await?;
        } else {
            cx.template_queue.add_after(id.clone(), Priority::Idle, REPORT_DELAY);
        }
    }
    Ok(refusal)
}

/// The next agenda, with its assumptions counted, and with an eviction let through if the pace allows one.
fn advance(executor: &Executor, pass: &mut Pass) -> Option<Agenda> {
    executor.decide(|snapshot, caches| {
        let mut agenda = pass.advance(snapshot)?;
        if agenda.waits.iter().any(|wait| matches!(wait, Wait::EvictionPace(_))) {
            match executor.cx.pace.wait(executor.id) {
                Some(wait) => executor.again_after(wait),
                None => {
                    pass.allow_eviction();
                    agenda = pass.advance(snapshot)?;
                }
            }
        }
        mem::take(&mut agenda.assumptions).into_iter().for_each(|assumption| caches.assume(assumption));
        Some(agenda)
    })
}
