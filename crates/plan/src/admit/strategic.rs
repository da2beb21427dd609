//! Strategic merge patches, for kinds whose only merged lists are those of their metadata.

use flotilla_object::ObjectExt;
use serde_json::{Map, Value, json};

const DIRECTIVE: &str = "$patch";

/// The JSON patch that does to `live` what `patch` would, and that fails with a conflict once `live` has changed.
pub fn as_json_patch(live: &Value, patch: &Value) -> Result<Value, String> {
    let merged = merge(live, patch.as_object().ok_or("it must be a map")?, "")?;
    let version = [merged.resource_version(), live.resource_version()].into_iter().find(|it| !it.is_empty());
    let guard = json!({"op": "add", "path": "/metadata/resourceVersion", "value": version});
    Ok(json_patch::diff(live, &merged).iter().map(|operation| json!(operation)).chain([guard]).collect())
}

fn merge(live: &Value, patch: &Map<String, Value>, at: &str) -> Result<Value, String> {
    let mut merged = match patch.get(DIRECTIVE).map(|directive| directive.str_at(&[])) {
        None | Some("merge") => live.as_object().cloned().unwrap_or_default(),
        Some("replace") => Map::new(),
        Some("delete") => return Ok(json!({})),
        Some(other) => return Err(format!("{other:?} is no {DIRECTIVE} directive; use merge, replace or delete")),
    };
    if let Some(kept) = patch.get("$retainKeys") {
        merged.retain(|key, _| kept.list_at(&[]).iter().any(|kept| kept == key));
    }
    for (key, change) in patch.iter().filter(|(key, _)| !key.starts_with('$')) {
        let (held, at) = (merged.remove(key).unwrap_or_default(), format!("{at}.{key}"));
        let value = match change {
            Value::Null => continue,
            Value::Object(change) => merge(&held, change, &at)?,
            Value::Array(changes) if [".metadata.finalizers", ".metadata.ownerReferences"].contains(&at.as_str()) => {
                merge_list(held.list_at(&[]), changes, &at)?
            }
            other => other.clone(),
        };
        merged.insert(key.clone(), value);
    }
    for (directive, key, items) in
        patch.iter().filter_map(|(key, items)| key.split_once('/').map(|(a, b)| (a, b, items)))
    {
        let Some(list) = merged.get_mut(key).and_then(Value::as_array_mut) else { continue };
        let place = |item: &Value| items.list_at(&[]).iter().position(|listed| identity(listed) == identity(item));
        match directive {
            "$deleteFromPrimitiveList" => list.retain(|item| place(item).is_none()),
            "$setElementOrder" => list.sort_by_key(place),
            _ => {}
        }
    }
    Ok(merged.into())
}

fn merge_list(live: &[Value], changes: &[Value], at: &str) -> Result<Value, String> {
    let is_reset = |change: &Value| *change == json!({DIRECTIVE: "replace"});
    let mut merged = if changes.iter().any(is_reset) { Vec::new() } else { live.to_vec() };
    for change in changes.iter().filter(|change| !is_reset(change)) {
        let place = merged.iter().position(|held| identity(held) == identity(change));
        let held = place.map(|place| merged.remove(place)).unwrap_or_default();
        if change.str_at(&[DIRECTIVE]) != "delete" {
            let item = change.as_object().map_or(Ok(change.clone()), |change| merge(&held, change, at))?;
            merged.insert(place.unwrap_or(merged.len()), item);
        }
    }
    Ok(merged.into())
}

/// An owner reference is known by its UID, and a finalizer by itself.
fn identity(item: &Value) -> &Value {
    item.get("uid").unwrap_or(item)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metadata_lists_merge_and_all_others_are_replaced() {
        let live = json!({
            "metadata": {"resourceVersion": "7", "finalizers": ["a", "b"], "ownerReferences": [{"uid": "1", "name": "x"}]},
            "spec": {"taints": [{"key": "old"}], "region": "eu"},
        });
        for (patch, at, expected) in [
            (
                json!({"spec": {"taints": [{"key": "new"}]}}),
                "/spec",
                json!({"taints": [{"key": "new"}], "region": "eu"}),
            ),
            (json!({"spec": {"taints": null}}), "/spec", json!({"region": "eu"})),
            (json!({"spec": {"$patch": "replace", "id": "a"}}), "/spec", json!({"id": "a"})),
            (json!({"spec": {"$retainKeys": ["region"]}}), "/spec", json!({"region": "eu"})),
            (json!({"metadata": {"labels": {"a/b": "c", "d": null}}}), "/metadata/labels", json!({"a/b": "c"})),
            (json!({"metadata": {"finalizers": ["c", "a"]}}), "/metadata/finalizers", json!(["a", "b", "c"])),
            (json!({"metadata": {"$deleteFromPrimitiveList/finalizers": ["a"]}}), "/metadata/finalizers", json!(["b"])),
            (
                json!({"metadata": {"$setElementOrder/finalizers": ["b", "a"]}}),
                "/metadata/finalizers",
                json!(["b", "a"]),
            ),
            (
                json!({"metadata": {"ownerReferences": [{"uid": "1", "$patch": "delete"}, {"uid": "2"}]}}),
                "/metadata/ownerReferences",
                json!([{"uid": "2"}]),
            ),
            (json!({}), "/metadata/resourceVersion", json!("7")),
            (json!({"metadata": {"resourceVersion": "5"}}), "/metadata/resourceVersion", json!("5")),
        ] {
            let operations: json_patch::Patch = serde_json::from_value(as_json_patch(&live, &patch).unwrap()).unwrap();
            let mut patched = live.clone();
            json_patch::patch(&mut patched, &operations).unwrap();
            assert_eq!(patched.pointer(at), Some(&expected), "{patch}");
        }
        assert!(as_json_patch(&live, &json!([])).is_err() && as_json_patch(&live, &json!({"$patch": "x"})).is_err());
    }
}
