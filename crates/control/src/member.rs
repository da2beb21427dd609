//! One connection to each member cluster, and the delivery of its Works.
//!
//! Each member, and each kind within it, has its own queue and watch, so one that hangs holds up no other.

mod apply;
mod capacity;
mod claims;
mod copies;
mod courier;
mod dropped;
mod endpoints;
mod execute;
mod occupants;
mod probe;
mod remove;
mod repairs;
mod usage;

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use flotilla_api::{cluster::ResourceModel, names};
use flotilla_object::ApiResource;
use flotilla_plan::place::capacity::Summary;
use flotilla_runtime::{Change, Client, Key, Priority, Queue, Task, discovery::Follower};
use parking_lot::{Mutex, RwLock};

use self::{capacity::Capacity, copies::Copies, dropped::Offers, endpoints::Endpoints, repairs::Repairs};
pub use self::{
    courier::Courier,
    probe::Probe,
    usage::{Reader, Usage},
};
use crate::cache::{CachedWork, Kind, WorkIndex};

const WORKERS_PER_KIND: usize = 8;

/// Tells whoever keeps the Cluster's status that something about the member has changed.
pub type Changed = Arc<dyn Fn() + Send + Sync>;

pub struct Member {
    pub name: String,
    /// A digest of what the connection was made from.
    pub settings: String,
    pub discovery: Follower,
    client: Client,
    courier: Arc<Courier>,
    probe: Mutex<Option<Probe>>,
    capacity: Capacity,
    repairs: Repairs,
    offers: Offers,
    leaving: AtomicBool,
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
    pub fn start(
        name: &str,
        settings: String,
        client: Client,
        models: Vec<ResourceModel>,
        courier: Arc<Courier>,
        changed: Changed,
    ) -> Arc<Self> {
        let member = Arc::new(Self {
            name: name.into(),
            settings,
            discovery: Follower::start(&client),
            capacity: Capacity::start(&client, models, changed.clone()),
            client,
            courier,
            probe: Mutex::default(),
            repairs: Repairs::default(),
            offers: Offers::default(),
            leaving: AtomicBool::new(false),
            running: Mutex::new(Some(Running::default())),
        });
        let tasks = [
            Task::spawn(probe::run(member.clone(), changed.clone())),
            Task::spawn(member.clone().follow_discovery(changed)),
        ];
        member.while_running(|running| running.tasks.extend(tasks));
        member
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

    /// Queues a Work in the lane of its first kind.
    pub fn dispatch(self: &Arc<Self>, work: &CachedWork, priority: Priority) {
        self.lane(work).into_iter().for_each(|lane| lane.add(work.key.clone(), priority));
    }

    /// Ends the queues and watches of kinds that no Work holds any more.
    pub fn tidy(&self) {
        self.offers.retain(|work| self.courier.works.get(work).is_some());
        let is_held = |kind: Kind| self.courier.works.has(&WorkIndex::Holds(self.namespace(), kind));
        self.while_running(|running| {
            running.lanes.retain(|kind, _| is_held(kind.clone()));
            running.copies.retain(|resource, _| is_held(Kind::new(&resource.api_version(), &resource.kind)));
            running.endpoints.take_if(|_| !is_held(Kind::survey()));
        });
    }

    fn namespace(&self) -> String {
        names::execution_namespace(&self.name)
    }

    fn is_reachable(&self) -> bool {
        matches!(*self.probe.lock(), Some(Probe::Up { .. }))
    }

    /// Goes over every Work, those that have waited first.
    fn catch_up(self: &Arc<Self>) {
        let works = &self.courier.works;
        for work in works.keys(&self.namespace()).iter().filter_map(|key| works.get(key)) {
            self.dispatch(&work, Priority::of_change(work.reported && !work.terminating));
        }
        self.retry_now();
    }

    fn retry_now(&self) {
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

    fn lane(self: &Arc<Self>, work: &CachedWork) -> Option<Arc<Queue<Key>>> {
        let kind = work.kinds.first().cloned().unwrap_or_else(|| Kind::new("", ""));
        self.while_running(|running| {
            let start = || {
                let (lane, member) = (Queue::new("works"), self.clone());
                let workers =
                    lane.run(WORKERS_PER_KIND, move |key, priority| execute::reconcile(member.clone(), key, priority));
                (lane, workers)
            };
            running.lanes.entry(kind).or_insert_with(start).0.clone()
        })
    }

    fn lane_of(self: &Arc<Self>, work: &Key) -> Option<Arc<Queue<Key>>> {
        self.lane(&*self.courier.works.get(work)?)
    }

    fn copies(self: &Arc<Self>, resource: &ApiResource) -> Option<Arc<Copies>> {
        self.while_running(|running| {
            running.copies.entry(resource.clone()).or_insert_with(|| Copies::start(self, resource)).clone()
        })
    }

    fn endpoints(self: &Arc<Self>, resource: &ApiResource) -> Option<Arc<Endpoints>> {
        self.while_running(|running| {
            running.endpoints.take_if(|held| held.resource != *resource);
            running.endpoints.get_or_insert_with(|| Endpoints::start(self, resource)).clone()
        })
    }

    fn depth(&self) -> usize {
        self.while_running(|running| running.lanes.values().map(|(lane, _)| lane.depth()).sum()).unwrap_or_default()
    }

    fn while_running<T>(&self, act: impl FnOnce(&mut Running) -> T) -> Option<T> {
        self.running.lock().as_mut().map(act)
    }

    fn stop(&self) {
        let stopped = self.running.lock().take();
        drop(stopped);
    }
}

/// The members that are connected.
#[derive(Default)]
pub struct Members {
    connected: RwLock<BTreeMap<String, Arc<Member>>>,
    closed: AtomicBool,
}

impl Members {
    pub fn get(&self, name: &str) -> Option<Arc<Member>> {
        self.connected.read().get(name).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Member>> {
        self.connected.read().values().cloned().collect()
    }

    /// Queues a Work for its member, unless only its status has changed.
    pub fn on_work(&self, change: &Change<CachedWork>) {
        let member = names::cluster_of(&change.key.namespace).and_then(|cluster| self.get(cluster));
        let edited = change.old.map(|old| &old.intent) != change.new.map(|new| &new.intent);
        if let (Some(member), Some(work)) = (member, change.both().last())
            && (edited || !work.reported)
        {
            member.dispatch(work, Priority::Fresh);
        }
    }

    /// Takes the place of an earlier connection of that name.
    pub fn insert(&self, member: Arc<Member>) {
        self.remove(&member.name);
        self.connected.write().insert(member.name.clone(), member.clone());
        // Works that changed before the member was listed here were not dispatched to it.
        member.catch_up();
        if self.closed.load(Ordering::SeqCst) {
            self.close();
        }
    }

    pub fn remove(&self, name: &str) {
        let removed = self.connected.write().remove(name);
        removed.into_iter().for_each(|member| member.stop());
    }

    /// Stops every member, and any that a pass which is still running adds.
    pub fn close(&self) {
        self.closed.store(true, Ordering::SeqCst);
        let all = std::mem::take(&mut *self.connected.write());
        all.values().for_each(|member| member.stop());
    }

    /// How many Works wait for a worker.
    pub fn depth(&self) -> usize {
        self.connected.read().values().map(|member| member.depth()).sum()
    }
}
