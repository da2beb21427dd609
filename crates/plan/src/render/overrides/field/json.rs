//! Edits to JSON text. Only the collections along the path are taken apart; all else stays raw text.

use std::fmt;
use std::ops::Range;

use flotilla_api::overrides::OverriderOperator::{Add, Remove};
use serde::Deserializer;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::splice::{self, Bracketed, Splice};
use super::{Edit, UNVERIFIED, repeated};
use crate::render::overrides::pointer;

/// The raw key (empty in a list) and raw value of a collection's entry.
type Entry<'a> = (&'a str, &'a str);

pub fn edit(text: &str, edit: &Edit) -> Result<String, String> {
    let value = edit.value.to_string();
    let Some((step, path)) = edit.path.split_last() else {
        return splice::apply(text, [Splice::replace(range_in(text, find(text, &[])?), value)]);
    };
    let parent = find(text, path)?;
    let mut entries = entries_of(parent, step)?;
    let ranges = entries
        .iter()
        .map(|&(key, value)| range_in(text, if key.is_empty() { value } else { key }).start..range_in(text, value).end);
    let collection = Bracketed { text, inside: range_in(text, parent).start + 1, entries: ranges.collect() };
    let key = Value::from(step.as_str()).to_string();
    let (is_map, adding) = (parent.starts_with('{'), edit.operator == Add);

    // `entries` is changed alongside the text, to say what the text must parse to.
    let splice = match position_of(parent, &entries, step, adding)? {
        None if adding => {
            entries.push((&key, &value));
            collection.insert(entries.len(), &format!("{key}: {value}"))
        }
        None => return Err(pointer::missing(step)),
        Some(position) if adding && !is_map => {
            entries.insert(position, ("", &value));
            collection.insert(position, &value)
        }
        Some(position) if edit.operator == Remove => {
            entries.remove(position);
            collection.remove(position).ok_or(UNVERIFIED)?
        }
        Some(position) => {
            let (_, old) = entries.get_mut(position).ok_or(UNVERIFIED)?;
            Splice::replace(range_in(text, std::mem::replace(old, &value)), value.as_str())
        }
    };
    let edited = splice::apply(text, [splice])?;
    let verified = find(&edited, path).and_then(|parent| entries_of(parent, step)).is_ok_and(|found| found == entries);
    if verified { Ok(edited) } else { Err(UNVERIFIED.to_owned()) }
}

fn find<'a>(text: &'a str, path: &[String]) -> Result<&'a str, String> {
    let root: &RawValue = serde_json::from_str(text)
        .map_err(|error| format!("it is not valid JSON, at line {} column {}", error.line(), error.column()))?;
    path.iter().try_fold(root.get(), |parent, step| {
        let entries = entries_of(parent, step)?;
        let found = position_of(parent, &entries, step, false)?.and_then(|position| entries.get(position));
        found.map(|&(_, value)| value).ok_or_else(|| pointer::missing(step))
    })
}

fn position_of(parent: &str, entries: &[Entry], step: &str, adding: bool) -> Result<Option<usize>, String> {
    if parent.starts_with('[') {
        return pointer::index(step, entries.len(), adding).map(Some);
    }
    let named = |key: &str| serde_json::from_str::<String>(key).is_ok_and(|key| key == step);
    let mut positions = entries.iter().enumerate().filter(|(_, (key, _))| named(key)).map(|(position, _)| position);
    match (positions.next(), positions.next()) {
        (position, None) => Ok(position),
        _ => Err(repeated(step)),
    }
}

/// Where `part`, which is borrowed from `text`, lies in it.
fn range_in(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr().saturating_sub(text.as_ptr().addr());
    start..start + part.len()
}

fn entries_of<'a>(collection: &'a str, step: &str) -> Result<Vec<Entry<'a>>, String> {
    serde_json::Deserializer::from_str(collection).deserialize_any(Entries).map_err(|_| pointer::not_a_collection(step))
}

struct Entries;

impl<'a> Visitor<'a> for Entries {
    type Value = Vec<Entry<'a>>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map or a list")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            entries.push((key.get(), value.get()));
        }
        Ok(entries)
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::new();
        while let Some(value) = list.next_element::<&RawValue>()? {
            entries.push(("", value.get()));
        }
        Ok(entries)
    }
}
