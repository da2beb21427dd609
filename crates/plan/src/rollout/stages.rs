//! The gates: which cluster may start now, and what the next one waits for.

use std::sync::LazyLock;

use flotilla_api::{
    cluster::Cluster,
    rollout::{Approval, ClusterProgress, ClusterState, REST, RolloutPolicy, Stage},
};
use flotilla_object::Time;

use super::{State, progress::Course};
use crate::{place::affinity, reason::Gate, scale::cron::Timetable};

static LAST: LazyLock<Stage> = LazyLock::new(|| Stage { name: REST.into(), ..Stage::default() });

/// In order, with `rest`.
pub(super) fn stages(policy: &RolloutPolicy) -> impl Iterator<Item = &Stage> {
    let listed = &policy.spec.stages;
    listed.iter().chain(listed.iter().all(|stage| stage.name != REST).then_some(&*LAST))
}

pub fn stage_of<'a>(policy: &'a RolloutPolicy, cluster: &Cluster) -> &'a Stage {
    stages(policy).find(|stage| affinity::matches(&stage.clusters, cluster)).unwrap_or(&LAST)
}

impl Course<'_> {
    /// Starts the clusters whose turn it is, and gives what the rollout then waits for.
    pub fn go_on(&mut self) -> Option<Gate> {
        let status = &*self.status;
        if status.is_rolled_back() || (status.all_at_once && !status.paused && status.failure.is_empty()) {
            self.lacking(0..status.clusters.len()).into_iter().for_each(|index| self.start(index));
        }
        if self.status.is_rolled_back() {
            self.status.stage.clear();
            return self.updating();
        }
        if !self.status.failure.is_empty() {
            return None;
        }
        let (stage, gate) = self.walk().unzip();
        self.status.stage = stage.unwrap_or_default();
        self.updating().or(gate)
    }

    fn walk(&mut self) -> Option<(String, Gate)> {
        let (facts, mut late) = (self.facts, None);
        for stage in stages(&facts.rollout.policy) {
            let clusters = &self.status.clusters;
            let own = Vec::from_iter((0..clusters.len()).filter(|index| clusters[*index].stage == stage.name));
            let is_passed = self.is_passed(&stage.name);
            let mut skips = if is_passed { usize::MAX } else { usize::try_from(stage.max_skipped).unwrap_or(0) };
            let mut due = own.clone();
            due.retain(|index| {
                let is_skipped = skips > 0 && is_away(&clusters[*index]);
                skips -= usize::from(is_skipped);
                !is_skipped
            });
            if own.is_empty() {
                continue;
            }
            // A cluster that was left for later, or has come since, catches up without holding the others back.
            if is_passed {
                let gate = self.may_start(stage, &due).or_else(|| self.start_some(stage, own.len(), &due));
                late = late.or(gate.map(|gate| (stage.name.clone(), gate)));
                continue;
            }
            let gate = self.may_start(stage, &own).or_else(|| self.start_some(stage, own.len(), &due));
            match gate.or_else(|| self.finish(stage, &due)) {
                Some(gate) => return Some((stage.name.clone(), gate)),
                None => self.status.passed_stages.push(stage.name.clone()),
            }
        }
        let is_new = self.status.stable_release != self.status.release;
        if let Some(cluster) = self.status.clusters.iter().find(|it| self.is_updating(it)) {
            return Some((cluster.stage.clone(), Gate::Looking));
        }
        // A cluster that only the new release's objects go to is known once they have been looked at.
        if is_new && (self.survey.unseen.is_some() || self.facts.rollout.policy.status.release != self.status.release) {
            return Some((String::new(), Gate::Looking));
        }
        (self.status.stable_release, self.status.all_at_once) = (self.status.release, false);
        self.status.passed_stages.clear();
        late
    }

    /// What people have to say, if one of these clusters has yet to start.
    fn may_start(&self, stage: &Stage, clusters: &[usize]) -> Option<Gate> {
        let needs_approval = stage.approval == Approval::Manual && !self.status.is_approved(&stage.name);
        match self.lacking(clusters.iter().copied()).is_empty() {
            true => None,
            false if self.status.paused => Some(Gate::Paused),
            false => needs_approval.then(|| Gate::Approval { stage: stage.name.clone() }),
        }
    }

    /// `due` are those of the stage's `count` clusters that are not skipped. Gives why one of them has not started.
    fn start_some(&mut self, stage: &Stage, count: usize, due: &[usize]) -> Option<Gate> {
        let waiting = self.lacking(due.iter().copied());
        waiting.first()?;
        let started = due.iter().filter(|index| !waiting.contains(index)).copied();
        if let Some(gate) = self.away(stage, started).or_else(|| self.unsettled(stage)).or_else(|| self.window(stage)) {
            return Some(gate);
        }
        let updating = self.status.clusters.iter().filter(|cluster| self.is_updating(cluster)).count();
        let room = stage.concurrency(count).unwrap_or(1).saturating_sub(updating);
        for (place, index) in waiting.into_iter().enumerate() {
            if let Some(gate) = self.away(stage, [index]).or((place >= room).then_some(Gate::Looking)) {
                return Some(gate);
            }
            self.start(index);
        }
        None
    }

    /// Why a stage whose clusters have all started is not over.
    fn finish(&mut self, stage: &Stage, due: &[usize]) -> Option<Gate> {
        let clusters = Vec::from_iter(due.iter().map(|index| &self.status.clusters[*index]));
        let is_updating = clusters.iter().any(|cluster| self.is_updating(cluster));
        if let Some(gate) = self.away(stage, due.iter().copied()).or(is_updating.then_some(Gate::Looking)) {
            return Some(gate);
        }
        let (since, soak) = (clusters.iter().filter_map(|it| it.healthy_at).max(), i64::from(stage.soak_seconds));
        match since.filter(|_| soak > 0 && !self.status.all_at_once) {
            Some(since) if !self.has_elapsed(since, soak) => {
                Some(Gate::Soak { stage: stage.name.clone(), until: since.plus_seconds(soak + 1) })
            }
            _ => self.survey.unseen.map(|_| Gate::Looking),
        }
    }

    /// No cluster starts beside one of another stage, or while one that has the release is not healthy.
    fn unsettled(&self, stage: &Stage) -> Option<Gate> {
        let having = self.status.clusters.iter().filter(|it| it.release == self.status.release && !is_away(it));
        let mut gates = having.filter_map(|cluster| {
            let verdict = self.survey.verdict(&cluster.name);
            match cluster.healthy_at {
                None => (cluster.stage != stage.name).then_some(Gate::Looking),
                Some(_) if cluster.started_at.is_some() => Some(Gate::Looking),
                Some(_) => verdict
                    .complaint()
                    .filter(|_| matches!(verdict.worst, Some((_, State::Unhealthy { .. }))))
                    .map(|why| Gate::Unhealthy { cluster: cluster.name.clone(), why }),
            }
        });
        gates.next().or(self.survey.unseen.map(|_| Gate::Looking))
    }

    fn window(&mut self, stage: &Stage) -> Option<Gate> {
        let now = self.facts.now;
        // Of each, the start that it has had within its duration, or else its next.
        let starts = stage.windows.iter().filter_map(|window| {
            let timetable = Timetable::new(&window.schedule, &window.time_zone).ok()?;
            timetable.next_after(now.plus_seconds(-i64::from(window.duration_seconds)))
        });
        let opens: Option<Time> = starts.min();
        let is_closed = !stage.windows.is_empty() && opens.is_none_or(|opens| opens > now);
        self.wake_at(opens.filter(|_| is_closed));
        is_closed.then(|| Gate::Window { stage: stage.name.clone(), opens })
    }

    fn away(&self, stage: &Stage, among: impl IntoIterator<Item = usize>) -> Option<Gate> {
        let cluster = among.into_iter().map(|index| &self.status.clusters[index]).find(|it| is_away(it))?;
        Some(Gate::Unreachable { stage: stage.name.clone(), cluster: cluster.name.clone() })
    }

    fn updating(&self) -> Option<Gate> {
        let all = Vec::from_iter(self.status.clusters.iter().filter(|cluster| self.is_updating(cluster)));
        let first = all.iter().min_by_key(|cluster| cluster.stopped_at.is_some())?;
        Some(match first.stopped_at {
            Some(_) => Gate::Held { cluster: first.name.clone(), why: first.message.clone() },
            None => Gate::Updating(all.iter().map(|cluster| cluster.name.clone()).collect()),
        })
    }

    /// It has the release and is in reach, and is not healthy yet, or not again after it was scaled.
    fn is_updating(&self, cluster: &ClusterProgress) -> bool {
        cluster.release == self.status.target()
            && !is_away(cluster)
            && (cluster.healthy_at.is_none() || cluster.started_at.is_some())
    }

    fn lacking(&self, among: impl Iterator<Item = usize>) -> Vec<usize> {
        among.filter(|index| self.status.clusters[*index].release != self.status.target()).collect()
    }
}

fn is_away(cluster: &ClusterProgress) -> bool {
    cluster.state == ClusterState::Unreachable
}
