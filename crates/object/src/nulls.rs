//! Fields that are null, which in most places mean the same as fields that are left out.

use serde_json::{Map, Value};

/// What becomes of a field.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nulls {
    /// It goes if it is null, and so do the nulls within it.
    Drop,
    /// It goes if it is null, and otherwise stays as it is.
    KeepWithin,
    /// It stays as it is, even if it is null.
    Keep,
}

/// Removes null fields at any depth. `rule` gets each field's key, and the map that it is in.
pub fn drop_nulls(value: &mut Value, rule: fn(&str, &Map<String, Value>) -> Nulls) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| drop_nulls(item, rule)),
        Value::Object(fields) => {
            let mut rules = Vec::from_iter(fields.keys().map(|key| rule(key, fields))).into_iter();
            fields.retain(|_, field| {
                let nulls = rules.next();
                if nulls == Some(Nulls::Drop) {
                    drop_nulls(field, rule);
                }
                !field.is_null() || nulls == Some(Nulls::Keep)
            });
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_field_goes_by_its_rule() {
        let mut value = json!([{"a": null, "b": [null, {"a": null, "data": null}], "data": {"a": null}, "kept": null}]);
        drop_nulls(&mut value, |key, _| match key {
            "data" => Nulls::KeepWithin,
            "kept" => Nulls::Keep,
            _ => Nulls::Drop,
        });
        assert_eq!(value, json!([{"b": [null, {}], "data": {"a": null}, "kept": null}]));
    }
}
