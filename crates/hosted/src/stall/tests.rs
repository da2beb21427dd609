use serde_json::json;

use super::*;

const BIRTH: &str = "2030-01-01T00:00:00Z";

fn verdict(status: Value, events: &[(&str, &str)], age: i64) -> String {
    let volumes = json!([{"persistentVolumeClaim": {"claimName": "data"}}]);
    let pod =
        json!({"metadata": {"name": "p", "creationTimestamp": BIRTH}, "spec": {"volumes": volumes}, "status": status});
    let events: Vec<_> = events.iter().map(|(reason, message)| json!({"reason": reason, "message": message})).collect();
    match diagnose(&pod, &events, BIRTH.parse::<Time>().unwrap().plus_seconds(age)) {
        Verdict::Waiting(what) => format!("waits for {what}"),
        Verdict::Stalled { reason, cause, log } => {
            format!("{reason}{}: {cause}", if log.is_some() { "+log" } else { "" })
        }
    }
}

#[test]
fn a_pod_without_a_node_stalls_unless_help_is_coming() {
    let (full, unbound) = ("Insufficient cpu", "pod has unbound immediate PersistentVolumeClaims");
    let provisioning = ("ExternalProvisioning", "");
    for (message, events, age, expected) in [
        (full, &[][..], 1, "waits for pod p to be scheduled"),
        (full, &[], 5, "Unschedulable: it cannot be scheduled: Insufficient cpu"),
        (full, &[("TriggeredScaleUp", "")], 500, "waits for"),
        (unbound, &[], 5, "UnboundClaim: its claim data is not bound: pod has unbound"),
        (unbound, &[provisioning], 30, "waits for"),
        (unbound, &[provisioning], 100, "UnboundClaim"),
        (
            unbound,
            &[provisioning, ("ProvisioningFailed", "no class")],
            5,
            "UnboundClaim: its claim data is not bound: no class",
        ),
    ] {
        let status = json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": message}]});
        let found = verdict(status, events, age);
        assert!(found.starts_with(expected), "{found}");
    }
}

#[test]
fn a_container_stalls_when_it_cannot_start_or_keeps_ending() {
    let waiting = |reason| json!({"waiting": {"reason": reason, "message": "why"}});
    let running = json!({"running": {"startedAt": BIRTH}});
    let ended = json!({"terminated": {"exitCode": 1, "reason": "Error", "finishedAt": BIRTH}});
    let mount = [("FailedMount", "not a directory")];
    for (state, restarts, events, age, expected) in [
        (waiting("ContainerCreating"), 0, &[][..], 300, "waits for pod p to start"),
        (waiting("ContainerCreating"), 0, &mount, 5, "waits for"),
        (waiting("ContainerCreating"), 0, &mount, 30, "CannotStart: it cannot start: not a directory"),
        (waiting("ImagePullBackOff"), 0, &[], 1, "ImagePull: cannot pull the image i:1 (ImagePullBackOff): why"),
        (waiting("CreateContainerConfigError"), 0, &[], 1, "CannotStart: c cannot start: why"),
        (waiting("CrashLoopBackOff"), 1, &[], 200, "CrashLoop+log: c keeps crashing (Error, exit code 1)"),
        (ended.clone(), 0, &[], 1, "waits for"),
        (ended.clone(), 1, &[], 1, "CrashLoop+log"),
        (running.clone(), 1, &[], 10, "waits for c to answer"),
        (running.clone(), 2, &[], 10, "CrashLoop+log"),
        (running.clone(), 2, &[], 70, "waits for c to answer"),
        (running.clone(), 0, &[], 100, "NotReady+log: waited more than 90 s for c to answer"),
    ] {
        let last = if restarts > 0 { ended.clone() } else { json!({}) };
        let container =
            json!({"name": "c", "image": "i:1", "state": state, "lastState": last, "restartCount": restarts});
        let found = verdict(json!({"containerStatuses": [container]}), events, age);
        assert!(found.starts_with(expected), "{container}: {found}");
    }
}

#[test]
fn encrypting_may_take_long_and_needs_an_image_that_can() {
    let ended = |log| json!({"terminated": {"exitCode": 1, "message": log, "reason": "Error", "finishedAt": BIRTH}});
    for (state, restarts, age, expected) in [
        (json!({"running": {"startedAt": BIRTH}}), 0, 900, "waits for the stored Secrets and Works to be encrypted"),
        (ended("error: cannot list"), 1, 1, "CrashLoop+log: encrypt-stored keeps crashing"),
        (ended("error: unrecognized subcommand 'encrypt-stored'"), 1, 1, "CannotStart: the image i:1 is too old"),
    ] {
        let container = json!({"name": REWRITER, "image": "i:1", "state": state, "restartCount": restarts});
        let found = verdict(json!({"initContainerStatuses": [container]}), &[], age);
        assert!(found.starts_with(expected), "{container}: {found}");
    }
}
