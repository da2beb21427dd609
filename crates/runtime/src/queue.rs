//! A work queue of keys, with priorities, delays and backoff. A key is never worked on twice at once.

mod meters;
mod schedule;

use std::{fmt::Display, hash::Hash, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    task::JoinSet,
    time::{Instant, sleep_until},
};
use tracing::{Instrument, field};

pub use self::schedule::Priority;
use self::{meters::Meters, schedule::Schedule};
use crate::{ApiError, Task, store::revision};

/// Boxed, so that the loop around it is compiled once for each type of key.
type Reconcile<K> = Box<dyn Fn(K, Priority) -> BoxFuture<'static, Result<()>> + Send>;

pub struct Queue<K> {
    name: &'static str,
    schedule: Mutex<Schedule<K>>,
    changed: Notify,
    cluster: Option<String>,
    meters: Meters,
}

impl<K> Drop for Queue<K> {
    fn drop(&mut self) {
        self.meters.depth.dec_by(self.schedule.get_mut().depth() as i64);
    }
}

impl<K: Clone + Ord + Hash + Display + Send + Sync + 'static> Queue<K> {
    /// `name` is for logs, spans and metrics.
    pub fn new(name: &'static str) -> Arc<Self> {
        Self::with(name, None)
    }

    /// A queue whose work is all on one cluster, which its spans name.
    pub fn for_cluster(name: &'static str, cluster: &str) -> Arc<Self> {
        Self::with(name, Some(cluster.into()))
    }

    fn with(name: &'static str, cluster: Option<String>) -> Arc<Self> {
        Arc::new(Self { name, schedule: Mutex::default(), changed: Notify::new(), cluster, meters: Meters::of(name) })
    }

    pub fn add(&self, key: K, priority: Priority) {
        self.add_for(key, priority, 0);
    }

    /// As [`Self::add`], unless the key's running pass turns out to be what [wrote](Self::wrote) this revision.
    pub fn add_for(&self, key: K, priority: Priority, revision: u64) {
        if self.edit(|schedule| schedule.add_for(key, priority, revision)) {
            self.changed.notify_one();
        }
    }

    /// Says that the key's running pass has made a write and has taken the answer into account, so needs no sequel.
    pub fn wrote(&self, key: &K, resource_version: &str) {
        self.edit(|schedule| schedule.wrote(key, revision(resource_version)));
    }

    /// Of several delays for one key only the first to end is kept, so a pass must ask again for what it needs.
    pub fn add_after(&self, key: K, priority: Priority, delay: Duration) {
        let due = Instant::now() + delay;
        let first = self.edit(|schedule| {
            schedule.add_at(key, priority, due);
            schedule.next_timer()
        });
        if first == Some(due) {
            self.changed.notify_one();
        }
    }

    /// Forgets all backoff, for when the cause of the failures has gone.
    pub fn retry_now(&self) {
        self.edit(Schedule::retry_now);
        self.changed.notify_one();
    }

    /// Whether the key's last pass failed.
    pub fn is_failing(&self, key: &K) -> bool {
        self.schedule.lock().is_failing(key)
    }

    /// Whether the key has failed more often in a row than a race would explain.
    pub fn is_stuck(&self, key: &K) -> bool {
        self.schedule.lock().is_stuck(key)
    }

    /// Whether any key is waiting, is running, or is to be tried again and is not stuck.
    pub fn is_busy(&self) -> bool {
        self.schedule.lock().is_busy()
    }

    /// When a key that is running was queued.
    pub fn queued_at(&self, key: &K) -> Option<std::time::Instant> {
        self.schedule.lock().origin(key).map(|origin| origin.since.into_std())
    }

    /// How many keys are waiting for a worker, those of idle priority aside.
    pub fn backlog(&self) -> usize {
        self.schedule.lock().backlog()
    }

    /// How many fresh keys are waiting or running.
    pub fn fresh(&self) -> usize {
        self.schedule.lock().fresh()
    }

    /// How many keys are waiting for a worker.
    pub fn depth(&self) -> usize {
        self.schedule.lock().depth()
    }

    /// Calls `reconcile` for up to `workers` keys at once, and again with backoff for one that fails.
    pub fn run<F>(self: &Arc<Self>, workers: usize, reconcile: impl Fn(K, Priority) -> F + Send + 'static) -> Task
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.dispatch(workers, Box::new(move |key, priority| reconcile(key, priority).boxed()))
    }

    fn dispatch(self: &Arc<Self>, workers: usize, reconcile: Reconcile<K>) -> Task {
        let queue = self.clone();
        Task::spawn(async move {
            let mut running = JoinSet::new();
            loop {
                let now = Instant::now();
                while let Some((key, priority)) = queue.edit(|schedule| schedule.next(workers, now)) {
                    running.spawn(queue.clone().work(key.clone(), reconcile(key, priority)));
                }
                let wake = queue.edit(|schedule| schedule.next_timer());
                tokio::select! {
                    () = queue.changed.notified() => {}
                    Some(_) = running.join_next() => {}
                    () = sleep_until(wake.unwrap_or(now)), if wake.is_some() => {}
                }
            }
        })
    }

    async fn work(self: Arc<Self>, key: K, reconcile: BoxFuture<'static, Result<()>>) {
        let (origin, began) = (self.schedule.lock().origin(&key), Instant::now());
        let span = tracing::info_span!(
            "reconcile",
            queue = self.name,
            %key,
            cluster = self.cluster.as_deref(),
            cause = origin.map(|origin| origin.cause.name()),
            otel.status_code = field::Empty,
        );
        origin.into_iter().for_each(|origin| self.meters.waited.observe((began - origin.since).as_secs_f64()));
        let result = AssertUnwindSafe(reconcile).catch_unwind().instrument(span.clone()).await;
        let result = result.unwrap_or_else(|_| Err(anyhow!("the reconcile panicked")));
        self.meters.worked.observe(began.elapsed().as_secs_f64());
        if result.is_err() {
            self.meters.retries.inc();
            span.record("otel.status_code", "error");
        }
        self.finish(key, result);
    }

    fn finish(&self, key: K, result: Result<()>) {
        let failures = self.edit(|schedule| schedule.finish(&key, result.is_ok(), Instant::now()));
        let Err(error) = result else { return };
        // A write that lost a race is routine, and a lasting failure needs no line for every try.
        let raced = error.downcast_ref::<ApiError>().is_some_and(|error| error.is_conflict() || error.is_not_found());
        if failures.is_power_of_two() && (!raced || failures >= 8) {
            tracing::warn!(queue = self.name, cluster = self.cluster, %key, failures, error = format!("{error:#}"), "will try again");
        }
    }

    fn edit<T>(&self, change: impl FnOnce(&mut Schedule<K>) -> T) -> T {
        let mut schedule = self.schedule.lock();
        let (depth, added) = (schedule.depth(), schedule.added);
        schedule.now = Instant::now();
        let answer = change(&mut schedule);
        self.meters.depth.inc_by(schedule.depth() as i64 - depth as i64);
        self.meters.adds.inc_by(schedule.added - added);
        answer
    }
}
