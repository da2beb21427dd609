//! Backing up a local installation, with its simulated members, since a purge deletes those too.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use flotilla_install::backup::{self, Header, Kind, Store, Summary};
use flotilla_install::progress::Progress;

use super::credentials;
use super::directory::Directory;
use super::layout::{ETCD, Layout, MEMBERS_ETCD};
use super::programs::Sources;
use super::runner::Runner;
use super::state::State;

/// Writes the backup to `file`. An etcd that is stopped runs for that long.
pub async fn backup(dir: &Directory, file: &Path, sources: &Sources, progress: &dyn Progress) -> Result<Summary> {
    let _lock = dir.lock(progress).await?;
    let mut state = dir.load()?.context("the installation is gone")?;
    let header = header(dir, &state)?;
    header.check()?;
    let layout = Layout::of(dir, &mut state)?;
    ensure!(layout.own_etcd.is_none() || has_data(dir, ETCD), "{} is gone, so there is no data", dir.data(ETCD));
    let programs = tokio::task::block_in_place(|| sources.programs(&state.programs, progress))?;
    let runner = Runner::new(dir, &programs, progress);
    let written = async {
        let plane = plane_store(dir, &state, &layout, &runner).await?;
        let members = if has_data(dir, MEMBERS_ETCD) { members_store(&layout, &runner).await? } else { None };
        backup::write(file, &header, &plane, members.as_ref()).await
    };
    let written = written.await;
    runner.undo().await.and(written)
}

pub(super) fn header(dir: &Directory, state: &State) -> Result<Header> {
    let mut keys = credentials::read_all(dir)?;
    keys.retain(|name, _| Header::is_key_name(name));
    Ok(Header::new(Kind::Local, dir.path().display().to_string(), serde_json::to_value(state)?, keys))
}

pub(super) fn has_data(dir: &Directory, etcd: &str) -> bool {
    Path::new(&dir.data(etcd)).exists()
}

pub(super) async fn plane_store(dir: &Directory, state: &State, layout: &Layout, runner: &Runner<'_>) -> Result<Store> {
    runner.provide(&layout.units, ETCD).await?;
    let external = state.external_etcd.as_ref().map(|etcd| etcd.access(dir));
    Store::of(external.as_ref().or(layout.own_etcd.as_ref()).context("the control plane has no etcd")?).await
}

pub(super) async fn members_store(layout: &Layout, runner: &Runner<'_>) -> Result<Option<Store>> {
    let Some(access) = &layout.members_etcd else { return Ok(None) };
    runner.provide(&layout.units, MEMBERS_ETCD).await?;
    Store::of(access).await.map(Some)
}
