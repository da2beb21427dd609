//! Lets a deleted policy go once no template bears its claim.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use flotilla_api::keys::finalizer;
use flotilla_plan::claim::Claim;
use flotilla_runtime::{Client, Key, Priority, Queue};

use crate::cache::{CachedPolicy, Templates, Twins};

const RECHECK: Duration = Duration::from_millis(200);

pub struct Context {
    pub client: Client,
    pub policies: Arc<Twins<CachedPolicy>>,
    pub templates: Arc<Templates>,
    pub queue: Arc<Queue<Key>>,
}

/// The templates drop their claims themselves: they are queued by the same change that queues the policy.
pub async fn reconcile(cx: Arc<Context>, key: Key) -> Result<()> {
    let Some(cached) = cx.policies.store(&key.namespace).get(&key) else { return Ok(()) };
    let finalizer = if key.namespace.is_empty() { finalizer::CLUSTER_POLICY } else { finalizer::POLICY };
    if !cached.0.metadata.is_terminating() {
        return Ok(());
    }
    if cx.templates.is_loading() || cx.templates.any_claimed_by(&Claim::of(&cached.0).id) {
        cx.queue.add_after(key, Priority::Fresh, RECHECK);
        return Ok(());
    }
    let api = cx.client.api(cx.policies.resource(&key.namespace), &key.namespace);
    Ok(api.drop_finalizer(&cached.0.metadata, finalizer).await?)
}
