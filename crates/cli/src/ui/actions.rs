//! All that the page can change.

use std::sync::Arc;

use anyhow::ensure;
use axum::{body::Bytes, extract::State};
use flotilla_api::rollout::{ActionResult, ActionSpec};
use flotilla_object::Taint;
use flotilla_plan::place::drain;
use http::StatusCode;
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    App,
    reply::{Failure, Reply, aside},
};
use crate::{rollout::act, verbs::taint};

type Edit = fn(&[Taint]) -> Vec<Taint>;

#[derive(Deserialize)]
struct OnCluster {
    cluster: String,
    action: Maintenance,
}

#[derive(Deserialize)]
enum Maintenance {
    Cordon,
    Drain,
    Uncordon,
}

#[derive(Deserialize)]
struct OnRollout {
    /// Empty for a ClusterRolloutPolicy.
    namespace: String,
    spec: ActionSpec,
}

fn admit<T: DeserializeOwned>(app: &App, body: &[u8]) -> Reply<T> {
    match app.read_only {
        true => Err(Failure(StatusCode::FORBIDDEN, "This page was started with --read-only.".into())),
        false => Ok(serde_json::from_slice(body)?),
    }
}

pub async fn cluster(State(app): State<Arc<App>>, body: Bytes) -> Reply {
    let OnCluster { cluster, action } = admit(&app, &body)?;
    let (edit, outcome): (Edit, _) = match action {
        Maintenance::Cordon => (drain::cordoned, "cordoned"),
        Maintenance::Drain => (|taints| drain::drained(taints, false), "being drained"),
        Maintenance::Uncordon => (drain::uncordoned, "uncordoned"),
    };
    aside(async move || {
        taint::change(&app.plane, &cluster, false, |taints| Ok(edit(taints))).await?;
        Ok(format!("{cluster} is {outcome}.").into())
    })
    .await
}

pub async fn rollout(State(app): State<Arc<App>>, body: Bytes) -> Reply {
    let OnRollout { namespace, spec } = admit(&app, &body)?;
    aside(async move || {
        let status = act::submit(&app.plane, &namespace, spec).await?.status;
        ensure!(status.result == Some(ActionResult::Done), "The policy has refused: {}.", status.message);
        Ok(format!("Done: {}.", status.message).into())
    })
    .await
}
