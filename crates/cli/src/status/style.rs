//! Colour and wording for reports on standard output.

use std::io::{self, IsTerminal};

pub use flotilla_insight::one_line;

/// How many of a long list are named.
const MOST_NAMES: usize = 5;

#[derive(Clone, Copy)]
pub enum Colour {
    Bold = 1,
    Faint = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
}

#[derive(Clone, Copy)]
pub struct Style {
    pub is_terminal: bool,
    is_coloured: bool,
}

impl Style {
    pub fn of_stdout() -> Self {
        let is_terminal = io::stdout().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        Self { is_terminal, is_coloured: is_terminal && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty()) }
    }

    pub fn paint(self, colour: Colour, text: &str) -> String {
        if self.is_coloured { format!("\x1b[{}m{text}\x1b[0m", colour as u8) } else { text.into() }
    }
}

/// Such as `1 cluster` or `3 clusters`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn names(all: &[String]) -> String {
    match all.split_at_checked(MOST_NAMES) {
        Some((named, others)) if !others.is_empty() => format!("{} and {} more", named.join(", "), others.len()),
        _ => all.join(", "),
    }
}
