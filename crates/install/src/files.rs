//! Files and directories that only their owner can read, written whole or not at all.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

/// Starts the name of a file that is still being written.
pub const UNFINISHED: &str = ".flotilla-unfinished-";

/// Flotilla's place in one of the user's XDG base directories.
pub fn user_directory(variable: &str, under_home: &str) -> Result<PathBuf> {
    // The XDG specification says to ignore a relative path.
    let base = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = base.or_else(|| Some(std::env::home_dir()?.join(under_home)));
    Ok(base.with_context(|| format!("there is no home directory; set HOME or {variable}"))?.join("flotilla"))
}

pub fn create_dir(path: &Path) -> Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    made.with_context(|| format!("cannot create the directory {}", path.display()))
}

/// A private file beside `path`, which disappears unless it is given to [`finish`].
pub fn begin(path: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(UNFINISHED).tempfile_in(path.parent().unwrap_or(path))
}

/// Makes `file` durable, and moves it to `path` in one step.
pub fn finish(file: NamedTempFile, path: &Path) -> io::Result<()> {
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(path.parent().unwrap_or(path))?.sync_all()
}

/// Gives `path` these contents, unless it has them.
pub fn write(path: &Path, contents: &str) -> Result<()> {
    if fs::read(path).is_ok_and(|present| present == contents.as_bytes()) {
        return Ok(());
    }
    let written = begin(path).and_then(|mut file| {
        file.write_all(contents.as_bytes())?;
        finish(file, path)
    });
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// The contents of `path`; `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// Removes a file or a tree, if it is there. Links are not followed.
pub fn remove(path: &Path) -> Result<()> {
    let removed = match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        _ => fs::remove_file(path),
    };
    removed.with_context(|| format!("cannot remove {}", path.display()))
}

/// On a full disk a server cannot even log why it ends, so this says it.
pub fn blame_full_disk(dir: &Path, error: anyhow::Error) -> anyhow::Error {
    /// What one etcd reserves for its write-ahead log.
    const NEEDED_MIB: u64 = 128;
    match rustix::fs::statvfs(dir).map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) >> 20) {
        Ok(free) if free < NEEDED_MIB => anyhow::anyhow!(
            "{error:#}\nThe disk that holds {} is full ({free} MiB are free). Make room, and run `flotilla up` again.",
            dir.display()
        ),
        _ => error,
    }
}

/// The last lines of a log, from byte `since` on, indented for quoting in a message.
pub fn tail(path: &Path, since: u64) -> String {
    const BYTES: u64 = 16 << 10;
    const LINES: usize = 8;
    const WIDTH: usize = 400;
    let read = || -> io::Result<Vec<u8>> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(since.max(file.metadata()?.len().saturating_sub(BYTES))))?;
        let mut bytes = Vec::new();
        file.take(BYTES).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    let bytes = read().unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    if lines.is_empty() {
        return "    (nothing)".into();
    }
    let last = lines.iter().skip(lines.len().saturating_sub(LINES));
    last.map(|line| format!("    {line:.WIDTH$}")).collect::<Vec<_>>().join("\n")
}
