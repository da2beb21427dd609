//! The types of Karmada's API, the names and keys that go with them, and their schemas.
//!
//! An object is `{ metadata, spec, status }`; the client adds `apiVersion` and `kind` from [`resources`].
//! Namespaced and cluster-scoped twins share one type and are told apart by an empty namespace.
//! Doc comments on types and fields are what `kubectl explain` prints.

pub mod accounts;
pub mod agent;
pub mod apps;
pub mod autoscaling;
pub mod binding;
pub mod cluster;
pub mod config;
pub mod crds;
pub mod gates;
pub mod keys;
pub mod multicluster;
pub mod names;
pub mod networking;
pub mod operator;
pub mod overrides;
pub mod pause;
pub mod policy;
pub mod quota;
pub mod remedy;
pub mod resources;
pub mod rollout;
pub mod search;
pub mod taint_policy;
pub mod tenant;
mod wire;
pub mod work;

/// The oldest minor version of Kubernetes that a control plane may run. Members and hosts may be older.
///
/// The API server encrypts custom resources from 1.26, and heeds a webhook's `matchConditions` from 1.28.
pub const OLDEST_PLANE: u32 = 28;
