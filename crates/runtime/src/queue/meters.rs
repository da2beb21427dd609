//! The work queue metrics that Kubernetes's controllers have, under their names. Queues of one name share a series.

use std::sync::LazyLock;

use prometheus_client::metrics::{
    counter::Counter,
    family::Family,
    gauge::Gauge,
    histogram::{Histogram, exponential_buckets},
};

use crate::Metrics;

type Name = [(&'static str, &'static str); 1];
type Durations = Family<Name, Histogram, fn() -> Histogram>;

struct Families {
    depth: Family<Name, Gauge>,
    adds: Family<Name, Counter>,
    retries: Family<Name, Counter>,
    waited: Durations,
    worked: Durations,
}

/// They are the process's, so that no queue needs to be handed a registry.
static ALL: LazyLock<Families> = LazyLock::new(|| {
    let durations = || Durations::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 10)));
    let (depth, adds, retries) = Default::default();
    Families { depth, adds, retries, waited: durations(), worked: durations() }
});

impl Metrics {
    /// A registry that shows every queue of the process.
    pub fn with_queues() -> Self {
        let metrics = Self::default();
        metrics.register("workqueue_depth", "Keys waiting for a worker", ALL.depth.clone());
        metrics.register("workqueue_adds", "Keys that were queued", ALL.adds.clone());
        metrics.register("workqueue_retries", "Reconciles that failed, and are tried again", ALL.retries.clone());
        metrics.register("workqueue_queue_duration_seconds", "How long a key waited for a worker", ALL.waited.clone());
        metrics.register("workqueue_work_duration_seconds", "How long a reconcile took", ALL.worked.clone());
        metrics
    }
}

pub(super) struct Meters {
    pub depth: Gauge,
    pub adds: Counter,
    pub retries: Counter,
    pub waited: Histogram,
    pub worked: Histogram,
}

impl Meters {
    pub fn of(queue: &'static str) -> Self {
        let name = [("name", queue)];
        Self {
            depth: ALL.depth.get_or_create(&name).clone(),
            adds: ALL.adds.get_or_create(&name).clone(),
            retries: ALL.retries.get_or_create(&name).clone(),
            waited: ALL.waited.get_or_create(&name).clone(),
            worked: ALL.worked.get_or_create(&name).clone(),
        }
    }
}
