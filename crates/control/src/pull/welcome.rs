//! Keeps what `register` needs before it has an identity: cluster-info, and the rights of bootstrap tokens.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use flotilla_api::agent::CLUSTER_INFO;
use flotilla_object::ObjectExt;
use flotilla_plan::cluster::agent::rights;
use flotilla_runtime::{Client, Selection, Store, builtin::CONFIG_MAP, watch};
use serde_json::Value;
use tokio::{sync::Notify, time::timeout};

use super::KINDS;

/// Where the API server publishes the authority of its clients, which in our installations signs its own certificate.
const AUTHORITY: (&str, &str) = ("kube-system", "extension-apiserver-authentication");
/// Tells our cluster-info from one that an administrator or another installer keeps.
const OURS: &str = "flotilla.io/cluster-info";
const PERIOD: Duration = Duration::from_secs(60);
const PERIOD_WHILE_FAILING: Duration = Duration::from_secs(5);

pub async fn run(client: Client) {
    let changed = Arc::new(Notify::new());
    let _watches = [AUTHORITY, CLUSTER_INFO].map(|(namespace, name)| {
        let changed = changed.clone();
        let store = Store::<()>::new(move |_| changed.notify_one());
        watch(client.api(&CONFIG_MAP, namespace), Selection::named(name), store)
    });
    let mut failing = false;
    loop {
        let result = keep(&client).await;
        if let (Err(error), false) = (&result, failing) {
            tracing::warn!("clusters cannot register yet: {error:#}");
        }
        failing = result.is_err();
        let _ = timeout(if failing { PERIOD_WHILE_FAILING } else { PERIOD }, changed.notified()).await;
    }
}

async fn keep(client: &Client) -> Result<()> {
    for wanted in rights::of_registration() {
        let Some(kind) = KINDS.iter().find(|kind| kind.kind == wanted.kind()) else { continue };
        let api = client.api(kind, wanted.namespace());
        let live: Value = api.get(wanted.name()).await?.unwrap_or_default();
        if ["rules", "subjects"].iter().any(|field| live[field] != wanted[field]) {
            api.apply::<Value>(&wanted).await?;
        }
    }
    let published: Value = client.api(&CONFIG_MAP, AUTHORITY.0).get(AUTHORITY.1).await?.unwrap_or_default();
    let authority = published["data"]["client-ca-file"].as_str().context("the API server names no client authority")?;
    let (api, mut wanted) = (client.api(&CONFIG_MAP, CLUSTER_INFO.0), rights::cluster_info(authority));
    wanted.set_label(OURS, "true");
    let is_stale =
        |live: Value| live.label(OURS).is_some() && live["data"]["kubeconfig"] != wanted["data"]["kubeconfig"];
    if api.get(CLUSTER_INFO.1).await?.is_none_or(is_stale) {
        api.apply::<Value>(&wanted).await?;
    }
    Ok(())
}
