//! The directory of a local installation: what lies where, whether it is ours, and its lock.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use flotilla_install::components::Mount;
use flotilla_install::encryption::KEY_FILE;
use flotilla_install::files;
use flotilla_install::progress::Progress;

use super::state::State;

/// The subdirectories, which hold nothing but what `up` put there.
const OWN_DIRECTORIES: [&str; 3] = ["pki", "data", "run"];

/// Its path is absolute, and valid UTF-8 since it goes into flags.
#[derive(Clone, Debug)]
pub struct Directory(String);

/// The right to change an installation. It ends when dropped, or with the process.
pub struct Lock(#[expect(dead_code, reason = "held for its flock")] File);

impl Directory {
    pub fn new(path: &Path) -> Result<Self> {
        let path =
            fs::canonicalize(path).or_else(|_| std::path::absolute(path)).context("the directory has no name")?;
        let path: PathBuf = path.components().collect();
        let text = path.to_str().with_context(|| format!("{} is not valid UTF-8; choose another", path.display()))?;
        Ok(Self(text.into()))
    }

    /// The one in the user's state directory.
    pub fn of_user() -> Result<Self> {
        Self::new(&files::user_directory("XDG_STATE_HOME", ".local/state")?)
    }

    pub fn path(&self) -> &Path {
        Path::new(&self.0)
    }

    /// The administrator's kubeconfig, with a context for each cluster.
    pub fn kubeconfig(&self) -> PathBuf {
        self.path().join("kubeconfig")
    }

    pub(super) fn state_file(&self) -> PathBuf {
        self.path().join("flotilla-state.json")
    }

    /// Where an encryption key waits for an installation to take it in.
    pub(super) fn loose_key(&self) -> PathBuf {
        self.path().join(KEY_FILE)
    }

    pub(super) fn pki(&self, part: &str) -> Mount {
        Mount(format!("{}/pki/{part}", self.0))
    }

    pub(super) fn data(&self, etcd: &str) -> String {
        format!("{}/data/{etcd}", self.0)
    }

    pub(super) fn log(&self, process: &str) -> PathBuf {
        self.path().join(format!("{process}.log"))
    }

    pub(super) fn pid_file(&self, process: &str) -> PathBuf {
        self.path().join(format!("{process}.pid"))
    }

    pub(super) fn run(&self, file: &str) -> PathBuf {
        self.path().join("run").join(file)
    }

    /// The installation's state; `None` if the directory is missing or empty. Any other directory is refused.
    pub(super) fn load(&self) -> Result<Option<State>> {
        let found = match fs::metadata(self.path()) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other.with_context(|| format!("cannot use {}", self.0))?,
        };
        ensure!(found.is_dir(), "{} is not a directory; choose another with --dir", self.0);
        // The state names programs to run and processes to stop, so nobody else may have written it.
        let mine = found.uid() == rustix::process::geteuid().as_raw();
        ensure!(mine, "{} belongs to another user; choose a directory of your own with --dir", self.0);
        // Listed first: the state is the first file that a concurrent `up` writes.
        let is_harmless = |name: &str| name.starts_with(files::UNFINISHED) || ["lost+found", KEY_FILE].contains(&name);
        let other = self.entries()?.into_iter().find(|name| !is_harmless(name));
        let file = self.state_file();
        match (files::read(&file)?, other) {
            (Some(bytes), _) => {
                State::parse(&bytes).map(Some).with_context(|| format!("cannot use {}", file.display()))
            }
            (None, None) => Ok(None),
            (None, Some(other)) => bail!(
                "{} holds {other:?} and was not made by `flotilla up`, so nothing in it was touched; \
                 choose a new or empty directory, or one that `up` made, with --dir",
                self.0
            ),
        }
    }

    pub(super) fn save(&self, state: &State) -> Result<()> {
        files::write(&self.state_file(), &state.to_json()?)
    }

    /// Locks the installation, and first makes it if there is none.
    pub(super) async fn claim(&self, progress: &dyn Progress) -> Result<(Lock, State)> {
        let made_directory = !self.path().exists();
        files::create_dir(self.path())?;
        let lock = self.lock(progress).await?;
        let state = match self.load()? {
            Some(state) => state,
            None => {
                let mut state = State::default();
                state.made_directory = made_directory;
                fs::set_permissions(self.path(), Permissions::from_mode(0o700))?;
                self.save(&state)?;
                state
            }
        };
        OWN_DIRECTORIES.iter().try_for_each(|name| files::create_dir(&self.path().join(name)))?;
        Ok((lock, state))
    }

    /// Waits for any other `up` or `down` to finish. The lock is on the directory itself, and leaves no file.
    pub(super) async fn lock(&self, progress: &dyn Progress) -> Result<Lock> {
        const PAUSE: Duration = Duration::from_millis(100);
        const ATTEMPTS: u32 = 6000;
        let file = File::open(self.path()).with_context(|| format!("cannot open {}", self.0))?;
        for attempt in 0..ATTEMPTS {
            match file.try_lock() {
                Ok(()) => {
                    ensure!(self.id() == Some(file.metadata()?.ino()), "{} was removed meanwhile; try again", self.0);
                    return Ok(Lock(file));
                }
                Err(TryLockError::WouldBlock) if attempt == 0 => {
                    progress.note(&format!("waiting for another flotilla command to finish with {}", self.0));
                }
                Err(TryLockError::WouldBlock) => tokio::time::sleep(PAUSE).await,
                Err(TryLockError::Error(error)) => return Err(error).context(format!("cannot lock {}", self.0)),
            }
        }
        bail!("another flotilla command has been working in {} for ten minutes; stop it and try again", self.0)
    }

    /// Stays the same when the directory is renamed, and differs in a copy of it.
    pub(super) fn id(&self) -> Option<u64> {
        fs::metadata(self.path()).ok().map(|found| found.ino())
    }

    /// Removes the installation's files, but for the kubeconfig, and returns the names of what is left.
    pub(super) fn purge(&self, processes: &[&str], state: &State) -> Result<Vec<String>> {
        let unfinished = self.entries()?.into_iter().filter(|name| name.starts_with(files::UNFINISHED));
        let named = unfinished.chain(OWN_DIRECTORIES.map(String::from)).map(|name| self.path().join(name));
        // The state goes last, so that an interrupted purge can be run again.
        for path in named.chain(processes.iter().map(|name| self.log(name))).chain([self.state_file()]) {
            files::remove(&path)?;
        }
        let left = self.entries()?;
        if left.is_empty() && state.made_directory {
            fs::remove_dir(self.path()).with_context(|| format!("cannot remove {}", self.0))?;
        }
        Ok(left)
    }

    fn entries(&self) -> Result<Vec<String>> {
        let listing = fs::read_dir(self.path()).with_context(|| format!("cannot list {}", self.0))?;
        let mut names: Vec<String> =
            listing.flatten().map(|entry| entry.file_name().to_string_lossy().into()).collect();
        names.sort();
        Ok(names)
    }
}
