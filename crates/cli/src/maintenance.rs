//! `flotilla drain`, `rebalance` and `uncordon --rebalance`: each shows what would move, starts it, and follows it.

pub mod drain;
pub mod rebalance;

use std::{collections::BTreeSet, time::Duration};

use anyhow::Result;
use flotilla_api::names::Identity;
use flotilla_insight::forecast::Forecast;
use tokio::time::{Instant, sleep};

use crate::{
    duration,
    plan::print,
    status::style::{Style, one_line},
    terminal::{say, warn},
};

const PAUSE: Duration = Duration::from_millis(500);
/// A slow look is followed by so many times as long a pause, so that a large fleet is not listed without end.
const REST: u32 = 3;

#[derive(Debug, clap::Args)]
pub struct Patience {
    /// How long to follow the moves, which go on regardless; 0 for as long as they take
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = duration::parse)]
    timeout: Duration,
}

impl Patience {
    fn deadline(&self) -> Option<Instant> {
        Instant::now().checked_add(self.timeout).filter(|_| !self.timeout.is_zero())
    }
}

fn preview(forecast: &Forecast) {
    say(print::text(forecast, Style::of_stdout(), false));
}

fn list<'a>(heading: &str, rows: impl IntoIterator<Item = (&'a Identity, &'a str)>) {
    let lines = Vec::from_iter(rows.into_iter().map(|(id, why)| one_line(&format!("  {id}: {why}"))));
    if !lines.is_empty() {
        say(format!("\n{heading}\n{}", lines.join("\n")));
    }
}

/// The objects that have yet to get somewhere.
struct Progress {
    pending: BTreeSet<Identity>,
    done: usize,
    /// What is said of each that arrives.
    verb: &'static str,
}

impl Progress {
    /// Tells of those that are not among the `pending` any more.
    fn narrow(&mut self, pending: &BTreeSet<Identity>) {
        let total = self.done + self.pending.len();
        for id in self.pending.extract_if(.., |id| !pending.contains(id)) {
            self.done += 1;
            say(one_line(&format!("[{}/{total}] {id} {}", self.done, self.verb)));
        }
    }

    /// Until none is pending, or the time is up. It outlasts an outage of the control plane, as the moves do.
    async fn follow(&mut self, until: Option<Instant>, look: impl AsyncFn() -> Result<BTreeSet<Identity>>) {
        let mut is_current = true;
        while !self.pending.is_empty() && until.is_none_or(|until| Instant::now() < until) {
            let began = Instant::now();
            match look().await {
                Ok(pending) => {
                    self.narrow(&pending);
                    is_current = true;
                }
                Err(error) if std::mem::take(&mut is_current) => warn(&format!("{error:#}; trying again")),
                Err(_) => {}
            }
            if !self.pending.is_empty() {
                sleep(PAUSE.max(began.elapsed() * REST)).await;
            }
        }
    }
}
