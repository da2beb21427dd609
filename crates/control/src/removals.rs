//! The control plane's part in a Work's deletion, where no reconciler of the Work's own takes it.

use std::sync::Arc;

use anyhow::Result;
use flotilla_api::{
    keys::{annotation, finalizer, label},
    names::{self, Identity},
    resources,
    work::Work,
};
use flotilla_object::ObjectExt;
use flotilla_plan::apply::removal::{self, Cause, Obstacle};
use flotilla_runtime::{Client, Event, Key, Store, builtin, clock};
use serde_json::{Value, json};

use crate::{cache::CachedWork, events::Events, works::WorkWriter};

/// How long a Work may hold up the deletion of its execution namespace, which no new Work can enter meanwhile.
const LONGEST_HOLD_SECONDS: i64 = 30;

pub struct Context {
    pub client: Client,
    pub works: Arc<Store<CachedWork>>,
    pub writer: WorkWriter,
    pub events: Arc<Events>,
}

pub async fn reconcile(cx: Arc<Context>, key: Key) -> Result<()> {
    let subject = Identity::new(&resources::WORK.api_version(), &resources::WORK.kind, &key.namespace, &key.name);
    let Some(cached) = cx.works.get(&key).filter(|cached| cached.terminating) else {
        cx.events.forget(&subject);
        return Ok(());
    };
    let work = cached.parse()?;
    if !work.metadata.has_finalizer(finalizer::WORK) {
        return Ok(());
    }
    if let Some(obstacle) = removal::obstacle(&work) {
        announce(&cx, &subject, &work, &obstacle);
        return if obstacle.is_final { cx.writer.abandon(&work).await } else { Ok(()) };
    }
    let is_by_hand = cached.has_no_keeper() && work.metadata.label(label::SYSTEM).is_none();
    if !is_by_hand || Cause::on(&work).is_some() || cx.writer.is_leaving(&work) {
        return Ok(());
    }
    match is_swept_along(&cx, &work).await? {
        true => cx.writer.abandon(&work).await,
        false => cx.writer.withdraw(&work, Cause::WorkDeleted).await,
    }
}

/// Ends the deletions that keep a deleted execution namespace from going. An agent has lost its rights in it.
pub async fn clear_namespace(writer: &WorkWriter, namespace: &str) -> Result<()> {
    let overdue = Some(clock::now().plus_seconds(-LONGEST_HOLD_SECONDS));
    for cached in writer.works.keys(namespace).iter().filter_map(|key| writer.works.get(key)) {
        let work = cached.parse()?;
        if work.metadata.is_terminating() && work.metadata.deletion_timestamp < overdue {
            writer.abandon(&work).await?;
        }
    }
    Ok(())
}

/// Whether a Work goes only because its namespace, or the definition of Works, was deleted.
async fn is_swept_along(cx: &Context, work: &Work) -> Result<bool> {
    let definition = format!("{}.{}", resources::WORK.plural, resources::WORK.group);
    for (kind, name) in
        [(&builtin::NAMESPACE, &work.metadata.namespace), (&builtin::CUSTOM_RESOURCE_DEFINITION, &definition)]
    {
        if cx.client.api(kind, "").get::<Value>(name).await?.is_none_or(|holder| holder.is_terminating()) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The event is on the template, which may have gone by now.
fn announce(cx: &Context, subject: &Identity, work: &Work, obstacle: &Obstacle) {
    let cluster = names::cluster_of(&work.metadata.namespace).unwrap_or_default();
    let reason = if obstacle.is_final { "KeptOnMember" } else { "RemovalWaits" };
    let event = Event::warning(reason, format!("{cluster}: {}", obstacle.message));
    let container = work.spec.workload.manifests.iter().find(|it| removal::is_container(&Identity::of(it)));
    if let Some(it) = container.filter(|_| cx.events.is_news(subject, &event)) {
        let metadata = json!({"name": it.name(), "uid": it.annotation(annotation::TEMPLATE_UID)});
        cx.events.record(&json!({"apiVersion": it.api_version(), "kind": it.kind(), "metadata": metadata}), &event);
    }
}
