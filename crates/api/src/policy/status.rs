//! What a policy reports of the objects that it selects.

use flotilla_object::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::wire::{is_default, no_default};

/// How the objects that the policy holds are doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyStatus {
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// The policy's resourceVersion when that generation was first seen. A lazy policy acts on objects that are newer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_resource_version: String,
    /// How many objects it holds.
    #[serde(default)]
    #[schemars(transform = no_default)]
    pub matched: i64,
    /// How many of those are applied and healthy on every target.
    #[serde(default)]
    #[schemars(transform = no_default)]
    pub ready: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}

/// How far the policy reaches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OverrideStatus {
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// How many of the propagated objects it selects.
    #[serde(default)]
    #[schemars(transform = no_default)]
    pub matched: i64,
}
