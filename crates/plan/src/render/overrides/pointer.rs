//! JSON pointers as override policies use them, and the three patch operations.
//!
//! Karmada's policies may count list items from the end (`-1` is the last), which RFC 6902 libraries refuse.

use flotilla_api::overrides::OverriderOperator;
use serde_json::Value;

/// The deepest path, and the deepest embedded document, that an override handles.
pub const MAX_DEPTH: usize = 100;

/// Splits a pointer into its unescaped steps.
pub fn parse(pointer: &str) -> Result<Vec<String>, String> {
    if !pointer.is_empty() && !pointer.starts_with('/') {
        return Err(format!("the path {pointer:?} must start with /"));
    }
    let steps: Vec<_> = pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect();
    if steps.len() > MAX_DEPTH {
        return Err(format!("a path may have at most {MAX_DEPTH} steps"));
    }
    Ok(steps)
}

/// The list position that `step` names. When `adding`, the place after the last item is a position too.
pub fn index(step: &str, len: usize, adding: bool) -> Result<usize, String> {
    let places = len + usize::from(adding);
    let position = match step.strip_prefix('-') {
        Some("") => Some(len),
        Some(back) => back.parse().ok().and_then(|back| places.checked_sub(back)),
        None => step.parse().ok(),
    };
    position.filter(|&position| position < places).ok_or_else(|| format!("a list of {len} has no item {step:?}"))
}

pub fn missing(step: &str) -> String {
    format!("there is no field {step:?}")
}

pub fn not_a_collection(step: &str) -> String {
    format!("what should hold {step:?} is neither a map nor a list")
}

pub fn verb(operator: OverriderOperator) -> &'static str {
    match operator {
        OverriderOperator::Add => "add",
        OverriderOperator::Remove => "remove",
        OverriderOperator::Replace => "replace",
    }
}

fn find<'a>(root: &'a mut Value, path: &[String]) -> Result<&'a mut Value, String> {
    path.iter().try_fold(root, |value, step| match value {
        Value::Object(map) => map.get_mut(step).ok_or_else(|| missing(step)),
        Value::Array(items) => {
            let position = index(step, items.len(), false)?;
            items.get_mut(position).ok_or_else(|| missing(step))
        }
        _ => Err(not_a_collection(step)),
    })
}

/// The string at `pointer`.
pub fn string<'a>(root: &'a mut Value, pointer: &str) -> Result<&'a mut String, String> {
    match find(root, &parse(pointer)?) {
        Ok(Value::String(text)) => Ok(text),
        Ok(_) => Err(format!("{pointer} is not a string")),
        Err(cause) => Err(format!("cannot find {pointer}: {cause}")),
    }
}

pub fn patch(root: &mut Value, path: &[String], operator: OverriderOperator, value: Value) -> Result<(), String> {
    use OverriderOperator::{Add, Remove, Replace};
    let Some((step, parent)) = path.split_last() else {
        if operator == Remove || !value.is_object() {
            return Err("the whole object can only be replaced, and by another object".to_owned());
        }
        *root = value;
        return Ok(());
    };
    match (find(root, parent)?, operator) {
        (parent, Replace) => *find(parent, std::slice::from_ref(step))? = value,
        (Value::Object(map), Add) => drop(map.insert(step.clone(), value)),
        (Value::Object(map), Remove) => drop(map.remove(step).ok_or_else(|| missing(step))?),
        (Value::Array(items), Add) => items.insert(index(step, items.len(), true)?, value),
        (Value::Array(items), Remove) => drop(items.remove(index(step, items.len(), false)?)),
        _ => return Err(not_a_collection(step)),
    }
    Ok(())
}
