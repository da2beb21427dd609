//! The `labelSelector` and `fieldSelector` of a request, for objects that are at hand.

use flotilla_object::{LabelSelector, ObjectExt, Requirement};
use serde_json::Value;

#[derive(Debug)]
pub struct Filter {
    labels: LabelSelector,
    fields: Vec<Requirement>,
}

impl Filter {
    pub fn parse(labels: &str, fields: &str) -> Result<Self, String> {
        let tests = terms(labels).map(label_test).collect::<Result<_, _>>()?;
        let labels = LabelSelector { match_expressions: tests, ..LabelSelector::default() };
        if let Some((_, problem)) = labels.problems().into_iter().next() {
            return Err(format!("labelSelector: {problem}"));
        }
        let field =
            |term| comparison(term).ok_or(format!("fieldSelector: write {term:?} as FIELD=VALUE or FIELD!=VALUE"));
        Ok(Self { labels, fields: terms(fields).map(field).collect::<Result<_, _>>()? })
    }

    /// Any field may be tested. One that is missing reads as empty.
    pub fn matches(&self, object: &Value) -> bool {
        let holds = |test: &Requirement| match object.at(&Vec::from_iter(test.key.split('.'))) {
            Some(Value::String(text)) => test.holds(Some(text)),
            other => test.holds(Some(&other.map(Value::to_string).unwrap_or_default())),
        };
        self.labels.matches_object(object) && self.fields.iter().all(holds)
    }
}

/// The parts between commas that are neither within parentheses nor escaped.
fn terms(text: &str) -> impl Iterator<Item = &str> {
    let (mut within, mut escaped) = (false, false);
    let ends = move |next: char| {
        let is_plain = !std::mem::replace(&mut escaped, false);
        escaped = is_plain && next == '\\';
        within = next == '(' || (within && next != ')');
        next == ',' && is_plain && !within
    };
    text.split(ends).map(str::trim).filter(|term| !term.is_empty())
}

fn test(key: &str, operator: &str, values: impl IntoIterator<Item = String>) -> Requirement {
    Requirement { key: key.trim().into(), operator: operator.into(), values: values.into_iter().collect() }
}

fn comparison(term: &str) -> Option<Requirement> {
    let (key, value) = term.split_once('=')?;
    let (key, operator) = key.strip_suffix('!').map_or((key, "In"), |key| (key, "NotIn"));
    let value = value.strip_prefix('=').unwrap_or(value).trim();
    Some(test(key, operator, [value.replace("\\,", ",").replace("\\=", "=").replace("\\\\", "\\")]))
}

fn label_test(term: &str) -> Result<Requirement, String> {
    let Some((start, values)) = term.split_once('(') else {
        let bare = || term.strip_prefix('!').map_or(test(term, "Exists", []), |key| test(key, "DoesNotExist", []));
        return Ok(comparison(term).unwrap_or_else(bare));
    };
    let values = values.strip_suffix(')').map(|values| values.split(',').map(|value| value.trim().to_owned()));
    match (&Vec::from_iter(start.split_whitespace())[..], values) {
        ([key, "in"], Some(values)) => Ok(test(key, "In", values)),
        ([key, "notin"], Some(values)) => Ok(test(key, "NotIn", values)),
        _ => Err(format!("labelSelector: write {term:?} as KEY in (A,B) or KEY notin (A,B)")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn selectors_are_read_as_kubectl_writes_them() {
        let object =
            json!({"metadata": {"name": "a,b", "labels": {"app": "web", "tier": "1"}}, "spec": {"replicas": 2}});
        for (labels, fields, expected) in [
            ("", "", Some(true)),
            ("app=web, tier==1,!gone,app", "", Some(true)),
            ("app in (db, web),tier notin (2,3)", "", Some(true)),
            ("app!=web", "", Some(false)),
            ("gone", "", Some(false)),
            ("", r"metadata.name=a\,b,spec.replicas==2,spec.nodeName=", Some(true)),
            ("", "spec.replicas!=2", Some(false)),
            ("app in web", "", None),
            ("app within (web)", "", None),
            ("app=a b", "", None),
            ("", "spec.replicas", None),
        ] {
            assert_eq!(Filter::parse(labels, fields).ok().map(|it| it.matches(&object)), expected, "{labels} {fields}");
        }
    }
}
