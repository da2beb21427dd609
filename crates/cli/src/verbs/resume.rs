//! `flotilla resume`.

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use flotilla_api::{cluster::Cluster, keys::condition, resources::CLUSTER};
use flotilla_insight::load;
use flotilla_object::{Conditions, ObjectMeta};
use flotilla_plan::pause::{self, Pauses};
use flotilla_runtime::{Client, wait};

use super::{
    pause::{Record, await_clusters},
    scope,
};
use crate::{
    plan::print,
    plane::PlaneFlags,
    status::style::{Style, one_line},
    terminal::{agrees, say, warn},
};

const PATIENCE: Duration = Duration::from_secs(15);

/// Show what a pause has held back, ask, and let it through
///
/// It also ends the pause that follows a restore of the control plane. Secrets are masked.
#[derive(Debug, clap::Args)]
#[group(id = "resume")]
#[command(after_help = "Examples:
  flotilla resume --dry-run
  flotilla resume east
  flotilla resume --yes --summary")]
pub struct Args {
    /// The members, which may be resumed ahead of the fleet [default: all]
    #[arg(value_name = "CLUSTER")]
    clusters: Vec<String>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Only show what waits
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    /// Leave out the diffs
    #[arg(long)]
    summary: bool,
    #[command(flatten)]
    plane: PlaneFlags,
}

pub async fn run(args: Args) -> Result<()> {
    let plane = scope::connect(&args.plane).await?;
    scope::members(&plane, &[]).await?;
    let mut record = Record::read(&plane).await?;
    // A pause outlasts its cluster, so that joining again does not end it.
    let joined = Vec::from_iter(args.clusters.iter().filter(|it| !record.pauses.clusters.contains_key(*it)).cloned());
    scope::members(&plane, &joined).await?;

    let (asked, paused) = (record.pauses.clone(), survey(&plane, &args.clusters, &record.pauses, PATIENCE).await?);
    if args.clusters.is_empty() {
        record.pauses = Pauses::default();
    }
    for name in &args.clusters {
        let found = paused.iter().find(|cluster| cluster.metadata.name == *name);
        record.pauses.resume(&found.map_or_else(|| ObjectMeta::named("", name), |cluster| cluster.metadata.clone()));
    }
    if paused.is_empty() && record.pauses == asked {
        say(if args.clusters.is_empty() {
            "Nothing is paused.".into()
        } else {
            format!("Not paused: {}.", args.clusters.join(", "))
        });
        return Ok(());
    }

    let waiting = load::waiting(&plane, &paused, !args.summary).await?;
    for cluster in &paused {
        say(one_line(&format!("{} is {}", cluster.metadata.name, pause::describe(cluster).unwrap_or_default())));
    }
    say(format!("\n{}", print::text(&waiting.forecast, Style::of_stdout(), !args.summary)));
    if args.dry_run {
        return Ok(());
    }
    if !args.yes {
        ask()?;
        let now = load::waiting(&plane, &survey(&plane, &args.clusters, &asked, Duration::ZERO).await?, false).await?;
        ensure!(
            now.digest == waiting.digest,
            "what waits has changed since it was shown; nothing was resumed, so run this again"
        );
    }

    match record.write().await {
        Err(error) if error.is_conflict() => {
            bail!("somebody has changed the pauses meanwhile; nothing was resumed, so run this again")
        }
        written => written.context("cannot store the end of the pause")?,
    }
    for cluster in paused.iter().filter(|cluster| pause::is_restored(cluster)) {
        let name = &cluster.metadata.name;
        accept_restore(&plane, name).await.with_context(|| format!("{name} is still paused; run this again"))?;
    }
    let is_free =
        |cluster: &Cluster| !pause::is_paused(cluster) && !cluster.status.conditions.is_true(condition::PAUSED);
    let is_away = |cluster: &Cluster| !cluster.status.conditions.is_true(condition::READY);
    if await_clusters(&plane, &args.clusters, PATIENCE, |it| is_free(it) || is_away(it))
        .await?
        .iter()
        .any(pause::is_asked)
    {
        warn("the control plane has yet to take this up; check that `flotilla serve` runs");
    }
    say(if args.clusters.is_empty() {
        "Resumed the fleet.".into()
    } else {
        format!("Resumed {}.", args.clusters.join(", "))
    });
    Ok(())
}

/// The paused ones among the `named` Clusters, once those that can have said all that they hold back.
async fn survey(plane: &Client, named: &[String], asked: &Pauses, patience: Duration) -> Result<Vec<Cluster>> {
    let has_told = |it: &Cluster| {
        !pause::is_paused(it) || pause::is_confirmed(it) || !it.status.conditions.is_true(condition::READY)
    };
    let mut clusters = await_clusters(plane, named, patience, has_told).await?;
    clusters.iter_mut().for_each(|cluster| _ = asked.mirror(&mut cluster.metadata));
    clusters.retain(pause::is_paused);
    Ok(clusters)
}

fn ask() -> Result<()> {
    ensure!(
        io::stdin().is_terminal(),
        "nothing was resumed, since there is no terminal to ask on; add --yes to go ahead"
    );
    ensure!(agrees("\nResume?"), "nothing was resumed");
    Ok(())
}

async fn accept_restore(plane: &Client, name: &str) -> Result<()> {
    let api = plane.api(&CLUSTER, "").managed_by(super::FIELD_MANAGER);
    wait::unopposed("its status", async || {
        let Some(mut cluster) = api.get::<Cluster>(name).await? else { return Ok(()) };
        cluster.status.conditions.unset(condition::RESTORED);
        Ok(api.replace_status::<Cluster>(&cluster).await.map(drop)?)
    })
    .await
}
