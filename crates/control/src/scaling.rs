//! FederatedHPAs, CronFederatedHPAs and WorkloadRebalancers: their caches and queues.
//!
//! They only write a template's replicas or a binding's `rescheduleTriggeredAt`. The template's pass does the rest.

mod cron;
mod hpa;
mod rebalancer;
mod target;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Result;
use flotilla_api::{
    names::Identity,
    resources::{CRON_FEDERATED_HPA, FEDERATED_HPA, REBALANCER},
};
use flotilla_object::{ObjectExt, Time};
use flotilla_plan::scale::autoscale::History;
use flotilla_runtime::{Change, Client, Key, Priority, Queue, Selection, Store, Stored, Task, clock, watch};
use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    cache::{CachedBinding, CachedCluster, Twins},
    events::Events,
    member::Members,
    metrics::Meters,
    served::Served,
    tenants::Tenants,
};

/// A reconcile may spend seconds waiting for a member.
const HPA_WORKERS: usize = 32;
const WORKERS: usize = 4;
/// The queue's timers do not follow the wall clock, so a long wait is made in parts.
const LONGEST_WAIT: i64 = 60;

pub struct Context {
    pub client: Client,
    pub scaling: Arc<Scaling>,
    pub served: Arc<Served>,
    pub bindings: Arc<Twins<CachedBinding>>,
    pub clusters: Arc<Store<CachedCluster>>,
    pub members: Arc<Members>,
    pub tenants: Arc<Tenants>,
    pub events: Arc<Events>,
    pub meters: Arc<Meters>,
}

pub struct Scaling {
    hpas: Requests,
    crons: Requests,
    rebalancers: Requests,
    /// With the UID of the FederatedHPA, and its target.
    histories: Mutex<BTreeMap<Key, (String, Identity, History)>>,
}

/// The objects of one kind. Each is queued when its spec changes, and after that keeps its own time.
struct Requests {
    store: Arc<Store<Request>>,
    queue: Arc<Queue<Key>>,
}

struct Request(Value);

impl Stored for Request {
    /// What it scales.
    type Index = Identity;

    fn decode(object: Value) -> Result<Self> {
        Value::decode(object).map(Self)
    }

    fn indexes(&self) -> Vec<Identity> {
        vec![self.target()]
    }
}

impl Request {
    fn target(&self) -> Identity {
        let field = |name| self.0.str_at(&["spec", "scaleTargetRef", name]);
        Identity::new(field("apiVersion"), field("kind"), self.0.namespace(), field("name"))
    }
}

impl Requests {
    fn new(name: &'static str) -> Self {
        let queue = Queue::new(name);
        let edits = queue.clone();
        let store = Store::new(move |change: Change<Request>| {
            let [old, new] = [change.old, change.new].map(|it| it.map(|it| (it.0.uid(), it.0.generation())));
            if old != new {
                edits.add(change.key.clone(), Priority::of_change(change.replay));
            }
        });
        Self { store, queue }
    }

    fn get(&self, key: &Key) -> Option<Arc<Request>> {
        self.store.get(key).filter(|request| !request.0.is_terminating())
    }

    fn wake_at(&self, key: &Key, time: Time) {
        let seconds = time.seconds_since(clock::now()).clamp(0, LONGEST_WAIT);
        self.queue.add_after(key.clone(), Priority::Fresh, Duration::from_secs(seconds.unsigned_abs()));
    }
}

impl Scaling {
    pub fn new() -> Self {
        let [hpas, crons, rebalancers] = ["autoscalers", "crons", "rebalancers"].map(Requests::new);
        Self { hpas, crons, rebalancers, histories: Mutex::default() }
    }

    /// Returns when the caches have loaded.
    pub async fn start(cx: &Arc<Context>) -> Vec<Task> {
        let Self { hpas, crons, rebalancers, .. } = &*cx.scaling;
        let kinds = [(&FEDERATED_HPA, hpas), (&CRON_FEDERATED_HPA, crons), (&REBALANCER, rebalancers)];
        let watches = kinds.map(|(kind, of)| watch(cx.client.api(kind, ""), Selection::all(), of.store.clone()));
        for (_, requests) in kinds {
            requests.store.synced().await;
        }
        let [a, b, c] = std::array::from_fn(|_| cx.clone());
        let workers = [
            hpas.queue.run(HPA_WORKERS, move |key, _| hpa::reconcile(a.clone(), key)),
            crons.queue.run(WORKERS, move |key, _| cron::reconcile(b.clone(), key)),
            rebalancers.queue.run(WORKERS, move |key, _| rebalancer::reconcile(c.clone(), key)),
        ];
        watches.into_iter().chain(workers).collect()
    }

    /// Whether a FederatedHPA decides this template's replicas.
    pub fn scales(&self, template: &Identity) -> bool {
        self.hpas.store.has(template)
    }
}
