use flotilla_object::yaml;
use serde_json::Value;

use super::work::is_met;
use crate::interpret::Builtin;

fn object(kind: &str, marks: &str, body: &str) -> Value {
    let text = format!(
        "{{apiVersion: v1, kind: {kind}, metadata: {{labels: {{karmada.io/managed: 'true'}}, annotations: {{{marks}}}}}, {body}}}"
    );
    yaml::documents(text.as_bytes()).unwrap().remove(0)
}

#[test]
fn karmadas_copy_is_left_unwritten_unless_it_lags_behind_its_work() {
    let (ours, older) = ("flotilla.io/control-plane: p", "resourcetemplate.karmada.io/generation: '1'");
    let newer = "resourcetemplate.karmada.io/generation: '2'";
    for (kind, manifest, observed, expected) in [
        ("Thing", (ours, "spec: {a: 1, none: []}"), ("", "spec: {a: 1, defaulted: true}"), true),
        ("Thing", (ours, "spec: {list: [{a: 1}]}"), ("theirs: x", "spec: {list: [{a: 1, b: 2}]}"), true),
        ("Thing", (ours, "spec: {a: 2}"), ("", "spec: {a: 1}"), false),
        ("Thing", (ours, "spec: {list: [1]}"), ("", "spec: {list: [1, 2]}"), false),
        ("Thing", (newer, "spec: {a: 1}"), (older, "spec: {a: 1, removed: true}"), false),
        ("Thing", ("users: new", "spec: {}"), ("users: old", "spec: {}"), false),
        ("ConfigMap", (ours, "data: {a: b}"), ("", "data: {a: b, removed: c}"), false),
        (
            "Service",
            (ours, "spec: {ports: [{port: 80}]}"),
            ("", "spec: {clusterIP: 10.0.0.1, ports: [{port: 80}]}"),
            true,
        ),
    ] {
        let [manifest, observed] = [manifest, observed].map(|(marks, body)| object(kind, marks, body));
        assert_eq!(is_met(&Builtin, &manifest, &observed), expected, "{manifest} over {observed}");
    }
}
