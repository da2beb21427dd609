//! Reconciles a CronFederatedHPA: makes the runs that are due, records them, and waits for the next.

use std::sync::Arc;

use anyhow::Result;
use flotilla_api::{
    autoscaling::CronFederatedHpa,
    resources::{CRON_FEDERATED_HPA, FEDERATED_HPA},
};
use flotilla_object::ObjectExt;
use flotilla_plan::scale::cron::{self, Setting};
use flotilla_runtime::{ApiError, Event, Key, clock};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Context, target::Target};

/// For so many seconds after its time, a run that meets a server error is tried again rather than failed.
const PATIENCE: i64 = 30;

pub async fn reconcile(cx: Arc<Context>, key: Key) -> Result<()> {
    cx.meters.cron.time(step(&cx, &key)).await
}

/// The change comes before its record. A crash between the two sets the same numbers again, and loses nothing.
async fn step(cx: &Context, key: &Key) -> Result<()> {
    let crons = &cx.scaling.crons;
    let Some(request) = crons.get(key) else { return Ok(()) };
    let (stored, now) = (CronFederatedHpa::deserialize(&request.0)?, clock::now());
    let (runs, setting) = cron::due(&stored, now);
    let is_recent = runs.iter().any(|run| now.seconds_since(run.scheduled) < PATIENCE);
    let failure = match apply(cx, &stored, setting).await {
        Ok(()) => None,
        Err(error @ (ApiError::Malformed(_) | ApiError::Refused { .. })) if !may_pass(&error, is_recent) => {
            Some(format!("Cannot scale {}: {error}", request.target()))
        }
        Err(error) => return Err(error.into()),
    };
    let status = cron::status(&stored, &runs, failure.as_deref(), now);
    let next = status.execution_histories.iter().filter_map(|history| history.next_execution_time).min();
    if status != stored.status {
        let api = cx.client.api(&CRON_FEDERATED_HPA, &key.namespace);
        crons.store.record(api.replace_status(&CronFederatedHpa { status, ..stored }).await?);
    }
    if let Some(failure) = failure {
        cx.events.record(&request.0, &Event::warning("ScaleFailed", failure));
    }
    next.into_iter().for_each(|next| crons.wake_at(key, next));
    Ok(())
}

fn may_pass(error: &ApiError, is_recent: bool) -> bool {
    error.code().is_some_and(|code| matches!(code, 409 | 429) || (code >= 500 && is_recent))
}

async fn apply(cx: &Context, cron: &CronFederatedHpa, setting: Setting) -> Result<(), ApiError> {
    let (namespace, named) = (&cron.metadata.namespace, &cron.spec.scale_target_ref);
    if let Some(replicas) = setting.replicas {
        let target = Target::read(&cx.client, &cx.served, namespace, named).await?;
        return if target.replicas == replicas { Ok(()) } else { target.scale(replicas).await };
    }
    let mut patch = json!({});
    for (field, bound) in [("minReplicas", setting.min_replicas), ("maxReplicas", setting.max_replicas)] {
        bound.into_iter().for_each(|bound| patch.set_at(&["spec", field], bound));
    }
    if patch.get("spec").is_some() {
        cx.client.api(&FEDERATED_HPA, namespace).merge_patch::<Value>(&named.name, &patch).await?;
    }
    Ok(())
}
