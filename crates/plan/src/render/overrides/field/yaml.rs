//! Edits to YAML text: finding the place, keeping an edit from spreading through aliases, and checking the result.

use std::collections::BTreeSet;

use flotilla_api::overrides::OverriderOperator::{Add, Remove};
use serde_json::Value;

use super::splice::{self, Splice};
use super::yaml_tree::{self, Collection, Content, Document, Entry, Node};
use super::{Edit, UNVERIFIED, repeated, yaml_print, yaml_splice};
use crate::render::overrides::pointer::{self, MAX_DEPTH};

const MERGE_KEY: &str = "<<";

enum Step {
    Edit(Splice),
    /// The place shares its value with others. These splices write that value out, changing no meaning.
    Unshare(Vec<Splice>),
}

pub fn edit(text: &str, edit: &Edit) -> Result<String, String> {
    let mut text = text.to_owned();
    let mut document = yaml_tree::parse(&text)?;
    let mut expected = meaning(&document.root);
    // Each round unshares the values at one level of the path.
    for _ in 0..=2 * MAX_DEPTH {
        let (splices, done) = match plan(&text, &document, edit)? {
            Step::Edit(splice) => (vec![splice], true),
            Step::Unshare(splices) => (splices, false),
        };
        text = splice::apply(&text, splices)?;
        document = yaml_tree::parse(&text).map_err(|_| UNVERIFIED)?;
        if done {
            patch_meaning(&mut expected, edit)?;
        }
        if meaning(&document.root) != expected {
            break;
        }
        if done {
            return Ok(text);
        }
    }
    Err(UNVERIFIED.to_owned())
}

fn plan(text: &str, document: &Document, edit: &Edit) -> Result<Step, String> {
    let Some((last, path)) = edit.path.split_last() else {
        return Ok(Step::Edit(yaml_splice::set_root(text, &document.root, edit.value)));
    };
    let (mut node, mut holder) = (&*document.root, None);
    // The anchors of everything that the edit changes.
    let mut anchors = BTreeSet::new();
    for step in path {
        anchors.insert(node.anchor);
        let parent = node.collection().ok_or_else(|| pointer::not_a_collection(step))?;
        let Some(entry) = position_of(parent, step, false)?.and_then(|position| parent.entries.get(position)) else {
            let entry = inherited(parent, step).ok_or_else(|| pointer::missing(step))?;
            return Ok(Step::Unshare(vec![yaml_splice::append_copy(text, parent, entry).ok_or(UNVERIFIED)?]));
        };
        (node, holder) = (&entry.value, Some((parent, entry)));
        if let Content::Alias(_) = node.content {
            return Ok(Step::Unshare(vec![expand(node)]));
        }
    }
    anchors.insert(node.anchor);
    let parent = node.collection().ok_or_else(|| pointer::not_a_collection(last))?;
    let adding = edit.operator == Add;
    let position = position_of(parent, last, adding)?;
    let old = position.filter(|_| parent.is_map || !adding).and_then(|position| parent.entries.get(position));
    old.into_iter().for_each(|old| collect_anchors(old, &mut anchors));
    let shared = document.aliases.iter().filter(|alias| anchors.contains(&alias.resolved().anchor));
    let copies: Vec<_> = shared.map(|alias| expand(alias)).collect();
    if !copies.is_empty() {
        return Ok(Step::Unshare(copies));
    }

    let is_inherited = inherited(parent, last).is_some();
    let splice = match (edit.operator, old) {
        (Remove, _) if is_inherited => return Err(format!("{last:?} comes from a merge key; replace it instead")),
        // A block collection cannot be written without entries.
        (Remove, Some(_)) if parent.bracket.is_none() && parent.entries.len() == 1 => {
            let empty = if parent.is_map { Value::Object(Default::default()) } else { Value::Array(Vec::new()) };
            Some(match holder {
                Some((outer, entry)) => yaml_splice::set(text, outer, entry, &empty),
                None => yaml_splice::set_root(text, node, &empty),
            })
        }
        (Remove, Some(_)) => position.and_then(|position| yaml_splice::remove(text, parent, position)),
        (_, Some(entry)) => Some(yaml_splice::set(text, parent, entry, edit.value)),
        _ if adding || is_inherited => {
            yaml_splice::insert(text, parent, position.unwrap_or(parent.entries.len()), last, edit.value)
        }
        _ => return Err(pointer::missing(last)),
    };
    Ok(Step::Edit(splice.ok_or(UNVERIFIED)?))
}

fn position_of(parent: &Collection, step: &str, adding: bool) -> Result<Option<usize>, String> {
    if !parent.is_map {
        return pointer::index(step, parent.entries.len(), adding).map(Some);
    }
    let mut positions = parent.entries.iter().enumerate().filter(|(_, entry)| entry.is_named(step));
    match (positions.next(), positions.next()) {
        (found, None) => Ok(found.map(|(position, _)| position)),
        _ => Err(repeated(step)),
    }
}

/// The maps that `map` merges in, the one that wins first.
fn merged(map: &Collection) -> impl Iterator<Item = &Collection> {
    let values = map.entries.iter().filter(|entry| entry.is_named(MERGE_KEY));
    values.filter_map(|entry| entry.value.resolved().collection()).flat_map(|source| {
        let listed = source.entries.iter().filter_map(|item| item.value.resolved().collection());
        if source.is_map { vec![source] } else { listed.filter(|item| item.is_map).collect() }
    })
}

fn inherited<'a>(map: &'a Collection, name: &str) -> Option<&'a Entry> {
    merged(map).find_map(|source| source.entries.iter().find(|e| e.is_named(name)).or_else(|| inherited(source, name)))
}

fn collect_anchors(entry: &Entry, anchors: &mut BTreeSet<usize>) {
    for node in entry.key.iter().chain([&entry.value]) {
        anchors.insert(node.anchor);
        node.collection()
            .into_iter()
            .flat_map(|inner| &inner.entries)
            .for_each(|inner| collect_anchors(inner, anchors));
    }
}

fn expand(alias: &Node) -> Splice {
    Splice::replace(alias.range.clone(), yaml_print::copy(alias))
}

/// What a node says, with aliases and merge keys resolved. Scalars stay as spelled, so `1.10` differs from `1.1`.
fn meaning(node: &Node) -> Value {
    match node.resolved().collection() {
        None => yaml_print::copy(node).into(),
        Some(list) if !list.is_map => list.entries.iter().map(|item| meaning(&item.value)).collect(),
        Some(map) => {
            let mut fields = serde_json::Map::new();
            add_fields(map, &mut fields);
            fields.into()
        }
    }
}

fn add_fields(map: &Collection, fields: &mut serde_json::Map<String, Value>) {
    let merges = merged(map).next().is_some();
    for entry in map.entries.iter().rev().filter(|entry| !(merges && entry.is_named(MERGE_KEY))) {
        let Some(key) = &entry.key else { continue };
        let name = key.scalar().map_or_else(|| yaml_print::copy(key), str::to_owned);
        fields.entry(name).or_insert_with(|| meaning(&entry.value));
    }
    merged(map).for_each(|source| add_fields(source, fields));
}

fn patch_meaning(document: &mut Value, edit: &Edit) -> Result<(), String> {
    let value = meaning(&yaml_tree::parse(&yaml_print::inline(edit.value))?.root);
    if edit.path.is_empty() {
        *document = value;
        return Ok(());
    }
    pointer::patch(document, edit.path, edit.operator, value)
}
