//! What `kubectl apply` makes of an object: the file over what is stored, less what the last file had and this lacks.

use flotilla_object::ObjectExt;
use serde_json::{Map, Value, json};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The object to send to the server. Only `built_in` kinds merge their lists item by item.
pub fn apply(file: &Value, live: Option<&Value>, built_in: bool) -> Value {
    let mut recorded = file.clone();
    recorded.remove_annotation(LAST_APPLIED);
    if recorded.at(&["metadata", "annotations"]).is_none() {
        recorded.set_at(&["metadata", "annotations"], json!({}));
    }
    let last_text = live.and_then(|live| live.annotation(LAST_APPLIED));
    let last: Value = last_text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let mut wanted = recorded.clone();
    match last_text.filter(|_| last == recorded) {
        Some(text) => wanted.set_annotation(LAST_APPLIED, text),
        None => wanted.set_annotation(LAST_APPLIED, &format!("{recorded}\n")),
    }
    let Some(live) = live else {
        wanted.remove_at(&["metadata", "resourceVersion"]);
        return wanted;
    };
    // A file that was exported from a server carries these, and they are the server's to say.
    for field in ["uid", "resourceVersion", "creationTimestamp", "generation", "managedFields"] {
        match live.at(&["metadata", field]) {
            Some(value) => wanted.set_at(&["metadata", field], value.clone()),
            None => drop(wanted.remove_at(&["metadata", field])),
        }
    }
    merge("", &last, &wanted, live, built_in)
}

/// An object without its status, and the fields that change with every write.
pub fn content(object: &Value) -> Value {
    let mut object = object.clone();
    object.remove_annotation(LAST_APPLIED);
    object.remove_at(&["status"]);
    for field in ["managedFields", "resourceVersion", "generation"] {
        object.remove_at(&["metadata", field]);
    }
    object
}

fn merge(field: &str, last: &Value, wanted: &Value, live: &Value, built_in: bool) -> Value {
    match (wanted, live) {
        (Value::Object(wanted), Value::Object(live)) => {
            let mut merged = live.clone();
            merged.retain(|key, _| wanted.contains_key(key) || last.get(key).is_none());
            for (key, value) in wanted {
                match (value, live.get(key)) {
                    (Value::Null, _) => merged.remove(key),
                    (_, held) => {
                        let value = merge(key, &last[key], value, held.unwrap_or(&Value::Null), built_in);
                        merged.insert(key.clone(), value)
                    }
                };
            }
            // These hold one of several alternatives, so a change leaves only what the file names.
            if built_in && matches!(field, "strategy" | "volumes") && merged != *live {
                merged.retain(|key, _| wanted.contains_key(key));
            }
            Value::Object(merged)
        }
        (Value::Array(items), Value::Array(held)) if built_in => {
            merge_list(field, last.as_array().map_or(&[], Vec::as_slice), items, held).unwrap_or_else(|| wanted.clone())
        }
        (Value::Object(_), _) => merge(field, last, wanted, &Value::Object(Map::new()), built_in),
        _ => wanted.clone(),
    }
}

/// `None` for a list that is replaced whole.
fn merge_list(field: &str, last: &[Value], wanted: &[Value], live: &[Value]) -> Option<Value> {
    let has = |key: &str| wanted.iter().chain(live).all(|item| item.get(key).is_some());
    let key = match field {
        "containers"
        | "initContainers"
        | "ephemeralContainers"
        | "env"
        | "volumes"
        | "imagePullSecrets"
        | "secrets"
        | "resourceClaims"
        | "schedulingGates"
        | "webhooks"
        | "matchConditions" => "name",
        "ports" if has("containerPort") => "containerPort",
        // Only a Service's ports are stored with a targetPort.
        "ports" if live.iter().all(|port| port.get("targetPort").is_some()) => "port",
        "volumeMounts" => "mountPath",
        "volumeDevices" => "devicePath",
        "hostAliases" => "ip",
        "topologySpreadConstraints" => "topologyKey",
        "ownerReferences" => "uid",
        "finalizers" => "",
        _ => return None,
    };
    let same = |a: &Value, b: &Value| if key.is_empty() { a == b } else { a[key] == b[key] };
    let find = |list: &[Value], item: &Value| list.iter().find(|other| same(other, item)).cloned();
    // One port for two protocols has its key twice.
    if wanted.iter().any(|item| wanted.iter().filter(|other| same(other, item)).count() > 1) {
        return None;
    }
    let merged = wanted.iter().map(|item| {
        let [last, live] = [last, live].map(|list| find(list, item).unwrap_or_default());
        merge(field, &last, item, &live, true)
    });
    let mut merged: Vec<Value> = merged.collect();
    for (index, item) in live.iter().enumerate() {
        if find(wanted, item).is_none() && find(last, item).is_none() {
            merged.insert(index.min(merged.len()), item.clone());
        }
    }
    Some(merged.into())
}

#[cfg(test)]
mod tests {
    use flotilla_object::yaml;

    use super::*;

    #[test]
    fn a_file_changes_its_own_fields_and_leaves_the_others() {
        let parse = |spec: &str| json!({"spec": yaml::documents(spec.as_bytes()).unwrap()[0]});
        #[rustfmt::skip]
        let cases = [
            // The last file, the stored object, the new file, and the result.
            ("{a: 1, b: 1}", "{a: 1, b: 1, c: 1}", "{a: 2}", "{a: 2, c: 1}"),
            ("{a: 1}", "{a: 1, c: 1}", "{a: 1, c: null}", "{a: 1}"),
            ("{args: [a]}", "{args: [a, b]}", "{args: [c]}", "{args: [c]}"),
            ("{env: [{name: a}, {name: b}]}", "{env: [{name: x}, {name: a, k: 1}, {name: b}]}", "{env: [{name: a, v: 1}]}",
             "{env: [{name: x}, {name: a, k: 1, v: 1}]}"),
            ("{ports: [{port: 80}]}", "{ports: [{port: 80, targetPort: 80, nodePort: 1}]}", "{ports: [{port: 80}]}",
             "{ports: [{port: 80, targetPort: 80, nodePort: 1}]}"),
            ("{a: 1}", "{strategy: {type: R, rollingUpdate: {}}}", "{strategy: {type: Recreate}}", "{strategy: {type: Recreate}}"),
        ];
        for (last, live, file, expected) in cases {
            let mut live = parse(live);
            live.set_annotation(LAST_APPLIED, &parse(last).to_string());
            assert_eq!(apply(&parse(file), Some(&live), true)["spec"], parse(expected)["spec"], "{file}");
        }
    }

    #[test]
    fn the_same_file_again_changes_nothing() {
        let file = json!({"metadata": {"name": "a"}, "data": {"b": "<c>"}});
        let stored = apply(&file, None, true);
        assert_eq!(apply(&file, Some(&stored), true), stored);
    }
}
