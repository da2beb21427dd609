//! The wall clock, which the pure crates take as an argument.

use std::time::Duration;

use flotilla_object::Time;

pub fn now() -> Time {
    Time::from_unix(jiff::Timestamp::now().as_second())
}

/// A far time is approached in steps, since a timer cannot hold every one.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

/// How long to sleep before asking whether [`now`] gives `time`.
pub fn until(time: Time) -> Duration {
    let millis = time.unix().saturating_mul(1000).saturating_sub(jiff::Timestamp::now().as_millisecond());
    Duration::from_millis(millis.saturating_add(1).try_into().unwrap_or_default()).min(LONGEST_SLEEP)
}
