//! Which pods count towards a metric, and what they request.

use flotilla_object::{ObjectExt, Quantity, Time};
use serde_json::Value;

use super::wire::Sample;

/// For so long after its start, a pod's CPU counts only if it was ready throughout the sample.
const WARM_UP: i64 = 300;
/// A pod that has been unready since so shortly after its start has never been ready.
const FIRST_PROBE: i64 = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Usage {
    Measured(Quantity),
    /// It is starting, and what it uses says nothing about the load.
    Unready,
    Missing,
}

/// `None` for a pod that has ended or is ending.
pub fn usage(pod: &Value, sample: Option<&Sample>, is_cpu: bool, now: Time) -> Option<Usage> {
    match (pod.str_at(&["status", "phase"]), sample) {
        _ if pod.is_terminating() => None,
        ("Failed" | "Succeeded", _) => None,
        ("Pending", _) => Some(Usage::Unready),
        (_, None) => Some(Usage::Missing),
        (_, Some(sample)) if is_cpu && is_warm(pod, sample, now) != Some(true) => Some(Usage::Unready),
        (_, Some(sample)) => Some(Usage::Measured(sample.value)),
    }
}

pub fn is_ready(pod: &Value) -> bool {
    !pod.is_terminating() && readiness(pod).is_some_and(|ready| ready["status"] == "True")
}

/// What the pod, or one container of it, requests of a resource.
pub fn request(pod: &Value, resource: &str, container: Option<&str>) -> Result<Quantity, String> {
    let of = |holder: &Value| Quantity::from_json(holder.at(&["resources", "requests", resource])?).ok();
    if let Some(whole) = pod.at(&["spec"]).and_then(of).filter(|_| container.is_none()) {
        return Ok(whole);
    }
    let sidecars = pod.list_at(&["spec", "initContainers"]).iter().filter(|it| it["restartPolicy"] == "Always");
    let all = pod.list_at(&["spec", "containers"]).iter().chain(sidecars);
    all.filter(|it| container.is_none_or(|name| it["name"] == name)).try_fold(Quantity::default(), |sum, it| {
        let lacking = || format!("the container {} requests no {resource}; set its request", it.str_at(&["name"]));
        Ok(sum + of(it).ok_or_else(lacking)?)
    })
}

fn readiness(pod: &Value) -> Option<&Value> {
    pod.list_at(&["status", "conditions"]).iter().find(|condition| condition["type"] == "Ready")
}

fn is_warm(pod: &Value, sample: &Sample, now: Time) -> Option<bool> {
    let started: Time = pod.str_at(&["status", "startTime"]).parse().ok()?;
    let since: Time = readiness(pod)?.str_at(&["lastTransitionTime"]).parse().ok()?;
    Some(match now.seconds_since(started) < WARM_UP {
        true => is_ready(pod) && sample.began.is_none_or(|began| began >= since),
        false => is_ready(pod) || since.seconds_since(started) >= FIRST_PROBE,
    })
}
