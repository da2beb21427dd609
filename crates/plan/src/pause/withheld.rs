//! What a paused member is not given, as its Work's status tells it.
//!
//! Fields are named and never quoted: the words go on to the binding, which more people may read than the copy.

use flotilla_api::{
    keys::{condition, reason},
    work::Work,
};
use flotilla_object::{Conditions, ObjectExt};
use serde_json::Value;

use crate::apply::{Step, retain};

pub const CREATION: &str = "to be created";
const MOST_FIELDS: usize = 6;
const JOINT: &str = "; ";

/// The write that `step` would be. `is_newer` says that the copy is from after the backup.
pub fn describe(manifest: &Value, step: &Step, observed: Option<&Value>, is_newer: bool) -> Option<String> {
    let (verb, update) = match step {
        Step::Create => return Some(format!("{} is {CREATION}", subject(manifest))),
        Step::Update(update) | Step::Repair(update) if is_newer => ("rolled back", update),
        Step::Update(update) => ("updated", update),
        Step::Repair(update) => ("repaired", update),
        Step::Keep | Step::Finished | Step::Blocked(_) => return None,
    };
    let mut fields = fields(update, observed?);
    if fields.len() > MOST_FIELDS {
        let more = fields.drain(MOST_FIELDS..).count();
        fields.push(format!("and {more} more"));
    }
    let fields = if fields.is_empty() { String::new() } else { format!(" ({})", fields.join(", ")) };
    Some(format!("{} is to be {verb}{fields}", subject(manifest)))
}

/// What is [described](describe) of each of a Work's manifests, as one message.
pub fn join<'a>(writes: impl Iterator<Item = &'a str>) -> Option<String> {
    writes.map(str::to_owned).reduce(|all, next| all + JOINT + &next)
}

/// The writes that wait for this generation of a Work.
pub fn of(work: &Work) -> Option<&str> {
    let said = work.status.conditions.of_type(condition::DISPATCHING)?;
    (said.reason == reason::PAUSED && said.observed_generation == work.metadata.generation).then_some(&said.message)
}

/// The one that waits for a manifest, such as [`CREATION`].
pub fn of_manifest<'a>(work: &'a Work, manifest: &Value) -> Option<&'a str> {
    let start = format!("{} is ", subject(manifest));
    of(work)?.split(JOINT).find_map(|write| write.strip_prefix(&start))
}

fn subject(manifest: &Value) -> String {
    format!("{} {}", manifest.kind(), manifest.name())
}

/// What the update sets to another value. What it leaves out may only be a default, so that is not counted.
fn fields(update: &Value, observed: &Value) -> Vec<String> {
    let [update, observed] = [update, observed].map(|object| {
        let mut object = object.clone();
        retain::release(&mut object);
        object.remove_at(&["status"]);
        object
    });
    let mut found = Vec::new();
    for (key, value) in update.as_object().into_iter().flatten() {
        match update.kind() {
            "Secret" if key != "metadata" => found.extend((*value != observed[key]).then(|| key.clone())),
            _ => gather(key.clone(), value, &observed[key], &mut found),
        }
    }
    found
}

fn gather(path: String, wanted: &Value, held: &Value, found: &mut Vec<String>) {
    match (wanted, held) {
        (Value::Object(wanted), Value::Object(_)) => {
            wanted.iter().for_each(|(key, value)| gather(format!("{path}.{key}"), value, &held[key], found));
        }
        (Value::Array(wanted), Value::Array(held)) if wanted.len() == held.len() => {
            for (index, (wanted, held)) in wanted.iter().zip(held).enumerate() {
                gather(format!("{path}[{index}]"), wanted, held, found);
            }
        }
        _ => found.extend((!wanted.is_null() && wanted != held).then_some(path)),
    }
}
