//! Backing up and restoring a control plane in pods.

mod aide;
mod lending;
mod reach;
mod restore;
mod scheduled;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use flotilla_install::backup::{self, Header, Kind, Summary};
use flotilla_install::pki::Bundle;
use flotilla_install::progress::Progress;
use flotilla_runtime::Client;
use flotilla_runtime::builtin::SECRET;
use serde_json::{Value, json};

pub use self::aide::fetch;
pub use self::lending::{offer, relay};
use self::reach::Reach;
pub use self::restore::{Restore, installation_of};
pub use self::scheduled::scheduled;
use crate::{Installation, Stored, names};

/// Writes the backup to `file`. A pod of `image`, which is the installation's by default, leads to an external etcd.
pub async fn take(
    client: &Client,
    record: &Stored,
    image: Option<&str>,
    file: &Path,
    progress: &dyn Progress,
) -> Result<Summary> {
    let installation = &record.installation;
    ensure!(
        !record.removed || installation.local_etcd().is_none(),
        "the control plane has been removed, so its etcd does not run; install it again first"
    );
    let keys = keys(client, installation).await?;
    ensure!(!keys.is_empty(), "the Secret {} is gone", names::vault(&installation.name));
    let header = header(record, keys);
    header.check()?;
    let reach = Reach::open(client, &with_image(installation, image), progress).await?;
    let written = async { backup::write(file, &header, &reach.store(&header.keys).await?, None).await }.await;
    reach.close().await;
    written
}

fn header(record: &Stored, keys: Bundle) -> Header {
    let Installation { namespace, name, .. } = &record.installation;
    let settings = record.object()["data"].take();
    Header {
        own_encryption: record.installation.has_own_encryption(),
        ..Header::new(Kind::Hosted, format!("{namespace}/{name}"), settings, keys)
    }
}

/// The record whose ConfigMap has this `data`.
fn record_of(data: &Value) -> Result<Stored> {
    let metadata = Installation::default().lasting("of the installation");
    Stored::read(&json!({"metadata": metadata, "data": data}))?.context("the installation's settings are missing")
}

/// The vault's files under a backup's names; none if it is gone.
async fn keys(client: &Client, installation: &Installation) -> Result<Bundle> {
    let name = names::vault(&installation.name);
    let found = client.api(&SECRET, &installation.namespace).get::<k8s_openapi::api::core::v1::Secret>(&name).await;
    let files = found.with_context(|| format!("cannot read the Secret {name}"))?.and_then(|secret| secret.data);
    Ok(renamed(files.into_iter().flatten().map(|(file, bytes)| (file, String::from_utf8_lossy(&bytes.0).into()))))
}

fn renamed(files: impl Iterator<Item = (String, String)>) -> Bundle {
    files.map(|(file, text)| (key_name(&file), text)).filter(|(name, _)| Header::is_key_name(name)).collect()
}

/// `plane/ca.crt` for the vault's `plane.ca.crt`.
fn key_name(file: &str) -> String {
    file.replacen('.', "/", 1)
}

fn with_image(installation: &Installation, image: Option<&str>) -> Installation {
    let mut installation = installation.clone();
    if let Some(image) = image {
        installation.flotilla.image = image.into();
    }
    installation
}
