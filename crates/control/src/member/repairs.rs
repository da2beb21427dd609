//! Paces drift repair, so that a controller on the member that insists on a field starts no hot loop.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use flotilla_runtime::{Backoff, Key};
use parking_lot::Mutex;

/// More than a person makes by hand.
const FREE_REPAIRS: u32 = 10;
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
const BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), LONGEST_PAUSE);
/// A Work that needs no repair for this long beyond its pause starts afresh.
const CALM: Duration = Duration::from_secs(30);

/// For each Work, how many repairs came in a row and when the next may come.
#[derive(Default)]
pub struct Repairs(Mutex<HashMap<Key, (u32, Instant)>>);

impl Repairs {
    /// How long the next repair must wait, if at all.
    pub fn wait(&self, work: &Key, now: Instant) -> Option<Duration> {
        let (_, next) = *self.0.lock().get(work)?;
        next.checked_duration_since(now).filter(|left| !left.is_zero())
    }

    pub fn count(&self, work: &Key, now: Instant) {
        let mut repairs = self.0.lock();
        repairs.retain(|_, (_, next)| now < *next + CALM);
        let count = repairs.get(work).map_or(1, |(count, _)| count.saturating_add(1));
        let pause = count.checked_sub(FREE_REPAIRS).map_or(Duration::ZERO, |over| BACKOFF.pause(over));
        repairs.insert(work.clone(), (count, now + pause));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fight_slows_down_and_is_forgotten_once_it_ends() {
        let (repairs, key, mut now) = (Repairs::default(), Key::new("n", "w"), Instant::now());
        let mut waits = Vec::new();
        for _ in 0..20 {
            let wait = repairs.wait(&key, now).unwrap_or_default();
            now += wait;
            repairs.count(&key, now);
            waits.push(wait);
        }
        assert!(waits[9].is_zero() && !waits[10].is_zero() && waits[10..18].is_sorted(), "{waits:?}");
        assert!((LONGEST_PAUSE / 2..=LONGEST_PAUSE).contains(&waits[19]));
        now += LONGEST_PAUSE + CALM;
        repairs.count(&key, now);
        assert_eq!(repairs.wait(&key, now), None);
    }
}
