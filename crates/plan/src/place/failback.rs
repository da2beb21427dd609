//! Remembers which clusters a workload was evicted from, and takes it back there.
//!
//! The return itself is a rebalance, so it adds before it removes as any other does.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::{
    binding::{Binding, GracefulEvictionTask},
    cluster::Cluster,
    keys::{
        annotation::{MOVED_FROM, RETURN_TO},
        condition,
    },
    names::Identity,
};
use flotilla_object::{Conditions, Taint, Time, is_default};
use serde::{Deserialize, Serialize};

use super::{
    drain,
    failover::{self, Situation},
    schedule::{Decision, Outcome},
};
use crate::{
    claim::{bind, notes},
    interpret, pause,
    report::verdict,
    scale::rebalance,
};

/// How soon a return that cannot be placed is tried again.
const RETRY_SECONDS: i64 = 30;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Absence {
    #[serde(skip_serializing_if = "is_default")]
    by_drain: bool,
    /// A Cluster does not tell when a taint was taken off, so this is when a pass first found it fit.
    #[serde(skip_serializing_if = "is_default")]
    fit_since: Option<Time>,
}

type Absences = BTreeMap<String, Absence>;

#[derive(Debug, PartialEq)]
pub enum Return {
    /// It is being placed afresh, for these clusters.
    Begun(Vec<String>),
    /// This cluster is unfit, or will have been fit for long enough at that time.
    Waiting { cluster: String, until: Option<Time> },
}

pub fn was_drained_from(binding: &Binding, cluster: &str) -> bool {
    notes::read::<Absences>(&binding.metadata, MOVED_FROM).get(cluster).is_some_and(|it| it.by_drain)
}

/// The clusters that the rebalance under way is to take the binding back to.
pub fn homes(binding: &Binding) -> BTreeSet<String> {
    notes::read(&binding.metadata, RETURN_TO)
}

/// Asks for a rebalance, in which `homes` win over clusters that are otherwise as good. Gives why none can be had.
pub fn rebalance(binding: &mut Binding, homes: &BTreeSet<String>, now: Time) -> Result<(), &'static str> {
    binding.spec.reschedule_triggered_at = Some(rebalance::trigger(Some(binding), now)?);
    notes::write(&mut binding.metadata, RETURN_TO, homes);
    Ok(())
}

/// Since when the cluster has been ready, if it would take the binding now and keep it.
fn fitness(binding: &Binding, cluster: &Cluster) -> Option<Time> {
    let tolerations = binding.spec.placement.as_ref().map_or(&[][..], |it| &it.cluster_tolerations);
    let is_borne = |taint: &Taint| {
        let for_ever = tolerations.iter().any(|it| it.tolerates(taint) && it.toleration_seconds.is_none());
        !taint.repels(tolerations) && (taint.effect != Taint::NO_EXECUTE || for_ever)
    };
    let ready = cluster.status.conditions.of_type(condition::READY).filter(|it| it.is_true())?;
    (cluster.spec.taints.iter().all(is_borne) && !pause::is_paused(cluster)).then_some(ready.last_transition_time)
}

/// Before the binding is scheduled: starts its failback, if that is due.
pub fn consider(
    binding: &mut Binding,
    situation: &Situation,
    schedule: &dyn Fn(&Binding) -> Decision,
) -> Option<Return> {
    // A Job would lose what it has done so far.
    let may_return =
        !interpret::runs_once(&Identity::from(&binding.spec.resource)) && !verdict::is_rescheduling(binding);
    let seconds = binding.spec.flotilla.failback.filter(|_| may_return)?.seconds();
    let (now, mut absences) = (situation.now, notes::read::<Absences>(&binding.metadata, MOVED_FROM));
    let tasks = &binding.spec.graceful_eviction_tasks;
    let ready_since = |name: &str| fitness(binding, situation.cluster(name)?);
    for (name, absence) in &mut absences {
        let ready = ready_since(name).filter(|_| tasks.iter().all(|task| task.from_cluster != *name));
        absence.fit_since = ready.map(|ready| absence.fit_since.unwrap_or(now).max(ready));
    }
    // Times have whole seconds, and the wait must not come out short.
    let due = |name: &str| {
        let since = absences.get(name).map_or_else(|| ready_since(name), |absence| absence.fit_since);
        since.map(|since| since.plus_seconds(seconds + 1))
    };
    let waiting = |name: &String| Return::Waiting { cluster: name.clone(), until: due(name) };
    let is_due = |name: &&String| due(name).is_some_and(|due| due <= now);
    let ripe = BTreeSet::from_iter(absences.keys().filter(is_due).filter(|_| tasks.is_empty()).cloned());
    let next = absences.keys().filter(|name| !is_due(name)).min_by_key(|name| (due(name).is_none(), due(name)));

    let mut trial = binding.clone();
    let outcome = match ripe.first() {
        None => next.map(waiting),
        Some(first) => {
            rebalance(&mut trial, &ripe, now).ok()?;
            let Decision { clusters, outcome, .. } = failover::place(&mut trial, situation, schedule, false).decision;
            let gainers = Vec::from_iter(failover::gainers(&binding.spec.clusters, &clusters).map(|it| &it.name));
            if !matches!(outcome, Outcome::Placed { .. }) {
                Some(Return::Waiting { cluster: first.clone(), until: Some(now.plus_seconds(RETRY_SECONDS)) })
            } else if !gainers.iter().any(|name| ripe.contains(*name)) {
                let next = next.map(waiting);
                absences.retain(|name, _| !ripe.contains(name));
                next
            } else if let Some(late) = gainers.iter().find(|name| !is_due(name)) {
                Some(waiting(late))
            } else {
                rebalance(binding, &ripe, now).ok()?;
                Some(Return::Begun(ripe.into_iter().collect()))
            }
        }
    };
    notes::write(&mut binding.metadata, MOVED_FROM, &absences);
    outcome
}

/// After the binding has been scheduled: notes its evictions, and forgets those that it has come back from.
/// `before` are the evictions that it had until then.
pub fn remember(binding: &mut Binding, before: &[GracefulEvictionTask], situation: &Situation, is_placed: bool) {
    let (spec, is_fresh) = (&binding.spec, verdict::is_rescheduling(binding));
    let mut absences: Absences = notes::read(&binding.metadata, MOVED_FROM);
    absences.retain(|name, _| {
        let is_target = spec.clusters.iter().any(|target| target.name == *name);
        // A replica that scaling has put there is not yet the share that it lost.
        let is_back = is_target && (!bind::is_divided(spec) || before.iter().any(|task| task.from_cluster == *name));
        let was_weighed = |cluster| is_fresh && is_placed && fitness(binding, cluster).is_some();
        situation.cluster(name).is_some_and(|cluster| !is_back && !was_weighed(cluster))
    });
    for name in spec.graceful_eviction_tasks.iter().filter(|task| !before.contains(task)).map(|task| &task.from_cluster)
    {
        let by_drain = situation.cluster(name).is_some_and(drain::is_draining);
        absences.insert(name.clone(), Absence { by_drain, fit_since: None });
    }
    notes::write(&mut binding.metadata, MOVED_FROM, &absences);
    if !is_fresh {
        binding.metadata.annotations.remove(RETURN_TO);
    }
}
