//! The fields that a policy's `ignoreFields` leave to the member.

use std::{borrow::Cow, collections::BTreeSet};

use flotilla_object::ObjectExt;
use serde_json::{Map, Value};

use crate::{apply::retain::SHARED_MAPS, render::overrides::pointer};

const ANY: &str = "*";

/// Why a pointer cannot be ignored, if it cannot.
pub fn check(path: &str) -> Result<(), String> {
    let steps = pointer::parse(path)?;
    match Vec::from_iter(steps.iter().map(String::as_str))[..] {
        [] | ["" | ANY, ..] => Err("must start with a field's name, as /spec/replicas does".into()),
        ["metadata", "labels" | "annotations", key] if is_mark(key) => Err("Flotilla needs that key as it is".into()),
        ["metadata", "labels" | "annotations", ..] => Ok(()),
        ["metadata", ..] => Err("of the metadata, only labels and annotations can be ignored".into()),
        ["apiVersion" | "kind" | "status", ..] => Err("never counts as drift; leave it out".into()),
        _ => Ok(()),
    }
}

/// The manifest, with the member's values in the ignored fields.
pub fn keep<'a>(manifest: &'a Value, observed: &Value, ignored: &[String]) -> Cow<'a, Value> {
    edit(manifest, ignored, |kept, path| take(kept, observed, path))
}

/// The member's object without the ignored fields.
pub fn strip<'a>(observed: &'a Value, ignored: &[String]) -> Cow<'a, Value> {
    edit(observed, ignored, remove)
}

/// Our own labels and annotations stay, whatever the pointers cover.
fn edit<'a>(object: &'a Value, ignored: &[String], change: impl Fn(&mut Value, &[String])) -> Cow<'a, Value> {
    let mut edited = Cow::Borrowed(object);
    for path in ignored.iter().filter(|path| check(path).is_ok()).filter_map(|path| pointer::parse(path).ok()) {
        change(edited.to_mut(), &path);
        for (map, _) in SHARED_MAPS {
            let marks = |of: &Value| {
                let path = ["metadata", map];
                let marks = of.strings_at(&path).filter(|(key, _)| is_mark(key));
                Vec::from_iter(marks.map(|(key, value)| (key.to_owned(), value.to_owned())))
            };
            let taken = marks(&edited);
            taken.iter().for_each(|(key, _)| edited.to_mut().remove_entry(&["metadata", map], key));
            marks(object).into_iter().for_each(|(key, value)| edited.to_mut().set_at(&["metadata", map, &key], value));
        }
    }
    edited
}

fn is_mark(key: &str) -> bool {
    key.split_once('/').is_some_and(|(domain, _)| domain.ends_with("karmada.io") || domain == "flotilla.io")
}

fn take(wanted: &mut Value, held: &Value, path: &[String]) {
    let Some((step, rest)) = path.split_first() else { return wanted.clone_from(held) };
    match (wanted, held) {
        (wanted, _) if step == ANY && rest.is_empty() => wanted.clone_from(held),
        (Value::Array(items), Value::Array(held)) => {
            for (index, item) in items.iter_mut().enumerate().filter(|(index, _)| names(step, *index)) {
                // Admission may add items anywhere, so a name says which is which. A new item starts as it is written.
                let counterpart = match item.get("name") {
                    Some(name) => held.iter().find(|it| it.get("name") == Some(name)),
                    None => held.get(index),
                };
                counterpart.into_iter().for_each(|held| take(item, held, rest));
            }
        }
        (wanted @ (Value::Object(_) | Value::Null), Value::Object(_) | Value::Null) => {
            let shared = wanted.as_object().into_iter().flat_map(Map::keys).filter(|key| held.get(key).is_some());
            for key in if step == ANY { shared.cloned().collect() } else { BTreeSet::from([step.clone()]) } {
                let mut value = wanted.remove_at(&[&key]).unwrap_or_default();
                take(&mut value, &held[&key], rest);
                if !value.is_null() {
                    wanted[&key] = value;
                }
            }
        }
        _ => {}
    }
}

fn remove(value: &mut Value, path: &[String]) {
    let Some((step, rest)) = path.split_first() else { return *value = Value::Null };
    match value {
        Value::Array(items) if step == ANY && rest.is_empty() => items.clear(),
        Value::Array(items) => {
            items.iter_mut().enumerate().filter(|(index, _)| names(step, *index)).for_each(|it| remove(it.1, rest));
        }
        Value::Object(fields) => fields.retain(|key, field| {
            let is_named = step == ANY || step == key;
            is_named.then(|| remove(field, rest));
            // A map that is left empty reads the same as one that was never there.
            !is_named || !(field.is_null() || field.as_object().is_some_and(Map::is_empty))
        }),
        _ => {}
    }
}

fn names(step: &str, index: usize) -> bool {
    step == ANY || step.parse() == Ok(index)
}
