//! The difference between two versions of an object, as text.

use std::time::Duration;

use flotilla_insight::forecast::Action;
use flotilla_object::yaml;
use serde_json::Value;
use similar::TextDiff;

use crate::status::style::{Colour, Style, one_line};

pub fn diff(before: &Option<Value>, after: &Option<Value>) -> String {
    let [before, after] = [before, after].map(|it| it.as_ref().and_then(|it| yaml::to_string(it).ok()));
    let (before, after) = (before.unwrap_or_default(), after.unwrap_or_default());
    // Past the deadline the diff is still right, and only longer than it need be.
    let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&before, &after);
    diff.unified_diff().missing_newline_hint(false).to_string()
}

pub fn painted(diff: &str, style: Style) -> impl Iterator<Item = String> {
    diff.lines().map(one_line).map(move |line| match line.chars().next() {
        Some('+') => style.paint(Colour::Green, &line),
        Some('-') => style.paint(Colour::Red, &line),
        Some('@') => style.paint(Colour::Faint, &line),
        _ => line,
    })
}

/// Its sign, its verb and its colour.
pub fn look(action: Action) -> (&'static str, &'static str, Colour) {
    match action {
        Action::Create => ("+", "create", Colour::Green),
        Action::Change => ("~", "change", Colour::Yellow),
        Action::Delete => ("-", "DELETE", Colour::Red),
        Action::Orphan => ("/", "orphan", Colour::Yellow),
        Action::Leave => ("=", "leave", Colour::Yellow),
        Action::Withhold => ("…", "withheld", Colour::Faint),
        Action::Keep => (" ", "keep", Colour::Faint),
    }
}
