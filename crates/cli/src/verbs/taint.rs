//! `flotilla cordon`, `uncordon` and `taint`.

use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use flotilla_api::resources::CLUSTER;
use flotilla_insight::maintenance::Choice;
use flotilla_object::{ObjectExt, Taint};
use flotilla_plan::{cluster::taint_edit::Edit, place::drain};
use flotilla_runtime::{Client, wait};
use serde_json::{Value, json};

use super::{conclude, scope};
use crate::{
    maintenance::{Patience, rebalance::Job},
    plane::PlaneFlags,
    terminal::say,
};

#[derive(Debug, clap::Args)]
pub struct Cordon {
    /// The members
    #[arg(value_name = "CLUSTER", required = true)]
    clusters: Vec<String>,
    /// Check it with the server, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    plane: PlaneFlags,
}

#[derive(Debug, clap::Args)]
#[command(mut_arg("timeout", |it| it.requires("rebalance")))]
pub struct Uncordon {
    #[command(flatten)]
    members: Cordon,
    /// Bring back what a drain has moved off, and nothing else
    #[arg(long)]
    rebalance: bool,
    #[command(flatten)]
    patience: Patience,
}

/// Add taints to members, or remove them
///
/// NoSchedule keeps off new work that does not tolerate it. NoExecute also moves away what is there.
#[derive(Debug, clap::Args)]
#[group(id = "taint")]
#[command(override_usage = "flotilla taint [OPTIONS] clusters NAME... KEY[=VALUE]:EFFECT... KEY[:EFFECT]-...")]
#[command(after_help = "Examples:
  flotilla taint clusters east dedicated=batch:NoSchedule
  flotilla taint clusters east dedicated=web:NoSchedule --overwrite
  flotilla taint clusters east west dedicated-")]
pub struct Args {
    /// The word `clusters`, their names, and the taints; one that ends in - is removed
    #[arg(value_name = "WORDS", required = true)]
    words: Vec<String>,
    /// Replace the value of a taint that is there
    #[arg(long)]
    overwrite: bool,
    /// Check it with the server, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    plane: PlaneFlags,
}

pub async fn cordon(args: Cordon) -> Result<ExitCode> {
    let plane = scope::connect(&args.plane).await?;
    Ok(conclude(&args.edit(&plane, "cordoned", drain::cordoned).await?))
}

pub async fn uncordon(Uncordon { members, rebalance, patience }: Uncordon) -> Result<ExitCode> {
    let plane = scope::connect(&members.plane).await?;
    let choice = Choice::Drained(scope::members(&plane, &members.clusters).await?.into_iter().collect());
    let job = if rebalance { Some(Job::foresee(&plane, String::new(), choice).await?) } else { None };
    let faults = members.edit(&plane, "uncordoned", drain::uncordoned).await?;
    if let Some(job) = job.filter(|_| faults.is_empty() && !members.dry_run) {
        job.carry_out(&patience).await?;
    }
    Ok(conclude(&faults))
}

impl Cordon {
    /// Gives the faults of the members that could not be changed.
    async fn edit(&self, plane: &Client, word: &str, edit: fn(&[Taint]) -> Vec<Taint>) -> Result<Vec<anyhow::Error>> {
        let mut faults = Vec::new();
        for name in scope::members(plane, &self.clusters).await? {
            match change(plane, &name, self.dry_run, |taints| Ok(edit(taints))).await {
                Ok(true) => say(format!("{name} cluster {word}{}", suffix(self.dry_run))),
                Ok(false) => say(format!("{name} cluster already {word}")),
                Err(error) => faults.push(error),
            }
        }
        Ok(faults)
    }
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let (names, changes) = split(&args.words)?;
    let edit = Edit::parse(changes).map_err(|problem| anyhow!(problem))?;
    let edit_of = |taints: &[Taint]| edit.apply(taints, args.overwrite);
    let plane = scope::connect(&args.plane).await?;
    let names = scope::members(&plane, &names).await?;
    // If one cluster would refuse, none is changed.
    for name in &names {
        change(&plane, name, true, edit_of).await?;
    }
    let mut faults = Vec::new();
    for name in &names {
        match change(&plane, name, args.dry_run, edit_of).await {
            Ok(_) => say(format!("cluster/{name} {}{}", edit.outcome(args.overwrite), suffix(args.dry_run))),
            Err(error) => faults.push(error),
        }
    }
    Ok(conclude(&faults))
}

/// The clusters' names, and the changes.
fn split(words: &[String]) -> Result<(Vec<String>, &[String])> {
    let is_change = |word: &String| word.contains([':', '=']) || word.ends_with('-');
    let (objects, changes) = words.split_at(words.iter().position(is_change).unwrap_or(words.len()));
    let mut names = Vec::new();
    for wanted in super::wanted::parse(objects).context("name the clusters first, as in `clusters east`")? {
        let kind = wanted.kind.to_lowercase();
        let is_cluster = matches!(kind.trim_end_matches(".cluster.karmada.io"), "cluster" | "clusters");
        ensure!(is_cluster, "only clusters can be tainted; write `clusters NAME` in place of {:?}", wanted.kind);
        names.push(wanted.name.context("name a cluster, as in `clusters east`")?);
    }
    ensure!(!changes.is_empty(), "give a taint to add, as KEY=VALUE:NoSchedule, or one to remove, as KEY-");
    Ok((names, changes))
}

/// Whether the edit makes a difference.
pub async fn change(
    plane: &Client,
    name: &str,
    dry_run: bool,
    edit: impl Fn(&[Taint]) -> Result<Vec<Taint>, String>,
) -> Result<bool> {
    let api = plane.api(&CLUSTER, "").managed_by(super::FIELD_MANAGER);
    let api = if dry_run { api.dry_run() } else { api };
    wait::unopposed(&format!("cluster {name}"), async || {
        let cluster: Value = api.get(name).await?.with_context(|| format!("there is no cluster {name:?}"))?;
        let before: Vec<Taint> = serde_json::from_value(cluster.list_at(&["spec", "taints"]).into())?;
        let after = edit(&before).map_err(|problem| anyhow!("cluster {name}: {problem}"))?;
        if after == before {
            return Ok(false);
        }
        let taints = Some(after).filter(|taints| !taints.is_empty());
        let patch = json!({"metadata": {"resourceVersion": cluster.resource_version()}, "spec": {"taints": taints}});
        api.merge_patch::<Value>(name, &patch).await.map(|_| true).with_context(|| format!("cluster {name}"))
    })
    .await
}

fn suffix(dry_run: bool) -> &'static str {
    if dry_run { " (dry run)" } else { "" }
}
