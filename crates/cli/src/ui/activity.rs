//! An object's pods, events and logs, from the members that have it.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use anyhow::Result;
use axum::{body::Body, extract::State, response::IntoResponse};
use flotilla_api::names::Identity;
use flotilla_insight::load;
use flotilla_object::{ApiResource, ObjectExt, Time};
use flotilla_runtime::{
    Selection,
    builtin::{EVENT, POD},
    discovery,
};
use futures::{StreamExt, stream};
use http::Uri;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    App,
    details::About,
    reply::{Reply, aside, query},
};
use crate::verbs::{
    events::{self, last_seen},
    pods::{is_ready, selector_of},
    scope::{Site, escape, object_path},
};

const PATIENCE: Duration = Duration::from_secs(5);
const MEMBERS_AT_ONCE: usize = 16;
const MOST_PODS: usize = 200;
const MOST_EVENTS: usize = 50;
const FIRST_LINES: usize = 500;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Places {
    /// With commas between them.
    clusters: String,
    pod: String,
    container: String,
}

impl App {
    pub fn member(&self, cluster: &str, namespace: &str) -> Site {
        let site = Site::member(&self.plane.with_deadline(PATIENCE), cluster);
        let in_view =
            || site.client.under(&load::view_path(&escape(namespace).to_string(), &escape(cluster).to_string()));
        Site { client: if self.scene.borrow().is_confined { in_view() } else { site.client.clone() }, ..site }
    }
}

pub async fn of_object(State(app): State<Arc<App>>, uri: Uri) -> Reply {
    let (about, Places { clusters, .. }): (About, _) = (query(&uri)?, query(&uri)?);
    aside(async move || {
        let (kind, id) = load::identify(&discovery::fetch(&app.plane).await?, &about.named(), &about.namespace)?;
        let members = clusters.split_terminator(',').map(|cluster| app.member(cluster, &id.namespace));
        let reads = stream::iter(members.chain([Site::plane(&app.plane)])).map(async |site| {
            tokio::try_join!(pods_on(&site, &kind, &id), events_on(&site, &id)).map_err(|error| site.blame(error))
        });
        let (mut pods, mut events, mut faults) = (Vec::new(), Vec::new(), Vec::new());
        for answer in reads.buffered(MEMBERS_AT_ONCE).collect::<Vec<_>>().await {
            match answer {
                Ok(found) => _ = (pods.extend(found.0), events.extend(found.1)),
                Err(error) => faults.push(format!("{error:#}")),
            }
        }
        faults.extend((pods.len() > MOST_PODS).then(|| format!("{MOST_PODS} of its {} pods are shown.", pods.len())));
        pods.sort_by_key(|pod| pod["isReady"] == true);
        events.sort_by_cached_key(|event| Reverse(event.str_at(&["time"]).parse::<Time>().ok()));
        pods.truncate(MOST_PODS);
        events.truncate(MOST_EVENTS);
        Ok(json!({"pods": pods, "events": events, "faults": faults}))
    })
    .await
}

async fn pods_on(site: &Site, kind: &ApiResource, id: &Identity) -> Result<Vec<Value>> {
    let copy = match site.cluster {
        // A view gives no Secret, and none has pods.
        Some(_) if kind.kind != "Secret" => site.client.api(kind, &id.namespace).get::<Value>(&id.name).await?,
        _ => None,
    };
    let pods = match copy.as_ref().map(selector_of) {
        _ if *kind == POD => Vec::from_iter(copy),
        Some(Ok(labels)) => site.client.api(&POD, &id.namespace).list(&Selection::labels(labels)).await?,
        _ => Vec::new(),
    };
    let gist = |pod: &Value| {
        let statuses = pod.list_at(&["status", "containerStatuses"]);
        let hitch = statuses.iter().find_map(|it| it.at(&["state", "waiting", "reason"])?.as_str());
        json!({
            "cluster": site.cluster, "name": pod.name(), "isReady": is_ready(pod),
            "phase": if pod.is_terminating() { "Terminating" } else { hitch.unwrap_or(pod.str_at(&["status", "phase"])) },
            "restarts": statuses.iter().filter_map(|it| it.int_at(&["restartCount"])).fold(0, i64::saturating_add),
            "containers": Value::from_iter(pod.list_at(&["spec", "containers"]).iter().map(|it| it.str_at(&["name"]))),
        })
    };
    Ok(pods.iter().map(gist).collect())
}

async fn events_on(site: &Site, id: &Identity) -> Result<Vec<Value>> {
    let own = events::about(&id.kind, &id.name);
    let gist = |it: &Value| json!({"cluster": site.cluster, "time": last_seen(it), "type": it["type"], "reason": it["reason"], "message": it["message"]});
    Ok(site.client.api(&EVENT, &id.namespace).list::<Value>(&own).await?.iter().map(gist).collect())
}

pub async fn log(State(app): State<Arc<App>>, uri: Uri) -> Reply<impl IntoResponse> {
    let (About { cluster, namespace, .. }, Places { pod, container, .. }) = (query(&uri)?, query(&uri)?);
    let (member, pod) = (app.member(&cluster, &namespace), object_path(&POD, &namespace, &pod)?);
    let path = format!("{pod}/log?follow=true&tailLines={FIRST_LINES}&container={}", escape(&container));
    let body = member
        .client
        .stream(&path, "*/*")
        .await
        .map_err(|error| member.blame(error).context("The log cannot be read"))?;
    Ok(([(http::header::CONTENT_TYPE, "text/plain; charset=utf-8")], Body::new(body)))
}
