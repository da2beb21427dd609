//! `flotilla backup`.

pub mod place;
pub mod tasks;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flotilla_hosted as hosted;
use flotilla_install::backup::Summary;
use flotilla_local as local;
use flotilla_local::programs::Sources;
use flotilla_runtime::{Client, shutdown};

use self::place::Place;
use crate::host::DEFAULT_NAMESPACE;
use crate::terminal::{Steps, say};

/// Save a control plane to a file, with its authorities and its encryption key
///
/// The control plane keeps running. With --kubeconfig, --context, --namespace or --name, it is one on a host cluster.
/// Otherwise it is the one that `up` made, and if there is none, the one on the current cluster.
#[derive(Debug, clap::Args)]
#[group(id = "backup")]
#[command(after_help = "Examples:
  flotilla backup plane.backup                        The control plane that `up` started
  flotilla backup plane.backup -n karmada-system      One that `init` or the operator installed")]
pub struct Args {
    /// The file to write, which only you can read
    file: PathBuf,
    /// Replace the file if it exists
    #[arg(long, short)]
    force: bool,
    /// Flotilla's image, for the pod that leads to an external etcd [default: the installation's]
    #[arg(long, value_name = "IMAGE")]
    image: Option<String>,
    #[command(flatten)]
    place: Place,
}

pub async fn run(args: Args) -> Result<()> {
    // Handled, so that no unfinished file with keys in it is left behind.
    shutdown::on_signal()?.run_until_cancelled(take(args)).await.context("interrupted; no backup was written")?
}

async fn take(args: Args) -> Result<()> {
    let file = destination(&args.file)?;
    ensure!(args.force || !file.exists(), "{} exists; choose another name, or pass --force", args.file.display());
    let (dir, steps) = (args.place.directory()?, Steps::default());
    let (origin, Summary { objects, bytes }) = match &dir {
        Some(dir) if local::certificates(dir)?.is_some() => {
            ensure!(args.image.is_none(), "--image is for a control plane in a cluster");
            (dir.path().display().to_string(), local::backup(dir, &file, &Sources::of_environment()?, &steps).await?)
        }
        Some(dir) => {
            let none = format!("there is no control plane in {}", dir.path().display());
            ensure!(args.place.location.flag(dir).is_empty(), none);
            let found = find(&args.place).await.context(format!("{none}, and none was found on a host"))?;
            on_host(found, &args, &file, &steps).await?
        }
        None => on_host(find(&args.place).await?, &args, &file, &steps).await?,
    };
    let size = bytes.div_ceil(1024);
    say(format_args!("Saved {objects} objects of {origin} to {} ({size} KiB), and verified it.", args.file.display()));
    say("It holds the keys to the control plane and to its members, so keep it secret.");
    Ok(())
}

/// The absolute path of a file that a backup may become.
pub fn destination(file: &Path) -> Result<PathBuf> {
    // The finished file is renamed into place, which would replace a device or a link.
    let is_plain = file.symlink_metadata().map_or(file != Path::new("-"), |found| found.is_file());
    ensure!(is_plain, "{} is not a plain file; name one", file.display());
    std::path::absolute(file).context("the file has no name")
}

async fn find(place: &Place) -> Result<(Client, hosted::Stored)> {
    let host = place.host(DEFAULT_NAMESPACE)?;
    let client = host.connect().await?;
    match place.installed(&client, &host.namespace).await? {
        Some(record) => Ok((client, record)),
        None => bail!(
            "the namespace {} at {} has no such installation; name the host cluster, not the control plane, with \
             --kubeconfig, and the namespace with --namespace",
            host.namespace,
            client.server()
        ),
    }
}

async fn on_host(
    (client, record): (Client, hosted::Stored),
    args: &Args,
    file: &Path,
    steps: &Steps,
) -> Result<(String, Summary)> {
    let summary = hosted::backup::take(&client, &record, args.image.as_deref(), file, steps).await?;
    Ok((format!("{}/{}", record.installation.namespace, record.installation.name), summary))
}
