//! `flotilla drain`.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Result, bail, ensure};
use flotilla_api::{
    names::{self, Identity},
    resources::WORK,
    work::Work,
};
use flotilla_insight::{
    load,
    maintenance::{Drain, Standing, is_in_service},
};
use flotilla_plan::place::drain;
use flotilla_runtime::{Client, Selection};
use tokio::time::Instant;

use super::{Patience, Progress, list, preview};
use crate::{
    plane::PlaneFlags,
    status::style::{count, one_line},
    terminal::{aside, say},
    verbs::{scope, taint},
};

/// What can leave is worked out again this often, since the other clusters change.
const ROUND: Duration = Duration::from_secs(15);

/// Cordon a member, and move off it what can move
///
/// Each workload runs elsewhere before it goes, and leaves before the Services and configuration of its namespace.
/// What has nowhere to go, or keeps data there, stays and is named. The drain lasts until `flotilla uncordon`.
#[derive(Debug, clap::Args)]
#[group(id = "drain")]
#[command(after_help = "The exit code is 1 if a workload still runs there.

Examples:
  flotilla drain east --dry-run
  flotilla drain east --timeout 30m
  flotilla uncordon east --rebalance")]
pub struct Args {
    /// The member
    cluster: String,
    /// Only say what would move, and what would stay
    #[arg(long)]
    dry_run: bool,
    /// Also move workloads that use volume claims; their data stays, and they start without it
    #[arg(long)]
    leave_data: bool,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    plane: PlaneFlags,
}

pub async fn run(args: Args) -> Result<()> {
    let (plane, name) = (scope::connect(&args.plane).await?, &args.cluster);
    scope::members(&plane, std::slice::from_ref(name)).await?;
    let mut state = load::drain(&plane, name, args.leave_data).await?;
    preview(&state.forecast);
    taint::change(&plane, name, args.dry_run, |taints| Ok(drain::drained(taints, args.leave_data))).await?;
    if args.dry_run {
        list("Would stay", state.staying());
        return Ok(());
    }

    say(format!("\n{name} is cordoned, and is being drained."));
    let (deadline, mut last) = (args.patience.deadline(), String::new());
    let mut progress = Progress { pending: leaving(&state), done: 0, verb: "has left" };
    while !progress.pending.is_empty() && deadline.is_none_or(|deadline| Instant::now() < deadline) {
        let until = deadline.into_iter().chain([Instant::now() + ROUND]).min();
        progress.follow(until, async || present(&plane, name).await).await;
        state = load::drain(&plane, name, args.leave_data).await?;
        ensure!(state.has_begun, "somebody has uncordoned {name}, which ends the drain");
        progress.narrow(&state.objects.keys().cloned().collect());
        progress.pending = leaving(&state);
        if let Some((id, why)) = waits(&state).next().filter(|(_, why)| *why != last) {
            aside(one_line(&format!("Waiting for {}, such as {id}: {why}", count(progress.pending.len(), "object"))));
            last = why.into();
        }
    }
    list("Still leaving", waits(&state));
    list("Staying", state.staying());
    let running = state.objects.values().filter(|it| matches!(it, Standing::Running(_))).count();
    match (progress.pending.len(), running) {
        (0, 0) => say(format!("\n{name} is drained. `flotilla uncordon {name} --rebalance` brings back what moved.")),
        (0, running) => bail!("{name} still runs {}; the drain goes on if that can move", count(running, "workload")),
        (left, _) => bail!("the time is up with {} yet to leave {name}; the drain goes on", count(left, "object")),
    }
    Ok(())
}

fn waits(state: &Drain) -> impl Iterator<Item = (&Identity, &str)> {
    state.objects.iter().filter_map(|(id, standing)| match standing {
        Standing::Leaving(why) => Some((id, why.as_deref().unwrap_or("it waits for its turn, or for what uses it"))),
        _ => None,
    })
}

fn leaving(state: &Drain) -> BTreeSet<Identity> {
    waits(state).map(|(id, _)| id.clone()).collect()
}

async fn present(plane: &Client, cluster: &str) -> Result<BTreeSet<Identity>> {
    let works: Vec<Work> = plane.api(&WORK, &names::execution_namespace(cluster)).list(&Selection::all()).await?;
    let manifests = works.iter().filter(|work| is_in_service(work)).flat_map(|work| &work.spec.workload.manifests);
    Ok(manifests.map(Identity::of).collect())
}
