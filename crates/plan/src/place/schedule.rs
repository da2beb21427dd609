//! Where a binding's object goes, and how its replicas are divided.
//!
//! ```text
//! for each cluster group, until one fits:  filter -> estimate room -> select -> assign -> bound
//! and then the quota
//! ```
//!
//! The result is the least change from the present placement, so scheduling a result again changes nothing.
//! A failure keeps the running copies. `docs/scheduling.md` gives the rules as users see them.

mod assign;
mod bounds;
mod filter;
mod group;
mod ledger;
mod matcher;
mod relief;
mod report;
mod search;
mod select;
mod spread;
mod strategy;
#[cfg(test)]
mod tests;
mod webster;

use std::collections::BTreeMap;

use flotilla_api::binding::{Binding, BindingSpec, TargetCluster};
use flotilla_api::cluster::Cluster;
use flotilla_api::keys::{condition, reason};
use flotilla_api::policy::{PerCluster, Placement};
use flotilla_object::{Conditions, Time};

use self::group::Group;
pub use self::ledger::{Ledger, Peer};
pub use self::relief::{Stranded, record_relief, relieve, shunned};
pub use self::report::{Attempt, Obstacle, Rejection, Report};
pub use self::strategy::Strategy;
pub use self::webster::apportion;
use crate::{claim::bind, place::quota};

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub spec: &'a BindingSpec,
    /// The placement that `spec.clusters` was made from.
    pub applied_placement: Option<&'a Placement>,
    pub applied_bounds: PerCluster,
    /// The cluster group last recorded. It may lag behind `spec.clusters`.
    pub affinity_name: &'a str,
    pub last_scheduled: Option<Time>,
    pub ledger: &'a Ledger,
}

impl<'a> Request<'a> {
    /// With an empty ledger.
    pub fn of(binding: &'a Binding, applied_placement: Option<&'a Placement>) -> Self {
        let Binding { spec, status, .. } = binding;
        let affinity_name = &status.scheduler_observing_affinity_name;
        Self {
            spec,
            applied_placement,
            applied_bounds: bind::applied_bounds(binding),
            affinity_name,
            last_scheduled: status.last_scheduled_time,
            ledger: Ledger::EMPTY,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    /// What `spec.clusters` should now be, sorted by name, whatever the outcome.
    pub clusters: Vec<TargetCluster>,
    pub outcome: Outcome,
    pub report: Report,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Placed { affinity_name: Option<String> },
    Failed { reason: &'static str, message: String },
}

/// Replica counts by cluster name.
type Shares<'a> = BTreeMap<&'a str, u32>;

/// How much of the present placement an attempt must preserve.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// The same group under the same rules: only a change of total moves replicas.
    Keep,
    /// Another group, or edited rules: what still qualifies stays.
    Adapt,
    /// A rebalance: as if nothing ran, except on clusters that are not Ready.
    Fresh,
}

/// What every stage reads.
struct Problem<'a> {
    spec: &'a BindingSpec,
    placement: &'a Placement,
    strategy: Strategy,
    /// The strategy that `present` was made with.
    applied_strategy: Strategy,
    total: u32,
    /// A workload of several components, which goes only where a full set of them fits.
    needs_whole_set: bool,
    ledger: &'a Ledger,
    clusters: BTreeMap<&'a str, &'a Cluster>,
    /// The present targets, less those that are gone or terminating.
    present: Shares<'a>,
    room: &'a dyn Fn(&Cluster) -> i32,
}

/// Decides a binding's clusters. `room` says how many more replicas, or sets of components, fit in a cluster, and is
/// asked only when needed.
pub fn schedule(request: &Request, clusters: &[&Cluster], room: &dyn Fn(&Cluster) -> i32) -> Decision {
    let unplaced = Placement::default();
    let problem = Problem::new(request, request.spec.placement.as_ref().unwrap_or(&unplaced), clusters, room);
    let (mut decision, budget) = (choose(request, &problem), &request.ledger.budget);
    let refusal = |targets: &[TargetCluster]| budget.refusal(&quota::cost(request.spec, targets));
    if budget.is_limited()
        && let Some(message) = refusal(&decision.clusters)
    {
        let following = targets(&assign::after_failure(&problem));
        decision.clusters = if refusal(&following).is_none() { following } else { targets(&problem.present) };
        decision.outcome = Outcome::Failed { reason: reason::QUOTA_EXCEEDED, message };
    }
    decision
}

fn choose(request: &Request, problem: &Problem) -> Decision {
    let fresh = request.spec.reschedule_triggered_at > request.last_scheduled;
    let mut report = Report { strategy: problem.strategy, fresh, attempts: Vec::new() };
    if request.spec.placement.is_none() {
        let outcome =
            Outcome::Failed { reason: reason::NO_CLUSTER_FIT, message: "the binding has no placement".into() };
        return Decision { clusters: targets(&assign::after_failure(problem)), outcome, report };
    }

    let groups = Group::all(problem.placement, problem.strategy);
    for leg in group::itinerary(problem, &groups, request, fresh) {
        let mut attempt = Attempt::of(leg.group);
        match place(problem, leg.group, leg.mode, &mut attempt) {
            Ok(shares) if leg.only_in_place && !shares.keys().eq(problem.present.keys()) => continue,
            Ok(shares) => {
                attempt.division = targets(&shares);
                let (clusters, affinity_name) = (attempt.division.clone(), attempt.group.clone());
                report.attempts.push(attempt);
                return Decision { clusters, outcome: Outcome::Placed { affinity_name }, report };
            }
            Err(_) if leg.only_in_place => continue,
            Err(obstacle) => attempt.obstacle = Some(obstacle),
        }
        report.attempts.push(attempt);
    }
    Decision { clusters: targets(&assign::after_failure(problem)), outcome: report.failure(), report }
}

fn place<'a>(problem: &Problem<'a>, group: &Group, mode: Mode, attempt: &mut Attempt) -> Result<Shares<'a>, Obstacle> {
    if mode == Mode::Keep && problem.strategy.divides() {
        let mut holdings = problem.present.clone();
        holdings.retain(|name, _| !problem.is_evicting(name));
        let held: u64 = holdings.values().copied().map(u64::from).sum();
        if !holdings.is_empty() && held == u64::from(problem.total) && bounds::admit(problem, &holdings) {
            return Ok(holdings);
        }
        // Giving replicas up needs no room and no eligible cluster, so only a floor can make it fail.
        if held > u64::from(problem.total) {
            let mut holders = filter::candidates(problem, group, mode, attempt);
            holders.retain(|candidate| candidate.current);
            if problem.total == 0 {
                return Ok(holdings.into_keys().map(|name| (name, 0)).collect());
            } else if let Ok(shares) = bounds::fit(problem, &holders, assign::shrink(problem, &holders, mode)) {
                return Ok(shares);
            }
            attempt.rejected.clear();
        }
    }
    let candidates = filter::candidates(problem, group, mode, attempt);
    let selected = select::select(problem, candidates, mode, attempt)?;
    bounds::fit(problem, &selected, assign::assign(problem, &selected, mode))
}

impl<'a> Problem<'a> {
    fn new(
        request: &Request<'a>,
        placement: &'a Placement,
        clusters: &[&'a Cluster],
        room: &'a dyn Fn(&Cluster) -> i32,
    ) -> Self {
        let spec = request.spec;
        let clusters: BTreeMap<_, _> =
            clusters.iter().map(|&cluster| (cluster.metadata.name.as_str(), cluster)).collect();
        let mut present = Shares::new();
        for target in &spec.clusters {
            if clusters.get(target.name.as_str()).is_some_and(|cluster| !cluster.metadata.is_terminating()) {
                let share = present.entry(&target.name).or_default();
                *share = count(target.replicas).max(*share);
            }
        }
        Self {
            spec,
            placement,
            strategy: Strategy::of(spec, placement),
            applied_strategy: Strategy::of(spec, request.applied_placement.unwrap_or(placement)),
            total: count(spec.replicas),
            needs_whole_set: strategy::needs_whole_set(spec, placement),
            ledger: request.ledger,
            clusters,
            present,
            room,
        }
    }

    fn is_evicting(&self, cluster: &str) -> bool {
        self.spec.graceful_eviction_tasks.iter().any(|task| task.from_cluster == cluster)
    }

    /// The clusters of the present placement.
    fn targets(&self) -> impl Iterator<Item = &'a Cluster> {
        self.present.keys().filter_map(|name| self.clusters.get(name).copied())
    }
}

fn is_ready(cluster: &Cluster) -> bool {
    cluster.status.conditions.of_type(condition::READY).is_some_and(|ready| ready.is_true())
}

fn count(replicas: i32) -> u32 {
    replicas.try_into().unwrap_or(0)
}

fn targets(shares: &Shares) -> Vec<TargetCluster> {
    let target = |(&name, &share): (&&str, &u32)| TargetCluster::new(name, share.try_into().unwrap_or(i32::MAX));
    shares.iter().map(target).collect()
}
