//! What every replica serves, whether or not it leads: admission, the aggregated APIs, health and metrics.
//!
//! The server also registers its own API. The CRDs come from the types that it reads, and the webhook
//! configurations from the table that routes its requests, so neither can be of another version than the code.

mod admission;
mod advertise;
mod aggregated;
mod api_services;
mod authors;
mod certificates;
pub mod controllers;
mod front_proxy;
pub mod gates;
mod hooks;
mod lean;
mod other_hooks;
pub mod probe;
mod registration;
mod roles;
mod scripts;
mod status;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use flotilla_runtime::status::Obstacle;
use flotilla_runtime::{Client, Listener, Metrics, Task};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use crate::advertise::Advertised;
pub use crate::aggregated::Addons;
use crate::aggregated::Apis;
use crate::api_services::ApiServices;
use crate::registration::Registrar;
use crate::status::Stage;

/// Registrations carry it, so that an older replica leaves a newer one's alone.
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub struct Options {
    /// Where admission and the aggregated APIs are served, over TLS.
    pub listen: SocketAddr,
    /// Where health and metrics are served, over plain HTTP.
    pub status_listen: SocketAddr,
    pub advertised: Advertised,
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
    /// The certificates by which the API server is to trust `cert_file`.
    pub ca_file: PathBuf,
    pub addons: Addons,
    /// Whether the controllers' caches are still loading, which keeps the process from being ready.
    pub is_loading: Arc<dyn Fn() -> bool + Send + Sync>,
}

pub struct Server {
    stage: watch::Sender<Stage>,
    listeners: [Listener; 2],
    /// Lets the registrar begin.
    go: CancellationToken,
    registrar: Task,
    stopping: CancellationToken,
    _certificate: Task,
}

impl Server {
    /// Starts to listen, and writes nothing yet. Fails at once on a bad file, a port in use, or an API
    /// server that is too old.
    pub async fn start(client: Client, options: Options, metrics: &Metrics) -> Result<Self> {
        // One that does not answer yet is waited for, and checked before anything is registered.
        if let Ok(version) = client.with_deadline(Duration::from_secs(2)).version().await {
            registration::check_version(&version)?;
        }
        let (tls, served, certificate) = certificates::serve(options.cert_file, options.key_file, metrics).await?;
        let stage = watch::Sender::new(Stage::Registering("starting".into()));
        let stopping = CancellationToken::new();
        let apis = Apis::new(client.clone(), options.addons, stopping.clone(), metrics);
        let services = ApiServices::new(client.clone(), &options.advertised, served, apis.clone());
        let registrar =
            Registrar::new(client.clone(), options.advertised, options.ca_file, services, stage.clone()).await?;
        let (seen, is_loading) = (stage.subscribe(), options.is_loading);
        let obstacle =
            move || seen.borrow().obstacle().map(Obstacle::Other).or_else(|| is_loading().then_some(Obstacle::Loading));
        let status = flotilla_runtime::status::router(obstacle, metrics);
        let listeners = [
            Listener::start(options.listen, Some(tls), admission::router(client, metrics).merge(apis.router())).await?,
            Listener::start(options.status_listen, None, status).await?,
        ];
        let go = CancellationToken::new();
        let allowed = go.clone().cancelled_owned();
        let registrar = Task::spawn(async {
            allowed.await;
            registrar.run().await;
        });
        Ok(Self { stage, listeners, go, registrar, stopping, _certificate: certificate })
    }

    /// Registers the API from now on, and waits until the namespaces exist and the API server serves every kind.
    pub async fn register(&self) {
        self.go.cancel();
        // The channel cannot close, because this holds a sender.
        let _ = self.stage.subscribe().wait_for(|stage| !matches!(stage, Stage::Registering(_))).await;
    }

    /// Turns unready, then finishes the requests under way. The registrations stay, for the next replica.
    pub async fn stop(self) {
        drop(self.registrar);
        self.stage.send_replace(Stage::Stopping);
        self.stopping.cancel();
        for listener in self.listeners {
            listener.stop().await;
        }
    }
}
