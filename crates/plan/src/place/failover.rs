//! Moving a workload off a cluster that is tainted, or where it stays unhealthy.
//!
//! An eviction starts only when the scheduler has found somewhere to go, and is a task in the binding from then until
//! the old copy may be removed. Every timer runs from a stored time, so a restart resets none.

mod cause;
mod progress;
pub mod state;
#[cfg(test)]
mod tests;

use flotilla_api::{
    binding::{Binding, GracefulEvictionTask, TargetCluster},
    cluster::Cluster,
    keys::{condition, reason},
    policy::{ClusterPurgeMode, FailoverBehavior, PurgeMode},
    work::Work,
};
use flotilla_object::{Conditions, Time};

use self::cause::Cause;
pub use self::progress::{Progress, gains, is_direct, progress};
use crate::{
    apply::removal,
    find, pause,
    place::schedule::{Decision, Outcome},
    render,
    report::verdict,
};

/// How soon a failing application with nowhere to go is looked at again.
const RETRY_SECONDS: i64 = 30;

pub struct Situation<'a> {
    pub clusters: &'a [&'a Cluster],
    /// The binding's Works.
    pub works: &'a [Work],
    pub now: Time,
}

impl Situation<'_> {
    pub fn cluster(&self, name: &str) -> Option<&Cluster> {
        find::cluster(self.clusters, name)
    }

    fn is_ready(&self, name: &str) -> bool {
        self.cluster(name).is_some_and(|cluster| cluster.status.conditions.is_true(condition::READY))
    }

    fn is_paused(&self, name: &str) -> bool {
        self.cluster(name).is_some_and(pause::is_paused)
    }

    /// The Work in a cluster that is being evicted from, unless it stays for its data or for the share that it has done.
    pub fn must_go(&self, cluster: &str) -> Option<&Work> {
        self.work(cluster).filter(|work| !removal::is_left_behind(work) && !render::is_done(work))
    }

    fn work(&self, cluster: &str) -> Option<&Work> {
        find::work_in(self.works, cluster)
    }
}

pub struct Placed {
    pub decision: Decision,
    /// Why an eviction that is due cannot start.
    pub stuck: Option<Stuck>,
    /// The causes of the evictions that could start, and wait for the pace of evictions.
    pub paced: Vec<String>,
    /// When time alone will change the answer.
    pub wake: Option<Time>,
}

pub struct Stuck {
    /// The cause is a taint, so the placement no longer meets the policy.
    pub unplaced: bool,
    pub message: String,
}

impl Stuck {
    pub fn outcome(&self) -> Outcome {
        Outcome::Failed { reason: reason::NO_CLUSTER_FIT, message: self.message.clone() }
    }
}

/// Schedules a binding, starting the evictions that are due and calling off those whose cause has ended.
pub fn place(
    binding: &mut Binding,
    situation: &Situation,
    schedule: &dyn Fn(&Binding) -> Decision,
    may_evict: bool,
) -> Placed {
    call_off(binding, situation);
    let causes = cause::all(binding, situation);
    let mut wake = causes.iter().map(|cause| cause.due).filter(|due| *due > situation.now).min();
    let is_target = |cause: &&Cause| binding.spec.clusters.iter().any(|target| target.name == cause.cluster);
    let (due, barred): (Vec<&Cause>, Vec<&Cause>) =
        causes.iter().filter(|it| it.due <= situation.now).partition(is_target);

    // The scheduler knows no time, and would place on a cluster whose toleration has run out.
    let with = |tasks: &[GracefulEvictionTask]| {
        if tasks.is_empty() && barred.is_empty() {
            return schedule(binding);
        }
        let mut trial = binding.clone();
        // Nor is anything evicted to a paused cluster, where it would not start.
        let is_new = |name: &&String| !tasks.is_empty() && binding.spec.clusters.iter().all(|it| it.name != **name);
        let paused = situation.clusters.iter().filter(|it| pause::is_paused(it)).map(|it| &it.metadata.name);
        let bars = barred.iter().map(|it| &it.cluster).chain(paused.filter(is_new));
        let bars = bars.map(|name| GracefulEvictionTask { from_cluster: name.clone(), ..Default::default() });
        trial.spec.graceful_eviction_tasks.extend(tasks.iter().cloned().chain(bars));
        schedule(&trial)
    };
    let (mut stuck, mut paced) = (None, Vec::new());
    for by_taint in [true, false] {
        let causes: Vec<&Cause> = due.iter().copied().filter(|cause| cause.is_taint() == by_taint).collect();
        let Some(first) = causes.first() else { continue };
        let mut tasks: Vec<_> = causes.iter().map(|cause| cause.task(binding, situation)).collect();
        let trial = with(&tasks);
        if let Some(why) = obstacle(&binding.spec.clusters, &trial, by_taint, situation) {
            let message = format!("{}, but it has nowhere to go and stays there: {why}", first.message);
            stuck.get_or_insert(Stuck { unplaced: by_taint, message });
            wake = wake.into_iter().chain([situation.now.plus_seconds(RETRY_SECONDS)]).min();
        } else if !may_evict {
            paced.extend(tasks.into_iter().map(|task| task.message));
            break;
        } else {
            // With no new copy to make way for, nothing calls for a deletion that could not be called off.
            let is_idle = gainers(&binding.spec.clusters, &trial.clusters).next().is_none();
            let idle =
                tasks.iter_mut().filter(|task| is_idle && is_direct(task) && !situation.is_ready(&task.from_cluster));
            idle.for_each(|task| task.purge_mode = Some(PurgeMode::Gracefully));
            binding.spec.graceful_eviction_tasks.extend(tasks);
            return Placed { decision: trial, stuck, paced, wake };
        }
    }
    Placed { decision: with(&[]), stuck, paced, wake }
}

/// Whether an old copy is to go before the new one starts.
pub fn purges_directly(FailoverBehavior { application, cluster }: &FailoverBehavior) -> bool {
    application.iter().any(|it| matches!(it.purge_mode, PurgeMode::Directly | PurgeMode::Immediately))
        || cluster.iter().any(|it| it.purge_mode == ClusterPurgeMode::Directly)
}

/// Why the placement without the evicted clusters is no place to go.
fn obstacle(present: &[TargetCluster], trial: &Decision, by_taint: bool, situation: &Situation) -> Option<String> {
    if situation.clusters.iter().all(|cluster| pause::is_paused(cluster)) {
        return Some("every cluster is paused".into());
    }
    if let Outcome::Failed { message, .. } = &trial.outcome {
        return Some(message.clone());
    }
    let gainers: Vec<_> = gainers(present, &trial.clusters).collect();
    if let Some(paused) = gainers.iter().find(|it| situation.is_paused(&it.name)) {
        return Some(format!("{}, which would take some of it, is paused", paused.name));
    }
    if gainers.iter().any(|it| !situation.is_ready(&it.name))
        || !trial.clusters.iter().any(|it| situation.is_ready(&it.name))
    {
        return Some("the clusters that could take it are not ready".into());
    }
    // Dropping one of several full copies repairs nothing, and the scheduler would put it straight back.
    (gainers.is_empty() && !by_taint).then(|| "every other cluster that fits has a copy already".into())
}

/// Those of the `next` targets that are new, or get more replicas.
pub fn gainers<'a>(present: &'a [TargetCluster], next: &'a [TargetCluster]) -> impl Iterator<Item = &'a TargetCluster> {
    let held = |name: &str| present.iter().find(|target| target.name == name).map(|target| target.replicas);
    next.iter().filter(move |target| held(&target.name) < Some(target.replicas))
}

/// Puts back each cluster whose eviction has lost its cause, or its destination, while the old copy still stands.
fn call_off(binding: &mut Binding, situation: &Situation) {
    let has_destination = binding.spec.clusters.iter().any(|target| situation.cluster(&target.name).is_some());
    let is_over = |task: &GracefulEvictionTask| {
        let Some(copy) = situation.work(&task.from_cluster).filter(|work| !work.metadata.is_terminating()) else {
            return false;
        };
        let has_ended = match task.reason.as_str() {
            _ if is_direct(task) || task.suppress_deletion.is_some() => return false,
            cause::TAINT => {
                situation.cluster(&task.from_cluster).is_some_and(|it| cause::taint(binding, it, situation).is_none())
            }
            cause::APPLICATION => situation.is_ready(&task.from_cluster) && verdict::is_healthy(copy),
            _ => return false,
        };
        has_ended || !has_destination
    };
    let (over, going_on): (Vec<_>, Vec<_>) = binding.spec.graceful_eviction_tasks.iter().cloned().partition(is_over);
    let clusters = &mut binding.spec.clusters;
    for task in over.iter().rev() {
        clusters
            .retain(|target| target.name != task.from_cluster && task.clusters_before_failover.contains(&target.name));
        clusters.push(TargetCluster::new(&task.from_cluster, task.replicas.unwrap_or_default()));
    }
    binding.spec.graceful_eviction_tasks = going_on;
}
