//! What is on a cluster's disks: which instance each belongs to, and the shards and namespaces that they last had.
//!
//! A node deletes whatever its identity does not hold in the placement, and serves whatever that does hold, however empty
//! its disk is. Neither Kubernetes nor M3 knows which disk is whose, so it is kept in a ConfigMap, which stays for as
//! long as the volumes do.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_object::{ObjectExt, is_default};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::names;
use crate::objects::{marks, metadata};
use crate::placement::Placement;
use crate::resource::Cluster;

const KEY: &str = "roster.json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Roster {
    /// By pod. An entry is written before its pod is given the identity.
    pub holders: BTreeMap<String, Holder>,
    /// As it was last seen.
    pub placement: Option<Placement>,
    /// The options of each, as they were last seen beside a placement.
    pub namespaces: BTreeMap<String, Value>,
    /// The cluster was deleted, and took its placement out of etcd.
    #[serde(skip_serializing_if = "is_default")]
    pub is_cleared: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub behind: Behind,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Holder {
    /// The UID of the claim, or of the pod if its data is in an emptyDir.
    pub disk: String,
    /// The identity that last ran on that disk.
    pub id: String,
    /// It was made available without its data, and is to be refilled from its peers.
    #[serde(skip_serializing_if = "is_default")]
    pub is_hollow: bool,
    /// The disk has run under an instance whose data it lacked. Until the node has deleted the empty files from then,
    /// it would trust them over its peers.
    #[serde(skip_serializing_if = "is_default")]
    pub is_stale: bool,
}

/// Nodes that will not learn of a change until they restart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Behind {
    /// The UIDs of their pods.
    pub pods: BTreeSet<String>,
    /// The deleted namespaces that they still have.
    pub namespaces: BTreeSet<String>,
    /// They watch etcd from a revision that it no longer has, and so hear of no change at all.
    pub is_deaf: bool,
}

impl Roster {
    /// `live` is its ConfigMap. Without a readable one, nothing is known.
    pub fn read(live: Option<&Value>) -> Self {
        live.and_then(|live| serde_json::from_str(live.str_at(&["data", KEY])).ok()).unwrap_or_default()
    }

    /// Its ConfigMap. One that describes volumes has no owner, since they outlive the cluster.
    pub fn object(&self, cluster: &Cluster, live: Option<&Value>, has_volumes: bool) -> Value {
        let mut object = live.cloned().unwrap_or_else(|| {
            let metadata =
                ObjectMeta { labels: Some(marks(cluster, &[])), ..metadata(cluster, &names::roster(cluster.name())) };
            json!(ConfigMap { metadata, ..Default::default() })
        });
        if has_volumes {
            object.remove_at(&["metadata", "ownerReferences"]);
        }
        object.set_at(&["data", KEY], json!(self).to_string());
        object
    }
}
