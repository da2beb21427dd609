//! Whether a member may be written to now. Every write of a Work's reconcile asks here first.
//!
//! This is the state alone. [`tally`](super::tally) does the reading and writing that it calls for.

use std::{collections::HashSet, time::Instant};

use flotilla_api::{
    cluster::{Cluster, DeliveryRecord},
    keys::finalizer,
};
use flotilla_plan::pause;
use flotilla_runtime::ApiError;
use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Default)]
pub struct Brake {
    pub(super) state: Mutex<State>,
    /// Tells the tally's task that there may be something to do.
    pub(super) wake: Notify,
    checked: Notify,
    /// When the first and the last creation that the tally lacks was made.
    pub(super) uncounted: Mutex<Option<(Instant, Instant)>>,
    /// Held throughout a count or a check.
    pub(super) last: tokio::sync::Mutex<LastCount>,
}

#[derive(Default)]
pub(super) struct LastCount {
    /// The intents of the Works that were withdrawn before it. No backup with that tally has them alive.
    pub withdrawn: HashSet<String>,
    pub at: Option<Instant>,
    pub has_warned: bool,
}

#[derive(Default)]
pub(super) struct State {
    /// The Cluster's UID, once it has been followed.
    pub uid: Option<String>,
    pub is_asked: bool,
    pub is_restored: bool,
    /// Which list of the Works the member was last checked under. A restored Work arrives only by a new one.
    checked_under: Option<u64>,
    /// Counts the doubts, so that a check settles none that came up while it ran.
    pub doubts: u64,
    /// A copy was found that is newer than its Work.
    pub is_proven: bool,
    /// As it was last read afresh or written.
    pub known: DeliveryRecord,
    /// The tally and the epoch as the cache has them.
    pub cached: (i64, i64),
    /// How many of the running reconciles began while the member could be written to.
    pub writing: usize,
    /// A write was held back, so the Works are due again when the brake comes off.
    pub has_withheld: bool,
    pub has_stopped: bool,
}

impl State {
    pub fn is_paused(&self) -> bool {
        self.is_asked || self.is_restored
    }

    pub fn is_checked(&self, list: u64) -> bool {
        self.checked_under == Some(list)
    }

    pub fn doubt(&mut self) {
        (self.checked_under, self.doubts) = (None, self.doubts + 1);
    }

    fn set(&mut self, is_asked: bool, is_restored: bool) {
        // Whoever resumes a restored member must first be shown all that waits.
        self.has_stopped &= (is_asked || is_restored) && (self.is_restored || !is_restored);
        (self.is_asked, self.is_restored) = (is_asked, is_restored);
    }
}

/// One reconcile that is under way.
pub struct Pass<'a> {
    brake: &'a Brake,
    may_write: bool,
    /// The list that its Work came from.
    list: u64,
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        self.brake.state.lock().writing -= usize::from(self.may_write);
    }
}

impl Brake {
    /// Takes in the Cluster as it is cached, which may be older than our own last write to it.
    pub fn follow(&self, cluster: &Cluster) {
        let mut state = self.state.lock();
        let (tally, epoch) = cluster.status.delivery.as_ref().map_or((0, 0), |it| (it.tally, it.epoch));
        if tally < state.cached.0 || epoch < state.cached.1 {
            state.doubt();
        }
        // The leader puts a pause of the fleet on a new Cluster together with its finalizer.
        let is_asked = pause::is_asked(cluster) || !cluster.metadata.has_finalizer(finalizer::CLUSTER);
        let is_restored = if epoch < state.known.epoch { state.is_restored } else { pause::is_restored(cluster) };
        state.set(is_asked, is_restored);
        (state.uid, state.cached) = (Some(cluster.metadata.uid.clone()), (tally, epoch));
        self.checked.notify_waiters();
        self.wake.notify_one();
    }

    /// Whether it is paused, and the last write has ended.
    pub fn has_stopped(&self) -> bool {
        self.state.lock().has_stopped
    }

    /// Waits until the member has been checked under the latest `list` of the Works.
    pub(super) async fn enter(&self, list: impl Fn() -> u64) -> Pass<'_> {
        self.once_checked(|| self.try_enter(list())).await
    }

    /// Asked just before a write. If it says no, the Work is queued again when the pause ends.
    pub(super) async fn allows(&self, pass: &Pass<'_>, list: impl Fn() -> u64) -> Result<bool, ApiError> {
        self.once_checked(|| self.try_allow(pass, list())).await
    }

    async fn once_checked<T>(&self, attempt: impl Fn() -> Option<T>) -> T {
        loop {
            let checked = self.checked.notified();
            if let Some(answer) = attempt() {
                return answer;
            }
            self.wake.notify_one();
            checked.await;
        }
    }

    fn try_enter(&self, list: u64) -> Option<Pass<'_>> {
        let mut state = self.state.lock();
        state.is_checked(list).then(|| {
            let may_write = !state.is_paused();
            state.writing += usize::from(may_write);
            Pass { brake: self, may_write, list }
        })
    }

    fn try_allow(&self, pass: &Pass, list: u64) -> Option<Result<bool, ApiError>> {
        let mut state = self.state.lock();
        if state.is_paused() {
            state.has_withheld = true;
            Some(Ok(false))
        } else if list != pass.list || !pass.may_write {
            Some(Err(ApiError::conflict("the Work is to be read again".into())))
        } else {
            state.is_checked(list).then_some(Ok(true))
        }
    }

    pub(super) fn epoch(&self) -> i64 {
        self.state.lock().known.epoch
    }

    /// Stops all writes until the restore has been recorded.
    pub(super) fn prove_restore(&self) {
        let mut state = self.state.lock();
        state.is_proven = true;
        state.doubt();
        self.wake.notify_one();
    }

    /// Ends a check that began at this count of doubts, and has left the Cluster so.
    pub(super) fn settle(&self, doubts: u64, list: u64, cluster: &Cluster, known: DeliveryRecord) {
        let mut state = self.state.lock();
        let (is_asked, is_restored) = (state.is_asked, pause::is_restored(cluster));
        state.set(is_asked, is_restored);
        state.known = known;
        state.is_proven &= !is_restored;
        if state.doubts == doubts {
            state.checked_under = Some(list);
            self.checked.notify_waiters();
        }
    }
}

#[cfg(test)]
mod tests {
    use flotilla_api::keys::{annotation, condition};
    use flotilla_object::Condition;

    use super::*;

    fn cluster(tally: i64, epoch: i64, is_asked: bool, is_restored: bool) -> Cluster {
        let mut cluster = Cluster::default();
        cluster.metadata.add_finalizer(finalizer::CLUSTER);
        cluster.metadata.annotations.extend(is_asked.then(|| (annotation::PAUSED.into(), "paused".into())));
        cluster.status.conditions.extend(is_restored.then(|| Condition::new(condition::RESTORED, true, "R", "")));
        cluster.status.delivery = Some(DeliveryRecord { tally, epoch, strays: Vec::new() });
        cluster
    }

    /// Checked under the first list, with the tally 5 in the epoch 2.
    fn checked(is_restored: bool) -> Brake {
        let (brake, stored) = (Brake::default(), cluster(5, 2, false, is_restored));
        brake.follow(&stored);
        brake.settle(0, 1, &stored, stored.status.delivery.clone().unwrap());
        brake
    }

    #[test]
    fn a_write_needs_a_checked_member_that_is_not_paused() {
        let unseen = Cluster { metadata: Default::default(), ..cluster(5, 2, false, false) };
        for (what, was_restored, cached, list, expected) in [
            ("all is well", false, cluster(5, 2, false, false), 1, Some(true)),
            ("it is paused", false, cluster(5, 2, true, false), 1, Some(false)),
            ("the leader has yet to see it", false, unseen, 1, Some(false)),
            ("the Works were listed anew", false, cluster(5, 2, false, false), 2, None),
            ("the tally has gone back", false, cluster(4, 2, false, false), 1, None),
            ("the epoch has gone back", true, cluster(5, 1, false, false), 1, None),
            ("it is restored", true, cluster(5, 2, false, true), 1, Some(false)),
            ("it is resumed", true, cluster(5, 2, false, false), 1, Some(true)),
        ] {
            let brake = checked(was_restored);
            brake.follow(&cached);
            assert_eq!(
                brake.try_enter(list).map(|pass| brake.try_allow(&pass, list).unwrap().unwrap()),
                expected,
                "{what}"
            );
        }
        assert!(Brake::default().try_enter(0).is_none());
    }

    #[test]
    fn a_reconcile_that_is_under_way_stops_too_and_a_check_settles_no_later_doubt() {
        let brake = checked(false);
        let pass = brake.try_enter(1).unwrap();
        brake.prove_restore();
        brake.settle(0, 1, &cluster(5, 2, false, false), DeliveryRecord::default());
        assert!(brake.try_allow(&pass, 2).unwrap().is_err());
        assert!(brake.try_allow(&pass, 1).is_none() && brake.state.lock().is_proven);
        drop(pass);
        assert_eq!(brake.state.lock().writing, 0);
    }
}
