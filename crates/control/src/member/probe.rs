//! Asks a member every few seconds whether it is there, and whether it still takes our credential.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use flotilla_api::keys::reason;
use flotilla_runtime::{ApiError, Client};
use tokio::time::sleep;

use super::{capacity::Changed, connection::Member};

const DEADLINE: Duration = Duration::from_secs(10);
const PERIOD: Duration = Duration::from_secs(5);
/// Short, so that catching up starts as soon as the member answers.
const PERIOD_WHILE_DOWN: Duration = Duration::from_secs(1);
/// An upgrade that goes unnoticed, as one behind a load balancer does, shows in the status after this long.
const VERSION_PERIOD: Duration = Duration::from_secs(60);
/// By name, which a server looks up; for a label it would go through every node.
const NO_NODE: &str = "/api/v1/nodes?limit=1&fieldSelector=metadata.name%3Dflotilla-probe&resourceVersion=0";

#[derive(Clone, Debug, PartialEq)]
pub enum Probe {
    Up { version: String },
    Down { reason: &'static str, message: String, since: Instant },
}

pub async fn run(member: Arc<Member>, changed: Changed) {
    let client = member.client.with_deadline(DEADLINE);
    let mut version_read = Instant::now();
    loop {
        let (before, started) = (member.probe(), Instant::now());
        let known = known_version(before.as_ref(), started - version_read);
        if known.is_none() {
            version_read = started;
        }
        let now = match (check(&client, known).await, &before) {
            (Ok(version), _) => Probe::Up { version },
            (Err((reason, message)), Some(Probe::Down { since, .. })) => Probe::Down { reason, message, since: *since },
            (Err((reason, message)), _) => {
                tracing::warn!(cluster = member.name, reason, error = message, "delivery is paused");
                // If this process was frozen meanwhile, the time beyond the deadline says nothing of the member.
                let since = Instant::now().checked_sub(DEADLINE).map_or(started, |earliest| earliest.max(started));
                Probe::Down { reason, message, since }
            }
        };
        let (was_up, is_up) = (member.is_reachable(), matches!(now, Probe::Up { .. }));
        // While it is down, time alone can change the verdict.
        let is_news = !is_up || before.as_ref() != Some(&now);
        *member.probe.lock() = Some(now);
        if is_up && !was_up {
            tracing::info!(cluster = member.name, "the member answers");
            member.discovery.refresh();
            member.catch_up();
        }
        if is_news {
            changed();
        }
        sleep(if is_up { PERIOD } else { PERIOD_WHILE_DOWN }).await;
    }
}

/// The version of the last probe, unless it is time to read it again. A member that was down may have been upgraded.
fn known_version(last: Option<&Probe>, age: Duration) -> Option<&str> {
    match last? {
        Probe::Up { version } if age < VERSION_PERIOD => Some(version),
        _ => None,
    }
}

async fn check(client: &Client, known_version: Option<&str>) -> Result<String, (&'static str, String)> {
    let ready = match client.get("/readyz", "*/*").await {
        Err(error) if error.is_not_found() => client.get("/healthz", "*/*").await,
        other => other,
    };
    ready.map_err(explain)?;
    // Anyone may ask the above, and a watch that is open outlives its rights. This shows that we still have ours.
    client.get(NO_NODE, "*/*").await.map_err(explain)?;
    match known_version {
        Some(version) => Ok(version.into()),
        None => Ok(client.version().await.map_err(explain)?.0),
    }
}

fn explain(error: ApiError) -> (&'static str, String) {
    match error.code() {
        Some(401 | 403) => (
            reason::CREDENTIAL_REFUSED,
            format!("The member refuses our credential ({error}); put a valid token in the Secret, or join it again"),
        ),
        Some(code) => (reason::CLUSTER_NOT_READY, format!("The member's API server is not ready: it answers {code}")),
        None => (reason::CLUSTER_NOT_REACHABLE, error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_read_at_first_after_an_outage_and_when_it_is_old() {
        let up = Probe::Up { version: "v1.34.3".into() };
        let down = Probe::Down { reason: reason::CLUSTER_NOT_REACHABLE, message: String::new(), since: Instant::now() };
        for (last, age, known) in [
            (None, PERIOD, None),
            (Some(&up), PERIOD, Some("v1.34.3")),
            (Some(&up), VERSION_PERIOD, None),
            (Some(&down), PERIOD, None),
        ] {
            assert_eq!(known_version(last, age), known, "{last:?} {age:?}");
        }
    }
}
