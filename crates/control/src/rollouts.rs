//! Carries out what is [decided](flotilla_plan::rollout::decide) for one rollout policy.

mod passes;
mod records;
mod state;
mod write;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use flotilla_api::keys::condition;
use flotilla_object::{Conditions, ObjectExt};
use flotilla_plan::rollout::{self, Decision, Facts, Rollout};
use flotilla_runtime::{ApiError, Client, Key, Priority, Store, Task, clock};
use serde_json::Value;
use tokio::time::{sleep, timeout};

pub use self::state::Rollouts;
use crate::{
    cache::{CachedCluster, Templates},
    events::Events,
    kinds,
    member::{Courier, Members},
    template_queue::TemplateQueue,
};

const WORKERS: usize = 4;
/// Nothing announces that the passes which were due are done.
const WHILE_BUSY: Duration = Duration::from_millis(200);
/// For a pass that has failed to tell of its object.
const WHILE_STALE: Duration = Duration::from_secs(2);
const LONGEST_CATCHING_UP: Duration = Duration::from_secs(30);

pub struct Context {
    pub client: Client,
    pub rollouts: Arc<Rollouts>,
    pub clusters: Arc<Store<CachedCluster>>,
    pub templates: Arc<Templates>,
    pub kinds: Arc<kinds::Context>,
    pub template_queue: Arc<TemplateQueue>,
    pub members: Arc<Members>,
    pub courier: Arc<Courier>,
    pub events: Arc<Events>,
}

/// What the Works say is as old as the last leader, so no soak or deadline ends before the members have been read.
pub fn start(cx: Arc<Context>) -> Task {
    Task::spawn(async move {
        let caught_up = async {
            let mut quiet_rounds = 0;
            while quiet_rounds < 3 && !cx.rollouts.is_empty() {
                sleep(WHILE_BUSY).await;
                quiet_rounds = if has_caught_up(&cx) { quiet_rounds + 1 } else { 0 };
            }
        };
        let _ = timeout(LONGEST_CATCHING_UP, caught_up).await;
        let queue = cx.rollouts.queue().clone();
        let _workers = queue.run(WORKERS, move |key, _| reconcile(cx.clone(), key));
        std::future::pending().await
    })
}

fn has_caught_up(cx: &Context) -> bool {
    let is_read = |cached: &Arc<CachedCluster>| {
        let member = cx.members.get(&cached.0.metadata.name);
        !cached.0.status.conditions.is_true(condition::READY) || member.is_none_or(|member| member.probe().is_some())
    };
    let due = cx.template_queue.depth() + cx.members.depth() + cx.courier.unwritten();
    due == 0 && !cx.templates.is_loading() && cx.clusters.all().iter().all(is_read)
}

async fn reconcile(cx: Arc<Context>, key: Key) -> Result<()> {
    let (rollout, cached) = (cx.rollouts.get(&key), cx.rollouts.actions(&key));
    let actions = Vec::from_iter(cached.iter().map(|cached| &cached.0));
    let uid = rollout.as_deref().map(Rollout::uid);
    let (own, foreign): (Vec<_>, Vec<_>) =
        cx.rollouts.records.of(&key).into_iter().partition(|it| Some(&*it.record.policy_uid) == uid);
    if !foreign.is_empty() || (rollout.is_none() && !actions.is_empty()) {
        require_current(&cx, &key, uid).await?;
        write::delete_records(&cx, &foreign).await?;
    }
    let Some(rollout) = rollout else {
        let decision = rollout::decide_without_policy(&actions, clock::now());
        write::actions(&cx, &decision).await?;
        look_again(&cx, &key, &decision, None);
        return Ok(());
    };

    let revisions = Vec::from_iter(own.into_iter().filter(|it| it.is_revision()));
    // In this order: a pass posts its sighting before it counts as done.
    let awaits_passes = cx.rollouts.awaits_passes(|| kinds::wanted(&cx.kinds));
    let is_busy = awaits_passes || cx.template_queue.backlog() > 0 || cx.templates.is_loading();
    let (sightings, clusters) = (cx.rollouts.sightings(&rollout), cx.clusters.all());
    let facts = Facts {
        now: clock::now(),
        rollout: &rollout,
        sightings: &sightings,
        actions: &actions,
        clusters: &Vec::from_iter(clusters.iter().map(|cached| &cached.0)),
        stored: &BTreeSet::from_iter(revisions.iter().map(|it| it.record.part.clone())),
        is_busy,
        refusal: None,
    };
    let mut decision = rollout::decide(&facts);
    let stored = write::records(&cx, &rollout, &decision).await;
    match &stored {
        // Its watch has queued the policy.
        Ok(()) if decision.history.is_some() => return Ok(()),
        Ok(()) => {}
        Err(error) if error.downcast_ref().is_some_and(is_passing) => return stored,
        // The clusters go on with the releases that there are.
        Err(error) => decision = rollout::decide(&Facts { refusal: Some(&format!("{error:#}")), ..facts }),
    }
    write::status(&cx, &rollout, &decision).await?;
    cx.rollouts.look_at(&decision.stale);
    write::actions(&cx, &decision).await?;
    let unused = Vec::from_iter(revisions.into_iter().filter(|it| decision.unused.contains(&it.record.part)));
    write::delete_records(&cx, &unused).await?;
    let status = decision.status.as_ref().unwrap_or(&rollout.policy.status);
    let is_idle = status.conditions.is_true(condition::READY) && actions.iter().all(|it| it.status.result.is_some());
    look_again(&cx, &key, &decision, is_busy.then_some(if is_idle { WHILE_STALE } else { WHILE_BUSY }));
    stored
}

/// A race, or a server that did not answer. Any other failure to store would happen again.
fn is_passing(error: &ApiError) -> bool {
    error.code().is_none_or(|code| matches!(code, 404 | 409 | 429 | 500..))
}

/// A cache that lacks a policy is not proof enough to refuse or delete by.
async fn require_current(cx: &Context, key: &Key, uid: Option<&str>) -> Result<()> {
    let api = cx.client.api(cx.rollouts.policies.resource(&key.namespace), &key.namespace);
    let live = api.get_served::<Value>(&key.name).await?.filter(|policy| !policy.is_terminating());
    ensure!(
        live.as_ref().map(Value::uid) == uid,
        ApiError::conflict(format!("the policy {key} has not been read yet"))
    );
    Ok(())
}

fn look_again(cx: &Context, key: &Key, decision: &Decision, poll: Option<Duration>) {
    let timer = decision.wake.map(clock::until);
    let delays = [timer, poll, decision.stale.first().map(|_| WHILE_STALE)];
    if let Some(delay) = delays.into_iter().flatten().min() {
        cx.rollouts.queue().add_after(key.clone(), Priority::Fresh, delay);
    }
}
