//! What simulated pods and nodes report as their usage, as pure functions.

use std::collections::BTreeMap;

use flotilla_api::keys::annotation::SIMULATED_USAGE;
use flotilla_object::{ObjectExt, Quantity, ResourceList, Time, add_resources};
use serde_json::{Value, json};

pub const API_VERSION: &str = "metrics.k8s.io/v1beta1";
/// A pod's usage holds from the moment that it starts, so no autoscaler need wait for a window to pass.
const WINDOW: &str = "0s";

/// A `PodMetrics`, if the pod runs and has a sound annotation.
pub fn of_pod(pod: &Value, now: Time) -> Option<Value> {
    let containers = containers(pod)?.into_iter().map(|(name, usage)| json!({"name": name, "usage": usage}));
    let mut metrics = frame("PodMetrics", pod, now);
    metrics.set_at(&["metadata", "namespace"], pod.namespace());
    metrics.set_at(&["containers"], Value::from_iter(containers));
    Some(metrics)
}

/// A `NodeMetrics`: the sum over those of `pods` that are on the node.
pub fn of_node(node: &Value, pods: &[Value], now: Time) -> Value {
    let mut usage = idle();
    let own = pods.iter().filter(|pod| pod.str_at(&["spec", "nodeName"]) == node.name());
    own.filter_map(containers).flatten().for_each(|(_, used)| add_resources(&mut usage, &used));
    let mut metrics = frame("NodeMetrics", node, now);
    metrics.set_at(&["usage"], json!(usage));
    metrics
}

/// Reads entries such as `cpu=250m,memory=64Mi,proxy/cpu=10m`. One without a container is for the first.
fn containers(pod: &Value) -> Option<BTreeMap<&str, ResourceList>> {
    let text = pod.annotation(SIMULATED_USAGE).filter(|_| pod.str_at(&["status", "phase"]) == "Running")?;
    let names = pod.list_at(&["spec", "containers"]).iter().map(|container| container.str_at(&["name"]));
    let first = names.clone().next()?;
    let mut containers: BTreeMap<_, _> = names.map(|name| (name, idle())).collect();
    for entry in text.split(',') {
        let (key, amount) = entry.split_once('=')?;
        let (container, resource) = key.trim().split_once('/').unwrap_or((first, key.trim()));
        let amount = amount.trim().parse::<Quantity>().ok().filter(|amount| !amount.is_negative())?;
        *containers.get_mut(container)?.get_mut(resource)? = amount;
    }
    Some(containers)
}

fn idle() -> ResourceList {
    ["cpu", "memory"].map(|resource| (resource.into(), Quantity::default())).into()
}

fn frame(kind: &str, of: &Value, now: Time) -> Value {
    let metadata = json!({"name": of.name(), "labels": BTreeMap::from_iter(of.labels()), "creationTimestamp": now});
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "timestamp": now, "window": WINDOW})
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(usage: Option<&str>, phase: &str) -> Value {
        json!({
            "metadata": {"annotations": {SIMULATED_USAGE: usage}},
            "spec": {"nodeName": "node-1", "containers": [{"name": "web"}, {"name": "proxy"}]},
            "status": {"phase": phase},
        })
    }

    #[test]
    fn the_annotation_sets_the_usage_of_a_running_pod() {
        let (now, busy) = (Time::default(), pod(Some("cpu=250m, memory=64Mi,proxy/cpu=1"), "Running"));
        let expected = json!([
            {"name": "proxy", "usage": {"cpu": "1", "memory": "0"}},
            {"name": "web", "usage": {"cpu": "250m", "memory": "64Mi"}},
        ]);
        assert_eq!(of_pod(&busy, now).unwrap()["containers"], expected);
        let node = of_node(&json!({"metadata": {"name": "node-1"}}), &[busy.clone(), busy], now);
        assert_eq!(node["usage"], json!({"cpu": "2500m", "memory": "128Mi"}));

        assert_eq!(of_pod(&pod(Some("cpu=1"), "Pending"), now), None);
        for usage in [None, Some(""), Some("cpu"), Some("cpu=-1"), Some("gpu=1"), Some("other/cpu=1")] {
            assert_eq!(of_pod(&pod(usage, "Running"), now), None, "{usage:?}");
        }
    }
}
