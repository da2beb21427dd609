//! Keeps the tally that [tells of a restore](flotilla_plan::pause::restore), and checks a member by it before any write.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use flotilla_api::{cluster::Cluster, pause, work::Work};
use flotilla_plan::pause::restore::{self, Evidence};
use flotilla_runtime::{Api, ApiError, Key, builtin, clock};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::{brake::LastCount, capacity::Changed, connection::Member, strays};

/// Creations share one count, which comes when they have ceased for a moment, or have gone on for long.
const LULL: Duration = Duration::from_millis(500);
const LONGEST_BATCH: Duration = Duration::from_secs(20);
/// From one count to the next that a deletion waits for.
const SPACING: Duration = Duration::from_millis(500);
const DEADLINE: Duration = Duration::from_secs(10);
const WHILE_BUSY: Duration = Duration::from_millis(100);
const AFTER_FAILURE: Duration = Duration::from_secs(1);

impl Member {
    /// After a creation, which does not wait for its count.
    pub(super) fn count_later(&self) {
        let now = Instant::now();
        self.brake.uncounted.lock().get_or_insert((now, now)).1 = now;
        self.brake.wake.notify_one();
    }

    /// Before a deletion, since nothing else on the member would tell of it.
    pub(super) async fn count_deletion(&self, work: &Key) -> Result<()> {
        let mut last = self.brake.last.lock().await;
        if self.courier.works.get(work).is_some_and(|work| last.withdrawn.contains(&work.intent)) {
            return Ok(());
        }
        sleep(last.at.map_or(Duration::ZERO, |at| SPACING.saturating_sub(at.elapsed()))).await;
        count(self, &mut last).await
    }

    /// Stops all writes if the copy is from a later generation of its Work than the control plane has.
    pub(super) async fn check_copy(&self, work: &Work, copy: Option<&Value>) -> Result<()> {
        let is_newer = |work: &Work| copy.is_some_and(|copy| restore::is_newer(copy, work, self.brake.epoch()));
        if is_newer(work) {
            // It may only be the cache that is behind.
            let is_proven = self.courier.afresh(work).await?.is_some_and(|live| is_newer(&live));
            ensure!(is_proven, ApiError::conflict("the Work has changed".into()));
            self.brake.prove_restore();
        }
        Ok(())
    }

    fn tally_maps(&self) -> Api {
        self.client.with_deadline(DEADLINE).api(&builtin::CONFIG_MAP, pause::TALLY_NAMESPACE)
    }
}

pub async fn run(member: Arc<Member>, changed: Changed) {
    let (mut failures, mut turn) = (0_u32, None);
    loop {
        let pause = match step(&member, &mut turn).await {
            Ok(pause) => {
                failures = 0;
                pause
            }
            Err(error) => {
                failures = failures.saturating_add(1);
                if failures.is_power_of_two() && failures > 1 {
                    tracing::warn!(cluster = member.name, error = format!("{error:#}"), "cannot keep the tally");
                }
                sleep(AFTER_FAILURE).await;
                Some(WHILE_BUSY)
            }
        };
        match announce(&member, &changed).then_some(WHILE_BUSY).or(pause) {
            Some(pause) => drop(timeout(pause, member.brake.wake.notified()).await),
            None => member.brake.wake.notified().await,
        }
    }
}

/// How soon there is more to do. `turn` is the time that the member has been given for its next count.
async fn step(member: &Member, turn: &mut Option<Instant>) -> Result<Option<Duration>> {
    let list = member.courier.works.lists();
    let (is_followed, is_checked, is_paused, has_stopped) = {
        let state = member.brake.state.lock();
        (state.uid.is_some(), state.is_checked(list), state.is_paused(), state.has_stopped)
    };
    if !is_followed || !member.is_reachable() {
        return Ok(None);
    }
    if !is_checked {
        check(member, list).await.context("nothing is delivered until it is known not to be newer than we are")?;
        return Ok(Some(WHILE_BUSY));
    }
    let uncounted = member.brake.uncounted.lock().filter(|_| !has_stopped);
    let Some((first, latest)) = uncounted else {
        *turn = None;
        return Ok(None);
    };
    let now = Instant::now();
    if !is_paused && turn.is_none() && (now - latest >= LULL || now - first >= LONGEST_BATCH) {
        *turn = Some(member.courier.pacing.next_turn(now));
    }
    if is_paused || turn.is_some_and(|turn| turn <= now) {
        *turn = None;
        count(member, &mut *member.brake.last.lock().await).await?;
    }
    Ok(Some(turn.map_or(WHILE_BUSY, |turn| turn - now)))
}

/// Tells of a brake that has taken hold, or has come off. Gives whether it is about to take hold.
fn announce(member: &Arc<Member>, changed: &Changed) -> bool {
    let (list, is_reachable) = (member.courier.works.lists(), member.is_reachable());
    let is_counted = !is_reachable || member.brake.uncounted.lock().is_none();
    let is_restored = member.brake.state.lock().is_restored;
    let is_reported = is_restored && member.has_reported();
    let mut state = member.brake.state.lock();
    if !state.is_paused() {
        if state.is_checked(list) && std::mem::take(&mut state.has_withheld) {
            drop(state);
            member.catch_up();
        }
        return false;
    }
    let is_listed = !state.is_restored || !is_reachable || (is_reported && state.is_checked(list));
    if !state.has_stopped && state.writing == 0 && is_counted && is_listed {
        state.has_stopped = true;
        changed();
    }
    !state.has_stopped
}

async fn check(member: &Member, list: u64) -> Result<()> {
    let _alone = member.brake.last.lock().await;
    let (doubts, known, cached_tally, is_proven) = {
        let state = member.brake.state.lock();
        (state.doubts, state.known.clone(), state.cached.0, state.is_proven)
    };
    // The member first: whatever it has been told was stored before.
    let told = match member.tally_maps().get::<Value>(&pause::tally_name(&member.courier.plane)).await {
        Err(error) if error.is_rejection() => None,
        answer => answer?,
    };
    let stored = member.read_cluster().await?;
    // An API server that was left running over a restore goes on listing what is lost, so no difference would show.
    let is_proven = is_proven || stored.status.delivery.as_ref().is_some_and(|it| it.tally < cached_tally);
    let evidence = Evidence {
        tally: restore::tally_in(told.as_ref()).max(known.tally).max(cached_tally),
        epoch: known.epoch,
        is_proven,
    };
    let found = if evidence.tells_of_restore(&stored) { Some(strays::compare(member).await?) } else { None };
    let record = |cluster: &mut Cluster| {
        evidence.record(cluster, found.as_ref(), clock::now());
        Ok(())
    };
    let mut recorded = stored.clone();
    record(&mut recorded)?;
    if recorded != stored {
        recorded = member.edit_cluster(record).await?;
    }
    if found.is_some() {
        let state = pause::describe(&recorded).unwrap_or("it differs in nothing".into());
        tracing::warn!(cluster = member.name, state, "the control plane has been restored from a backup");
        // What failed while it was away must be heard of before the pause is confirmed.
        member.retry_now();
        member.courier.retry_now();
    }
    member.brake.settle(doubts, list, &recorded, recorded.status.delivery.clone().unwrap_or_default());
    Ok(())
}

async fn count(member: &Member, last: &mut LastCount) -> Result<()> {
    let (works, began) = (&member.courier.works, Instant::now());
    let withdrawn = works.keys_where(&member.namespace(), |_, work| work.withdrawn);
    let withdrawn = withdrawn.iter().filter_map(|key| Some(works.get(key)?.intent.clone())).collect();
    let known = member.brake.state.lock().known.clone();
    let raise = |cluster: &mut Cluster| {
        let record = cluster.status.delivery.get_or_insert_with(|| known.clone());
        if record.tally < known.tally {
            member.brake.state.lock().doubt();
            member.brake.wake.notify_one();
        }
        ensure!(record.tally >= known.tally, "the tally has gone back");
        record.tally = record.tally.saturating_add(1);
        Ok(())
    };
    // A control plane that is older than its agent has no place for it.
    if let Some(record) = member.edit_cluster(raise).await?.status.delivery {
        member.brake.state.lock().known.tally = record.tally;
        let told = member
            .tally_maps()
            .apply::<Value>(&restore::tally_map(&member.courier.plane, &member.name, record.tally))
            .await;
        // The next count makes up for it, and deliveries must not hang on a ConfigMap.
        if let Err(error) = told
            && !std::mem::replace(&mut last.has_warned, true)
        {
            tracing::warn!(cluster = member.name, %error, "cannot store the tally, so a restore may go unnoticed");
        }
    }
    (last.withdrawn, last.at) = (withdrawn, Some(Instant::now()));
    member.brake.uncounted.lock().take_if(|(_, latest)| *latest < began);
    member.brake.uncounted.lock().iter_mut().for_each(|(first, _)| *first = began);
    Ok(())
}
