//! The splices that set, insert and remove an entry of a YAML collection, in the style that it is written in.

use serde_json::Value;

use super::splice::{Bracketed, Splice, line_end, line_start, rest, slice};
use super::yaml_print as print;
use super::yaml_tree::{Collection, Entry, Node};

/// Replaces the whole document.
pub fn set_root(text: &str, root: &Node, value: &Value) -> Splice {
    let starts_line = line_start(text, root.range.start) == root.range.start;
    let block = print::block(value, newline(text)).filter(|_| starts_line);
    Splice::replace(root.range.clone(), block.unwrap_or_else(|| print::inline(value)))
}

pub fn set(text: &str, parent: &Collection, entry: &Entry, value: &Value) -> Splice {
    let old = &entry.value.range;
    let Some(lead) = entry.lead else {
        let colon = if parent.is_map { ": " } else { "" };
        return Splice::replace(old.clone(), format!("{colon}{}", print::inline(value)));
    };
    let was_bracketed = entry.value.collection().is_some_and(|old| old.bracket.is_some() && !old.entries.is_empty());
    let new = if parent.bracket.is_some() || was_bracketed {
        format!(" {}", print::inline(value))
    } else {
        print::after_lead(value, parent.is_map, &margin(text, entry))
    };
    let gap = slice(text, lead..old.start);
    let one_line = !new.contains('\n');
    if one_line && !gap.is_empty() && !gap.contains('\n') {
        return Splice::replace(old.clone(), new.trim_start());
    }
    // A comment after the key describes the entry, so it outlives the value.
    let comment = gap.lines().next().filter(|line| line.contains('#') && parent.bracket.is_none()).unwrap_or_default();
    let (first, others) = new.split_at(line_end(&new, 0));
    Splice::replace(lead..old.end, format!("{first}{comment}{others}"))
}

/// Inserts a list item at `position`, or a map entry at the end.
pub fn insert(text: &str, parent: &Collection, position: usize, key: &str, value: &Value) -> Option<Splice> {
    let head = if parent.is_map { format!("{}:", print::string(key)) } else { "-".to_owned() };
    if let Some(bracketed) = bracketed(text, parent) {
        let head = if parent.is_map { format!("{head} ") } else { String::new() };
        return Some(bracketed.insert(position, &format!("{head}{}", print::inline(value))));
    }
    let tail = print::after_lead(value, parent.is_map, &margin(text, parent.entries.first()?));
    insert_line(text, parent, position, &format!("{head}{tail}"))
}

/// Appends a copy of another map's entry.
pub fn append_copy(text: &str, parent: &Collection, entry: &Entry) -> Option<Splice> {
    let copy = format!("{}: {}", print::copy(entry.key.as_ref()?), print::copy(&entry.value));
    match bracketed(text, parent) {
        Some(bracketed) => Some(bracketed.insert(parent.entries.len(), &copy)),
        None => insert_line(text, parent, parent.entries.len(), &copy),
    }
}

fn insert_line(text: &str, parent: &Collection, position: usize, entry: &str) -> Option<Splice> {
    let first = parent.entries.first()?;
    let margin = margin(text, first);
    Some(match position.checked_sub(1).and_then(|previous| parent.entries.get(previous)) {
        Some(previous) => Splice::insert(line_end(text, previous.value.range.end), format!("{margin}{entry}")),
        None => Splice::insert(first.start, format!("{entry}{margin}")),
    })
}

pub fn remove(text: &str, parent: &Collection, position: usize) -> Option<Splice> {
    if let Some(bracketed) = bracketed(text, parent) {
        return bracketed.remove(position);
    }
    let entry = parent.entries.get(position)?;
    let (start, end) = (line_start(text, entry.start), line_end(text, entry.value.range.end));
    if slice(text, start..entry.start).trim().is_empty() {
        let line_break = if rest(text, end).starts_with("\r\n") { 2 } else { 1 };
        return Some(Splice::delete(start..text.len().min(end + line_break)));
    }
    // The entry shares its line with a dash, so the next one moves up, unless a comment lies between.
    let next = parent.entries.get(position + 1)?.start;
    Some(Splice::delete(entry.start..if slice(text, end..next).contains('#') { end } else { next }))
}

fn bracketed<'a>(text: &'a str, collection: &Collection) -> Option<Bracketed<'a>> {
    let entries = collection.entries.iter().map(|entry| entry.start..entry.value.range.end);
    Some(Bracketed { text, inside: collection.bracket?, entries: entries.collect() })
}

/// A line break and the indentation of `entry`.
fn margin(text: &str, entry: &Entry) -> String {
    let column = slice(text, line_start(text, entry.start)..entry.start).chars().count();
    format!("{}{}", newline(text), " ".repeat(column))
}

fn newline(text: &str) -> &'static str {
    if rest(text, line_end(text, 0)).starts_with("\r\n") { "\r\n" } else { "\n" }
}
