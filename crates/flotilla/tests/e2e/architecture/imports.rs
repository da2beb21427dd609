//! Circles of imports among the files of a crate.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// A module's path within its crate.
type Module = Vec<String>;

fn read(folder: &Path, within: &[String], sources: &mut BTreeMap<Module, String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let module = [within, &[path.file_stem().unwrap().to_str().unwrap().to_owned()]].concat();
        if path.is_dir() {
            read(&path, &module, sources);
        } else {
            let source = fs::read_to_string(&path).unwrap();
            let module = if module == ["lib"] { Module::new() } else { module };
            sources.insert(module, source.split("#[cfg(test)]\nmod tests {").next().unwrap().into());
        }
    }
}

/// Each path in the source that starts from `crate`, `super` or `self`, with its braces multiplied out.
fn paths(source: &str) -> Vec<Module> {
    let code = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join(" ");
    let spaced = ["::", "{", "}", ",", ";", "(", "<", ">", "&"]
        .iter()
        .fold(code, |it, sign| it.replace(sign, &format!(" {sign} ")));
    let (mut found, mut open, mut path, mut last) = (Vec::new(), Vec::<Module>::new(), Module::new(), "");
    for token in spaced.split_whitespace() {
        match token {
            "::" => {}
            "{" if last == "::" => open.push(path.clone()),
            word if last == "::" || (!open.is_empty() && ["{", ","].contains(&last) && word != "}") => {
                path.push(word.into())
            }
            other => {
                found.push(path);
                open.truncate(open.len().saturating_sub(usize::from(other == "}")));
                path = open.last().cloned().unwrap_or_else(|| vec![other.into()]);
            }
        }
        last = token;
    }
    found.retain(|path| path.len() > 1 && ["crate", "super", "self"].contains(&&*path[0]));
    found
}

/// The largest set of files that each reach all the others.
fn largest_circle(name: &str) -> BTreeSet<String> {
    let mut sources = BTreeMap::new();
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../{name}/src")), &[], &mut sources);
    let imported = |from: &Module| {
        let file = |path: Module| {
            let kept = match &*path[0] {
                "crate" => 0,
                "super" => from.len() - 1,
                _ => from.len(),
            };
            let whole = [&from[..kept], &path[1..]].concat();
            (0..=whole.len()).rev().map(|length| whole[..length].to_vec()).find(|it| sources.contains_key(it)).unwrap()
        };
        BTreeSet::from_iter(paths(&sources[from]).into_iter().map(file))
    };
    let edges = BTreeMap::from_iter(sources.keys().map(|module| (module, imported(module))));
    let reach = |start: &Module| {
        let (mut reached, mut next) = (BTreeSet::new(), vec![start.clone()]);
        while let Some(module) = next.pop() {
            next.extend(edges[&module].iter().filter(|it| reached.insert((*it).clone())).cloned());
        }
        reached
    };
    let reached = BTreeMap::from_iter(sources.keys().map(|module| (module, reach(module))));
    let circle = |module: &Module| {
        reached[module].iter().filter(|it| reached[it].contains(module)).map(|it| it.join("/")).collect()
    };
    sources.keys().map(circle).max_by_key(BTreeSet::len).unwrap()
}

#[test]
fn no_circle_in_the_controllers_has_more_than_five_files() {
    let circle = largest_circle("control");
    // A module and its children make small ones, so finding none would mean that the imports were not read.
    assert!((2..=5).contains(&circle.len()), "{circle:?}");
}
