//! One member: its client, what is known of it, and a queue and a watch for each kind that it is sent.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use anyhow::Result;
use flotilla_api::{cluster::ResourceModel, names};
use flotilla_object::ApiResource;
use flotilla_plan::place::capacity::Summary;
use flotilla_runtime::{Client, Key, Priority, Queue, Task, discovery::Follower};
use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::{
    brake::{Brake, Pass},
    capacity::{Capacity, Changed},
    comparisons::Comparisons,
    copies::Copies,
    courier::Courier,
    deliveries::Deliveries,
    dropped::Offers,
    endpoints::Endpoints,
    probe::{self, Probe},
    repairs::Repairs,
};
use crate::cache::{CachedWork, Kind, WorkIndex};

const WORKERS_PER_KIND: usize = 8;

/// Reconciles one Work.
pub type Execute = fn(Arc<Member>, Key, Priority) -> BoxFuture<'static, Result<()>>;

pub struct Member {
    pub name: String,
    /// A digest of what the connection was made from.
    pub settings: String,
    pub discovery: Follower,
    pub brake: Brake,
    pub(super) client: Client,
    pub(super) courier: Arc<Courier>,
    pub(super) probe: Mutex<Option<Probe>>,
    capacity: Capacity,
    pub(super) repairs: Repairs,
    pub(super) offers: Offers,
    pub(super) comparisons: Comparisons,
    pub(super) deliveries: Deliveries,
    execute: Execute,
    leaving: AtomicBool,
    /// Every Work has been queued since they all loaded.
    caught_up: AtomicBool,
    /// `None` once stopped. The tasks hold the member, so it is not dropped until then.
    running: Mutex<Option<Running>>,
}

#[derive(Default)]
struct Running {
    lanes: BTreeMap<Kind, (Arc<Queue<Key>>, Task)>,
    copies: BTreeMap<ApiResource, Arc<Copies>>,
    endpoints: Option<Arc<Endpoints>>,
    tasks: Vec<Task>,
}

impl Member {
    pub(super) fn start(
        name: &str,
        settings: String,
        client: Client,
        models: Vec<ResourceModel>,
        courier: Arc<Courier>,
        changed: Changed,
        execute: Execute,
    ) -> Arc<Self> {
        let client = client.observed_by(courier.meters.requests.observer(name));
        let member = Arc::new(Self {
            name: name.into(),
            settings,
            discovery: Follower::start(&client),
            brake: Brake::default(),
            capacity: Capacity::start(&client, models, changed.clone()),
            client,
            courier,
            probe: Mutex::default(),
            comparisons: Comparisons::default(),
            repairs: Repairs::default(),
            offers: Offers::default(),
            deliveries: Deliveries::default(),
            execute,
            leaving: AtomicBool::new(false),
            caught_up: AtomicBool::new(false),
            running: Mutex::new(Some(Running::default())),
        });
        let tasks = [
            Task::spawn(probe::run(member.clone(), changed.clone())),
            Task::spawn(member.clone().follow_discovery(changed)),
        ];
        member.keep(tasks);
        member
    }

    /// These end with the connection.
    pub(super) fn keep(&self, tasks: [Task; 2]) {
        self.while_running(|running| running.tasks.extend(tasks));
    }

    /// `None` until the first probe has ended.
    pub fn probe(&self) -> Option<Probe> {
        self.probe.lock().clone()
    }

    /// `None` until its nodes and pods have been listed.
    pub fn capacity(&self) -> Option<Arc<Summary>> {
        self.capacity.latest()
    }

    /// What fits on it, and what it has found no node for.
    pub fn room(&self) -> &Capacity {
        &self.capacity
    }

    /// Whether it has been summed up anew since this was last asked.
    pub fn has_new_capacity(&self) -> bool {
        self.capacity.take_news()
    }

    pub fn capacity_failure(&self) -> Option<String> {
        self.capacity.failure()
    }

    /// Its Cluster is being deleted together with its workloads.
    pub fn is_leaving(&self) -> bool {
        self.leaving.load(Ordering::Relaxed)
    }

    pub fn set_leaving(&self) {
        self.leaving.store(true, Ordering::Relaxed);
    }

    /// Starts the clock on a change that the Work is about to get, at this generation or a later one.
    pub fn expect(&self, work: Key, generation: i64, since: Instant) {
        self.deliveries.expect(work, generation, since);
    }

    /// Queues a Work in the lane of its first kind.
    pub fn dispatch(self: &Arc<Self>, work: &CachedWork, priority: Priority) {
        if self.is_due(work) {
            self.lane(work).into_iter().for_each(|lane| lane.add(work.key.clone(), priority));
        }
    }

    /// Until all Works have loaded, only new content is sent. Nothing is removed, and nothing is checked again.
    pub(super) fn is_due(&self, work: &CachedWork) -> bool {
        !work.is_released() && (self.courier.works.is_synced() || !(work.reported || work.terminating))
    }

    /// Ends the queues and watches of kinds that no Work holds any more.
    pub fn tidy(&self) {
        self.offers.retain(|work| self.courier.works.get(work).is_some());
        self.deliveries.retain(|work| self.courier.works.get(work).is_some());
        let is_held = |kind: Kind| self.courier.works.has(&WorkIndex::Holds(self.namespace(), kind));
        self.while_running(|running| {
            running.lanes.retain(|kind, _| is_held(kind.clone()));
            running.copies.retain(|resource, _| is_held(Kind::new(&resource.api_version(), &resource.kind)));
            running.endpoints.take_if(|_| !is_held(Kind::survey()));
        });
    }

    pub(super) fn namespace(&self) -> String {
        names::execution_namespace(&self.name)
    }

    pub(super) fn is_reachable(&self) -> bool {
        matches!(*self.probe.lock(), Some(Probe::Up { .. }))
    }

    pub(super) async fn may_write(&self, pass: &Pass<'_>) -> Result<bool> {
        Ok(self.brake.allows(pass, || self.courier.works.lists()).await?)
    }

    /// Whether the stored Works say all that has been seen of the member.
    pub(super) fn has_reported(&self) -> bool {
        let is_busy = || self.while_running(|it| it.lanes.values().any(|(lane, _)| lane.is_busy())).unwrap_or_default();
        // After a restore, a watch that has yet to come back still holds the Works that were lost.
        let has_works = self.caught_up.load(Ordering::SeqCst) && self.courier.works.is_current();
        // In this order: a reconcile leaves its report before it ends.
        has_works && !is_busy() && !self.courier.has_reports_for(&self.namespace())
    }

    /// Goes over every Work, those that have waited first.
    pub(super) fn catch_up(self: &Arc<Self>) {
        let works = &self.courier.works;
        let is_whole = works.is_synced();
        for work in works.keys(&self.namespace()).iter().filter_map(|key| works.get(key)) {
            self.dispatch(&work, Priority::of_change(work.reported && !work.terminating));
        }
        self.caught_up.fetch_or(is_whole, Ordering::SeqCst);
        self.retry_now();
    }

    pub(super) fn retry_now(&self) {
        self.capacity.retry_now();
        self.while_running(|running| {
            running.lanes.values().for_each(|(lane, _)| lane.retry_now());
            running.copies.values().for_each(|copies| copies.retry_now());
        });
    }

    async fn follow_discovery(self: Arc<Self>, changed: Changed) {
        let (mut discovery, mut first) = (self.discovery.subscribe(), true);
        while discovery.changed().await.is_ok() {
            changed();
            if std::mem::take(&mut first) { self.catch_up() } else { self.retry_now() }
        }
    }

    pub(super) fn lane(self: &Arc<Self>, work: &CachedWork) -> Option<Arc<Queue<Key>>> {
        let kind = work.kinds.first().cloned().unwrap_or_else(|| Kind::new("", ""));
        self.while_running(|running| {
            let start = || {
                let (lane, member) = (Queue::for_cluster("members", &self.name), self.clone());
                let workers =
                    lane.run(WORKERS_PER_KIND, move |key, priority| (member.execute)(member.clone(), key, priority));
                (lane, workers)
            };
            running.lanes.entry(kind).or_insert_with(start).0.clone()
        })
    }

    pub(super) fn lane_of(self: &Arc<Self>, work: &Key) -> Option<Arc<Queue<Key>>> {
        self.lane(&*self.courier.works.get(work)?)
    }

    pub(super) fn copies(self: &Arc<Self>, resource: &ApiResource) -> Option<Arc<Copies>> {
        self.while_running(|running| {
            running.copies.entry(resource.clone()).or_insert_with(|| Copies::start(self, resource)).clone()
        })
    }

    pub(super) fn endpoints(self: &Arc<Self>, resource: &ApiResource) -> Option<Arc<Endpoints>> {
        self.while_running(|running| {
            running.endpoints.take_if(|held| held.resource != *resource);
            running.endpoints.get_or_insert_with(|| Endpoints::start(self, resource)).clone()
        })
    }

    pub(super) fn depth(&self) -> usize {
        self.while_running(|running| running.lanes.values().map(|(lane, _)| lane.depth()).sum()).unwrap_or_default()
    }

    fn while_running<T>(&self, act: impl FnOnce(&mut Running) -> T) -> Option<T> {
        self.running.lock().as_mut().map(act)
    }

    pub(super) fn stop(&self) {
        let stopped = self.running.lock().take();
        drop(stopped);
    }
}
