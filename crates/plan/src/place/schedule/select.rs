//! The middle stages: estimating room where it matters, and choosing among the eligible clusters.

use std::cmp::Reverse;

use super::filter::{Candidate, LAPSED};
use super::search::Search;
use super::spread::{self, Bound};
use super::{Attempt, Mode, Obstacle, Problem, Strategy, count};

/// The best set of candidates that meets the spread constraints and can hold the replicas, best first.
pub fn select<'a>(
    problem: &Problem<'a>,
    mut candidates: Vec<Candidate<'a>>,
    mode: Mode,
    attempt: &mut Attempt,
) -> Result<Vec<Candidate<'a>>, Obstacle> {
    attempt.eligible = candidates.iter().filter(|it| it.tier != LAPSED).map(|it| it.name().to_owned()).collect();
    if attempt.eligible.is_empty() {
        return Err(Obstacle::NoEligibleCluster);
    }
    let bounds = Bound::all(problem.placement);
    let divides = problem.strategy.divides() && problem.total > 0;
    // While the total rises no share may fall, so every holder is in the set.
    let is_pinned = |candidate: &Candidate| divides && mode == Mode::Keep && candidate.held > 0;

    // A first choice without regard to room tells a spread that can never be met from a lack of capacity.
    rank(&mut candidates, mode);
    let pinned = candidates.iter().filter(|candidate| is_pinned(candidate)).count();
    let static_capacity = |candidate: &Candidate| if candidate.tier == LAPSED { candidate.held } else { problem.total };
    let need = if divides { problem.total } else { 0 };
    let Some(mut chosen) = Search::new(&bounds, &candidates, pinned).holding(need, static_capacity).best() else {
        return Err(Obstacle::Spread(spread::explain(&bounds, &candidates, pinned)));
    };

    if problem.needs_whole_set {
        return with_whole_set(problem, &bounds, candidates, mode, attempt);
    }
    let bound_by_room = divides && problem.strategy.needs_room();
    let unmoved = mode != Mode::Fresh
        && chosen.len() == problem.present.len()
        && chosen.iter().all(|&index| candidates.get(index).is_some_and(|candidate| candidate.current));
    // Room decides between new clusters for a duplicate, but never takes one from where it runs.
    let has_choice = problem.strategy == Strategy::Duplicated && chosen.len() < candidates.len() && !unmoved;
    if bound_by_room || has_choice {
        let estimates = candidates.iter_mut().filter(|candidate| candidate.tier != LAPSED).map(|candidate| {
            candidate.room = count((problem.room)(candidate.cluster));
            // However cheap a cluster is, one that has room for the copy goes first.
            if has_choice && problem.spec.flotilla.prefer.is_some() && capacity(candidate) < problem.total {
                candidate.preference += problem.clusters.len() + 1;
            }
            (candidate.name().to_owned(), candidate.room)
        });
        attempt.room = estimates.collect();
    }
    if bound_by_room {
        candidates.retain(|candidate| capacity(candidate) > 0);
        rank(&mut candidates, mode);
        let search =
            Search::new(&bounds, &candidates, pinned).holding(need, |it| capacity(it).min(problem.ceiling(it.name())));
        let held = candidates.iter().take(pinned).fold(0, |sum: u32, candidate| sum.saturating_add(candidate.held));
        // A cluster that no replica would reach needs no room.
        let relaxed = search.clone().adding_at_most(need.saturating_sub(held));
        chosen = search.best().or_else(|| relaxed.best()).ok_or_else(|| {
            let ceilings = attempt.eligible.iter().map(|name| u64::from(problem.ceiling(name))).sum::<u64>();
            if ceilings < need.into() {
                Obstacle::Bounds { replicas: need }
            } else {
                Obstacle::NoRoom { replicas: need }
            }
        })?;
    } else if has_choice {
        let mut by_room = candidates.clone();
        rank(&mut by_room, mode);
        if let Some(better) = Search::new(&bounds, &by_room, 0).best() {
            (candidates, chosen) = (by_room, better);
        }
    }
    Ok(chosen.into_iter().filter_map(|index| candidates.get(index).cloned()).collect())
}

/// The present clusters if they will do, and otherwise the best of them and of those with room for every component.
fn with_whole_set<'a>(
    problem: &Problem<'a>,
    bounds: &[Bound],
    mut candidates: Vec<Candidate<'a>>,
    mode: Mode,
    attempt: &mut Attempt,
) -> Result<Vec<Candidate<'a>>, Obstacle> {
    let best = |among: &[Candidate<'a>]| -> Option<Vec<Candidate<'a>>> {
        let chosen = Search::new(bounds, among, 0).best().filter(|chosen| !chosen.is_empty())?;
        Some(chosen.into_iter().filter_map(|index| among.get(index).cloned()).collect())
    };
    let current: Vec<_> = candidates.iter().filter(|it| it.current && mode == Mode::Keep).cloned().collect();
    if let Some(unmoved) = best(&current) {
        return Ok(unmoved);
    }
    for candidate in &mut candidates {
        // Where it runs, its own pods have taken the room of one set.
        candidate.room = count((problem.room)(candidate.cluster)).saturating_add(candidate.current.into());
        attempt.room.insert(candidate.name().to_owned(), candidate.room - u32::from(candidate.current));
    }
    candidates.retain(|candidate| candidate.room > 0);
    rank(&mut candidates, mode);
    best(&candidates).ok_or(Obstacle::NoRoomForSet)
}

fn capacity(candidate: &Candidate) -> u32 {
    candidate.held.saturating_add(candidate.room)
}

/// Sorts best first. Outside a rebalance the holders of replicas lead, which makes the pinned ones a prefix.
fn rank(candidates: &mut [Candidate], mode: Mode) {
    candidates.sort_by_key(|it| {
        let stays = it.current && (mode != Mode::Fresh || !it.ready);
        let place = (!(stays && it.held > 0), !stays, !it.ready, it.tier, it.preference);
        let holding = if stays { it.held } else { 0 };
        (place, Reverse((it.weight, it.is_home, holding, capacity(it), it.current)), it.name())
    });
}
