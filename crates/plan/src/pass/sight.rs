//! What a pass tells the rollouts that cover its template: what it asks for now, and how each copy is.

use std::{collections::BTreeSet, sync::Arc};

use flotilla_api::{
    binding::{Binding, Health},
    keys::condition,
    names,
    overrides::OverridePolicy,
    rollout::Step,
    work::Work,
};
use flotilla_object::{Conditions, ObjectExt};
use serde_json::Value;

use super::{
    Life, Snapshot,
    staged::Exit,
    staging::{Given, Later, Staging},
};
use crate::{
    apply::{
        drift,
        removal::{self, Cause},
    },
    claim::{bind, dependencies},
    interpret::{self, Dependency},
    reason::{Hold, Problem, Problems},
    render::{RenderError, overrides},
    report::verdict::{self, Delivery},
    rollout::{Copy, Cover, Requirement, Revision, Sighting, Slot, State, Wish},
};

/// One template, with its Works as they are once the pass has written them.
pub(super) struct Sight<'a> {
    pub snapshot: &'a Snapshot<'a>,
    pub binding: Option<&'a Binding>,
    pub hold: Option<&'a Hold>,
    pub problems: &'a Problems,
}

impl Sight<'_> {
    /// By the UID of each policy.
    pub fn sightings(&self, staging: Option<&Staging>) -> Vec<(String, Sighting)> {
        let sight = |cover: &Cover| {
            let (id, rollout) = (self.snapshot.id, &cover.rollout);
            let sighting = match staging.filter(|_| cover.is_covered() || rollout.holds(id)) {
                Some(staging) => self.sighting(staging, cover),
                // It was made anew outside the policy, so a rollback must not put the old one in its place.
                None if !rollout.is_open(id) => Sighting::of_absent(rollout, id, Wish::Forget),
                None => return None,
            };
            let is_idle = sighting.wish == Wish::Idle && !rollout.holds(id);
            (!is_idle).then(|| (rollout.uid().to_owned(), sighting))
        };
        self.snapshot.covers.iter().filter_map(sight).collect()
    }

    fn sighting(&self, staging: &Staging, cover: &Cover) -> Sighting {
        let (snapshot, rollout) = (self.snapshot, &*cover.rollout);
        let clusters = self.clusters();
        let is_placed = !self.targets().is_empty() && !self.binding.is_some_and(bind::is_released);
        let is_brought =
            cover.need.is_some_and(|need| need.brings) && !snapshot.around.skips().object(snapshot.template);
        let wish = match (snapshot.life, staging.latest_id(cover)) {
            (Life::Deleted, _) => Wish::Delete(staging.latest.as_ref().ok().and_then(|latest| latest.replicas)),
            (Life::Stored, Some(id)) if is_placed || is_brought => Wish::Have(id),
            (Life::Stored, _) if clusters.is_empty() && !is_brought => Wish::Idle,
            _ => Wish::Keep,
        };
        let found = staging.found.as_ref().filter(|_| cover.is_covered() && rollout.is_open(snapshot.id));
        let with_id = |revision: &Arc<Revision>| Some((revision.id(rollout.salt.as_deref())?, revision.clone()));
        let (found, latest) = (found.and_then(with_id), staging.latest.as_ref().ok().and_then(with_id));
        let mut offered =
            Vec::from_iter(latest.filter(|_| matches!(wish, Wish::Have(_))).into_iter().chain(found.clone()));
        offered.dedup_by(|a, b| a.0 == b.0);
        offered.retain(|(id, _)| !snapshot.around.has_revision(rollout, id));

        let depth = cover.need.filter(|_| !cover.is_selected).map_or(0, |need| need.depth + 1);
        let has_own_policy = self.binding.is_some_and(|binding| binding.spec.placement.is_some());
        let brings = if has_own_policy { self.binding.is_some_and(|it| it.spec.propagate_deps) } else { is_brought };
        let has_needs = cover.is_covered() && wish != Wish::Idle && depth < dependencies::MOST_STEPS;
        Sighting {
            basis: rollout.basis(snapshot.id),
            api_version: snapshot.template.api_version().into(),
            wish,
            is_covered: cover.is_covered() || snapshot.life != Life::Stored,
            goes_first: cover.need.is_some() || removal::is_container(snapshot.id),
            found: found.map(|(id, _)| id),
            offered,
            needs: if has_needs { self.needs() } else { Vec::new() },
            requirement: Requirement { brings, depth },
            copies: clusters.into_iter().map(|name| (name.to_owned(), self.copy(staging, cover, name))).collect(),
        }
    }

    fn targets(&self) -> Vec<&str> {
        match self.snapshot.is_automatic() {
            true => self.snapshot.allowed().into_iter().map(|cluster| cluster.metadata.name.as_str()).collect(),
            false => self.binding.map(bind::targets).unwrap_or_default(),
        }
    }

    fn clusters(&self) -> BTreeSet<&str> {
        let having = self.snapshot.works.iter().filter_map(|work| names::cluster_of(&work.metadata.namespace));
        having.chain(self.targets()).collect()
    }

    /// Of the template as it now is, on any of its targets.
    fn needs(&self) -> Vec<Dependency> {
        let Snapshot { template, overrides: policies, around, .. } = *self.snapshot;
        let mut manifests = vec![template.clone()];
        for cluster in
            self.targets().into_iter().filter(|_| !policies.is_empty()).filter_map(|it| self.snapshot.cluster(it))
        {
            let mut manifest = template.clone();
            if overrides::apply(&mut manifest, &around.served(), policies, cluster).is_ok()
                && !manifests.contains(&manifest)
            {
                manifests.push(manifest);
            }
        }
        let mut needs = Vec::new();
        for need in manifests.iter().flat_map(|it| around.interpreter().dependencies(it).unwrap_or_default()) {
            if !needs.contains(&need) {
                needs.push(need);
            }
        }
        needs
    }

    fn copy(&self, staging: &Staging, cover: &Cover, cluster: &str) -> Copy {
        let work = self.snapshot.work_in(cluster);
        let reported =
            work.and_then(|work| work.status.manifest_statuses.first()?.status.as_ref()?.int_at(&["generation"]));
        let is_due = cover.rollout.standing(cluster).step == Some(Step::Dependencies);
        let needs = work.filter(|_| is_due).map(|work| dependencies::recorded(&work.metadata)).unwrap_or_default();
        Copy {
            state: self.state(staging, cover, cluster),
            generation: work.map_or(0, |work| work.metadata.generation).wrapping_add(reported.unwrap_or(0)),
            brings: needs.iter().filter(|need| !need.name.is_empty()).map(Dependency::pattern).collect(),
        }
    }

    fn state(&self, staging: &Staging, cover: &Cover, cluster: &str) -> State {
        let (snapshot, rollout) = (self.snapshot, &cover.rollout);
        let release = rollout.standing(cluster).release;
        let slot = rollout.timeline(snapshot.id).map_or(&Slot::Free, |timeline| timeline.slot(release));
        match (slot, &staging.latest, staging.ruling_of(cover, cluster).and_then(|ruling| ruling.later)) {
            (Slot::Free, ..) => return State::Done,
            // Whatever happens there meanwhile is not the release's doing, so it neither passes nor fails.
            _ if snapshot.is_paused(cluster) => return State::Held("the cluster is paused".into()),
            (_, Err(error), _) => return State::Pending(error.to_string()),
            (_, _, Some(Later::Update(_))) => return State::Queued,
            (_, _, Some(Later::Removal)) => return State::Doomed,
            _ => {}
        }
        let (given, work) = (staging.rule(cluster).given, snapshot.work_in(cluster));
        let is_target = self.targets().contains(&cluster);
        let is_changed = rollout.changes(snapshot.id, release);
        let is_given = |work: &Work| self.has(staging, &given, cluster, work);
        let deleting = || State::Pending("its copy is being deleted".into());
        match work.map(|work| (work, snapshot.exit(staging, &given, self.binding, work))) {
            Some((work, _)) if removal::obstacle(work).is_some() => return State::Done,
            Some((work, Some(_))) if let Some(why) = drift::held(work) => {
                return State::Held(Delivery::Held(why).to_string());
            }
            Some((work, Some(_))) if Cause::on(work).is_some() => return deleting(),
            Some((_, Some(Exit::Withdraw(_)))) => return deleting(),
            Some((_, Some(Exit::Suspended))) => return State::Held(Delivery::Suspended.to_string()),
            Some((_, Some(Exit::Spared))) => return State::Done,
            // Failover would otherwise take the evidence away, and the cluster would pass for healthy.
            Some((work, None)) if !is_target && is_changed && is_ailing(work) && is_given(work) => {
                return State::Broken("it was moved away before it had become healthy".into());
            }
            _ if !is_target || *slot == Slot::Absent || self.binding.is_some_and(bind::is_released) => {
                return State::Done;
            }
            _ => {}
        }
        let hold = self.hold.filter(|_| !snapshot.is_automatic() && !work.is_some_and(is_given));
        match (&given, hold, snapshot.target(cluster, self.problems).delivery()) {
            (Given::Unchanged, ..) => State::Broken(format!("its revision in release {release} has been deleted")),
            (_, Some(hold), _) => State::Held(hold.to_string()),
            (.., Delivery::Unsent(problem)) => unsent(problem),
            (.., delivery @ (Delivery::Suspended | Delivery::Paused(_) | Delivery::Observed | Delivery::Held(_))) => {
                State::Held(delivery.to_string())
            }
            (.., delivery @ (Delivery::Pending | Delivery::NotReady)) => State::Pending(delivery.to_string()),
            (.., Delivery::Refused(why)) => refused(work, why),
            (.., Delivery::Applied) => {
                let status = work.and_then(|work| work.status.manifest_statuses.first()?.status.as_ref());
                if is_changed && status.is_some_and(|status| interpret::is_failed_job(snapshot.id, status)) {
                    State::Broken("it has failed".into())
                } else if work.is_some_and(is_ailing) {
                    let why = status.and_then(verdict::ailment).unwrap_or("it is not healthy".into());
                    let said = work.and_then(|work| work.status.conditions.of_type(condition::HEALTHY));
                    State::Unhealthy { why, since: said.map(|it| it.last_transition_time).unwrap_or_default() }
                } else {
                    State::Done
                }
            }
        }
    }

    /// Whether a Work that was not rendered on this pass is what the cluster is given.
    fn has(&self, staging: &Staging, given: &Given, cluster: &str, work: &Work) -> bool {
        let snapshot = self.snapshot;
        let is_from = |template: &Value, overrides: &[&OverridePolicy]| {
            snapshot.is_rendered_from(work, template, overrides, self.binding) == Ok(true)
        };
        match (given, &staging.latest) {
            (Given::Latest, _) => is_from(snapshot.template, snapshot.overrides),
            (Given::Earlier(revision), Ok(latest)) => {
                let source = revision.source(snapshot.around.interpreter(), cluster, latest).unwrap_or_default();
                source.is_some_and(|source| is_from(&source.template, &source.overrides))
            }
            _ => false,
        }
    }
}

fn is_ailing(work: &Work) -> bool {
    verdict::health(work) == Health::Unhealthy && !removal::is_left_behind(work)
}

fn unsent(problem: &Problem) -> State {
    match problem {
        Problem::NotJoined | Problem::Barred(_) | Problem::Finished | Problem::Unreleased(_) => State::Done,
        Problem::AwaitsPurge(_) | Problem::Held => State::Held(problem.to_string()),
        Problem::Render(RenderError::Override(error)) if error.lacks_value => State::Held(problem.to_string()),
        // A webhook or the API server may answer the next time.
        Problem::Render(RenderError::Replicas(_) | RenderError::Dependencies(_))
        | Problem::NotStored(_)
        | Problem::Recorded(_) => State::Pending(problem.to_string()),
        Problem::Render(_) => State::Broken(problem.to_string()),
    }
}

fn refused(work: Option<&Work>, why: &str) -> State {
    let said = |type_| work.and_then(|work| work.status.conditions.of_type(type_));
    let rejected = said(condition::REJECTED);
    let since = rejected.or(said(condition::APPLIED)).map(|it| it.last_transition_time).unwrap_or_default();
    State::Refused { why: why.into(), since, is_rejected: rejected.is_some() }
}
