//! Membership in pull mode.
//!
//! ```text
//! token -> trust the authority -> certificate, for which the control plane creates the Cluster -> agent on the member
//! ```
//!
//! [`register`] and [`unregister`] are run by a person; [`enrol`], [`Rotation`] and [`revoke_on_leaving`] by the agent.

mod credential;
mod deployment;
mod enrol;
mod register;
mod reported;
mod rotation;
pub mod token;
pub mod trust;
mod unregister;

pub use self::credential::{Stored, stored};
pub use self::deployment::{AGENT, DEFAULT_NAMESPACE, SECRET_NAME, Workload};
pub use self::enrol::{Enrolment, Profile, Report, enrol};
pub use self::register::{Register, Registered, register};
pub use self::reported::revoke_on_leaving;
pub use self::rotation::Rotation;
pub use self::unregister::{Unregister, unregister};
use super::Mark;

/// It names no control plane, since an agent has no right to read what would tell them apart.
pub(super) fn mark(cluster: &str) -> Mark {
    Mark::new("pull", cluster)
}
