//! The certificates and kubeconfigs of a local installation, on disk.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use flotilla_install::files;
use flotilla_install::pki::{Bundle, Set, kubeconfig, sets};
use flotilla_object::yaml;
use serde_json::{Value, json};
use time::OffsetDateTime;

use super::directory::Directory;
use super::layout::Layout;

/// `pki::refresh` or `pki::renew`.
type Issue = fn(&Set, &Bundle, OffsetDateTime) -> Result<Vec<(String, String)>>;

/// Writes the files that `issue` calls for, and the kubeconfigs that carry them.
pub fn write(dir: &Directory, layout: &Layout, issue: Issue) -> Result<()> {
    let mut bundles = BTreeMap::new();
    for (mount, set) in &layout.certificates {
        let bundle = refresh(Path::new(&mount.0), set, issue).with_context(|| format!("cannot use {}", mount.0))?;
        bundles.insert(&mount.0, bundle);
    }
    let before = read_kubeconfig(dir)?;
    let mut admin = before.clone();
    for endpoint in &layout.endpoints {
        let bundle = bundles.get(&endpoint.pki.0).context("an API server has no certificates")?;
        let document = |leaf| kubeconfig::new(&endpoint.context, &endpoint.url, bundle, leaf);
        for leaf in endpoint.clients.iter().copied() {
            files::write(Path::new(&endpoint.pki.kubeconfig(leaf)), &yaml::to_string(&document(leaf)?)?)?;
        }
        kubeconfig::merge(&mut admin, &document(sets::ADMIN)?);
    }
    if admin == before { Ok(()) } else { files::write(&dir.kubeconfig(), &yaml::to_string(&admin)?) }
}

/// Takes our entries out of the kubeconfig, and removes it unless other tools have added theirs.
pub fn withdraw(dir: &Directory, layout: &Layout) -> Result<()> {
    let ours: Vec<_> = layout.endpoints.iter().map(|endpoint| endpoint.context.as_str()).collect();
    match read_kubeconfig(dir).ok().and_then(|config| kubeconfig::without(config, &ours)) {
        Some(rest) => files::write(&dir.kubeconfig(), &yaml::to_string(&rest)?),
        None => files::remove(&dir.kubeconfig()),
    }
}

fn read_kubeconfig(dir: &Directory) -> Result<Value> {
    let documents = yaml::documents(&files::read(&dir.kubeconfig())?.unwrap_or_default());
    let remedy = || format!("cannot read {}; correct it, or remove it to get a new one", dir.kubeconfig().display());
    Ok(documents.with_context(remedy)?.into_iter().next().unwrap_or_else(|| json!({})))
}

pub fn read(folder: &Path) -> Result<Bundle> {
    let mut bundle = Bundle::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let text = files::read(&entry.path())?.unwrap_or_default();
        bundle.insert(entry.file_name().to_string_lossy().into(), String::from_utf8_lossy(&text).into());
    }
    Ok(bundle)
}

/// Every file of every part, under names such as `plane/server.crt`.
pub fn read_all(dir: &Directory) -> Result<Bundle> {
    let (root, mut all) = (dir.pki("").0, Bundle::new());
    for part in fs::read_dir(&root).with_context(|| format!("cannot list {root}"))?.flatten() {
        if part.path().is_dir() {
            let files = read(&part.path())?.into_iter();
            all.extend(files.map(|(file, text)| (format!("{}/{file}", part.file_name().display()), text)));
        }
    }
    Ok(all)
}

fn refresh(folder: &Path, set: &Set, issue: Issue) -> Result<Bundle> {
    files::create_dir(folder)?;
    let mut bundle = read(folder)?;
    for (name, pem) in issue(set, &bundle, OffsetDateTime::now_utc())? {
        files::write(&folder.join(&name), &pem)?;
        bundle.insert(name, pem);
    }
    Ok(bundle)
}
