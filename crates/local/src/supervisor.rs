//! Staying in the foreground: restarting what dies, renewing certificates, and stopping it all on a signal.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use flotilla_install::{files, progress::Progress};
use flotilla_runtime::Backoff;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::sleep,
};

use super::{Running, converge, directory::Directory, layout::Layout, process::Process, runner::Runner};

const NAME: &str = "supervisor";
const POLL: Duration = Duration::from_millis(500);
const RENEWAL_CHECK: Duration = Duration::from_secs(3600);
const BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));

/// Tells the supervisor, if there is one, to leave. The caller holds the lock.
pub(super) fn dismiss(dir: &Directory) -> Result<()> {
    files::remove(&Process::file(dir, NAME))
}

impl Running {
    /// Keeps the installation running until a signal stops it, or `down` does. `on_duty` is called once either would.
    pub async fn supervise(&self, progress: &dyn Progress, on_duty: impl FnOnce()) -> Result<()> {
        let mut hangup = signal(SignalKind::hangup())?;
        {
            let _lock = self.dir.lock(progress).await?;
            if let Some(other) = Process::find(&self.dir, NAME) {
                bail!("process {} supervises {} already", other.pid, self.dir.path().display());
            }
            Process::record(&self.dir, NAME, std::process::id(), String::new())?;
        }
        on_duty();
        tokio::select! {
            () = self.tend(progress) => return Ok(()),
            () = self.interrupt.cancelled() => {}
            _ = hangup.recv() => {}
        }
        super::down(&self.dir, false, progress).await.map(drop)
    }

    /// Returns when dismissed. The lock is held only during a repair, so other commands work meanwhile.
    async fn tend(&self, progress: &dyn Progress) {
        let (mut pause, mut repairs, mut repaired) = (POLL, 0_u32, Instant::now());
        loop {
            sleep(pause).await;
            if !self.is_on_duty() {
                return;
            }
            if self.is_whole().unwrap_or(false) && repaired.elapsed() < RENEWAL_CHECK {
                (pause, repairs) = (POLL, 0);
                continue;
            }
            // What keeps dying is started ever more slowly.
            (pause, repairs) = (BACKOFF.pause(repairs), repairs.saturating_add(1));
            match self.repair(progress).await {
                Ok(()) => repaired = Instant::now(),
                Err(error) => progress.note(&format!("{error:#}")),
            }
        }
    }

    async fn repair(&self, progress: &dyn Progress) -> Result<()> {
        let _lock = self.dir.lock(progress).await?;
        if !self.is_on_duty() {
            return Ok(());
        }
        // Another `up` may have changed the state since the last repair.
        let mut state = self.dir.load()?.context("the installation is gone")?;
        let mut programs = self.programs.clone();
        programs.servers = state.programs.clone();
        converge(&self.dir, &mut state, &Runner::new(&self.dir, &programs, progress)).await.map(drop)
    }

    fn is_whole(&self) -> Result<bool> {
        let layout = Layout::of(&self.dir, &mut self.dir.load()?.unwrap_or_default())?;
        Ok(layout.units.iter().all(|unit| Process::find(&self.dir, &unit.name).is_some()))
    }

    fn is_on_duty(&self) -> bool {
        Process::find(&self.dir, NAME).is_some_and(|process| process.pid == std::process::id())
    }
}
