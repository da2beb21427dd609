//! What members cost while nothing is delivered to them: many small ones, and a few large ones.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use flotilla_runtime::wait;
use tokio::time::{interval, sleep};

use crate::Options;
use crate::fleet::{Fleet, PATIENCE};
use crate::played::{Played, Size};
use crate::report::Report;

/// In seconds. The slowest thing that is done for each member, reading its discovery, comes round once in this time.
const IDLE_WINDOW: usize = 60;
const EVENT_WINDOW: Duration = Duration::from_secs(15);
/// A kubelet with no news still writes its node's status this often.
const HEARTBEAT: Duration = Duration::from_secs(300);
/// Discovery is read again for about this long after a member has connected.
const SETTLING: Duration = Duration::from_secs(7);

pub async fn many(options: &Options, report: &mut Report) -> Result<()> {
    let (count, size) = (options.scaled(100), Size { nodes: 10, pods: 100 });
    let stage = Stage::set(options, "members", count, size, report).await?;
    let window = Duration::from_secs(options.scaled(IDLE_WINDOW).max(10) as u64);
    let (requests, writes) = (stage.played.requests(), stage.fleet.writes().await?);
    stage.cpu("idle CPU a member", sleep(window), report).await?;
    let each = |total: f64| total / count as f64 / window.as_secs_f64() * 60.0;
    report.figure("idle requests to a member", each((stage.played.requests() - requests) as f64), "/min");
    let writes = stage.fleet.writes().await?.since(&writes).total();
    report.figure("idle control-plane writes a member", each(writes), "/min");
    stage.played.check()
}

pub async fn large(options: &Options, report: &mut Report) -> Result<()> {
    let size = Size { nodes: options.scaled(5000), pods: options.scaled(20_000) };
    let stage = Stage::set(options, "large-members", 3, size, report).await?;
    let heartbeats = || repeat(HEARTBEAT.div_f64(size.nodes as f64), |number| stage.played.heartbeat(number));
    stage.cpu("idle CPU a member, each node reporting every 5 minutes", heartbeats(), report).await?;

    let mut pods = size.pods;
    let new_pods = repeat(Duration::from_secs(1), |_| {
        stage.played.add_pod(pods);
        pods += 1;
    });
    let both = async { tokio::join!(heartbeats(), new_pods).0 };
    stage.cpu("CPU a member, with a new pod every second too", both, report).await?;
    stage.shows("cluster_pod_allocated_number", pods).await?;
    stage.memory("memory a member after that", stage.fleet.serve.memory()?, report);
    stage.memory("peak memory a member", stage.fleet.serve.peak_memory()?, report);
    stage.played.check()
}

/// A control plane whose members are all played, and Ready.
pub struct Stage {
    // The fleet stops first, or it would log that its members have gone.
    pub fleet: Fleet,
    pub played: Played,
    count: usize,
    /// The memory before they joined.
    empty: f64,
}

impl Stage {
    pub async fn set(options: &Options, name: &str, count: usize, size: Size, report: &Report) -> Result<Self> {
        let Size { nodes, pods } = size;
        report.section(&format!("{name}: {count} of {nodes} nodes and {pods} pods, all played by this process"));
        let fleet = Fleet::start(&options.binary, 0).await?;
        let mut played = Played::new(&fleet.plane, size).await?;
        let (empty, cpu, started) = (fleet.serve.memory()?, fleet.serve.cpu()?, Instant::now());
        for _ in 0..count {
            played.add(&fleet).await?;
        }
        let stage = Self { fleet, played, count, empty };
        stage.shows("cluster_ready_state", 1).await?;
        report.figure("all Ready", started.elapsed().as_secs_f64(), "s");
        stage.shows("cluster_ready_node_number", nodes).await?;
        stage.shows("cluster_pod_allocated_number", pods).await?;

        // The idle CPU is what is to be measured, so only the writes need to have stopped.
        tokio::join!(stage.fleet.rest_within(PATIENCE), sleep(SETTLING)).0?;
        let cpu = (stage.fleet.serve.cpu()? - cpu).as_secs_f64();
        report.figure("CPU a member until then", cpu * 1000.0 / count as f64, "ms");
        report.figure("memory before", empty, "MiB");
        stage.memory("memory a member", stage.fleet.serve.memory()?, report);
        Ok(stage)
    }

    /// Waits until a gauge has this value for every member.
    async fn shows(&self, gauge: &str, each: usize) -> Result<()> {
        let has_it = async || {
            let sum = self.fleet.serve.metric(gauge).await?.unwrap_or_default();
            ensure!(sum == (each * self.count) as f64, "its sum is {sum}");
            Ok(())
        };
        // The page of metrics grows with the members, and `serve` is charged for it.
        let seldom = async || tokio::join!(has_it(), sleep(Duration::from_millis(self.count as u64 * 3))).0;
        wait::until(&format!("{gauge} to be {each}"), PATIENCE, seldom).await
    }

    fn memory(&self, what: &str, total: f64, report: &Report) {
        report.figure(what, (total - self.empty) / self.count as f64, "MiB");
    }

    /// All that the process takes during `window` is charged to the members.
    async fn cpu(&self, what: &str, window: impl Future<Output = ()>, report: &Report) -> Result<()> {
        let (before, started) = (self.fleet.serve.cpu()?, Instant::now());
        window.await;
        let share = (self.fleet.serve.cpu()? - before).div_duration_f64(started.elapsed());
        report.figure(what, share * 1000.0 / self.count as f64, "ms/s");
        Ok(())
    }
}

/// Calls `act` with 0, 1, 2 and so on, for one window.
async fn repeat(period: Duration, mut act: impl FnMut(usize)) {
    let acting = async {
        let mut ticks = interval(period);
        for number in 0.. {
            ticks.tick().await;
            act(number);
        }
    };
    let _ = tokio::time::timeout(EVENT_WINDOW, acting).await;
}
