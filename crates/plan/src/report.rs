//! What comes back from the members, as the status of a binding.

pub mod drift;
pub mod helm;
pub mod policy;
pub mod trouble;
pub mod verdict;
