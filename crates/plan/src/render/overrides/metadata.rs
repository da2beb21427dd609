//! The labels and annotations overriders.

use flotilla_api::overrides::{LabelAnnotationOverrider, OverriderOperator, PlaintextOverrider};
use serde_json::{Map, Value};

/// Edits `metadata.labels` or `metadata.annotations`. Replacing or removing a missing key does nothing.
pub fn edit(object: &mut Value, field: &str, overrider: &LabelAnnotationOverrider) -> Result<(), String> {
    if overrider.operator == OverriderOperator::Add && !overrider.value.is_empty() {
        create(object, field);
    }
    let map = match object.get_mut("metadata").and_then(|metadata| metadata.get_mut(field)) {
        None | Some(Value::Null) => return Ok(()),
        Some(Value::Object(map)) => map,
        Some(_) => return Err(format!("metadata.{field} is not a map")),
    };
    for (key, value) in &overrider.value {
        if overrider.operator == OverriderOperator::Remove {
            map.remove(key);
        } else if overrider.operator == OverriderOperator::Add || map.contains_key(key) {
            map.insert(key.clone(), value.as_str().into());
        }
    }
    Ok(())
}

/// Lets a plaintext override add an object's first label or annotation. Claiming a template creates both maps,
/// so without this the same override would work or fail according to whether the claim had been written.
pub fn make_room(object: &mut Value, overrider: &PlaintextOverrider) {
    let inside = overrider.path.strip_prefix("/metadata/").and_then(|rest| rest.split_once('/'));
    if let (OverriderOperator::Add, Some((field @ ("labels" | "annotations"), _))) = (overrider.operator, inside) {
        create(object, field);
    }
}

fn create(object: &mut Value, field: &str) {
    if let Some(Value::Object(metadata)) = object.get_mut("metadata")
        && metadata.get(field).is_none_or(Value::is_null)
    {
        metadata.insert(field.to_owned(), Map::new().into());
    }
}
