//! Where a binding's object goes: choosing clusters, dividing replicas, and moving them without a gap.

pub mod affinity;
pub mod capacity;
pub mod drain;
pub mod failback;
pub mod failover;
pub mod handover;
pub mod preempt;
pub mod quota;
pub mod schedule;
