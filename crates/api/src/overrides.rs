//! `policy.karmada.io`: override policies, which change an object on its way to particular clusters.

use std::collections::BTreeMap;

use flotilla_object::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::policy::{ClusterAffinity, OverrideStatus, ResourceSelector};
use crate::wire::{AnyValue, is_default, no_default, present};

/// Changes the objects that it selects, cluster by cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OverridePolicy {
    #[serde(default)]
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    pub spec: OverrideSpec,
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: OverrideStatus,
    /// Only in a rollout's revision: by cluster, the values that its variables had. It is never stored on the policy.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(skip)]
    pub pinned: BTreeMap<String, BTreeMap<String, String>>,
}

/// Which objects to change, and how.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OverrideSpec {
    /// An object is selected if any of these matches it. None selects every object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resource_selectors: Vec<ResourceSelector>,
    /// Applied in order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub override_rules: Vec<RuleWithCluster>,
    /// Deprecated: use `overrideRules`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target_cluster: Option<ClusterAffinity>,
    /// Deprecated: use `overrideRules`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overriders: Overriders,
    #[serde(default, skip_serializing_if = "is_default")]
    pub flotilla: OverrideExtensions,
}

/// Flotilla's own settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OverrideExtensions {
    /// In the overriders' values, replace `${cluster.name}`, `${cluster.provider}`, `${cluster.region}`,
    /// `${cluster.labels[KEY]}` and `${cluster.annotations[KEY]}`. `$${` is a literal `${`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub variables: bool,
}

/// Changes for some clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuleWithCluster {
    /// The clusters that the rule applies to. Unset means all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target_cluster: Option<ClusterAffinity>,
    #[serde(default)]
    #[schemars(transform = no_default)]
    pub overriders: Overriders,
}

/// Changes, applied in the order image, command, args, labels, annotations, field, plaintext.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overriders {
    #[serde(default, skip_serializing_if = "is_default")]
    pub plaintext: Vec<PlaintextOverrider>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub image_overrider: Vec<ImageOverrider>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub command_overrider: Vec<CommandArgsOverrider>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub args_overrider: Vec<CommandArgsOverrider>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels_overrider: Vec<LabelAnnotationOverrider>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations_overrider: Vec<LabelAnnotationOverrider>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub field_overrider: Vec<FieldOverrider>,
}

/// The change to make.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OverriderOperator {
    #[default]
    Add,
    Remove,
    Replace,
}

/// The change to make.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CommandArgsOperator {
    #[default]
    Add,
    Remove,
}

/// One JSON Patch operation on the object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlaintextOverrider {
    /// A JSON pointer.
    pub path: String,
    pub operator: OverriderOperator,
    /// What to add, or to replace with.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "present")]
    #[schemars(with = "AnyValue")]
    pub value: Option<Value>,
}

/// Changes one part of image references.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageOverrider {
    #[serde(default, skip_serializing_if = "is_default")]
    pub predicate: Option<ImagePredicate>,
    pub component: ImageComponent,
    pub operator: OverriderOperator,
    /// What to append, or to replace with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: String,
}

/// Picks one image. Unset means every container of a built-in workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImagePredicate {
    /// A JSON pointer to the image reference.
    pub path: String,
}

/// A part of `registry/repository:tag`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ImageComponent {
    #[default]
    Registry,
    Repository,
    Tag,
}

/// Changes the command or the arguments of a container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommandArgsOverrider {
    pub container_name: String,
    pub operator: CommandArgsOperator,
    /// The items to append or to remove.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: Vec<String>,
}

/// Changes labels or annotations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LabelAnnotationOverrider {
    pub operator: OverriderOperator,
    /// The keys to change, with their values.
    pub value: BTreeMap<String, String>,
}

/// Changes a JSON or YAML document held in a string field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FieldOverrider {
    /// A JSON pointer to the string.
    pub field_path: String,
    /// Changes to a JSON document. Not together with `yaml`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub json: Vec<SubPathOperation>,
    /// Changes to a YAML document. Not together with `json`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub yaml: Vec<SubPathOperation>,
}

/// One JSON Patch operation inside the document.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SubPathOperation {
    /// A JSON pointer within the document.
    pub sub_path: String,
    pub operator: OverriderOperator,
    /// What to add, or to replace with.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "present")]
    #[schemars(with = "AnyValue")]
    pub value: Option<Value>,
}
