//! How the time and memory of `flotilla serve` grow with objects, policies and members. It needs Linux.

mod arrivals;
mod copies;
mod delivery;
mod deployments;
mod etcd;
mod fleet;
mod load;
mod manifests;
mod members;
mod mimic;
mod played;
mod policies;
mod process;
mod report;
mod restart;
mod rollout;
mod scheduler;
mod secrets;
mod serve;
mod soak;
mod stencil;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use flotilla_runtime::shutdown;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::report::Report;

/// Measure Flotilla on real API servers, and fail if a figure misses its limit
#[derive(Parser)]
#[command(name = "growth", bin_name = "cargo bench --")]
struct Options {
    /// What to measure [default: everything]
    scenarios: Vec<Scenario>,
    /// Shrink the counts, to try the benchmark out; the limits are meant for 100
    #[arg(long, value_name = "PERCENT", default_value_t = 100, value_parser = clap::value_parser!(u8).range(1..=100))]
    scale: u8,
    /// How often the scenario `delivery` is run, for its medians
    #[arg(long, value_name = "COUNT", default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// The flotilla program to measure; Cargo reads a relative path from crates/flotilla
    #[arg(long, value_name = "PATH", default_value = env!("CARGO_BIN_EXE_flotilla"), hide_default_value = true)]
    binary: PathBuf,
    /// `cargo bench` passes this, and `cargo test --all-targets` does not.
    #[arg(long, hide = true)]
    bench: bool,
    #[command(flatten)]
    other: delivery::Other,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Scenario {
    /// 1,000 Deployments to 3 members: the floor, the writes that the API calls for, and then Flotilla
    Delivery,
    /// 5,000 and then 50,000 Deployments to 3 members
    Deployments,
    /// 10,000 Deployments; then a restart, a killed leader and a stopped one
    Restart,
    /// 5,000 Deployments, each with a policy and a ConfigMap of its own
    Policies,
    /// One edit among 100 and then 1,000 Deployments, under a RolloutPolicy
    Rollout,
    /// 100 played members
    Members,
    /// 100 Deployments on each of 100 and then 1,000 played members
    Copies,
    /// 3 played members of 5,000 nodes and 20,000 pods
    LargeMembers,
    /// 50,000 Secrets that no policy selects
    Secrets,
    /// The pure scheduler of this build, whatever --binary says
    Scheduler,
    /// An hour of edits, with templates and played members that come and go
    Soak,
}

impl Options {
    fn wants(&self, scenario: Scenario) -> bool {
        self.scenarios.is_empty() || self.scenarios.contains(&scenario)
    }

    fn scaled(&self, count: usize) -> usize {
        (count * usize::from(self.scale)).div_ceil(100)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    run(Options::parse()).await.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}

async fn run(mut options: Options) -> Result<ExitCode> {
    if !options.bench {
        println!("The benchmark runs only under `cargo bench`, or with --bench.");
        return Ok(ExitCode::SUCCESS);
    }
    let is_alone = options.scenarios == [Scenario::Delivery];
    ensure!(
        options.other.kubeconfig.is_none() || is_alone,
        "with --kubeconfig, name the scenario delivery and no other"
    );
    let binary = &options.binary;
    options.binary = binary.canonicalize().with_context(|| format!("cannot find --binary {}", binary.display()))?;
    // Played members take more connections than the usual soft limit allows.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;

    let mut report = Report::start(&options);
    shutdown::on_signal()?.run_until_cancelled(measure(&options, &mut report)).await.context("interrupted")??;
    Ok(report.finish())
}

async fn measure(options: &Options, report: &mut Report) -> Result<()> {
    if options.wants(Scenario::Delivery) {
        delivery::run(options, report).await?;
    }
    if options.wants(Scenario::Deployments) {
        deployments::run(options, report).await?;
    }
    if options.wants(Scenario::Restart) {
        restart::run(options, report).await?;
    }
    if options.wants(Scenario::Policies) {
        policies::run(options, report).await?;
    }
    if options.wants(Scenario::Rollout) {
        rollout::run(options, report).await?;
    }
    if options.wants(Scenario::Members) {
        members::many(options, report).await?;
    }
    if options.wants(Scenario::Copies) {
        copies::run(options, report).await?;
    }
    if options.wants(Scenario::LargeMembers) {
        members::large(options, report).await?;
    }
    if options.wants(Scenario::Secrets) {
        secrets::run(options, report).await?;
    }
    if options.wants(Scenario::Scheduler) {
        scheduler::run(report)?;
    }
    if options.wants(Scenario::Soak) {
        soak::run(options, report).await?;
    }
    Ok(())
}
