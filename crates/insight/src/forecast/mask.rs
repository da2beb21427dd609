//! Hides what Secrets hold, and still shows which entries change.

use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_object::ObjectExt;
use serde_json::Value;

const MASK: &str = "***";
/// Tools keep whole copies of a Secret in its annotations, under names that cannot all be known.
const HIDDEN: [&[&str]; 3] = [&["data"], &["stringData"], &["metadata", "annotations"]];
/// Shorter texts turn up in any message, and striking them out would only point at them.
const SHORTEST: usize = 4;

/// Masks two versions of an object, and any Secret that is embedded in them.
pub fn pair(mut before: Option<&mut Value>, mut after: Option<&mut Value>) {
    if [&before, &after].into_iter().flatten().any(|object| object.kind() == "Secret") {
        for path in HIDDEN {
            let [old, new] = [&before, &after].map(|it| it.as_ref().and_then(|it| it.at(path)).cloned());
            hide(before.as_deref_mut().and_then(|it| it.at_mut(path)), new.as_ref(), "before");
            hide(after.as_deref_mut().and_then(|it| it.at_mut(path)), old.as_ref(), "after");
        }
    }
    let (old, mut new) = (children(before), children(after));
    for (key, child) in old {
        pair(Some(child), new.remove(&key));
    }
    new.into_values().for_each(|child| pair(None, Some(child)));
}

/// A server's message about an object, without the values that it may quote from a Secret or an override.
pub fn message(mut message: String, object: &Value) -> String {
    let mut values = Vec::new();
    if object.kind() == "Secret" {
        // A message about a Secret that cannot be decoded quotes the text around the fault.
        message.truncate(message.find(", error found in #").unwrap_or(message.len()));
        HIDDEN.iter().filter_map(|path| object.at(path)).for_each(|part| texts(part, true, &mut values));
    } else if object.kind().ends_with("OverridePolicy") {
        texts(object, false, &mut values);
    }
    let decoded = values.iter().filter_map(|value| String::from_utf8(BASE64_STANDARD.decode(value).ok()?).ok());
    let encoded = values.iter().map(|value| BASE64_STANDARD.encode(value));
    let mut values: Vec<String> = decoded.chain(encoded).chain(values.iter().cloned()).collect();
    values.retain(|value| value.len() >= SHORTEST);
    values.sort_by_key(|value| std::cmp::Reverse(value.len()));
    values.iter().fold(message, |message, value| message.replace(value, MASK))
}

/// Gathers every text if `all`, and else those under a key `value`.
fn texts(value: &Value, all: bool, found: &mut Vec<String>) {
    match value {
        Value::Object(map) => map.iter().for_each(|(key, it)| texts(it, all || key == "value", found)),
        Value::Array(items) => items.iter().for_each(|it| texts(it, all, found)),
        Value::String(text) if all => found.push(text.clone()),
        Value::Number(number) if all => found.push(number.to_string()),
        _ => {}
    }
}

fn hide(part: Option<&mut Value>, other: Option<&Value>, side: &str) {
    let mask = |value: &mut Value, other: Option<&Value>| {
        *value = if other.is_none_or(|other| other == value) { MASK.into() } else { format!("{MASK} ({side})").into() };
    };
    match part {
        Some(Value::Object(entries)) => {
            entries.iter_mut().for_each(|(key, value)| mask(value, other.and_then(|other| other.get(key))));
        }
        // An override can put anything there.
        Some(whole) => mask(whole, other),
        None => {}
    }
}

fn children(value: Option<&mut Value>) -> std::collections::BTreeMap<String, &mut Value> {
    match value {
        Some(Value::Object(map)) => map.iter_mut().map(|(key, child)| (key.clone(), child)).collect(),
        Some(Value::Array(items)) => items.iter_mut().enumerate().map(|(at, child)| (at.to_string(), child)).collect(),
        _ => Default::default(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn changed_entries_show_and_no_value_does() {
        let secret = |changing: &str| {
            let metadata = json!({"name": "db", "annotations": {"copy": changing}});
            json!({"spec": [{"kind": "Secret", "metadata": metadata, "data": {"a": "same", "b": changing}, "stringData": changing}]})
        };
        let (mut before, mut after) = (secret("old"), secret("new"));
        pair(Some(&mut before), Some(&mut after));
        for (mut masked, side) in [(before, "*** (before)"), (after, "*** (after)")] {
            assert_eq!(masked["spec"][0]["data"]["a"], "***");
            masked["spec"][0]["data"]["a"] = json!("same");
            assert_eq!(masked, secret(side));
        }
    }

    #[test]
    fn a_refusal_quotes_no_value() {
        let secret = json!({"kind": "Secret", "data": {"a": "aHVudGVyMg=="}, "stringData": {"b": 123456}});
        assert_eq!(message("aHVudGVyMg== hunter2 123456 is bad".into(), &secret), "*** *** *** is bad");
        let policy = json!({"kind": "OverridePolicy", "spec": [{"path": "/data/a", "value": {"b": "hunter2"}}]});
        assert_eq!(message("/data/a: hunter2".into(), &policy), "/data/a: ***");
    }
}
