//! Listing and renewing the certificates of a local installation, at the user's request.

use anyhow::{Context, Result};
use flotilla_install::pki::{self, Bundle};
use flotilla_install::progress::Progress;

use super::directory::Directory;
use super::layout::Layout;
use super::process::Process;
use super::programs::Sources;
use super::runner::Runner;
use super::{credentials, encryption};

/// Every certificate and no key, under names such as `plane/server.crt`. `None` if there is no installation.
pub fn certificates(dir: &Directory) -> Result<Option<Bundle>> {
    if dir.load()?.is_none() {
        return Ok(None);
    }
    let mut all = credentials::read_all(dir)?;
    all.retain(|file, _| file.ends_with(".crt"));
    Ok(Some(all))
}

/// Issues every leaf certificate anew, and restarts the processes that run. What is stopped stays stopped.
pub async fn renew(dir: &Directory, sources: &Sources, progress: &dyn Progress) -> Result<()> {
    let _lock = dir.lock(progress).await?;
    let mut state = dir.load()?.context("the installation is gone")?;
    let layout = Layout::of(dir, &mut state)?;
    let mut running = layout.units.clone();
    running.retain(|unit| Process::find(dir, &unit.name).is_some());
    let find = || sources.programs(&state.programs, progress);
    let programs = (!running.is_empty()).then(|| tokio::task::block_in_place(find)).transpose()?;
    if programs.is_some() {
        encryption::provide(dir, &mut state)?;
    }
    credentials::write(dir, &layout, pki::renew)?;
    match programs {
        Some(programs) => Runner::new(dir, &programs, progress).start(&running).await,
        None => Ok(()),
    }
}
