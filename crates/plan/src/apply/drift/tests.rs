use serde_json::json;

use super::*;

fn pointers(paths: &[&str]) -> Vec<String> {
    paths.iter().map(ToString::to_string).collect()
}

#[test]
fn ignored_fields_take_the_members_values() {
    let pod = |containers: Value| json!({"spec": {"containers": containers}});
    for (path, manifest, held, expected) in [
        (
            "/data/a",
            json!({"data": {"a": 1, "b": 1}}),
            json!({"data": {"a": 2, "b": 2}}),
            json!({"data": {"a": 2, "b": 1}}),
        ),
        ("/data/a", json!({"data": {"a": 1, "b": 1}}), json!({}), json!({"data": {"b": 1}})),
        ("/data/a", json!({}), json!({"data": {"a": 2, "b": 2}}), json!({"data": {"a": 2}})),
        ("/data/a~1b", json!({}), json!({"data": {"a/b": 2}}), json!({"data": {"a/b": 2}})),
        ("/data/*", json!({"data": {"a": 1}}), json!({"data": {"b": 2}}), json!({"data": {"b": 2}})),
        ("/data/a/b", json!({"data": {"a": "text"}}), json!({"data": {"a": {"b": 2}}}), json!({"data": {"a": "text"}})),
        (
            "/pools/*/size",
            json!({"pools": {"old": {"size": 1}, "new": {"size": 1}}}),
            json!({"pools": {"old": {"size": 5}, "gone": {"size": 5}}}),
            json!({"pools": {"old": {"size": 5}, "new": {"size": 1}}}),
        ),
        (
            "/spec/containers/*/resources",
            pod(json!([{"name": "app", "resources": 1}, {"name": "new", "resources": 1}])),
            pod(json!([{"name": "injected", "resources": 9}, {"name": "app", "resources": 2}])),
            pod(json!([{"name": "app", "resources": 2}, {"name": "new", "resources": 1}])),
        ),
        ("/args/1", json!({"args": ["a", "b"]}), json!({"args": ["x", "y"]}), json!({"args": ["a", "y"]})),
        (
            "/metadata/labels",
            json!({"metadata": {"labels": {"a": "1", "karmada.io/managed": "true"}}}),
            json!({"metadata": {"labels": {"b": "2", "flotilla.io/other": "x"}}}),
            json!({"metadata": {"labels": {"b": "2", "karmada.io/managed": "true"}}}),
        ),
    ] {
        assert_eq!(*ignored::keep(&manifest, &held, &pointers(&[path])), expected, "{path}");
    }
}

#[test]
fn an_object_reads_the_same_whatever_is_in_its_ignored_fields() {
    let ignored = pointers(&["/data/a", "/items/*/size"]);
    let stripped = |object: Value| ignored::strip(&object, &ignored).into_owned();
    assert_eq!(stripped(json!({"data": {"a": 1}, "items": [{"size": 1}]})), stripped(json!({"items": [{}]})));
    assert_ne!(stripped(json!({"data": {"b": 1}})), stripped(json!({"data": {"b": 2}})));
}

#[test]
fn only_what_can_drift_can_be_ignored() {
    for path in ["", "/", "spec", "/*", "/kind", "/status/x", "/metadata/name", "/metadata/labels/karmada.io~1managed"]
    {
        assert!(ignored::check(path).is_err(), "{path}");
    }
    ["/spec", "/data/*", "/metadata/annotations/a~1b"].into_iter().for_each(|path| ignored::check(path).unwrap());
}

#[test]
fn differences_are_named_as_pointers_and_a_secrets_keys_are_not() {
    let object = |kind: &str, data: Value, labels: Value| json!({"apiVersion": "v1", "kind": kind, "metadata": {"labels": labels, "resourceVersion": data}, "data": data});
    let (wanted, held) = (json!({"a/b": "1", "same": "1"}), json!({"a/b": "2", "same": "1", "more": "3"}));
    for (kind, is_complete, expected) in [
        ("ConfigMap", true, &["/data/a~1b", "/data/more", "/metadata/labels/tier"][..]),
        ("ConfigMap", false, &["/data/a~1b", "/metadata/labels/tier"]),
        ("Secret", true, &["/data", "/metadata/labels/tier"]),
    ] {
        let wanted = object(kind, wanted.clone(), json!({"tier": "a", "karmada.io/managed": "true"}));
        assert_eq!(fields::differing(&wanted, &object(kind, held.clone(), Value::Null), is_complete), expected);
    }
}

#[test]
fn a_field_leads_to_its_manager() {
    let entry = |manager: &str, name: &str| {
        let item = format!("k:{}", json!({"name": name}));
        json!({"manager": manager, "fieldsV1": {"f:spec": {"f:containers": {item: {"f:image": {}}}}}})
    };
    let entries = [entry("flotilla", "app"), entry("kubectl-set", "app"), entry("injector", "proxy")];
    let object =
        json!({"metadata": {"managedFields": entries}, "spec": {"containers": [{"name": "proxy"}, {"name": "app"}]}});
    let managers = |path| fields::managers(&object, &pointers(&[path]), "flotilla");
    assert_eq!(managers("/spec/containers/1/image"), ["kubectl-set"]);
    assert_eq!(managers("/spec/containers"), ["injector", "kubectl-set"]);
    assert_eq!(managers("/spec/paused"), [""; 0]);
}

#[test]
fn a_step_is_withheld_by_the_mode_or_a_hold() {
    use {DriftMode::*, Restraint::*};
    let (plain, held) = (json!({}), json!({"metadata": {"annotations": {annotation::HOLD: ""}}}));
    let (update, repair) = (Step::Update(Value::Null), Step::Repair(Value::Null));
    for (mode, step, copy, was_applied, expected) in [
        (Repair, &repair, Some(&plain), true, None),
        (Repair, &update, Some(&held), false, Some(Held)),
        (Repair, &Step::Keep, Some(&held), true, None),
        (Report, &repair, Some(&plain), true, Some(Reported)),
        (Report, &Step::Create, None, true, Some(Reported)),
        (Report, &Step::Create, None, false, None),
        (Report, &update, Some(&plain), false, None),
        (Observe, &Step::Create, None, false, Some(Observed)),
        (Observe, &Step::Blocked(String::new()), Some(&plain), false, Some(Observed)),
    ] {
        let mut work = Work::default();
        work.spec.flotilla.drift.mode = mode;
        assert_eq!(restraint(&work, step, copy, was_applied), expected, "{mode:?} {step:?}");
    }
}
