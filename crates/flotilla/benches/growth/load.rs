//! Putting load on a fleet, and measuring it until the control plane has come to rest.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use flotilla_object::ObjectExt;
use flotilla_runtime::Client;
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use serde_json::Value;
use tokio::time::sleep;

use crate::arrivals::Arrivals;
use crate::fleet::Fleet;
use crate::manifests::Series;
use crate::report::Report;
use crate::serve::series;

pub const WRITERS: usize = 8;
const GLANCE: Duration = Duration::from_millis(250);
/// What leases and probes can come to between two glances.
const IDLE_REVISIONS: u64 = 2;
const IDLE_CPU: Duration = Duration::from_millis(30);
/// So long a lull is taken for the end.
const LULL: Duration = Duration::from_secs(3);
pub const LONGEST_UNREST: Duration = Duration::from_secs(3600);
const UPDATES: usize = 21;
/// Lets an update's status come back, so that the next is measured alone.
const BETWEEN_UPDATES: Duration = Duration::from_millis(300);

/// When the control plane last stored more than heartbeats, and when `serve` last did anything.
pub struct Rest {
    pub last_write: Instant,
    pub last_work: Instant,
}

/// Write requests, or stored bytes, by resource.
pub struct Counts(pub BTreeMap<String, f64>);

/// What a burst of new objects cost.
pub struct Burst {
    objects: f64,
    pub delivered: Duration,
    pub quiet: Duration,
    pub cpu: Duration,
    pub writes: Counts,
}

impl Fleet {
    /// For each number, creates one object of each series, in their order.
    pub async fn create(&self, all: &[&Series], numbers: Range<usize>) -> Result<()> {
        create(std::slice::from_ref(&self.plane), all, numbers).await
    }

    /// Creates objects, and follows them to the members and their status back. All lower numbers must have arrived.
    pub async fn burst(&self, all: &[&Series], numbers: Range<usize>, arrivals: &[&Arrivals]) -> Result<Burst> {
        let (writes, cpu, started) = (self.writes().await?, self.serve.cpu()?, Instant::now());
        self.create(all, numbers.clone()).await?;
        for arrivals in arrivals {
            arrivals.created(numbers.end).await?;
        }
        let delivered = started.elapsed();
        let quiet = self.rest().await?.last_write - started;
        let (cpu, writes) = (self.serve.cpu()? - cpu, self.writes().await?.since(&writes));
        Ok(Burst { objects: numbers.len() as f64, delivered, quiet, cpu, writes })
    }

    /// Waits until nothing is written, `serve` is idle and its queues are empty.
    pub async fn rest(&self) -> Result<Rest> {
        self.rest_within(IDLE_CPU).await
    }

    /// As [`Self::rest`], where `serve` may take `idle_cpu` between two glances.
    pub async fn rest_within(&self, idle_cpu: Duration) -> Result<Rest> {
        let began = Instant::now();
        let mut rest = Rest { last_write: began, last_work: began };
        let mut before = (revision(&self.plane).await?, self.serve.cpu()?);
        // The queues have no depth until the caches have loaded.
        while rest.last_work.elapsed() < LULL || self.serve.metric("workqueue_depth").await? != Some(0.0) {
            ensure!(began.elapsed() < LONGEST_UNREST, "the control plane does not come to rest");
            sleep(GLANCE).await;
            let now = (revision(&self.plane).await?, self.serve.cpu()?);
            if now.0 > before.0 + IDLE_REVISIONS {
                (rest.last_write, rest.last_work) = (Instant::now(), Instant::now());
            } else if now.1 > before.1 + idle_cpu {
                rest.last_work = Instant::now();
            }
            before = now;
        }
        Ok(rest)
    }

    pub async fn writes(&self) -> Result<Counts> {
        Counts::writes(&self.plane).await
    }
}

/// For each number, creates one object of each series on each of `servers`, in their order.
pub async fn create(servers: &[Client], all: &[&Series], numbers: Range<usize>) -> Result<()> {
    let create = async |number| {
        for Series { path, body } in all {
            for server in servers {
                server.send(Method::POST, path, "application/json", body.fill(&[number, 0])).await?;
            }
        }
        Ok(())
    };
    stream::iter(numbers).map(create).buffer_unordered(WRITERS).try_collect().await
}

/// Gives one of `count` Deployments after another a new image on each of `servers`. The result is the median of the
/// milliseconds until the last member has it.
pub async fn update(servers: &[Client], deployment: &Series, arrivals: &Arrivals, count: usize) -> Result<f64> {
    let mut times = Vec::new();
    for tag in 1..=UPDATES {
        let (arrival, started) = (arrivals.next_update(), Instant::now());
        for server in servers {
            edit(server, deployment, tag % count, tag).await?;
        }
        arrival.await?;
        times.push(started.elapsed());
        sleep(BETWEEN_UPDATES).await;
    }
    times.sort();
    Ok(times[UPDATES / 2].as_secs_f64() * 1000.0)
}

/// Gives a Deployment the image with this tag.
pub async fn edit(server: &Client, deployment: &Series, number: usize, tag: usize) -> Result<()> {
    let (path, patch) = (format!("{}/app-{number}", deployment.path), deployment.body.fill(&[number, tag]));
    Ok(server.send(Method::PATCH, &path, "application/merge-patch+json", patch).await.map(drop)?)
}

/// etcd's revision counts every write, and an empty list tells it far more cheaply than the metrics would.
pub async fn revision(server: &Client) -> Result<u64> {
    let list: Value = server.get_json("/api/v1/namespaces/default/limitranges?limit=1").await?;
    Ok(list.resource_version().parse()?)
}

impl Counts {
    /// The write requests that an API server has counted, leases and access reviews aside.
    pub async fn writes(server: &Client) -> Result<Self> {
        let (page, mut writes) = (server.get("/metrics", "text/plain").await?, BTreeMap::new());
        for (labels, count) in series(str::from_utf8(&page)?, "apiserver_request_total") {
            let label = |name| labels.split(',').find_map(|pair| pair.strip_prefix(name)).unwrap_or_default();
            let [verb, resource, dry_run] = ["verb=", "resource=", "dry_run="].map(|it| label(it).trim_matches('"'));
            let is_write = ["POST", "PUT", "PATCH", "APPLY", "DELETE"].contains(&verb) && dry_run.is_empty();
            if is_write && !matches!(resource, "" | "leases") && !resource.ends_with("reviews") {
                *writes.entry(resource.to_owned()).or_default() += count;
            }
        }
        Ok(Self(writes))
    }

    pub fn since(mut self, earlier: &Self) -> Self {
        self.0.iter_mut().for_each(|(resource, count)| *count -= earlier.0.get(resource).unwrap_or(&0.0));
        self.0.retain(|_, count| *count > 0.0);
        self
    }

    pub fn total(&self) -> f64 {
        self.0.values().fold(0.0, |sum, count| sum + count)
    }

    pub fn by_resource(&self, divisor: f64) -> String {
        Vec::from_iter(self.0.iter().map(|(resource, count)| format!("{resource} {:.2}", count / divisor))).join(", ")
    }
}

impl Burst {
    /// Milliseconds an object.
    pub fn each(&self, time: Duration) -> f64 {
        time.as_secs_f64() * 1000.0 / self.objects
    }

    /// `unit` is what was counted, such as `an object`.
    pub fn tell(&self, report: &mut Report, unit: &str, most_writes: Option<f64>) {
        report.figure("all delivered", self.delivered.as_secs_f64(), "s");
        report.figure("status is back, and writes stop", self.quiet.as_secs_f64(), "s");
        let (what, writes) = (format!("control-plane writes {unit}"), self.writes.total() / self.objects);
        match most_writes {
            Some(limit) => report.at_most(&what, writes, "", limit),
            None => report.figure(&what, writes, ""),
        }
        report.detail(&self.writes.by_resource(self.objects));
        report.figure(&format!("CPU {unit}"), self.each(self.cpu), "ms");
    }
}
