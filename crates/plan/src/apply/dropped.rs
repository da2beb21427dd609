//! The fields that a member has left out of a copy without an error, as it does with those that its schema lacks.

use std::fmt::Display;

use serde_json::Value;

const MOST_NAMED: usize = 10;

/// What a newer control plane fills in by itself, and an older member does anyway.
const DEFAULTS: [(&str, &str); 13] = [
    ("allocateLoadBalancerNodePorts", "true"),
    ("completionMode", "NonIndexed"),
    ("externalTrafficPolicy", "Cluster"),
    ("internalTrafficPolicy", "Cluster"),
    ("ipFamilyPolicy", "SingleStack"),
    ("maxUnavailable", "1"),
    ("podReplacementPolicy", "TerminatingOrFailed"),
    ("preemptionPolicy", "PreemptLowerPriority"),
    ("restartPolicy", "NotRequired"),
    ("unhealthyPodEvictionPolicy", "IfHealthyBudget"),
    ("volumeMode", "Filesystem"),
    ("whenDeleted", "Retain"),
    ("whenScaled", "Retain"),
];

/// The paths of what is in `sent` and not in `stored`, in order.
pub fn fields(sent: &Value, stored: &Value) -> Vec<String> {
    let is_built_in = sent["apiVersion"].as_str().is_some_and(|it| !it.contains('.') || it.contains(".k8s.io/"));
    let mut found = Vec::new();
    // The server turns `stringData` into `data`.
    let content = sent.as_object().into_iter().flatten();
    for (key, value) in content.filter(|(key, _)| !matches!(key.as_str(), "metadata" | "status" | "stringData")) {
        compare(key, (key, value), stored.get(key), is_built_in, &mut found);
    }
    found
}

/// Such as `spec.a, spec.b and 3 more`.
pub fn describe(fields: &[String]) -> String {
    let shown = fields[..fields.len().min(MOST_NAMED)].join(", ");
    match fields.len().saturating_sub(MOST_NAMED) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

fn compare(
    path: &dyn Display,
    (key, sent): (&str, &Value),
    stored: Option<&Value>,
    is_built_in: bool,
    found: &mut Vec<String>,
) {
    match (sent, stored.filter(|stored| !stored.is_null())) {
        (_, None) if says_something(key, sent, is_built_in) => found.push(path.to_string()),
        (Value::Object(fields), Some(stored @ Value::Object(_))) => {
            for (key, sent) in fields {
                compare(&format_args!("{path}.{key}"), (key, sent), stored.get(key), is_built_in, found);
            }
        }
        // Admission may add items anywhere, so only a name, or an unchanged length, says which is which.
        (Value::Array(items), Some(Value::Array(held))) => {
            for (index, item) in items.iter().enumerate().filter(|(_, item)| item.is_object()) {
                let name = item.get("name");
                let in_place = held.get(index).filter(|it| held.len() == items.len() && it.get("name") == name);
                let mut namesakes = held.iter().filter(|it| name.is_some() && it.get("name") == name);
                if let Some(stored) = in_place.or_else(|| namesakes.next().filter(|_| namesakes.next().is_none())) {
                    compare(&format_args!("{path}[{index}]"), (key, item), Some(stored), is_built_in, found);
                }
            }
        }
        _ => {}
    }
}

/// Kubernetes's own kinds leave out every zero.
fn says_something(key: &str, value: &Value, is_built_in: bool) -> bool {
    let text = match value {
        Value::Null => return false,
        Value::Object(fields) => return fields.iter().any(|(key, it)| says_something(key, it, is_built_in)),
        Value::Array(items) => return items.iter().any(|it| says_something(key, it, is_built_in)),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let is_zero = if value.is_string() { text.is_empty() } else { text == "0" || text == "false" };
    !is_built_in || !(is_zero || DEFAULTS.contains(&(key, &text)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample::parse;

    #[test]
    fn only_a_field_that_said_something_counts_as_dropped() {
        for (api_version, sent, stored, expected) in [
            ("example.com/v1", "{a: 1, b: {c: x}, d: false}", "{a: 2}", "spec.b, spec.d"),
            ("example.com/v1", "{a: null, b: {}}", "{}", ""),
            ("batch/v1", "{suspend: true, completionMode: Indexed}", "{}", "spec.completionMode, spec.suspend"),
            ("batch/v1", "{suspend: false, completionMode: NonIndexed, text: ''}", "{}", ""),
            ("v1", "{list: [{name: a, new: 1}]}", "{list: [{name: sidecar}, {name: a}]}", "spec.list[0].new"),
            ("v1", "{list: [{key: a, new: 1}]}", "{list: [{key: a}]}", "spec.list[0].new"),
            ("v1", "{list: [{key: a}]}", "{list: [{other: 1}, {key: a}]}", ""),
        ] {
            let [sent, stored] =
                [sent, stored].map(|spec| parse(&format!("{{apiVersion: {api_version}, spec: {spec}}}")));
            assert_eq!(describe(&fields(&sent, &stored)), expected, "{sent}");
        }
    }
}
