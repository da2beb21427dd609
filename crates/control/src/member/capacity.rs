//! Follows a member's nodes, pods and ResourceQuotas, and sums up its room.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use flotilla_api::{cluster::ResourceModel, names::Identity};
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_plan::place::capacity::{
    self, Assumed, Demand, Excerpt, NodeFacts, PodFacts, Promise, QuotaFacts, StuckPod, Summary,
};
use flotilla_runtime::{Change, Client, Key, Selection, Store, Stored, Task, builtin, clock, watch};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

/// Tells whoever keeps the Cluster's status that something about the member has changed.
pub type Changed = Arc<dyn Fn() + Send + Sync>;

/// Each new sum can cost a write of the Cluster.
const PAUSE: Duration = Duration::from_secs(2);
const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";
static QUOTA: ApiResource = ApiResource::namespaced("", "v1", "ResourceQuota", "resourcequotas");

#[derive(PartialEq)]
struct Node(NodeFacts);

impl Stored for Node {
    type Index = ();

    fn decode(object: Value) -> Result<Self> {
        Ok(Self(NodeFacts::of(&object)))
    }

    fn read(_: &ApiResource, json: &str) -> Result<Self> {
        Self::decode(Excerpt::NODE.read(json)?)
    }
}

#[derive(PartialEq)]
struct Pod(PodFacts, Option<Box<StuckPod>>);

impl Stored for Pod {
    /// The workload of a pod that is unschedulable.
    type Index = Identity;

    fn decode(object: Value) -> Result<Self> {
        Ok(Self(PodFacts::of(&object), StuckPod::of(&object).map(Box::new)))
    }

    fn read(_: &ApiResource, json: &str) -> Result<Self> {
        Self::decode(Excerpt::POD.read(json)?)
    }

    fn indexes(&self) -> Vec<Identity> {
        self.1.iter().map(|stuck| stuck.workload.clone()).collect()
    }
}

#[derive(PartialEq)]
struct Quota(QuotaFacts, String);

impl Stored for Quota {
    /// Its namespace.
    type Index = String;

    fn decode(object: Value) -> Result<Self> {
        Ok(Self(QuotaFacts::of(&object), object.namespace().into()))
    }

    fn indexes(&self) -> Vec<String> {
        vec![self.1.clone()]
    }
}

/// One lock covers the sum and the assumptions, so that a pod leaves the one as it enters the other.
#[derive(Default)]
struct State {
    summary: Option<Arc<Summary>>,
    is_news: bool,
    assumed: Assumed,
    /// The pods that have come since the last sum, while any were awaited.
    arrivals: Vec<Key>,
}

pub struct Capacity {
    nodes: Arc<Store<Node>>,
    pods: Arc<Store<Pod>>,
    quotas: Arc<Store<Quota>>,
    state: Arc<Mutex<State>>,
    stale: Arc<Notify>,
    _tasks: [Task; 4],
}

impl Capacity {
    pub fn start(client: &Client, models: Vec<ResourceModel>, changed: Changed) -> Self {
        let (stale, state) = (Arc::new(Notify::new()), Arc::<Mutex<State>>::default());
        let (nodes, quotas) = (store::<Node>(stale.clone(), |_| {}), store::<Quota>(stale.clone(), |_| {}));
        let pods = {
            let state = state.clone();
            store::<Pod>(stale.clone(), move |key| {
                let mut state = state.lock();
                if !state.assumed.is_empty() {
                    state.arrivals.push(key.clone());
                }
            })
        };
        let sum = {
            let (nodes, pods, state, stale) = (nodes.clone(), pods.clone(), state.clone(), stale.clone());
            async move {
                nodes.synced().await;
                pods.synced().await;
                loop {
                    let arrivals = std::mem::take(&mut state.lock().arrivals);
                    let summary = Arc::new(summarize(&nodes.all(), &pods.all(), &models));
                    state.lock().publish(summary, &arrivals);
                    changed();
                    sleep(PAUSE).await;
                    let expiry = state.lock().assumed.next_expiry();
                    match expiry.map(|time| time.seconds_since(clock::now()).max(0).unsigned_abs()) {
                        Some(seconds) => drop(timeout(Duration::from_secs(seconds), stale.notified()).await),
                        None => stale.notified().await,
                    }
                }
            }
        };
        let tasks = [
            watch(client.api(&builtin::NODE, ""), Selection::all(), nodes.clone()),
            watch(client.api(&builtin::POD, ""), Selection::fields(UNFINISHED), pods.clone()),
            watch(client.api(&QUOTA, ""), Selection::all(), quotas.clone()),
            Task::spawn(sum),
        ];
        Self { nodes, pods, quotas, state, stale, _tasks: tasks }
    }

    pub fn latest(&self) -> Option<Arc<Summary>> {
        self.state.lock().summary.clone()
    }

    pub fn take_news(&self) -> bool {
        std::mem::take(&mut self.state.lock().is_news)
    }

    /// How many more units of `demand` fit, for a workload that has `own` pods here and after those `ahead` of it.
    /// `None` until the nodes and pods have been listed.
    pub fn estimate(&self, workload: &Identity, own: i64, demand: &Demand, ahead: &[Promise]) -> Option<i32> {
        let (summary, mut promised) = {
            let state = self.state.lock();
            (state.summary.clone()?, state.assumed.promises(workload, own))
        };
        promised.extend_from_slice(ahead);
        let quotas = self.quotas.find(&workload.namespace);
        Some(capacity::estimate(&summary.free, &Vec::from_iter(quotas.iter().map(|it| &it.0)), &promised, demand))
    }

    /// Counts a workload's new pods against room until the member shows them.
    pub fn assume(&self, workload: &Identity, demand: &Arc<Demand>, before: i64, after: i64) {
        let mut state = self.state.lock();
        // The sum must learn of the first deadline, and of room that is given back.
        if state.assumed.is_empty() && after > before || after < before {
            self.stale.notify_one();
        }
        state.assumed.place(workload, demand, before, after, clock::now());
    }

    pub fn end_assumption(&self, workload: &Identity) {
        if self.state.lock().assumed.end(workload) {
            self.stale.notify_one();
        }
    }

    /// The workloads with a pod that has been unschedulable for `threshold`.
    pub fn overdue_workloads(&self, threshold: Duration) -> Vec<Identity> {
        let mut workloads = self.pods.indexed(|workload| Some(workload.clone()));
        workloads.retain(|workload| !self.overdue(workload, threshold).is_empty());
        workloads
    }

    /// How many replicas of a workload's `share` have been unschedulable for `threshold`.
    pub fn stranded(&self, workload: &Identity, share: i32, threshold: Duration) -> i32 {
        let overdue = self.overdue(workload, threshold);
        if overdue.is_empty() || !self.pods.is_current() {
            return 0;
        }
        let keys = self.pods.keys(&workload.namespace);
        capacity::stranded(&Vec::from_iter(&overdue), &Vec::from_iter(keys.iter().map(|key| &*key.name)), share)
    }

    pub fn failure(&self) -> Option<String> {
        self.nodes.failure().or_else(|| self.pods.failure())
    }

    pub fn retry_now(&self) {
        self.nodes.retry_now();
        self.pods.retry_now();
        self.quotas.retry_now();
    }

    fn overdue(&self, workload: &Identity, threshold: Duration) -> Vec<StuckPod> {
        let (now, pods) = (clock::now(), self.pods.find(workload));
        let is_overdue =
            |pod: &&StuckPod| u64::try_from(now.seconds_since(pod.since)).is_ok_and(|it| it >= threshold.as_secs());
        pods.iter().filter_map(|pod| pod.1.as_deref()).filter(is_overdue).cloned().collect()
    }
}

impl State {
    fn publish(&mut self, summary: Arc<Summary>, arrivals: &[Key]) {
        (self.summary, self.is_news) = (Some(summary), true);
        self.assumed.settle(arrivals.iter().map(|key| (&*key.namespace, &*key.name)), clock::now());
    }
}

/// Most changes to nodes and pods, such as heartbeats, change none of their facts.
fn store<T: Stored + PartialEq>(stale: Arc<Notify>, created: impl Fn(&Key) + Send + Sync + 'static) -> Arc<Store<T>> {
    Store::new(move |change: Change<T>| {
        if change.old.is_none() {
            created(change.key);
        }
        if change.old != change.new {
            stale.notify_one();
        }
    })
}

fn summarize(nodes: &[Arc<Node>], pods: &[Arc<Pod>], models: &[ResourceModel]) -> Summary {
    let nodes: Vec<&NodeFacts> = nodes.iter().map(|node| &node.0).collect();
    let pods: Vec<&PodFacts> = pods.iter().map(|pod| &pod.0).collect();
    capacity::summarize(&nodes, &pods, models)
}
