//! What comes back from the members, as the status of a binding.

pub mod helm;
pub mod verdict;
