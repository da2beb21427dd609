//! How each cluster is doing with its release, from the sightings of all its objects.

use std::collections::BTreeMap;

use flotilla_api::names::Identity;

use super::{Copy, Rollout, Sightings, State};

pub(super) struct Survey<'a> {
    /// An object of a release in use that has no current sighting. While there is one, no cluster counts as healthy.
    pub unseen: Option<&'a Identity>,
    /// The clusters that have any object, or are to have one.
    pub clusters: BTreeMap<&'a str, Verdict<'a>>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Verdict<'a> {
    /// The gravest complaint.
    pub worst: Option<(&'a Identity, &'a State)>,
    pub has_pending: bool,
    pub has_queued: bool,
    pub has_doomed: bool,
    /// A dependency has had no answer.
    pub awaits_dependency: bool,
    /// One was not sent, or was not taken.
    pub lacks_dependency: bool,
    pub generations: i64,
}

impl<'a> Survey<'a> {
    pub fn of(rollout: &'a Rollout, sightings: &'a Sightings) -> Self {
        let objects = rollout.history.iter().flat_map(|history| history.objects.keys());
        let is_seen = |id: &Identity| sightings.get(id).is_some_and(|sighting| sighting.basis == rollout.basis(id));
        let unseen = objects.filter(|id| rollout.holds(id)).find(|id| !is_seen(id));
        let mut clusters = BTreeMap::<&str, Verdict>::new();
        for (id, sighting) in sightings {
            let goes_first = rollout.timeline(id).is_some_and(|timeline| timeline.goes_first);
            for (cluster, copy) in &sighting.copies {
                let verdict = clusters.entry(cluster).or_default();
                verdict.count(id, copy, goes_first);
                // A dependency learns of its cluster from the Work that needs it, a moment later.
                let release = rollout.standing(cluster).release;
                let is_due = |id| rollout.timeline(id).is_some_and(|it| it.slot(release).revision().is_some());
                let has_copy = |id| sightings.get(id).is_some_and(|it| it.copies.contains_key(cluster));
                verdict.awaits_dependency |= copy.brings.iter().any(|id| is_due(id) && !has_copy(id));
            }
        }
        Self { unseen, clusters }
    }

    pub fn verdict(&self, cluster: &str) -> Verdict<'a> {
        self.clusters.get(cluster).copied().unwrap_or_default()
    }
}

impl<'a> Verdict<'a> {
    fn count(&mut self, id: &'a Identity, Copy { state, generation, .. }: &'a Copy, goes_first: bool) {
        if state.gravity() > self.worst.map_or(0, |(_, worst)| worst.gravity()) {
            self.worst = Some((id, state));
        }
        self.generations = self.generations.wrapping_mul(31).wrapping_add(*generation);
        match state {
            State::Queued => self.has_queued = true,
            State::Doomed => self.has_doomed = true,
            State::Pending(_) => {
                (self.has_pending, self.awaits_dependency) = (true, self.awaits_dependency || goes_first)
            }
            State::Held(_) | State::Refused { .. } | State::Broken(_) => self.lacks_dependency |= goes_first,
            // A claim may bind only once a pod uses it.
            State::Done | State::Unhealthy { .. } => {}
        }
    }

    /// Such as `Deployment.apps shop/web: 0 of 1 pods ready`.
    pub fn complaint(&self) -> Option<String> {
        let (id, state) = self.worst?;
        Some(format!("{id}: {}", state.complaint()?))
    }
}
