//! How long to pause after failures in a row.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// By then any pause has reached its limit.
const MOST_DOUBLINGS: u32 = 32;

/// A pause that doubles from `first` up to `longest`. Each is cut by up to half at random, so that what failed
/// together does not try again together.
#[derive(Clone, Copy)]
pub struct Backoff(ExponentialBuilder);

impl Backoff {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        const fn half(whole: Duration) -> Duration {
            Duration::from_micros(whole.as_micros() as u64 / 2)
        }
        // The library's jitter lengthens a pause, to twice at most.
        Self(
            ExponentialBuilder::new()
                .with_min_delay(half(first))
                .with_max_delay(half(longest))
                .with_jitter()
                .without_max_times(),
        )
    }

    /// The pause when there have been `earlier` ones in a row.
    pub fn pause(self, earlier: u32) -> Duration {
        self.0.build().nth(earlier.min(MOST_DOUBLINGS) as usize).unwrap_or_default()
    }

    /// Sleeps for the next pause, and counts it.
    pub async fn sleep(self, earlier: &mut u32) {
        tokio::time::sleep(self.pause(*earlier)).await;
        *earlier = earlier.saturating_add(1);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn pauses_double_to_their_limit_and_differ_from_each_other() {
        let backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(10));
        for (earlier, most) in [(0, 2), (1, 4), (2, 8), (3, 10), (u32::MAX, 10)] {
            let (pauses, most) =
                (BTreeSet::from_iter((0..50).map(|_| backoff.pause(earlier))), Duration::from_secs(most));
            assert!(pauses.len() > 25 && pauses.iter().all(|pause| (most / 2..=most).contains(pause)), "{pauses:?}");
        }
    }
}
