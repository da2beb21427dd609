//! What the page asks about one object, cluster, release or plan. Nothing here writes.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::{body::Bytes, extract::State};
use flotilla_api::{cluster::Cluster, resources::CLUSTER};
use flotilla_insight::{
    dossier::{Dossier, Rendering},
    forecast::Subject,
    load::{self, Manner, Named},
};
use flotilla_object::{ObjectExt, yaml};
use flotilla_runtime::{Selection, builtin::NODE};
use http::Uri;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    App,
    reply::{Reply, aside, query},
};
use crate::{hunks::diff, plan, rollout, verbs::pods::is_ready};

const MOST_NODES: usize = 500;

/// The page's address has the same parameters.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct About {
    pub group: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub cluster: String,
}

impl About {
    pub fn named(&self) -> Named {
        Named { kind: format!("{}.{}", self.kind, self.group), name: self.name.clone() }
    }
}

pub async fn object(State(app): State<Arc<App>>, uri: Uri) -> Reply {
    let about: About = query(&uri)?;
    aside(async move || {
        let Dossier { story, dependencies, copies } =
            load::dossier(&app.plane, about.named(), &about.namespace).await?;
        let copy = |Rendering { cluster, overrides, template, manifest }| {
            let (text, diff) = (yaml::to_string(&manifest)?, diff(&Some(template), &Some(manifest)));
            Ok(json!({"cluster": cluster, "overrides": overrides, "diff": diff, "manifest": text}))
        };
        let copies = copies.into_iter().map(copy).collect::<Result<Vec<_>>>()?;
        Ok(json!({"story": story, "dependencies": dependencies, "copies": copies}))
    })
    .await
}

pub async fn cluster(State(app): State<Arc<App>>, uri: Uri) -> Reply {
    let About { cluster: name, .. } = query(&uri)?;
    aside(async move || {
        let cluster: Cluster =
            app.plane.api(&CLUSTER, "").get(&name).await?.context("the cluster has left the fleet")?;
        let member = app.member(&name, "");
        let (nodes, mut faults) = match member.client.api(&NODE, "").list::<Value>(&Selection::all()).await {
            Ok(nodes) => (nodes, Vec::new()),
            Err(error) => (Vec::new(), vec![format!("Its nodes cannot be read: {:#}", member.blame(error))]),
        };
        faults.extend(
            (nodes.len() > MOST_NODES).then(|| format!("{MOST_NODES} of its {} nodes are shown.", nodes.len())),
        );
        let mut nodes = Vec::from_iter(nodes.iter().map(|node| {
            let [cpu, memory] = ["cpu", "memory"].map(|resource| node.str_at(&["status", "allocatable", resource]));
            json!({
                "name": node.name(), "isReady": is_ready(node), "isCordoned": node["spec"]["unschedulable"] == true,
                "version": node.str_at(&["status", "nodeInfo", "kubeletVersion"]), "cpu": cpu, "memory": memory,
            })
        }));
        nodes.sort_by_key(|node| node["isReady"] == true);
        nodes.truncate(MOST_NODES);
        Ok(json!({"conditions": cluster.status.conditions, "nodes": nodes, "faults": faults}))
    })
    .await
}

pub async fn drain(State(app): State<Arc<App>>, uri: Uri) -> Reply {
    let About { cluster, .. } = query(&uri)?;
    aside(async move || {
        let drain = load::drain(&app.plane, &cluster, false).await?;
        let staying = drain.staying().map(|(id, why)| json!({"object": Subject::from(id), "message": why}));
        Ok(json!({"forecast": plan::print::json(&drain.forecast), "staying": Value::from_iter(staying)}))
    })
    .await
}

#[derive(Deserialize)]
struct Span {
    from: i64,
    to: i64,
}

pub async fn releases(State(app): State<Arc<App>>, uri: Uri) -> Reply {
    let (About { namespace, name, .. }, Span { from, to }) = (query(&uri)?, query(&uri)?);
    aside(async move || {
        let policy = load::rollout_policy(&app.plane, &namespace, &name).await?;
        Ok(rollout::print::differences_as_json([from, to], &load::release_diff(&app.plane, &policy, from, to).await?))
    })
    .await
}

pub async fn plan(State(app): State<Arc<App>>, uri: Uri, text: Bytes) -> Reply {
    let About { namespace, .. } = query(&uri)?;
    aside(async move || {
        let objects = plan::objects(&text)?;
        ensure!(!objects.is_empty(), "the text holds no object; paste YAML or JSON with an apiVersion and a kind");
        let manner = Manner { server_side: false, force: false, manager: None };
        let namespace = Some(namespace.trim()).filter(|it| !it.is_empty());
        Ok(plan::print::json(&load::what_if(&app.plane, objects, namespace, manner).await?))
    })
    .await
}
