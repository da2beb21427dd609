//! What the flags of `serve` choose for the controllers.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use flotilla_plan::claim::skip;

#[derive(Clone, Debug)]
pub struct Options {
    /// This replica's name on the lease; a random one if empty.
    pub identity: String,
    pub leader_elect: bool,
    pub member_hpas: MemberHpas,
    /// `;`-separated APIs that are never propagated.
    pub skipped_apis: String,
    /// Patterns of namespaces whose contents are never propagated.
    pub skipped_namespaces: Vec<String>,
    /// Whether workloads are held to the `overall` limits of FederatedResourceQuotas.
    pub enforce_quota: bool,
    /// How long a replica may be unschedulable on a member before it is moved; `None` turns the descheduler off.
    pub deschedule_after: Option<Duration>,
    /// The least time from the start of one eviction to the next.
    pub eviction_interval: Duration,
    /// Whether steps that succeed are recorded as events too.
    pub step_events: bool,
    pub loading: Loading,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            identity: String::new(),
            leader_elect: true,
            member_hpas: MemberHpas::default(),
            skipped_apis: String::new(),
            skipped_namespaces: vec![skip::DEFAULT_NAMESPACES.into()],
            enforce_quota: false,
            deschedule_after: None,
            eviction_interval: Duration::from_secs(2),
            step_events: false,
            loading: Loading::default(),
        }
    }
}

/// Lasts from the start until this replica has loaded its caches, or has found that another leads.
#[derive(Clone, Debug, Default)]
pub struct Loading(Arc<AtomicBool>);

impl Loading {
    pub fn is_over(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub(crate) fn end(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// What is done, unasked, for the HorizontalPodAutoscalers of members.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemberHpas {
    /// Label the target of a propagated autoscaler, so that all its copies keep their replicas, scaled or not.
    pub mark_targets: bool,
    /// Set the replicas of a divided Deployment with that label to what its members run.
    pub sync_replicas: bool,
}
