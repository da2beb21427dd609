//! What pods do for backups, as part of `flotilla pod-task`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result};
use flotilla_hosted::backup;
use flotilla_runtime::shutdown;

use crate::terminal::Steps;

#[derive(Debug, clap::Subcommand)]
pub enum Task {
    /// Add a backup to a directory, and delete the oldest ones
    Backup {
        #[arg(long, value_name = "DIR")]
        directory: PathBuf,
        /// How many of this control plane's backups stay
        #[arg(long, value_name = "N")]
        keep: NonZeroUsize,
        /// Where the Secret NAME-pki is mounted
        #[arg(long, value_name = "DIR")]
        vault: PathBuf,
        /// Where the ConfigMap NAME-installation is mounted
        #[arg(long, value_name = "DIR")]
        record: PathBuf,
    },
    /// Offer a directory's backups on loopback
    OfferBackups { directory: PathBuf },
    /// Pass connections from loopback on to an external etcd
    Relay {
        #[arg(value_name = "URL", required = true)]
        servers: Vec<String>,
    },
}

pub async fn run(task: Task) -> Result<()> {
    let stop = shutdown::on_signal()?;
    match task {
        Task::Backup { directory, keep, vault, record } => {
            let steps = Steps::default();
            let taken = backup::scheduled(&vault, &record, &directory, keep.get(), &steps);
            stop.run_until_cancelled(taken).await.context("stopped before the backup was whole")?
        }
        Task::OfferBackups { directory } => stop.run_until_cancelled(backup::offer(&directory)).await.unwrap_or(Ok(())),
        Task::Relay { servers } => stop.run_until_cancelled(backup::relay(&servers)).await.unwrap_or(Ok(())),
    }
}
