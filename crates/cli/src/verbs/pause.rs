//! `flotilla pause`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use flotilla_api::{
    cluster::{Cluster, SyncMode},
    keys::namespace,
    resources::CLUSTER,
};
use flotilla_object::ObjectExt;
use flotilla_plan::pause::{self, Pauses};
use flotilla_runtime::{Api, ApiError, Client, Deletion, Selection, builtin, clock, wait};
use serde_json::Value;
use tokio::time::sleep;

use super::scope;
use crate::{
    duration,
    plane::PlaneFlags,
    status::style::{names, one_line},
    terminal::say,
};

const LONGEST_REASON: usize = 200;
const POLL: Duration = Duration::from_millis(200);

/// Stop all writes to the members, or to some
///
/// Nothing is created, updated, repaired or deleted there until `flotilla resume`. Status keeps coming, and the control
/// plane goes on taking edits.
#[derive(Debug, clap::Args)]
#[group(id = "pause")]
#[command(after_help = "Examples:
  flotilla pause
  flotilla pause east --reason 'mending the database by hand'")]
pub struct Args {
    /// The members [default: all, and any that joins meanwhile]
    #[arg(value_name = "CLUSTER")]
    clusters: Vec<String>,
    /// What `status` and `why` tell others, in at most 200 characters
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// How long to wait for the last write to end; with 0s, the pause is only stored
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration::parse)]
    wait: Duration,
    #[command(flatten)]
    plane: PlaneFlags,
}

pub async fn run(args: Args) -> Result<()> {
    let reason = one_line(args.reason.as_deref().unwrap_or_default().trim());
    ensure!(reason.chars().count() <= LONGEST_REASON, "--reason may have {LONGEST_REASON} characters; shorten it");
    let plane = scope::connect(&args.plane).await?;
    scope::members(&plane, &args.clusters).await?;
    let pauses = store(&plane, &args.clusters, &reason).await?;
    let subject = if args.clusters.is_empty() { "the fleet".into() } else { args.clusters.join(", ") };
    if args.wait.is_zero() {
        say(format!("The pause of {subject} is stored."));
        return Ok(());
    }

    let has_stopped = |it: &Cluster| !pauses.mirror(&mut it.metadata.clone()) && pause::is_confirmed(it);
    let mut late = await_clusters(&plane, &args.clusters, args.wait, has_stopped).await?;
    late.retain(|cluster| !has_stopped(cluster));
    if !late.is_empty() {
        let is_agents = |it: &Cluster| it.spec.sync_mode == SyncMode::Pull && pause::is_asked(it);
        let remedy = match late.iter().all(is_agents) {
            true => {
                "An agent that is away stops before its first write; Karmada's, or one of an earlier release, does not stop."
            }
            false => "Check that `flotilla serve` runs; once it does, it starts paused.",
        };
        let late = names(&Vec::from_iter(late.into_iter().map(|cluster| cluster.metadata.name)));
        bail!("the pause is stored, but after {} s it is not confirmed for {late}\n{remedy}", args.wait.as_secs());
    }
    say(format!("Paused {subject}. Nothing is written there until `flotilla resume`."));
    Ok(())
}

async fn store(plane: &Client, clusters: &[String], reason: &str) -> Result<Pauses> {
    wait::unopposed("the pauses", async || {
        let mut record = Record::read(plane).await?;
        record.pauses.pause(clusters, reason, clock::now());
        record.write().await.context("cannot store the pause")?;
        Ok(record.pauses)
    })
    .await
}

/// The `named` Clusters or else all, once each is as `wanted` or `patience` has run out.
pub(super) async fn await_clusters(
    plane: &Client,
    named: &[String],
    patience: Duration,
    wanted: impl Fn(&Cluster) -> bool,
) -> Result<Vec<Cluster>> {
    let began = Instant::now();
    loop {
        let mut clusters: Vec<Cluster> =
            plane.api(&CLUSTER, "").list(&Selection::all()).await.context("cannot list the members")?;
        clusters.retain(|cluster| named.is_empty() || named.contains(&cluster.metadata.name));
        if clusters.iter().all(&wanted) || began.elapsed() >= patience {
            return Ok(clusters);
        }
        sleep(POLL.max(began.elapsed() / 10)).await;
    }
}

/// The stored pauses. A write fails if they have changed since they were read.
pub(super) struct Record {
    api: Api,
    stored: Option<Value>,
    pub pauses: Pauses,
}

impl Record {
    pub async fn read(plane: &Client) -> Result<Self> {
        let api = plane.api(&builtin::CONFIG_MAP, namespace::SYSTEM).managed_by(super::FIELD_MANAGER);
        let stored: Option<Value> = api.get(pause::NAME).await.context("cannot read the pauses")?;
        Ok(Self { api, pauses: Pauses::read(stored.as_ref()), stored })
    }

    pub async fn write(&self) -> Result<(), ApiError> {
        let mut config_map = self.pauses.config_map();
        match (&self.stored, self.pauses == Pauses::default()) {
            (None, true) => Ok(()),
            (None, false) => self.api.create::<Value>(&config_map).await.map(drop),
            (Some(stored), true) => self
                .api
                .delete(pause::NAME, Deletion::unchanged(stored.uid(), stored.resource_version()))
                .await
                .map(drop),
            (Some(stored), false) => {
                config_map.set_at(&["metadata", "resourceVersion"], stored.resource_version());
                self.api.replace::<Value>(&config_map).await.map(drop)
            }
        }
    }
}
