//! An operator for `M3DBCluster`s, which can take over from m3db-operator and needs no control plane.
//!
//! ```text
//! M3DBCluster -> a StatefulSet for each isolation group -> pods -> instances in M3's placement
//!
//! observe (live reads) -> steps (pure: one step, and why) -> execute -> status -> observe ...
//! ```
//!
//! Watches only say when to look. No decision rests on a cache or on memory, so the process may be killed anywhere.

pub mod bundle;
mod call;
mod check;
mod coordinator;
#[cfg(test)]
#[path = "../tests/double/mod.rs"]
mod double;
mod identity;
mod names;
mod namespace;
mod objects;
mod operator;
pub mod overview;
mod placement;
mod pods;
mod record;
mod resource;
mod roster;
mod status;
mod steps;

pub use self::operator::{Options, run};
