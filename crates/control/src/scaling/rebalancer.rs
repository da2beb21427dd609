//! Reconciles a WorkloadRebalancer: asks for each listed workload to be placed afresh, waits for the moves, and
//! expires.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use flotilla_api::{
    apps::{ObservedWorkload, WorkloadRebalancer, WorkloadReference},
    names::Identity,
    resources::REBALANCER,
};
use flotilla_plan::scale::rebalance;
use flotilla_runtime::{Deletion, Key, clock};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Context, target::binding_of};

/// How often the cached bindings are looked at while replicas move.
const LOOK_SECONDS: i64 = 1;

pub async fn reconcile(cx: Arc<Context>, key: Key) -> Result<()> {
    let (rebalancers, api) = (&cx.scaling.rebalancers, cx.client.api(&REBALANCER, ""));
    let Some(request) = rebalancers.get(&key) else { return Ok(()) };
    let mut rebalancer = WorkloadRebalancer::deserialize(&request.0)?;

    // One that fails holds up no other, and what is done is recorded before the next try.
    let (mut entries, mut outcome) = (rebalance::agenda(&rebalancer), Ok(()));
    for entry in entries.iter_mut().filter(|entry| entry.result.is_empty()) {
        outcome = outcome.and(advance(&cx, entry).await);
    }
    if entries.iter().any(rebalance::is_triggered) {
        rebalancers.wake_at(&key, clock::now().plus_seconds(LOOK_SECONDS));
    }
    let status = rebalance::status(&rebalancer, entries, clock::now());
    if status != rebalancer.status {
        let stored: Value = api.replace_status(&WorkloadRebalancer { status, ..rebalancer }).await?;
        rebalancer = WorkloadRebalancer::deserialize(&stored)?;
        rebalancers.store.record(stored);
    }
    match rebalance::expiry(&rebalancer) {
        Some(expiry) if expiry <= clock::now() => {
            let meta = &rebalancer.metadata;
            api.delete(&meta.name, Deletion::unchanged(&meta.uid, &meta.resource_version)).await?;
        }
        Some(expiry) => rebalancers.wake_at(&key, expiry),
        None => {}
    }
    outcome
}

async fn advance(cx: &Context, entry: &mut ObservedWorkload) -> Result<()> {
    let WorkloadReference { api_version, kind, namespace, name } = &entry.workload;
    let template = Identity::new(api_version, kind, namespace, name);
    let binding = binding_of(&cx.bindings, &template)?;
    if rebalance::is_triggered(entry) {
        rebalance::record(entry, rebalance::is_over(binding.as_ref()));
        return Ok(());
    }
    let time = rebalance::trigger(binding.as_ref(), clock::now());
    if let (Some(binding), Ok(time)) = (&binding, time) {
        let (meta, api) = (&binding.metadata, cx.client.api(cx.bindings.resource(namespace), namespace));
        let patch = json!({
            "metadata": {"resourceVersion": meta.resource_version},
            "spec": {"rescheduleTriggeredAt": time},
        });
        let stored = api.merge_patch(&meta.name, &patch).await;
        cx.bindings.store(namespace).record(stored.with_context(|| format!("cannot rebalance {template}"))?);
    }
    rebalance::record(entry, time.map(|_| false));
    Ok(())
}
