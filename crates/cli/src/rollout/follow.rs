//! `flotilla rollout status --watch`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use flotilla_api::{
    keys::condition,
    resources::{CLUSTER_ROLLOUT_POLICY, ROLLOUT_POLICY},
    rollout::{Phase, RolloutPolicy},
};
use flotilla_object::Conditions;
use flotilla_runtime::Client;
use tokio::time::sleep;

use super::print;
use crate::{
    output::Format,
    status::style::Style,
    terminal::{emit, harmless, warn},
};

const PAUSE: Duration = Duration::from_millis(500);
/// What was applied just before this command shows in the status within this time. Until then, that may tell of the last release.
const LAG: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// It goes on through an outage of the control plane, as the rollout does.
pub async fn to_the_end(client: &Client, mut policy: RolloutPolicy, output: Format, timeout: Duration) -> Result<()> {
    let (meta, title, style) = (policy.metadata.clone(), policy.title(), Style::of_stdout());
    let api =
        client.api(if meta.namespace.is_empty() { &CLUSTER_ROLLOUT_POLICY } else { &ROLLOUT_POLICY }, &meta.namespace);
    let (began, mut last, mut is_current) = (Instant::now(), String::new(), true);
    loop {
        let text = match output {
            Format::Json => print::report(&policy).to_string(),
            Format::Text => print::status(&policy, output, style),
        };
        if text != last {
            let lead = match output {
                Format::Text if style.is_terminal => CLEAR_SCREEN,
                Format::Text if !last.is_empty() => "---\n",
                _ => "",
            };
            emit(format!("{lead}{text}\n"))?;
            last = text;
        }
        let status = &policy.status;
        let said = harmless(status.conditions.of_type(condition::READY).map_or("it has not started", |it| &it.message));
        if is_current && began.elapsed() > LAG && status.observed_generation == policy.metadata.generation {
            ensure!(!status.conditions.is_true(condition::STALLED), "{title}: {said}");
            if status.phase == Some(Phase::Complete) {
                return Ok(());
            }
        }
        ensure!(timeout.is_zero() || began.elapsed() < timeout.max(LAG + PAUSE), "the time is up for {title}: {said}");
        sleep(PAUSE).await;
        match api.get::<RolloutPolicy>(&meta.name).await {
            Ok(found) => (policy, is_current) = (found.with_context(|| format!("{title} has been deleted"))?, true),
            Err(error) if error.is_rejection() || error.code() == Some(401) => bail!("cannot read {title}: {error}"),
            Err(error) if std::mem::take(&mut is_current) => warn(&format!("{error}; trying again")),
            Err(_) => {}
        }
    }
}
