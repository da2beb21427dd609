//! What one pod asks of a node, as the Kubernetes scheduler reckons it.

use flotilla_object::{ObjectExt, Quantity, ResourceList, add_resources};
use serde_json::Value;

/// The requests of a pod, or of the pods that a template will make. Zero amounts are left out.
pub fn pod_requests(pod_spec: &Value) -> ResourceList {
    // A pod-level request replaces the containers' sum; a pod-level limit counts only where nothing is requested.
    let mut total = amounts(pod_spec.at(&["resources", "limits"]));
    total.extend(peak(pod_spec, container_requests));
    total.extend(amounts(pod_spec.at(&["resources", "requests"])));
    add_resources(&mut total, &amounts(pod_spec.at(&["overhead"])));
    total.retain(|_, amount| *amount > Quantity::default());
    total
}

pub(super) fn pod_limits(pod_spec: &Value) -> ResourceList {
    let limits = |holder: &Value| amounts(holder.at(&["resources", "limits"]));
    let mut total = peak(pod_spec, limits);
    total.extend(limits(pod_spec));
    total.retain(|_, amount| *amount > Quantity::default());
    total
}

/// The most that the pod's containers come to at any one time.
fn peak(pod_spec: &Value, of_container: fn(&Value) -> ResourceList) -> ResourceList {
    // Init containers run one at a time, each beside the sidecars that started before it.
    let mut running = ResourceList::new();
    let mut starting = ResourceList::new();
    for container in pod_spec.list_at(&["initContainers"]) {
        let mut needs = of_container(container);
        if container.str_at(&["restartPolicy"]) == "Always" {
            add_resources(&mut running, &needs);
        } else {
            add_resources(&mut needs, &running);
            raise(&mut starting, needs);
        }
    }
    for container in pod_spec.list_at(&["containers"]) {
        add_resources(&mut running, &of_container(container));
    }
    raise(&mut running, starting);
    running
}

/// The API server fills in a missing request from the limit, but only in a Pod, not in a template.
fn container_requests(container: &Value) -> ResourceList {
    let mut requests = amounts(container.at(&["resources", "limits"]));
    requests.extend(amounts(container.at(&["resources", "requests"])));
    requests
}

fn raise(floor: &mut ResourceList, other: ResourceList) {
    for (name, amount) in other {
        let held = floor.entry(name).or_default();
        *held = amount.max(*held);
    }
}

/// Reads a resource list that an API server has already validated.
pub(super) fn amounts(list: Option<&Value>) -> ResourceList {
    let entries = list.and_then(Value::as_object).into_iter().flatten();
    entries.filter_map(|(name, amount)| Some((name.clone(), Quantity::from_json(amount).ok()?))).collect()
}
