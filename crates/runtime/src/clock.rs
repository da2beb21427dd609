//! The wall clock, which the pure crates take as an argument.

use flotilla_object::Time;

pub fn now() -> Time {
    Time::from_unix(jiff::Timestamp::now().as_second())
}

/// How long it is until [`now`] gives `time`.
pub fn until(time: Time) -> std::time::Duration {
    let millis = time.unix().saturating_mul(1000).saturating_sub(jiff::Timestamp::now().as_millisecond());
    std::time::Duration::from_millis(millis.saturating_add(1).try_into().unwrap_or_default())
}
