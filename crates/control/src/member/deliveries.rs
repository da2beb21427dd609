//! Times each change from when the leader saw it until the member has accepted it.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use flotilla_runtime::Key;
use parking_lot::Mutex;

/// By Work, the generation that first has the oldest change which is still on its way, and when that was seen.
#[derive(Default)]
pub struct Deliveries(Mutex<HashMap<Key, (i64, Instant)>>);

impl Deliveries {
    pub fn expect(&self, work: Key, generation: i64, since: Instant) {
        self.0.lock().entry(work).or_insert((generation, since));
    }

    /// How long the change has taken, if this generation has it.
    pub fn end(&self, work: &Key, generation: i64) -> Option<Duration> {
        let mut open = self.0.lock();
        open.get(work).filter(|(expected, _)| *expected <= generation)?;
        open.remove(work).map(|(_, since)| since.elapsed())
    }

    pub fn retain(&self, keep: impl Fn(&Key) -> bool) {
        let mut open = self.0.lock();
        open.retain(|work, _| keep(work));
        open.shrink_to_fit();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_change_is_timed_once_and_only_by_a_generation_that_has_it() {
        let (deliveries, work, now) = (Deliveries::default(), Key::new("n", "w"), Instant::now());
        deliveries.expect(work.clone(), 2, now - Duration::from_secs(9));
        deliveries.expect(work.clone(), 3, now);
        let ends = [1, 3, 3].map(|generation| deliveries.end(&work, generation).map(|took| took.as_secs() >= 9));
        assert_eq!(ends, [None, Some(true), None]);
    }
}
