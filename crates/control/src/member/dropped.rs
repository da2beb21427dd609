//! When to offer a member again the fields that it has dropped. Nothing announces that its schema has grown.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use flotilla_runtime::{Backoff, Key};
use parking_lot::Mutex;

const BACKOFF: Backoff = Backoff::new(Duration::from_secs(5), Duration::from_secs(300));

/// By Work, the time of the next offer and how many were made.
#[derive(Default)]
pub struct Offers(Mutex<HashMap<Key, (Instant, u32)>>);

impl Offers {
    /// Whether one is due now, and how long it is until the next.
    pub fn take_due(&self, work: &Key, now: Instant) -> (bool, Duration) {
        let mut offers = self.0.lock();
        let (next, made) = offers.entry(work.clone()).or_insert_with(|| (now + BACKOFF.pause(0), 0));
        let is_due = *next <= now;
        if is_due {
            *made = made.saturating_add(1);
            *next = now + BACKOFF.pause(*made);
        }
        (is_due, next.duration_since(now))
    }

    pub fn retain(&self, keep: impl Fn(&Key) -> bool) {
        self.0.lock().retain(|work, _| keep(work));
    }
}
