//! `flotilla operator`, and the commands that go with it.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ArgAction;
use flotilla_cli::operator::{self as commands, image, name};
use flotilla_hosted::operator::{self, Options};
use flotilla_runtime::{Client, shutdown};
use tracing::info;

use crate::logging::{self, LogFormat};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<commands::Command>,
    /// The image that the control planes' Flotilla pods run: the operator's own
    #[arg(long, value_name = "IMAGE", required = true, value_parser = image)]
    image: Option<String>,
    /// The kubeconfig of the cluster that holds the Karmadas [default: as kubectl, else the pod's own account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Act only on the Karmadas of this namespace [default: all]
    #[arg(long, value_name = "NAME", value_parser = name)]
    watch_namespace: Option<String>,
    /// Act only on Karmadas whose label flotilla.io/operator-class has this value [default: those without it]
    #[arg(long, value_name = "NAME", value_parser = name)]
    class: Option<String>,
    /// Act only while holding the lease; turn it off only for a lone replica
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, default_value_t = true)]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    leader_elect: bool,
    /// The namespace of the lease [default: the pod's, or the context's]
    #[arg(long, value_name = "NAME", value_parser = name)]
    leader_elect_resource_namespace: Option<String>,
    /// Where to serve /healthz, /readyz and /metrics, over plain HTTP
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8080")]
    status_listen: SocketAddr,
    /// The form of the log, which goes to standard error; RUST_LOG sets its level
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

pub async fn run(args: Args) -> Result<()> {
    if let Some(command) = args.command {
        return command.run(flotilla_serve::probe::admission).await;
    }
    let _logging = logging::start(args.log_format)?;
    let shutdown = shutdown::on_signal()?;
    info!(version = env!("CARGO_PKG_VERSION"), "starting");
    let client = Client::connect(args.kubeconfig.as_deref(), args.context.as_deref()).await?;
    let lease_namespace = args.leader_elect_resource_namespace.unwrap_or_else(|| client.default_namespace().into());
    let options = Options {
        image: args.image.context("--image is required")?,
        watch_namespace: args.watch_namespace.unwrap_or_default(),
        class: args.class.unwrap_or_default(),
        lease_namespace: args.leader_elect.then_some(lease_namespace),
        status_listen: args.status_listen,
    };
    operator::run(client, options, shutdown).await?;
    info!("stopped");
    Ok(())
}
