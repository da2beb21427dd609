//! Early delivery: a new leader carries out the latest edits while it still lists the bindings, Works and templates.
//!
//! Those lists take longer the more there is. This does not, since it finds the edits by a watch that needs no list,
//! and reads each template with its binding and Works by name.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Result;
use flotilla_api::names::Identity;
use flotilla_object::ApiResource;
use flotilla_runtime::{Priority, Task, watch_recent};
use futures::future::join_all;
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::{
    sync::{Notify, RwLock},
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use crate::{cache::View, kinds, propagate};

/// A small control plane has loaded by then.
const DELAY: Duration = Duration::from_millis(200);
/// Older edits than these many wait for the lists.
const MOST_EDITS: usize = 64;
const AT_ONCE: usize = 4;

/// It ends when this is dropped.
pub struct Early {
    lane: Arc<Lane>,
    _task: Task,
}

struct Lane {
    cx: Arc<propagate::Context>,
    /// By revision.
    edits: Mutex<BTreeMap<u64, (ApiResource, Identity)>>,
    edited: Notify,
    /// Held while early passes run.
    passing: RwLock<()>,
    handed_over: CancellationToken,
}

impl Early {
    pub fn start(cx: Arc<propagate::Context>, kinds: Arc<kinds::Context>) -> Self {
        let (edits, edited, passing, handed_over) = Default::default();
        let lane = Arc::new(Lane { cx, edits, edited, passing, handed_over });
        Self { _task: Task::spawn(lane.clone().run(kinds)), lane }
    }

    /// Returns when no early pass runs any more. From then on an edit is only put into the cache, ahead of its list.
    pub async fn hand_over(&self) {
        self.lane.handed_over.cancel();
        drop(self.lane.passing.write().await);
    }
}

impl Lane {
    async fn run(self: Arc<Self>, kinds: Arc<kinds::Context>) {
        sleep(DELAY).await;
        let watch = |resource: ApiResource| {
            let (lane, kinds) = (self.clone(), kinds.clone());
            watch_recent(self.cx.client.api(&resource, ""), move |outline, revision| {
                if kinds::matters(&kinds, &outline) {
                    lane.note(revision, &resource, Identity::of(&outline));
                }
            })
        };
        let _watches = Vec::from_iter(kinds::wanted(&kinds).into_iter().map(watch));
        loop {
            let latest = self.take_latest();
            if latest.is_empty() {
                self.edited.notified().await;
            }
            let delivering = latest.iter().map(|(id, resource)| self.deliver(resource, id));
            for error in join_all(delivering).await.into_iter().filter_map(Result::err) {
                tracing::debug!(error = format!("{error:#}"), "an edit waits for the caches");
            }
        }
    }

    fn note(&self, revision: u64, resource: &ApiResource, id: Identity) {
        let mut edits = self.edits.lock();
        edits.retain(|_, (kind, other)| (&*kind, &*other) != (resource, &id));
        edits.insert(revision, (resource.clone(), id));
        if edits.len() > MOST_EDITS {
            edits.pop_first();
        }
        self.edited.notify_one();
    }

    /// No template twice, so that two passes never race for it.
    fn take_latest(&self) -> BTreeMap<Identity, ApiResource> {
        let mut edits = self.edits.lock();
        std::iter::from_fn(|| edits.pop_last()).take(AT_ONCE).map(|(_, (resource, id))| (id, resource)).collect()
    }

    async fn deliver(&self, resource: &ApiResource, id: &Identity) -> Result<()> {
        let found: Option<Box<RawValue>> = self.cx.client.api(resource, &id.namespace).get(&id.name).await?;
        let Some(object) = found else { return Ok(()) };
        // A list that has begun may hold an older state, which no later pass must go back to.
        self.cx.templates.take_in(resource, &object)?;
        self.cx.template_queue.add(id.clone(), Priority::Fresh);
        let _passing = self.passing.read().await;
        let pass = propagate::early::pass(&self.cx, id, View::uncached(resource, &object)?);
        self.handed_over.run_until_cancelled(pass).await.unwrap_or(Ok(()))
    }
}
