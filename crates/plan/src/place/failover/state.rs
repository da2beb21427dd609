//! Carries values from an evicted copy's status to its successor's labels.

use flotilla_api::policy::StatePreservation;
use flotilla_object::{StringMap, jsonpath::Template, syntax};
use serde_json::Value;

/// Each bracket can multiply the work, as `[0,0]` does, and so can each `range`.
const TEMPLATE_LIMIT: usize = 512;
const NESTING_LIMIT: usize = 16;

/// The labels, and a note for each rule that gave none. A missing value does not hold up the eviction.
pub fn preserve(wanted: Option<&StatePreservation>, status: Option<&Value>) -> (StringMap, Vec<String>) {
    let (mut labels, mut lost) = (StringMap::new(), Vec::new());
    for rule in wanted.iter().flat_map(|wanted| &wanted.rules) {
        let value = fill(&rule.json_path, status.unwrap_or(&Value::Null));
        let value = value.and_then(|value| value.ok_or_else(|| "the status has no such value".into()));
        match value.and_then(|value| syntax::label_value(&value).map(|()| value)) {
            Ok(value) => drop(labels.insert(rule.alias_label_name.clone(), value)),
            Err(why) => lost.push(format!("{} is not preserved: {why}", rule.alias_label_name)),
        }
    }
    (labels, lost)
}

pub fn check(template: &str) -> Result<(), String> {
    fill(template, &Value::Null).map(drop)
}

/// Fills in a template as kubectl writes them, such as `job-{.jobStatus.jobId}`. `None` if a path finds nothing.
fn fill(template: &str, status: &Value) -> Result<Option<String>, String> {
    if template.len() > TEMPLATE_LIMIT || template.matches(['(', '[']).count() > NESTING_LIMIT {
        return Err(format!("a jsonPath has at most {TEMPLATE_LIMIT} bytes and {NESTING_LIMIT} brackets"));
    }
    let parsed = Template::parse(template).map_err(|why| {
        format!("{template:?} is not a path such as {{.a.b[0]}} or {{.c[?(@.type==\"X\")].d}}: {why}")
    })?;
    if parsed.has_range() {
        return Err("a jsonPath may have no range".into());
    }
    Ok(parsed.render(status).ok().filter(|_| parsed.finds_all(status)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn templates_are_filled_as_kubectl_fills_them() {
        let status =
            json!({"n": 3, "job": {"job-id": "x", "a.b": "y"}, "c": [{"type": "A", "v": 1}, {"type": "B", "v": 2}]});
        for (template, expected) in [
            ("{.n}", Some("3")),
            ("{ $.job.job-id }", Some("x")),
            (r"v-{.job.a\.b}-{.c[0].v}", Some("v-y-1")),
            (r#"{.c[?(@.type=="B")].v}"#, Some("2")),
            ("{.c[*].v}", Some("1 2")),
            ("{.none}", None),
            ("{.n}{.c[2]}", None),
        ] {
            assert_eq!(fill(template, &status).unwrap().as_deref(), expected, "{template}");
        }
        for bad in ["{.n", "{.c[}", "{range .c[*]}{end}", &"{.a[(".repeat(20)] {
            assert!(check(bad).is_err(), "{bad}");
        }
    }
}
