//! Replacing a range of text, and the splices that JSON and YAML's bracketed collections share.

use std::ops::Range;

use super::UNVERIFIED;

pub struct Splice {
    range: Range<usize>,
    with: String,
}

impl Splice {
    pub fn replace(range: Range<usize>, with: impl Into<String>) -> Self {
        Self { range, with: with.into() }
    }

    pub fn insert(at: usize, with: String) -> Self {
        Self::replace(at..at, with)
    }

    pub fn delete(range: Range<usize>) -> Self {
        Self::replace(range, "")
    }
}

/// Makes splices that are in text order and do not overlap.
pub fn apply(text: &str, splices: impl IntoIterator<Item = Splice>) -> Result<String, String> {
    let (mut edited, mut done) = (String::with_capacity(text.len()), 0);
    for Splice { range, with } in splices {
        edited.push_str(text.get(done..range.start).ok_or(UNVERIFIED)?);
        edited.push_str(&with);
        done = range.end;
    }
    edited.push_str(text.get(done..).ok_or(UNVERIFIED)?);
    Ok(edited)
}

pub fn slice(text: &str, range: Range<usize>) -> &str {
    text.get(range).unwrap_or_default()
}

pub fn rest(text: &str, from: usize) -> &str {
    text.get(from..).unwrap_or_default()
}

pub fn line_start(text: &str, at: usize) -> usize {
    slice(text, 0..at).rfind(['\r', '\n']).map_or(0, |newline| newline + 1)
}

/// Where the line's break begins.
pub fn line_end(text: &str, at: usize) -> usize {
    rest(text, at).find(['\r', '\n']).map_or(text.len(), |offset| at + offset)
}

/// The next position that is in neither white space nor a comment.
pub fn skip_blank(text: &str, mut at: usize) -> usize {
    loop {
        at = text.len() - rest(text, at).trim_start_matches([' ', '\t', '\r', '\n']).len();
        if !rest(text, at).starts_with('#') {
            return at;
        }
        at = line_end(text, at);
    }
}

/// The position after `mark`, if that is what comes next.
pub fn after(text: &str, at: usize, mark: char) -> Option<usize> {
    let next = skip_blank(text, at);
    rest(text, next).starts_with(mark).then_some(next + mark.len_utf8())
}

/// A collection between brackets or braces.
pub struct Bracketed<'a> {
    pub text: &'a str,
    /// The position after the opening bracket.
    pub inside: usize,
    pub entries: Vec<Range<usize>>,
}

impl Bracketed<'_> {
    /// Inserts an entry, on a line of its own if its neighbour has one.
    pub fn insert(&self, position: usize, entry: &str) -> Splice {
        match (self.entries.get(position), self.entries.last()) {
            (Some(next), _) => Splice::insert(next.start, format!("{entry},{}", self.gap_before(next))),
            (None, Some(last)) => Splice::insert(last.end, format!(",{}{entry}", self.gap_before(last))),
            (None, None) => Splice::insert(self.inside, entry.to_owned()),
        }
    }

    fn gap_before(&self, entry: &Range<usize>) -> &str {
        let before = slice(self.text, 0..entry.start);
        let gap = rest(before, before.trim_end_matches([' ', '\t', '\r', '\n']).len());
        let line_break = gap.rfind("\r\n").or_else(|| gap.rfind('\n'));
        line_break.map_or(" ", |at| rest(gap, at))
    }

    /// Removes an entry and one comma, and no comment.
    pub fn remove(&self, position: usize) -> Option<Splice> {
        let entry = self.entries.get(position)?;
        let uncommented = |from: usize, to: usize| !slice(self.text, from..to).contains('#');
        let previous = position.checked_sub(1).and_then(|previous| self.entries.get(previous));
        Some(Splice::delete(match (previous, self.entries.get(position + 1)) {
            (_, Some(next)) if uncommented(entry.end, next.start) => entry.start..next.start,
            (Some(previous), _) if uncommented(previous.end, entry.start) => previous.end..entry.end,
            _ => entry.start..after(self.text, entry.end, ',').unwrap_or(entry.end),
        }))
    }
}
