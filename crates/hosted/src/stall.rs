//! Tells a pod that is on its way from one that will not get ready, from what the host reports of it.

use flotilla_object::{ObjectExt, Time};
use serde_json::Value;

use super::servers::{GATE, REWRITER};

/// The reason of a container that runs and does not answer.
pub(super) const NOT_READY: &str = "NotReady";
pub(super) const CRASH_LOOP: &str = "CrashLoop";

/// What an image of Flotilla says to a task that is newer than it.
pub(super) const NO_SUCH_TASK: &str = "unrecognized subcommand";
/// What any program says when its disk is full.
const NO_SPACE: &str = "no space left on device";

/// How many seconds each thing may take before it counts as a stall.
pub(super) const SCHEDULING: i64 = 3;
const PROVISIONING: i64 = 90;
const MOUNTING: i64 = 20;
const STARTING: i64 = 90;
/// A container that runs again after an exit this recent is still looping.
const LOOPING: i64 = 60;

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Waiting(String),
    Stalled { reason: &'static str, cause: String, log: Option<Log> },
}

/// Whose lines would say more.
#[derive(Debug, PartialEq)]
pub(super) struct Log {
    pub container: String,
    pub previous: bool,
}

pub(super) fn age(object: &Value, now: Time) -> i64 {
    since(&object["metadata"]["creationTimestamp"], now).unwrap_or_default()
}

/// `events` are those of the pod and of its claims.
pub(super) fn diagnose(pod: &Value, events: &[Value], now: Time) -> Verdict {
    let scheduled = pod.list_at(&["status", "conditions"]).iter().find(|it| it["type"] == "PodScheduled");
    if let Some(condition) = scheduled.filter(|it| it["status"] == "False") {
        return unscheduled(pod, condition.str_at(&["message"]), events, now);
    }
    let containers = ["initContainerStatuses", "containerStatuses"].map(|list| pod.list_at(&["status", list]));
    let unready = containers.into_iter().flatten().filter(|container| container["ready"] != true);
    if let Some(verdict) = unready.clone().find_map(|container| failing(container, now)) {
        return verdict;
    }
    if let Some(running) = unready.clone().find(|container| container.at(&["state", "running"]).is_some()) {
        let name = running.str_at(&["name"]);
        let what = match name {
            GATE => "a policy and a binding to pass admission".into(),
            // That takes the longer the more there are, and ends by itself if it fails.
            REWRITER => return Verdict::Waiting("the stored Secrets and Works to be encrypted".into()),
            _ => format!("{name} to answer"),
        };
        return match since(&running["state"]["running"]["startedAt"], now) {
            Some(waited) if waited > STARTING => Verdict::Stalled {
                reason: NOT_READY,
                cause: format!("waited more than {STARTING} s for {what}"),
                log: Some(Log { container: name.into(), previous: false }),
            },
            _ => Verdict::Waiting(what),
        };
    }
    // The events of a failed mount outlast its success, so they count only until the kubelet gets further.
    let trouble = latest(events, &["FailedMount", "FailedCreatePodSandBox"]);
    match trouble.filter(|_| age(pod, now) > MOUNTING && latest(events, &["Pulling", "Pulled"]).is_none()) {
        Some(message) if !message.contains("timed out waiting") => {
            stalled("CannotStart", format!("it cannot start: {message}"))
        }
        _ => Verdict::Waiting(format!("pod {} to start", pod.name())),
    }
}

fn unscheduled(pod: &Value, message: &str, events: &[Value], now: Time) -> Verdict {
    let claim =
        pod.list_at(&["spec", "volumes"]).iter().find_map(|it| it["persistentVolumeClaim"]["claimName"].as_str());
    let lower = message.to_lowercase();
    let claim = claim.filter(|_| lower.contains("persistentvolumeclaim") || lower.contains("persistent volumes"));
    let failure = latest(events, &["ProvisioningFailed", "FailedBinding"]);
    let patience = match latest(events, &["TriggeredScaleUp", "Nominated"]) {
        Some(_) => i64::MAX,
        None if failure.is_none() && latest(events, &["ExternalProvisioning", "Provisioning"]).is_some() => {
            PROVISIONING
        }
        None => SCHEDULING,
    };
    match claim {
        _ if age(pod, now) <= patience => Verdict::Waiting(format!("pod {} to be scheduled", pod.name())),
        Some(claim) => {
            stalled("UnboundClaim", format!("its claim {claim} is not bound: {}", failure.unwrap_or(message)))
        }
        None => {
            let terms = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";
            let test = pod.pointer(&format!("{terms}/0/matchFields/0")).unwrap_or(&Value::Null);
            let tie = match test["values"][0].as_str() {
                Some(_) if test["operator"] == "NotIn" => " (each etcd member needs a node of its own)".into(),
                Some(node) => format!(" (it is tied to the node {node})"),
                None => String::new(),
            };
            stalled("Unschedulable", format!("it cannot be scheduled{tie}: {message}"))
        }
    }
}

fn failing(container: &Value, now: Time) -> Option<Verdict> {
    let (name, state) = (container.str_at(&["name"]), &container["state"]);
    let (waiting, message) = (state.str_at(&["waiting", "reason"]), state.str_at(&["waiting", "message"]));
    match waiting {
        "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull" | "RegistryUnavailable" => {
            let image = container.str_at(&["image"]);
            return Some(stalled("ImagePull", format!("cannot pull the image {image} ({waiting}): {message}")));
        }
        "CreateContainerConfigError" | "CreateContainerError" | "RunContainerError" => {
            return Some(stalled("CannotStart", format!("{name} cannot start: {message}")));
        }
        _ => {}
    }
    let ended = state.at(&["terminated"]);
    let exit = ended.or(container.at(&["lastState", "terminated"]))?;
    let (restarts, code) = (container.int_at(&["restartCount"])?, exit.int_at(&["exitCode"])?);
    let is_recent = since(&exit["finishedAt"], now).is_some_and(|seconds| seconds < LOOPING);
    let loops = waiting == "CrashLoopBackOff" || (code != 0 && is_recent && restarts + i64::from(ended.is_some()) > 1);
    loops.then(|| match exit.str_at(&["reason"]) {
        "StartError" => stalled("CannotStart", format!("{name} cannot start: {}", exit.str_at(&["message"]))),
        _ if name == REWRITER && exit.str_at(&["message"]).contains(NO_SUCH_TASK) => stalled(
            "CannotStart",
            format!(
                "the image {} is too old to encrypt what is stored; give the image of this version",
                container.str_at(&["image"])
            ),
        ),
        _ if exit.str_at(&["message"]).contains(NO_SPACE) => stalled(
            "DiskFull",
            format!("{name} cannot run because its disk is full; free some space on its node, or enlarge its claim"),
        ),
        reason => Verdict::Stalled {
            reason: CRASH_LOOP,
            cause: format!("{name} keeps crashing ({reason}, exit code {code})"),
            log: Some(Log { container: name.into(), previous: state.at(&["running"]).is_some() }),
        },
    })
}

fn latest<'a>(events: &'a [Value], reasons: &[&str]) -> Option<&'a str> {
    let matching = events.iter().filter(|event| reasons.contains(&event.str_at(&["reason"])));
    matching.max_by_key(|event| event.str_at(&["lastTimestamp"])).map(|event| event.str_at(&["message"]))
}

fn since(time: &Value, now: Time) -> Option<i64> {
    Some(now.seconds_since(time.as_str()?.parse().ok()?))
}

fn stalled(reason: &'static str, cause: String) -> Verdict {
    Verdict::Stalled { reason, cause, log: None }
}

#[cfg(test)]
mod tests;
