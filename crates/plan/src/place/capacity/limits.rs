//! A member's ResourceQuota, as a bound on room in its namespace.

use flotilla_object::{ObjectExt, Quantity, Requirement, ResourceList};
use serde_json::Value;

use super::demand::{Demand, Shape};
use super::requests::amounts;
use super::{PODS, Promise};
use crate::place::quota::pod_resource;

#[derive(Clone, Debug, PartialEq)]
pub struct QuotaFacts {
    left: ResourceList,
    /// It counts the pods that meet all of these. The key is the scope's name.
    scopes: Vec<Requirement>,
}

impl QuotaFacts {
    pub fn of(quota: &Value) -> Self {
        let (mut left, used) = (amounts(quota.at(&["spec", "hard"])), amounts(quota.at(&["status", "used"])));
        for (name, hard) in &mut left {
            *hard = *hard - used.get(name).copied().unwrap_or_default();
        }
        let scope = |name: &str, operator: &str, values: &[Value]| Requirement {
            key: name.into(),
            operator: operator.into(),
            values: values.iter().filter_map(Value::as_str).map(str::to_owned).collect(),
        };
        let named = quota.list_at(&["spec", "scopes"]).iter().filter_map(Value::as_str);
        let selected = quota.list_at(&["spec", "scopeSelector", "matchExpressions"]).iter();
        let selected =
            selected.map(|it| scope(it.str_at(&["scopeName"]), it.str_at(&["operator"]), it.list_at(&["values"])));
        Self { left, scopes: named.map(|name| scope(name, "Exists", &[])).chain(selected).collect() }
    }

    /// How many more units of `demand` it admits, after the pods that are promised in the same namespace.
    pub(super) fn room(&self, demand: &Demand, promised: &[Promise]) -> i64 {
        let promised = || promised.iter().filter(|promise| promise.demand.namespace == demand.namespace);
        let counts = self.left.iter().filter_map(|(name, left)| {
            let taken = self.charge(name, promised().flat_map(|promise| promise.demand.last(promise.pods)));
            (*left - taken).holds(self.charge(name, demand.parts.iter().map(|(shape, count)| (shape, *count))))
        });
        counts.min().unwrap_or(i64::MAX)
    }

    fn charge<'a>(&self, name: &str, pods: impl Iterator<Item = (&'a Shape, i64)>) -> Quantity {
        let each = |shape: &Shape| match (name.strip_prefix("limits."), pod_resource(name)) {
            (Some(limited), _) => shape.limits.get(limited).copied(),
            (None, Some(PODS)) => Some(Quantity::from_units(1)),
            (None, requested) => shape.requirements.resource_request.get(requested?).copied(),
        };
        let counted = pods.filter(|(shape, _)| self.scopes.iter().all(|scope| is_within(shape, scope)));
        counted.filter_map(|(shape, count)| Some(each(shape)?.times(count))).fold(Quantity::default(), |a, b| a + b)
    }
}

fn is_within(pod: &Shape, scope: &Requirement) -> bool {
    let asks = |name: &str| pod.requirements.resource_request.contains_key(name) || pod.limits.contains_key(name);
    match scope.key.as_str() {
        "Terminating" => pod.has_deadline,
        "NotTerminating" => !pod.has_deadline,
        "BestEffort" => !asks("cpu") && !asks("memory"),
        "NotBestEffort" => asks("cpu") || asks("memory"),
        "PriorityClass" => scope.holds(Some(&*pod.requirements.priority_class_name).filter(|name| !name.is_empty())),
        "CrossNamespacePodAffinity" => pod.looks_across_namespaces,
        _ => false,
    }
}
