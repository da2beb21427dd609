//! What bears on a binding beside its own policy: other workloads, the quota that is left, and its Tenants.

use std::collections::{BTreeMap, BTreeSet};

use super::Problem;
use crate::{place::quota::Budget, tenant::Fence};

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    /// The other workloads of its affinity group.
    pub companions: Vec<Peer>,
    /// The other workloads of its anti-affinity group.
    pub rivals: Vec<Peer>,
    pub budget: Budget,
    pub fence: Fence,
    /// By cluster, the most replicas that it may have there while it makes way for another workload.
    pub caps: BTreeMap<String, i32>,
    /// The clusters that it was moved from, and that this rebalance is to take it back to.
    pub homes: BTreeSet<String>,
}

/// Another workload, and where it is placed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Peer {
    /// Such as `Deployment db`.
    pub name: String,
    pub clusters: BTreeSet<String>,
}

impl Ledger {
    /// That of a binding which no other affects.
    pub const EMPTY: &'static Self = &Self {
        companions: Vec::new(),
        rivals: Vec::new(),
        budget: Budget::UNLIMITED,
        fence: Fence::OPEN,
        caps: BTreeMap::new(),
        homes: BTreeSet::new(),
    };

    pub(super) fn rival_on(&self, cluster: &str) -> Option<&str> {
        self.rivals.iter().filter(|peer| peer.clusters.contains(cluster)).map(|peer| &*peer.name).min()
    }

    /// A companion that is only where this workload cannot stay binds it to nothing. Otherwise no member of a group
    /// could be the first to leave a cluster that has failed.
    pub(super) fn companion_missing_from(&self, cluster: &str, problem: &Problem) -> Option<&str> {
        let is_open = |name: &String| {
            !problem.is_evicting(name) && problem.clusters.get(&**name).is_some_and(|it| !it.metadata.is_terminating())
        };
        let placed = self.companions.iter().filter(|peer| peer.clusters.iter().any(is_open));
        placed.filter(|peer| !peer.clusters.contains(cluster)).map(|peer| &*peer.name).min()
    }
}
