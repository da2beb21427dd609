//! A control plane in pods: the one description behind `init`, the [`operator`] and the chart, and the [`image`]
//! that the pods run.
//!
//! ```text
//! Installation + Record --Desired (pure)--> objects by stage --step--> host --observe--> Report
//! ```
//!
//! A reconcile keeps nothing in memory. What it must remember is on the host, in the record and the vault, and is
//! written before anything relies on it, so a reconcile may be cut short anywhere.

mod address;
pub mod backup;
mod check;
mod desired;
mod drift;
mod encryption;
mod host_rules;
pub mod image;
pub mod keeper;
mod members;
mod names;
mod objects;
mod observe;
pub mod operator;
mod pod;
pub mod preflight;
mod prompt;
mod reconcile;
mod record;
mod removal;
mod replacement;
mod report;
mod rights;
mod run;
mod schedule;
mod servers;
pub mod shape;
mod skew;
mod spec;
mod spread;
mod stall;
pub mod tasks;
mod vault;

pub use self::check::{conflicts, problems};
pub use self::desired::manifests;
pub use self::host_rules::{HostRules, Ids};
pub use self::names::{API_PORT, INSTANCE_LABEL, KUBECONFIG_KEY, Part};
pub use self::reconcile::step;
pub use self::record::{Stored, list, load};
pub use self::removal::remove_step;
pub use self::replacement::replace_member;
pub use self::report::{Refusal, Removal, Report, Stage, Stall, State};
pub use self::rights::{Right, kinds, rights};
pub use self::run::{remove, run};
pub use self::spec::*;
pub use self::vault::{admin_kubeconfig, certificates, encryption_key_name, etcd_tls, renew};

#[cfg(test)]
mod tests;
