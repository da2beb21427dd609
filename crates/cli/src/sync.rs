//! `flotilla sync`: has reported drift repaired, once.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use flotilla_api::{
    binding::Binding,
    keys::{annotation, condition},
    names::Identity,
    policy::DriftMode,
    resources,
};
use flotilla_insight::load;
use flotilla_object::{ConditionStatus, Conditions};
use flotilla_runtime::{Api, Client, Selection, discovery, wait};
use serde_json::{Value, json};

use crate::{
    duration,
    object::OneObject,
    plane::PlaneFlags,
    terminal::{harmless, say},
    verbs::FIELD_MANAGER,
};

const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);

/// Repair an object's reported drift, once
///
/// Its policy goes on reporting later changes, and copies that are held stay as they are.
#[derive(Debug, clap::Args)]
#[command(mut_arg("object", |it| it.required(true)), after_help = "Examples:
  flotilla diff deployment/web -n shop
  flotilla sync deployment/web -n shop")]
pub struct Args {
    #[command(flatten)]
    object: OneObject,
    /// How long to wait for the members; 0 for not at all
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration::parse)]
    timeout: Duration,
    #[command(flatten)]
    plane: PlaneFlags,
}

pub async fn run(args: Args) -> Result<()> {
    let (object, client) = (args.object.required()?, Client::new(&args.plane.config().await?)?);
    let (kind, id) = load::identify(&discovery::fetch(&client).await?, &object, args.object.namespace(&client))?;
    let binding = binding_of(&client, &id).await?;
    ensure!(
        binding.spec.flotilla.drift.mode != DriftMode::Observe,
        "its policy only observes {id}, so nothing is written; set spec.flotilla.drift.mode to Report or Repair"
    );
    let token = uuid::Uuid::new_v4().simple().to_string();
    let patch = json!({"metadata": {"annotations": {annotation::SYNC: token}}});
    let api = client.api(&kind, &id.namespace).managed_by(FIELD_MANAGER);
    api.merge_patch::<Value>(&id.name, &patch).await.with_context(|| format!("cannot annotate {id}"))?;
    if let Some(hold) = binding.status.conditions.of_type(condition::HELD) {
        bail!("{id} is being synced, but a copy stays while it has {}: {}", annotation::HOLD, harmless(&hold.message));
    } else if args.timeout.is_zero() {
        say(format!("Asked for {id} to be synced."));
        return Ok(());
    }

    let is_in_sync = async || {
        let binding: Binding =
            bindings(&client, &id).get(&binding.metadata.name).await?.context("it has no binding")?;
        match binding.status.conditions.of_type(condition::DRIFTED) {
            Some(drift) if drift.status != ConditionStatus::False => bail!("{}", harmless(&drift.message)),
            _ => Ok(()),
        }
    };
    wait::until(&format!("the copies of {id}"), args.timeout.min(LONGEST_WAIT), is_in_sync).await?;
    say(format!("{id} is in sync."));
    Ok(())
}

fn bindings(client: &Client, id: &Identity) -> Api {
    client.api(if id.namespace.is_empty() { &resources::CLUSTER_BINDING } else { &resources::BINDING }, &id.namespace)
}

async fn binding_of(client: &Client, id: &Identity) -> Result<Binding> {
    let all: Vec<Binding> = bindings(client, id).list(&Selection::all()).await?;
    let own = all.into_iter().find(|binding| Identity::from(&binding.spec.resource) == *id);
    own.with_context(|| format!("{id} is sent to no cluster; `flotilla why` says why"))
}
