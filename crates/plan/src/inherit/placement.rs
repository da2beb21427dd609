//! A binding keeps the clusters and shares that Karmada chose, where we would choose others.
//!
//! That ends when its template, placement or clusters are edited, a rebalance is asked for, one of its clusters
//! leaves, or an eviction falls due after the takeover.

use std::{cell::LazyCell, collections::BTreeSet};

use flotilla_api::{
    binding::{Binding, TargetCluster},
    keys::annotation,
};
use flotilla_object::{Time, digest};

use crate::place::{
    failover::{self, Situation},
    schedule::Decision,
};

pub struct Kept {
    /// What we would choose.
    pub instead: Vec<TargetCluster>,
    pub wake: Option<Time>,
}

pub fn is_kept(binding: &Binding) -> bool {
    binding.metadata.annotation(annotation::INHERITED).is_some()
}

pub(super) fn mark(binding: &mut Binding, now: Time) {
    let mark = format!("{}@{}", basis(binding), now.unix());
    binding.metadata.annotations.insert(annotation::INHERITED.into(), mark);
}

/// Drops a mark whose binding has changed.
pub fn expire(binding: &mut Binding) {
    if since(binding).is_none() {
        binding.metadata.annotations.remove(annotation::INHERITED);
    }
}

/// `None`, with the mark dropped, if the binding is to be scheduled like any other.
pub fn keep(binding: &mut Binding, situation: &Situation, schedule: &dyn Fn(&Binding) -> Decision) -> Option<Kept> {
    let since = since(binding)?;
    let try_out = |situation: &Situation| {
        let mut trial = binding.clone();
        let placed = failover::place(&mut trial, situation, schedule, true);
        (evicted(&trial), placed)
    };
    let (evictions, placed) = try_out(situation);
    let under_way = evicted(binding);
    let ignored = LazyCell::new(|| {
        let mut clusters = Vec::from_iter(situation.clusters.iter().copied().cloned());
        clusters.iter_mut().for_each(|it| it.spec.taints.retain(|taint| taint.time_added <= Some(since)));
        try_out(&Situation { clusters: &Vec::from_iter(&clusters), now: since, ..*situation }).0
    });
    let is_new = |name: &String| !under_way.contains(name) && !ignored.contains(name);
    let has_left = |target: &TargetCluster| {
        situation.clusters.iter().all(|it| it.metadata.name != target.name || it.metadata.is_terminating())
    };
    let shares =
        |targets: &[TargetCluster]| BTreeSet::from_iter(targets.iter().map(|it| (it.name.clone(), it.replicas)));
    let agrees = evictions == under_way && shares(&placed.decision.clusters) == shares(&binding.spec.clusters);
    if agrees || evictions.iter().any(is_new) || binding.spec.clusters.iter().any(has_left) {
        binding.metadata.annotations.remove(annotation::INHERITED);
        return None;
    }
    Some(Kept { instead: placed.decision.clusters, wake: placed.wake })
}

fn evicted(binding: &Binding) -> BTreeSet<String> {
    binding.spec.graceful_eviction_tasks.iter().map(|task| task.from_cluster.clone()).collect()
}

/// The time of the takeover, if the mark holds.
fn since(binding: &Binding) -> Option<Time> {
    let (marked, time) = binding.metadata.annotation(annotation::INHERITED)?.split_once('@')?;
    time.parse().ok().filter(|_| marked == basis(binding)).map(Time::from_unix)
}

fn basis(Binding { metadata, spec, .. }: &Binding) -> String {
    let template = metadata.annotation(annotation::TEMPLATE_DIGEST);
    digest(&(template, &spec.placement, &spec.scheduler_name, &spec.clusters, spec.reschedule_triggered_at))
}
