//! What the control plane lets a pull member's agent be and do.
//!
//! [`approval`] gives out identities, [`rights`] says what each may reach, and [`refusal`] limits what it may write
//! there, which RBAC cannot.

pub mod allowance;
pub mod approval;
mod guard;
pub mod rights;

pub use self::guard::refusal;

#[cfg(test)]
mod tests;
