//! Tying a pod to a node, and keeping etcd's members off each other's. Pure.
//!
//! Each rule is added to the user's own affinity, so that both must hold.

use std::collections::BTreeSet;

use flotilla_object::{ObjectExt, StringMap};
use serde_json::{Value, json};

pub(super) const ZONE: &str = "topology.kubernetes.io/zone";
const HOSTNAME: &str = "kubernetes.io/hostname";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// Where a member's new directory should not be. A rule between pods would not do, since the pod that makes a
/// directory has ended before the next is scheduled.
#[derive(Debug, Default)]
pub(super) struct Taken {
    pub barred_nodes: BTreeSet<String>,
    /// These, and the zones, are used only if there is no other.
    pub shunned_nodes: BTreeSet<String>,
    pub zones: BTreeSet<String>,
}

pub(super) fn pin(pod: &mut Value, node: &str) {
    require(pod, name_is("In", node));
}

pub(super) fn avoid(pod: &mut Value, taken: &Taken) {
    taken.barred_nodes.iter().for_each(|node| require(pod, name_is("NotIn", node)));
    let nodes = taken.shunned_nodes.iter().map(|node| json!({"matchFields": [name_is("NotIn", node)]}));
    let zones = taken
        .zones
        .iter()
        .map(|zone| json!({"matchExpressions": [{"key": ZONE, "operator": "NotIn", "values": [zone]}]}));
    for preference in nodes.chain(zones) {
        push(pod, &["spec", "affinity", "nodeAffinity", PREFERRED], json!({"weight": 100, "preference": preference}));
    }
}

/// Never on a node with another of `fellows`, and in another zone if possible.
pub(super) fn repel(pod: &mut Value, fellows: &StringMap) {
    let term = |key| json!({"labelSelector": {"matchLabels": fellows}, "topologyKey": key});
    push(pod, &["spec", "affinity", "podAntiAffinity", REQUIRED], term(HOSTNAME));
    push(
        pod,
        &["spec", "affinity", "podAntiAffinity", PREFERRED],
        json!({"weight": 100, "podAffinityTerm": term(ZONE)}),
    );
}

/// A test of a field may have only one value.
fn name_is(operator: &str, node: &str) -> Value {
    json!({"key": "metadata.name", "operator": operator, "values": [node]})
}

/// Adds the test to each of the user's alternatives.
fn require(pod: &mut Value, test: Value) {
    let path = ["spec", "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"];
    let mut terms = pod.list_at(&path).to_vec();
    if terms.is_empty() {
        terms.push(json!({}));
    }
    terms.iter_mut().for_each(|term| push(term, &["matchFields"], test.clone()));
    pod.set_at(&path, terms);
}

fn push(object: &mut Value, path: &[&str], item: Value) {
    let list = [object.list_at(path), &[item]].concat();
    object.set_at(path, list);
}
