//! How much a member cluster has, how much its pods have asked for, and how many more replicas fit.

mod assumed;
mod compact;
mod demand;
mod excerpt;
mod facts;
mod limits;
mod requests;
mod room;
mod stuck;
mod table;

use std::collections::HashMap;

use flotilla_api::cluster::{AllocatableModeling, NodeSummary, ResourceModel, ResourceSummary};
use flotilla_object::{Quantity, ResourceList};

pub use self::assumed::{Assumed, Promise};
pub use self::demand::{Demand, component_requirements};
pub use self::excerpt::Excerpt;
use self::facts::Place;
pub use self::facts::{NodeFacts, PodFacts};
pub use self::limits::QuotaFacts;
pub use self::requests::pod_requests;
pub use self::room::{FreeNodes, estimate, room_from_summary};
pub use self::stuck::{StuckPod, stranded};
use self::table::Table;

/// The resource of which every pod takes one.
const PODS: &str = "pods";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    pub nodes: NodeSummary,
    /// Totals over all nodes, ready or not, for the Cluster's status.
    pub resources: ResourceSummary,
    /// What is free on each node that takes pods, for the scheduler.
    pub free: FreeNodes,
}

/// The order of the nodes and of the pods does not matter.
pub fn summarize(nodes: &[&NodeFacts], pods: &[&PodFacts], models: &[ResourceModel]) -> Summary {
    let mut resources = ResourceSummary::default();
    let mut nodes = nodes.to_vec();
    nodes.sort_by(|a, b| a.traits.name.cmp(&b.traits.name));
    nodes.iter().for_each(|node| add(&mut resources.allocatable, node.allocatable.iter()));
    let (mut left, mut rows) =
        (Table::new(resources.allocatable.keys(), nodes.len()), HashMap::with_capacity(nodes.len()));
    for (row, node) in nodes.iter().enumerate() {
        left.add(row, 1, node.allocatable.iter());
        rows.insert(node.traits.name.as_str(), row);
    }

    let (whole, mut waiting) = (left.clone(), Vec::new());
    for pod in pods {
        match &pod.place {
            Place::Node(node) => {
                add(&mut resources.allocated, pod.takes());
                rows.get(&**node).into_iter().for_each(|row| left.add(*row, -1, pod.takes()));
            }
            Place::Waiting => {
                add(&mut resources.allocating, pod.takes());
                waiting.push(*pod);
            }
            Place::Nowhere => {}
        }
    }
    resources.allocatable_modelings = count_grades(models, &left);

    let count = |nodes: usize| i32::try_from(nodes).unwrap_or(i32::MAX);
    let ready = nodes.iter().filter(|node| node.ready).count();
    Summary {
        nodes: NodeSummary { total_num: count(nodes.len()), ready_num: count(ready) },
        resources,
        free: FreeNodes::new(&nodes, &whole, &left, &waiting),
    }
}

fn add<'a>(total: &mut ResourceList, amounts: impl Iterator<Item = (&'a str, Quantity)>) {
    for (name, amount) in amounts {
        match total.get_mut(name) {
            Some(sum) => *sum += amount,
            None => drop(total.insert(name.into(), amount)),
        }
    }
}

/// Counts each node that has a pod slot left under the highest grade whose every minimum it has free.
fn count_grades(models: &[ResourceModel], left: &Table) -> Vec<AllocatableModeling> {
    let grades = models.iter().map(|model| {
        let minimums = Vec::from_iter(model.ranges.iter().map(|range| (left.column(&range.name), range.min.nanos())));
        (AllocatableModeling { grade: model.grade, count: 0 }, minimums)
    });
    let (mut grades, slots) = (Vec::from_iter(grades), left.column(PODS));
    grades.sort_by_key(|(counted, _)| counted.grade);
    for row in left.rows() {
        let amount = |column: Option<usize>| column.map_or(0, |column| row[column].max(0));
        let reached = |minimums: &[_]| minimums.iter().all(|&(column, least)| amount(column) >= least);
        if amount(slots) > 0
            && let Some((counted, _)) = grades.iter_mut().rev().find(|(_, minimums)| reached(minimums))
        {
            counted.count = counted.count.saturating_add(1);
        }
    }
    grades.into_iter().map(|(counted, _)| counted).collect()
}

#[cfg(test)]
mod tests;
