//! In which fields two versions of an object differ, and who has set them.

use std::collections::BTreeSet;

use flotilla_object::ObjectExt;
use serde_json::{Map, Value};

use crate::{apply::retain, claim::content, render::overrides::pointer};

/// As JSON pointers. Unless `wanted` is `complete` with the member's defaults, what it lacks is not counted.
pub fn differing(wanted: &Value, held: &Value, is_complete: bool) -> Vec<String> {
    let [wanted, held] = [wanted, held].map(comparable);
    let mut found = Vec::new();
    gather(String::new(), &wanted, &held, is_complete, &mut found);
    if content::is_secret(&held) {
        // Even the keys of a Secret are for those who may read it.
        let parts = found.iter_mut().filter(|path| path.starts_with("/data/"));
        parts.for_each(|path| path.truncate("/data".len()));
        found.dedup();
    }
    found
}

/// Without our marks, and without what the server keeps.
fn comparable(object: &Value) -> Value {
    let mut object = object.clone();
    retain::release(&mut object);
    object.remove_at(&["status"]);
    let maps = retain::SHARED_MAPS.map(|(map, _)| (map, object.remove_at(&["metadata", map])));
    object.set_at(&["metadata"], Value::from_iter(maps));
    object
}

fn gather(path: String, wanted: &Value, held: &Value, is_complete: bool, found: &mut Vec<String>) {
    match (wanted, held) {
        (Value::Object(_), Value::Object(_) | Value::Null) | (Value::Null, Value::Object(_)) => {
            let keys = [wanted, held].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
            for key in BTreeSet::from_iter(keys) {
                let step = key.replace('~', "~0").replace('/', "~1");
                gather(format!("{path}/{step}"), &wanted[key], &held[key], is_complete, found);
            }
        }
        (Value::Array(wanted), Value::Array(held)) if wanted.len() == held.len() => {
            for (index, (wanted, held)) in wanted.iter().zip(held).enumerate() {
                gather(format!("{path}/{index}"), wanted, held, is_complete, found);
            }
        }
        _ => found.extend((wanted != held && (is_complete || !wanted.is_null())).then_some(path)),
    }
}

/// The field managers, other than `own`, that hold any of these fields of an object which has its `managedFields`.
pub fn managers(object: &Value, fields: &[String], own: &str) -> Vec<String> {
    let paths = Vec::from_iter(fields.iter().filter_map(|field| pointer::parse(field).ok()));
    let entries = object.list_at(&["metadata", "managedFields"]).iter();
    let holders = entries.filter(|entry| paths.iter().any(|path| holds(&entry["fieldsV1"], object, path)));
    let names = holders.map(|entry| entry.str_at(&["manager"])).filter(|name| *name != own);
    BTreeSet::from_iter(names).into_iter().map(str::to_owned).collect()
}

/// `set` is a FieldsV1 of `value`, in which `f:` leads a field, and `k:` the keys of a list's item.
fn holds(set: &Value, value: &Value, path: &[String]) -> bool {
    let Some(set) = set.as_object() else { return false };
    let Some((step, rest)) = path.split_first().filter(|_| !set.is_empty()) else { return true };
    let Some(item) = value.as_array().and_then(|items| items.get(step.parse::<usize>().ok()?)) else {
        return set.get(&format!("f:{step}")).is_some_and(|inner| holds(inner, &value[step], rest));
    };
    let names_item = |key: &str| {
        let keys = key.strip_prefix("k:").and_then(|keys| serde_json::from_str::<Map<_, _>>(keys).ok());
        keys.is_some_and(|keys| keys.iter().all(|(key, value)| item[key] == *value))
    };
    set.iter().any(|(key, inner)| names_item(key) && holds(inner, item, rest))
}
