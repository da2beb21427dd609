//! Whether an object on the host still says all that we asked for, judged without a request.

use flotilla_object::Quantity;
use serde_json::Value;

/// Maps in which one more entry changes what is selected.
const WHOLE: [&str; 2] = ["selector", "nodeSelector"];
/// Switches that are on when they are left out.
const ON_BY_DEFAULT: [&str; 3] = ["automountServiceAccountToken", "allowPrivilegeEscalation", "enableServiceLinks"];

/// Whatever the server or somebody else has added is no drift, since applying again would not take it away.
pub(super) fn covers(live: &Value, wanted: &Value) -> bool {
    within(live, wanted, "", false)
}

fn within(live: &Value, wanted: &Value, key: &str, is_amount: bool) -> bool {
    let is_amount = is_amount || matches!(key, "requests" | "limits" | "sizeLimit" | "divisor");
    match (live, wanted) {
        (_, Value::Null) => true,
        (_, Value::Object(fields)) => {
            let has_more = WHOLE.contains(&key) && live.as_object().is_some_and(|live| live.len() > fields.len());
            !has_more && fields.iter().all(|(key, field)| within(&live[key], field, key, is_amount))
        }
        (Value::Array(present), Value::Array(items)) if items.iter().all(Value::is_object) => {
            items.iter().all(|item| present.iter().any(|candidate| within(candidate, item, "", is_amount)))
        }
        // The server leaves empty values out.
        (Value::Null, Value::Array(items)) => items.is_empty(),
        (Value::Null, _) => wanted == "" || wanted == 0 || (wanted == false && !ON_BY_DEFAULT.contains(&key)),
        _ if live == wanted => true,
        _ => is_amount && matches!([live, wanted].map(Quantity::from_json), [Ok(a), Ok(b)] if a.millis() == b.millis()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn defaults_and_spellings_are_no_drift_and_edits_are() {
        for (live, wanted, expected) in [
            (json!({"a": 1, "b": 2}), json!({"a": 1}), true),
            (json!({"a": 2}), json!({"a": 1}), false),
            (json!({}), json!({"a": {"b": "c"}}), false),
            (json!({}), json!({"a": [], "b": "", "c": {}, "d": null, "readOnly": false}), true),
            (json!({}), json!({"allowPrivilegeEscalation": false}), false),
            (
                json!({"limits": {"cpu": "500m", "memory": "1Gi"}}),
                json!({"limits": {"cpu": 0.5, "memory": "1024Mi"}}),
                true,
            ),
            (json!({"limits": {"cpu": "1"}}), json!({"limits": {"cpu": 0.5}}), false),
            (json!({"labels": {"a": "1.0"}}), json!({"labels": {"a": "1"}}), false),
            (json!({"env": [{"name": "x"}, {"name": "a", "b": 1}]}), json!({"env": [{"name": "a"}]}), true),
            (json!({"env": [{"name": "x"}]}), json!({"env": [{"name": "a"}]}), false),
            (json!({"command": ["a", "b"]}), json!({"command": ["a"]}), false),
            (json!({"selector": {"a": "1", "b": "2"}}), json!({"selector": {"a": "1"}}), false),
        ] {
            assert_eq!(covers(&live, &wanted), expected, "{live} {wanted}");
        }
    }
}
