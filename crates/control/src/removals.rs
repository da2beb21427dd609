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
use flotilla_runtime::{Event, Key, builtin, clock};
use serde_json::{Value, json};

use crate::{
    plane::Plane,
    works::{is_leaving, let_go, withdraw},
};

/// How long a Work may hold up the deletion of its execution namespace, which no new Work can enter meanwhile.
const LONGEST_HOLD_SECONDS: i64 = 30;

pub async fn reconcile(plane: Arc<Plane>, key: Key) -> Result<()> {
    let subject = Identity::new(&resources::WORK.api_version(), &resources::WORK.kind, &key.namespace, &key.name);
    let Some(cached) = plane.works.get(&key).filter(|cached| cached.terminating) else {
        plane.memory.forget(&subject);
        return Ok(());
    };
    let work = cached.parse()?;
    if !work.metadata.has_finalizer(finalizer::WORK) {
        return Ok(());
    }
    if let Some(obstacle) = removal::obstacle(&work) {
        announce(&plane, &subject, &work, &obstacle);
        return if obstacle.is_final { let_go(&plane, &work).await } else { Ok(()) };
    }
    let is_by_hand = cached.has_no_keeper() && work.metadata.label(label::SYSTEM).is_none();
    if !is_by_hand || Cause::on(&work).is_some() || is_leaving(&plane, &work) {
        return Ok(());
    }
    match is_swept_along(&plane, &work).await? {
        true => let_go(&plane, &work).await,
        false => withdraw(&plane, &work, Cause::WorkDeleted).await,
    }
}

/// Ends the deletions that keep a deleted execution namespace from going. An agent has lost its rights in it.
pub async fn clear_namespace(plane: &Plane, namespace: &str) -> Result<()> {
    let overdue = Some(clock::now().plus_seconds(-LONGEST_HOLD_SECONDS));
    for cached in plane.works.keys(namespace).iter().filter_map(|key| plane.works.get(key)) {
        let work = cached.parse()?;
        if work.metadata.is_terminating() && work.metadata.deletion_timestamp < overdue {
            let_go(plane, &work).await?;
        }
    }
    Ok(())
}

/// Whether a Work goes only because its namespace, or the definition of Works, was deleted.
async fn is_swept_along(plane: &Plane, work: &Work) -> Result<bool> {
    let definition = format!("{}.{}", resources::WORK.plural, resources::WORK.group);
    for (kind, name) in
        [(&builtin::NAMESPACE, &work.metadata.namespace), (&builtin::CUSTOM_RESOURCE_DEFINITION, &definition)]
    {
        if plane.client.api(kind, "").get::<Value>(name).await?.is_none_or(|holder| holder.is_terminating()) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The event is on the template, which may have gone by now.
fn announce(plane: &Plane, subject: &Identity, work: &Work, obstacle: &Obstacle) {
    let cluster = names::cluster_of(&work.metadata.namespace).unwrap_or_default();
    let reason = if obstacle.is_final { "KeptOnMember" } else { "RemovalWaits" };
    let event = Event::warning(reason, format!("{cluster}: {}", obstacle.message));
    let container = work.spec.workload.manifests.iter().find(|it| removal::is_container(&Identity::of(it)));
    if let Some(it) = container.filter(|_| plane.memory.is_news(subject, &event)) {
        let metadata = json!({"name": it.name(), "uid": it.annotation(annotation::TEMPLATE_UID)});
        plane.events.record(&json!({"apiVersion": it.api_version(), "kind": it.kind(), "metadata": metadata}), &event);
    }
}
