//! Processes that outlive the command that started them, and how to tell that one is still the same.
//!
//! `NAME.pid` is for people. Signals go by `run/NAME.json`, which also holds when the process began,
//! because process ids are reused.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use flotilla_install::files;
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

use super::directory::Directory;

/// Like the state, this must stay readable by later releases: they stop what this one started.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    began: String,
    directory: Option<u64>,
    /// A digest of all that it was started with.
    pub configuration: String,
}

impl Process {
    /// Records the process `pid` under `name`.
    pub fn record(dir: &Directory, name: &str, pid: u32, configuration: String) -> Result<Self> {
        let process = Self { pid, began: began(pid).unwrap_or_default(), directory: dir.id(), configuration };
        files::write(&Self::file(dir, name), &serde_json::to_string(&process)?)?;
        Ok(process)
    }

    /// The process recorded under `name`, if it still runs.
    pub fn find(dir: &Directory, name: &str) -> Option<Self> {
        let process: Self = serde_json::from_slice(&fs::read(Self::file(dir, name)).ok()?).ok()?;
        (process.directory == dir.id() && process.is_running()).then_some(process)
    }

    pub fn file(dir: &Directory, name: &str) -> PathBuf {
        dir.run(&format!("{name}.json"))
    }

    pub fn is_running(&self) -> bool {
        began(self.pid).is_some_and(|began| began == self.began)
    }

    /// Asks the process to end, and kills it if it has not after `grace`.
    pub async fn stop(&self, name: &str, grace: Duration) -> Result<()> {
        for (signal, patience) in [(Signal::TERM, grace), (Signal::KILL, Duration::from_secs(20))] {
            if let Some(pid) = i32::try_from(self.pid).ok().and_then(Pid::from_raw).filter(|_| self.is_running()) {
                // If the signal cannot be sent, the process has either just gone or is reported below.
                let _ = kill_process(pid, signal);
            }
            let asked = Instant::now();
            while asked.elapsed() < patience {
                if !self.is_running() {
                    return Ok(());
                }
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
        bail!("{name} (process {}) does not end, even when killed", self.pid)
    }
}

/// Keeps the user's environment from changing how a server runs.
pub fn isolate(command: &mut std::process::Command) {
    // etcd takes these for flags, and refuses to start if one repeats a flag.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"ETCD_")) {
        command.env_remove(name);
    }
    if cfg!(target_arch = "aarch64") {
        // Before 3.5, etcd runs on Arm only when told so.
        command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
    }
}

/// In bytes. Only Linux tells.
pub fn machine_memory() -> Option<i64> {
    let table = fs::read_to_string("/proc/meminfo").ok()?;
    let kibibytes = table.lines().find_map(|line| line.strip_prefix("MemTotal:")?.split_whitespace().next());
    kibibytes?.parse::<i64>().ok()?.checked_mul(1024)
}

/// When the process began, in a form that no other process shares; `None` if it has ended.
fn began(pid: u32) -> Option<String> {
    if !cfg!(target_os = "linux") {
        return began_by_ps(pid);
    }
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    Some(format!("{} {}", boot.trim(), start_ticks(&String::from_utf8_lossy(&stat))?))
}

fn start_ticks(stat: &str) -> Option<&str> {
    // The fields follow the program's name, which may hold anything.
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let (state, threads, ticks) = (*fields.first()?, *fields.get(17)?, *fields.get(19)?);
    // Nothing may ever reap a zombie in a container. Until its last thread ends, though, it holds its ports.
    let ended = matches!(state, "Z" | "X") && matches!(threads, "0" | "1");
    (!ended).then_some(ticks)
}

fn began_by_ps(pid: u32) -> Option<String> {
    let mut ps = std::process::Command::new("ps");
    let output =
        ps.args(["-o", "stat=", "-o", "lstart=", "-p", &pid.to_string()]).envs([("LC_ALL", "C"), ("TZ", "UTC")]);
    let text = String::from_utf8(output.output().ok()?.stdout).ok()?;
    let (state, began) = text.trim().split_once(' ')?;
    (!state.starts_with('Z')).then(|| began.trim().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zombie_has_ended_once_its_last_thread_has() {
        let stat = |state, threads| format!("7 (a) b) {state} 1 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 {threads} 0 4242 0");
        assert_eq!(start_ticks(&stat("S", 9)), Some("4242"));
        assert_eq!(start_ticks(&stat("Z", 3)), Some("4242"));
        assert_eq!(start_ticks(&stat("Z", 1)), None);
    }

    #[tokio::test]
    async fn only_the_recorded_process_is_signalled() {
        let folder = tempfile::tempdir().unwrap();
        let dir = Directory::new(folder.path()).unwrap();
        files::create_dir(&dir.run("")).unwrap();
        let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        let recorded = Process::record(&dir, "sleep", child.id(), String::new()).unwrap();

        let predecessor = Process { began: "earlier".into(), ..recorded.clone() };
        predecessor.stop("sleep", Duration::from_secs(5)).await.unwrap();
        assert!(Process::find(&dir, "sleep").is_some());

        // It is not reaped until the last line, so this also shows that a zombie counts as ended.
        recorded.stop("sleep", Duration::from_secs(5)).await.unwrap();
        assert!(Process::find(&dir, "sleep").is_none());
        assert_eq!(began_by_ps(child.id()), None);
        assert!(!child.wait().unwrap().success());
    }
}
