//! A placement's cluster groups, and the order in which to try them.

use flotilla_api::cluster::Cluster;
use flotilla_api::policy::Placement;

use super::matcher::Matcher;
use super::{Mode, Problem, Request, Strategy, is_ready};

/// One of `clusterAffinities`, or the only group of a placement that has none.
#[derive(PartialEq)]
pub struct Group<'a> {
    pub name: Option<&'a str>,
    /// None admits every cluster.
    primary: Option<Matcher<'a>>,
    overflow: Vec<Matcher<'a>>,
}

impl<'a> Group<'a> {
    pub fn all(placement: &'a Placement, strategy: Strategy) -> Vec<Self> {
        if placement.cluster_affinities.is_empty() {
            return vec![Self {
                name: None,
                primary: placement.cluster_affinity.as_ref().map(Matcher::new),
                overflow: Vec::new(),
            }];
        }
        let groups = placement.cluster_affinities.iter().map(|term| Self {
            name: Some(&term.affinity_name),
            primary: Some(Matcher::new(&term.affinity)),
            // Only what can run out of room can overflow.
            overflow: term
                .overflow_affinities
                .iter()
                .filter(|_| strategy.needs_room())
                .map(|it| Matcher::new(&it.affinity))
                .collect(),
        });
        groups.collect()
    }

    /// 0 for a cluster of the group itself and n for one of its nth overflow group, or why it is in none.
    pub fn tier(&self, cluster: &Cluster) -> Result<usize, &'static str> {
        let Some(mismatch) = self.primary.as_ref().and_then(|primary| primary.mismatch(cluster)) else {
            return Ok(0);
        };
        let overflow = self.overflow.iter().position(|overflow| overflow.matches(cluster));
        overflow.map(|index| index + 1).ok_or(mismatch)
    }

    fn holds_all(&self, problem: &Problem) -> bool {
        problem.targets().all(|cluster| self.tier(cluster).is_ok())
    }

    fn holds_any(&self, problem: &Problem) -> bool {
        problem.targets().any(|cluster| self.tier(cluster).is_ok())
    }
}

pub struct Leg<'a> {
    pub group: &'a Group<'a>,
    pub mode: Mode,
    /// The result counts only if it has exactly the present clusters.
    pub only_in_place: bool,
}

/// The groups to try: the one in use, those after it, and at last those before it.
pub fn itinerary<'a>(problem: &Problem, groups: &'a [Group<'a>], request: &Request, fresh: bool) -> Vec<Leg<'a>> {
    let leg = |group, mode| Leg { group, mode, only_in_place: false };
    if fresh || problem.present.is_empty() {
        return groups.iter().map(|group| leg(group, Mode::Fresh)).collect();
    }
    let applied = Group::all(request.applied_placement.unwrap_or(problem.placement), problem.strategy);
    let used = in_use(problem, &applied, request.affinity_name);
    let start = used.and_then(|used| groups.iter().position(|group| group.name == used.name)).unwrap_or(0);
    let (earlier, later) = groups.split_at(start);
    let mut legs: Vec<_> = later.iter().chain(earlier).map(|group| leg(group, Mode::Adapt)).collect();

    let same_rules = request.applied_placement.is_some_and(|applied| same_rules(applied, problem.placement))
        && request.applied_bounds == problem.spec.flotilla.per_cluster
        && problem.targets().all(|cluster| problem.ledger.fence.allows(cluster));
    let Some(home) = later.first().filter(|&home| same_rules && used == Some(home)) else { return legs };
    legs.splice(..1, [leg(home, Mode::Keep)]);
    if problem.strategy.divides() {
        // Changing group would take replicas from a cluster that is only out of reach.
        if problem.targets().any(|cluster| !is_ready(cluster) && !problem.is_evicting(&cluster.metadata.name)) {
            legs.truncate(1);
        }
    } else if !home.holds_any(problem) {
        // Either the clusters were relabelled or the name is stale. It is stale if another group explains them.
        let explaining = groups.iter().filter(|group| group.holds_all(problem));
        legs.splice(..0, explaining.map(|group| Leg { group, mode: Mode::Keep, only_in_place: true }));
    }
    legs
}

/// The group that the present clusters came from. They are better evidence than the name, which is stored later.
fn in_use<'g, 'a>(problem: &Problem, groups: &'g [Group<'a>], name: &str) -> Option<&'g Group<'a>> {
    let named = groups.iter().find(|group| group.name.unwrap_or(name) == name);
    // Copies follow their group's labels, so a cluster outside the named group is one to leave, not evidence.
    named
        .filter(|group| !problem.strategy.divides() || group.holds_all(problem))
        .or_else(|| groups.iter().find(|group| group.holds_all(problem)))
        .or(named)
        .or_else(|| groups.iter().find(|group| group.holds_any(problem)))
        .or(groups.first())
}

/// Whether two placements agree in all but their groups, of which only the one in use matters.
fn same_rules(a: &Placement, b: &Placement) -> bool {
    let Placement {
        cluster_affinity: _,
        cluster_affinities: _,
        cluster_tolerations,
        spread_constraints,
        replica_scheduling,
        workload_affinity,
    } = a;
    (cluster_tolerations, spread_constraints, replica_scheduling, workload_affinity)
        == (&b.cluster_tolerations, &b.spread_constraints, &b.replica_scheduling, &b.workload_affinity)
}
