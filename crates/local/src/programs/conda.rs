//! Installing the programs from the conda-forge channel.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use flotilla_install::files;

use super::{ETCD_VERSION, KUBERNETES_VERSION, is_executable};

/// A conda environment cannot be built elsewhere and moved, so this file marks a finished one.
const FINISHED: &str = "flotilla-finished";

/// The first of micromamba, mamba and conda in the directories of `path`.
pub fn find_installer(path: &[PathBuf]) -> Option<PathBuf> {
    let candidates =
        ["micromamba", "mamba", "conda"].into_iter().flat_map(|name| path.iter().map(move |dir| dir.join(name)));
    candidates.into_iter().find(|candidate| is_executable(candidate))
}

/// The directory of the programs that [`install`] has put into `cache`.
pub(super) fn installed(cache: &Path) -> Option<PathBuf> {
    prefix(cache).join(FINISHED).exists().then(|| prefix(cache).join("bin"))
}

pub(super) fn install(installer: &Path, cache: &Path) -> Result<()> {
    let (prefix, log_path) = (prefix(cache), cache.join("install.log"));
    files::remove(&prefix)?;
    let log = File::create(&log_path).with_context(|| format!("cannot write {}", log_path.display()))?;
    let mut command = Command::new(installer);
    command.args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"]).arg(&prefix);
    command.args(["server", "client"].map(|part| format!("kubernetes-{part}={KUBERNETES_VERSION}")));
    command.arg(format!("etcd={ETCD_VERSION}")).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    let status = command.status().with_context(|| format!("cannot run {}", installer.display()))?;
    if !status.success() {
        files::remove(&prefix)?;
        let tail = files::tail(&log_path, 0);
        bail!("{} failed ({status}). The end of {}:\n{tail}", installer.display(), log_path.display());
    }
    files::write(&prefix.join(FINISHED), "")
}

fn prefix(cache: &Path) -> PathBuf {
    cache.join(format!("conda-{KUBERNETES_VERSION}-{ETCD_VERSION}"))
}
