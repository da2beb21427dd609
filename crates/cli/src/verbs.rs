//! The commands that karmadactl shares with kubectl, for the control plane and, through its proxy, the members.

mod apply;
mod catalog;
mod describe;
pub mod events;
mod exec;
mod get;
mod kubectl;
mod logs;
pub mod manifests;
mod pause;
pub mod pods;
mod promote;
mod refusal;
mod resume;
pub mod scope;
mod search;
pub mod taint;
mod top;
mod wanted;

use std::process::ExitCode;

use anyhow::Result;

use crate::terminal::{ReaderGone, report_error};

/// Not the controllers' name, whose writes admission lets by unseen.
pub const FIELD_MANAGER: &str = "flotilla-cli";

#[derive(Debug, clap::Subcommand)]
pub enum Verb {
    Get(get::Args),
    Describe(describe::Args),
    Top(top::Args),
    Logs(logs::Args),
    Events(events::Args),
    Exec(exec::Exec),
    Attach(exec::Attach),
    /// Keep new work off a member
    ///
    /// What runs there stays. It adds the taint cluster.karmada.io/unschedulable:NoSchedule.
    #[command(after_help = "Example:\n  flotilla cordon east")]
    Cordon(taint::Cordon),
    /// Let a cordoned or drained member take work again
    #[command(after_help = "Examples:\n  flotilla uncordon east\n  flotilla uncordon east --rebalance")]
    Uncordon(taint::Uncordon),
    Taint(taint::Args),
    Pause(pause::Args),
    Resume(resume::Args),
    Apply(apply::Args),
    Promote(promote::Args),
    ApiResources(catalog::Resources),
    ApiVersions(catalog::Versions),
    #[command(flatten)]
    Kubectl(kubectl::Verb),
}

impl Verb {
    pub async fn run(self) -> Result<ExitCode> {
        let ended = match self {
            Self::Get(args) => get::run(args).await,
            Self::Describe(args) => describe::run(args).await,
            Self::Top(args) => top::run(args).await,
            Self::Logs(args) => logs::run(args).await,
            Self::Exec(args) => exec::exec(args).await,
            Self::Attach(args) => exec::attach(args).await,
            Self::Events(args) => events::run(args).await,
            Self::Cordon(args) => taint::cordon(args).await,
            Self::Uncordon(args) => taint::uncordon(args).await,
            Self::Taint(args) => taint::run(args).await,
            Self::Pause(args) => pause::run(args).await.map(|()| ExitCode::SUCCESS),
            Self::Resume(args) => resume::run(args).await.map(|()| ExitCode::SUCCESS),
            Self::Apply(args) => apply::run(args).await,
            Self::Promote(args) => promote::run(args).await.map(|()| ExitCode::SUCCESS),
            Self::ApiResources(args) => catalog::resources(args).await,
            Self::ApiVersions(args) => catalog::versions(args).await,
            Self::Kubectl(verb) => verb.run().await,
        };
        ended.or_else(|error| if error.is::<ReaderGone>() { Ok(ExitCode::SUCCESS) } else { Err(error) })
    }
}

/// Ends a command that went on past its failures.
fn conclude(faults: &[anyhow::Error]) -> ExitCode {
    faults.iter().for_each(report_error);
    if faults.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
