//! The APIService, and the Service behind it, by which a member's API server finds the simulated metrics.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_runtime::builtin::{API_SERVICE, SERVICE};
use flotilla_runtime::{Client, Deletion, discovery, wait};
use serde_json::{Value, json};

use super::{Metrics, usage::API_VERSION};

/// With its namespace, this is the `METRICS_HOST` that the certificate is for.
const SERVICE_NAME: &str = "simulated-metrics";
const NAMESPACE: &str = "kube-system";
const NAME: &str = "v1beta1.metrics.k8s.io";
const PATIENCE: Duration = Duration::from_secs(40);

/// Writes only what differs, and waits until discovery is whole. An APIService that a user has made is left alone.
pub async fn register(client: &Client, metrics: &Metrics) -> Result<()> {
    if client.api(&API_SERVICE, "").get(NAME).await?.is_some_and(|held| !is_ours(&held)) {
        return Ok(());
    }
    let authority = tokio::fs::read(&metrics.ca_file).await;
    let authority = authority.with_context(|| format!("cannot read {}", metrics.ca_file.display()))?;
    // A Service's endpoints may not be on loopback, but an external name may.
    let service = json!({"type": "ExternalName", "externalName": metrics.listen.ip()});
    // A new API server makes its system namespaces a moment after it is ready.
    wait::until("the metrics' Service", PATIENCE, || ensure_spec(client, &SERVICE, SERVICE_NAME, &service)).await?;
    let spec = json!({
        "group": "metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100,
        "service": {"namespace": NAMESPACE, "name": SERVICE_NAME, "port": metrics.listen.port()},
        "caBundle": BASE64_STANDARD.encode(authority),
    });
    ensure_spec(client, &API_SERVICE, NAME, &spec).await?;
    wait::until("the API server to take up the metrics", PATIENCE, || async {
        client.get_json::<Value>(&format!("/apis/{API_VERSION}")).await?;
        ensure!(discovery::fetch(client).await?.resolve(API_VERSION, "PodMetrics").is_some(), "discovery lacks them");
        Ok(())
    })
    .await
}

/// An APIService with nothing behind it would keep every deleted namespace from going.
pub async fn withdraw(client: &Client) -> Result<()> {
    let api = client.api(&API_SERVICE, "");
    if let Some(held) = api.get(NAME).await?.filter(is_ours) {
        client.api(&SERVICE, NAMESPACE).delete_if(SERVICE_NAME, |_| true).await?;
        api.delete(NAME, Deletion::of(held.uid())).await?;
    }
    Ok(())
}

fn is_ours(api_service: &Value) -> bool {
    api_service.str_at(&["spec", "service", "name"]) == SERVICE_NAME
}

async fn ensure_spec(client: &Client, kind: &ApiResource, name: &str, spec: &Value) -> Result<()> {
    let api = client.api(kind, NAMESPACE);
    let mut fields = spec.as_object().into_iter().flatten();
    let held: Option<Value> = api.get(name).await?;
    if !held.is_some_and(|held| fields.all(|(field, value)| held.at(&["spec", field]) == Some(value))) {
        api.apply::<Value>(&json!({"metadata": {"name": name}, "spec": spec})).await?;
    }
    Ok(())
}
