//! Talking to the user: live and in colour on a terminal, in plain lines anywhere else.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::path::Path;
use std::time::Duration;

use flotilla_install::progress::Progress;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use tabwriter::TabWriter;

const RED: u8 = 31;
const GREEN: u8 = 32;
const YELLOW: u8 = 33;

/// Prints a result. A reader that has gone, as `head` does, is no reason to abandon the work.
pub fn say(text: impl Display) {
    let _ = writeln!(io::stdout(), "{text}");
}

/// The reader of standard output has gone, as `head` does. That ends a command, and is no failure.
#[derive(Debug)]
pub struct ReaderGone;

impl Display for ReaderGone {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("standard output was closed")
    }
}

/// Prints bytes as they are, for a command that has no other purpose than its output.
pub fn emit(bytes: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => anyhow::Error::msg(ReaderGone),
        _ => anyhow::Error::new(error).context("cannot write the output"),
    })
}

/// Prints a line that is not part of the result.
pub fn aside(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

pub fn warn(text: &str) {
    aside(format!("{} {}", paint(YELLOW, "warning:"), harmless(text)));
}

/// Asks, and takes anything but a yes for a no.
pub fn agrees(question: &str) -> bool {
    let _ = write!(io::stderr(), "{question} [y/N] ");
    let mut answer = String::new();
    let _ = io::stdin().lock().take(256).read_line(&mut answer);
    ["y", "yes"].contains(&&*answer.trim().to_lowercase())
}

/// Text from a server, without the control characters that a terminal would obey.
pub fn harmless(text: &str) -> String {
    let shown =
        |c: char| if c.is_control() && !matches!(c, '\n' | '\t') { c.escape_debug().to_string() } else { c.into() };
    text.chars().map(shown).collect()
}

/// Prints an error and its causes as one message.
pub fn report_error(error: &anyhow::Error) {
    let _ = writeln!(io::stderr(), "{} {error:#}", paint(RED, "error:"));
}

/// Aligns rows whose cells are separated by tabs.
pub fn table(rows: &[String]) -> String {
    let mut table = TabWriter::new(Vec::new()).padding(3);
    // Writing to memory cannot fail.
    let _ = table.write_all(rows.join("\n").as_bytes());
    String::from_utf8_lossy(&table.into_inner().unwrap_or_default()).into()
}

/// A path as one word of a command that the user may paste into a shell.
pub fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    match text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+".contains(c)) {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

fn is_live() -> bool {
    io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
}

fn paint(colour: u8, text: &str) -> String {
    let wanted = is_live() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    if wanted { format!("\x1b[{colour}m{text}\x1b[0m") } else { text.into() }
}

/// Shows steps as they go.
#[derive(Default)]
pub struct Steps {
    area: MultiProgress,
    spinners: Mutex<BTreeMap<String, ProgressBar>>,
    is_terse: bool,
}

impl Steps {
    /// In plain lines, it tells of a step only when that has ended.
    pub fn terse() -> Self {
        Self { is_terse: true, ..Self::default() }
    }

    fn line(&self, text: &str) {
        let _ = self.area.suspend(|| writeln!(io::stderr(), "{text}"));
    }
}

impl Progress for Steps {
    fn began(&self, step: &str) {
        if !is_live() {
            return if !self.is_terse {
                self.line(&format!("... {step}"))
            };
        }
        let style = ProgressStyle::with_template("{spinner} {msg} ({elapsed})")
            .unwrap_or_else(|_| ProgressStyle::default_spinner());
        let spinner = self.area.add(ProgressBar::new_spinner().with_style(style).with_message(step.to_owned()));
        spinner.enable_steady_tick(Duration::from_millis(100));
        self.spinners.lock().insert(step.into(), spinner);
    }

    fn ended(&self, step: &str, outcome: Option<&str>, took: Duration) {
        if let Some(spinner) = self.spinners.lock().remove(step) {
            spinner.finish_and_clear();
        }
        if let Some(outcome) = outcome {
            let sign = if is_live() { paint(GREEN, "✓") } else { "ok ".into() };
            self.line(&format!("{sign} {step}: {outcome} ({:.1} s)", took.as_secs_f32()));
        }
    }

    fn note(&self, text: &str) {
        self.line(&format!("{} {text}", paint(YELLOW, "note:")));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_one_word_in_a_shell() {
        assert_eq!(shell_word(Path::new("/a/b-1.c")), "/a/b-1.c");
        assert_eq!(shell_word(Path::new("/it's $here")), r"'/it'\''s $here'");
    }
}
