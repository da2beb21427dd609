//! What is kept in memory of each kind on the control plane, and how it is found.

mod bindings;
mod clusters;
mod kind;
mod phrases;
mod policies;
mod rollouts;
mod templates;
mod twins;
mod works;

pub use self::{
    bindings::{BindingIndex, CachedBinding, Group},
    clusters::{CachedCluster, standing},
    kind::Kind,
    phrases::Packed,
    policies::{CachedOverride, CachedPolicy, PolicyIndex},
    rollouts::{CachedAction, CachedRecord, CachedRollout},
    templates::{Lookup, Matters, Scope, Templates, View},
    twins::Twins,
    works::{CachedWork, WorkIndex, needing},
};
