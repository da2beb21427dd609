//! The commands and their output. What they do lives in the crates below; this one parses and prints.
//!
//! Results go to standard output, and progress and errors to standard error.

mod addons;
mod backup;
mod certs;
pub mod command_line;
mod deinit;
mod demo;
mod diff;
mod doctor;
mod down;
pub mod duration;
mod host;
mod hunks;
mod image;
mod init;
mod interpret;
mod join;
mod location;
mod maintenance;
mod migrate;
mod nodes;
mod object;
pub mod operator;
mod output;
mod plan;
mod plane;
mod pod_task;
pub mod pull;
mod restore;
mod rollout;
mod status;
mod sync;
mod terminal;
mod ui;
mod unjoin;
mod up;
mod verbs;
mod why;

use std::process::ExitCode;

use anyhow::Result;

pub use self::terminal::{harmless, report_error, say, table};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    Demo(demo::Args),
    Up(up::Args),
    Down(down::Args),
    Init(init::Args),
    Deinit(deinit::Args),
    Backup(backup::Args),
    Restore(restore::Args),
    Addons(addons::Args),
    Migrate(migrate::Args),
    Join(join::Args),
    Unjoin(unjoin::Args),
    #[command(flatten)]
    Pull(pull::Command),
    Status(status::Args),
    Ui(ui::Args),
    Why(why::Args),
    Plan(plan::Args),
    Diff(diff::Args),
    Sync(sync::Args),
    Drain(maintenance::drain::Args),
    Rebalance(maintenance::rebalance::Args),
    Rollout(rollout::Args),
    #[command(flatten)]
    Verb(verbs::Verb),
    Certs(certs::Args),
    Doctor(doctor::Args),
    Interpret(interpret::Args),
    Image(image::Args),
    /// Print Flotilla's version
    #[command(after_help = "Example:\n  flotilla version")]
    Version,
    #[command(hide = true)]
    SimulateNodes(nodes::Args),
    #[command(hide = true, subcommand)]
    PodTask(PodTask),
}

/// Do one task inside a pod of a control plane
#[derive(Debug, clap::Subcommand)]
pub enum PodTask {
    #[command(flatten)]
    Backup(backup::tasks::Task),
    #[command(flatten)]
    Install(pod_task::Task),
}

impl Command {
    pub async fn run(self) -> Result<ExitCode> {
        let done = match self {
            Self::Plan(args) => return Ok(as_kubectl_diff(plan::run(args).await)),
            Self::Diff(args) => return Ok(as_kubectl_diff(diff::run(args).await)),
            Self::Migrate(args) => return migrate::run(args).await,
            Self::Verb(verb) => return verb.run().await,
            Self::Status(args) => status::run(args).await,
            Self::Ui(args) => ui::run(args).await,
            Self::Sync(args) => sync::run(args).await,
            Self::Drain(args) => maintenance::drain::run(args).await,
            Self::Rebalance(args) => maintenance::rebalance::run(args).await,
            Self::Rollout(args) => rollout::run(args).await,
            Self::Pull(command) => pull::run(command).await,
            Self::Demo(args) => demo::run(args).await,
            Self::Up(args) => up::run(args).await,
            Self::Down(args) => down::run(args).await,
            Self::Init(args) => init::run(args).await,
            Self::Deinit(args) => deinit::run(args).await,
            Self::Backup(args) => backup::run(args).await,
            Self::Restore(args) => restore::run(args).await,
            Self::Addons(args) => addons::run(args).await,
            Self::Join(args) => join::run(args).await,
            Self::Why(args) => why::run(args).await,
            Self::Unjoin(args) => unjoin::run(args).await,
            Self::Certs(args) => certs::run(args).await,
            Self::Doctor(args) => doctor::run(args).await,
            Self::Interpret(args) => interpret::run(args),
            Self::Image(args) => image::run(args),
            Self::SimulateNodes(args) => nodes::run(args).await,
            Self::PodTask(PodTask::Backup(task)) => backup::tasks::run(task).await,
            Self::PodTask(PodTask::Install(task)) => pod_task::run(task).await,
            Self::Version => {
                say(concat!("flotilla ", env!("CARGO_PKG_VERSION")));
                Ok(())
            }
        };
        done.map(|()| ExitCode::SUCCESS)
    }
}

/// 1 tells of a difference, and 2 of an error.
fn as_kubectl_diff(differs: Result<bool>) -> ExitCode {
    differs.map(|differs| ExitCode::from(u8::from(differs))).unwrap_or_else(|error| {
        report_error(&error);
        ExitCode::from(2)
    })
}
