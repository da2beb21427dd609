//! What a migration keeps on the control plane: its phase in a ConfigMap, and each saved object in a Secret.
//!
//! Secrets, because a Cluster's `proxyHeader` may hold a credential.

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_api::keys::{label, namespace};
use flotilla_object::{ApiResource, ObjectExt, Time, digest};
use flotilla_runtime::{
    Client, Deletion, Selection,
    builtin::{CONFIG_MAP, SECRET},
    manifest,
};
use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, Secret},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const NAME: &str = "flotilla-migration";
const FORMAT: &str = "1";
/// Its value is the saved object's kind.
const SAVED: &str = "flotilla.io/saved-from-karmada";
const KEY: &str = "object.json";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    Prepared,
    TakingOver,
    Done,
    Returning,
    /// Karmada's aggregated server has the Clusters again, and only tidying is left.
    Returned,
}

#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub phase: Phase,
    /// By the API server's clock.
    pub prepared: Time,
}

pub async fn read(plane: &Client) -> Result<Option<Record>> {
    let Some(stored) = plane.api(&CONFIG_MAP, namespace::SYSTEM).get::<Value>(NAME).await? else { return Ok(None) };
    let unreadable =
        || format!("the ConfigMap {}/{NAME} is damaged, or was written by a newer Flotilla", namespace::SYSTEM);
    ensure!(stored["data"]["format"] == FORMAT, unreadable());
    let phase = Phase::deserialize(&stored["data"]["phase"]).with_context(unreadable)?;
    Ok(Some(Record { phase, prepared: Time::deserialize(&stored["metadata"]["creationTimestamp"])? }))
}

pub async fn enter(plane: &Client, phase: Phase) -> Result<()> {
    let patch = json!({"data": {"phase": phase}});
    plane
        .api(&CONFIG_MAP, namespace::SYSTEM)
        .merge_patch::<Value>(NAME, &patch)
        .await
        .context("cannot record the step")?;
    Ok(())
}

/// Replaces what was saved. Until all of it is stored, the control plane counts as not prepared.
pub async fn save(plane: &Client, objects: &[Value]) -> Result<()> {
    remove(plane).await?;
    let secrets = plane.api(&SECRET, namespace::SYSTEM);
    crate::each(objects.iter().map(async |object| {
        let name = format!("{NAME}-{}", digest(&(object.kind(), object.name())));
        let data = [(KEY.to_owned(), ByteString(object.to_string().into()))].into();
        let secret = Secret { metadata: metadata(&name, Some(object.kind())), data: Some(data), ..Secret::default() };
        secrets.create::<Value>(&secret).await.with_context(|| format!("cannot save {}", object.name()))?;
        Ok(())
    }))
    .await?;
    let data = manifest::string_map(&[("format", FORMAT), ("phase", "Prepared")]);
    let record = ConfigMap { metadata: metadata(NAME, None), data: Some(data), ..ConfigMap::default() };
    plane.api(&CONFIG_MAP, namespace::SYSTEM).create::<Value>(&record).await.context("cannot record the step")?;
    Ok(())
}

pub async fn saved(plane: &Client, kind: &ApiResource) -> Result<Vec<Value>> {
    let secrets =
        crate::list(plane, &SECRET, namespace::SYSTEM, Selection::labels(format!("{SAVED}={}", kind.kind))).await?;
    let read =
        |secret: &Value| anyhow::Ok(serde_json::from_slice(&BASE64_STANDARD.decode(secret.str_at(&["data", KEY]))?)?);
    secrets.iter().map(|it| read(it).with_context(|| format!("the Secret {} is damaged", it.name()))).collect()
}

pub async fn remove(plane: &Client) -> Result<()> {
    plane.api(&CONFIG_MAP, namespace::SYSTEM).delete_if(NAME, |_| true).await?;
    let secrets = plane.api(&SECRET, namespace::SYSTEM);
    for secret in crate::list(plane, &SECRET, namespace::SYSTEM, Selection::labels(SAVED)).await? {
        secrets.delete(secret.name(), Deletion::of(secret.uid())).await?;
    }
    Ok(())
}

fn metadata(name: &str, saved_kind: Option<&str>) -> ObjectMeta {
    let labels = Vec::from_iter([(label::SYSTEM, "true")].into_iter().chain(saved_kind.map(|kind| (SAVED, kind))));
    ObjectMeta { labels: Some(manifest::string_map(&labels)), ..manifest::named_in(namespace::SYSTEM, name) }
}
