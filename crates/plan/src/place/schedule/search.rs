//! The search for a set of clusters that meets several spread bounds at once and has enough capacity.
//!
//! That contains set cover, so the search is a branch and bound with a fixed budget. Taking clusters in order of
//! preference nearly always works, and is tried first.

mod tally;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use self::tally::Tally;
use super::filter::Candidate;
use super::spread::Bound;

/// How many candidates one search may look at, summed over all its steps.
const BUDGET: usize = 200_000;

/// Candidates are known by position, the most preferred first.
#[derive(Clone)]
pub struct Search<'a> {
    candidates: &'a [Candidate<'a>],
    pinned: usize,
    tallies: Vec<Tally>,
    capacities: Vec<u64>,
    need: u64,
    /// The capacity of the set so far.
    have: u64,
    budget: usize,
}

impl<'a> Search<'a> {
    /// The first `pinned` candidates are in the set, even if they exceed a maximum.
    pub fn new(bounds: &[Bound], candidates: &'a [Candidate<'a>], pinned: usize) -> Self {
        let tallies = bounds.iter().map(|bound| Tally::new(bound, candidates)).collect();
        let capacities = vec![0; candidates.len()];
        let mut search = Self { candidates, pinned, tallies, capacities, need: 0, have: 0, budget: BUDGET };
        (0..pinned).for_each(|candidate| search.shift(candidate, true));
        search
    }

    /// Asks that the set's capacities add up to `need`.
    pub fn holding(self, need: u32, capacity: impl Fn(&Candidate) -> u32) -> Self {
        let capacities: Vec<u64> = self.candidates.iter().map(|candidate| capacity(candidate).into()).collect();
        Self { need: need.into(), have: capacities.iter().take(self.pinned).sum(), capacities, ..self }
    }

    /// Lowers each minimum to what `clusters` more clusters could reach.
    pub fn adding_at_most(mut self, clusters: u32) -> Self {
        for tally in &mut self.tallies {
            tally.min = tally.min.min(tally.spanned().saturating_add(clusters as usize));
        }
        self
    }

    /// The set that has the first candidate if any set does, then the second if any such set does, and so on.
    /// When the budget runs out it is the best found by then. Nothing can be added to it either way.
    pub fn best(mut self) -> Option<Vec<usize>> {
        let open: Vec<_> = (self.pinned..self.candidates.len()).collect();
        let mut best = match self.fill(&open, false) {
            Some(first_come) => return Some((0..self.pinned).chain(first_come).collect()),
            None => self.complete(&open)?,
        };
        for (position, &candidate) in open.iter().enumerate() {
            if !self.admits(candidate) {
                continue;
            }
            self.shift(candidate, true);
            if !best.contains(&candidate) {
                let Some(mut rest) = self.complete(&open[position + 1..]) else {
                    self.shift(candidate, false);
                    continue;
                };
                rest.extend(best.range(..candidate).chain([&candidate]));
                best = rest;
            }
        }
        Some((0..self.pinned).chain(best).collect())
    }

    /// The best set, less the pinned candidates and those that the minimums can do without.
    pub fn essential(mut self) -> Option<Vec<usize>> {
        let mut set = self.clone().best()?.split_off(self.pinned);
        set.iter().for_each(|&candidate| self.shift(candidate, true));
        set.reverse();
        set.retain(|&candidate| {
            self.shift(candidate, false);
            let needed = !self.is_met();
            if needed {
                self.shift(candidate, true);
            }
            needed
        });
        Some(set)
    }

    fn shift(&mut self, candidate: usize, adding: bool) {
        self.tallies.iter_mut().for_each(|tally| tally.shift(candidate, adding));
        let capacity = self.capacities[candidate];
        self.have = if adding { self.have + capacity } else { self.have - capacity };
    }

    fn admits(&self, candidate: usize) -> bool {
        self.tallies.iter().all(|tally| tally.headroom() > 0 || tally.opens(candidate).is_none())
    }

    fn is_met(&self) -> bool {
        self.have >= self.need && self.tallies.iter().all(|tally| tally.deficit() == 0)
    }

    /// How much nearer to the minimums the candidate would bring the set.
    fn gain(&self, candidate: usize) -> usize {
        self.tallies.iter().map(|tally| tally.brings(candidate).count().min(tally.deficit())).sum()
    }

    /// Takes from `open`, in order, whatever the maximums admit, and returns that if it meets every demand.
    fn fill(&mut self, open: &[usize], gainful_first: bool) -> Option<BTreeSet<usize>> {
        let (mut taken, mut is_taken) = (Vec::new(), vec![false; open.len()]);
        for choosy in [true, false].into_iter().filter(|&choosy| gainful_first || !choosy) {
            for (&candidate, is_taken) in open.iter().zip(&mut is_taken) {
                if !*is_taken && self.admits(candidate) && (!choosy || self.gain(candidate) > 0) {
                    self.shift(candidate, true);
                    taken.push(candidate);
                    *is_taken = true;
                }
            }
        }
        let met = self.is_met();
        taken.iter().for_each(|&candidate| self.shift(candidate, false));
        met.then(|| taken.into_iter().collect())
    }

    /// Any candidates from `open` that make the set meet every demand. Leaves the set as it was.
    fn complete(&mut self, open: &[usize]) -> Option<BTreeSet<usize>> {
        if self.budget <= open.len() {
            self.budget = 0;
            return None;
        }
        self.budget -= open.len() + 1;
        let mut open: Vec<_> = open.iter().copied().filter(|&candidate| self.admits(candidate)).collect();
        if !self.could_be_met(&open) {
            return None;
        }
        if let Some(taken) = self.fill(&open, true) {
            return Some(taken);
        }
        open.sort_by_cached_key(|&candidate| (Reverse((self.gain(candidate), self.capacities[candidate])), candidate));
        if let Some(taken) = self.fill(&open, true) {
            return Some(taken);
        }
        let branches = self.tallies.iter().filter_map(|tally| tally.unavoidable(&open)).min_by_key(BTreeSet::len);
        while self.budget > 0 {
            let next = open.iter().position(|candidate| branches.as_ref().is_none_or(|set| set.contains(candidate)));
            let candidate = open.remove(next?);
            self.shift(candidate, true);
            let rest = self.complete(&open);
            self.shift(candidate, false);
            if let Some(mut taken) = rest {
                taken.insert(candidate);
                return Some(taken);
            }
            open.retain(|&other| !self.dominates(candidate, other));
        }
        None
    }

    /// Whether `a` can stand in for `b` in any set, so that `b` fails wherever `a` did.
    fn dominates(&self, a: usize, b: usize) -> bool {
        self.capacities[a] >= self.capacities[b]
            && self.tallies.iter().all(|tally| tally.by_cluster || tally.groups_of(a) == tally.groups_of(b))
    }

    /// False only if no candidates from `open` can meet the demands.
    fn could_be_met(&self, open: &[usize]) -> bool {
        let seats =
            self.tallies.iter().filter(|tally| tally.by_cluster).map(Tally::headroom).min().unwrap_or(usize::MAX);
        let capacity = self.have + open.iter().map(|&candidate| self.capacities[candidate]).sum::<u64>();
        let minimum_in_reach = |tally: &Tally| {
            let mut within_reach = vec![false; tally.group_count()];
            open.iter().flat_map(|&candidate| tally.brings(candidate)).for_each(|group| within_reach[group] = true);
            let within_reach = within_reach.into_iter().filter(|is_within| *is_within).count();
            let widest = open.iter().map(|&candidate| tally.brings(candidate).count()).max().unwrap_or(0);
            tally.deficit() <= within_reach.min(widest.saturating_mul(seats))
        };
        let capacity_in_reach = |tally: &Tally| {
            let mut unopened = vec![0; tally.group_count()];
            for (&candidate, home) in open.iter().filter_map(|candidate| Some((candidate, tally.opens(*candidate)?))) {
                unopened[home] += self.capacities[candidate];
            }
            // The groups beyond the headroom stay closed, and at best they are the smallest.
            let closed = unopened.len().saturating_sub(tally.headroom());
            if closed < unopened.len() {
                unopened.select_nth_unstable(closed);
            }
            capacity - unopened.iter().take(closed).sum::<u64>() >= self.need
        };
        capacity >= self.need
            && self.tallies.iter().all(|tally| tally.deficit() == 0 || minimum_in_reach(tally))
            && (self.have >= self.need || self.tallies.iter().all(capacity_in_reach))
    }
}
