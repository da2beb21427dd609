//! New YAML text that means the same to a YAML 1.1 reader as to a YAML 1.2 one.

use serde_json::Value;

use super::yaml_tree::{Content, Node};

const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];

/// A string, bare where it cannot be taken for anything else.
pub fn string(text: &str) -> String {
    let ordinary = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./ ".contains(c))
        && text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && !text.ends_with(' ')
        && !KEYWORDS.iter().any(|word| word.eq_ignore_ascii_case(text));
    if ordinary { text.to_owned() } else { quoted(text) }
}

/// A JSON string is a YAML string too, once the characters that YAML bars or takes for line breaks are escaped.
fn quoted(text: &str) -> String {
    let mut quoted = String::new();
    for c in Value::from(text).to_string().chars() {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                quoted.push_str(&format!("\\u{:04x}", u32::from(c)));
            }
            _ => quoted.push(c),
        }
    }
    quoted
}

/// A value on one line.
pub fn inline(value: &Value) -> String {
    match value {
        Value::String(text) => string(text),
        Value::Array(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        Value::Object(map) => {
            let entries: Vec<_> =
                map.iter().map(|(key, value)| format!("{}: {}", string(key), inline(value))).collect();
            format!("{{{}}}", entries.join(", "))
        }
        _ => value.to_string(),
    }
}

/// A collection in block style, each entry after the first preceded by `margin`: a line break and indentation.
/// None for a value that has no entries.
pub fn block(value: &Value, margin: &str) -> Option<String> {
    let entries: Vec<_> = match value {
        Value::Array(items) => items.iter().map(|item| format!("-{}", after_lead(item, false, margin))).collect(),
        Value::Object(map) => {
            map.iter().map(|(key, value)| format!("{}:{}", string(key), after_lead(value, true, margin))).collect()
        }
        _ => Vec::new(),
    };
    (!entries.is_empty()).then(|| entries.join(margin))
}

/// What follows the colon or dash of a block entry that stands at `margin`.
pub fn after_lead(value: &Value, in_map: bool, margin: &str) -> String {
    let inner = format!("{margin}  ");
    match block(value, &inner) {
        Some(block) if in_map => format!("{inner}{block}"),
        Some(block) => format!(" {block}"),
        None => format!(" {}", inline(value)),
    }
}

/// A parsed node on one line, without anchors or aliases. Bare scalars keep their spelling, and so their type.
pub fn copy(node: &Node) -> String {
    let body = match &node.content {
        Content::Alias(target) => return copy(target),
        Content::Scalar { text, plain: true } if text.is_empty() && node.tag.is_none() => "~".to_owned(),
        // A bare scalar with any of these characters is a string to every reader, so quoting it changes nothing.
        Content::Scalar { text, plain: true }
            if !text.is_empty() && !text.contains([',', '[', ']', '{', '}', '?', '\n']) =>
        {
            text.clone()
        }
        Content::Scalar { text, .. } => quoted(text),
        Content::Collection(collection) => {
            let entries = collection.entries.iter().map(|entry| match &entry.key {
                Some(key) => format!("{}: {}", copy(key), copy(&entry.value)),
                None => copy(&entry.value),
            });
            let entries = entries.collect::<Vec<_>>().join(", ");
            if collection.is_map { format!("{{{entries}}}") } else { format!("[{entries}]") }
        }
    };
    match &node.tag {
        Some(tag) => format!("{tag} {body}"),
        None => body,
    }
}
