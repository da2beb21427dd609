//! What changes a workload's replicas, or has them placed afresh.

pub mod autoscale;
pub mod cron;
pub mod member_hpa;
pub mod rebalance;
