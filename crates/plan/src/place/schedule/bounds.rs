//! After the division: brings every share between the floor and the ceiling of `perCluster`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::filter::{Candidate, LAPSED};
use super::search::Search;
use super::spread::{Axis, Bound};
use super::webster::{self, Claim};
use super::{Obstacle, Problem, Shares, Strategy, count};

impl Problem<'_> {
    fn is_bounded(&self) -> bool {
        let has_bounds = self.spec.flotilla.per_cluster != Default::default() || !self.ledger.caps.is_empty();
        has_bounds && self.strategy.divides() && self.total > 0
    }

    /// With fewer replicas than the floor, one cluster has them all.
    fn floor(&self) -> u32 {
        self.spec.flotilla.per_cluster.min_replicas.map_or(0, count).min(self.total)
    }

    pub(super) fn ceiling(&self, cluster: &str) -> u32 {
        let limits = [self.spec.flotilla.per_cluster.max_replicas, self.ledger.caps.get(cluster).copied()];
        limits.into_iter().flatten().map(count).fold(u32::MAX, u32::min)
    }
}

pub fn admit(problem: &Problem, shares: &Shares) -> bool {
    let is_within = |(name, share): (&&str, &u32)| (problem.floor()..=problem.ceiling(name)).contains(share);
    !problem.is_bounded() || shares.iter().all(is_within)
}

/// The division nearest to `shares` that keeps to the bounds. `selected` are the clusters that it may use, best first.
pub fn fit<'a>(problem: &Problem<'a>, selected: &[Candidate<'a>], shares: Shares<'a>) -> Result<Shares<'a>, Obstacle> {
    if !problem.is_bounded() {
        return Ok(shares);
    }
    let share = |it: &Candidate| shares.get(it.name()).copied().unwrap_or(0);
    let limits = BTreeMap::from_iter(selected.iter().map(|it| (it.name(), limit(problem, it))));
    let limit = |it: &Candidate| limits.get(it.name()).copied().unwrap_or(0);
    let (total, floor) = (problem.total, problem.floor());
    let mut usable = Vec::from_iter(selected.iter().filter(|it| limit(it) >= floor.max(1)).cloned());
    usable.sort_by_key(|it| Reverse(share(it)));

    // A division by weight is for all clusters of the first tier, and an aggregated one for as few as will do.
    let first_tier = usable.iter().map(|it| it.tier).min();
    let is_meant = |it: &&Candidate| {
        share(it) > 0 || problem.strategy != Strategy::Aggregated && it.ready && Some(it.tier) == first_tier
    };
    let most = total.checked_div(floor).map_or(usize::MAX, |most| most as usize).min(usable.len());
    let enough =
        (1..=most).find(|&n| usable.iter().take(n).map(|it| u64::from(limit(it))).sum::<u64>() >= total.into());
    let wanted = usable.iter().filter(is_meant).count().max(enough.unwrap_or(most)).min(most);
    let search = |mut bounds: Vec<Bound>| {
        bounds.push(Bound { axis: Axis::CLUSTER, min: 0, max: wanted });
        Search::new(&bounds, &usable, 0).holding(total, limit).best().filter(|chosen| !chosen.is_empty())
    };
    // The floor goes before a `minGroups` that the replicas are too few for.
    let chosen = search(Bound::all(problem.placement)).or_else(|| search(Vec::new()));
    let chosen = chosen.ok_or(Obstacle::Bounds { replicas: total })?;

    let claim = |it: &Candidate<'a>| {
        let weight = if problem.strategy.needs_room() { limit(it).into() } else { it.weight };
        Claim { name: it.name(), weight, min: share(it).clamp(floor, limit(it)), max: limit(it) }
    };
    let claims = chosen.into_iter().filter_map(|index| usable.get(index)).map(|it| (it.tier, claim(it)));
    Ok(settle(problem, claims.collect()).into_iter().filter(|(_, share)| *share > 0).collect())
}

/// The most that a cluster can have.
fn limit(problem: &Problem, it: &Candidate) -> u32 {
    let capacity = match problem.strategy.needs_room() {
        _ if it.tier == LAPSED || it.is_out_of_reach() => it.held,
        true => it.held.saturating_add(count((problem.room)(it.cluster))),
        false => problem.total,
    };
    capacity.min(problem.ceiling(it.name()))
}

/// Each claim, which comes with its tier, starts at its `min`. What that makes too many or too few is evened out.
fn settle<'a>(problem: &Problem, claims: Vec<(usize, Claim<'a>)>) -> Shares<'a> {
    let deal = |amount: u64, claims: &[Claim<'a>]| {
        let dealt = webster::deal(amount.try_into().unwrap_or(problem.total), claims, &problem.spec.resource.uid);
        Vec::from_iter(claims.iter().map(|claim| claim.name).zip(dealt))
    };
    let started = claims.iter().map(|(_, claim)| u64::from(claim.min)).sum();
    let Some(mut spare) = u64::from(problem.total).checked_sub(started) else {
        let lowered =
            |(_, it): &(_, Claim<'a>)| Claim { weight: it.min.into(), min: problem.floor(), max: it.min, ..*it };
        return deal(problem.total.into(), &Vec::from_iter(claims.iter().map(lowered))).into_iter().collect();
    };
    let mut levels = BTreeMap::<_, Vec<Claim>>::new();
    for (position, (tier, claim)) in claims.into_iter().enumerate() {
        levels.entry((tier, (problem.strategy == Strategy::Aggregated).then_some(position))).or_default().push(claim);
    }
    let fill = |level: Vec<Claim<'a>>| {
        let taken = spare.min(level.iter().map(|it| u64::from(it.max - it.min)).sum());
        spare -= taken;
        deal(taken + level.iter().map(|it| u64::from(it.min)).sum::<u64>(), &level)
    };
    levels.into_values().flat_map(fill).collect()
}
