//! Moves replicas that a member cannot schedule to clusters that have room for them.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::binding::{Binding, TargetCluster};
use flotilla_api::cluster::Cluster;
use flotilla_api::keys::annotation;
use flotilla_object::Time;

use super::{Decision, Outcome, Request, schedule};

/// For this long, no replica is moved back to a cluster that replicas were moved from.
const SHUNNED_SECONDS: i64 = 3600;

/// One cluster's replicas that have waited too long for a node.
#[derive(Clone, Debug, PartialEq)]
pub struct Stranded {
    pub cluster: String,
    pub replicas: i32,
    /// The replicas that are ready there. The share never falls below them.
    pub ready: i32,
}

/// The placement with stranded replicas moved, or `None` if none can be. It relieves one cluster at a time.
pub fn relieve(
    request: &Request,
    clusters: &[&Cluster],
    room: &dyn Fn(&Cluster) -> i32,
    stranded: &[Stranded],
    shunned: &BTreeSet<String>,
) -> Option<Decision> {
    let is_closed = |name: &String| shunned.contains(name) || stranded.iter().any(|it| it.cluster == *name);
    let room = |cluster: &Cluster| if is_closed(&cluster.metadata.name) { 0 } else { room(cluster) };
    stranded.iter().find_map(|from| {
        let movable = from.replicas.min(share(&request.spec.clusters, &from.cluster).saturating_sub(from.ready));
        // If there is room for only some, the next pass moves more.
        let mut amounts = std::iter::successors(Some(movable), |amount| Some(amount / 2)).take_while(|it| *it > 0);
        amounts.find_map(|amount| {
            let mut spec = request.spec.clone();
            spec.clusters.iter_mut().find(|target| target.name == from.cluster)?.replicas -= amount;
            let decision = schedule(&Request { spec: &spec, ..*request }, clusters, &room);
            let is_respected = |kept: &TargetCluster| match share(&decision.clusters, &kept.name) {
                given if is_closed(&kept.name) => given == kept.replicas,
                given => given >= kept.replicas,
            };
            (matches!(decision.outcome, Outcome::Placed { .. }) && spec.clusters.iter().all(is_respected))
                .then_some(decision)
        })
    })
}

/// The clusters that the binding's replicas were moved from lately.
pub fn shunned(binding: &Binding, now: Time) -> BTreeSet<String> {
    departures(binding, now).into_keys().collect()
}

/// Notes on the binding which clusters lose replicas to `relieved`, and returns them with how many.
pub fn record_relief(binding: &mut Binding, relieved: &[TargetCluster], now: Time) -> Vec<TargetCluster> {
    let loss = |it: &TargetCluster| TargetCluster::new(&it.name, it.replicas.saturating_sub(share(relieved, &it.name)));
    let losses: Vec<_> = binding.spec.clusters.iter().map(loss).filter(|loss| loss.replicas > 0).collect();
    let mut departures = departures(binding, now);
    departures.extend(losses.iter().map(|loss| (loss.name.clone(), now)));
    if let Ok(text) = serde_json::to_string(&departures) {
        binding.metadata.annotations.insert(annotation::DESCHEDULED.into(), text);
    }
    losses
}

fn departures(binding: &Binding, now: Time) -> BTreeMap<String, Time> {
    let text = binding.metadata.annotation(annotation::DESCHEDULED).unwrap_or_default();
    let mut departures: BTreeMap<String, Time> = serde_json::from_str(text).unwrap_or_default();
    departures.retain(|_, left| now.seconds_since(*left) < SHUNNED_SECONDS);
    departures
}

fn share(targets: &[TargetCluster], cluster: &str) -> i32 {
    targets.iter().find(|target| target.name == cluster).map_or(0, |target| target.replicas)
}
