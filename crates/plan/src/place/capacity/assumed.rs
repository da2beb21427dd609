//! Replicas that have been placed on a member, and whose pods it does not show yet.

use std::{collections::BTreeMap, sync::Arc};

use flotilla_api::names::Identity;
use flotilla_object::Time;

use super::Demand;

/// Pods that have not come by then are not waited for.
const PATIENCE_SECONDS: i64 = 300;
/// How much of a workload's name is left in a generated pod name.
const KEPT_OF_NAME: usize = 58;

/// Pods that take room although no node has them.
#[derive(Clone, Debug)]
pub struct Promise {
    pub demand: Arc<Demand>,
    pub pods: i64,
}

/// One member's assumptions, by namespace and workload.
#[derive(Debug, Default)]
pub struct Assumed(BTreeMap<String, BTreeMap<Identity, Assumption>>);

#[derive(Debug)]
struct Assumption {
    demand: Arc<Demand>,
    /// All the pods that the workload was given, of which `pending` are still to come.
    given: i64,
    pending: i64,
    until: Time,
}

impl Assumption {
    /// What is still to come if the workload is given `pods` instead.
    fn pending_of(&self, pods: i64) -> i64 {
        (self.pending + pods - self.given).max(0)
    }
}

impl Assumed {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Notes that a workload goes from `before` pods to `after`. Saying so twice, as a retry does, counts once.
    pub fn place(&mut self, workload: &Identity, demand: &Arc<Demand>, before: i64, after: i64, now: Time) {
        let pending = self.take(workload).map_or(after - before, |held| held.pending_of(after));
        if pending > 0 {
            let until = now.plus_seconds(PATIENCE_SECONDS);
            let all = self.0.entry(workload.namespace.clone()).or_default();
            // A burst is mostly of like workloads, and a demand is most of an assumption's memory.
            let alike = all.values().next().map(|held| &held.demand).filter(|held| *held == demand);
            let assumption = Assumption { demand: alike.unwrap_or(demand).clone(), given: after, pending, until };
            all.insert(workload.clone(), assumption);
        }
    }

    /// Ends an assumption at the next [`Self::settle`]. Whether there was one.
    pub fn end(&mut self, workload: &Identity) -> bool {
        let held = self.0.get_mut(&workload.namespace).and_then(|all| all.get_mut(workload));
        held.map(|held| held.until = Time::from_unix(0)).is_some()
    }

    /// Strikes off the pods that have come, given by namespace and name, and what has run out of time.
    ///
    /// A pod is told by its name, which starts with its workload's under every controller that we know of.
    pub fn settle<'a>(&mut self, arrivals: impl Iterator<Item = (&'a str, &'a str)>, now: Time) {
        for (namespace, pod) in arrivals {
            let waiting = self.0.get_mut(namespace).into_iter().flatten().filter(|(_, held)| held.pending > 0);
            let makers = waiting.filter(|(workload, _)| is_named_after(pod, &workload.name));
            if let Some((_, held)) = makers.max_by_key(|(workload, _)| workload.name.len()) {
                held.pending -= 1;
            }
        }
        self.0.retain(|_, all| {
            all.retain(|_, held| held.pending > 0 && held.until > now);
            !all.is_empty()
        });
    }

    pub fn next_expiry(&self) -> Option<Time> {
        self.0.values().flatten().map(|(_, held)| held.until).min()
    }

    /// As seen by `asker`, which has `pods` here: a placement of its own that was never stored is not in its way.
    pub fn promises(&self, asker: &Identity, pods: i64) -> Vec<Promise> {
        let promise = |(workload, held): (&Identity, &Assumption)| Promise {
            demand: held.demand.clone(),
            pods: if workload == asker { held.pending_of(pods) } else { held.pending },
        };
        self.0.values().flatten().map(promise).collect()
    }

    fn take(&mut self, workload: &Identity) -> Option<Assumption> {
        self.0.get_mut(&workload.namespace)?.remove(workload)
    }
}

fn is_named_after(pod: &str, workload: &str) -> bool {
    match workload.get(..KEPT_OF_NAME) {
        Some(kept) => pod.starts_with(kept),
        None => pod.strip_prefix(workload).is_some_and(|rest| rest.is_empty() || rest.starts_with('-')),
    }
}
