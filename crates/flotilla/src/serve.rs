//! `flotilla serve`: the control plane's one process.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{ArgAction, ArgGroup};
use flotilla_install::addons;
use flotilla_runtime::{Client, Metrics, shutdown};
use flotilla_serve::controllers::{self, HPA_TARGET_MARKER, REPLICAS_SYNCER, Switch};
use flotilla_serve::gates::{self, Gates};
use flotilla_serve::{Addons, Advertised, Options, Server};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing::{info, warn};

use crate::logging::{self, LogFormat};

#[derive(clap::Args)]
#[command(group = ArgGroup::new("advertise").required(true))]
pub struct Args {
    /// The control plane's kubeconfig [default: as kubectl finds it, else the pod's own account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Where to serve admission and the aggregated APIs, over TLS
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8443")]
    listen: SocketAddr,
    /// The URL at which the API server reaches --listen
    #[arg(long, value_name = "URL", group = "advertise", value_parser = Advertised::url)]
    advertise_url: Option<Advertised>,
    /// The Service through which the API server reaches --listen
    #[arg(long, value_name = "NAMESPACE/NAME[:PORT]", group = "advertise", value_parser = Advertised::service)]
    advertise_service: Option<Advertised>,
    /// The certificate for the advertised name, in PEM; reloaded when it changes
    #[arg(long, value_name = "FILE")]
    tls_cert_file: PathBuf,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE")]
    tls_private_key_file: PathBuf,
    /// The CA that signed the certificate, in PEM; reloaded when it changes
    #[arg(long, value_name = "FILE")]
    ca_file: PathBuf,
    /// Where to serve /healthz, /readyz and /metrics, over plain HTTP
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8080")]
    status_listen: SocketAddr,
    /// Reconcile only while holding the lease; turn it off only for a lone replica
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, default_value_t = true)]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    leader_elect: bool,
    /// This replica's name in the lease, which no other may share [default: a random one]
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    leader_identity: Option<String>,
    /// APIs never to propagate: GROUP, GROUP/VERSION or GROUP/VERSION/KIND[,KIND], joined by ';'
    #[arg(long, value_name = "APIS")]
    skipped_propagating_apis: Option<String>,
    /// Namespaces never to propagate from, as regular expressions joined by ','
    #[arg(long, value_name = "PATTERNS", value_delimiter = ',', default_value = "kube-.*")]
    skipped_propagating_namespaces: Vec<String>,
    /// How many evictions may start in a second
    #[arg(long, value_name = "RATE", default_value = "0.5", value_parser = interval)]
    resource_eviction_rate: Duration,
    /// Also record an event for each step that succeeds, as Karmada does
    #[arg(long)]
    step_events: bool,
    /// Turn on all behaviour that is off by default
    #[arg(long)]
    all_features: bool,
    /// Turn hpaScaleTargetMarker or deploymentReplicasSyncer on, or off after a '-'; '*' stands for the others
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', allow_hyphen_values = true)]
    controllers: Vec<Switch>,
    /// Karmada's feature gates
    #[arg(long, value_name = "NAME=BOOL,...")]
    feature_gates: Vec<Gates>,
    /// The addons to run, by Karmada's names for them
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    addons: Vec<String>,
    /// How long a replica may be unschedulable on a member before the descheduler addon moves it
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = flotilla_cli::duration::parse)]
    unschedulable_threshold: Duration,
    /// How long admission goes on answering after SIGTERM, while a Service stops sending to this replica
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    shutdown_delay: u16,
    /// The form of the log, which goes to standard error; RUST_LOG sets its level
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

pub async fn run(args: Args) -> Result<()> {
    let _logging = logging::start(args.log_format)?;
    let shutdown = shutdown::on_signal()?;
    info!(version = env!("CARGO_PKG_VERSION"), "starting");
    for notice in gates::notices(&args.feature_gates).into_iter().chain(addons::notices(&args.addons)) {
        warn!("{notice}");
    }
    // Each member takes a dozen connections, and the usual soft limit is 1,024 files.
    let files = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }) {
        warn!(%error, limit = files.current, "cannot raise the limit of open files");
    }
    let runs = |addon| args.all_features || addons::is_on(&args.addons, addon);
    let loading = flotilla_control::Loading::default();
    let caches = loading.clone();
    let serving = Options {
        listen: args.listen,
        status_listen: args.status_listen,
        advertised: args.advertise_url.or(args.advertise_service).context("no address to advertise")?,
        cert_file: args.tls_cert_file,
        key_file: args.tls_private_key_file,
        ca_file: args.ca_file,
        addons: Addons { search: runs(addons::SEARCH), metrics: runs(addons::METRICS_ADAPTER) },
        is_loading: Arc::new(move || !caches.is_over()),
    };
    let reconciling = flotilla_control::Options {
        identity: args.leader_identity.unwrap_or_default(),
        leader_elect: args.leader_elect,
        member_hpas: flotilla_control::MemberHpas {
            mark_targets: controllers::is_on(&args.controllers, HPA_TARGET_MARKER, args.all_features),
            sync_replicas: controllers::is_on(&args.controllers, REPLICAS_SYNCER, args.all_features),
        },
        skipped_apis: args.skipped_propagating_apis.unwrap_or_default(),
        skipped_namespaces: args.skipped_propagating_namespaces,
        enforce_quota: gates::enforces_quota(&args.feature_gates, args.all_features),
        deschedule_after: runs(addons::DESCHEDULER).then_some(args.unschedulable_threshold),
        eviction_interval: args.resource_eviction_rate,
        step_events: args.step_events || args.all_features,
        loading,
    };
    let metrics = Metrics::with_queues().with_tasks();
    let client = Client::following(args.kubeconfig.as_deref(), args.context.as_deref(), &metrics).await?;
    let server = Server::start(client.clone(), serving, &metrics).await?;
    let opening = async {
        flotilla_migrate::take_over(&client, &reconciling.settings()).await?;
        server.register().await;
        Ok(())
    };
    let result = match shutdown.run_until_cancelled(opening).await {
        Some(Ok(())) => flotilla_control::run(client, reconciling, &metrics, shutdown).await,
        Some(refusal) => refusal,
        None => Ok(()),
    };
    // Admission stops last, because the controllers' final writes may need it.
    tokio::time::sleep(Duration::from_secs(args.shutdown_delay.into())).await;
    server.stop().await;
    info!("stopped");
    result
}

fn interval(rate: &str) -> Result<Duration> {
    let rate = rate.parse().ok().filter(|rate| (0.001..=1000.0).contains(rate));
    Ok(Duration::from_secs(1).div_f64(rate.context("give a number from 0.001 to 1000")?))
}
