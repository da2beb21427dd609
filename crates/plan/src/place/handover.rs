//! Add before removing: what a cluster keeps while its copy, or some of its replicas, move to others.
//!
//! A Work that is created or grows while another is to shrink or go is marked as taking over. The others give way only
//! as its replicas become ready, however long that takes. All of this is read from the Works, so a restart changes none.

mod evidence;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::{
    binding::Binding,
    keys::{annotation, condition},
    names,
    work::Work,
};
use flotilla_object::Conditions;

pub use self::evidence::{given, has_copy, is_reported};
use crate::{
    apply::{drift, removal},
    claim::bind,
    place::failover::{self, Situation},
    report::verdict::{self, Delivery, Target},
};

/// What one target is given now.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Share {
    /// `None` unless replicas are divided.
    pub replicas: Option<i32>,
    pub takes_over: bool,
    /// Some of its replicas have moved away, and their pods may not have gone yet.
    pub gives_up: bool,
}

/// Why a cluster has more than the binding calls for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stay {
    Replacement,
    /// It keeps this many replicas.
    Replicas(i32),
    Suspended,
    Observed,
    /// Its eviction gains no cluster, and waits for this one to be in reach or the others to be healthy.
    Eviction,
    /// The removal is decided when the cluster is back.
    Absent,
    LeftBehind,
}

impl Stay {
    /// Whether it is a move that has yet to be made.
    pub fn is_move(self) -> bool {
        matches!(self, Self::Replacement | Self::Replicas(_) | Self::Suspended)
    }
}

pub struct Handover<'a> {
    binding: &'a Binding,
    works: BTreeMap<&'a str, &'a Work>,
    ready: BTreeSet<&'a str>,
    /// The targets, with the binding's shares if it is divided.
    wanted: BTreeMap<&'a str, Option<i32>>,
    takers: BTreeSet<&'a str>,
    /// By cluster, the replicas that stay beyond its share.
    held: BTreeMap<&'a str, i32>,
}

impl<'a> Handover<'a> {
    pub fn of(binding: &'a Binding, situation: &Situation<'a>) -> Self {
        let (spec, divides) = (&binding.spec, bind::is_divided(&binding.spec));
        let mut wanted: BTreeMap<_, _> = bind::targets(binding).into_iter().map(|name| (name, None)).collect();
        wanted.extend(spec.clusters.iter().map(|target| (&*target.name, divides.then_some(target.replicas))));
        let is_purged = |name: &str| {
            spec.graceful_eviction_tasks.iter().any(|it| it.from_cluster == name && failover::is_direct(it))
        };
        let live =
            situation.works.iter().filter(|work| !work.metadata.is_terminating() && !removal::is_left_behind(work));
        let live = live.filter(|work| !drift::is_observed(work) || has_copy(work));
        let works = live.filter_map(|work| Some((names::cluster_of(&work.metadata.namespace)?, work)));
        let ready = situation.clusters.iter().filter(|it| it.status.conditions.is_true(condition::READY));
        let (works, ready) = (works.filter(|(name, _)| !is_purged(name)).collect(), ready.map(|it| &*it.metadata.name));
        let (takers, held) = Default::default();
        let mut this = Self { binding, works, ready: ready.collect(), wanted, takers, held };
        if this.works.keys().any(|name| this.surplus(name) > 0 || !this.wanted.contains_key(name)) {
            this.takers = this.wanted.keys().copied().filter(|name| this.grows(name)).collect();
            this.held = this.hold();
        }
        this
    }

    pub fn share(&self, cluster: &str) -> Share {
        let wanted = self.wanted.get(cluster).copied().flatten();
        let replicas = wanted.map(|wanted| wanted.saturating_add(self.held.get(cluster).copied().unwrap_or(0)));
        let gives_up = self.works.get(cluster).is_some_and(|work| {
            let shrinks = !self.takers.is_empty() && replicas.is_some() && replicas < given(work);
            shrinks || (work.metadata.annotation(annotation::GIVING_UP).is_some() && !evidence::has_shrunk(work))
        });
        Share { replicas, takes_over: self.takers.contains(cluster), gives_up }
    }

    /// The targets that keep more than their share.
    pub fn holding(&self) -> impl Iterator<Item = (&'a str, Stay)> {
        let holders = self.held.keys().filter(|name| self.wanted.contains_key(*name));
        holders.filter_map(|name| Some((*name, Stay::Replicas(self.share(name).replicas?))))
    }

    /// Why the copy on a cluster that is no longer a target must stay; `None` if it may go.
    pub fn stay(&self, cluster: &str, targets: &[Target]) -> Option<Stay> {
        let (leaving, is_ready) = (self.works.get(cluster)?, self.ready.contains(cluster));
        if is_reported(leaving) && !has_copy(leaving) {
            return None;
        }
        // Without targets there is nothing to wait for: the scheduler never empties a placement, so a user did.
        if !targets.is_empty() && self.is_needed(cluster, leaving, targets) {
            return Some(Stay::Replacement);
        }
        // A Work that is still on its way must not start a copy on its member's return.
        (!is_ready && has_copy(leaving)).then_some(Stay::Absent)
    }

    fn is_needed(&self, cluster: &str, leaving: &Work, targets: &[Target]) -> bool {
        let is_awaited = targets
            .iter()
            .any(|target| matches!(target.delivery(), Delivery::Pending | Delivery::Paused(_) | Delivery::Observed))
            || !targets.iter().any(|target| target.work.is_some_and(has_copy))
            || (self.ready.contains(cluster) && !is_reported(leaving));
        if bind::is_divided(&self.binding.spec) {
            return is_awaited || self.held.contains_key(cluster);
        }
        // The shares of a workload that is no longer divided are replaced only when the whole count runs elsewhere.
        let is_share = |work: &Work| work.metadata.annotation(annotation::SHARE).is_some();
        let unreported = given(leaving).filter(|_| is_share(leaving) && !is_reported(leaving));
        let serving = unreported.unwrap_or_else(|| evidence::serving(leaving));
        let enough = if is_share(leaving) { self.binding.spec.replicas.max(serving) } else { serving };
        let falls_short = |name: &&str| {
            self.witness(name).is_none_or(|work| !verdict::is_healthy(work) && evidence::serving(work) < serving)
        };
        // A cluster that was added in an earlier step takes over too, if nothing else serves as much.
        let others = Vec::from_iter(targets.iter().filter(|target| target.ready).filter_map(|target| target.work));
        let is_best = !others.iter().any(|work| verdict::is_healthy(work) && !is_share(work))
            && others.iter().map(|work| i64::from(evidence::serving(work))).sum::<i64>() < enough.into();
        is_awaited || (serving > 0 && (self.takers.iter().any(falls_short) || is_best))
    }

    /// The replicas that a cluster has been given beyond the binding's share.
    fn surplus(&self, cluster: &str) -> i32 {
        let wanted = self.wanted.get(cluster).copied().unwrap_or(Some(0));
        let both = self.works.get(cluster).and_then(|work| given(work)).zip(wanted);
        both.map_or(0, |(given, wanted)| given.saturating_sub(wanted))
    }

    fn grows(&self, cluster: &str) -> bool {
        let is_divided = self.wanted.get(cluster).is_some_and(Option::is_some);
        self.works.get(cluster).is_none_or(|work| {
            let is_marked = |key| work.metadata.annotation(key).is_some();
            // A copy that was whole until now may be in any state.
            is_marked(annotation::TAKING_OVER)
                || self.surplus(cluster) < 0
                || (is_divided && !is_marked(annotation::SHARE))
        })
    }

    /// Covers the replicas that the takers lack with ready ones that are to go.
    fn hold(&self) -> BTreeMap<&'a str, i32> {
        let share = |name: &str| self.wanted.get(name).copied().flatten().unwrap_or(0);
        let lack = |name: &&str| share(name).saturating_sub(self.witness(name).map_or(0, evidence::ready)).max(0);
        let lacking = self.takers.iter().map(lack).fold(self.unplaced(), i32::saturating_add);
        let mut givers: Vec<&str> = self.works.keys().copied().filter(|name| self.surplus(name) > 0).collect();
        // A copy that leaves stays whole until it goes, so it covers first.
        givers.sort_by_key(|name| self.wanted.contains_key(name));

        let (mut uncovered, mut held) = (lacking, BTreeMap::new());
        for name in givers {
            let kept = match self.witness(name) {
                Some(work) => {
                    let kept = evidence::worth_keeping(work).saturating_sub(share(name)).clamp(0, uncovered);
                    uncovered -= kept.min(evidence::ready(work).saturating_sub(share(name)).max(0));
                    kept
                }
                // Its replicas may well be ready, but nobody else may rely on that.
                None => self.surplus(name).min(lacking),
            };
            held.extend((kept > 0).then_some((name, kept)));
        }
        held
    }

    /// The replicas whose cluster has left the fleet, and that have found no other. Another scheduler may mean to
    /// place fewer than there are.
    fn unplaced(&self) -> i32 {
        let Binding { spec, .. } = self.binding;
        let is_ours = bind::is_ours_to_schedule(self.binding) || bind::is_released(self.binding);
        let placed = spec.clusters.iter().map(|target| target.replicas).fold(0, i32::saturating_add);
        if is_ours && bind::is_divided(spec) { spec.replicas.saturating_sub(placed).max(0) } else { 0 }
    }

    /// The cluster's Work, if its report can be believed now.
    fn witness(&self, cluster: &str) -> Option<&'a Work> {
        self.works.get(cluster).copied().filter(|work| self.ready.contains(cluster) && evidence::is_current(work))
    }
}
