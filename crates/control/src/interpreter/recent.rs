//! What scripts and webhooks have lately answered, by a digest of who was asked what. A restart may lose it.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use flotilla_api::names::Identity;
use flotilla_runtime::Backoff;
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

/// How long a status stands, and how long after its pause a failure still lengthens the next.
const LIFE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Recent(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    failures: HashMap<String, Failure>,
    statuses: HashMap<Identity, (String, Value, Instant)>,
    swept: Option<Instant>,
}

struct Failure {
    message: String,
    earlier: u32,
    until: Instant,
}

impl Recent {
    /// How this input failed, and how long it is until it is due another try.
    pub fn failure(&self, input: &str, now: Instant) -> Option<(String, Duration)> {
        let entries = self.entries(now);
        entries.failures.get(input).filter(|it| now < it.until).map(|it| (it.message.clone(), it.until - now))
    }

    /// Gives the pause before the next try.
    pub fn fail(&self, input: String, message: String, backoff: Backoff, now: Instant) -> Duration {
        let failures = &mut self.entries(now).failures;
        let earlier = failures.get(&input).map_or(0, |last| last.earlier.saturating_add(1));
        let pause = backoff.pause(earlier);
        failures.insert(input, Failure { message, earlier, until: now + pause });
        pause
    }

    pub fn status(&self, template: &Identity, input: &str, now: Instant) -> Option<Value> {
        let entries = self.entries(now);
        entries.statuses.get(template).filter(|(known, _, until)| known == input && now < *until).map(|it| it.1.clone())
    }

    pub fn keep_status(&self, template: Identity, input: String, status: Value, now: Instant) {
        self.entries(now).statuses.insert(template, (input, status, now + LIFE));
    }

    fn entries(&self, now: Instant) -> MutexGuard<'_, Entries> {
        let mut entries = self.0.lock();
        if entries.swept.is_none_or(|swept| swept + LIFE < now) {
            entries.failures.retain(|_, failure| now < failure.until + LIFE);
            entries.statuses.retain(|_, (_, _, until)| now < *until);
            entries.swept = Some(now);
        }
        entries
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_stands_for_a_pause_that_doubles_and_is_then_forgotten() {
        let (recent, start, seconds) = (Recent::default(), Instant::now(), Duration::from_secs);
        let fail =
            |at| recent.fail("a".into(), "no".into(), Backoff::new(seconds(4), seconds(60)), start + seconds(at));
        let first = fail(0);
        assert_eq!(recent.failure("a", start + seconds(1)), Some(("no".into(), first - seconds(1))));
        assert_eq!((recent.failure("b", start), recent.failure("a", start + first)), (None, None));
        assert!(fail(4) >= seconds(4) && fail(12) >= seconds(8) && fail(500) <= seconds(4));
    }
}
