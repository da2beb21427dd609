//! Trying again, with a limit: until a condition holds, or until a write meets no conflict.

use std::time::Duration;

use anyhow::{Result, bail};
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use crate::{Api, ApiError, Backoff};

const POLL: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_millis(200));
const MOST_CONFLICTS: usize = 8;

/// Repeats a read and the write that rests on it, while others get in between.
pub async fn unopposed<T, F>(what: &str, mut attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    for _ in 0..MOST_CONFLICTS {
        match attempt().await {
            Err(error) if error.downcast_ref().is_some_and(ApiError::is_conflict) => {}
            outcome => return outcome,
        }
    }
    bail!("{what} kept changing meanwhile; try again")
}

/// As [`unopposed`], for a write to one object: first as it is `known`, then as it is read afresh. `None` if it has gone.
pub async fn unopposed_on<O, T, F>(api: &Api, name: &str, known: O, write: impl Fn(O) -> F) -> Result<Option<T>>
where
    O: DeserializeOwned,
    F: Future<Output = Result<T>>,
{
    let (mut known, write) = (Some(known), &write);
    let attempt = |known: Option<O>| async move {
        let found = if known.is_some() { known } else { api.get(name).await? };
        let Some(object) = found else { return Ok(None) };
        match write(object).await {
            Err(error) if error.downcast_ref().is_some_and(ApiError::is_not_found) => Ok(None),
            outcome => outcome.map(Some),
        }
    };
    unopposed(name, || attempt(known.take())).await
}

/// Polls `check` until it succeeds. Its error says what is still missing, and is kept if time runs out.
pub async fn until<T, F>(what: &str, limit: Duration, mut check: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let deadline = Instant::now() + limit;
    let mut pauses = 0;
    loop {
        match check().await {
            Ok(value) => return Ok(value),
            Err(error) if Instant::now() >= deadline => {
                return Err(error.context(format!("waited {} s for {what}", limit.as_secs())));
            }
            Err(_) => POLL.sleep(&mut pauses).await,
        }
    }
}
