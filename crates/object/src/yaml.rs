//! YAML and JSON files, read as kubectl reads them.

use serde::{Serialize, de::IgnoredAny};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Error, Options, budget::BudgetBreach};

use crate::{ObjectExt, nesting::LIMIT as DEPTH_LIMIT};

/// The largest text that is read.
pub const SIZE_LIMIT: usize = 64 << 20;
/// Of keys and values. A small map takes fifty times its text in memory, so the size alone bounds too little.
const NODE_LIMIT: usize = 2_000_000;

/// Says where the text is wrong without showing the lines around, which may hold a credential.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct YamlError(String);

/// The text of a file in UTF-8 or, as Windows PowerShell saves it, UTF-16; without its byte order mark.
pub fn text(bytes: &[u8]) -> Result<String, YamlError> {
    if bytes.len() > SIZE_LIMIT {
        return Err(YamlError(format!("it is larger than {} MiB; split it", SIZE_LIMIT >> 20)));
    }
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, _, true) => Err(YamlError("it is not text in UTF-8 or UTF-16; save it as UTF-8".into())),
    }
}

/// Every document that isn't empty.
pub fn documents(bytes: &[u8]) -> Result<Vec<Value>, YamlError> {
    // Files that were joined keep their byte order marks.
    let text = text(bytes)?.replace("\n\u{feff}", "\n");
    // JSON first: a stream of objects, or a surrogate pair in a string, is not valid YAML.
    let json = || serde_json::Deserializer::from_str(&text);
    if text.trim_start().starts_with('{') && json().into_iter::<IgnoredAny>().all(|value| value.is_ok()) {
        if json_nodes(&text) > NODE_LIMIT {
            return Err(too_many());
        }
        if let Ok(values) = json().into_iter().collect() {
            return Ok(values);
        }
    }
    let values: Vec<Value> = serde_saphyr::from_multiple_with_options(&text, options()).map_err(explain)?;
    Ok(values.into_iter().filter(|value| !value.is_null()).collect())
}

/// Every object, with each `List` replaced by its items.
pub fn objects(bytes: &[u8]) -> Result<Vec<Value>, YamlError> {
    let mut pending = documents(bytes)?;
    pending.reverse();
    let mut found = Vec::new();
    while let Some(mut object) = pending.pop() {
        if object.kind().ends_with("List") && object.get("items").is_some() {
            if let Some(Value::Array(items)) = object.remove_at(&["items"]) {
                pending.extend(items.into_iter().rev().map(|item| typed_like(item, &object)));
            }
        } else if object.kind().is_empty() || object.api_version().is_empty() {
            return Err(YamlError(format!("object {} has no apiVersion or no kind; add them", found.len() + 1)));
        } else {
            found.push(object);
        }
    }
    Ok(found)
}

pub fn to_string(value: &impl Serialize) -> Result<String, YamlError> {
    serde_saphyr::to_string(value).map_err(|error| YamlError(error.to_string()))
}

/// The API server leaves the type out of the items of a typed list, such as a ConfigMapList.
fn typed_like(mut item: Value, list: &Value) -> Value {
    if item.is_object() && item.kind().is_empty() && item.api_version().is_empty() {
        item["kind"] = list.kind().strip_suffix("List").into();
        item["apiVersion"] = list.api_version().into();
    }
    item
}

/// About how many keys and values well-formed JSON has: each follows one of these marks.
fn json_nodes(text: &str) -> usize {
    let (mut nodes, mut in_string, mut bytes) = (0, false, text.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b'{' | b'[' | b',' | b':' if !in_string => nodes += 1,
            _ => {}
        }
    }
    nodes
}

fn too_many() -> YamlError {
    YamlError(format!("it has more than {NODE_LIMIT} keys and values; split it"))
}

/// The parser words a breach of its budget for programmers.
fn explain(error: Error) -> YamlError {
    match error {
        Error::Budget { breach: BudgetBreach::Depth { .. }, location } => YamlError(format!(
            "at line {} it is nested more than {DEPTH_LIMIT} levels deep; flatten it",
            location.line()
        )),
        Error::Budget { breach: BudgetBreach::Nodes { .. } | BudgetBreach::Events { .. }, .. } => too_many(),
        Error::Budget { location, .. } => YamlError(format!(
            "by line {} it has too many anchors, aliases or merge keys, or they expand to too much; split it",
            location.line()
        )),
        other => YamlError(other.to_string()),
    }
}

fn options() -> Options {
    let mut options = Options::default();
    options.legacy_octal_numbers = true;
    options.duplicate_keys = DuplicateKeyPolicy::LastWins;
    options.with_snippet = false;
    if let Some(budget) = &mut options.budget {
        budget.max_depth = DEPTH_LIMIT;
        budget.max_documents = NODE_LIMIT;
        budget.max_nodes = NODE_LIMIT;
        budget.max_events = 2 * NODE_LIMIT;
        budget.enforce_alias_anchor_ratio = false;
    }
    options
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn scalars_read_as_in_kubectl_and_survive_a_round_trip() {
        let read = documents(b"{mode: 0644, a: yes, b: on, day: 2024-01-01, big: 9007199254740993}").unwrap();
        assert_eq!(
            read,
            [json!({"mode": 420, "a": true, "b": true, "day": "2024-01-01", "big": 9007199254740993_i64})]
        );
        let tricky = json!({"a": "yes", "b": "0644", "c": "1.10", "d": "", "e": "x\n y\n", "f": "null"});
        assert_eq!(documents(to_string(&tricky).unwrap().as_bytes()).unwrap(), [tricky]);
    }

    #[test]
    fn files_read_alike_however_they_were_saved() {
        let plain = "apiVersion: v1\nkind: A\n---\napiVersion: v1\nkind: B\n";
        let (a, b) = (json!({"apiVersion": "v1", "kind": "A"}), json!({"apiVersion": "v1", "kind": "B"}));
        for saved in [
            format!("\u{feff}{}", plain.replace('\n', "\r\n")).into_bytes(),
            format!("# note\n---\n---\n{plain}---\n# end\n").into_bytes(),
            format!("{a}\n{b}").into_bytes(),
            format!("\u{feff}{}", plain.replace("---\n", "---\n\u{feff}")).into_bytes(),
            json!({"apiVersion": "v1", "kind": "List", "items": [a, b]}).to_string().into_bytes(),
            format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ] {
            assert_eq!(objects(&saved).unwrap(), [a.clone(), b.clone()]);
        }
        assert!(text(b"a: \xe9").is_err() && text(b"\xff\xfe\x00\xd8").is_err());
    }

    #[test]
    fn the_items_of_a_typed_list_have_its_type() {
        let listed = objects(b"{apiVersion: v1, kind: ConfigMapList, items: [{data: {}}]}").unwrap();
        assert_eq!(listed, [json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {}})]);
        assert!(objects(b"{apiVersion: v1, kind: List, items: [{data: {}}]}").is_err());
    }

    #[test]
    fn a_limit_is_named_in_plain_words() {
        let refusal = |text: String| documents(text.as_bytes()).unwrap_err().to_string();
        assert!(refusal(format!("a: {}{}", "[".repeat(120), "]".repeat(120))).contains("more than 100 levels"));
        assert!(refusal(format!("{{\"a\": [{}0]}}", "{},".repeat(NODE_LIMIT / 2))).contains("keys and values"));
        assert_eq!(json_nodes(r#"{"a\"{": [1, ",:"]}"#), 4);
    }

    #[test]
    fn an_error_gives_the_line_but_not_its_text() {
        let error = documents(b"a: 1\ntoken: hunter2: x\n").unwrap_err().to_string();
        assert!(error.contains("line 2") && !error.contains("hunter2"), "{error}");
    }

    #[test]
    fn runaway_nesting_and_aliases_are_refused() {
        assert!(documents("[".repeat(5000).as_bytes()).is_err());
        let mut bomb = "a0: &a0 [x, x]\n".to_owned();
        for level in 1..40 {
            bomb += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
        }
        assert!(documents(bomb.as_bytes()).is_err());
    }
}
