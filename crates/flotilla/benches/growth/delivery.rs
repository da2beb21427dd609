//! One load on three subjects: the floor, Flotilla, or any other control plane that speaks Karmada's API.
//!
//! The floor has no control plane. The benchmark writes each template and its copies itself, which is the least that
//! any control plane could cause. Nothing here reads what only Flotilla offers, so all are measured alike.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use flotilla_object::ObjectExt;
use flotilla_runtime::{Client, Deletion, builtin};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::Options;
use crate::arrivals::Arrivals;
use crate::fleet::{self, Fleet};
use crate::load::{self, Counts, LONGEST_UNREST};
use crate::manifests::{self, DEPLOYMENTS, NAMESPACE};
use crate::mimic;
use crate::process::Process;
use crate::report::Report;

const GLANCE: Duration = Duration::from_secs(1);
/// What the leases and probes of several controllers can come to between two glances.
const IDLE_REVISIONS: u64 = 5;
/// So long a lull is taken for the end.
const LULL: Duration = Duration::from_secs(6);

#[derive(Args)]
#[command(next_help_heading = "Another control plane, for the scenario `delivery`")]
pub struct Other {
    /// Measure the control plane of this kubeconfig, and start none; Cargo reads a relative path from crates/flotilla
    #[arg(long, value_name = "PATH", requires_all = ["own_pids", "store_pids"])]
    pub kubeconfig: Option<PathBuf>,
    /// The control plane's context
    #[arg(long, value_name = "NAME", default_value = "karmada-apiserver", requires = "kubeconfig")]
    context: String,
    /// The members' contexts, which must also be the names of their Clusters
    #[arg(long, value_name = "NAMES", value_delimiter = ',', requires = "kubeconfig")]
    #[arg(default_value = "member1,member2,member3")]
    members: Vec<String>,
    /// The control plane's own processes
    #[arg(long, value_name = "PIDS", value_delimiter = ',', requires = "kubeconfig")]
    own_pids: Vec<i32>,
    /// Its kube-apiserver, etcd and kube-controller-manager
    #[arg(long, value_name = "PIDS", value_delimiter = ',', requires = "kubeconfig")]
    store_pids: Vec<i32>,
}

struct Subject {
    /// The API server that takes the templates.
    front: Client,
    members: Vec<Client>,
    /// The floor has none.
    plane: Option<Plane>,
}

struct Plane {
    clusters: Vec<String>,
    own: Vec<Process>,
    store: Vec<Process>,
}

/// What the limits are set on.
#[derive(Default)]
struct Outcome {
    delivered: f64,
    quiet: f64,
    /// In seconds, for all objects.
    own_cpu: f64,
    memory: f64,
    writes: f64,
    /// In etcd, for each object.
    bytes: f64,
}

pub async fn run(options: &Options, report: &mut Report) -> Result<()> {
    let count = options.scaled(1000);
    if options.other.kubeconfig.is_some() {
        report.section(&format!("delivery: {count} Deployments to {}", options.other.members.join(", ")));
        return other(&options.other, count, report).await;
    }
    let (mut rounds, mut mimicked) = (Vec::new(), Vec::new());
    for _ in 0..options.rounds {
        report.section(&format!("delivery: {count} Deployments to 3 members, at the floor"));
        let floor = floor(options, count, report).await?.delivered;
        report.section(&format!("delivery: {count} Deployments to 3 members, with the API's writes alone"));
        let alone = mimic::delivery(options, count).await?;
        report.figure("all delivered", alone, "s");
        mimicked.push(alone / floor);
        report.section(&format!("delivery: {count} Deployments to 3 members, by Flotilla"));
        rounds.push((flotilla(options, count, report).await?, floor));
    }

    report.section(&format!("delivery: the medians of {} rounds", options.rounds));
    let middle = |mut values: Vec<f64>| {
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    };
    let median = |read: fn(&Outcome, f64) -> f64| middle(rounds.iter().map(|(it, floor)| read(it, *floor)).collect());
    report.figure("the API's writes alone, against the floor", middle(mimicked), "times");
    report.at_most("all delivered, against the floor", median(|it, floor| it.delivered / floor), "times", 1.8);
    report.at_most("writes stop, against the floor's delivery", median(|it, floor| it.quiet / floor), "times", 3.0);
    report.at_most("control-plane writes an object", median(|it, _| (it.writes * 10.0).round() / 10.0), "", 10.0);
    report.at_most("own CPU, against the floor's time", median(|it, floor| it.own_cpu / floor), "times", 0.5);
    report.at_most("own memory, after", median(|it, _| it.memory), "MiB", 60.0);
    report.at_most("bytes in etcd an object", median(|it, _| it.bytes), "", 14_500.0);
    Ok(())
}

/// The control plane's API server takes the templates, so it has the same settings as under Flotilla.
async fn floor(options: &Options, count: usize, report: &Report) -> Result<Outcome> {
    let fleet = Fleet::start(&options.binary, 3).await?;
    fleet.serve.signal(Signal::KILL)?;
    Subject { front: fleet.plane.clone(), members: fleet.members.clone(), plane: None }.measure(count, report).await
}

async fn flotilla(options: &Options, count: usize, report: &Report) -> Result<Outcome> {
    let fleet = Fleet::start(&options.binary, 3).await?;
    let plane = Plane { clusters: fleet.names.clone(), own: vec![fleet.serve.process], store: fleet.store()? };
    let subject = Subject { front: fleet.plane.clone(), members: fleet.members.clone(), plane: Some(plane) };
    let empty = Counts(fleet.stored_bytes().await?);
    let outcome = subject.measure(count, report).await?;
    let stored = Counts(fleet.stored_bytes().await?).since(&empty);
    let bytes = stored.total() / count as f64;
    report.figure("bytes in etcd an object", bytes, "");
    report.detail(&stored.by_resource(count as f64));
    Ok(Outcome { bytes, ..outcome })
}

async fn other(other: &Other, count: usize, report: &Report) -> Result<()> {
    let processes = |pids: &[i32]| Vec::from_iter(pids.iter().map(|&pid| Process { pid }));
    let plane =
        Plane { clusters: other.members.clone(), own: processes(&other.own_pids), store: processes(&other.store_pids) };
    // A wrong process id is to show before anything is written.
    plane.cpu()?;
    let connect = async |context| Client::connect(other.kubeconfig.as_deref(), Some(context)).await;
    let (front, mut members) = (connect(&other.context).await?, Vec::new());
    for name in &other.members {
        members.push(connect(name).await?);
    }

    let namespaces = front.api(&builtin::NAMESPACE, "");
    let created = namespaces.create::<Value>(&json!({"metadata": {"name": NAMESPACE}})).await;
    let created = created.with_context(|| format!("cannot create the namespace {NAMESPACE}"))?;
    let measured = async {
        fleet::await_namespace(&members).await?;
        Subject { front, members, plane: Some(plane) }.measure(count, report).await
    };
    let measured = measured.await;
    let deleted = namespaces.delete(NAMESPACE, Deletion::of(created.uid())).await;
    measured.map(drop).and(deleted.map(drop).with_context(|| format!("cannot delete the namespace {NAMESPACE}")))
}

impl Subject {
    async fn measure(&self, count: usize, report: &Report) -> Result<Outcome> {
        let (arrivals, deployment) =
            (Arrivals::of(&self.members, DEPLOYMENTS, ""), manifests::deployment(&Value::Null));
        let mut targets = vec![self.front.clone()];
        match &self.plane {
            Some(plane) => {
                let selector = json!({"apiVersion": "apps/v1", "kind": "Deployment"});
                load::create(&targets, &[&manifests::policy(&selector, &plane.clusters, false)], 0..1).await?;
            }
            None => targets.extend_from_slice(&self.members),
        }
        // Number 0 starts the watches, and is not counted.
        load::create(&targets, &[&deployment], 0..1).await?;
        arrivals.created(1).await?;
        self.last_write().await?;

        let writes = Counts::writes(&self.front).await?;
        let before = self.plane.as_ref().map(|plane| anyhow::Ok((plane, plane.cpu()?, plane.memory()?))).transpose()?;
        let started = Instant::now();
        load::create(&targets, &[&deployment], 1..count + 1).await?;
        arrivals.created(count + 1).await?;
        let delivered = started.elapsed().as_secs_f64();
        report.figure("all delivered", delivered, "s");

        let mut outcome = Outcome { delivered, quiet: delivered, ..Outcome::default() };
        if let Some((plane, cpu, memory)) = before {
            outcome.quiet = (self.last_write().await? - started).as_secs_f64();
            report.figure("status is back, and writes stop", outcome.quiet, "s");
            let now = plane.cpu()?;
            let [own, store] = [0, 1].map(|part| (now[part] - cpu[part]).as_secs_f64());
            (outcome.own_cpu, outcome.memory) = (own, plane.memory()?);
            for (whose, cpu) in [("own processes", own), ("its API server, etcd and controller manager", store)] {
                report.figure(&format!("CPU an object, {whose}"), cpu * 1000.0 / count as f64, "ms");
            }
            report.figure("memory of own processes, before", memory, "MiB");
            report.figure("memory of own processes, after", outcome.memory, "MiB");
        }
        let writes = Counts::writes(&self.front).await?.since(&writes);
        outcome.writes = writes.total() / count as f64;
        report.figure("control-plane writes an object", outcome.writes, "");
        report.detail(&writes.by_resource(count as f64));
        report.figure("one update, median", load::update(&targets, &deployment, &arrivals, count).await?, "ms");
        Ok(outcome)
    }

    /// Waits for a lull, and gives the time at which it began.
    async fn last_write(&self) -> Result<Instant> {
        let began = Instant::now();
        let (mut last, mut before) = (began, load::revision(&self.front).await?);
        while last.elapsed() < LULL {
            ensure!(began.elapsed() < LONGEST_UNREST, "the control plane does not come to rest");
            sleep(GLANCE).await;
            let now = load::revision(&self.front).await?;
            if now > before + IDLE_REVISIONS {
                last = Instant::now();
            }
            before = now;
        }
        Ok(last)
    }
}

impl Plane {
    /// That of its own processes, and that of its store.
    fn cpu(&self) -> Result<[Duration; 2]> {
        let sum = |processes: &[Process]| processes.iter().map(Process::cpu).sum::<Result<Duration>>();
        Ok([sum(&self.own)?, sum(&self.store)?])
    }

    fn memory(&self) -> Result<f64> {
        self.own.iter().map(Process::memory).sum()
    }
}
