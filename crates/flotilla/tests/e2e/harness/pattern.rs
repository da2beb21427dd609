//! Comparing an object with the part of it that a test cares about.

use anyhow::{Result, ensure};
use serde_json::Value;

/// A map matches any superset, `null` matches absence, and a list matches item by item. `{}` asks only that a map be there.
pub fn check(pattern: &Value, found: &Value, path: &str) -> Result<()> {
    match (pattern, found) {
        (Value::Object(fields), _) if found.is_object() || (found.is_null() && !fields.is_empty()) => {
            fields.iter().try_for_each(|(key, field)| check(field, &found[key], &format!("{path}.{key}")))
        }
        (Value::Array(wanted), Value::Array(items)) if wanted.len() == items.len() => {
            let mut pairs = wanted.iter().zip(items).enumerate();
            pairs.try_for_each(|(index, (wanted, item))| check(wanted, item, &format!("{path}[{index}]")))
        }
        _ => {
            ensure!(pattern == found, "{path} is {found}, not {pattern}");
            Ok(())
        }
    }
}

#[test]
fn a_pattern_names_the_first_difference() {
    let found = serde_json::json!({"a": [{"b": 1, "c": 2}]});
    let verdict = |pattern| check(&serde_json::from_str(pattern).unwrap(), &found, "").map_err(|e| e.to_string());
    assert_eq!(verdict(r#"{"a": [{"b": 1, "d": null}]}"#), Ok(()));
    assert_eq!(verdict(r#"{"a": [{"b": 2}]}"#), Err(".a[0].b is 1, not 2".into()));
    assert_eq!(verdict(r#"{"x": {"y": 1}}"#), Err(".x.y is null, not 1".into()));
    assert!(verdict(r#"{"a": []}"#).is_err());
    assert_eq!(verdict(r#"{"a": [{}], "x": {"y": null}}"#), Ok(()));
    assert_eq!(verdict(r#"{"x": {"y": {}}}"#), Err(".x.y is null, not {}".into()));
}
