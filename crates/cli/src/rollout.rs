//! `flotilla rollout`: looks at a staged rollout, and acts on it.

pub mod act;
mod follow;
pub mod print;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use flotilla_api::{
    keys::{condition, reason},
    rollout::{Action, ActionSpec, RolloutPolicy, RolloutStatus},
};
use flotilla_insight::load;
use flotilla_object::Conditions;
use flotilla_runtime::Client;

use crate::{duration, output::Format, plane::PlaneFlags, status::style::Style, terminal::say};

/// Follow, approve, pause or take back a staged rollout
#[derive(Debug, clap::Args)]
#[group(id = "rollout-command")]
#[command(after_help = "Examples:
  flotilla rollout status shop -w
  flotilla rollout approve shop --release 7 --stage europe
  flotilla rollout undo shop")]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Debug, clap::Subcommand)]
enum Verb {
    /// Show the stages, and where each cluster stands
    #[command(after_help = "Examples:\n  flotilla rollout status shop\n  flotilla rollout status shop -w --timeout 1h")]
    Status {
        #[command(flatten)]
        target: Target,
        /// Follow it to the end, and succeed only if it completes
        #[arg(short, long)]
        watch: bool,
        /// With --watch, how long to wait; 0 for ever
        #[arg(long, value_name = "DURATION", default_value = "0", value_parser = duration::parse, requires = "watch")]
        timeout: Duration,
    },
    /// List the releases that are kept
    #[command(after_help = "Example:\n  flotilla rollout history shop")]
    History(Target),
    /// Show how two releases differ; Secrets are masked
    #[command(after_help = "Examples:\n  flotilla rollout diff shop\n  flotilla rollout diff shop --from 3 --to 5")]
    Diff {
        #[command(flatten)]
        target: Target,
        /// [default: the stable release, or if that is not before --to, the release before]
        #[arg(long, value_name = "RELEASE")]
        from: Option<i64>,
        /// [default: the newest release]
        #[arg(long, value_name = "RELEASE")]
        to: Option<i64>,
    },
    /// Let a stage start
    #[command(after_help = "Example:\n  flotilla rollout approve shop --release 7 --stage europe")]
    Approve {
        #[command(flatten)]
        guarded: Guarded,
        /// [default: the stage that waits for an approval]
        #[arg(long, value_name = "NAME")]
        stage: Option<String>,
    },
    /// Let no further cluster start
    #[command(after_help = "Example:\n  flotilla rollout pause shop")]
    Pause(Target),
    /// End a pause
    #[command(after_help = "Example:\n  flotilla rollout resume shop")]
    Resume(Target),
    /// Start a halted or rolled-back release again
    #[command(after_help = "Example:\n  flotilla rollout retry shop")]
    Retry(Guarded),
    /// Send the newest release to all clusters now, past every gate
    #[command(after_help = "Example:\n  flotilla rollout promote shop --release 7")]
    Promote(Guarded),
    /// Return all clusters to an earlier release now; the objects on the control plane stay as they are
    #[command(after_help = "Examples:\n  flotilla rollout undo shop\n  flotilla rollout undo shop --to 5")]
    Undo {
        #[command(flatten)]
        target: Target,
        /// [default: the stable release, or if that is the newest, the last one before it that completed]
        #[arg(long, value_name = "RELEASE", visible_alias = "release")]
        to: Option<i64>,
    },
}

#[derive(Debug, clap::Args)]
struct Target {
    /// A RolloutPolicy of the namespace, or else a ClusterRolloutPolicy; or clusterrolloutpolicy/NAME
    policy: String,
    /// Its namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The form of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    plane: PlaneFlags,
}

#[derive(Debug, clap::Args)]
struct Guarded {
    #[command(flatten)]
    target: Target,
    /// Refuse, unless this is the newest release
    #[arg(long, value_name = "RELEASE")]
    release: Option<i64>,
}

pub async fn run(Args { verb }: Args) -> Result<()> {
    let target = match &verb {
        Verb::Status { target, .. } | Verb::Diff { target, .. } | Verb::Undo { target, .. } => target,
        Verb::History(target) | Verb::Pause(target) | Verb::Resume(target) => target,
        Verb::Approve { guarded, .. } | Verb::Retry(guarded) | Verb::Promote(guarded) => &guarded.target,
    };
    let (client, output) = (Client::new(&target.plane.config().await?)?, target.output);
    let policy = target.find(&client).await?;
    let status = &policy.status;
    let (action, release, stage) = match verb {
        Verb::Status { watch: true, timeout, .. } => return follow::to_the_end(&client, policy, output, timeout).await,
        Verb::Status { .. } => return show(print::status(&policy, output, Style::of_stdout())),
        Verb::History(_) => return show(print::history(status, output)),
        Verb::Diff { from, to, .. } => {
            let to = to.unwrap_or(status.release);
            let from = from.or_else(|| base(status, to)).with_context(|| format!("no release before {to} is kept"))?;
            let differences = load::release_diff(&client, &policy, from, to).await?;
            return show(print::differences([from, to], &differences, output, Style::of_stdout()));
        }
        Verb::Approve { guarded, stage } => {
            let stage = stage.map_or_else(|| awaited_stage(&policy), Ok)?;
            (Action::Approve, guarded.release.or(Some(status.release)), stage)
        }
        Verb::Pause(_) => (Action::Pause, None, String::new()),
        Verb::Resume(_) => (Action::Resume, None, String::new()),
        Verb::Retry(guarded) => (Action::Retry, guarded.release, String::new()),
        Verb::Promote(guarded) => (Action::Promote, guarded.release, String::new()),
        Verb::Undo { to, .. } => {
            let to =
                to.or_else(|| last_good(status)).context("no earlier release has completed; name one with --to")?;
            (Action::Rollback, Some(to), String::new())
        }
    };
    act::request(&client, &policy, ActionSpec { policy: policy.metadata.name.clone(), action, release, stage }, output)
        .await
}

impl Target {
    async fn find(&self, client: &Client) -> Result<RolloutPolicy> {
        let namespace = self.namespace.as_deref().filter(|it| !it.is_empty()).unwrap_or(client.default_namespace());
        let (kind, name) = self.policy.split_once('/').unwrap_or(("", &self.policy));
        let namespace = match kind.to_lowercase().trim_end_matches(".flotilla.io") {
            "" | "rolloutpolicy" | "rolloutpolicies" => namespace,
            "clusterrolloutpolicy" | "clusterrolloutpolicies" => "",
            _ => bail!("{:?} is not a rollout policy; for a workload, use `kubectl rollout`", self.policy),
        };
        flotilla_object::syntax::dns_subdomain(name)
            .map_err(|why| anyhow::anyhow!("{name:?} is no policy's name: {why}"))?;
        load::rollout_policy(client, namespace, name).await
    }
}

fn show(text: String) -> Result<()> {
    say(text);
    Ok(())
}

fn awaited_stage(policy: &RolloutPolicy) -> Result<String> {
    match policy.status.conditions.of_type(condition::READY) {
        Some(ready) if ready.reason == reason::AWAITING_APPROVAL => Ok(policy.status.stage.clone()),
        _ => bail!("{} waits for no approval now; to give one in advance, name the stage with --stage", policy.title()),
    }
}

/// What a release is best compared with.
fn base(status: &RolloutStatus, release: i64) -> Option<i64> {
    let earlier = status.history.iter().map(|it| it.release).rfind(|it| *it < release);
    Some(status.stable_release).filter(|stable| *stable < release).or(earlier)
}

fn last_good(status: &RolloutStatus) -> Option<i64> {
    let completed = status.history.iter().rfind(|it| it.release < status.release && it.completed_at.is_some());
    Some(status.stable_release).filter(|stable| *stable < status.release).or(completed.map(|it| it.release))
}
