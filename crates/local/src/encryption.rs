//! The encryption key of a local installation, on disk.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use flotilla_install::encryption::{self, KEY_FILE, Key, Mode, WITHHELD};
use flotilla_install::files;
use flotilla_install::progress::Progress;

use super::directory::Directory;
use super::layout::{Layout, PLANE, PLANE_PKI};
use super::state::State;

/// The key, if there is one yet. Fails if the data needs another. Changes nothing.
pub(super) fn check(dir: &Directory, state: &State) -> Result<Option<Key>> {
    let key = read(dir)?;
    let has_data = state.external_etcd.is_some() || Path::new(&dir.data("etcd")).exists();
    let file = file(dir, KEY_FILE);
    match (state.encryption_key.as_ref().filter(|_| has_data), &key) {
        (Some(needed), None) => bail!(
            "{} is gone, and the Secrets and Works in etcd cannot be read without it; restore it from a backup (its \
             name is {needed}), or give the data up with `flotilla down --purge`",
            file.display()
        ),
        (Some(needed), Some(key)) if key.name() != *needed => bail!(
            "{} is not the key {needed}, with which the Secrets and Works in etcd are encrypted; restore that one, \
             or, if you have restored etcd too, remove encryptionKey from {}",
            file.display(),
            dir.state_file().display()
        ),
        _ => Ok(key),
    }
}

/// Fails unless the installation has the key of this name, which an external etcd's objects are under.
pub(super) fn check_external(dir: &Directory, needed: &str) -> Result<()> {
    if read(dir)?.is_none_or(|key| key.name() != needed) {
        let installed = dir.state_file().exists();
        bail!(
            "the Secrets and Works under that prefix in etcd are encrypted with the key {needed}; copy the {KEY_FILE} \
             of the control plane that wrote them to {}, or use another --external-etcd-key-prefix",
            if installed { file(dir, KEY_FILE) } else { dir.loose_key() }.display()
        );
    }
    Ok(())
}

/// Sees that the API server finds its configuration. The caller holds the lock.
///
/// There is one API server, so it can encrypt from the start. The state names the key before anything can use it.
pub(super) fn provide(dir: &Directory, state: &mut State) -> Result<()> {
    let key = check(dir, state)?.map_or_else(Key::generate, Ok)?;
    files::create_dir(Path::new(&dir.pki(PLANE_PKI).0))?;
    files::write(&file(dir, KEY_FILE), &key.text())?;
    if parse(&dir.loose_key()).is_ok_and(|loose| loose.as_ref() == Some(&key)) {
        files::remove(&dir.loose_key())?;
    }
    state.encryption_key = Some(key.name());
    dir.save(state)?;
    files::write(&file(dir, Mode::Encrypt.file()), &key.configuration(Mode::Encrypt))
}

/// Encrypts what was stored before there was a key, once.
pub(super) async fn rewrite(dir: &Directory, state: &State, layout: &Layout, progress: &dyn Progress) -> Result<()> {
    let round = state.encryption_key.as_ref().context("there is no encryption key")?;
    encryption::rewrite(&super::connect(dir, PLANE).await?, round, layout.own_etcd.as_ref(), progress).await
}

/// Puts the key where a purge leaves it and a later `up` finds it. Gives that place, if there is a key.
pub(super) fn spare(dir: &Directory) -> Result<Option<PathBuf>> {
    if let Some(text) = files::read(&file(dir, KEY_FILE))? {
        files::write(&dir.loose_key(), &String::from_utf8_lossy(&text))?;
    }
    Ok(Some(dir.loose_key()).filter(|path| path.exists()))
}

/// Takes the key away, so that nothing starts the API server until [`release`]. The caller holds the lock.
pub(super) fn withhold(dir: &Directory) -> Result<()> {
    files::create_dir(Path::new(&dir.pki(PLANE_PKI).0))?;
    files::write(&file(dir, KEY_FILE), WITHHELD)
}

pub(super) fn is_withheld(dir: &Directory) -> bool {
    withholds(&file(dir, KEY_FILE))
}

/// Ends a restore, with the key of the restored data.
pub(super) fn release(dir: &Directory, state: &mut State, key: Option<Key>) -> Result<()> {
    state.encryption_key = key.as_ref().map(Key::name);
    dir.save(state)?;
    // A purge in the middle of an earlier restore has spared it.
    if withholds(&dir.loose_key()) {
        files::remove(&dir.loose_key())?;
    }
    match key {
        Some(key) => files::write(&file(dir, KEY_FILE), &key.text()),
        None => files::remove(&file(dir, KEY_FILE)),
    }
}

fn withholds(path: &Path) -> bool {
    std::fs::read(path).is_ok_and(|text| text == WITHHELD.as_bytes())
}

fn read(dir: &Directory) -> Result<Option<Key>> {
    parse(&file(dir, KEY_FILE)).transpose().or_else(|| parse(&dir.loose_key()).transpose()).transpose()
}

fn parse(path: &Path) -> Result<Option<Key>> {
    let key = files::read(path)?.map(|text| Key::parse(&String::from_utf8_lossy(&text)));
    key.transpose().with_context(|| format!("cannot use the encryption key {}", path.display()))
}

fn file(dir: &Directory, name: &str) -> PathBuf {
    dir.pki(PLANE_PKI).file(name).into()
}
