//! Where a local control plane is kept.

use std::path::PathBuf;

use anyhow::Result;
use flotilla_local::Directory;

use crate::terminal::shell_word;

#[derive(Debug, clap::Args)]
pub struct Location {
    /// The directory for data, logs and the kubeconfig [default: ~/.local/state/flotilla]
    #[arg(long, env = "FLOTILLA_DIR")]
    dir: Option<PathBuf>,
}

impl Location {
    pub fn directory(&self) -> Result<Directory> {
        self.dir.as_deref().map_or_else(Directory::of_user, Directory::new)
    }

    /// Whether the command line names the directory, and not merely the environment.
    pub fn is_flag(&self) -> bool {
        self.dir.is_some() && self.dir != std::env::var_os("FLOTILLA_DIR").map(Into::into)
    }

    /// What a later command needs, to mean the same directory.
    pub fn flag(&self, dir: &Directory) -> String {
        if self.dir.is_some() { format!(" --dir {}", shell_word(dir.path())) } else { String::new() }
    }
}
