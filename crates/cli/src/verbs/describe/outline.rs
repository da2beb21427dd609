//! Any object as an indented outline, for a person to read.

use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_object::jsonpath::text_of;
use flotilla_object::{ObjectExt, Time};
use serde_json::{Map, Value};

use crate::terminal::harmless;
use crate::verbs::get::grid::{Grid, age};

/// It repeats the whole object, a Secret's values included.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Maps whose keys are data, and keep their spelling.
const VERBATIM: [&str; 12] = [
    "allocatable",
    "annotations",
    "binaryData",
    "capacity",
    "data",
    "hard",
    "labels",
    "limits",
    "matchLabels",
    "nodeSelector",
    "requests",
    "selector",
];

pub fn describe(object: &Value, cluster: &str, events: Option<&[Value]>, now: Time) -> String {
    let mut body = object.clone();
    body.remove_annotation(LAST_APPLIED);
    mask(&mut body);
    let pairs = |map| {
        let lines: Vec<_> = body.strings_at(&["metadata", map]).map(|(key, value)| format!("{key}={value}")).collect();
        if lines.is_empty() { "<none>".into() } else { lines.join("\n") }
    };
    let owners = body.list_at(&["metadata", "ownerReferences"]).iter();
    let owners: Vec<_> = owners.map(|owner| format!("{}/{}", owner.kind(), owner.str_at(&["name"]))).collect();
    let finalizers: Vec<_> = body.list_at(&["metadata", "finalizers"]).iter().map(text_of).collect();
    let head = [
        ("Name", object.name().into()),
        ("Cluster", cluster.into()),
        ("Namespace", object.namespace().into()),
        ("Kind", object.kind().into()),
        ("API Version", object.api_version().into()),
        ("Created", object.str_at(&["metadata", "creationTimestamp"]).into()),
        ("Deleted", object.str_at(&["metadata", "deletionTimestamp"]).into()),
        ("Labels", pairs("labels")),
        ("Annotations", pairs("annotations")),
        ("Owned By", owners.join("\n")),
        ("Finalizers", finalizers.join("\n")),
    ];
    let mut lines: Vec<String> = Vec::new();
    for (name, text) in head.iter().filter(|(_, text)| !text.is_empty()) {
        lines.extend(labelled(name, text, "API Version".len()));
    }
    if let Some(rest) = body.as_object_mut() {
        rest.retain(|key, _| !["apiVersion", "kind", "metadata"].contains(&key.as_str()));
        lines.extend(fields(rest, false));
    }
    match events {
        Some([]) => lines.push("Events:  <none>".into()),
        Some(events) => lines.extend(section("Events", history(events, now))),
        None => {}
    }
    lines.iter().map(|line| harmless(line.trim_end()) + "\n").collect()
}

/// Gives sizes in place of values, also in the manifests that a Work holds.
fn mask(value: &mut Value) {
    let hidden: &[&str] = match (value.api_version(), value.kind()) {
        ("v1", "Secret") => &["data", "stringData"],
        ("v1", "ConfigMap") => &["binaryData"],
        _ => &[],
    };
    for map in hidden {
        value.remove_annotation(LAST_APPLIED);
        for entry in value.at_mut(&[map]).and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut) {
            let text = entry.str_at(&[]);
            *entry = format!("{} bytes", BASE64_STANDARD.decode(text).map_or(text.len(), |it| it.len())).into();
        }
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(mask),
        Value::Object(map) => map.values_mut().for_each(mask),
        _ => {}
    }
}

fn fields(map: &Map<String, Value>, verbatim: bool) -> Vec<String> {
    let name = |key: &str| if verbatim { key.to_owned() } else { title(key) };
    let plain = map.iter().filter(|(_, value)| scalar(value).is_some());
    let width = plain.map(|(key, _)| name(key).chars().count()).max().unwrap_or(0);
    let field = |(key, value): (&String, &Value)| match (scalar(value), value) {
        (Some(text), _) => labelled(&name(key), &text, width),
        (_, Value::Array(items)) if key == "conditions" && items.iter().all(|it| it["status"].is_string()) => {
            section(&name(key), conditions(items))
        }
        (_, Value::Object(map)) => {
            section(&name(key), fields(map, VERBATIM.contains(&key.as_str()) && map.values().all(Value::is_string)))
        }
        _ => section(&name(key), nested(value)),
    };
    map.iter().filter(|(_, value)| !value.is_null()).flat_map(field).collect()
}

fn nested(value: &Value) -> Vec<String> {
    match (scalar(value), value) {
        (None, Value::Object(map)) => fields(map, false),
        (None, Value::Array(items)) => items.iter().flat_map(|item| hanging("- ", nested(item))).collect(),
        (text, _) => text.unwrap_or_default().split('\n').map(Into::into).collect(),
    }
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::Array(items) => items.is_empty().then(|| "<none>".into()),
        Value::Object(map) => map.is_empty().then(|| "<none>".into()),
        other => Some(text_of(other)),
    }
}

fn labelled(name: &str, text: &str, width: usize) -> Vec<String> {
    let lead = format!("{name}:{}", " ".repeat(width.saturating_sub(name.chars().count()) + 2));
    hanging(&lead, text.trim_end_matches('\n').split('\n').map(Into::into).collect())
}

fn hanging(lead: &str, lines: Vec<String>) -> Vec<String> {
    let blank = " ".repeat(lead.chars().count());
    lines.iter().enumerate().map(|(index, line)| format!("{}{line}", if index == 0 { lead } else { &blank })).collect()
}

fn section(name: &str, lines: Vec<String>) -> Vec<String> {
    [format!("{name}:")].into_iter().chain(hanging("  ", lines)).collect()
}

fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Vec<String> {
    let rows = [headings.map(Into::into)].into_iter().chain(rows);
    let rows = rows.map(|row| row.iter().map(|cell| cell.trim().replace('\n', " ")).collect());
    Grid::default().align(rows.collect()).lines().map(Into::into).collect()
}

fn conditions(items: &[Value]) -> Vec<String> {
    let row =
        |it: &Value| ["type", "status", "reason", "lastTransitionTime", "message"].map(|key| it.str_at(&[key]).into());
    table(["Type", "Status", "Reason", "Since", "Message"], items.iter().map(row))
}

fn history(events: &[Value], now: Time) -> Vec<String> {
    let first_of = |event: &Value, paths: &[&[&str]]| {
        paths.iter().map(|path| event.str_at(path)).find(|text| !text.is_empty()).unwrap_or_default().to_owned()
    };
    let last = |event: &Value| {
        first_of(event, &[&["series", "lastObservedTime"], &["lastTimestamp"], &["eventTime"], &["firstTimestamp"]])
    };
    let mut events: Vec<&Value> = events.iter().collect();
    events.sort_by_cached_key(|event| last(event));
    let row = |event: &Value| {
        let count = event.int_at(&["series", "count"]).or(event.int_at(&["count"])).filter(|count| *count > 1);
        let when = age(&last(event), now) + &count.map(|count| format!(" (x{count})")).unwrap_or_default();
        let [kind, reason, message] = ["type", "reason", "message"].map(|key| event.str_at(&[key]).to_owned());
        [kind, reason, when, first_of(event, &[&["source", "component"], &["reportingComponent"]]), message]
    };
    table(["Type", "Reason", "Age", "From", "Message"], events.into_iter().map(row))
}

/// `clusterIP` becomes `Cluster IP`. A key with other signs in it is somebody's own, and stays.
fn title(key: &str) -> String {
    if !key.chars().all(|c| c.is_ascii_alphanumeric()) {
        return key.into();
    }
    let (mut words, mut previous) = (String::new(), None::<char>);
    for letter in key.chars() {
        if letter.is_ascii_uppercase() && previous.is_some_and(|it| !it.is_ascii_uppercase()) {
            words.push(' ');
        }
        words.push(if previous.is_none() { letter.to_ascii_uppercase() } else { letter });
        previous = Some(letter);
    }
    words
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_reads_as_an_outline() {
        let object = json!({
            "apiVersion": "v1", "kind": "Service",
            "metadata": {"name": "web", "labels": {"a": "1", "b": "2"}},
            "spec": {"clusterIP": "None", "ports": [{"name": "http", "port": 80}], "selector": {"myApp": "x\ny"}},
            "status": {"conditions": [{"type": "Ready", "status": "True"}]},
        });
        let event = json!({"type": "Normal", "reason": "Made", "count": 2, "lastTimestamp": "1970-01-01T00:00:00Z"});
        let expected = "\
Name:         web
Cluster:      east
Kind:         Service
API Version:  v1
Labels:       a=1
              b=2
Annotations:  <none>
Spec:
  Cluster IP:  None
  Ports:
    - Name:  http
      Port:  80
  Selector:
    myApp:  x
            y
Status:
  Conditions:
    Type    Status   Reason   Since   Message
    Ready   True
Events:
  Type     Reason   Age       From   Message
  Normal   Made     5s (x2)
";
        assert_eq!(describe(&object, "east", Some(&[event]), Time::from_unix(5)), expected);
    }

    #[test]
    fn a_secret_shows_sizes_wherever_it_is() {
        let metadata = json!({"annotations": {LAST_APPLIED: "aHVudGVyMg=="}});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"k": "aHVudGVyMg=="}});
        for object in [json!({"spec": {"workload": {"manifests": [secret]}}}), secret] {
            let text = describe(&object, "east", None, Time::default());
            assert!(text.contains("k:  7 bytes") && !text.contains("aHVud"), "{text}");
        }
    }
}
