//! The process: it checks its rights, sees to its CRD, and reconciles while it leads.

mod metrics;
mod observe;
mod reconcile;
mod watches;

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use flotilla_object::digest;
use flotilla_runtime::operator::{Rules, STATUS_PORT, obstruct};
use flotilla_runtime::{Client, Fence, Lease, Listener, Metrics, status};
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use self::metrics::Meters;
use crate::bundle;

const RIGHTS_PERIOD: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub struct Options {
    /// The one namespace whose clusters are reconciled; empty for all.
    pub watch_namespace: String,
    pub manage_crd: bool,
    /// The URL of a `kubectl proxy` through which to reach coordinators.
    pub proxy: Option<String>,
    /// Where the lease is; `None` does without one.
    pub lease_namespace: Option<String>,
    /// `None` for the usual port, if it is free.
    pub status_listen: Option<SocketAddr>,
    pub poll_interval: Duration,
    /// A label of the metrics.
    pub environment: String,
}

/// Runs until `shutdown`. Whatever is missing is logged and shown at `/readyz`, and waited for.
pub async fn run(client: Client, options: Options, shutdown: CancellationToken) -> Result<()> {
    let metrics = Metrics::with_queues();
    let meters = Arc::new(Meters::register(&metrics, &options.environment));
    let (obstacle, mut seen) = watch::channel(Some("starting".to_owned()));
    let shown = seen.clone();
    let router = status::router(move || shown.borrow().clone(), &metrics);
    let address = options.status_listen.unwrap_or((Ipv4Addr::UNSPECIFIED, STATUS_PORT).into());
    let listener = match Listener::start(address, None, router).await {
        Err(error) if options.status_listen.is_none() => {
            tracing::warn!("{error:#}; there are no health endpoints or metrics without --status-listen");
            None
        }
        other => Some(other?),
    };

    let definition = bundle::definition(options.manage_crd);
    let rules = bundle::rules(&definition);
    let mut _crd = None;
    let preparation = async {
        await_rights(&client, rules, &options, &obstacle).await;
        _crd = Some(definition.keep(client.clone(), options.watch_namespace.clone(), obstacle));
        let _ = seen.wait_for(Option::is_none).await;
    };
    shutdown.run_until_cancelled(preparation).await;

    let term = |fence: Option<Fence>| watches::reconcile(client.clone(), fence, options.clone(), meters.clone());
    match &options.lease_namespace {
        Some(namespace) => {
            let identity = identity(listener.is_some().then_some(address));
            let lease = Lease::new(&client, namespace, &lease_name(&options.watch_namespace), &identity);
            lease.lead(&shutdown, &meters.leading, |fence| term(Some(fence))).await;
        }
        None => {
            meters.leading.set(1);
            shutdown.run_until_cancelled(term(None)).await;
        }
    }
    if let Some(listener) = listener {
        listener.stop().await;
    }
    Ok(())
}

/// A right that was first missed in the middle of a rollout would leave it half done.
async fn await_rights(client: &Client, mut rules: Rules, options: &Options, obstacle: &watch::Sender<Option<String>>) {
    rules.own.retain(|_| options.lease_namespace.is_some());
    let own = options.lease_namespace.as_deref().unwrap_or_default();
    loop {
        match rules.lacking(client, &options.watch_namespace, own).await {
            Ok(lacking) if lacking.is_empty() => return,
            Ok(lacking) => obstruct(obstacle, format!("the operator's account {}", lacking.join("; "))),
            Err(error) => obstruct(obstacle, format!("cannot ask for the operator's rights: {error}")),
        }
        sleep(RIGHTS_PERIOD).await;
    }
}

fn lease_name(watched: &str) -> String {
    if watched.is_empty() { bundle::NAME.into() } else { format!("{}-{watched}", bundle::NAME) }
}

/// No two live processes listen on one address of one network, so a restarted container can take up its
/// predecessor's lease without waiting for it to run out.
fn identity(listening: Option<SocketAddr>) -> String {
    let place = || {
        let address = listening.filter(|address| address.port() != 0)?;
        let network = fs::read_link("/proc/self/ns/net").ok()?.to_str()?.to_owned();
        Some(digest(&(fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?, network, address)))
    };
    place().unwrap_or_else(|| uuid::Uuid::new_v4().to_string())
}
