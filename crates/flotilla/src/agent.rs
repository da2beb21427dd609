//! `flotilla agent`: a pull member's one process.

mod idle;

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use flotilla_cli::{duration, pull::profile::ProfileFlags};
use flotilla_membership::{
    Member,
    pull::{self, Enrolment, Profile, Report, Rotation},
};
use flotilla_runtime::{Backoff, Client, Key, Listener, Metrics, Task, shutdown, status};
use flotilla_serve::gates::Gates;
use tracing::{info, warn};

use self::idle::Idle;
use crate::logging::{self, LogFormat};

const ROTATION: &str = "certRotation";
/// Karmada's other controllers of an agent. They are one here, and cannot be switched.
const CONTROLLERS: [&str; 6] =
    ["*", "clusterStatus", "execution", "workStatus", "serviceExport", "endpointsliceCollect"];
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));

/// Run the agent of a pull member, as `register` does for you
///
/// It applies the cluster's Works, and reports their status and the cluster's. It takes karmada-agent's flags; those
/// not listed here have no meaning, and the log says why.
#[derive(clap::Args)]
#[group(id = "agent")]
#[command(after_help = "Example:
  flotilla agent --cluster-name east --kubeconfig east.yaml --karmada-kubeconfig agent.yaml")]
pub struct Args {
    /// The member's name on the control plane
    #[arg(long, value_name = "NAME")]
    cluster_name: String,
    /// The kubeconfig with which to call the control plane; reloaded when it changes
    #[arg(long, value_name = "FILE")]
    karmada_kubeconfig: PathBuf,
    /// Its context [default: the current one]
    #[arg(long, value_name = "NAME")]
    karmada_context: Option<String>,
    /// The member's kubeconfig [default: as kubectl finds it, else the pod's own account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Its context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    #[command(flatten)]
    profile: ProfileFlags,
    /// How long the agent may be silent before its cluster's readiness is unknown; from 10s to 10m
    #[arg(long, value_name = "DURATION", default_value = "40s", value_parser = duration::parse)]
    cluster_lease_duration: Duration,
    /// How long the member's API server may fail before the cluster is not ready
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration::parse)]
    cluster_failure_threshold: Duration,
    /// -certRotation turns the renewal of the certificate off; the other controllers, written *, always run
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', allow_hyphen_values = true, value_parser = controller)]
    controllers: Vec<String>,
    /// The share of the certificate's life that is left when it is renewed
    #[arg(long, value_name = "SHARE", default_value_t = 0.2)]
    cert_rotation_remaining_time_threshold: f64,
    /// The longest time between two looks at the certificate
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration::parse)]
    cert_rotation_checking_interval: Duration,
    /// The member's namespace with the Secret that --karmada-kubeconfig is mounted from
    #[arg(long, value_name = "NAME", default_value = pull::DEFAULT_NAMESPACE)]
    karmada_kubeconfig_namespace: String,
    /// That Secret, in which a renewed certificate is stored
    #[arg(long, value_name = "NAME", default_value = pull::SECRET_NAME)]
    karmada_kubeconfig_secret: String,
    /// Where to serve /healthz and /readyz, over plain HTTP; 0 for nowhere
    #[arg(long, value_name = "[IP]:PORT", default_value = ":10357")]
    health_probe_bind_address: String,
    /// Where to serve /metrics, over plain HTTP; 0 for nowhere
    #[arg(long, value_name = "[IP]:PORT", default_value = ":8080")]
    metrics_bind_address: String,
    /// This replica's name in the lease, which no other may share [default: a random one]
    #[arg(long, value_name = "ID")]
    leader_identity: Option<String>,
    /// Karmada's feature gates, none of which changes an agent
    #[arg(long, value_name = "NAME=BOOL,...")]
    feature_gates: Vec<Gates>,
    /// The form of the log, which goes to standard error; RUST_LOG sets its level
    #[arg(long, alias = "logging-format", value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    #[command(flatten)]
    idle: Idle,
}

pub async fn run(args: Args) -> Result<()> {
    ensure!((10..=600).contains(&args.cluster_lease_duration.as_secs()), "--cluster-lease-duration is from 10s to 10m");
    let profile =
        args.profile.profile(&args.cluster_name, &args.karmada_kubeconfig_namespace, args.cluster_lease_duration)?;
    let rotation = args.rotation()?;
    let mut addresses = vec![address(&args.health_probe_bind_address)?, address(&args.metrics_bind_address)?];
    addresses.dedup();
    let _logging = logging::start(args.log_format)?;
    let shutdown = shutdown::on_signal()?;
    info!(version = env!("CARGO_PKG_VERSION"), cluster = profile.name, "starting");
    args.idle.0.iter().for_each(|notice| warn!("{notice}"));
    if !args.feature_gates.is_empty() {
        warn!("--feature-gates changes nothing: no work of an agent is behind a gate");
    }

    let metrics = Metrics::with_queues();
    let plane = Client::following(Some(&args.karmada_kubeconfig), args.karmada_context(), &metrics).await?;
    let (kubeconfig, context) = (args.kubeconfig.as_deref(), args.context.as_deref());
    let member = Member::connect(kubeconfig, context).await.context("cannot find the member")?;
    let client = Client::following(kubeconfig, context, &Metrics::default()).await?;
    ensure!(client.server() != plane.server(), "the member is the control plane itself; name it with --kubeconfig");
    let enrolled = Arc::new(OnceLock::new());
    let seen = enrolled.clone();
    let router =
        status::router(move || seen.get().is_none().then(|| "not enrolled; the log says why".to_owned()), &metrics);
    let mut listeners = Vec::new();
    for address in addresses.into_iter().flatten() {
        listeners.push(Listener::start(address, None, router.clone()).await?);
    }

    let _rotating = rotation.map(|rotation| Task::spawn(rotation.run(plane.clone(), client.clone())));
    if let Some(id) = shutdown.run_until_cancelled(enrol(&plane, &member, &profile)).await.transpose()? {
        enrolled.get_or_init(|| ());
        let _revoking =
            (profile.report != Report::default()).then(|| Task::spawn(revoke(plane.clone(), member, profile.clone())));
        let options = flotilla_control::agent::Options {
            cluster: profile.name,
            id,
            identity: args.leader_identity.unwrap_or_default(),
            failure_threshold: args.cluster_failure_threshold,
        };
        flotilla_control::agent::run(plane, client, options, &metrics, &shutdown).await;
    }
    for listener in listeners {
        listener.stop().await;
    }
    info!("stopped");
    Ok(())
}

/// Tries until the control plane knows the cluster as described, and gives the cluster's id.
async fn enrol(plane: &Client, member: &Member, profile: &Profile) -> Result<String> {
    let mut pauses = 0;
    loop {
        match pull::enrol(plane, member, profile).await {
            Ok(Enrolment::Done(id)) => return Ok(id),
            Ok(Enrolment::Refused(why)) => bail!(why),
            Err(error) => warn!("cannot enrol; trying again: {error:#}"),
        }
        BACKOFF.sleep(&mut pauses).await;
    }
}

async fn revoke(plane: Client, member: Member, profile: Profile) {
    match pull::revoke_on_leaving(&plane, &member, &profile).await {
        Ok(()) => info!("the Cluster is deleted; revoked the tokens that were reported"),
        Err(error) => warn!("`flotilla unregister` must see to the tokens that were reported: {error:#}"),
    }
}

impl Args {
    fn karmada_context(&self) -> Option<&str> {
        self.karmada_context.as_deref().filter(|name| !name.is_empty())
    }

    fn rotation(&self) -> Result<Option<Rotation>> {
        let (threshold, interval) = (self.cert_rotation_remaining_time_threshold, self.cert_rotation_checking_interval);
        ensure!(threshold > 0.0 && threshold < 1.0, "--cert-rotation-remaining-time-threshold lies between 0 and 1");
        ensure!(interval.as_secs() > 0, "--cert-rotation-checking-interval is at least 1s");
        let switch = self.controllers.iter().rfind(|name| name.ends_with(ROTATION));
        Ok(switch.is_none_or(|name| name == ROTATION).then(|| Rotation {
            kubeconfig: self.karmada_kubeconfig.clone(),
            context: self.karmada_context().map(Into::into),
            secret: Key::new(&self.karmada_kubeconfig_namespace, &self.karmada_kubeconfig_secret),
            interval,
            threshold,
        }))
    }
}

fn controller(name: &str) -> Result<String> {
    let is_known = CONTROLLERS.contains(&name) || name.strip_prefix('-').unwrap_or(name) == ROTATION;
    ensure!(is_known, "only {ROTATION} can be switched; the others, written *, always run");
    Ok(name.into())
}

/// Reads an address as Go does, to which an IPv6 pod address comes without brackets.
fn address(text: &str) -> Result<Option<SocketAddr>> {
    if text == "0" {
        return Ok(None);
    }
    let read = || {
        let (host, port) = text.rsplit_once(':')?;
        let ip = match host.trim_matches(['[', ']']) {
            "" => Ipv4Addr::UNSPECIFIED.into(),
            host => host.parse().ok()?,
        };
        Some(SocketAddr::new(ip, port.parse().ok()?))
    };
    read().map(Some).with_context(|| format!("{text:?} is no address to bind; write IP:PORT, :PORT or 0"))
}
