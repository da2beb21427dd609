use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_api::config::ResourceInterpreterWebhook;
use serde_json::json;

use super::{Operation::*, scale::Scale, *};
use crate::interpret::Parts;

fn cache() -> Value {
    json!({"apiVersion": "a.example/v1", "kind": "Cache", "metadata": {"name": "hot"}, "spec": {"size": {"shards": 6}}})
}

fn hook(operation: &str, group: &str, version: &str, kind: &str) -> ResourceInterpreterWebhook {
    let rule = json!({"operations": [operation], "apiGroups": [group], "apiVersions": [version], "kinds": [kind]});
    let hook = json!({"name": "a.b.c", "clientConfig": {}, "interpreterContextVersions": [], "rules": [rule]});
    serde_json::from_value(hook).unwrap()
}

fn respond(named: &str, operation: Operation, mut response: Value) -> Result<Answer, String> {
    for (field, value) in [("uid", json!("7")), ("successful", json!(true))] {
        response.as_object_mut().unwrap().entry(field).or_insert(value);
    }
    let body = json!({"response": response}).to_string();
    webhook::answer(&hook(named, "*", "*", "*"), &Question::new(operation, &cache()), "7", body.as_bytes())
}

fn patch(steps: Value) -> Value {
    json!({"patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(steps.to_string())})
}

#[test]
fn a_rule_matches_by_name_or_wildcard() {
    for (hook, expected) in [
        (hook("Retain", "a.example", "v1", "Cache"), true),
        (hook("*", "*", "*", "*"), true),
        (hook("InterpretHealth", "*", "*", "*"), false),
        (hook("*", "", "*", "*"), false),
        (hook("*", "*", "v2", "*"), false),
        (hook("*", "*", "*", "Queue"), false),
    ] {
        assert_eq!(webhook::handles(&hook, Retain, &cache()), expected, "{hook:?}");
    }
}

#[test]
fn a_sound_response_is_read() {
    let mut revised = cache();
    revised["spec"]["size"]["shards"] = 2.into();
    let steps = json!([{"op": "replace", "path": "/spec/size/shards", "value": 2}]);
    assert_eq!(respond("*", Revise, patch(steps)), Ok(Answer::Object(revised)));
    assert_eq!(respond("*", Retain, json!({})), Ok(Answer::Object(cache())));
    assert_eq!(respond("*", Health, json!({"healthy": false})), Ok(Answer::Healthy(false)));
    assert_eq!(respond("*", Status, json!({"rawStatus": {"a": 1}})), Ok(Answer::Status(Some(json!({"a": 1})))));
    assert_eq!(respond("*", Components, json!({"successful": false})), Ok(Answer::Components(Vec::new())));
}

#[test]
fn an_unsound_response_is_an_error() {
    let doubling = (0..40).map(|n| json!({"op": "copy", "from": "/spec", "path": format!("/spec/{n}")}));
    let nesting = vec![json!({"op": "copy", "from": "/spec", "path": "/spec/size"}); 200];
    for (operation, response, cause) in [
        (Health, json!({"uid": "8", "healthy": true}), "uid"),
        (Health, json!({"successful": false, "status": {"message": "no licence"}}), "refused: no licence"),
        (Components, json!({"successful": false}), "refused"),
        (Health, json!({}), "healthy is missing"),
        (Replicas, json!({"replicas": -1}), "not a replica count"),
        (Replicas, json!({"replicas": 1, "replicaRequirements": {"resourceRequest": {"cpu": "x"}}}), "cpu"),
        (Components, json!({"components": [{"name": "a", "replicas": 1}, {"name": "a", "replicas": 1}]}), "unique"),
        (Dependencies, json!({"dependencies": [{"apiVersion": "v1", "kind": "Secret"}]}), "a name or"),
        (Retain, json!({"patch": "W10="}), "patchType"),
        (Retain, json!({"patch": "!", "patchType": "JSONPatch"}), "base64"),
        (Retain, patch(json!([{"op": "remove", "path": "/none"}])), "does not apply at /none"),
        (Retain, patch(json!([{"op": "add", "path": "/metadata/name", "value": "b"}])), "same apiVersion"),
        (Retain, patch(doubling.collect()), "copies more"),
        (Retain, patch(nesting.into()), "nests"),
    ] {
        let error = respond(operation.name(), operation, response).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_scale_subresource_gives_replicas_and_their_sum() {
    let paths = json!({"specReplicasPath": ".spec.size.shards", "statusReplicasPath": ".status.up",
        "labelSelectorPath": ".status.pods"});
    let scale = Scale::of(&json!({"subresources": {"scale": paths}})).unwrap();
    let mut object = cache();
    scale.revise(&mut object, 0);
    let replicas = scale.replicas(&object).unwrap().unwrap();
    assert_eq!((replicas.count, replicas.requirements.is_some()), (0, true));
    assert_eq!(scale.replicas(&json!({"spec": {}})), Ok(None));
    assert!(scale.replicas(&json!({"spec": {"size": {"shards": "6"}}})).is_err());

    let item = |status| AggregatedStatusItem { status, ..AggregatedStatusItem::default() };
    let mut status = json!({"own": 1});
    scale.aggregate(&mut status, &[item(None)], Parts::Shares);
    assert_eq!(status, json!({"own": 1}));
    scale.aggregate(
        &mut status,
        &[item(Some(json!({"up": 2, "pods": "a=b"}))), item(Some(json!({"up": 3})))],
        Parts::Shares,
    );
    assert_eq!(status, json!({"own": 1, "up": 5, "pods": "a=b"}));
    scale.aggregate(&mut status, &[], Parts::Shares);
    assert_eq!(status["up"], 0);
}
