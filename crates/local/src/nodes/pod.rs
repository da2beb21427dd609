//! The life of a simulated pod, as pure decisions.

use std::net::Ipv4Addr;
use std::sync::Arc;

use flotilla_object::{NodeSelector, ObjectExt, StringMap, Time};
use serde::Deserialize;
use serde_json::{Value, json};

use super::NAMES;

/// A pod with such an image is bound and never starts: the way to try out a rollout that fails.
const UNPULLABLE: &str = "fake/";

#[derive(Debug, PartialEq)]
pub enum Step {
    /// To any one of these nodes.
    Bind(Vec<String>),
    Unschedulable,
    FailToPull,
    Start,
    Remove,
}

/// What a scheduler or a kubelet would do next to `pod`, if anything.
pub fn next_step(pod: &Value, nodes: &[Arc<Value>]) -> Option<Step> {
    if pod.is_terminating() {
        // With no grace left it is gone already, or waits for someone's finalizer.
        return (pod.int_at(&["metadata", "deletionGracePeriodSeconds"]) != Some(0)).then_some(Step::Remove);
    }
    if pod.str_at(&["status", "phase"]) != "Pending" || !pod.list_at(&["spec", "schedulingGates"]).is_empty() {
        return None;
    }
    if !pod.str_at(&["spec", "nodeName"]).is_empty() {
        let mut all = ["initContainers", "containers"].into_iter().flat_map(|list| pod.list_at(&["spec", list]));
        return match all.any(is_unpullable) {
            true => pod.at(&["status", "containerStatuses"]).is_none().then_some(Step::FailToPull),
            false => Some(Step::Start),
        };
    }
    let fitting = nodes.iter().filter(|node| fits(pod, node)).map(|node| node.name().to_owned());
    // Other nodes are users' props. They get only the pods that can go nowhere else, such as a DaemonSet's.
    let (own, other): (Vec<_>, Vec<_>) = fitting.partition(|name| NAMES.contains(&name.as_str()));
    match [own, other].into_iter().find(|names| !names.is_empty()) {
        Some(names) => Some(Step::Bind(names)),
        None => {
            let told = pod.list_at(&["status", "conditions"]).iter().any(|said| said["reason"] == "Unschedulable");
            (!told).then_some(Step::Unschedulable)
        }
    }
}

fn fits(pod: &Value, node: &Value) -> bool {
    let labels: StringMap = node.labels().map(|(key, value)| (key.into(), value.into())).collect();
    let required = pod.at(&["spec", "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution"]);
    pod.strings_at(&["spec", "nodeSelector"]).all(|(key, value)| node.label(key) == Some(value))
        && required
            .is_none_or(|terms| NodeSelector::deserialize(terms).is_ok_and(|terms| terms.matches(node.name(), &labels)))
}

fn is_unpullable(container: &Value) -> bool {
    container.str_at(&["image"]).starts_with(UNPULLABLE)
}

/// The status of a pod that waits for an image.
pub fn unpulled(pod: &Value) -> Value {
    let status = |container: &Value| {
        let (name, image) = (&container["name"], &container["image"]);
        let waiting = match is_unpullable(container) {
            true => json!({"reason": "ErrImagePull", "message": format!("there is no image {image}")}),
            false => json!({"reason": "ContainerCreating"}),
        };
        json!({"name": name, "image": image, "imageID": "", "ready": false, "restartCount": 0, "state": {"waiting": waiting}})
    };
    let statuses = |list| Vec::from_iter(pod.list_at(&["spec", list]).iter().map(status));
    json!({"initContainerStatuses": statuses("initContainers"), "containerStatuses": statuses("containers")})
}

/// The status of a pod that no node suits.
pub fn unschedulable(now: Time) -> Value {
    json!({"conditions": [{
        "type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": now,
        "message": "no node matches the pod's node selector and affinity",
    }]})
}

/// The status of a pod whose containers have started. One that is meant to end has succeeded at once.
pub fn started(pod: &Value, ip: Ipv4Addr, now: Time) -> Value {
    let runs = matches!(pod.str_at(&["spec", "restartPolicy"]), "" | "Always");
    let statuses = |list, runs: fn(&Value) -> bool| -> Vec<Value> {
        pod.list_at(&["spec", list]).iter().map(|container| container_status(container, runs(container), now)).collect()
    };
    let conditions = [("PodScheduled", true), ("Initialized", true), ("ContainersReady", runs), ("Ready", runs)].map(
        |(type_, holds)| json!({"type": type_, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now}),
    );
    json!({
        "phase": if runs { "Running" } else { "Succeeded" },
        "podIP": ip,
        "startTime": now,
        "conditions": conditions,
        "initContainerStatuses": statuses("initContainers", |_| false),
        "containerStatuses": statuses("containers", if runs { |_| true } else { |_| false }),
    })
}

fn container_status(container: &Value, runs: bool, now: Time) -> Value {
    let state = match runs {
        true => json!({"running": {"startedAt": now}}),
        false => json!({"terminated": {"exitCode": 0, "reason": "Completed", "startedAt": now, "finishedAt": now}}),
    };
    let (name, image) = (&container["name"], &container["image"]);
    json!({"name": name, "image": image, "imageID": "", "ready": runs, "restartCount": 0, "state": state})
}

#[cfg(test)]
mod tests {
    use super::*;

    fn step(pod: Value) -> Option<Step> {
        let node = |name, disk| Arc::new(json!({"metadata": {"name": name, "labels": {"disk": disk}}}));
        next_step(&pod, &[node("extra", "tape"), node("node-1", "hdd"), node("node-2", "ssd")])
    }

    fn pending(spec: Value) -> Value {
        json!({"spec": spec, "status": {"phase": "Pending"}})
    }

    fn bind(names: &[&str]) -> Option<Step> {
        Some(Step::Bind(names.iter().map(ToString::to_string).collect()))
    }

    #[test]
    fn a_pending_pod_goes_where_its_selector_and_affinity_allow() {
        let field = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["node-1"]}]});
        let pinned = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [field]}});
        for (spec, expected) in [
            (json!({}), bind(&["node-1", "node-2"])),
            (json!({"nodeSelector": {"disk": "ssd"}}), bind(&["node-2"])),
            (json!({"nodeSelector": {"disk": "tape"}}), bind(&["extra"])),
            (json!({"nodeSelector": {"disk": "none"}}), Some(Step::Unschedulable)),
            (json!({"affinity": {"nodeAffinity": pinned}}), bind(&["node-1"])),
            (json!({"schedulingGates": [{"name": "wait"}]}), None),
            (json!({"nodeName": "node-1", "containers": [{"image": "nginx"}]}), Some(Step::Start)),
            (
                json!({"nodeName": "node-1", "containers": [{"image": "nginx"}, {"image": "fake/x"}]}),
                Some(Step::FailToPull),
            ),
        ] {
            assert_eq!(step(pending(spec.clone())), expected, "{spec}");
        }
    }

    #[test]
    fn no_step_is_taken_twice() {
        let now = Time::from_unix(0);
        let mut stuck = pending(json!({"nodeSelector": {"disk": "none"}}));
        stuck["status"]["conditions"] = unschedulable(now)["conditions"].take();
        assert_eq!(step(stuck), None);

        for (policy, phase) in [("Always", "Running"), ("Never", "Succeeded"), ("OnFailure", "Succeeded")] {
            let mut pod =
                pending(json!({"nodeName": "node-1", "restartPolicy": policy, "containers": [{"name": "a"}]}));
            pod["status"] = started(&pod, Ipv4Addr::LOCALHOST, now);
            assert_eq!(pod["status"]["phase"], phase);
            assert_eq!(step(pod), None);
        }

        let ending = |grace| json!({"metadata": {"deletionTimestamp": now, "deletionGracePeriodSeconds": grace}});
        assert_eq!((step(ending(30)), step(ending(0))), (Some(Step::Remove), None));
    }
}
