//! Each cluster's way through a release: its steps, its clocks, and whether it has become healthy or has failed.

use flotilla_api::{
    cluster::Cluster,
    keys::condition,
    rollout::{ClusterProgress, ClusterState, DEFAULT_DEADLINE_SECONDS, OnFailure, Release, RolloutStatus, Step},
};
use flotilla_object::{Conditions, Time};

use super::{
    Facts, History, State,
    health::{Survey, Verdict},
    stages::stage_of,
};
use crate::pause;

/// A rejection may rest on something that is about to arrive, such as a ServiceAccount.
const REJECTION_SECONDS: i64 = 5;
/// A member that has stopped answering is found to be out of reach well within this time, and has not failed.
const SILENCE_SECONDS: i64 = 90;
const OBJECTS_NAMED: usize = 5;

/// A rollout's status on its way from the stored one to the next.
pub(super) struct Course<'a> {
    pub facts: &'a Facts<'a>,
    pub history: &'a History,
    pub survey: &'a Survey<'a>,
    pub status: &'a mut RolloutStatus,
    pub wake: Option<Time>,
}

impl Course<'_> {
    /// Takes in what the sightings say. They speak of the stored status, so this comes before any cluster is moved.
    pub fn observe(&mut self) {
        // The first release is what runs already.
        if self.history.releases.len() == 1 && self.history.newest() > self.status.release {
            let (release, old) = (self.history.newest(), std::mem::take(self.status));
            let RolloutStatus { conditions, paused, answered, .. } = old;
            *self.status =
                RolloutStatus { stable_release: release, conditions, paused, answered, ..Default::default() };
            self.record(release);
        }
        let joined = Vec::from_iter(self.facts.clusters.iter().filter(|it| !it.metadata.is_terminating()));
        let mut known = std::mem::take(&mut self.status.clusters);
        for cluster in joined {
            let name = cluster.metadata.name.as_str();
            let listed = known.iter().position(|it| it.name == name).map(|index| known.swap_remove(index));
            // One that is dropped stands at the stable release from then on.
            let is_at_rest = |it: &ClusterProgress| it.release == self.status.stable_release && it.step.is_none();
            let has_objects = self.survey.clusters.contains_key(name);
            let mut progress = match listed {
                Some(listed) if has_objects || self.survey.unseen.is_some() || !is_at_rest(&listed) => listed,
                None if has_objects => self.newcomer(name),
                _ => continue,
            };
            progress.stage = stage_of(&self.facts.rollout.policy, cluster).name.clone();
            self.follow(&mut progress, cluster);
            self.status.clusters.push(progress);
        }
        self.status.clusters.sort_by(|a, b| a.name.cmp(&b.name));

        let failed = self.status.clusters.iter().find(|cluster| cluster.state == ClusterState::Failed);
        let failure = failed.map(|cluster| format!("on {}, {}", cluster.name, cluster.message));
        let (status, policy) = (&*self.status, &self.facts.rollout.policy);
        let rolls_back = policy.spec.on_failure == OnFailure::Rollback && status.release != status.stable_release;
        match failure {
            // A rollback that has failed may yet come right.
            failure if status.is_rolled_back() => self.status.failure = failure.unwrap_or_default(),
            Some(failure) if rolls_back => self.roll_back(status.stable_release, failure),
            Some(failure) if status.failure.is_empty() => self.status.failure = failure,
            _ => {}
        }
    }

    /// Starts on the newest release, in place of any that is under way.
    pub fn take_up_release(&mut self) {
        let newest = self.history.newest();
        if newest > self.status.release {
            self.record(newest);
            self.start_over();
            self.status.all_at_once = self.history.differences(self.status.stable_release, newest).next().is_none();
        }
        self.status.history.retain(|release| self.history.releases.contains_key(&release.release));
    }

    /// Puts the newest release before the first stage.
    pub fn start_over(&mut self) {
        self.status.rollback.clear();
        self.forget_stages();
        for cluster in &mut self.status.clusters {
            reset(cluster, ClusterState::Pending);
        }
    }

    pub fn roll_back(&mut self, release: i64, why: String) {
        (self.status.stable_release, self.status.rollback) = (release, why);
        self.forget_stages();
        for index in 0..self.status.clusters.len() {
            let cluster = &mut self.status.clusters[index];
            // Whatever ails a cluster that never left that release is not the rollback's doing.
            if cluster.release == release && cluster.step.is_none() && cluster.started_at.is_none() {
                reset(cluster, ClusterState::Healthy);
                cluster.healthy_at = Some(self.facts.now);
            } else {
                self.start(index);
            }
        }
    }

    /// Gives a cluster the release that all are to come to, and starts its clock.
    pub fn start(&mut self, index: usize) {
        let (target, now) = (self.status.target(), self.facts.now);
        let cluster = &mut self.status.clusters[index];
        reset(cluster, ClusterState::Updating);
        cluster.started_at = Some(now);
        if cluster.release == target {
            return;
        }
        let is_first = |id| self.history.objects.get(id).is_some_and(|timeline| timeline.goes_first);
        let mut changes = self.history.differences(cluster.release, target);
        let has_dependency = changes.any(|(id, _, new)| new.revision().is_some() && is_first(id));
        if cluster.step != Some(Step::Dependencies) {
            cluster.previous_release = cluster.release;
            cluster.step = Some(if has_dependency { Step::Dependencies } else { Step::Objects });
        }
        cluster.release = target;
    }

    pub fn is_passed(&self, stage: &str) -> bool {
        self.status.release == self.status.stable_release || self.status.passed_stages.iter().any(|it| it == stage)
    }

    /// Whether `seconds` have gone by in full. If not, the next decision is due when they have.
    pub fn has_elapsed(&mut self, since: Time, seconds: i64) -> bool {
        let end = since.plus_seconds(seconds + 1);
        self.wake_at(Some(end).filter(|end| *end > self.facts.now));
        self.facts.now >= end
    }

    pub fn wake_at(&mut self, time: Option<Time>) {
        self.wake = self.wake.into_iter().chain(time).min();
    }

    fn forget_stages(&mut self) {
        self.status.failure.clear();
        self.status.passed_stages.clear();
        self.status.all_at_once = false;
    }

    fn record(&mut self, release: i64) {
        let changes = Vec::from_iter(self.history.differences(self.status.release, release).map(|(id, ..)| id));
        let changes = if self.status.history.is_empty() { Vec::new() } else { changes };
        self.status.release = release;
        self.status.history.push(Release {
            release,
            created_at: self.history.releases.get(&release).copied().unwrap_or_default(),
            changed: changes.len().try_into().unwrap_or_default(),
            objects: changes.iter().take(OBJECTS_NAMED).map(ToString::to_string).collect(),
            ..Release::default()
        });
    }

    fn newcomer(&self, name: &str) -> ClusterProgress {
        let release = self.status.stable_release;
        let healthy_at = (release == self.status.target()).then_some(self.facts.now);
        ClusterProgress { name: name.into(), release, healthy_at, ..ClusterProgress::default() }
    }

    fn follow(&mut self, progress: &mut ClusterProgress, cluster: &Cluster) {
        let (verdict, is_rollback) = (self.survey.verdict(&progress.name), self.status.is_rolled_back());
        let is_ready = cluster.status.conditions.is_true(condition::READY);
        if is_ready && !pause::is_paused(cluster) && self.survey.unseen.is_none() {
            take_steps(progress, &verdict, is_rollback);
        }
        if progress.state == ClusterState::Failed && !is_rollback {
            return;
        }
        let is_done = progress.healthy_at.is_some() && (is_rollback || self.is_passed(&progress.stage));
        let is_timed = progress.release == self.status.target() && !is_done;
        if is_timed {
            self.keep_time(progress, !is_ready || matches!(verdict.worst, Some((_, State::Held(_)))));
        } else {
            (progress.started_at, progress.stopped_at) = (None, None);
            progress.generations.clear();
        }
        progress.state = match progress.healthy_at {
            _ if !is_ready => ClusterState::Unreachable,
            Some(_) => ClusterState::Healthy,
            None if is_timed => ClusterState::Updating,
            None => ClusterState::Pending,
        };
        match is_timed && is_ready {
            true => self.judge(progress, &verdict),
            false => progress.message.clear(),
        }
    }

    fn keep_time(&self, progress: &mut ClusterProgress, is_stopped: bool) {
        if is_stopped {
            progress.stopped_at.get_or_insert(self.facts.now);
        } else if let Some(stopped) = progress.stopped_at.take() {
            let lost = self.facts.now.seconds_since(stopped);
            for clock in [&mut progress.started_at, &mut progress.healthy_at].into_iter().flatten() {
                *clock = clock.plus_seconds(lost);
            }
            // It may need a moment to come to itself.
            progress.generations.clear();
        }
    }

    /// For a cluster that is updating or soaking. While it is scaled, a soaking one has the deadline to be healthy again.
    fn judge(&mut self, progress: &mut ClusterProgress, verdict: &Verdict) {
        let (now, generations) = (self.facts.now, format!("{:x}", verdict.generations));
        let is_soaking = progress.healthy_at.is_some() && progress.started_at.is_none();
        let is_whole = progress.step.is_none() && !verdict.has_queued && !verdict.has_doomed;
        let (worst, complaint) = match (self.survey.unseen, verdict.worst) {
            (Some(_), _) if is_soaking => return,
            (Some(id), _) => (None, format!("{id} has yet to be looked at")),
            (None, None) if is_whole => {
                (progress.state, progress.started_at, progress.generations) =
                    (ClusterState::Healthy, None, generations);
                progress.healthy_at.get_or_insert(now);
                return progress.message.clear();
            }
            (None, worst) => (worst.map(|(_, state)| state), verdict.complaint().unwrap_or("it is being sent".into())),
        };
        let started = *progress.started_at.get_or_insert(now);
        let deadline = self.facts.rollout.policy.spec.progress_deadline_seconds.unwrap_or(DEFAULT_DEADLINE_SECONDS);
        // The time until the member answered is not held against its pods.
        let (from, deadline) = match worst {
            Some(State::Unhealthy { since, .. }) => {
                (started.plus_seconds(since.seconds_since(started).clamp(0, SILENCE_SECONDS)), i64::from(deadline))
            }
            _ => (started, i64::from(deadline).max(SILENCE_SECONDS)),
        };
        let failure = match worst {
            Some(State::Held(_)) => None,
            Some(State::Broken(_)) => Some(complaint.clone()),
            Some(State::Unhealthy { .. }) if is_soaking && progress.generations == generations => {
                Some(format!("{complaint}, after it had been healthy"))
            }
            Some(State::Refused { since, is_rejected, .. }) => {
                let patience = if *is_rejected { REJECTION_SECONDS } else { SILENCE_SECONDS };
                self.has_elapsed(started.max(*since), patience).then(|| complaint.clone())
            }
            _ => self.has_elapsed(from, deadline).then(|| format!("{complaint}, after {deadline} s")),
        };
        match failure {
            Some(failure) => (progress.state, progress.message) = (ClusterState::Failed, failure),
            // A pass is a moment away, and not worth a write.
            None if self.survey.unseen.is_some() => {}
            None => progress.message = complaint,
        }
    }
}

/// Deletions wait for health, since the old pods may need what is deleted. A rollback waits only for answers.
fn take_steps(progress: &mut ClusterProgress, verdict: &Verdict, is_rollback: bool) {
    let has_dependencies = !verdict.awaits_dependency && (is_rollback || !verdict.lacks_dependency);
    if progress.step == Some(Step::Dependencies) && has_dependencies {
        progress.step = Some(Step::Objects);
    }
    let has_objects = !verdict.has_queued && if is_rollback { !verdict.has_pending } else { verdict.worst.is_none() };
    if progress.step == Some(Step::Objects) && has_objects {
        (progress.step, progress.previous_release) = (None, 0);
    }
}

fn reset(cluster: &mut ClusterProgress, state: ClusterState) {
    let ClusterProgress { name, stage, release, step, previous_release, state: old, .. } = std::mem::take(cluster);
    let state = if old == ClusterState::Unreachable { old } else { state };
    *cluster = ClusterProgress { name, stage, release, step, previous_release, state, ..ClusterProgress::default() };
}
