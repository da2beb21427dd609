use super::*;

fn problems(kind: &str, spec: &str) -> String {
    fields(&admitted(object(kind, &format!("spec: {{{spec}}}")), None).problems).join(" ")
}

#[test]
fn a_policy_gets_its_defaults_even_without_a_spec() {
    let spec = json!({"progressDeadlineSeconds": 600, "onFailure": "Halt", "settleSeconds": 5, "historyLimit": 10});
    assert_eq!(defaulted(object("ClusterRolloutPolicy", "{}"), None)["spec"], spec);
    assert_eq!(defaulted(object("RolloutPolicy", "spec: {settleSeconds: 0}"), None)["spec"]["settleSeconds"], 0);
}

#[test]
fn an_unsound_policy_is_refused_by_field() {
    for (spec, expected) in [
        ("stages: [{name: a, maxConcurrent: 25%, windows: [{schedule: '0 9 * * 1-4', durationSeconds: 9}]}]", ""),
        ("stages: [{name: a, clusters: {clusterNames: [a]}}, {name: rest, soakSeconds: 5}]", ""),
        ("stages: [{name: rest, clusters: {clusterNames: [a]}}]", "spec.stages[0].name"),
        ("stages: [{name: a}, {name: a}]", "spec.stages[1]"),
        ("stages: [{name: 'A b'}]", "spec.stages[0].name"),
        (
            "stages: [{name: a, soakSeconds: -1, maxSkipped: -1}]",
            "spec.stages[0].soakSeconds spec.stages[0].maxSkipped",
        ),
        ("stages: [{name: a, maxConcurrent: 0}]", "spec.stages[0].maxConcurrent"),
        ("stages: [{name: a, maxConcurrent: 101%}]", "spec.stages[0].maxConcurrent"),
        ("stages: [{name: a, maxConcurrent: two}]", "spec.stages[0].maxConcurrent"),
        (
            "stages: [{name: a, windows: [{schedule: soon, timeZone: Mars, durationSeconds: 0}]}]",
            "spec.stages[0].windows[0].schedule spec.stages[0].windows[0].timeZone \
             spec.stages[0].windows[0].durationSeconds",
        ),
        (
            "resourceSelectors: [{apiVersion: v1, kind: Secret, namespace: other}]",
            "spec.resourceSelectors[0].namespace",
        ),
        (
            "progressDeadlineSeconds: 0, settleSeconds: 61, historyLimit: 0",
            "spec.progressDeadlineSeconds spec.settleSeconds spec.historyLimit",
        ),
    ] {
        assert_eq!(problems("RolloutPolicy", spec), expected, "{spec}");
    }
}

#[test]
fn an_action_has_just_the_fields_that_it_uses_and_keeps_them() {
    for (spec, expected) in [
        ("policy: p, action: Approve, release: 2, stage: a", ""),
        ("policy: p, action: Approve", "spec.stage spec.release"),
        ("policy: p, action: Rollback, release: 0", "spec.release"),
        ("policy: '', action: Pause, stage: a", "spec.policy spec.stage"),
    ] {
        assert_eq!(problems("RolloutAction", spec), expected, "{spec}");
    }
    let stored = object("RolloutAction", "spec: {policy: p, action: Pause}");
    let edited = object("RolloutAction", "spec: {policy: p, action: Promote}");
    assert_eq!(fields(&admitted(edited, Some(&stored)).problems), ["spec"]);
}

#[test]
fn an_action_bears_its_creators_name_and_no_other() {
    let mut forged = object("ClusterRolloutAction", "spec: {policy: p, action: Pause}");
    forged.set_annotation(annotation::REQUESTED_BY, "boss");
    let stored = defaulted(forged.clone(), None);
    assert_eq!(stored.annotation(annotation::REQUESTED_BY), Some("creator"));
    assert_eq!(defaulted(forged.clone(), Some(&stored)), stored);

    let reporting = |by: &str| {
        let mut action = stored.clone();
        action.set_at(&["status", "by"], by);
        action
    };
    for (user, action, old, is_forged) in [
        ("creator", stored.clone(), None, false),
        ("creator", forged.clone(), None, true),
        ("boss", forged, Some(&stored), true),
        ("controller", reporting("creator"), Some(&stored), false),
        ("boss", reporting("boss"), Some(&stored), true),
    ] {
        assert_eq!(rollout::forgery(user, &action, old).is_some(), is_forged, "{user}: {action}");
    }
}

#[test]
fn a_policy_that_holds_a_release_back_cannot_be_deleted() {
    for (status, is_refused) in [("phase: Waiting", false), ("failure: broken", true), ("rollback: asked for", true)] {
        let policy = object("RolloutPolicy", &format!("status: {{release: 2, {status}}}"));
        assert_eq!(rollout::deletion_refusal(&policy).is_some(), is_refused, "{status}");
    }
}
