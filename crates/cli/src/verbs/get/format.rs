//! The values of `-o`.

use std::path::Path;

use anyhow::{Result, bail};
use flotilla_object::jsonpath::Template;
use flotilla_object::yaml;
use serde::Serialize;
use serde_json::{Serializer, Value, json, ser::PrettyFormatter};

use crate::interpret::inputs;

#[derive(Clone, Debug)]
pub enum Format {
    Table,
    Wide,
    Json,
    Yaml,
    Name,
    JsonPath(Template),
    JsonPathAsJson(Template),
    Columns(Vec<(String, Template)>),
}

impl Format {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (name, value) = text.split_once('=').unwrap_or((text, ""));
        let file = || inputs::parse(Path::new(value), |bytes| Ok(yaml::text(bytes)?)).map_err(|it| format!("{it:#}"));
        match (name, value.is_empty()) {
            ("", true) => Ok(Self::Table),
            ("wide", true) => Ok(Self::Wide),
            ("json", true) => Ok(Self::Json),
            ("yaml", true) => Ok(Self::Yaml),
            ("name", true) => Ok(Self::Name),
            ("jsonpath", false) => Template::parse(value).map(Self::JsonPath),
            ("jsonpath-as-json", false) => Template::parse(value).map(Self::JsonPathAsJson),
            ("jsonpath-file", false) => Template::parse(&file()?).map(Self::JsonPath),
            ("custom-columns", false) => columns(value.split(',').map(|column| column.split_once(':'))),
            ("custom-columns-file", false) => {
                let text = file()?;
                let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
                match &lines.filter(|words| !words.is_empty()).collect::<Vec<_>>()[..] {
                    [headings, paths] if headings.len() == paths.len() => {
                        columns(headings.iter().copied().zip(paths.iter().copied()).map(Some))
                    }
                    _ => Err("the file needs a line of headings, and under it a line with as many paths".into()),
                }
            }
            ("jsonpath" | "jsonpath-as-json" | "jsonpath-file" | "custom-columns" | "custom-columns-file", true) => {
                Err(format!("it needs a value, as in {name}=..."))
            }
            ("go-template" | "go-template-file" | "template" | "templatefile" | "kyaml", _) => {
                Err(format!("{name} is not supported; use jsonpath, custom-columns, json or yaml"))
            }
            _ => Err("the formats are wide, json, yaml, name, jsonpath=... and custom-columns=...".into()),
        }
    }

    /// Whether it has the server's columns.
    pub fn is_table(&self) -> bool {
        matches!(self, Self::Table | Self::Wide)
    }

    pub fn is_grid(&self) -> bool {
        self.is_table() || matches!(self, Self::Columns(_))
    }

    /// For the formats that print one document.
    pub fn render(&self, document: &Value) -> Result<String> {
        match self {
            Self::Json => pretty(document),
            Self::Yaml => Ok(yaml::to_string(document)?),
            Self::JsonPath(template) => Ok(template.render(document)?),
            Self::JsonPathAsJson(template) => pretty(&template.values(document)?),
            _ => bail!("this format does not print objects"),
        }
    }
}

fn columns<'a>(pairs: impl Iterator<Item = Option<(&'a str, &'a str)>>) -> Result<Format, String> {
    let column = |pair: Option<(&str, &str)>| {
        let (heading, path) = pair.ok_or("write each column as HEADING:PATH, as in NAME:.metadata.name")?;
        Ok((heading.to_owned(), Template::field(path)?))
    };
    pairs.map(column).collect::<Result<_, String>>().map(Format::Columns)
}

/// The object itself if one was asked for, and otherwise a List, however many there are.
pub fn bundle(mut objects: Vec<Value>, is_one: bool) -> Value {
    match is_one && objects.len() == 1 {
        true => objects.remove(0),
        false => json!({"apiVersion": "v1", "kind": "List", "metadata": {"resourceVersion": ""}, "items": objects}),
    }
}

fn pretty(document: &impl Serialize) -> Result<String> {
    let mut bytes = Vec::new();
    document.serialize(&mut Serializer::with_formatter(&mut bytes, PrettyFormatter::with_indent(b"    ")))?;
    Ok(String::from_utf8(bytes)? + "\n")
}
