//! `flotilla pod-task`, which the pods of a hosted control plane run, since their images have no shell.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use flotilla_hosted::{keeper, tasks};
use flotilla_install::components::{EtcdAccess, TlsFiles};
use flotilla_install::encryption;
use flotilla_install::external_etcd::own;
use flotilla_runtime::{Client, manifest, shutdown};

use crate::terminal::Steps;

/// Do one task inside a pod of a control plane
#[derive(Debug, clap::Subcommand)]
#[command(after_help = "Example:\n  flotilla pod-task await-admission --kubeconfig plane.yaml")]
pub enum Task {
    /// Wait until a policy and a binding pass admission
    AwaitAdmission {
        #[arg(long, value_name = "FILE")]
        kubeconfig: PathBuf,
    },
    /// Encrypt the Secrets and Works that were stored before the API server had its key
    EncryptStored {
        #[arg(long, value_name = "FILE")]
        kubeconfig: PathBuf,
        /// Do nothing if it has been done under this name
        #[arg(long, value_name = "NAME")]
        round: String,
        #[command(flatten)]
        etcd: OwnEtcd,
    },
    /// Keep etcd under its quota, and renew the certificates that are due
    Keep {
        /// Where to serve /healthz and /readyz
        #[arg(long, value_name = "ADDRESS")]
        status_listen: SocketAddr,
        #[command(flatten)]
        etcd: OwnEtcd,
        #[arg(long, value_name = "BYTES", default_value_t = own::DEFAULT_QUOTA)]
        etcd_quota: u64,
        /// The installation, in this pod's namespace, whose certificates to renew
        #[arg(long, value_name = "NAME")]
        renew: Option<String>,
    },
    /// Have etcd exchange a member that is down for a new one
    SwapMember {
        peer_url: String,
        #[command(flatten)]
        etcd: OwnEtcd,
    },
    /// Make an etcd member's directory, and give it to the user that etcd runs as
    PrepareData {
        directory: PathBuf,
        /// Fail if the member's data is not there
        #[arg(long)]
        expect_data: bool,
        /// Delete the data that is there
        #[arg(long, conflicts_with = "expect_data")]
        discard_data: bool,
        #[arg(long, value_name = "ID", default_value_t = manifest::USER)]
        owner: u32,
    },
    /// Delete an etcd member's directory
    RemoveData { directory: PathBuf },
}

#[derive(Debug, clap::Args)]
pub struct OwnEtcd {
    /// The members of the control plane's own etcd, if it has one
    #[arg(long, value_name = "URL,...", value_delimiter = ',')]
    etcd_servers: Vec<String>,
    #[arg(long, value_name = "FILE", default_value = "")]
    etcd_cafile: String,
    #[arg(long, value_name = "FILE", default_value = "")]
    etcd_certfile: String,
    #[arg(long, value_name = "FILE", default_value = "")]
    etcd_keyfile: String,
}

impl OwnEtcd {
    fn access(self) -> Option<EtcdAccess> {
        let tls = TlsFiles { authority: self.etcd_cafile, certificate: self.etcd_certfile, key: self.etcd_keyfile };
        (!self.etcd_servers.is_empty()).then(|| EtcdAccess { servers: self.etcd_servers, tls, prefix: String::new() })
    }
}

pub async fn run(task: Task) -> Result<()> {
    match task {
        Task::AwaitAdmission { kubeconfig } => {
            // A container's first process ignores the signals that it does not handle.
            let stop = shutdown::on_signal()?;
            let client = Client::connect(Some(&kubeconfig), None).await?;
            let passed = tasks::await_admission(&client, |obstacle| eprintln!("{obstacle}"));
            stop.run_until_cancelled(passed).await.context("stopped before admission worked")
        }
        Task::EncryptStored { kubeconfig, round, etcd } => {
            let (stop, steps) = (shutdown::on_signal()?, Steps::default());
            let client = Client::connect(Some(&kubeconfig), None).await?;
            let etcd = etcd.access();
            let rewritten = encryption::rewrite(&client, &round, etcd.as_ref(), &steps);
            stop.run_until_cancelled(rewritten).await.context("stopped before all was encrypted")?
        }
        Task::Keep { status_listen, etcd, etcd_quota, renew } => {
            let upkeep = etcd.access().map(|etcd| own::Upkeep::new(etcd, etcd_quota));
            let kept = keeper::keep(upkeep, renew.as_deref(), status_listen, |line| eprintln!("{line}"));
            shutdown::on_signal()?.run_until_cancelled(kept).await.unwrap_or(Ok(()))
        }
        Task::SwapMember { peer_url, etcd } => {
            let etcd = etcd.access().context("--etcd-servers must name the members")?;
            let swapped = own::swap_member(&etcd, &peer_url);
            shutdown::on_signal()?
                .run_until_cancelled(swapped)
                .await
                .context("stopped before the member was swapped")?
        }
        Task::PrepareData { directory, expect_data, discard_data, owner } => {
            if discard_data {
                tasks::discard_data(&directory)?;
            }
            tasks::prepare_data(&directory, expect_data, owner)
        }
        Task::RemoveData { directory } => tasks::remove_data(&directory),
    }
}
