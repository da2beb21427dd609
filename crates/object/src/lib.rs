//! Kubernetes objects as JSON, and the small value types inside them.
//!
//! Users' objects stay [`serde_json::Value`]s, because a typed read followed by a write would drop
//! the fields that we don't know. This crate knows nothing of Karmada, and does no I/O.

mod condition;
mod digest;
mod json;
pub mod jsonpath;
mod lean;
mod meta;
pub mod nesting;
mod nulls;
mod quantity;
mod resource;
mod selector;
mod sketch;
pub mod syntax;
mod taint;
mod time;
pub mod yaml;

pub use condition::{Condition, ConditionStatus, Conditions};
pub use digest::digest;
pub use json::{ObjectExt, is_default, split_api_version};
pub use lean::Lean;
pub use meta::{ObjectMeta, OwnerReference, StringMap};
pub use nulls::{Nulls, drop_nulls};
pub use quantity::{Quantity, QuantityError, ResourceList, add_resources};
pub use resource::ApiResource;
pub use selector::{LabelSelector, NodeSelector, NodeSelectorTerm, Requirement};
pub use sketch::LabelSketch;
pub use taint::{Taint, Toleration};
pub use time::Time;
