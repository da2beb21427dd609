//! `flotilla simulate-nodes`, which `up` runs for each member.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;
use flotilla_local::nodes;
use flotilla_runtime::{Client, Metrics, shutdown};

/// Register two nodes that have no kubelet, and report their pods ready
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  flotilla simulate-nodes --kubeconfig member.kubeconfig")]
pub struct Args {
    /// The cluster, which must have no scheduler and no real nodes
    #[arg(long, value_name = "FILE")]
    kubeconfig: PathBuf,
    /// Where to serve metrics.k8s.io to the cluster's API server [default: nowhere]
    #[arg(long, value_name = "IP:PORT")]
    #[arg(requires_all = ["tls_cert_file", "tls_private_key_file", "ca_file", "client_ca_file"])]
    metrics_listen: Option<SocketAddr>,
    /// The certificate for simulated-metrics.kube-system.svc, in PEM
    #[arg(long, value_name = "FILE", requires = "metrics_listen")]
    tls_cert_file: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "metrics_listen")]
    tls_private_key_file: Option<PathBuf>,
    /// The CA that signed the certificate, in PEM
    #[arg(long, value_name = "FILE", requires = "metrics_listen")]
    ca_file: Option<PathBuf>,
    /// The CA of the API server's front proxy, in PEM
    #[arg(long, value_name = "FILE", requires = "metrics_listen")]
    client_ca_file: Option<PathBuf>,
}

impl Args {
    fn metrics(self) -> Option<nodes::Metrics> {
        Some(nodes::Metrics {
            listen: self.metrics_listen?,
            cert_file: self.tls_cert_file?,
            key_file: self.tls_private_key_file?,
            ca_file: self.ca_file?,
            client_ca_file: self.client_ca_file?,
        })
    }
}

pub async fn run(args: Args) -> Result<()> {
    tracing_subscriber::fmt().with_ansi(false).with_writer(std::io::stderr).init();
    let client = Client::following(Some(&args.kubeconfig), None, &Metrics::default()).await?;
    nodes::simulate(client, args.metrics(), shutdown::on_signal()?).await
}
