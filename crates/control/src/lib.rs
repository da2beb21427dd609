//! The reconcilers, and the connections to member clusters.
//!
//! ```text
//!                 propagate                      member
//! template + policy -> binding -> Work per cluster -> member object
//! template status <- binding status <- Work status <- member status
//! ```
//!
//! A controller reads its caches, asks `flotilla_plan` what should be, and writes what differs. Its `Context` lists
//! all that it may touch, and `wiring` alone builds those. `triggers` says which change queues which key.
//!
//! `cluster` keeps one connection for each Cluster and its status current. For a pull member, `agent` runs that
//! connection inside the member, and `pull` is what the control plane does for it.

pub mod agent;
mod cache;
mod census;
mod cluster;
mod early;
mod events;
mod identity;
mod impersonation;
mod interpreter;
mod kinds;
mod ledger;
mod member;
mod metrics;
mod options;
mod policies;
mod profiles;
mod propagate;
mod pull;
mod removals;
mod repairs;
mod rollouts;
mod scaling;
mod served;
mod services;
mod settings;
mod template_queue;
mod tenants;
mod triggers;
mod wiring;
mod works;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use flotilla_api::keys::namespace;
use flotilla_plan::claim::skip::Skips;
use flotilla_runtime::{Client, Lease, Metrics};
use tokio_util::sync::CancellationToken;

use self::metrics::Meters;
pub use self::options::{Loading, MemberHpas, Options};

/// Karmada's name, so that the two never reconcile one control plane at once.
const LEASE: &str = "karmada-controller-manager";
const LEASE_POLL: Duration = Duration::from_millis(400);

/// Campaigns for the lease, and reconciles while it is ours, until `shutdown`.
///
/// Losing the lease stops the reconcilers but not the process, which goes on serving and campaigns again.
pub async fn run(client: Client, options: Options, metrics: &Metrics, shutdown: CancellationToken) -> Result<()> {
    let skips = Skips::new(&options.skipped_apis, &options.skipped_namespaces)?;
    let meters = Arc::new(Meters::register(metrics));
    if !options.leader_elect {
        shutdown.run_until_cancelled(wiring::run(client, options, skips, meters)).await;
        return Ok(());
    }
    let identity = identity::replica(&options.identity);
    let term = |fence| wiring::run(client.fenced(fence), options.clone(), skips.clone(), meters.clone());
    let loading = options.loading.clone();
    let lease = Lease::new(&client, namespace::SYSTEM, LEASE, &identity)
        .polled_every(LEASE_POLL)
        .on_standby(move || loading.end());
    lease.lead(&shutdown, &meters.leading, term).await;
    Ok(())
}
