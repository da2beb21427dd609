//! The little that is kept of a member's nodes and pods.
//!
//! Facts leave out heartbeats and everything else that does not bear on room, so most events leave them equal.
//! A field that they read must be in its [`Excerpt`](super::Excerpt).

use std::sync::Arc;

use flotilla_object::{ObjectExt, Quantity, Taint};
use serde::Deserialize;
use serde_json::Value;

use super::compact::{Amounts, Labels};
use super::{PODS, pod_requests, requests::amounts};

#[derive(Clone, Debug, PartialEq)]
pub struct NodeFacts {
    pub(super) traits: Arc<NodeTraits>,
    pub(super) ready: bool,
    pub(super) cordoned: bool,
    pub(super) allocatable: Amounts,
}

/// What a pod chooses a node by.
#[derive(Debug, Default, PartialEq)]
pub(super) struct NodeTraits {
    pub name: String,
    pub labels: Labels,
    pub taints: Vec<Taint>,
}

impl NodeFacts {
    pub fn of(node: &Value) -> Self {
        let is_ready = |condition: &Value| ["type", "status"].map(|key| condition.str_at(&[key])) == ["Ready", "True"];
        let taints = node.list_at(&["spec", "taints"]).iter().filter_map(|taint| Taint::deserialize(taint).ok());
        Self {
            traits: Arc::new(NodeTraits {
                name: node.name().into(),
                labels: Labels::new(node.labels()),
                taints: taints.collect(),
            }),
            ready: node.list_at(&["status", "conditions"]).iter().any(is_ready),
            cordoned: node.at(&["spec", "unschedulable"]) == Some(&Value::Bool(true)),
            allocatable: Amounts::new(amounts(node.at(&["status", "allocatable"]))),
        }
    }
}

/// About 200 bytes for a pod that asks for CPU and memory.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodFacts {
    pub(super) place: Place,
    requests: Amounts,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    Node(Box<str>),
    Waiting,
    /// It has ended, or was deleted before it got a node.
    Nowhere,
}

impl PodFacts {
    pub fn of(pod: &Value) -> Self {
        let node = pod.str_at(&["spec", "nodeName"]);
        let has_ended = matches!(pod.str_at(&["status", "phase"]), "Succeeded" | "Failed");
        if has_ended || (node.is_empty() && pod.is_terminating()) {
            return Self { place: Place::Nowhere, requests: Amounts::default() };
        }
        let place = if node.is_empty() { Place::Waiting } else { Place::Node(node.into()) };
        Self { place, requests: Amounts::new(pod.at(&["spec"]).map(pod_requests).unwrap_or_default()) }
    }

    /// What the pod takes, its slot included.
    pub(super) fn takes(&self) -> impl Iterator<Item = (&str, Quantity)> {
        self.requests.iter().chain([(PODS, Quantity::from_units(1))])
    }
}
