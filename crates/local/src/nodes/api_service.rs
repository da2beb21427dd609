//! The APIService, and the Service behind it, by which a member's API server finds the simulated metrics.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_runtime::builtin::{API_SERVICE, SERVICE};
use flotilla_runtime::{Client, Deletion, discovery, manifest, wait};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Service, ServiceSpec};
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::{APIService, APIServiceSpec, ServiceReference};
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
    let spec = ServiceSpec {
        type_: Some("ExternalName".into()),
        external_name: Some(metrics.listen.ip().to_string()),
        ..Default::default()
    };
    let service = json!(Service { metadata: manifest::named(SERVICE_NAME), spec: Some(spec), status: None });
    // A new API server makes its system namespaces a moment after it is ready.
    wait::until("the metrics' Service", PATIENCE, || ensure_spec(client, &SERVICE, &service)).await?;
    let spec = APIServiceSpec {
        group: Some("metrics.k8s.io".into()),
        version: Some("v1beta1".into()),
        group_priority_minimum: 100,
        version_priority: 100,
        service: Some(ServiceReference {
            namespace: Some(NAMESPACE.into()),
            name: Some(SERVICE_NAME.into()),
            port: Some(metrics.listen.port().into()),
        }),
        ca_bundle: Some(ByteString(authority)),
        insecure_skip_tls_verify: None,
    };
    let api_service = json!(APIService { metadata: manifest::named(NAME), spec: Some(spec), status: None });
    ensure_spec(client, &API_SERVICE, &api_service).await?;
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

async fn ensure_spec(client: &Client, kind: &ApiResource, wanted: &Value) -> Result<()> {
    let api = client.api(kind, NAMESPACE);
    let mut fields = wanted["spec"].as_object().into_iter().flatten();
    let held: Option<Value> = api.get(wanted.name()).await?;
    if !held.is_some_and(|held| fields.all(|(field, value)| held.at(&["spec", field]) == Some(value))) {
        api.apply::<Value>(wanted).await?;
    }
    Ok(())
}
