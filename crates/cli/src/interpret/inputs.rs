//! The files that `flotilla interpret` reads.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use flotilla_api::{binding::AggregatedStatusItem, config::ResourceInterpreterCustomization, resources::CUSTOMIZATION};
use flotilla_object::{ObjectExt, yaml};
use flotilla_plan::{admit::KINDS, interpret::customization::Operation};
use serde_json::Value;

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// Objects of other kinds are passed over, since a file often holds a CRD or a policy as well.
pub fn customizations(paths: &[PathBuf], recursive: bool) -> Result<Vec<ResourceInterpreterCustomization>> {
    let mut found = Vec::new();
    for path in paths {
        for file in files(path, recursive).with_context(|| format!("cannot read {}", path.display()))? {
            let read = |bytes: &[u8]| {
                let objects = yaml::objects(bytes)?.into_iter().filter(|object| object.kind() == CUSTOMIZATION.kind);
                objects.map(customization).collect::<Result<Vec<_>>>()
            };
            found.extend(parse(&file, read)?);
        }
    }
    ensure!(!found.is_empty(), "the files given with -f hold no {}", CUSTOMIZATION.kind);
    Ok(found)
}

pub fn object(path: &Path) -> Result<Value> {
    parse(path, |bytes| {
        let objects = <[Value; 1]>::try_from(yaml::objects(bytes)?);
        objects.map(|[object]| object).map_err(|objects| anyhow!("it must hold one object, not {}", objects.len()))
    })
}

/// One report a document, or lists of them.
pub fn reports(path: &Path) -> Result<Vec<AggregatedStatusItem>> {
    parse(path, |bytes| {
        let documents = yaml::documents(bytes)?.into_iter();
        let items = documents.flat_map(|it| if let Value::Array(items) = it { items } else { vec![it] });
        let read = |(number, mut item): (usize, Value)| {
            // A sample need not name its clusters.
            if item.get("clusterName").is_none() && item.get("status").is_some() && item.kind().is_empty() {
                item.set_at(&["clusterName"], "");
            }
            serde_json::from_value(item).with_context(|| format!("report {number}"))
        };
        (1..).zip(items).map(read).collect()
    })
}

fn customization(object: Value) -> Result<ResourceInterpreterCustomization> {
    let rules = KINDS.iter().filter(|kind| kind.resource == &CUSTOMIZATION);
    if let Some(problem) = rules.flat_map(|kind| kind.validate(&object, None).problems).next() {
        bail!("the customization {:?}: {problem}", object.name());
    }
    // The API server would drop a misspelt operation, which would then read as unset.
    let known = Operation::ALL.map(Operation::field);
    let mut given = object.at(&["spec", "customizations"]).and_then(Value::as_object).into_iter().flatten();
    if let Some((field, _)) = given.find(|(field, _)| !known.contains(&field.as_str())) {
        bail!("{}: spec.customizations.{field} is not one of {}", object.name(), known.join(", "));
    }
    Ok(serde_json::from_value(object)?)
}

/// Links to directories are not followed, so the walk ends.
pub fn files(path: &Path, recursive: bool) -> io::Result<Vec<PathBuf>> {
    if is_stdin(path) || !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut found = Vec::new();
    for entry in fs::read_dir(path)? {
        let (is_directory, path) = entry.and_then(|entry| Ok((entry.file_type()?.is_dir(), entry.path())))?;
        if is_directory && recursive {
            found.extend(files(&path, true)?);
        } else if !is_directory && path.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json") {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}

pub fn parse<T>(path: &Path, parse: impl Fn(&[u8]) -> Result<T>) -> Result<T> {
    let read = || {
        let is_url = path.starts_with("http://") || path.starts_with("https://");
        ensure!(!is_url, "a URL is not supported; download it first");
        let source: Box<dyn Read> = if is_stdin(path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let mut bytes = Vec::new();
        source.take(yaml::SIZE_LIMIT as u64 + 1).read_to_end(&mut bytes)?;
        parse(&bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}
