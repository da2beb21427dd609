//! Which of the servers in some directories can be used together.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use flotilla_api::OLDEST_PLANE;
use flotilla_install::components::Program;

use super::{SERVERS, is_executable};
use crate::process::isolate;

/// Major and minor.
type Version = (u32, u32);

const OLDEST_KUBERNETES: Version = (1, OLDEST_PLANE);
const OLDEST_ETCD: Version = (3, 4);

#[derive(Debug, Default)]
pub struct Survey {
    pub found: BTreeMap<Program, PathBuf>,
    /// Each program that is too old or does not run, and why.
    pub unusable: Vec<String>,
    /// Each API server that would do, but for the lack of a controller manager.
    unpaired: Vec<String>,
}

impl Survey {
    /// Takes the first usable etcd, and the first usable API server that has a controller manager of its version.
    pub fn of(directories: &[PathBuf]) -> Self {
        let mut survey = Self::default();
        let paths = |program: Program| {
            directories.iter().map(move |dir| dir.join(program.name())).filter(|path| is_executable(path))
        };
        let etcd = paths(Program::Etcd).find(|path| survey.judge(path, OLDEST_ETCD).is_some());
        survey.found.extend(etcd.map(|path| (Program::Etcd, path)));
        for server in paths(Program::KubeApiserver) {
            let Some(wanted) = survey.judge(&server, OLDEST_KUBERNETES) else { continue };
            if let Some(manager) = paths(Program::KubeControllerManager).find(|path| version(path) == Ok(wanted)) {
                survey.found.extend([(Program::KubeApiserver, server), (Program::KubeControllerManager, manager)]);
                break;
            }
            survey.unpaired.push(format!(
                "{}: no kube-controller-manager {}.{} goes with it",
                server.display(),
                wanted.0,
                wanted.1
            ));
        }
        survey
    }

    /// Why an API server that was chosen earlier will not do any more.
    pub fn objection(server: &Path) -> Option<String> {
        let mut survey = Self::default();
        survey.judge(server, OLDEST_KUBERNETES);
        survey.unusable.pop()
    }

    pub fn missing(&self) -> Vec<Program> {
        SERVERS.into_iter().filter(|program| !self.found.contains_key(program)).collect()
    }

    /// Each program that was passed over, and why.
    pub fn passed_over(&self) -> impl Iterator<Item = &String> {
        self.unusable.iter().chain(&self.unpaired)
    }

    fn judge(&mut self, path: &Path, oldest: Version) -> Option<Version> {
        let reason = match version(path) {
            Ok(version) if version >= oldest => return Some(version),
            Ok((major, minor)) => {
                format!("it is version {major}.{minor}, and {}.{} is the oldest that will do", oldest.0, oldest.1)
            }
            Err(reason) => reason,
        };
        self.unusable.push(format!("{}: {reason}", path.display()));
        None
    }
}

fn version(path: &Path) -> Result<Version, String> {
    let mut command = Command::new(path);
    command.arg("--version").stdin(Stdio::null());
    isolate(&mut command);
    let output = command.output().map_err(|error| format!("it does not run ({error})"))?;
    parse_version(&String::from_utf8_lossy(&output.stdout)).ok_or_else(|| "it does not tell its version".into())
}

fn parse_version(text: &str) -> Option<Version> {
    text.split_whitespace().find_map(|word| {
        let mut numbers = word.trim_start_matches('v').split('.');
        Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_read_as_each_program_prints_them() {
        assert_eq!(parse_version("Kubernetes v1.34.3-dirty\n"), Some((1, 34)));
        assert_eq!(parse_version("etcd Version: 3.4.16\nGit SHA: d19fbe5\nGo Version: go1.12.17\n"), Some((3, 4)));
        assert_eq!(parse_version("usage: something else"), None);
    }
}
