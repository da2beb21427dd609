//! The first stage: which clusters may take the object at all.

use std::collections::BTreeMap;

use flotilla_api::binding::ObjectReference;
use flotilla_api::cluster::Cluster;
use flotilla_api::policy::Order;
use flotilla_object::Quantity;

use super::group::Group;
use super::matcher::Matcher;
use super::spread::Bound;
use super::{Attempt, Mode, Problem, Strategy, is_ready};
use crate::render::ordinals;

#[derive(Clone)]
pub struct Candidate<'a> {
    pub cluster: &'a Cluster,
    /// Its overflow tier; [`LAPSED`] if it no longer qualifies.
    pub tier: usize,
    pub current: bool,
    pub held: u32,
    pub ready: bool,
    /// Its static weight.
    pub weight: u64,
    /// Its place by `prefer`. Lower is better, and clusters with equal labels share one.
    pub preference: usize,
    /// A rebalance is to take the workload back there.
    pub is_home: bool,
    /// How many more replicas fit there; 0 until estimated.
    pub room: u32,
}

/// The tier of a cluster that holds replicas but no longer qualifies. It gains none, and is the first to lose them.
pub const LAPSED: usize = usize::MAX;

impl<'a> Candidate<'a> {
    pub fn name(&self) -> &'a str {
        &self.cluster.metadata.name
    }

    /// A present target that is not Ready: what it has may well be running, but more would not arrive.
    pub fn is_out_of_reach(&self) -> bool {
        self.current && !self.ready
    }
}

/// The clusters that pass, in name order. The others are recorded in `attempt`.
pub fn candidates<'a>(problem: &Problem<'a>, group: &Group, mode: Mode, attempt: &mut Attempt) -> Vec<Candidate<'a>> {
    let (bounds, weights) = (Bound::all(problem.placement), static_weights(problem));
    let preference = preferences(problem);
    let mut judged: Vec<_> = problem
        .clusters
        .iter()
        .map(|(name, &cluster)| {
            let held = problem.present.get(name).copied();
            let candidate = Candidate {
                cluster,
                tier: LAPSED,
                current: held.is_some(),
                held: held.unwrap_or(0),
                ready: is_ready(cluster),
                weight: weights.get(name).copied().unwrap_or(0),
                preference: preference(cluster),
                is_home: mode == Mode::Fresh && problem.ledger.homes.contains(*name),
                room: 0,
            };
            (judge(problem, group, &bounds, &candidate, mode), candidate)
        })
        .collect();

    // Weights that name no eligible cluster leave the division even.
    let weighted = judged.iter().any(|(tier, candidate)| tier.is_ok() && candidate.weight > 0);
    for (tier, candidate) in judged.iter_mut().filter(|(tier, candidate)| tier.is_ok() && candidate.weight == 0) {
        if weighted {
            *tier = Err("given no weight by staticWeightList".to_owned());
        } else {
            candidate.weight = 1;
        }
    }

    let keeps_holdings = mode == Mode::Keep && problem.strategy.divides();
    let passed = judged.into_iter().filter_map(|(tier, candidate)| match tier {
        Ok(tier) => Some(Candidate { tier, ..candidate }),
        Err(reason) => {
            attempt.reject(candidate.name(), reason);
            (keeps_holdings && candidate.held > 0 && !problem.is_evicting(candidate.name())).then_some(candidate)
        }
    });
    passed.collect()
}

/// The candidate's tier, or why it is unfit.
fn judge(
    problem: &Problem,
    group: &Group,
    bounds: &[Bound],
    candidate: &Candidate,
    mode: Mode,
) -> Result<usize, String> {
    let cluster = candidate.cluster;
    if let Some(tenant) = problem.ledger.fence.bars(cluster) {
        return Err(format!("not allowed by the Tenant {tenant}"));
    }
    let tier = group.tier(cluster)?;
    if cluster.metadata.is_terminating() {
        return Err("being deleted".to_owned());
    }
    if problem.is_evicting(candidate.name()) {
        return Err("being evicted from".to_owned());
    }
    if let Some(bound) = bounds.iter().find(|bound| bound.axis.groups(cluster).is_empty()) {
        return Err(format!("no {} to spread by", bound.axis));
    }
    // Workloads that have come to share a cluster, as by a change of label, are parted only by a rebalance.
    let is_free_to_move = !candidate.current || mode == Mode::Fresh && candidate.ready;
    if let Some(rival) = problem.ledger.rival_on(candidate.name()).filter(|_| is_free_to_move) {
        return Err(format!("has {rival} of the same anti-affinity group"));
    }
    // Eviction, not scheduling, takes a workload off a tainted cluster; and a gap in discovery removes nothing.
    if candidate.current {
        return Ok(tier);
    }
    if let Some(taint) = cluster.spec.taints.iter().find(|taint| taint.repels(&problem.placement.cluster_tolerations)) {
        return Err(format!("taint {taint} is not tolerated"));
    }
    let resource = &problem.spec.resource;
    if !serves(cluster, resource) {
        return Err(format!("{} {} is not served", resource.api_version, resource.kind));
    }
    if ordinals::are_distinct(problem.spec) && !ordinals::are_supported(cluster) {
        return Err(format!("too old for distinctOrdinals, which need Kubernetes 1.{}", ordinals::FIRST_MINOR));
    }
    if let Some(companion) = problem.ledger.companion_missing_from(candidate.name(), problem) {
        return Err(format!("lacks {companion} of the same affinity group"));
    }
    Ok(tier)
}

fn serves(cluster: &Cluster, resource: &ObjectReference) -> bool {
    let apis = cluster.status.api_enablements.iter().filter(|api| api.group_version == resource.api_version);
    apis.flat_map(|api| &api.resources).any(|served| served.kind == resource.kind)
}

fn preferences<'a>(problem: &'a Problem) -> impl Fn(&Cluster) -> usize + 'a {
    let prefer = problem.spec.flotilla.prefer.as_ref();
    let cost = move |cluster: &Cluster| {
        let amount = cluster.metadata.label(&prefer?.label)?.parse::<Quantity>().ok()?.nanos();
        Some(if prefer?.order == Order::Lowest { amount } else { amount.saturating_neg() })
    };
    let mut costs = Vec::from_iter(problem.clusters.values().filter_map(|cluster| cost(cluster)));
    costs.sort_unstable();
    move |cluster| cost(cluster).map_or(costs.len(), |own| costs.partition_point(|other| *other < own))
}

/// For each cluster that a rule matches, the largest weight among those that do.
fn static_weights<'a>(problem: &Problem<'a>) -> BTreeMap<&'a str, u64> {
    let scheduling = problem.placement.replica_scheduling.iter().filter(|_| problem.strategy == Strategy::StaticWeight);
    let mut weights = BTreeMap::new();
    for rule in scheduling.flat_map(|it| &it.weight_preference).flat_map(|it| &it.static_weight_list) {
        // There may be a rule for every cluster, so one that gives names looks at no other cluster.
        let (names, target) = (&rule.target_cluster.cluster_names, Matcher::new(&rule.target_cluster));
        let named = names.iter().filter_map(|name| problem.clusters.get_key_value(name.as_str()));
        let unnamed = names.is_empty().then(|| problem.clusters.iter()).into_iter().flatten();
        for (&name, _) in named.chain(unnamed).filter(|(_, cluster)| target.matches(cluster)) {
            let weight = weights.entry(name).or_default();
            *weight = rule.weight.try_into().unwrap_or(0).max(*weight);
        }
    }
    weights
}
