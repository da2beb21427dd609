//! How many pods a workload asks for, and what each needs of a node.

use flotilla_api::binding::{NodeClaim, ReplicaRequirements};
use flotilla_object::{ObjectExt, is_default};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{InterpretError, Kind, Replicas, Result};
use crate::place::capacity::pod_requests;

pub(super) fn read(template: &Value) -> Result<Option<Replicas>> {
    let number = |field| template.int_at(&["spec", field]);
    let (count, pod): (_, &[&str]) = match Kind::of(template) {
        Some(Kind::Deployment | Kind::ReplicaSet | Kind::StatefulSet) => {
            (number("replicas").unwrap_or(1), &["spec", "template", "spec"])
        }
        Some(Kind::Job) => {
            let at_once = number("parallelism").unwrap_or(1).min(number("completions").unwrap_or(i64::MAX));
            (at_once, &["spec", "template", "spec"])
        }
        Some(Kind::Pod) => (1, &["spec"]),
        _ => return Ok(None),
    };
    of_pod(count, template.at(pod).unwrap_or(&Value::Null)).map(Some)
}

pub(super) fn of_pod(count: i64, pod: &Value) -> Result<Replicas> {
    let count = i32::try_from(count).ok().filter(|count| *count >= 0).ok_or_else(|| {
        InterpretError(format!("{count} is not a replica count; give a number from 0 to {}", i32::MAX))
    })?;
    Ok(Replicas { count, requirements: Some(requirements(pod)?) })
}

fn requirements(pod: &Value) -> Result<ReplicaRequirements> {
    let claim = NodeClaim {
        hard_node_affinity: field(
            pod,
            &["affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution"],
        )?,
        node_selector: field(pod, &["nodeSelector"])?,
        tolerations: field(pod, &["tolerations"])?,
    };
    Ok(ReplicaRequirements {
        node_claim: (!is_default(&claim)).then_some(claim),
        resource_request: pod_requests(pod),
        ..ReplicaRequirements::default()
    })
}

fn field<T: DeserializeOwned + Default>(pod: &Value, path: &[&str]) -> Result<T> {
    let Some(value) = pod.at(path) else { return Ok(T::default()) };
    T::deserialize(value).map_err(|error| InterpretError(format!("the pod's {} is malformed: {error}", path.join("."))))
}

pub(super) fn revise(manifest: &mut Value, count: i32) {
    match Kind::of(manifest) {
        Some(Kind::Deployment | Kind::ReplicaSet | Kind::StatefulSet) => manifest.set_at(&["spec", "replicas"], count),
        Some(Kind::Job) => manifest.set_at(&["spec", "parallelism"], count),
        _ => {}
    }
}
