//! Carries values from an evicted copy's status to its successor's labels.

use flotilla_api::policy::StatePreservation;
use flotilla_object::{StringMap, syntax};
use jsonpath_rust::JsonPath;
use serde_json::Value;

/// Deeper queries could exhaust the parser's stack.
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
    let (mut filled, mut complete, mut rest) = (String::new(), true, template);
    while let Some((text, after)) = rest.split_once('{') {
        let (path, after) = after.split_once('}').ok_or("a { has no }")?;
        let found = status.query(&standard(path.trim()));
        let found = found.map_err(|_| format!("{path:?} is not a path such as .a.b[0] or .c[?(@.type==\"X\")].d"))?;
        complete &= !found.is_empty();
        let words = found.into_iter().map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        filled = filled + text + &words.collect::<Vec<_>>().join(" ");
        rest = after;
    }
    Ok(complete.then(|| filled + rest))
}

/// kubectl lets a name after a dot hold hyphens, slashes and escaped dots; the standard needs those in brackets.
fn standard(path: &str) -> String {
    let (mut query, mut depth) = ("$".to_owned(), 0_usize);
    let mut chars = path.trim_start_matches('$').chars().peekable();
    while let Some(c) = chars.next() {
        depth = (depth + usize::from(c == '[')).saturating_sub((c == ']').into());
        if c != '.' || depth > 0 || query.ends_with('.') || matches!(chars.peek(), Some('.' | '*')) {
            query.push(c);
            continue;
        }
        let mut name = String::new();
        while let Some(c) = chars.next_if(|c| !matches!(c, '.' | '[')) {
            name.extend(if c == '\\' { chars.next() } else { Some(c) });
        }
        if !name.is_empty() {
            query += &format!("['{}']", name.replace('\\', "\\\\").replace('\'', "\\'"));
        }
    }
    query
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
        ] {
            assert_eq!(fill(template, &status).unwrap().as_deref(), expected, "{template}");
        }
        for bad in ["{.n", "{.c[}", "{range .c[*]}", &"{.a[(".repeat(20)] {
            assert!(check(bad).is_err(), "{bad}");
        }
    }
}
