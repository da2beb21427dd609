//! Restoring a local installation, over itself or into a new directory.
//!
//! ```text
//! look -> ask -> save what is there -> withhold the key -> stop -> keys and state -> load -> release the key
//! ```
//!
//! Members that have data are left as they are, as real ones would be. Otherwise they come from the backup too.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use flotilla_install::backup::{Backup, Consent, Header, Kind, Store, identity};
use flotilla_install::encryption::KEY_FILE;
use flotilla_install::external_etcd::Target;
use flotilla_install::progress::{Progress, Step};
use flotilla_install::{files, pki};

use super::backup::{has_data, header, members_store, plane_store};
use super::directory::Directory;
use super::layout::{API_SERVER, ETCD, Layout, MEMBERS_ETCD, PLANE_PKI, member_name};
use super::programs::Sources;
use super::runner::{self, Runner};
use super::state::State;
use super::{credentials, encryption, external, ports};

/// What the directory takes from the backup, besides the control plane's data and keys.
#[derive(Clone, Copy)]
struct Takes {
    settings: bool,
    /// The API server's port, which kubeconfigs name.
    address: bool,
    members: bool,
}

/// Leaves the directory ready for [`up`](super::up).
pub async fn restore(
    dir: &Directory,
    backup: &Backup,
    consent: &Consent<'_>,
    sources: &Sources,
    progress: &dyn Progress,
) -> Result<()> {
    let Backup { header, members, .. } = backup;
    ensure!(header.kind == Kind::Local, "the backup is of a control plane in a cluster ({})", header.origin);
    let saved = State::parse(header.settings.to_string().as_bytes()).context("cannot use the backup's settings")?;

    // A new directory is made only when nothing can refuse any more.
    let held = if dir.load()?.is_some() { Some(dir.lock(progress).await?) } else { None };
    let before = dir.load()?.unwrap_or_default();
    let (is_new, is_resumed) = (!before.ports.contains_key(API_SERVER), encryption::is_withheld(dir));
    let installed = if is_new { None } else { identity(&credentials::read_all(dir)?) };
    let takes = Takes {
        settings: is_new,
        address: is_resumed || installed != identity(&header.keys),
        members: !members.is_empty() && (before.restoring_members || !has_data(dir, MEMBERS_ETCD)),
    };
    let mut state = merged(&before, &saved, takes, ports::is_free)?;
    let programs = tokio::task::block_in_place(|| sources.programs(&before.programs, progress))?;
    let runner = Runner::new(dir, &programs, progress);
    if is_new {
        clear_external(header, &saved, consent, progress).await?;
    } else if before.external_etcd.is_some() || has_data(dir, ETCD) {
        // Also after a restore that was cut short, since the servers may have gone on taking writes.
        let cleared = clear(dir, &before, header, installed.as_deref(), &runner, consent, progress).await;
        runner.undo().await.and(cleared)?;
    }
    let _lock = match held {
        Some(lock) => lock,
        None => {
            let (lock, made) = dir.claim(progress).await?;
            ensure!(made.ports.is_empty(), "another command has made a control plane there meanwhile; try again");
            state.made_directory = made.made_directory;
            lock
        }
    };
    state.programs = programs.servers.clone();
    let replaced = replace(dir, before, state, backup, takes, &runner, progress).await;
    replaced.map_err(|error| anyhow::anyhow!("{error:#}\nThe restore has not finished; run it again."))
}

/// Sees that what the installation holds may go, and saves it.
async fn clear(
    dir: &Directory,
    state: &State,
    wanted: &Header,
    installed: Option<&str>,
    runner: &Runner<'_>,
    consent: &Consent<'_>,
    progress: &dyn Progress,
) -> Result<()> {
    let place = dir.path().display().to_string();
    let store = match plane_store(dir, state, &Layout::of(dir, &mut state.clone())?, runner).await {
        Ok(store) => store,
        Err(_) if state.external_etcd.is_none() && consent.save_to.is_none() => {
            return consent.to_replace(&place, wanted);
        }
        Err(error) if state.external_etcd.is_none() => return Err(Consent::unsaved(&error)),
        Err(error) => return Err(error),
    };
    if store.occupant().await?.judge(wanted, installed)? {
        consent.to_replace(&place, wanted)?;
        consent.save(&header(dir, state)?.completed_by(wanted), &store, progress).await?;
    }
    if state.external_etcd.is_some() { store.check_writable().await } else { Ok(()) }
}

/// The same for the external etcd that a new installation is about to use, if any.
async fn clear_external(wanted: &Header, saved: &State, consent: &Consent<'_>, progress: &dyn Progress) -> Result<()> {
    let Some(etcd) = &saved.external_etcd else { return Ok(()) };
    let [authority, certificate, key] = ["ca.crt", "client.crt", "client.key"]
        .map(|file| wanted.keys.get(&format!("{}/{file}", external::PART)).map_or("", String::as_str));
    let target = Target { servers: &etcd.servers, prefix: &etcd.prefix, authority, certificate, key };
    Store::connect(&target).await?.take_over(wanted, consent, progress).await
}

async fn replace(
    dir: &Directory,
    mut before: State,
    mut state: State,
    backup: &Backup,
    takes: Takes,
    runner: &Runner<'_>,
    progress: &dyn Progress,
) -> Result<()> {
    encryption::withhold(dir)?;
    files::create_dir(&dir.run(""))?;
    let mut stopping = Layout::of(dir, &mut before)?.units;
    let keeps_members = !takes.members && !before.restoring_members;
    stopping.retain(|unit| !(keeps_members && is_members(&unit.name)) || unit.name.ends_with("-agent"));
    runner::stop(dir, &stopping).await?;
    // A new database, since the old one may be full or damaged.
    for etcd in [ETCD].into_iter().chain((!keeps_members).then_some(MEMBERS_ETCD)) {
        files::remove(Path::new(&dir.data(etcd)))?;
    }

    write_keys(dir, &backup.header, takes)?;
    let layout = Layout::of(dir, &mut state)?;
    dir.save(&state)?;
    credentials::write(dir, &layout, pki::refresh)?;
    if takes.members {
        let store = members_store(&layout, runner).await?.context("the backup's settings name no members")?;
        store.load(&backup.members, false).await?;
    }
    let store = plane_store(dir, &state, &layout, runner).await?;
    let step = Step::begin(progress, "data");
    store.load(&backup.plane, false).await?;
    state.restoring_members = false;
    encryption::release(dir, &mut state, backup.header.encryption_key()?)?;
    step.done(format!("{} objects restored", backup.plane.len()));
    Ok(())
}

/// Makes each folder that is taken hold the backup's files and no others, but for the withheld key.
fn write_keys(dir: &Directory, header: &Header, takes: Takes) -> Result<()> {
    let is_taken = |name: &&String| match name.split_once('/') {
        Some((PLANE_PKI, file)) => file != KEY_FILE,
        _ if is_members(name) => takes.members,
        _ => takes.settings,
    };
    let root = Path::new(&dir.pki("").0).to_owned();
    for name in credentials::read_all(dir)?.keys().filter(is_taken).filter(|name| !header.keys.contains_key(*name)) {
        files::remove(&root.join(name))?;
    }
    for (name, text) in header.keys.iter().filter(|(name, _)| is_taken(name)) {
        let path = root.join(name);
        files::create_dir(path.parent().unwrap_or(&root))?;
        files::write(&path, text)?;
    }
    Ok(())
}

/// Of a process, a port or a folder of keys.
fn is_members(name: &str) -> bool {
    name.starts_with("member")
}

/// The state to run with. Fails if a port that others know is taken.
fn merged(before: &State, saved: &State, takes: Takes, is_free: impl Fn(u16) -> bool) -> Result<State> {
    let mut state = before.clone();
    if takes.settings {
        (state.all_features, state.external_etcd) = (saved.all_features, saved.external_etcd.clone());
    }
    if takes.members {
        (state.members, state.joined) = (saved.members, saved.joined);
        (state.pull, state.bare_members) = (saved.pull.clone(), saved.bare_members);
    }
    state.restoring_members = takes.members;
    // One that was added after the backup is joined again.
    state.joined = state.joined.min(saved.joined);

    for (name, port) in &saved.ports {
        let is_known = name == API_SERVER || (1..=saved.members).any(|number| *name == member_name(number));
        let is_taken = match name.as_str() {
            API_SERVER => takes.address,
            _ if is_members(name) => takes.members,
            _ => takes.settings,
        };
        if is_taken && (is_free(*port) || before.ports.get(name) == Some(port)) {
            state.ports.retain(|_, other| other != port);
            state.ports.insert(name.clone(), *port);
        } else {
            ensure!(
                !(is_taken && is_known),
                "{name} needs its port {port}, which is taken; if the control plane of this backup still runs, stop \
                 it or restore into its own directory, and otherwise free the port"
            );
        }
    }
    Ok(state)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ports_that_others_know_are_kept_or_refused_and_the_rest_may_move() {
        let state = |text: &str| State::parse(format!(r#"{{"format": 2, {text}}}"#).as_bytes()).unwrap();
        let saved = state(
            r#""members": 1, "joined": 1, "programs": {"etcd": "/theirs"},
            "ports": {"kube-apiserver": 1, "etcd": 2, "member1": 3}"#,
        );
        let (new, all) = (State::default(), Takes { settings: true, address: true, members: true });
        let moved = merged(&new, &saved, all, |port| port != 2).unwrap();
        let expected =
            r#""members": 1, "joined": 1, "restoringMembers": true, "ports": {"kube-apiserver": 1, "member1": 3}"#;
        assert_eq!(moved, state(expected));
        for taken in [1, 3] {
            let error = merged(&new, &saved, all, |port| port != taken).unwrap_err().to_string();
            assert!(error.contains(&format!("port {taken}, which is taken")), "{error}");
        }
        let grown = |joined| state(&format!(r#""members": 2, "joined": {joined}, "ports": {{"kube-apiserver": 9}}"#));
        let nothing = Takes { settings: false, address: false, members: false };
        assert_eq!(merged(&grown(2), &saved, nothing, |_| false).unwrap(), grown(1));
    }
}
