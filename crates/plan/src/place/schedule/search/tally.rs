//! The running count of groups that a set of clusters uses along one axis.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::place::schedule::filter::Candidate;
use crate::place::schedule::spread::{Axis, Bound};

/// Candidates are known by their position in the list that the tally was made from, and groups by number.
///
/// A cluster in several zones counts toward the minimum with all of them, but toward the maximum only with its
/// first, its home. Otherwise a cluster that spans three zones could never meet `maxGroups: 2`.
#[derive(Clone)]
pub struct Tally {
    pub min: usize,
    pub max: usize,
    pub by_cluster: bool,
    groups: Rc<Groups>,
    spanned: Counter,
    homes: Counter,
}

/// Each candidate's groups, home first, one candidate after another.
struct Groups {
    numbers: Vec<usize>,
    /// Where each candidate's groups start, and where the last one's end.
    starts: Vec<usize>,
    count: usize,
}

impl Groups {
    fn new(axis: Axis, candidates: &[Candidate]) -> Self {
        let count = candidates.len();
        if axis == Axis::CLUSTER {
            return Self { numbers: (0..count).collect(), starts: (0..=count).collect(), count };
        }
        let (mut known, mut names) = (BTreeMap::new(), Vec::new());
        let (mut numbers, mut starts) = (Vec::with_capacity(count), vec![0]);
        for candidate in candidates {
            names.extend(axis.groups(candidate.cluster));
            names.sort();
            names.dedup();
            for name in names.drain(..) {
                let next = known.len();
                numbers.push(*known.entry(name).or_insert(next));
            }
            starts.push(numbers.len());
        }
        Self { numbers, starts, count: known.len() }
    }

    fn of(&self, candidate: usize) -> &[usize] {
        &self.numbers[self.starts[candidate]..self.starts[candidate + 1]]
    }
}

#[derive(Clone)]
struct Counter {
    members: Vec<u32>,
    used: usize,
}

impl Counter {
    fn shift(&mut self, group: usize, adding: bool) {
        let members = &mut self.members[group];
        self.used -= usize::from(*members > 0);
        *members = if adding { *members + 1 } else { *members - 1 };
        self.used += usize::from(*members > 0);
    }
}

impl Tally {
    pub fn new(bound: &Bound, candidates: &[Candidate]) -> Self {
        let groups = Rc::new(Groups::new(bound.axis, candidates));
        let empty = Counter { members: vec![0; groups.count], used: 0 };
        let by_cluster = bound.axis == Axis::CLUSTER;
        Self { min: bound.min, max: bound.max, by_cluster, groups, spanned: empty.clone(), homes: empty }
    }

    /// Adds a candidate to the set, or takes it out.
    pub fn shift(&mut self, candidate: usize, adding: bool) {
        let groups = self.groups.of(candidate);
        groups.iter().for_each(|&group| self.spanned.shift(group, adding));
        groups.iter().take(1).for_each(|&home| self.homes.shift(home, adding));
    }

    pub fn groups_of(&self, candidate: usize) -> &[usize] {
        self.groups.of(candidate)
    }

    /// How many groups all the candidates are in.
    pub fn group_count(&self) -> usize {
        self.groups.count
    }

    pub fn spanned(&self) -> usize {
        self.spanned.used
    }

    /// How many more groups the minimum asks for.
    pub fn deficit(&self) -> usize {
        self.min.saturating_sub(self.spanned.used)
    }

    /// How many more groups the maximum allows.
    pub fn headroom(&self) -> usize {
        self.max.saturating_sub(self.homes.used)
    }

    /// The home group that adding the candidate would bring into use.
    pub fn opens(&self, candidate: usize) -> Option<usize> {
        self.groups.of(candidate).first().copied().filter(|&home| self.homes.members[home] == 0)
    }

    /// The groups that adding the candidate would bring toward the minimum.
    pub fn brings(&self, candidate: usize) -> impl Iterator<Item = usize> {
        self.groups.of(candidate).iter().copied().filter(|&group| self.spanned.members[group] == 0)
    }

    /// Few of `open`, of which any set that meets the minimum has at least one. None if it is met already.
    ///
    /// If all but n of the groups within reach are needed, then so is one of the n + 1 smallest.
    pub fn unavoidable(&self, open: &[usize]) -> Option<BTreeSet<usize>> {
        if self.deficit() == 0 {
            return None;
        }
        let mut members: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for &candidate in open {
            self.brings(candidate).for_each(|group| members.entry(group).or_default().push(candidate));
        }
        let mut groups: Vec<_> = members.into_values().collect();
        groups.sort_by_key(Vec::len);
        groups.truncate((groups.len() + 1).saturating_sub(self.deficit()));
        Some(groups.into_iter().flatten().collect())
    }
}
