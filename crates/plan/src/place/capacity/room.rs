//! How many more replicas fit.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use flotilla_api::binding::{NodeClaim, ReplicaRequirements};
use flotilla_api::cluster::ResourceSummary;
use flotilla_object::{NodeSelector, Quantity, ResourceList};

use super::facts::{NodeFacts, NodeTraits, PodFacts};
use super::table::{Needs, Table};
use super::{Demand, PODS, Promise, QuotaFacts};

/// Sets are counted by packing them one by one. More than this many tell the scheduler nothing that it needs.
const MOST_SETS: i32 = 32;

/// What is left on each node that is ready and not cordoned.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FreeNodes {
    nodes: Arc<[Arc<NodeTraits>]>,
    /// A row for each of the nodes.
    left: Table,
    /// The same, without any pod.
    whole: Arc<Table>,
    /// The one node stands for all, and so suits any pod.
    pooled: bool,
}

impl FreeNodes {
    /// Pods that wait for a node are ahead in the queue, so each is charged to the first node that can hold it.
    /// One that is too large for every node takes nothing from the pods that do fit.
    pub(super) fn new(nodes: &[&NodeFacts], whole: &Table, left: &Table, waiting: &[&PodFacts]) -> Self {
        let mut usable = Vec::from_iter((0..nodes.len()).filter(|&row| nodes[row].ready && !nodes[row].cordoned));
        // Most pods tolerate no taint, so reserved nodes are charged last.
        usable.sort_by_key(|&row| nodes[row].traits.taints.iter().any(|taint| taint.repels(&[])));
        let nodes = usable.iter().map(|&row| Arc::clone(&nodes[row].traits)).collect();
        let mut free = Self { nodes, left: left.select(&usable), whole: whole.select(&usable).into(), pooled: false };

        let mut shapes: BTreeMap<&PodFacts, i64> = BTreeMap::new();
        for pod in waiting {
            *shapes.entry(pod).or_default() += 1;
        }
        for (pod, count) in shapes.into_iter().rev() {
            free.charge(free.left.needs(pod.takes()), count, |_| true);
        }
        free
    }

    /// Counts node by node, since a replica cannot use what is free on two of them.
    pub fn room(&self, requirements: Option<&ReplicaRequirements>) -> i32 {
        let nothing = ReplicaRequirements::default();
        let requirements = requirements.unwrap_or(&nothing);
        let Some(needs) = self.needs(requirements) else { return 0 };
        let rows = self.nodes.iter().zip(self.left.rows());
        let suitable = rows.filter(|(node, left)| needs.fit(left) && (self.pooled || suits(node, requirements)));
        narrow(suitable.fold(0, |sum, (_, left)| needs.count(left).saturating_add(sum)))
    }

    /// A Cluster's totals as if they were one node, for when its nodes are not known.
    pub fn pooled(summary: &ResourceSummary) -> Self {
        let mut left = Table::new(summary.allocatable.keys(), 1);
        left.add(0, 1, entries(&summary.allocatable));
        let whole = left.clone().into();
        [&summary.allocated, &summary.allocating].into_iter().for_each(|taken| left.add(0, -1, entries(taken)));
        Self { nodes: [Arc::default()].into(), left, whole, pooled: true }
    }

    fn needs(&self, requirements: &ReplicaRequirements) -> Option<Needs> {
        let requests = entries(&requirements.resource_request).filter(|(name, _)| *name != PODS);
        self.left.needs(requests.chain([(PODS, Quantity::from_units(1))]))
    }

    /// Charges pods to the first nodes that can hold them. Whether all found one.
    fn pack(&mut self, requirements: &ReplicaRequirements, count: i64) -> bool {
        let pooled = self.pooled;
        self.charge(self.needs(requirements), count, |node| pooled || suits(node, requirements))
    }

    fn charge(&mut self, needs: Option<Needs>, mut count: i64, is_suitable: impl Fn(&NodeTraits) -> bool) -> bool {
        let Some(needs) = needs else { return count <= 0 };
        for (node, left) in self.nodes.iter().zip(self.left.rows_mut()) {
            if count <= 0 {
                break;
            }
            if needs.fit(left) && is_suitable(node) {
                count -= needs.place(left, count);
            }
        }
        count <= 0
    }

    fn sets(mut self, demand: &Demand) -> i32 {
        // The component with the fewest places to go chooses first.
        let mut parts: Vec<_> = demand.parts.iter().map(|(shape, count)| (&shape.requirements, *count)).collect();
        parts.sort_by_cached_key(|(requirements, _)| self.room(Some(requirements)));
        (0..MOST_SETS).find(|_| !parts.iter().all(|(needs, count)| self.pack(needs, *count))).unwrap_or(MOST_SETS)
    }
}

/// How many more units of `demand` a member takes, given the ResourceQuotas of its namespace there.
pub fn estimate(free: &FreeNodes, quotas: &[&QuotaFacts], promised: &[Promise], demand: &Demand) -> i32 {
    let mut free = Cow::Borrowed(free);
    let mut parts = promised.iter().flat_map(|promise| promise.demand.last(promise.pods)).peekable();
    while let Some((shape, count)) = parts.next() {
        // Each packing starts from the first node, and a burst promises many pods of one shape.
        let alike = std::iter::from_fn(|| parts.next_if(|(next, _)| next.requirements == shape.requirements));
        let count = alike.fold(count.max(0), |sum, (_, more)| sum.saturating_add(more.max(0)));
        free.to_mut().pack(&shape.requirements, count);
    }
    if demand.is_alone {
        free.to_mut().left = Table::clone(&free.whole);
    }
    let on_nodes = match demand.parts.as_slice() {
        [(replica, _)] => free.room(Some(&replica.requirements)),
        _ => free.into_owned().sets(demand),
    };
    quotas.iter().map(|quota| narrow(quota.room(demand, promised))).fold(on_nodes, i32::min)
}

/// An upper bound from a Cluster's totals, for when its nodes are not known.
pub fn room_from_summary(summary: &ResourceSummary, requirements: Option<&ReplicaRequirements>) -> i32 {
    FreeNodes::pooled(summary).room(requirements)
}

fn entries(list: &ResourceList) -> impl Iterator<Item = (&str, Quantity)> {
    list.iter().map(|(name, amount)| (name.as_str(), *amount))
}

fn suits(node: &NodeTraits, requirements: &ReplicaRequirements) -> bool {
    let is_chosen = |claim: &NodeClaim| {
        claim.node_selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
            && claim.hard_node_affinity.as_ref().is_none_or(|it| meets(node, it))
    };
    let claim = requirements.node_claim.as_ref();
    let tolerations = claim.map_or(&[][..], |claim| &claim.tolerations);
    claim.is_none_or(is_chosen) && !node.taints.iter().any(|taint| taint.repels(tolerations))
}

fn meets(node: &NodeTraits, affinity: &NodeSelector) -> bool {
    let tests = affinity.node_selector_terms.iter().flat_map(|term| &term.match_expressions);
    let tested = tests.filter_map(|test| Some((test.key.clone(), node.labels.get(&test.key)?.into())));
    affinity.matches(&node.name, &tested.collect())
}

fn narrow(count: i64) -> i32 {
    i32::try_from(count).unwrap_or(i32::MAX)
}
