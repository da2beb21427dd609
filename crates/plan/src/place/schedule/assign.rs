//! The last stage: each selected cluster's share of the replicas.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::filter::{Candidate, LAPSED};
use super::search::Search;
use super::spread::{Axis, Bound};
use super::webster::{self, Claim};
use super::{Mode, Problem, Shares, Strategy};

/// A cluster's part in a division: it keeps `base`, and competes for the rest with its claim.
#[derive(Clone, Copy)]
struct Stake<'a> {
    base: u32,
    claim: Claim<'a>,
    /// Lower levels are filled first.
    level: (bool, usize),
    /// Aggregated uses these before any other cluster.
    favoured: bool,
    /// Then it fills them in this order.
    preference: usize,
}

pub fn assign<'a>(problem: &Problem<'a>, selected: &[Candidate<'a>], mode: Mode) -> Shares<'a> {
    let total = problem.total;
    if !problem.strategy.divides() {
        return selected.iter().map(|candidate| (candidate.name(), total)).collect();
    }
    if total == 0 {
        // The objects stay where they are, or else go where the first replicas would.
        let standing = |it: &Candidate| if it.current && mode != Mode::Fresh { None } else { Some(it.tier) };
        let first = selected.iter().map(standing).min();
        return selected.iter().filter(|it| Some(standing(it)) == first).map(|it| (it.name(), 0)).collect();
    }
    let newly_aggregated = problem.strategy == Strategy::Aggregated && problem.applied_strategy != Strategy::Aggregated;
    if mode == Mode::Fresh || mode == Mode::Adapt && (problem.strategy == Strategy::StaticWeight || newly_aggregated) {
        return spread_out(problem, selected, from_nothing(problem, selected, mode));
    }
    if sum(selected.iter().map(|it| it.held)) > total.into() {
        return shrink(problem, selected, mode);
    }
    let shares = spread_out(problem, selected, selected.iter().map(|it| on_top(problem, it)).collect());
    if mode == Mode::Keep {
        return shares;
    }
    // An edited spread constraint may ask for more groups than the new replicas reach, and then some must move.
    spread_out(problem, selected, selected.iter().map(|it| within(it, share_of(&shares, it), false)).collect())
}

/// Divides a smaller total among the holders, raising no share unless a spread constraint needs it.
pub fn shrink<'a>(problem: &Problem<'a>, holders: &[Candidate<'a>], mode: Mode) -> Shares<'a> {
    let by_weight = problem.strategy == Strategy::StaticWeight;
    let holders: Vec<_> = holders.iter().filter(|it| it.held > 0 || mode != Mode::Keep).cloned().collect();
    spread_out(problem, &holders, holders.iter().map(|it| within(it, it.held, by_weight)).collect())
}

/// The present copies, following the template's count as far as that needs no decision.
pub fn after_failure<'a>(problem: &Problem<'a>) -> Shares<'a> {
    let (present, total) = (&problem.present, problem.total);
    if !problem.applied_strategy.divides() || total == 0 {
        return present.keys().map(|&name| (name, total)).collect();
    }
    if sum(present.values().copied()) <= total.into() {
        return present.clone();
    }
    let weights: Vec<_> = present.iter().map(|(&name, &held)| (name, held.into())).collect();
    let shares = webster::apportion(total, &weights, &problem.spec.resource.uid);
    present.keys().copied().zip(shares).filter(|&(_, share)| share > 0).collect()
}

/// Stakes that disregard the holdings, except those out of reach.
fn from_nothing<'a>(problem: &Problem, selected: &[Candidate<'a>], mode: Mode) -> Vec<Stake<'a>> {
    let total = u64::from(problem.total);
    let running = sum(selected.iter().map(|it| it.held)).max(total);
    let stakes = selected.iter().map(|it| {
        let capacity = it.held.saturating_add(it.room);
        let (weight, max) =
            if problem.strategy.needs_room() { (capacity.into(), capacity) } else { (it.weight, problem.total) };
        // If the total has fallen too, such a cluster keeps its proportion.
        let min =
            if it.is_out_of_reach() { u32::try_from(u64::from(it.held) * total / running).unwrap_or(0) } else { 0 };
        let claim = Claim { name: it.name(), weight, min, max };
        Stake {
            base: 0,
            claim,
            level: (it.is_out_of_reach(), it.tier),
            favoured: it.is_home || mode != Mode::Fresh && it.held > 0,
            preference: it.preference,
        }
    });
    stakes.collect()
}

/// A stake that keeps the holding. Static weights describe the whole share, and room only what is added.
fn on_top<'a>(problem: &Problem, it: &Candidate<'a>) -> Stake<'a> {
    let (base, claim) = if problem.strategy.needs_room() || it.tier == LAPSED {
        (it.held, Claim { name: it.name(), weight: it.room.into(), min: 0, max: it.room })
    } else {
        (0, Claim { name: it.name(), weight: it.weight, min: it.held, max: problem.total })
    };
    Stake { base, claim, level: (it.is_out_of_reach(), it.tier), favoured: it.current, preference: it.preference }
}

/// A stake of at most `limit`.
fn within<'a>(it: &Candidate<'a>, limit: u32, by_weight: bool) -> Stake<'a> {
    let weight = if by_weight && it.tier != LAPSED { it.weight } else { limit.into() };
    let claim = Claim { name: it.name(), weight, min: 0, max: limit };
    Stake { base: 0, claim, level: (false, it.tier), favoured: it.ready, preference: it.preference }
}

/// Divides the total, and if that leaves a `minGroups` unmet, again with one replica reserved where it is needed.
fn spread_out<'a>(problem: &Problem, candidates: &[Candidate<'a>], mut stakes: Vec<Stake<'a>>) -> Shares<'a> {
    let shares = divide(problem, &stakes);
    let mut bounds = Bound::all(problem.placement);
    for bound in &mut bounds {
        (bound.min, bound.max) = (bound.min.min(bound.span(candidates)), usize::MAX);
    }
    if bounds.iter().all(|bound| bound.span(candidates.iter().filter(|it| share_of(&shares, it) > 0)) >= bound.min) {
        return shares;
    }

    let assured = |stake: &Stake| stake.base + stake.claim.min;
    let spare = stakes.iter().fold(problem.total, |spare, stake| spare.saturating_sub(assured(stake)));
    let pinned = stakes.iter().filter(|stake| assured(stake) > 0).count();
    let mut order: Vec<_> = candidates.iter().zip(&mut stakes).collect();
    order.sort_by_key(|(it, stake)| (assured(stake) == 0, Reverse(share_of(&shares, it)), !it.ready));
    let ranked: Vec<_> = order.iter().map(|(it, _)| (*it).clone()).collect();
    bounds.push(Bound { axis: Axis::CLUSTER, min: 0, max: pinned.saturating_add(spare as usize) });
    let search = Search::new(&bounds, &ranked, pinned);
    let reserved = search.clone().essential().or_else(|| search.adding_at_most(spare).essential());
    for position in reserved.into_iter().flatten() {
        if let Some((_, Stake { claim, .. })) = order.get_mut(position) {
            (claim.min, claim.max) = (1, claim.max.max(1));
        }
    }
    divide(problem, &stakes)
}

fn divide<'a>(problem: &Problem, stakes: &[Stake<'a>]) -> Shares<'a> {
    let mut levels: BTreeMap<_, Vec<Stake>> = BTreeMap::new();
    let is_ordered = problem.strategy == Strategy::Aggregated && problem.spec.flotilla.prefer.is_some();
    for stake in stakes {
        levels
            .entry((stake.level, is_ordered.then_some((!stake.favoured, stake.preference))))
            .or_default()
            .push(*stake);
    }
    let mut spare = u64::from(problem.total).saturating_sub(sum(stakes.iter().map(|it| it.base + it.claim.min)));
    let mut shares = Vec::with_capacity(stakes.len());
    for mut level in levels.into_values() {
        let taken = spare.min(sum(level.iter().map(|it| it.claim.max.saturating_sub(it.claim.min))));
        spare -= taken;
        let amount = taken + sum(level.iter().map(|it| it.claim.min));
        if problem.strategy == Strategy::Aggregated {
            close_all_but_fewest(&mut level, amount);
        }
        let claims: Vec<_> = level.iter().map(|stake| stake.claim).collect();
        let dealt = webster::deal(amount.try_into().unwrap_or(problem.total), &claims, &problem.spec.resource.uid);
        shares.extend(level.iter().zip(dealt).map(|(stake, dealt)| (stake.claim.name, stake.base + dealt)));
    }
    shares.into_iter().filter(|(_, share)| *share > 0).collect()
}

/// Leaves open only the fewest claims that can take `amount`.
fn close_all_but_fewest(stakes: &mut [Stake], amount: u64) {
    stakes.sort_by_key(|it| (Reverse((it.claim.min > 0, it.favoured, it.claim.max)), it.claim.name));
    let mut capacity = 0;
    for Stake { claim, .. } in stakes {
        if capacity >= amount {
            claim.max = claim.min;
        }
        capacity += u64::from(claim.max);
    }
}

fn share_of(shares: &Shares, candidate: &Candidate) -> u32 {
    shares.get(candidate.name()).copied().unwrap_or(0)
}

fn sum(counts: impl Iterator<Item = u32>) -> u64 {
    counts.map(u64::from).sum()
}
