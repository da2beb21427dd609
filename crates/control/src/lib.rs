//! The reconcilers, and the connections to member clusters.
//!
//! ```text
//!                 propagate                      member
//! template + policy -> binding -> Work per cluster -> member object
//! template status <- binding status <- Work status <- member status
//! ```
//!
//! A pass takes a snapshot of the caches, asks `flotilla_plan` what should be, and writes what differs.
//! `cluster` keeps one connection for each Cluster and its status current. For a pull member, `agent` runs that
//! connection inside the member, and `pull` is what the control plane does for it.

pub mod agent;
mod cache;
mod cluster;
mod impersonation;
mod interpreter;
mod kinds;
mod ledger;
mod member;
mod metrics;
mod plane;
mod policies;
mod propagate;
mod pull;
mod removals;
mod scaling;
mod services;
mod steps;
mod triggers;
mod works;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
use flotilla_api::keys::namespace;
use flotilla_object::ObjectExt;
use flotilla_plan::claim::skip::{self, Skips};
use flotilla_runtime::{Client, Lease, Metrics, builtin};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{metrics::Meters, plane::Plane};

/// Karmada's name, so that the two never reconcile one control plane at once.
const LEASE: &str = "karmada-controller-manager";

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

    fn end(&self) {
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

/// Campaigns for the lease, and reconciles while it is ours, until `shutdown`.
///
/// Losing the lease stops the reconcilers but not the process, which goes on serving and campaigns again.
pub async fn run(client: Client, options: Options, metrics: &Metrics, shutdown: CancellationToken) -> Result<()> {
    let skips = Skips::new(&options.skipped_apis, &options.skipped_namespaces)?;
    let meters = Arc::new(Meters::register(metrics));
    if !options.leader_elect {
        shutdown.run_until_cancelled(Plane::run(client, options, skips, meters)).await;
        return Ok(());
    }
    let identity = identity(&options.identity);
    let term = |fence| Plane::run(client.fenced(fence), options.clone(), skips.clone(), meters.clone());
    let loading = options.loading.clone();
    let lease = Lease::new(&client, namespace::SYSTEM, LEASE, &identity).on_standby(move || loading.end());
    lease.lead(&shutdown, &meters.leading, term).await;
    Ok(())
}

/// The UID of its `kube-system`, which a restore of etcd brings back and no other control plane has.
async fn plane_id(plane: &Client) -> String {
    let mut attempt = 0_u64;
    loop {
        attempt += 1;
        match plane.api(&builtin::NAMESPACE, "").get::<Value>("kube-system").await {
            Ok(Some(namespace)) => return namespace.uid().into(),
            Err(error) if attempt % 60 == 5 => {
                tracing::warn!(%error, "nothing is delivered until the control plane's kube-system can be read");
            }
            _ => {}
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

fn identity(given: &str) -> String {
    if given.is_empty() { uuid::Uuid::new_v4().to_string() } else { given.into() }
}
