//! The backup that a pod takes, from the vault and the record that it mounts. It needs no rights on the host.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use flotilla_install::backup::{self, Store, identity, shelf};
use flotilla_install::progress::{Progress, Step};
use serde_json::json;

use super::{header, reach, record_of, renamed};
use crate::desired::Desired;
use crate::pod;
use crate::vault::Vault;

/// Adds a backup to `directory`, and once that is verified deletes all but the newest `keep`.
pub async fn scheduled(
    vault: &Path,
    record: &Path,
    directory: &Path,
    keep: usize,
    progress: &dyn Progress,
) -> Result<()> {
    let record = record_of(&json!(mounted(record)?))?;
    let header = header(&record, renamed(mounted(vault)?.into_iter()));
    header.check()?;
    let installation = &record.installation;
    let name = shelf::name(&installation.name, header.taken, &identity(&header.keys).unwrap_or_default());

    let step = Step::begin(progress, &name);
    let servers = Desired::new(&record, &Vault::default()).etcd_access(&pod::keys()).servers;
    let store = Store::connect(&reach::target(installation, &servers, &header.keys)).await?;
    let written = backup::write(&directory.join(&name), &header, &store, None).await?;
    step.done(format!("{} objects in {} bytes, verified", written.objects, written.bytes));
    shelf::prune(directory, &name, keep)?.iter().for_each(|name| progress.note(&format!("deleted {name}")));
    Ok(())
}

/// The files of a Secret's or a ConfigMap's volume.
fn mounted(directory: &Path) -> Result<std::collections::BTreeMap<String, String>> {
    let read = |name: String| {
        let path = directory.join(&name);
        Ok((name, fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?))
    };
    shelf::list(directory)?.into_iter().map(read).collect()
}
