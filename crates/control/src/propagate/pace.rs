//! Spaces evictions out, so that one taint does not move a whole cluster's workloads in the same instant.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use flotilla_api::names::Identity;
use parking_lot::Mutex;

/// A slot that is not taken for this long belonged to an eviction whose cause has ended.
const LAPSE: Duration = Duration::from_secs(30);

pub struct Pace {
    interval: Duration,
    /// The next free slot, and those that have been given out.
    slots: Mutex<(Instant, HashMap<Identity, Instant>)>,
}

impl Pace {
    pub fn new(interval: Duration) -> Self {
        Self { interval, slots: Mutex::new((Instant::now(), HashMap::new())) }
    }

    /// How long the template must wait for its slot; `None` takes it.
    pub fn wait(&self, template: &Identity) -> Option<Duration> {
        self.wait_at(template, Instant::now())
    }

    fn wait_at(&self, template: &Identity, now: Instant) -> Option<Duration> {
        let (next, given) = &mut *self.slots.lock();
        let slot = given.remove(template).filter(|slot| now < *slot + LAPSE).unwrap_or_else(|| {
            given.retain(|_, slot| now < *slot + LAPSE);
            let slot = now.max(*next);
            *next = slot + self.interval;
            slot
        });
        (slot > now).then(|| {
            given.insert(template.clone(), slot);
            slot - now
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turns_are_spaced_and_asking_again_keeps_ones_place() {
        let (pace, start) = (Pace::new(Duration::from_secs(2)), Instant::now());
        let wait = |name, at| pace.wait_at(&Identity::new("v1", "Pod", "", name), start + Duration::from_secs(at));
        let waits = [("a", 0), ("b", 0), ("c", 0), ("b", 1), ("b", 2), ("d", 60)].map(|(name, at)| wait(name, at));
        assert_eq!(waits.map(|wait| wait.map(|wait| wait.as_secs())), [None, Some(2), Some(4), Some(1), None, None]);
    }
}
