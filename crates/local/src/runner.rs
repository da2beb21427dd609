//! Bringing the units of a layout to run, each as soon as the one it needs is ready, and stopping them.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use flotilla_install::components::{ApiServer, Program};
use flotilla_install::files;
use flotilla_install::progress::{Progress, Step};
use futures::future::{join_all, try_join_all};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::process::{Child, Command};
use tokio::sync::watch;

use super::directory::Directory;
use super::layout::{API_SERVER, Unit};
use super::ports;
use super::probe::{Prober, Readiness};
use super::process::{Process, isolate, machine_memory};
use super::programs::Programs;

/// Generous, since many API servers may be starting on few cores. A crash is reported without this wait.
const START_TIMEOUT: Duration = Duration::from_secs(180);
/// Loading takes the longer the more objects there are.
const LOADING_TIMEOUT: Duration = Duration::from_secs(1800);
const POLL: Duration = Duration::from_millis(100);
/// A log that has grown beyond this is set aside when its process next starts.
const LOG_LIMIT: u64 = 32 << 20;

pub struct Runner<'a> {
    dir: &'a Directory,
    programs: &'a Programs,
    progress: &'a dyn Progress,
    /// The units that were not running before.
    started: Mutex<Vec<Unit>>,
}

impl<'a> Runner<'a> {
    pub fn new(dir: &'a Directory, programs: &'a Programs, progress: &'a dyn Progress) -> Self {
        Self { dir, programs, progress, started: Mutex::default() }
    }

    /// Returns when every unit runs as described and is ready.
    pub async fn start(&self, units: &[Unit]) -> Result<()> {
        let ready: BTreeMap<_, _> = units.iter().map(|unit| (&unit.name, watch::Sender::new(false))).collect();
        let start = async |unit: &Unit| {
            if let Some(needed) = unit.after.as_ref().and_then(|name| ready.get(name)) {
                needed.subscribe().wait_for(|ready| *ready).await?;
            }
            self.ensure(unit).await?;
            ready.get(&unit.name).map(|ready| ready.send_replace(true));
            anyhow::Ok(())
        };
        try_join_all(units.iter().map(start)).await.map(drop)
    }

    /// Starts the unit of this name if there is one, and leaves it as it is if it runs.
    pub async fn provide(&self, units: &[Unit], name: &str) -> Result<()> {
        match units.iter().find(|unit| unit.name == name) {
            Some(unit) if Process::find(self.dir, name).is_none() => self.ensure(unit).await,
            _ => Ok(()),
        }
    }

    /// Resolves if one of the units ends, with what is known of the cause.
    pub async fn first_death(&self, units: &[Unit]) -> anyhow::Error {
        loop {
            if let Some(unit) = units.iter().find(|unit| Process::find(self.dir, &unit.name).is_none()) {
                return self.failure(unit, "has ended", 0);
            }
            tokio::time::sleep(POLL * 2).await;
        }
    }

    /// Stops what this runner started, and leaves what it found running.
    pub async fn undo(&self) -> Result<()> {
        let started = std::mem::take(&mut *self.started.lock());
        stop(self.dir, &started).await.map(drop)
    }

    async fn ensure(&self, unit: &Unit) -> Result<()> {
        let program = self.programs.path(unit.component.program)?;
        let configuration = self.configuration(unit, program);
        let outcome = match Process::find(self.dir, &unit.name) {
            Some(process) if process.configuration != configuration => {
                process.stop(&unit.name, grace(unit)).await?;
                "restarted, since its settings, certificates or program changed"
            }
            // One that was killed a moment ago may still be there; it ends during this wait.
            Some(process) if self.becomes_ready(unit, &process, self.log_size(unit)).await? => {
                files::write(&self.dir.pid_file(&unit.name), &format!("{}\n", process.pid))?;
                return Ok(());
            }
            _ => {
                self.started.lock().push(unit.clone());
                "started"
            }
        };
        let step = Step::begin(self.progress, &unit.name);
        self.check_ports(unit)?;
        if self.log_size(unit) > LOG_LIMIT {
            fs::rename(self.dir.log(&unit.name), self.dir.run(&format!("{}.previous.log", unit.name)))?;
        }
        let since = self.log_size(unit);
        let mut child = self.spawn(unit, program).with_context(|| format!("cannot run {}", program.display()))?;
        // A process without a record could never be stopped.
        let process = self.record(unit, &child, configuration).inspect_err(|_| drop(child.start_kill()))?;
        if !self.becomes_ready(unit, &process, since).await? {
            return Err(self.failure(unit, &format!("ended while starting ({})", child.wait().await?), since));
        }
        step.done(outcome);
        Ok(())
    }

    fn spawn(&self, unit: &Unit, program: &Path) -> Result<Child> {
        let log = OpenOptions::new().create(true).append(true).mode(0o600).open(self.dir.log(&unit.name))?;
        let mut command = Command::new(program);
        command.args(&unit.component.args).current_dir(self.dir.path());
        // In a group of its own, it does not get the terminal's Ctrl-C.
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).process_group(0);
        isolate(command.as_std_mut());
        if let Some(memory) = machine_memory().filter(|_| unit.name == API_SERVER) {
            let tuning = ApiServer::collector(memory / 2);
            command.envs(tuning.into_iter().filter(|(name, _)| std::env::var_os(name).is_none()));
        }
        Ok(command.spawn()?)
    }

    fn record(&self, unit: &Unit, child: &Child, configuration: String) -> Result<Process> {
        let process = Process::record(self.dir, &unit.name, child.id().context("no process id")?, configuration)?;
        files::write(&self.dir.pid_file(&unit.name), &format!("{}\n", process.pid))?;
        Ok(process)
    }

    /// False if the process ends first.
    async fn becomes_ready(&self, unit: &Unit, process: &Process, log_since: u64) -> Result<bool> {
        let (prober, began) = (Prober::new(&unit.component.readiness)?, Instant::now());
        while process.is_running() {
            let (answer, limit) = match prober.check().await? {
                Readiness::Ready => return Ok(process.is_running()),
                Readiness::Loading(answer) => (answer, LOADING_TIMEOUT),
                Readiness::Unready(answer) => (answer, START_TIMEOUT),
            };
            if began.elapsed() > limit {
                let what = format!("is not ready after {} seconds ({answer})", limit.as_secs());
                return Err(self.failure(unit, &what, log_since));
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(false)
    }

    fn check_ports(&self, unit: &Unit) -> Result<()> {
        if let Some(port) = unit.component.ports.iter().find(|port| !ports::is_free(**port)) {
            bail!(
                "{} needs its port {port} on 127.0.0.1, which another program has taken. Stop that program \
                 (`ss -ltnp sport = {port}` names it), or change the port in {}, and run `flotilla up` again",
                unit.name,
                self.dir.state_file().display()
            );
        }
        Ok(())
    }

    /// A digest of the program, its arguments, and the credentials that they name.
    fn configuration(&self, unit: &Unit, program: &Path) -> String {
        let mut digest = Sha256::new();
        let build = fs::metadata(program).ok().map(|file| (file.len(), file.mtime()));
        digest.update(format!("{program:?} {build:?} {:?}", unit.component.args));
        let values = unit.component.args.iter().filter_map(|arg| Some(arg.split_once('=')?.1));
        for file in values.filter(|value| value.starts_with(&self.dir.pki("").0)) {
            digest.update(fs::read(file).unwrap_or_default());
        }
        super::hex(&digest.finalize())
    }

    fn log_size(&self, unit: &Unit) -> u64 {
        fs::metadata(self.dir.log(&unit.name)).map_or(0, |log| log.len())
    }

    fn failure(&self, unit: &Unit, what: &str, log_since: u64) -> anyhow::Error {
        let log = self.dir.log(&unit.name);
        anyhow::anyhow!("{} {what}. The end of {}:\n{}", unit.name, log.display(), files::tail(&log, log_since))
    }
}

/// Stops the units that run, clients before their servers, and returns how many there were.
pub async fn stop(dir: &Directory, units: &[Unit]) -> Result<usize> {
    let stop = async |unit: &Unit| {
        let process = Process::find(dir, &unit.name);
        if let Some(process) = &process {
            process.stop(&unit.name, grace(unit)).await?;
        }
        files::remove(&dir.pid_file(&unit.name))?;
        anyhow::Ok(usize::from(process.is_some()))
    };
    let mut stopped = Vec::new();
    for program in [Program::Flotilla, Program::KubeControllerManager, Program::KubeApiserver, Program::Etcd] {
        stopped.extend(join_all(units.iter().filter(|unit| unit.component.program == program).map(stop)).await);
    }
    stopped.into_iter().sum()
}

/// How long a unit gets to end by itself.
fn grace(unit: &Unit) -> Duration {
    match unit.component.program {
        // It would wait a minute for anybody's open watch, and has nothing to save.
        Program::KubeApiserver => Duration::from_secs(2),
        _ => Duration::from_secs(10),
    }
}
