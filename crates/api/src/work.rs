//! `work.karmada.io`: Works, which hold exactly what one member cluster is to be given.

use flotilla_object::{Condition, ObjectMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::binding::Health;
use crate::policy::Drift;
use crate::wire::{AnyObject, is_default, no_default};

/// Objects to keep on the member cluster whose execution namespace this is in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Work {
    #[serde(default)]
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    pub spec: WorkSpec,
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: WorkStatus,
}

/// The objects, and how to treat them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkSpec {
    #[serde(default)]
    #[schemars(transform = no_default)]
    pub workload: WorkloadTemplate,
    /// Write nothing to the member. Status is still collected.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend_dispatching: Option<bool>,
    /// Leave the objects on the member when the Work is deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preserve_resources_on_deletion: Option<bool>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub flotilla: WorkExtensions,
}

/// Flotilla's own settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkExtensions {
    #[serde(default, skip_serializing_if = "is_default")]
    pub drift: Drift,
    /// Each new value has reported drift repaired once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sync: String,
}

/// The objects to keep on the member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadTemplate {
    /// Whole Kubernetes objects.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<AnyObject>")]
    pub manifests: Vec<Value>,
}

/// What became of the objects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkStatus {
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub manifest_statuses: Vec<ManifestStatus>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_repair: Option<Repair>,
}

/// A change on the member that was undone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Repair {
    /// How many there have been, with this one.
    pub count: i64,
    /// As JSON pointers. None if the object had been deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fields: Vec<String>,
    /// The field managers that had changed them. A member does not record who removes a field.
    #[serde(default, skip_serializing_if = "is_default")]
    pub managers: Vec<String>,
}

/// The state of one object on the member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ManifestStatus {
    pub identifier: ResourceIdentifier,
    /// The status of the object there.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "AnyObject")]
    pub status: Option<Value>,
    #[serde(default)]
    #[schemars(transform = no_default)]
    pub health: Health,
    /// A digest of the manifest that was last written.
    #[serde(default, skip_serializing_if = "is_default")]
    pub applied_digest: String,
    /// A digest of what the member made of that manifest. A later difference is drift.
    #[serde(default, skip_serializing_if = "is_default")]
    pub accepted_digest: String,
}

/// Names one of the manifests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceIdentifier {
    /// Its position in the list, from 0.
    pub ordinal: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: String,
    pub version: String,
    pub kind: String,
    /// The plural name.
    pub resource: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    pub name: String,
}
