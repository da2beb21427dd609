//! Staged rollouts: which release each cluster is given, and when it may have the next.
//!
//! ```text
//! the pass over each template --- a Sighting ---> decide, for one policy
//!            ^                                        |
//!            +------- a History, and the status ------+
//! ```
//!
//! A [`Revision`] is one state of a template with its overrides. The [`History`] says which revision of each object is in
//! which release, and the policy's status says which release each cluster stands at. From those a
//! [pass](crate::pass) renders each cluster's Work, and leaves a [`Sighting`] on the [`Board`]: what the template now
//! asks for, and how its copies are. [`decide`] reads the sightings, makes releases, and moves clusters on.

mod actions;
mod board;
mod cover;
mod decide;
mod draft;
mod health;
mod history;
mod progress;
pub mod record;
mod revision;
mod sighting;
mod stages;
mod summary;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use flotilla_api::{
    names::Identity,
    rollout::{RolloutPolicy, Step},
};
use flotilla_object::digest;

pub use self::{
    board::{Board, News, Sightings},
    cover::{Cover, covers},
    decide::{Announcement, Decision, Facts, decide, decide_without_policy},
    draft::MOST_OBJECTS,
    history::{Entry, History, Slot, Timeline},
    revision::{Revision, Source, gist},
    sighting::{Basis, Copy, Requirement, Sighting, State, Wish},
    stages::stage_of,
};
use crate::claim::content;

/// A policy with what is stored for it.
pub struct Rollout {
    pub policy: Arc<RolloutPolicy>,
    /// `None` until the first release is made, and if what is stored does not fit the status.
    pub history: Option<Arc<History>>,
    /// Goes into the id of a Secret's revision, so that the id tells nothing of the value.
    pub salt: Option<String>,
    /// The highest number that a release has had.
    last_number: i64,
    stable: i64,
    standings: BTreeMap<String, Standing>,
    /// The releases that some cluster is given.
    given: BTreeSet<i64>,
    /// Those, the ones that clusters are leaving, and the newest.
    live: BTreeSet<i64>,
    /// Of which cluster is given which release.
    digest: String,
}

/// What one cluster is given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Standing {
    pub release: i64,
    pub step: Option<Step>,
    /// What the step has not come to yet stays at this release.
    pub previous: i64,
}

impl Rollout {
    pub fn new(policy: Arc<RolloutPolicy>, history: Option<Arc<History>>, salt: Option<String>) -> Self {
        let (status, newest) = (&policy.status, history.as_ref().map_or(0, |history| history.newest()));
        // A first release is stored before the status tells of it.
        let is_first = history.as_ref().is_some_and(|it| it.releases.len() == 1 && newest > status.release);
        let stable = if is_first { newest } else { status.stable_release };
        let standings = BTreeMap::from_iter(status.clusters.iter().filter(|_| !is_first).map(|cluster| {
            let previous = if cluster.step.is_some() { cluster.previous_release } else { cluster.release };
            (cluster.name.clone(), Standing { release: cluster.release, step: cluster.step, previous })
        }));
        let given = BTreeSet::from_iter(standings.values().map(|it| it.release).chain([stable]));
        let live = BTreeSet::from_iter(standings.values().map(|it| it.previous).chain([newest]).chain(given.clone()));
        let apart = standings.iter().filter(|(_, it)| it.release != stable).map(|(name, it)| (name, it.release));
        let digest = digest(&(stable, Vec::from_iter(apart)));
        let fits = |it: &Arc<History>| newest >= status.release && live.iter().all(|n| it.releases.contains_key(n));
        let (history, last_number) = (history.filter(fits), newest.max(status.release));
        Self { policy, history, salt, last_number, stable, standings, given, live, digest }
    }

    pub fn uid(&self) -> &str {
        &self.policy.metadata.uid
    }

    /// A cluster that has had none of the objects stands at the stable release.
    pub fn standing(&self, cluster: &str) -> Standing {
        let stable = Standing { release: self.stable, step: None, previous: self.stable };
        self.standings.get(cluster).copied().unwrap_or(stable)
    }

    pub fn timeline(&self, object: &Identity) -> Option<&Timeline> {
        self.history.as_ref()?.objects.get(object)
    }

    /// Whether a release that is in use, or is about to be, has the object.
    pub fn holds(&self, object: &Identity) -> bool {
        self.timeline(object).is_some_and(|it| self.live.iter().any(|release| it.slot(*release).revision().is_some()))
    }

    /// Whether the newest release has no say on the object.
    pub fn is_open(&self, object: &Identity) -> bool {
        self.timeline(object).is_none_or(|timeline| *timeline.newest() == Slot::Free)
    }

    /// Whether the object differs between a release and the stable one.
    pub fn changes(&self, object: &Identity, release: i64) -> bool {
        self.timeline(object).is_some_and(|timeline| timeline.slot(release) != timeline.slot(self.stable))
    }

    /// Why the newest release's change to the object goes no further, if it has one and does not.
    pub fn stoppage(&self, object: &Identity) -> Option<String> {
        let (status, title) = (&self.policy.status, self.policy.title());
        let release = status.release;
        let is_newest = self.history.as_ref().is_some_and(|history| history.newest() == release);
        (status.is_stopped() && is_newest && self.changes(object, release)).then(|| match status.is_rolled_back() {
            true => format!("Release {release} of {title} was rolled back: {}", status.rollback),
            false => format!("Release {release} of {title} has halted: {}", status.failure),
        })
    }

    /// All of this that a pass over the object goes by, but for the clusters' steps.
    pub fn basis(&self, object: &Identity) -> Basis {
        let lacks_salt = self.salt.is_none() && content::is_secret_kind(object);
        let Some(timeline) = self.timeline(object) else { return Basis { lacks_salt, ..Basis::default() } };
        let stable = timeline.slot(self.stable);
        let varies = self.given.iter().any(|release| timeline.slot(*release) != stable);
        Basis {
            stable: Some(stable.clone()),
            standings: varies.then(|| self.digest.clone()),
            is_held: self.holds(object),
            is_open: self.is_open(object),
            stoppage: self.policy.status.is_stopped().then(|| self.stoppage(object)).flatten(),
            lacks_salt,
        }
    }
}
