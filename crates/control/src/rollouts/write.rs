//! Each part of a rollout's [`Decision`], as requests to the API server.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use flotilla_api::{keys::namespace, rollout::RolloutPolicy};
use flotilla_object::ObjectExt;
use flotilla_plan::rollout::{Decision, Rollout, record};
use flotilla_runtime::{Deletion, Event, Key, stamp};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::Context;
use crate::{cache::CachedRecord, events::subject};

const AT_ONCE: usize = 8;

/// The salt, the revisions, and last the history that names them.
pub async fn records(cx: &Context, rollout: &Rollout, decision: &Decision) -> Result<()> {
    let policy = &*rollout.policy;
    if decision.needs_salt {
        store(cx, record::of_salt(policy, &uuid::Uuid::new_v4().to_string())?).await?;
    }
    let revisions = decision.revisions.iter().map(|(id, revision)| record::of_revision(policy, id, revision));
    let revisions: Vec<Value> = revisions.collect::<Result<_, _>>()?;
    stream::iter(revisions).map(Ok).try_for_each_concurrent(AT_ONCE, |revision| store(cx, revision)).await?;
    let Some(history) = &decision.history else { return Ok(()) };
    let mut object = record::of_history(policy, history)?;
    if let Some(stored) = cx.rollouts.records.get(rollout.uid(), record::HISTORY) {
        object.set_at(&["metadata", "resourceVersion"], stored.meta.resource_version.clone());
    }
    store(cx, object).await
}

async fn store(cx: &Context, object: Value) -> Result<()> {
    let (kind, cache) = cx.rollouts.records.kind(object.kind() == "Secret");
    if let Some(why) = cache.unreadable(&Key::of(&object)) {
        bail!("the {} {} is in the way, and {why}; delete it", kind.kind, Key::of(&object));
    }
    let api = cx.client.api(kind, namespace::SYSTEM);
    let answer =
        if object.resource_version().is_empty() { api.create(&object).await } else { api.replace(&object).await };
    let answer =
        answer.with_context(|| format!("cannot store the {} {}/{}", kind.kind, namespace::SYSTEM, object.name()))?;
    cache.record(stamp(kind, answer));
    Ok(())
}

pub async fn delete_records(cx: &Context, records: &[Arc<CachedRecord>]) -> Result<()> {
    let delete = |cached: Arc<CachedRecord>| async move {
        let api = cx.client.api(cx.rollouts.records.kind(cached.is_secret).0, namespace::SYSTEM);
        api.delete(&cached.meta.name, Deletion::of(&cached.meta.uid)).await.map(drop)
    };
    Ok(stream::iter(records.to_vec()).map(Ok).try_for_each_concurrent(AT_ONCE, delete).await?)
}

pub async fn status(cx: &Context, rollout: &Rollout, decision: &Decision) -> Result<()> {
    let Some(status) = decision.status.clone() else { return Ok(()) };
    let (policies, meta) = (&cx.rollouts.policies, &rollout.policy.metadata);
    let (kind, policy) =
        (policies.resource(&meta.namespace), RolloutPolicy { status, ..RolloutPolicy::clone(&rollout.policy) });
    let answer =
        cx.client.api(kind, &meta.namespace).replace_status(&policy).await.context("cannot write its status")?;
    policies.store(&meta.namespace).record(answer);
    if let Some(news) = &decision.announcement {
        let event = Event { warning: news.is_warning, reason: news.reason, message: news.message.clone() };
        cx.events.record(&subject(kind, meta), &event);
    }
    Ok(())
}

pub async fn actions(cx: &Context, decision: &Decision) -> Result<()> {
    let actions = &cx.rollouts.actions;
    let api = |namespace: &str| cx.client.api(actions.resource(namespace), namespace);
    for action in &decision.answers {
        let namespace = &action.metadata.namespace;
        actions
            .store(namespace)
            .record(api(namespace).replace_status(action).await.context("cannot answer an action")?);
    }
    for meta in decision.spent.iter().map(|action| &action.metadata) {
        api(&meta.namespace).delete(&meta.name, Deletion::of(&meta.uid)).await?;
    }
    Ok(())
}
