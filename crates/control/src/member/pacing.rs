//! What all members together may ask of the control plane for their tallies.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

/// Counts that can wait come at most this often, after a first few. A Cluster is large, and a count reads and writes it.
const SPACING: Duration = Duration::from_millis(100);
const FIRST_FEW: u32 = 20;
const REQUESTS_AT_ONCE: usize = 8;

pub struct Pacing {
    /// Held for a request on a Cluster.
    pub requests: Semaphore,
    /// When the counts so far would have been made, had each kept the spacing.
    paid_until: Mutex<Option<Instant>>,
}

impl Default for Pacing {
    fn default() -> Self {
        Self { requests: Semaphore::new(REQUESTS_AT_ONCE), paid_until: Mutex::default() }
    }
}

impl Pacing {
    /// When a count may be made. That turn is then taken.
    pub fn next_turn(&self, now: Instant) -> Instant {
        let mut paid_until = self.paid_until.lock();
        let due = paid_until.map_or(now, |until| until.max(now));
        *paid_until = Some(due + SPACING);
        now + (due - now).saturating_sub(SPACING * FIRST_FEW)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_fleet_never_waits_and_a_large_one_takes_turns() {
        let (pacing, now) = (Pacing::default(), Instant::now());
        let waits = Vec::from_iter((0..24).map(|_| (pacing.next_turn(now) - now).as_millis()));
        assert_eq!((&waits[..21], &waits[21..]), (&[0; 21][..], &[100, 200, 300][..]));
        let later = now + Duration::from_secs(60);
        assert_eq!(pacing.next_turn(later), later);
    }
}
