//! `flotilla rebalance`, and the way back after a drain.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use flotilla_api::{
    binding::Binding,
    keys::{annotation::RETURN_TO, condition},
    names::Identity,
    resources::{BINDING, CLUSTER_BINDING},
};
use flotilla_insight::{
    load,
    maintenance::{self, Choice, Rebalance},
};
use flotilla_object::Conditions;
use flotilla_plan::{report::trouble, scale::rebalance::is_over};
use flotilla_runtime::{Client, Selection, clock, discovery, wait};
use serde_json::json;
use tokio::time::Instant;

use super::{Patience, Progress, list, preview};
use crate::{
    object::OneObject,
    plane::PlaneFlags,
    status::style::count,
    terminal::say,
    verbs::{FIELD_MANAGER, scope},
};

/// The controllers may see a trigger before they see that the cordon has gone.
const ROUNDS: usize = 3;

/// Place one object, a namespace or everything afresh
///
/// New replicas run before old ones go. Jobs, and workloads that keep data, move only if they are named.
#[derive(Debug, clap::Args)]
#[group(id = "rebalance")]
#[command(after_help = "Examples:
  flotilla rebalance deployment/web -n shop
  flotilla rebalance -n shop
  flotilla rebalance --all --dry-run")]
pub struct Args {
    #[command(flatten)]
    object: OneObject,
    /// Every object, of every namespace unless -n names one
    #[arg(short = 'A', long, visible_alias = "all-namespaces", conflicts_with = "object")]
    all: bool,
    /// Only say what would move
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    plane: PlaneFlags,
}

pub async fn run(args: Args) -> Result<()> {
    let object = args.object.named()?;
    let is_chosen = object.is_some() || args.all || args.object.given_namespace().is_some();
    ensure!(is_chosen, "say what to place afresh: KIND/NAME, a namespace with -n, or --all");
    let plane = scope::connect(&args.plane).await?;
    let (choice, namespace) = match (object, args.object.namespace(&plane)) {
        (Some(object), namespace) => {
            let (_, id) = load::identify(&discovery::fetch(&plane).await?, &object, namespace)?;
            (Choice::One(id.clone()), id.namespace)
        }
        (None, namespace) => (Choice::All, namespace.into()),
    };
    let job = Job::foresee(&plane, namespace, choice).await?;
    if args.dry_run { Ok(()) } else { job.carry_out(&args.patience).await }
}

pub struct Job<'a> {
    plane: &'a Client,
    /// Empty for all.
    namespace: String,
    choice: Choice,
    due: Vec<Binding>,
}

impl<'a> Job<'a> {
    /// Prints what it would do.
    pub async fn foresee(plane: &'a Client, namespace: String, choice: Choice) -> Result<Self> {
        let Rebalance { forecast, due, spared } = load::rebalance(plane, &namespace, &choice).await?;
        if let (Choice::One(id), Some(why)) = (&choice, spared.values().next()) {
            bail!("{id} cannot be placed afresh: {why}");
        }
        preview(&forecast);
        list("Left where it is", spared.iter().map(|(id, why)| (id, why.as_str())));
        Ok(Self { plane, namespace, choice, due: due.iter().map(|it| Binding::clone(it)).collect() })
    }

    pub async fn carry_out(mut self, patience: &Patience) -> Result<()> {
        let (deadline, total) = (patience.deadline(), self.due.len());
        let ids = BTreeSet::from_iter(self.due.iter().map(identity));
        let mut failures = BTreeMap::new();
        for _ in 0..ROUNDS {
            let mut progress = Progress { pending: BTreeSet::new(), done: 0, verb: "is placed afresh" };
            for binding in std::mem::take(&mut self.due) {
                let id = identity(&binding);
                self.trigger(binding).await.with_context(|| format!("cannot have {id} placed afresh"))?;
                progress.pending.insert(id);
            }
            let moving = async || Ok(self.read(&ids).await?.iter().filter(|it| is_moving(it)).map(identity).collect());
            progress.follow(deadline, moving).await;

            let bindings = self.read(&ids).await?;
            failures = bindings.iter().filter_map(|it| Some((identity(it), self.failure(it)?))).collect();
            self.due = Vec::from_iter(bindings.into_iter().filter(|it| !self.choice.homes(it).is_empty()));
            if self.due.is_empty() || deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                break;
            }
        }
        list("Not in place", failures.iter().map(|(id, why)| (id, why.as_str())));
        ensure!(failures.is_empty(), "{} of {total} did not get there; `flotilla why` says more", failures.len());
        say(format!("Placed {} afresh.", count(total, "object")));
        Ok(())
    }

    fn failure(&self, binding: &Binding) -> Option<String> {
        let (conditions, homes) = (&binding.status.conditions, Vec::from_iter(self.choice.homes(binding)).join(", "));
        let fault = trouble::all(binding).find(|(state, _)| *state <= trouble::Trouble::Unapplied).map(|it| it.1);
        let moving = conditions.of_type(condition::MOVING).map(|it| it.message.clone());
        let moving = is_moving(binding).then(|| moving.unwrap_or("it is still on its way".into()));
        fault.or(moving).or((!homes.is_empty()).then(|| format!("{homes} is not ready, or has a taint that repels it")))
    }

    async fn trigger(&self, binding: Binding) -> Result<()> {
        let (namespace, name) = (binding.metadata.namespace.clone(), binding.metadata.name.clone());
        let kind = if namespace.is_empty() { &CLUSTER_BINDING } else { &BINDING };
        let api = &self.plane.api(kind, &namespace).managed_by(FIELD_MANAGER);
        let write = |mut binding: Binding| async move {
            maintenance::trigger(&mut binding, &self.choice, clock::now()).map_err(anyhow::Error::msg)?;
            let (meta, at) = (&binding.metadata, binding.spec.reschedule_triggered_at);
            let patch = json!({
                "metadata": {"resourceVersion": meta.resource_version, "annotations": {RETURN_TO: meta.annotation(RETURN_TO)}},
                "spec": {"rescheduleTriggeredAt": at},
            });
            Ok(api.merge_patch::<Binding>(&meta.name, &patch).await?)
        };
        wait::unopposed_on(api, &name, binding, write).await.map(drop)
    }

    async fn read(&self, ids: &BTreeSet<Identity>) -> Result<Vec<Binding>> {
        let mut all: Vec<Binding> = self.plane.api(&BINDING, &self.namespace).list(&Selection::all()).await?;
        if self.namespace.is_empty() {
            all.extend(self.plane.api(&CLUSTER_BINDING, "").list(&Selection::all()).await?);
        }
        all.retain(|binding| ids.contains(&identity(binding)));
        Ok(all)
    }
}

fn identity(binding: &Binding) -> Identity {
    Identity::from(&binding.spec.resource)
}

/// One that the scheduler has looked at, and cannot place, is not waited for.
fn is_moving(binding: &Binding) -> bool {
    let scheduled = binding.status.conditions.of_type(condition::SCHEDULED);
    let is_stuck = scheduled.is_some_and(|it| !it.is_true() && it.observed_generation == binding.metadata.generation);
    is_over(Some(binding)) == Ok(false) && !is_stuck
}
