//! The pods that a binding asks of a cluster.

use flotilla_api::binding::{BindingSpec, Component, ReplicaRequirements, TargetCluster};
use flotilla_object::{ObjectExt, ResourceList};
use serde_json::Value;

use super::requests::pod_limits;

/// One unit of a workload: a replica, or a full set of its components.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Demand {
    pub(super) namespace: String,
    pub(super) parts: Vec<(Shape, i64)>,
    is_set: bool,
    /// It is counted as if the nodes had no other pods.
    pub(super) is_alone: bool,
}

/// What nodes and ResourceQuotas judge a pod by.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Shape {
    pub requirements: ReplicaRequirements,
    pub limits: ResourceList,
    pub has_deadline: bool,
    pub looks_across_namespaces: bool,
}

impl Demand {
    /// `template` adds what only ResourceQuotas care about, if it has a pod template in the usual place.
    pub fn of(spec: &BindingSpec, template: Option<&Value>) -> Self {
        let namespace = spec.resource.namespace.clone();
        if spec.components.len() > 1 {
            let part = |it: &Component| {
                (Shape { requirements: component_requirements(it), ..Shape::default() }, it.replicas.max(0).into())
            };
            return Self {
                namespace,
                parts: spec.components.iter().map(part).collect(),
                is_set: true,
                is_alone: false,
            };
        }
        let requirements = spec.replica_requirements.clone().unwrap_or_default();
        let mut shape = Shape { requirements, ..Shape::default() };
        let places = template.into_iter().flat_map(|it| [it.at(&["spec", "template", "spec"]), it.at(&["spec"])]);
        if let Some(pod) = places.flatten().find(|pod| pod.get("containers").is_some()) {
            shape.read(pod);
        }
        Self { namespace, parts: vec![(shape, 1)], is_set: false, is_alone: false }
    }

    /// The same, to be estimated on empty nodes.
    pub fn alone(self) -> Self {
        Self { is_alone: true, ..self }
    }

    /// How many pods the target among these that is named `cluster` stands for.
    pub fn pods_on(&self, targets: &[TargetCluster], cluster: &str) -> i64 {
        let target = targets.iter().find(|target| target.name == cluster);
        target.map_or(0, |target| if self.is_set { self.size() } else { target.replicas.max(0).into() })
    }

    fn size(&self) -> i64 {
        self.parts.iter().map(|(_, count)| count).sum()
    }

    /// The shapes of the last `pods` to be made. A set's leading component tends to start before the others.
    pub(super) fn last(&self, mut pods: i64) -> impl Iterator<Item = (&Shape, i64)> {
        self.parts.iter().rev().map(move |(shape, count)| {
            let taken = if self.is_set { pods.min(*count) } else { pods };
            pods -= taken;
            (shape, taken)
        })
    }
}

impl Shape {
    fn read(&mut self, pod: &Value) {
        self.limits = pod_limits(pod);
        self.has_deadline = pod.at(&["activeDeadlineSeconds"]).is_some();
        if let Some(class) = pod.at(&["priorityClassName"]).and_then(Value::as_str) {
            self.requirements.priority_class_name = class.into();
        }
        self.looks_across_namespaces = ["podAffinity", "podAntiAffinity"].into_iter().any(|kind| {
            let [required, preferred] = ["required", "preferred"]
                .map(|how| pod.list_at(&["affinity", kind, &format!("{how}DuringSchedulingIgnoredDuringExecution")]));
            let mut terms = required.iter().chain(preferred.iter().filter_map(|it| it.get("podAffinityTerm")));
            terms.any(|term| !term.list_at(&["namespaces"]).is_empty() || term.at(&["namespaceSelector"]).is_some())
        });
    }
}

pub fn component_requirements(component: &Component) -> ReplicaRequirements {
    let given = component.replica_requirements.clone().unwrap_or_default();
    ReplicaRequirements {
        node_claim: given.node_claim,
        resource_request: given.resource_request,
        priority_class_name: given.priority_class_name,
        ..ReplicaRequirements::default()
    }
}
