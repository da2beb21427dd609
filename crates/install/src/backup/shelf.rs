//! A directory of scheduled backups: their names, and which of them go.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use flotilla_object::Time;

use crate::files;

/// Stands for the newest backup.
pub const LATEST: &str = "latest";

const ENDING: &str = ".backup";
/// No backup takes this long, so an unfinished file of this age is one that was killed.
const ABANDONED: Duration = Duration::from_secs(6 * 3600);

/// A time as part of a file's name. These sort as the times do.
pub fn stamp(time: Time) -> String {
    time.to_string().replace(['-', ':'], "")
}

/// `identity` is the control plane's, since a new one of the same name must not displace its predecessor's backups.
pub fn name(installation: &str, taken: Time, identity: &str) -> String {
    format!("{installation}-{}-{identity}{ENDING}", stamp(taken))
}

/// The stamp and the identity in a [`name`].
fn parts(name: &str) -> Option<(&str, &str)> {
    let (rest, identity) = name.strip_suffix(ENDING)?.rsplit_once('-')?;
    let (_, stamp) = rest.rsplit_once('-')?;
    let shape = stamp.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte });
    shape.eq(*b"00000000T000000Z").then_some((stamp, identity))
}

/// The names of the files in a directory.
pub fn list(directory: &Path) -> Result<Vec<String>> {
    let listing = fs::read_dir(directory).with_context(|| format!("cannot list {}", directory.display()))?;
    let files = listing.flatten().filter(|entry| entry.path().is_file());
    Ok(Vec::from_iter(BTreeSet::from_iter(files.filter_map(|entry| entry.file_name().into_string().ok()))))
}

/// Deletes this control plane's backups but for `newest` and the latest others, `keep` in all. Gives their names.
pub fn prune(directory: &Path, newest: &str, keep: usize) -> Result<Vec<String>> {
    let names = list(directory)?;
    let is_abandoned = |name: &&String| {
        let age = || fs::metadata(directory.join(name)).ok()?.modified().ok()?.elapsed().ok();
        name.starts_with(files::UNFINISHED) && age().is_some_and(|age| age > ABANDONED)
    };
    let going = Vec::from_iter(surplus(&names, newest, keep).into_iter().chain(names.iter().filter(is_abandoned)));
    going.into_iter().map(|name| files::remove(&directory.join(name)).map(|()| name.clone())).collect()
}

/// `newest` stays even if a wrong clock has given others later names.
pub(super) fn surplus<'a>(names: &'a [String], newest: &str, keep: usize) -> Vec<&'a String> {
    let Some((_, own)) = parts(newest) else { return Vec::new() };
    let is_sibling = |name: &&String| *name != newest && parts(name).is_some_and(|(_, identity)| identity == own);
    let mut others = Vec::from_iter(names.iter().filter(is_sibling));
    others.sort_by_key(|name| parts(name));
    others.truncate(others.len().saturating_sub(keep.saturating_sub(1)));
    others
}

/// The file that the user means by `wanted`, which is a name or [`LATEST`].
pub fn choose<'a>(names: &'a [String], wanted: &str) -> Result<&'a String> {
    if let Some(named) = names.iter().find(|name| *name == wanted) {
        return Ok(named);
    }
    let mut backups = Vec::from_iter(names.iter().filter_map(|name| Some((parts(name)?, name))));
    backups.sort();
    let planes = BTreeSet::from_iter(backups.iter().map(|((_, identity), _)| identity)).len();
    let list = Vec::from_iter(backups.iter().map(|(_, name)| name.as_str())).join("\n  ");
    match backups.last() {
        None => bail!("it holds no backups"),
        Some(_) if wanted != LATEST => bail!("it has no file {wanted}; name one of these:\n  {list}"),
        Some((_, newest)) if planes == 1 => Ok(newest),
        Some(_) => {
            bail!("its backups are of {planes} control planes, which their endings tell apart; name one:\n  {list}")
        }
    }
}
