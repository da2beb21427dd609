//! `flotilla pod-task`, which the pods of a hosted control plane run, since their images have no shell.

use std::path::PathBuf;

use anyhow::{Context, Result};
use flotilla_hosted::tasks;
use flotilla_install::components::{EtcdAccess, TlsFiles};
use flotilla_install::encryption;
use flotilla_runtime::{Client, shutdown};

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
        /// The members of the control plane's own etcd, whose earlier revisions are then dropped
        #[arg(long, value_name = "URL,...", value_delimiter = ',')]
        etcd_servers: Vec<String>,
        #[arg(long, value_name = "FILE", default_value = "")]
        etcd_cafile: String,
        #[arg(long, value_name = "FILE", default_value = "")]
        etcd_certfile: String,
        #[arg(long, value_name = "FILE", default_value = "")]
        etcd_keyfile: String,
    },
    /// Make an etcd member's directory, and give it to the user that etcd runs as
    PrepareData {
        directory: PathBuf,
        /// Fail if the member's data is not there
        #[arg(long)]
        expect_data: bool,
    },
    /// Delete an etcd member's directory
    RemoveData { directory: PathBuf },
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
        Task::EncryptStored { kubeconfig, round, etcd_servers, etcd_cafile, etcd_certfile, etcd_keyfile } => {
            let (stop, steps) = (shutdown::on_signal()?, Steps::default());
            let client = Client::connect(Some(&kubeconfig), None).await?;
            let tls = TlsFiles { authority: etcd_cafile, certificate: etcd_certfile, key: etcd_keyfile };
            let etcd = EtcdAccess { servers: etcd_servers, tls, prefix: String::new() };
            let rewritten = encryption::rewrite(&client, &round, (!etcd.servers.is_empty()).then_some(&etcd), &steps);
            stop.run_until_cancelled(rewritten).await.context("stopped before all was encrypted")?
        }
        Task::PrepareData { directory, expect_data } => tasks::prepare_data(&directory, expect_data),
        Task::RemoveData { directory } => tasks::remove_data(&directory),
    }
}
