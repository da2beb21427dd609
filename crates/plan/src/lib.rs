//! Flotilla's decisions, as pure functions: no network, no files and no clock.
//!
//! An object flows through the modules in this order:
//!
//! | module | decides |
//! | --- | --- |
//! | [`admit`] | whether it may be stored, and with which defaults |
//! | [`claim`] | which policy it belongs to, and the binding that this calls for |
//! | [`place`] | its clusters, and each one's replicas |
//! | [`render`] | the Work that holds one cluster's copy |
//! | [`apply`] | what to write to, or delete from, that cluster |
//! | [`report`] | the status that comes back |
//!
//! [`pass`] takes one template from `claim` to `report`, and is the place to start reading. [`reason`] words what it says.
//! [`interpret`] tells every stage what an object of each kind means. [`rollout`], [`scale`], [`services`] and
//! [`cluster`] decide for the other controllers. [`pause`] says when nothing is written to a member. [`inherit`] keeps
//! what was taken over from Karmada as it is, and [`tenant`] a namespace to its clusters.

pub mod admit;
pub mod apply;
pub mod claim;
pub mod cluster;
pub mod find;
pub mod inherit;
pub mod interpret;
pub mod pass;
pub mod pause;
pub mod place;
pub mod reason;
pub mod render;
pub mod report;
pub mod rollout;
#[cfg(test)]
mod sample;
pub mod scale;
pub mod services;
pub mod settings;
pub mod tenant;
mod typed;
pub mod world;

pub use self::typed::typed;
