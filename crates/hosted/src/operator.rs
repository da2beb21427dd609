//! The operator: keeps one control plane for each `Karmada` object, by the same [`crate::step`] as `init`.
//!
//! ```text
//! Karmada --convert--> Installation --step--> Report --status--> Karmada's status and events
//! ```
//!
//! A reconcile runs when the object changes, when anything of its installation changes on the host, and when the
//! last report asks for one, as it does before a certificate is due.

pub mod bundle;
mod convert;
pub mod follow;
mod hosts;
mod metrics;
mod reconcile;
mod secrets;
mod status;
mod teardown;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use flotilla_runtime::{Client, Lease, Listener, Metrics};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::metrics::Meters;
use self::reconcile::Operator;

/// Karmada's name, so that its operator and ours never act at once from one namespace.
const LEASE: &str = "karmada-operator";

#[derive(Clone, Debug)]
pub struct Options {
    /// What Flotilla's pods run.
    pub image: String,
    /// The one namespace whose Karmadas are reconciled; empty for all.
    pub watch_namespace: String,
    /// The value that a Karmada's class label must have; empty for those without one.
    pub class: String,
    /// Where the lease is; `None` does without one.
    pub lease_namespace: Option<String>,
    pub status_listen: SocketAddr,
}

/// Keeps the CRD current, and reconciles while the lease is ours, until `shutdown`.
pub async fn run(client: Client, options: Options, shutdown: CancellationToken) -> Result<()> {
    let metrics = Metrics::with_queues();
    let meters = Arc::new(Meters::register(&metrics));
    let (obstacle, mut seen) = watch::channel(Some("starting".to_owned()));
    let shown = seen.clone();
    let router = flotilla_runtime::status::router(move || shown.borrow().clone(), &metrics);
    let listener = Listener::start(options.status_listen, None, router).await?;
    let _crd = bundle::definition().keep(client.clone(), options.watch_namespace.clone(), obstacle);
    shutdown.run_until_cancelled(seen.wait_for(Option::is_none)).await;

    let term = |client| Operator::run(client, options.clone(), meters.clone());
    match &options.lease_namespace {
        Some(namespace) => {
            let lease = Lease::new(&client, namespace, &lease_name(&options.class), &uuid::Uuid::new_v4().to_string());
            lease.lead(&shutdown, &meters.leading, |fence| term(client.fenced(fence))).await;
        }
        None => {
            meters.leading.set(1);
            shutdown.run_until_cancelled(term(client)).await;
        }
    }
    listener.stop().await;
    Ok(())
}

fn lease_name(class: &str) -> String {
    if class.is_empty() { LEASE.into() } else { format!("{LEASE}-{class}") }
}
