//! Decisions about a member cluster itself: its taints, its agent, and who may reach it.

pub mod agent;
pub mod impersonation;
pub mod profile;
pub mod remedy;
pub mod revocation;
pub mod search;
pub mod taint_edit;
pub mod taints;
