//! The field overrider: edits inside a JSON or YAML document that is held in a string.
//!
//! Printing a parsed document again would lose comments and key order and rewrite values such as `1.10`. So each
//! edit is a splice of the original text, and is checked by parsing the result.

mod json;
mod splice;
#[cfg(test)]
mod tests;
mod yaml;
mod yaml_print;
mod yaml_splice;
mod yaml_tree;

use flotilla_api::overrides::{FieldOverrider, OverriderOperator};
use serde_json::Value;

use super::pointer;

const BOM: &str = "\u{feff}";
const UNVERIFIED: &str = "the edit cannot be made without changing other values; simplify that part of the document, \
                          or replace the whole string with a plaintext override";

struct Edit<'a> {
    path: &'a [String],
    operator: OverriderOperator,
    value: &'a Value,
}

type Editor = fn(&str, &Edit) -> Result<String, String>;

pub fn edit(object: &mut Value, overrider: &FieldOverrider) -> Result<(), String> {
    let text = pointer::string(object, &overrider.field_path)?;
    for (operations, editor) in [(&overrider.json, json::edit as Editor), (&overrider.yaml, yaml::edit)] {
        for operation in operations {
            let (path, operator) = (pointer::parse(&operation.sub_path)?, operation.operator);
            let edit = Edit { path: &path, operator, value: operation.value.as_ref().unwrap_or(&Value::Null) };
            let (bom, body) = text.strip_prefix(BOM).map_or(("", text.as_str()), |body| (BOM, body));
            let edited = if path.is_empty() && operator == OverriderOperator::Remove {
                Err("a document cannot be removed from within; use a plaintext override".to_owned())
            } else {
                editor(body, &edit)
            };
            let edited = edited.map_err(|cause| {
                format!(
                    "cannot {} {} in {}: {cause}",
                    pointer::verb(operator),
                    operation.sub_path,
                    overrider.field_path
                )
            })?;
            *text = format!("{bom}{edited}");
        }
    }
    Ok(())
}

fn repeated(step: &str) -> String {
    format!("the key {step:?} appears more than once")
}
