//! Keeps each policy's status, and lets a deleted one go once no template bears its claim.

mod status;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use flotilla_api::keys::finalizer;
use flotilla_plan::claim::Claim;
use flotilla_runtime::{Client, Key, Priority, Queue, Store};

pub use self::status::{Statuses, Subject};
use crate::{
    cache::{CachedBinding, CachedOverride, CachedPolicy, CachedWork, Templates, Twins},
    served::Served,
    template_queue::TemplateQueue,
};

const RECHECK: Duration = Duration::from_millis(200);

pub struct Context {
    pub client: Client,
    pub policies: Arc<Twins<CachedPolicy>>,
    pub templates: Arc<Templates>,
    pub overrides: Arc<Twins<CachedOverride>>,
    pub bindings: Arc<Twins<CachedBinding>>,
    pub works: Arc<Store<CachedWork>>,
    pub served: Arc<Served>,
    pub template_queue: Arc<TemplateQueue>,
    pub queue: Arc<Queue<Key>>,
    pub statuses: Arc<Statuses>,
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
