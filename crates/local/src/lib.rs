//! A control plane and its members as processes on this machine, with all their files in one directory.
//! [`nodes`] stands in for the members' kubelets.
//!
//! ```text
//! flags + State -> Layout -> credentials -> Runner starts what is not running -> old data is encrypted -> members are joined
//! ```
//!
//! Every step does only what is missing, so a first start, a restart and a repair are the same code.

mod agents;
mod backup;
mod credentials;
mod directory;
mod encryption;
mod external;
mod layout;
mod members;
pub mod nodes;
mod ports;
mod probe;
mod process;
pub mod programs;
mod renewal;
mod restore;
mod runner;
mod state;
mod supervisor;

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};
use flotilla_install::progress::Progress;
use flotilla_install::{files, pki};
use flotilla_runtime::{Client, kubeconfig, shutdown};
use tokio_util::sync::CancellationToken;

pub use self::backup::backup;
pub use self::directory::Directory;
pub use self::external::WantedEtcd;
use self::layout::Layout;
pub use self::layout::{PLANE, member_name};
pub use self::ports::free_address;
use self::programs::{Programs, Sources};
pub use self::renewal::{certificates, renew};
pub use self::restore::restore;
use self::runner::Runner;
pub use self::state::MAX_MEMBERS;
use self::state::State;

/// What to change about an installation. Whatever is `None` stays as it was.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    /// At least this many members, all of them joined.
    pub members: Option<u8>,
    /// How many of the members, counting from the last, pull.
    pub pull_members: Option<u8>,
    pub all_features: Option<bool>,
    pub bare_members: Option<bool>,
    pub external_etcd: WantedEtcd,
}

/// An installation that is up.
#[derive(Debug)]
pub struct Running {
    pub dir: Directory,
    /// The control plane's URL.
    pub server: String,
    pub members: Vec<String>,
    pub bare_members: bool,
    /// A kubectl that came with the servers, if there is none on `PATH`.
    pub spare_kubectl: Option<PathBuf>,
    programs: Programs,
    /// Signals no longer end the process once `up` has listened for them, so all that follows must heed this.
    interrupt: CancellationToken,
}

impl Running {
    /// Does `work`, unless the user interrupts it.
    pub async fn unless_interrupted<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        unless(&self.interrupt, work).await
    }
}

/// What [`down`] did.
#[derive(Debug)]
pub struct Stopped {
    pub processes: usize,
    /// After a purge, the files that were not ours to remove.
    pub left: Vec<String>,
    /// The key prefix in an external etcd, whose data is never touched.
    pub external_prefix: Option<String>,
    /// Where a purge has left the key without which that data cannot be read.
    pub kept_key: Option<PathBuf>,
}

/// Starts whatever is not running, and returns once policies are accepted and the members are Ready.
pub async fn up(dir: Directory, wanted: &Wanted, sources: &Sources, progress: &dyn Progress) -> Result<Running> {
    ensure!(wanted.members.unwrap_or(0) <= MAX_MEMBERS, "a local control plane has at most {MAX_MEMBERS} members");
    // Before the directory is made, so that a machine without the programs is left as it was.
    let earlier = dir.load()?.unwrap_or_default();
    let members = earlier.members.max(wanted.members.unwrap_or(0));
    ensure!(
        wanted.pull_members.unwrap_or(0) <= members,
        "--pull-members is more than the {members} members; raise --members"
    );
    encryption::check(&dir, &earlier)?;
    let external_etcd = wanted.external_etcd.check(&dir, &earlier, progress).await?;
    let programs = tokio::task::block_in_place(|| sources.programs(&earlier.programs, progress))?;

    let (_lock, mut state) = dir.claim(progress).await?;
    if let Some(members) = wanted.members.filter(|members| *members < state.members) {
        progress.note(&format!("keeping all {} members, though {members} were asked for", state.members));
    }
    state.members = state.members.max(wanted.members.unwrap_or(0));
    if let Some(count) = wanted.pull_members {
        state.pull = (state.members.saturating_sub(count) + 1..=state.members).collect();
    }
    state.all_features = wanted.all_features.unwrap_or(state.all_features);
    state.bare_members = wanted.bare_members.unwrap_or(state.bare_members);
    state.programs = programs.servers.clone();
    if let Some(etcd) = external_etcd {
        etcd.adopt(&dir, &mut state)?;
    }

    let interrupt = shutdown::on_signal()?;
    let runner = Runner::new(&dir, &programs, progress);
    let layout = match unless(&interrupt, converge(&dir, &mut state, &runner)).await {
        Ok(layout) => layout,
        Err(error) => {
            if let Err(also) = runner.undo().await {
                progress.note(&format!("{also:#}"));
            }
            return Err(error);
        }
    };
    // Joining starts and stops agents itself.
    let servers = Vec::from_iter(layout.units.iter().filter(|unit| !unit.name.ends_with("-agent")).cloned());
    let members = members::Joining { dir: &dir, state: &state, runner: &runner, progress };
    let rest = async {
        encryption::rewrite(&dir, &state, &layout, progress).await?;
        members.all(wanted.members.unwrap_or(0)).await
    };
    let finishing = async {
        tokio::select! {
            finished = rest => finished,
            death = runner.first_death(&servers) => Err(death),
        }
    };
    unless(&interrupt, finishing).await.map_err(|error| {
        anyhow!("{error:#}\nThe rest is running: `flotilla up` tries again, and `flotilla down` stops it.")
    })?;
    state.joined = state.members;
    dir.save(&state)?;

    Ok(Running {
        server: layout.endpoints.first().map(|plane| plane.url.clone()).unwrap_or_default(),
        members: (1..=state.members).map(member_name).collect(),
        bare_members: state.bare_members,
        spare_kubectl: sources.spare_kubectl(&programs),
        programs,
        interrupt,
        dir,
    })
}

/// Stops every process, and with `purge` removes all that `up` made. `None` if there is no installation.
pub async fn down(dir: &Directory, purge: bool, progress: &dyn Progress) -> Result<Option<Stopped>> {
    if dir.load()?.is_none() {
        return Ok(None);
    }
    let _lock = dir.lock(progress).await?;
    let Some(mut state) = dir.load()? else { return Ok(None) };
    supervisor::dismiss(dir)?;
    let layout = Layout::of(dir, &mut state)?;
    let external_prefix = state.external_etcd.as_ref().map(|etcd| etcd.prefix.clone());
    let processes = runner::stop(dir, &layout.units).await?;
    let mut stopped = Stopped { processes, left: Vec::new(), external_prefix, kept_key: None };
    if purge {
        if state.external_etcd.is_some() {
            stopped.kept_key = encryption::spare(dir)?;
        }
        credentials::withdraw(dir, &layout)?;
        stopped.left = dir.purge(&layout.names(), &state)?;
    }
    Ok(Some(stopped))
}

/// The administrator's client for one context of the installation.
pub async fn connect(dir: &Directory, context: &str) -> Result<Client> {
    Client::new(&kubeconfig::load(Some(&dir.kubeconfig()), Some(context)).await?)
}

/// Makes files and processes match `state`. The caller holds the lock.
async fn converge(dir: &Directory, state: &mut State, runner: &Runner<'_>) -> Result<Layout> {
    let converged = async {
        let layout = Layout::of(dir, state)?;
        dir.save(state)?;
        encryption::provide(dir, state)?;
        credentials::write(dir, &layout, pki::refresh)?;
        runner.start(&layout.units).await?;
        Ok(layout)
    };
    converged.await.map_err(|error| files::blame_full_disk(dir.path(), error))
}

async fn unless<T>(interrupt: &CancellationToken, work: impl Future<Output = Result<T>>) -> Result<T> {
    match interrupt.run_until_cancelled(work).await {
        Some(result) => result,
        None => bail!("interrupted"),
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
