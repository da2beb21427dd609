//! The ConfigMap that holds the last request, and what has been settled while carrying it out.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use flotilla_object::ObjectExt;
use flotilla_runtime::builtin::CONFIG_MAP;
use flotilla_runtime::manifest::string_map;
use flotilla_runtime::{Client, Selection};
use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::replacement::Replacement;
use super::{INSTANCE_LABEL, Installation, names, skew};

/// "2" has the fields of "1". A release that knows only "1" would take the encryption key from the API server.
const FORMAT: &str = "2";
const READABLE: [&str; 2] = ["1", FORMAT];

/// An installation as the host has it, less key material.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Stored {
    pub installation: Installation,
    /// Its pods are gone or going, and its data and authorities kept.
    pub removed: bool,
    /// Its etcd has answered, so there may be data to lose.
    pub started: bool,
    pub(super) settled: Settled,
}

/// Choices that are made once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Settled {
    /// The node that has each member's directory.
    pub nodes: BTreeMap<String, String>,
    /// The members whose directories etcd may write to.
    pub prepared: BTreeSet<String>,
    /// Whether no two members may share a node. Those of an earlier release might, and would no longer be scheduled.
    pub apart: bool,
    pub replacement: Option<Replacement>,
    /// The members that have been replaced, and so join the others where the first ones founded etcd.
    pub rejoined: BTreeSet<String>,
    /// The members and nodes of the directories that replacements have left behind.
    pub abandoned: BTreeSet<(String, String)>,
    pub ran: skew::Ran,
    pub node_port: Option<i64>,
    /// The node at which the node port is advertised.
    pub advertised_node: Option<String>,
    /// That node's address, for the keeper, which may not read nodes.
    pub advertised_address: Option<String>,
    /// The volumes of the claims that a purge has deleted.
    pub released: BTreeSet<String>,
    /// The name of the key that the data may be encrypted with.
    pub encryption_key: Option<String>,
    /// How often encryption has come back from the user's own configuration, which may have stored things in the clear.
    pub encryption_returns: u32,
}

impl Settled {
    /// For an etcd that has no data, and may be laid out anew.
    pub fn forget_members(&mut self) {
        self.nodes.clear();
        self.prepared.clear();
        self.rejoined.clear();
        self.ran.clear();
        self.replacement = None;
    }
}

impl Stored {
    /// `None` if the ConfigMap is not a record.
    pub(super) fn read(object: &Value) -> Result<Option<Self>> {
        let Some(text) = object["data"]["installation"].as_str().filter(|_| object.label(INSTANCE_LABEL).is_some())
        else {
            return Ok(None);
        };
        let (name, format) = (object.name(), object.str_at(&["data", "format"]));
        ensure!(
            READABLE.contains(&format),
            "the ConfigMap {name} is in the format {format:?}; use the newer Flotilla that wrote it"
        );
        serde_json::from_str(text).with_context(|| format!("the ConfigMap {name} is damaged; restore it from a backup"))
    }

    pub(super) fn object(&self) -> Value {
        let metadata = self.installation.lasting(&names::record(&self.installation.name));
        let data = string_map(&[("format", FORMAT), ("installation", &json!(self).to_string())]);
        json!(ConfigMap { metadata, data: Some(data), ..Default::default() })
    }
}

/// What was last installed under this name, unless it has been purged.
pub async fn load(client: &Client, namespace: &str, name: &str) -> Result<Option<Stored>> {
    let found = client.api(&CONFIG_MAP, namespace).get(&names::record(name)).await;
    Stored::read(&found.context("cannot read the installation's record")?.unwrap_or_default())
}

/// The names of the installations in a namespace.
pub async fn list(client: &Client, namespace: &str) -> Result<Vec<String>> {
    let all: Vec<Value> = client.api(&CONFIG_MAP, namespace).list(&Selection::labels(INSTANCE_LABEL)).await?;
    let name = |it: &Value| it.label(INSTANCE_LABEL).filter(|name| names::record(name) == it.name()).map(Into::into);
    Ok(all.iter().filter_map(name).collect())
}
