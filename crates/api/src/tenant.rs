//! `flotilla.io`: Tenants, which keep namespaces to some of the clusters.

use flotilla_object::{LabelSelector, ObjectMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    policy::ClusterAffinity,
    wire::{atomic, is_default},
};

/// Lets some namespaces, and the objects in them, go to certain clusters only.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tenant {
    #[serde(default)]
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    pub spec: TenantSpec,
}

/// The namespaces, and their clusters. A namespace of several Tenants goes only where all allow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TenantSpec {
    /// By name. They need not exist yet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespaces: Vec<String>,
    /// Further namespaces, by their labels.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(transform = atomic)]
    pub namespace_selector: Option<LabelSelector>,
    pub clusters: ClusterAffinity,
}
