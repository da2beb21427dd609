//! What a drain or a rebalance would move, and what it would not.

mod drain;
mod rebalance;
#[cfg(test)]
mod tests;

pub use self::{
    drain::{Drain, Standing, drain, is_in_service},
    rebalance::{Choice, Rebalance, rebalance, trigger},
};
