//! `${cluster.name}` and its like, in the values of an override policy that asks for them.

use std::collections::BTreeMap;

use flotilla_api::{
    cluster::Cluster,
    overrides::{OverridePolicy, Overriders},
};
use flotilla_object::{syntax, yaml};
use serde_json::Value;

const NAME: &str = "cluster.name";
/// kubectl keeps the whole Cluster in it, with the headers for its proxy.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// No longer than an object may be, however often a variable is repeated.
const MOST_BYTES: usize = 1024 * 1024;

#[derive(Debug, PartialEq)]
pub enum Fault {
    /// The cluster has no value for this variable.
    Lacks(String),
    Other(String),
}

enum Part<'a> {
    Text(&'a str),
    Variable(&'a str),
}

fn parse(mut text: &str) -> Result<Vec<Part<'_>>, String> {
    let mut parts = Vec::new();
    while let Some((before, after)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            parts.extend([Part::Text(before), Part::Text("${")]);
            text = after;
            continue;
        }
        let (name, rest) = after.split_once('}').ok_or("a ${ is not closed; write $${ for a literal one")?;
        check_name(name)?;
        parts.extend([Part::Text(before), Part::Variable(name)]);
        text = rest;
    }
    parts.push(Part::Text(text));
    Ok(parts)
}

fn key_in<'a>(name: &'a str, map: &str) -> Option<&'a str> {
    name.strip_prefix("cluster.")?.strip_prefix(map)?.strip_prefix('[')?.strip_suffix(']')
}

fn check_name(name: &str) -> Result<(), String> {
    match key_in(name, "labels").or(key_in(name, "annotations")) {
        Some(LAST_APPLIED) => {
            Err(format!("the annotation {LAST_APPLIED} is no variable, since it may hold credentials"))
        }
        Some(key) => syntax::label_key(&key.to_lowercase()),
        None if [NAME, "cluster.provider", "cluster.region"].contains(&name) => Ok(()),
        // Text that was not meant as a variable may be a part of a password.
        None => Err(format!(
            "{} is no variable; there are cluster.name, cluster.provider, cluster.region, cluster.labels[KEY] and \
             cluster.annotations[KEY], and $${{ is a literal ${{",
            if name.starts_with("clu") { format!("${{{name}}}") } else { "what follows ${".into() }
        )),
    }
}

fn value_of<'a>(name: &str, Cluster { metadata, spec, .. }: &'a Cluster) -> Option<&'a str> {
    let field = |text: &'a String| Some(text.as_str()).filter(|text| !text.is_empty());
    match name {
        NAME => field(&metadata.name),
        "cluster.provider" => field(&spec.provider),
        "cluster.region" => field(&spec.region),
        _ if let Some(key) = key_in(name, "labels") => metadata.label(key),
        _ => metadata.annotation(key_in(name, "annotations")?),
    }
}

/// The text with a harmless word for each variable, or why it cannot be read.
pub fn sample(text: &str) -> Result<String, String> {
    Ok(join(&parse(text)?, |_| "x"))
}

fn join<S: AsRef<str>>(parts: &[Part], mut value: impl FnMut(&str) -> S) -> String {
    let mut text = String::new();
    for part in parts {
        match part {
            Part::Text(plain) => text += plain,
            Part::Variable(name) => text += value(name).as_ref(),
        }
    }
    text
}

/// Every text in which variables are replaced: the values, and none of the paths, names or keys.
pub fn texts(overriders: &mut Overriders) -> Vec<&mut String> {
    fn within(value: &mut Value) -> Vec<&mut String> {
        match value {
            Value::String(text) => vec![text],
            Value::Array(items) => items.iter_mut().flat_map(within).collect(),
            Value::Object(fields) => fields.values_mut().flat_map(within).collect(),
            _ => Vec::new(),
        }
    }
    let Overriders {
        plaintext,
        image_overrider,
        command_overrider,
        args_overrider,
        labels_overrider,
        annotations_overrider,
        field_overrider,
    } = overriders;
    let edits = field_overrider.iter_mut().flat_map(|it| it.json.iter_mut().chain(&mut it.yaml));
    let values = plaintext.iter_mut().map(|it| &mut it.value).chain(edits.map(|it| &mut it.value));
    let words = command_overrider.iter_mut().chain(args_overrider).flat_map(|it| &mut it.value);
    let entries = labels_overrider.iter_mut().chain(annotations_overrider).flat_map(|it| it.value.values_mut());
    let images = image_overrider.iter_mut().map(|it| &mut it.value);
    values.flatten().flat_map(within).chain(words).chain(entries).chain(images).collect()
}

/// What a revision keeps, so that a cluster's new label reaches it only with a release. Its name cannot change.
pub fn pin(policy: &OverridePolicy, clusters: &[&Cluster]) -> BTreeMap<String, BTreeMap<String, String>> {
    let mut spec = policy.spec.clone();
    let rules = spec.override_rules.iter_mut().map(|rule| &mut rule.overriders).chain([&mut spec.overriders]);
    let parts = rules.flat_map(texts).flat_map(|text| parse(text).unwrap_or_default());
    let names = Vec::from_iter(
        parts.filter_map(|it| if let Part::Variable(name) = it { Some(name) } else { None }).filter(|it| *it != NAME),
    );
    let values =
        |cluster| names.iter().filter_map(|name| Some(((*name).into(), value_of(name, cluster)?.into()))).collect();
    clusters.iter().filter(|_| !names.is_empty()).map(|it| (it.metadata.name.clone(), values(it))).collect()
}

/// A rule as it reads for one cluster.
pub fn fill(policy: &OverridePolicy, overriders: &Overriders, cluster: &Cluster) -> Result<Overriders, Fault> {
    let lookup = |name: &str| match policy.pinned.get(&cluster.metadata.name).filter(|_| name != NAME) {
        Some(pinned) => pinned.get(name).map(String::as_str),
        None => value_of(name, cluster),
    };
    let (mut filled, mut bytes) = (overriders.clone(), 0);
    for text in texts(&mut filled) {
        let (parts, mut values) = (parse(text).map_err(Fault::Other)?, BTreeMap::new());
        for part in &parts {
            if let Part::Variable(name) = part {
                let value = lookup(name).ok_or_else(|| Fault::Lacks((*name).into()))?;
                bytes += value.len();
                values.insert(*name, value);
            }
        }
        if bytes > MOST_BYTES {
            return Err(Fault::Other(format!("its variables come to more than {MOST_BYTES} bytes")));
        }
        *text = expand(&parts, &values)?;
    }
    Ok(filled)
}

/// The text may be a whole configuration file, and a value must not become a part of that file's syntax.
fn expand(parts: &[Part], values: &BTreeMap<&str, &str>) -> Result<String, Fault> {
    let value = |name: &str| values.get(name).copied().unwrap_or_default();
    let is_word = |value: &&str| {
        value.ends_with(|it: char| it.is_ascii_alphanumeric())
            && value.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it))
    };
    let plain = join(parts, value);
    if values.values().all(is_word) {
        return Ok(plain);
    }
    let token = |name: &str| format!("variable{}x", flotilla_object::digest(&name));
    let outline = join(parts, token);
    let read = |text: &str| yaml::documents(text.as_bytes()).ok();
    let meant =
        |text: &str| values.iter().fold(text.to_owned(), |text, (name, value)| text.replace(&token(name), value));
    let breaks_a_line = values.values().any(|value| value.contains(['\n', '\r']));
    let safe = match read(&outline).filter(|all| all.iter().any(|it| it.is_object() || it.is_array())) {
        Some(shape) => {
            let quoted = join(parts, |name| {
                let json = Value::from(value(name)).to_string();
                json.get(1..json.len() - 1).unwrap_or_default().to_owned()
            });
            let keeps_shape =
                |text: &String| read(text).is_some_and(|it| is_like(&shape.clone().into(), &it.into(), &meant));
            [plain, quoted].into_iter().find(keeps_shape)
        }
        // Any other file is taken to have one setting on a line.
        None => Some(plain).filter(|_| !(breaks_a_line && outline.contains(['\n', '=']))),
    };
    safe.ok_or_else(|| {
        let names =
            Vec::from_iter(values.iter().filter(|(_, value)| !is_word(value)).map(|(name, _)| *name)).join(", ");
        Fault::Other(format!(
            "the value of {names} would change the structure of the text around it; put the variable in double quotes, \
             or use a fieldOverrider"
        ))
    })
}

/// Whether `document` is `shape` with each text replaced by what is `meant`.
fn is_like(shape: &Value, document: &Value, meant: &dyn Fn(&str) -> String) -> bool {
    match (shape, document) {
        (Value::Object(shape), Value::Object(fields)) => {
            let has = |(key, shape): (&String, _)| fields.get(&meant(key)).is_some_and(|it| is_like(shape, it, meant));
            shape.len() == fields.len() && shape.iter().all(has)
        }
        (Value::Array(shape), Value::Array(items)) => {
            shape.len() == items.len() && shape.iter().zip(items).all(|(shape, item)| is_like(shape, item, meant))
        }
        (Value::String(shape), Value::String(text)) => meant(shape) == *text,
        (Value::String(shape), Value::Number(_) | Value::Bool(_)) => !meant(shape).contains(char::is_whitespace),
        _ => shape == document,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn filled(text: &str, note: &str) -> Result<String, Fault> {
        let metadata = json!({"name": "east", "labels": {"tier": "gold"}, "annotations": {"note": note}});
        let cluster = from_value(json!({"metadata": metadata, "spec": {"syncMode": "Push", "region": "eu"}})).unwrap();
        let rule =
            from_value(json!({"plaintext": [{"path": "/a", "operator": "add", "value": [{"k": text}]}]})).unwrap();
        let mut rule = fill(&OverridePolicy::default(), &rule, &cluster)?;
        Ok(texts(&mut rule).remove(0).clone())
    }

    #[test]
    fn each_variable_is_replaced_once() {
        assert_eq!(filled("${cluster.name}.${cluster.region}.${cluster.labels[tier]}", "").unwrap(), "east.eu.gold");
        assert_eq!(
            filled("$${cluster.name} $5 ${cluster.annotations[note]}", "${cluster.name}").unwrap(),
            "${cluster.name} $5 ${cluster.name}"
        );
        assert_eq!(filled("${cluster.provider}", ""), Err(Fault::Lacks("cluster.provider".into())));
        for wrong in [
            "${cluster.nmae}",
            "${HOME}",
            "${cluster.name",
            "${cluster.labels[]}",
            &format!("${{cluster.annotations[{LAST_APPLIED}]}}"),
        ] {
            assert!(sample(wrong).is_err_and(|why| !why.contains("HOME")), "{wrong}");
        }
    }

    #[test]
    fn a_value_stays_text() {
        for (text, note, expected) in [
            ("V", "a: b\nc: d", Some("a: b\nc: d")),
            ("db-V", "a\"b\nc", Some("db-a\"b\nc")),
            ("city: V\n", "Frankfurt am Main", Some("city: Frankfurt am Main\n")),
            ("host: V\n", "a\nadmin: true", None),
            ("host: V\n", "{a: b}", None),
            ("host: V\n", "a #b", None),
            ("hosts: [V]", "a, b", None),
            (r#"{"host": "V"}"#, r#"a", "admin": "yes"#, Some(r#"{"host": "a\", \"admin\": \"yes"}"#)),
            ("host=V", "a\nadmin=true", None),
            ("[db]\nhost = V\n", "a:5432", Some("[db]\nhost = a:5432\n")),
        ] {
            let result = filled(&text.replace('V', "${cluster.annotations[note]}"), note);
            assert_eq!(result.ok().as_deref(), expected, "{text} with {note}");
        }
    }
}
