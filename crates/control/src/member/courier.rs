//! The control plane as the members' side sees it: Works to read, and their status to write back.
//!
//! A status is held in memory and written a moment later, off the path of delivery, so several changes share a write.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Result;
use flotilla_api::{
    keys::{annotation, finalizer},
    resources,
    work::{Work, WorkStatus},
};
use flotilla_object::{ObjectExt, ObjectMeta};
use flotilla_plan::{apply::removal::Cause, render};
use flotilla_runtime::{Client, Key, Locks, Priority, Queue, Store, Task};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::pacing::Pacing;
use crate::{
    cache::{CachedWork, Packed},
    interpreter::LiveInterpreter,
    metrics::Meters,
    template_queue::TemplateQueue,
};

const DELAY: Duration = Duration::from_millis(100);
const WRITERS: usize = 8;
/// So many fresh changes at once are a burst, during which a report is followed by a rest several times as long as it took.
const BURST: usize = 3;
const REST: u32 = 4;
const LONGEST_REST: Duration = Duration::from_millis(250);

/// A Work without its spec, which is most of it, and which a write of the status leaves as it is.
#[derive(Serialize, Deserialize)]
struct Report {
    metadata: ObjectMeta,
    #[serde(default)]
    status: WorkStatus,
}

pub struct Courier {
    /// The control plane's id, with which its copies are marked.
    pub plane: String,
    pub works: Arc<Store<CachedWork>>,
    pub interpreter: Arc<LiveInterpreter>,
    pub meters: Arc<Meters>,
    /// Held while a Work is written, so that our own writes of its spec and of its status never conflict.
    pub writing: Arc<Locks<Key>>,
    pub(super) client: Client,
    pub(super) pacing: Pacing,
    queue: Arc<Queue<Key>>,
    /// For each Work, its UID and the status that is not stored yet.
    unwritten: Mutex<BTreeMap<Key, Packed>>,
    /// The passes, which need the control plane's API server too.
    deliveries: Arc<TemplateQueue>,
    /// While they wait for it, reports go one at a time.
    single_file: tokio::sync::Mutex<()>,
}

impl Courier {
    pub fn new(
        client: Client,
        plane: String,
        works: Arc<Store<CachedWork>>,
        interpreter: Arc<LiveInterpreter>,
        meters: Arc<Meters>,
        deliveries: Arc<TemplateQueue>,
    ) -> Arc<Self> {
        let (queue, unwritten, single_file) = (Queue::new("reports"), Mutex::default(), Default::default());
        Arc::new(Self {
            plane,
            works,
            interpreter,
            meters,
            writing: Arc::default(),
            pacing: Pacing::default(),
            client,
            queue,
            unwritten,
            deliveries,
            single_file,
        })
    }

    pub fn run_reports(self: &Arc<Self>) -> Task {
        let courier = self.clone();
        self.queue.run(WRITERS, move |key, _| courier.clone().write_in_turn(key))
    }

    /// How many reports wait for a writer.
    pub fn unwritten(&self) -> usize {
        self.queue.depth()
    }

    /// Whether a report on the Work waits to be stored, and has not been refused.
    pub fn is_on_its_way(&self, key: &Key) -> bool {
        self.unwritten.lock().contains_key(key) && !self.queue.is_failing(key)
    }

    pub fn has_reports_for(&self, namespace: &str) -> bool {
        let keys = Vec::from_iter(self.unwritten.lock().keys().filter(|key| key.namespace == namespace).cloned());
        keys.iter().any(|key| !self.queue.is_stuck(key))
    }

    pub fn retry_now(&self) {
        self.queue.retry_now();
    }

    /// A Work that is due, with its latest status, stored or not.
    pub fn latest(&self, key: &Key, is_due: impl FnOnce(&CachedWork) -> bool) -> Result<Option<Work>> {
        // In this order: a status leaves memory only after the store has it.
        let held = self.unwritten.lock().get(key).cloned();
        let Some(cached) = self.works.get(key).filter(|cached| is_due(cached)) else { return Ok(None) };
        let mut work = cached.parse()?;
        let held: Option<(String, WorkStatus)> = held.map(|held| held.parse()).transpose()?;
        if let Some((_, status)) = held.filter(|(uid, _)| *uid == work.metadata.uid) {
            work.status = status;
        }
        Ok(Some(work))
    }

    pub fn report(&self, key: &Key, work: &Work, status: WorkStatus) {
        if status != work.status
            && let Ok(report) = Packed::new(&(&work.metadata.uid, status))
        {
            self.unwritten.lock().insert(key.clone(), report);
            self.queue.add_after(key.clone(), Priority::Fresh, DELAY);
        }
    }

    /// Whether a deletion still stands. It is read afresh, since it may have waited long for its member.
    pub async fn is_withdrawn(&self, work: &Work) -> Result<bool> {
        let live = self.afresh(work).await?;
        Ok(live.is_some_and(|live| live.metadata.has_finalizer(finalizer::WORK) && Cause::on(&live).is_some()))
    }

    /// That very Work, as it is stored now.
    pub async fn afresh(&self, Work { metadata: meta, .. }: &Work) -> Result<Option<Work>> {
        let live: Option<Work> = self.client.api(&resources::WORK, &meta.namespace).get(&meta.name).await?;
        Ok(live.filter(|live| live.metadata.uid == meta.uid))
    }

    /// A manifest as it goes to the member.
    pub fn mark(&self, manifest: &mut Value, work: &Work) {
        manifest.set_annotation(annotation::PLANE, &self.plane);
        render::stamp(manifest, work);
    }

    /// Ends the deletion of a Work.
    pub async fn release(&self, work: &Work) -> Result<()> {
        let api = self.client.api(&resources::WORK, &work.metadata.namespace);
        api.drop_finalizer(&work.metadata, finalizer::WORK).await?;
        let cached = self.works.get(&Key::of_meta(&work.metadata));
        let is_same = |cached: &Arc<CachedWork>| cached.parse().is_ok_and(|it| it.metadata.uid == work.metadata.uid);
        cached.filter(is_same).into_iter().for_each(|cached| cached.set_released());
        Ok(())
    }

    async fn write_in_turn(self: Arc<Self>, key: Key) -> Result<()> {
        let is_burst = || self.deliveries.fresh() >= BURST;
        if !is_burst() && self.deliveries.backlog() == 0 {
            return self.write(key).await;
        }
        let (_alone, began) = (self.single_file.lock().await, Instant::now());
        self.write(key).await?;
        if is_burst() {
            sleep((began.elapsed() * REST).min(LONGEST_REST)).await;
        }
        Ok(())
    }

    async fn write(&self, key: Key) -> Result<()> {
        let _writing = self.writing.lock(key.clone()).await;
        let Some(held) = self.unwritten.lock().get(&key).cloned() else { return Ok(()) };
        let stored = self.works.get(&key).filter(|cached| !cached.is_released());
        let stored = stored.map(|cached| cached.parse()).transpose()?;
        let (uid, status): (String, WorkStatus) = held.parse()?;
        if let Some(Work { metadata, spec, .. }) = stored.filter(|it| it.metadata.uid == uid && it.status != status) {
            let api = self.client.api(&resources::WORK, &key.namespace);
            let Report { metadata, status } = api.replace_status(&Report { metadata, status }).await?;
            CachedWork::record(&self.works, &Work { metadata, spec, status });
        }
        let mut unwritten = self.unwritten.lock();
        if unwritten.get(&key) == Some(&held) {
            unwritten.remove(&key);
        }
        Ok(())
    }
}
