//! Joining the local members to the local control plane.

use std::time::Duration;

use anyhow::{Context, Result};
use flotilla_api::cluster::{Cluster, SyncMode};
use flotilla_api::resources::CLUSTER;
use flotilla_install::progress::{Progress, Step};
use flotilla_membership::{self as membership, Join, Member};
use flotilla_runtime::Client;
use futures::future;

use super::agents;
use super::directory::Directory;
use super::layout::{Layout, PLANE, agent_name, member_name};
use super::runner::Runner;
use super::state::State;

const READY_TIMEOUT: Duration = Duration::from_secs(90);

#[derive(Clone, Copy)]
pub struct Joining<'a> {
    pub dir: &'a Directory,
    pub state: &'a State,
    pub runner: &'a Runner<'a>,
    pub progress: &'a dyn Progress,
}

impl Joining<'_> {
    /// Joins the members and waits until they are Ready.
    ///
    /// One that the user has unjoined stays out, unless it is among the `asked` first ones.
    pub async fn all(&self, asked: u8) -> Result<()> {
        let plane = super::connect(self.dir, PLANE).await?;
        let join = async |number| {
            let may_add = number > self.state.joined || number <= asked;
            self.one(&plane, number, may_add).await.with_context(|| format!("cannot join {}", member_name(number)))
        };
        // All run to their end, so that none is cut off halfway by another's failure.
        future::join_all((1..=self.state.members).map(join)).await.into_iter().collect()
    }

    async fn one(&self, plane: &Client, number: u8, may_add: bool) -> Result<()> {
        let (Self { dir, state, progress, .. }, name) = (*self, &member_name(number));
        let member = Member::connect(Some(&dir.kubeconfig()), Some(name)).await?;
        let present: Option<Cluster> = plane.api(&CLUSTER, "").get(name).await?;
        // After an unjoin, the user may have given its name to another cluster.
        let id = member.id().await?;
        let present = present.filter(|cluster| cluster.spec.id == id);
        if present.as_ref().map_or(!may_add, |cluster| cluster.metadata.is_terminating()) {
            progress.note(&format!("{name} was unjoined, and stays out; `flotilla up --members N` joins it again"));
            return if present.is_none() { agents::dismiss(dir, name).await } else { Ok(()) };
        }
        let wanted = if state.pull.contains(&number) { SyncMode::Pull } else { SyncMode::Push };
        let mode = present.as_ref().map_or(wanted, |cluster| cluster.spec.sync_mode);
        if mode != wanted {
            progress.note(&format!("{name} stays in {mode:?} mode; `flotilla unjoin {name}` frees it to change"));
        }
        let step = Step::begin(progress, format!("cluster {name}"));
        if mode == SyncMode::Pull {
            agents::register(dir, &member, name, progress).await?;
            let mut units = Layout::of(dir, &mut state.clone())?.units;
            units.retain(|unit| unit.name == agent_name(name));
            self.runner.start(&units).await?;
        } else {
            agents::dismiss(dir, name).await?;
            let mut request = Join::new(name);
            if let Some(secret) = present.and_then(|cluster| cluster.spec.secret_ref) {
                request.namespace = secret.namespace;
            }
            membership::join(plane, &member, &request).await?;
        }
        membership::wait_until_ready(plane, name, READY_TIMEOUT).await?;
        step.done(if mode == SyncMode::Pull { "registered and Ready" } else { "joined and Ready" });
        Ok(())
    }
}
