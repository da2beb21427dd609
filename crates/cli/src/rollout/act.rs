//! Creates a RolloutAction, and waits for its answer.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flotilla_api::{
    resources::{CLUSTER_ROLLOUT_ACTION, ROLLOUT_ACTION},
    rollout::{ActionResult, ActionSpec, RolloutAction, RolloutPolicy},
};
use flotilla_object::ObjectMeta;
use flotilla_runtime::{Client, wait};
use serde_json::json;

use crate::{
    output::Format,
    terminal::{harmless, say},
};

/// A promotion may wait a minute for edits to settle.
const PATIENCE: Duration = Duration::from_secs(90);

/// Gives the action with its answer.
pub async fn submit(client: &Client, namespace: &str, spec: ActionSpec) -> Result<RolloutAction> {
    let kind = if namespace.is_empty() { &CLUSTER_ROLLOUT_ACTION } else { &ROLLOUT_ACTION };
    let (api, generate_name) = (client.api(kind, namespace), format!("{:?}-", spec.action).to_lowercase());
    let metadata = ObjectMeta { generate_name, ..ObjectMeta::named(namespace, "") };
    let created = api.create::<RolloutAction>(&RolloutAction { metadata, spec, ..RolloutAction::default() }).await;
    let name = created.with_context(|| format!("cannot create a {}", kind.kind))?.metadata.name;

    let answer = async || match api.get::<RolloutAction>(&name).await {
        Err(error) if error.is_rejection() => Ok(Err(error)),
        found => found?.filter(|it| it.status.result.is_some()).map(Ok).context("it has none; see `flotilla doctor`"),
    };
    let awaited = format!("the answer to the {} {name}, which still stands", kind.kind);
    let answered = wait::until(&awaited, PATIENCE, answer).await?;
    answered.with_context(|| format!("cannot read {awaited}"))
}

pub async fn request(client: &Client, policy: &RolloutPolicy, spec: ActionSpec, output: Format) -> Result<()> {
    let RolloutAction { metadata, spec, status } = submit(client, &policy.metadata.namespace, spec).await?;
    let is_done = status.result == Some(ActionResult::Done);
    match output {
        Format::Json => say(format_args!("{:#}", json!({"name": metadata.name, "spec": spec, "status": status}))),
        Format::Text if is_done => say(harmless(&format!("{}: {}.", policy.title(), status.message))),
        Format::Text => {}
    }
    ensure!(is_done, "{} has refused: {}", policy.title(), harmless(&status.message));
    Ok(())
}
