//! What `/proc` says of a process.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

/// The unit of the times in `/proc`, on every architecture that Kubernetes runs on.
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub struct Process {
    pub pid: i32,
}

impl Process {
    /// User and system time since it started.
    pub fn cpu(&self) -> Result<Duration> {
        let stat = self.read("stat")?;
        let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        Ok(TICK * fields.skip(11).take(2).map(str::parse::<u32>).sum::<Result<u32, _>>()?)
    }

    /// Resident memory, in MiB.
    pub fn memory(&self) -> Result<f64> {
        self.mebibytes("VmRSS:")
    }

    /// The most that has been resident since it started, in MiB.
    pub fn peak_memory(&self) -> Result<f64> {
        self.mebibytes("VmHWM:")
    }

    pub fn open_files(&self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.pid))?.count())
    }

    /// Without the program's own name.
    pub fn arguments(&self) -> Result<Vec<String>> {
        Ok(self.read("cmdline")?.split_terminator('\0').skip(1).map(Into::into).collect())
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_raw(self.pid).context("no process id")?, signal)?)
    }

    /// A process that has ended has no memory, even before it is reaped.
    pub fn is_running(&self) -> bool {
        self.memory().is_ok()
    }

    fn mebibytes(&self, field: &str) -> Result<f64> {
        let status = self.read("status")?;
        let kibibytes = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
        let kibibytes = kibibytes.with_context(|| format!("/proc gives no {field} for the process {}", self.pid))?;
        Ok(kibibytes.parse::<f64>()? / 1024.0)
    }

    fn read(&self, file: &str) -> Result<String> {
        let pid = self.pid;
        fs::read_to_string(format!("/proc/{pid}/{file}")).with_context(|| format!("the process {pid} is not in /proc"))
    }
}
