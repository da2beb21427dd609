use serde_json::json;

use super::*;

fn policy(namespace: &str, name: &str, spec: Value) -> OverridePolicy {
    serde_json::from_value(json!({"metadata": {"namespace": namespace, "name": name}, "spec": spec})).unwrap()
}

fn rule(overriders: Value) -> OverridePolicy {
    policy("shop", "p", json!({"overrideRules": [{"overriders": overriders}]}))
}

fn run(mut object: Value, policies: &[&OverridePolicy]) -> Result<(Value, Applied), OverrideError> {
    let mut cluster = Cluster::default();
    cluster.metadata.name = "member1".to_owned();
    let before = object.clone();
    let applied = apply(&mut object, &[], policies, &cluster).inspect_err(|_| assert_eq!(object, before))?;
    Ok((object, applied))
}

fn object(api_version: &str, kind: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": "shop", "name": "web", "labels": {"tier": "web"}});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

fn pod() -> Value {
    object("v1", "Pod", json!({"containers": [{"name": "app", "image": "web:v1"}]}))
}

#[test]
fn policies_apply_by_scope_then_specificity_then_name() {
    let appending = |namespace, name, selector: Value| {
        let rule =
            json!({"overriders": {"argsOverrider": [{"containerName": "app", "operator": "add", "value": [name]}]}});
        policy(namespace, name, json!({"resourceSelectors": selector, "overrideRules": [rule]}))
    };
    let policies = [
        appending("shop", "a", json!([{"apiVersion": "v1", "kind": "Pod", "name": "web"}])),
        appending(
            "shop",
            "b",
            json!([{"apiVersion": "v1", "kind": "Pod", "labelSelector": {"matchLabels": {"tier": "web"}}}]),
        ),
        appending("shop", "d", json!([])),
        appending("shop", "c", json!([{"apiVersion": "v1", "kind": "Pod"}])),
        appending("shop", "other-kind", json!([{"apiVersion": "v1", "kind": "Secret"}])),
        appending("bank", "other-namespace", json!([])),
        appending("", "z", json!([{"apiVersion": "v1", "kind": "Pod", "name": "web"}])),
    ];
    let (pod, applied) = run(pod(), &policies.each_ref()).unwrap();
    assert_eq!(pod["spec"]["containers"][0]["args"], json!(["z", "c", "d", "b", "a"]));
    let recorded = applied.annotations().into_iter().map(|(key, text)| {
        let rules: Vec<Value> = serde_json::from_str(&text).unwrap();
        (key, rules.iter().map(|rule| rule["policyName"].as_str().unwrap()).collect::<String>())
    });
    assert!(recorded.eq([(APPLIED_CLUSTER_OVERRIDES, "z".to_owned()), (APPLIED_OVERRIDES, "abcd".to_owned())]));
}

#[test]
fn namespaced_selectors_see_cluster_wide_changes() {
    let add = |key: &str| json!({"labelsOverrider": [{"operator": "add", "value": {key: "yes"}}]});
    let first = policy("", "first", json!({"overriders": add("edge")}));
    let selector = json!({"apiVersion": "v1", "kind": "Pod", "labelSelector": {"matchLabels": {"edge": "yes"}}});
    let second = policy("shop", "second", json!({"resourceSelectors": [selector], "overriders": add("seen")}));
    assert_eq!(run(pod(), &[&second, &first]).unwrap().0["metadata"]["labels"]["seen"], "yes");

    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}});
    let (_, applied) = run(namespace, &[&first, &rule(add("never"))]).unwrap();
    assert_eq!((applied.cluster_wide.len(), applied.namespaced.len()), (1, 0));
}

#[test]
fn a_policy_with_no_rule_for_the_cluster_is_not_listed() {
    let elsewhere = json!({
        "targetCluster": {"exclude": ["member1"]},
        "overriders": {"plaintext": [{"path": "/spec", "operator": "remove"}]},
    });
    let listed = policy("shop", "listed", json!({"overrideRules": [elsewhere]}));
    let top_level = policy("shop", "top-level", elsewhere);
    let (object, applied) = run(pod(), &[&listed, &top_level]).unwrap();
    assert_eq!((object, applied.annotations()), (pod(), vec![]));
}

#[test]
fn container_overriders_know_each_pod_template() {
    let policy = rule(json!({
        "imageOverrider": [{"component": "Tag", "operator": "replace", "value": "v2"}],
        "commandOverrider": [{"containerName": "setup", "operator": "add", "value": ["run"]}],
        "argsOverrider": [{"containerName": "app", "operator": "remove", "value": ["-v"]}],
    }));
    let before = json!({
        "initContainers": [{"name": "setup", "image": "setup:v1"}],
        "containers": [{"name": "app", "image": "web", "args": ["-v", "-q", "-v"]}],
    });
    let after = json!({
        "initContainers": [{"name": "setup", "image": "setup:v2", "command": ["run"]}],
        "containers": [{"name": "app", "image": "web:v2", "args": ["-q"]}],
    });
    let cases: [(_, _, &[&str], _); 7] = [
        ("v1", "Pod", &[], &after),
        ("apps/v1", "Deployment", &["template"], &after),
        ("apps/v1", "DaemonSet", &["template"], &after),
        ("batch/v1", "Job", &["template"], &after),
        ("batch/v1", "CronJob", &["template", "jobTemplate"], &after),
        ("example.com/v1", "Deployment", &["template"], &before),
        ("example.com/v1", "Pod", &[], &before),
    ];
    for (api_version, kind, nesting, expected) in cases {
        let wrap = |spec: &Value| {
            object(api_version, kind, nesting.iter().fold(spec.clone(), |spec, &field| json!({field: {"spec": spec}})))
        };
        assert_eq!(run(wrap(&before), &[&policy]).unwrap().0, wrap(expected), "{api_version} {kind}");
    }
}

#[test]
fn overriders_run_in_a_fixed_order() {
    let policy = rule(json!({
        "plaintext": [
            {"path": "/spec/list/-", "operator": "add", "value": 3},
            {"path": "/spec/list/-2", "operator": "replace", "value": 9},
            {"path": "/spec/list/0", "operator": "remove"},
            {"path": "/metadata/labels/a~1b", "operator": "replace", "value": "last"},
        ],
        "fieldOverrider": [{"fieldPath": "/metadata/annotations/conf", "json": [{"subPath": "/0", "operator": "add", "value": 1}]}],
        "annotationsOverrider": [{"operator": "add", "value": {"conf": "[]"}}],
        "labelsOverrider": [
            {"operator": "add", "value": {"a/b": "first"}},
            {"operator": "replace", "value": {"absent": "x"}},
            {"operator": "remove", "value": {"tier": "", "absent": ""}},
        ],
        "imageOverrider": [{"predicate": {"path": "/spec/runs"}, "component": "Tag", "operator": "add", "value": "-eu"}],
    }));
    let (gadget, _) =
        run(object("example.com/v1", "Gadget", json!({"runs": "web:v1", "list": [1, 2]})), &[&policy]).unwrap();
    assert_eq!(gadget["spec"], json!({"runs": "web:v1-eu", "list": [9, 3]}));
    assert_eq!(gadget["metadata"]["labels"], json!({"a/b": "last"}));
    assert_eq!(gadget["metadata"]["annotations"], json!({"conf": "[1]"}));
}

#[test]
fn an_error_names_the_place_and_changes_nothing() {
    let policy = rule(json!({"plaintext": [
        {"path": "/metadata/annotations/first", "operator": "add", "value": "x"},
        {"path": "/spec/replicas", "operator": "replace", "value": 2},
    ]}));
    assert_eq!(
        run(pod(), &[&policy]).unwrap_err().to_string(),
        "OverridePolicy shop/p, overrideRules[0].overriders.plaintext[1]: \
         cannot replace /spec/replicas: there is no field \"replicas\""
    );
}

#[test]
fn a_large_override_is_recorded_by_name() {
    let policy = rule(json!({"plaintext": [{"path": "/spec/blob", "operator": "add", "value": "x".repeat(300_000)}]}));
    let (_, applied) = run(pod(), &[&policy]).unwrap();
    assert_eq!(applied.annotations(), [(APPLIED_OVERRIDES, r#"[{"policyName":"p","overriders":{}}]"#.to_owned())]);
}

#[test]
fn a_namespaces_bounds_are_only_labelled_by_an_override_that_does_not_name_their_kind() {
    let edits =
        [("/spec/hard", json!("lifted")), ("/metadata/finalizers", json!(["x"])), ("/metadata/labels/a", json!("b"))];
    let plaintext = edits.map(|(path, value)| json!({"operator": "add", "path": path, "value": value}));
    let named = json!([{"apiVersion": "v1", "kind": "ResourceQuota"}]);
    let any = json!([{"apiVersion": "*", "kind": "*"}]);
    for (namespace, selectors, lifts) in
        [("shop", json!([]), false), ("shop", any, false), ("shop", named, true), ("", json!([]), true)]
    {
        let spec = json!({"resourceSelectors": selectors, "overrideRules": [{"overriders": {"plaintext": plaintext}}]});
        let (quota, _) = run(object("v1", "ResourceQuota", json!({})), &[&policy(namespace, "p", spec)]).unwrap();
        let found = (quota["spec"]["hard"] == "lifted", quota["metadata"]["finalizers"].is_array(), quota.label("a"));
        assert_eq!(found, (lifts, lifts, Some("b")), "{namespace} {selectors}");
    }
}
