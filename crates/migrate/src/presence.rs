//! Whose a control plane is, and whether its programs run. Nothing here writes.

use std::time::Duration;

use anyhow::Result;
use flotilla_api::{
    keys::{label, namespace},
    resources::{self, CLUSTER, CLUSTER_POLICY, WORK},
};
use flotilla_object::{ObjectExt, Time};
use flotilla_plan::settings;
use flotilla_runtime::{
    Client, Selection,
    builtin::{API_SERVICE, CONFIG_MAP, CUSTOM_RESOURCE_DEFINITION, LEASE},
    clock,
    registration::Entry,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::record::{self, Phase};

/// Karmada's controllers and ours take the same one.
pub const CONTROLLERS_LEASE: &str = "karmada-controller-manager";
/// What the name of a replica that is taking over starts with, in that lease.
pub const TAKER: &str = "flotilla-takeover-";
const LONGEST_LEASE_SECONDS: i64 = 60;
const POLL: Duration = Duration::from_millis(250);
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// It has no CRDs yet.
    Empty,
    Flotillas,
    Karmadas,
    Migrating(Phase),
}

pub async fn standing(plane: &Client) -> Result<Standing> {
    if let Some(record) = record::read(plane).await? {
        return Ok(Standing::Migrating(record.phase));
    }
    let name = format!("{}.{}", WORK.plural, WORK.group);
    let Some(definition) = plane.api(&CUSTOM_RESOURCE_DEFINITION, "").get::<Value>(&name).await? else {
        return Ok(Standing::Empty);
    };
    let is_ours = Entry::made(&definition)
        || plane.api(&CONFIG_MAP, namespace::SYSTEM).get::<Value>(settings::NAME).await?.is_some();
    Ok(if is_ours { Standing::Flotillas } else { Standing::Karmadas })
}

/// A sign that the programs which the control plane is registered with still run. It waits for a lease to lapse.
pub async fn sign_of_life(plane: &Client) -> Result<Option<String>> {
    if admits(plane).await {
        return Ok(Some("its webhook answers".into()));
    }
    let clusters = resources::published(&CLUSTER);
    let service = plane.api(&API_SERVICE, "").get::<Value>(&format!("{}.{}", clusters.version, clusters.group)).await?;
    let is_aggregated = service.is_some_and(|it| it.at(&["spec", "service"]).is_some_and(Value::is_object));
    if is_aggregated
        && plane.with_deadline(PATIENCE).api(&clusters, "").list::<Value>(&Selection::named("-")).await.is_ok()
    {
        return Ok(Some("its aggregated API server answers".into()));
    }
    for name in [CONTROLLERS_LEASE, "karmada-scheduler"] {
        if let Some(holder) = renewer(plane, name).await? {
            return Ok(Some(format!("{holder} holds the Lease {}/{name}", namespace::SYSTEM)));
        }
    }
    Ok(None)
}

/// Whether admission works. Karmada's and ours both give a policy its id.
pub async fn admits(plane: &Client) -> bool {
    let selector = json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": namespace::SYSTEM, "name": "none"});
    let policy = json!({"metadata": {"generateName": "flotilla-probe-"}, "spec": {"resourceSelectors": [selector]}});
    let answer = plane.with_deadline(PATIENCE).api(&CLUSTER_POLICY, "").dry_run().create::<Value>(&policy).await;
    answer.is_ok_and(|admitted| admitted.label(label::CLUSTER_POLICY_ID).is_some())
}

async fn renewer(plane: &Client, name: &str) -> Result<Option<String>> {
    let (api, mut first) = (plane.api(&LEASE, namespace::SYSTEM), None);
    let began = clock::now();
    loop {
        let lease: Value = api.get(name).await?.unwrap_or_default();
        let (holder, renewed) = (lease.str_at(&["spec", "holderIdentity"]), lease["spec"]["renewTime"].clone());
        let lasts = lease.int_at(&["spec", "leaseDurationSeconds"]).unwrap_or(0).min(LONGEST_LEASE_SECONDS);
        let lapses = Time::deserialize(&renewed).map_or(began, |time| time.min(began)).plus_seconds(lasts);
        if holder.is_empty() || holder.starts_with(TAKER) {
            return Ok(None);
        }
        if *first.get_or_insert_with(|| renewed.clone()) != renewed {
            return Ok(Some(holder.into()));
        }
        if clock::now() > lapses {
            return Ok(None);
        }
        tokio::time::sleep(POLL).await;
    }
}
