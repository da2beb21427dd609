//! Waiting for a condition, with a limit.

use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use crate::Backoff;

const POLL: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_millis(200));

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
