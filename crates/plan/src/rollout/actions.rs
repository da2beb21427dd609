//! What each action does, and that it does so once.
//!
//! An action's effect and its answer are written to the policy's status together. Only then is the answer copied to the
//! action, so a crash between the two repeats nothing.

use flotilla_api::{
    keys::annotation::REQUESTED_BY,
    rollout::{Action, ActionResult, ActionSpec, ActionStatus, Answered, Approved, ClusterState, RolloutAction},
};
use flotilla_object::Time;

use super::{History, progress::Course, stages::stages};

/// How long an action that belongs to no release is kept.
const KEPT_SECONDS: i64 = 3600;
/// For how long after its creation an action waits for passes that may bring edits from before it.
const PATIENCE_SECONDS: i64 = 5;

impl Course<'_> {
    /// Gives the actions whose own status is due.
    pub fn carry_out_actions(&mut self) -> Vec<RolloutAction> {
        let open = Vec::from_iter(self.facts.actions.iter().copied().filter(|it| it.status.result.is_none()));
        self.status.answered.retain(|answered| open.iter().any(|action| action.metadata.uid == answered.uid));
        let mut answers = Vec::new();
        for (index, action) in open.iter().copied().enumerate() {
            let uid = &action.metadata.uid;
            let known = self.status.answered.iter().find(|it| it.uid == *uid).map(|it| it.status.clone());
            let outcome = match known {
                Some(status) => {
                    answers.push(RolloutAction { status, ..action.clone() });
                    continue;
                }
                None if !self.is_early(action) => self.carry_out(&action.spec, creator(action)),
                None if index + 1 == open.len() => continue,
                None => Err("a later action came while it waited for edits to become a release".into()),
            };
            let answer = answer(action, outcome, self.status.release);
            self.status.answered.push(Answered { uid: uid.clone(), status: answer.status.clone() });
            answers.push(answer);
        }
        answers
    }

    /// Whoever has just applied a fix does not mean to promote or retry the release before it.
    fn is_early(&self, action: &RolloutAction) -> bool {
        let is_young = action.metadata.creation_timestamp >= Some(self.facts.now.plus_seconds(-PATIENCE_SECONDS));
        matches!(action.spec.action, Action::Promote | Action::Retry)
            && (self.status.unreleased.is_some() || (self.facts.is_busy && is_young))
    }

    fn carry_out(&mut self, spec: &ActionSpec, by: &str) -> Result<String, String> {
        let (newest, stable) = (self.status.release, self.status.stable_release);
        if let Some(named) = spec.release.filter(|named| *named != newest && spec.action != Action::Rollback) {
            return Err(format!("it is for release {named}, and the newest is {newest}; look at that one first"));
        }
        match spec.action {
            Action::Approve => self.approve(&spec.stage, by),
            Action::Pause | Action::Resume => {
                self.status.paused = spec.action == Action::Pause;
                Ok(if self.status.paused { "no further cluster starts" } else { "clusters start again" }.into())
            }
            Action::Retry if !self.status.is_stopped() => {
                Err(format!("release {newest} has neither halted nor been rolled back"))
            }
            Action::Retry => {
                self.revive();
                Ok(format!("release {newest} starts again"))
            }
            Action::Promote => {
                self.revive();
                self.status.all_at_once = true;
                Ok(format!("release {newest} goes to every cluster"))
            }
            Action::Rollback => {
                let release = spec.release.unwrap_or(stable);
                let earlier = Vec::from_iter(self.history.releases.range(..newest).map(|(it, _)| it.to_string()));
                if !earlier.contains(&release.to_string()) {
                    let kept = if earlier.is_empty() { "there is none".into() } else { earlier.join(", ") };
                    return Err(format!("release {release} is not one of the earlier releases that are kept: {kept}"));
                }
                self.roll_back(release, format!("{by} asked for release {release}"));
                Ok(format!("every cluster returns to release {release}"))
            }
        }
    }

    fn approve(&mut self, stage: &str, by: &str) -> Result<String, String> {
        let names = Vec::from_iter(stages(&self.facts.rollout.policy).map(|stage| stage.name.as_str()));
        if !names.contains(&stage) {
            return Err(format!("there is no stage {stage}; the stages are {}", names.join(", ")));
        }
        let is_news = !self.status.is_approved(stage);
        if let Some(newest) = self.status.history.last_mut().filter(|_| is_news) {
            newest.approvals.push(Approved { stage: stage.into(), by: by.into() });
        }
        Ok(format!("stage {stage} of release {} may start", self.status.release))
    }

    /// Ends a pause, a halt or a rollback.
    fn revive(&mut self) {
        self.status.paused = false;
        if self.status.is_rolled_back() {
            return self.start_over();
        }
        self.status.failure.clear();
        for index in 0..self.status.clusters.len() {
            if self.status.clusters[index].state == ClusterState::Failed {
                self.start(index);
            }
        }
    }
}

pub(super) fn refuse_all(actions: &[&RolloutAction]) -> Vec<RolloutAction> {
    let open = actions.iter().filter(|action| action.status.result.is_none());
    open.map(|it| answer(it, Err(format!("there is no policy {} in the action's scope", it.spec.policy)), 0)).collect()
}

/// The actions to delete, and when the next is.
pub(super) fn spent(
    actions: &[&RolloutAction],
    history: Option<&History>,
    now: Time,
) -> (Vec<RolloutAction>, Option<Time>) {
    let answered = actions.iter().copied().filter(|action| action.status.result.is_some());
    let expiry = |action: &RolloutAction| match action.status.release {
        0 => action.metadata.creation_timestamp.map(|created| created.plus_seconds(KEPT_SECONDS)),
        release => history.is_some_and(|history| !history.releases.contains_key(&release)).then_some(now),
    };
    let spent = answered.clone().filter(|action| expiry(action).is_some_and(|time| time <= now));
    (spent.cloned().collect(), answered.filter_map(expiry).filter(|time| *time > now).min())
}

fn creator(action: &RolloutAction) -> &str {
    action.metadata.annotation(REQUESTED_BY).unwrap_or_default()
}

fn answer(action: &RolloutAction, outcome: Result<String, String>, release: i64) -> RolloutAction {
    let result = Some(if outcome.is_ok() { ActionResult::Done } else { ActionResult::Refused });
    let status =
        ActionStatus { result, message: outcome.unwrap_or_else(|why| why), by: creator(action).into(), release };
    RolloutAction { status, ..action.clone() }
}
