//! `flotilla m3db`.

mod status;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction};
use flotilla_cli::duration;
use flotilla_cli::operator::{image, name, print};
use flotilla_m3db::{Options, bundle};
use flotilla_runtime::operator::Bundle;
use flotilla_runtime::{Client, kubeconfig, shutdown};
use tracing::info;

use crate::logging::{self, LogFormat};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Keep an M3DB cluster for each M3DBCluster object; flags take one dash or two
    Operator(Operator),
    /// Print the operator's CRD, account, roles and Deployment
    Manifests(Manifests),
    /// Show a cluster's groups, instances and moving shards, and what the operator waits for
    Status(status::Status),
}

#[derive(clap::Args)]
#[command(mut_args = go_boolean)]
pub struct Operator {
    /// The cluster's kubeconfig [default: as kubectl, else the pod's own account]
    #[arg(long, alias = "kubeconfig", value_name = "FILE")]
    kubecfg_file: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The API server's URL, in place of the one in --kubecfg-file
    #[arg(long, value_name = "URL")]
    masterhost: Option<String>,
    /// The one namespace whose clusters are kept, or all
    #[arg(long, value_name = "NAME", default_value = "all", value_parser = watched)]
    namespace: String,
    /// Create the CRD and keep it current; otherwise wait for it
    #[arg(long, default_value_t = true)]
    manage_crd: bool,
    /// Reach coordinators through `kubectl proxy`, for an operator outside the cluster
    #[arg(long, default_value_t = false)]
    proxy: bool,
    /// Where that proxy listens
    #[arg(long, value_name = "URL", default_value = "http://localhost:8001", value_parser = plain_url)]
    proxy_url: String,
    /// Act only while holding the lease; turn it off only for a lone replica
    #[arg(long, default_value_t = true)]
    leader_elect: bool,
    /// The namespace of the lease [default: the pod's, or the context's]
    #[arg(long, value_name = "NAME", value_parser = name)]
    leader_elect_resource_namespace: Option<String>,
    /// Where to serve /healthz, /readyz and /metrics, over plain HTTP [default: 0.0.0.0:8080, if it is free]
    #[arg(long, value_name = "IP:PORT")]
    status_listen: Option<SocketAddr>,
    /// How often to ask M3 while waiting for it; a settled cluster is looked at a fifth as often
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = interval)]
    poll_interval: Duration,
    /// The label `environment` of the metrics
    #[arg(long, env = "ENVIRONMENT", value_name = "NAME", default_value = "development", value_parser = word)]
    environment: String,
    /// Log every decision
    #[arg(long, default_value_t = false)]
    debug: bool,
    /// Log as text instead of JSON
    #[arg(long, default_value_t = false)]
    devel: bool,
    /// Always so: times are logged in RFC 3339
    #[arg(long, default_value_t = false)]
    human_time: bool,
    /// Always so: the CRD has a schema
    #[arg(long, default_value_t = false)]
    enable_crd_validation: bool,
}

#[derive(clap::Args)]
pub struct Manifests {
    /// Flotilla's image
    #[arg(long, value_name = "IMAGE", value_parser = image)]
    image: String,
    /// Where the operator runs; it must exist
    #[arg(short, long, value_name = "NAME", default_value = "default", value_parser = name)]
    namespace: String,
    /// Confine the operator and its rights to the clusters of that namespace
    #[arg(long)]
    namespaced: bool,
    /// Let the operator keep its CRD current; otherwise it gets no right on CRDs
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, default_value_t = true)]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    manage_crd: bool,
    /// Secrets with which to pull the operator's image
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    image_pull_secrets: Vec<String>,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Operator(operator) => operator.run().await,
            Self::Status(status) => status.run().await,
            Self::Manifests(Manifests { image, namespace, namespaced, manage_crd, image_pull_secrets }) => {
                let wanted =
                    Bundle { name: bundle::NAME, image, namespace, namespaced, pull_secrets: image_pull_secrets };
                print(&bundle::objects(&wanted, manage_crd))
            }
        }
    }
}

impl Operator {
    async fn run(self) -> Result<()> {
        let format = if self.devel { LogFormat::Text } else { LogFormat::Json };
        let _logging = if self.debug { logging::start_debugging(format) } else { logging::start(format) }?;
        let shutdown = shutdown::on_signal()?;
        info!(version = env!("CARGO_PKG_VERSION"), "starting");
        // In Go's flags an empty text is as good as none.
        let file = self.kubecfg_file.filter(|file| !file.is_empty()).map(PathBuf::from);
        let mut config = kubeconfig::load(file.as_deref(), self.context.as_deref()).await?;
        if let Some(url) = self.masterhost.filter(|url| file.is_some() && !url.is_empty()) {
            config.cluster_url = url.parse().context("--masterhost is not a URL")?;
        }
        let client = Client::new(&config)?;
        let lease_namespace = self.leader_elect_resource_namespace.unwrap_or(config.default_namespace);
        let options = Options {
            watch_namespace: self.namespace,
            manage_crd: self.manage_crd,
            proxy: self.proxy.then_some(self.proxy_url),
            lease_namespace: self.leader_elect.then_some(lease_namespace),
            status_listen: self.status_listen,
            poll_interval: self.poll_interval,
            environment: self.environment,
        };
        flotilla_m3db::run(client, options, shutdown).await?;
        info!("stopped");
        Ok(())
    }
}

/// Lets a switch stand alone or take any of Go's words for true and false.
fn go_boolean(flag: Arg) -> Arg {
    if !matches!(flag.get_action(), ArgAction::SetTrue) {
        return flag;
    }
    let flag = flag.action(ArgAction::Set).value_name("BOOL").value_parser(BoolishValueParser::new());
    flag.num_args(0..=1).default_missing_value("true").hide_possible_values(true)
}

/// Empty for all namespaces.
fn watched(text: &str) -> Result<String, String> {
    if matches!(text, "" | "all") { Ok(String::new()) } else { name(text) }
}

fn plain_url(text: &str) -> Result<String, &'static str> {
    let is_sound = text.strip_prefix("http://").is_some_and(|rest| !rest.is_empty() && !rest.contains(['@', ' ']));
    is_sound.then(|| text.trim_end_matches('/').into()).ok_or("expected a URL such as http://localhost:8001")
}

fn interval(text: &str) -> Result<Duration, String> {
    let is_sound = |span: &Duration| (10..=3_600_000).contains(&span.as_millis());
    Some(duration::parse(text)?).filter(is_sound).ok_or_else(|| "expected 10ms to 1h".into())
}

/// The metrics page quotes a label's value without escaping it.
fn word(text: &str) -> Result<String, &'static str> {
    (!text.contains(['"', '\\', '\n'])).then(|| text.into()).ok_or("it may hold no quote, backslash or line break")
}
