//! Reconciles in a loop, for a front end that waits.

use std::time::Duration;

use anyhow::{Result, bail};
use flotilla_install::progress::{Progress, Step};
use flotilla_runtime::{ApiError, Client, builtin::POD};
use tokio::time::{Instant, sleep};

use super::stall::{CRASH_LOOP, NOT_READY};
use super::{Installation, Removal, Report, Stage, State, remove_step, step};

const PAUSE: Duration = Duration::from_millis(250);
/// How long a stall must last to end the run, since one failed pull or a late quota mends itself.
const STALL_PATIENCE: Duration = Duration::from_secs(4);
/// The same for a stall that an earlier run left. Its cause may be mended, and the kubelet yet to notice.
const OLD_STALL_PATIENCE: Duration = Duration::from_secs(20);
/// How long the host may fail to answer.
const HOST_PATIENCE: Duration = Duration::from_secs(15);

/// Brings the installation up, or up to date. Fails on a stall, and if one stage takes longer than `timeout`.
pub async fn run(
    client: &Client,
    installation: &Installation,
    progress: &dyn Progress,
    timeout: Duration,
) -> Result<Report> {
    let mut stages = Stage::ALL.into_iter().map(|stage| (stage, Step::begin(progress, stage.to_string())));
    let (mut shown, mut began) = (stages.next(), Instant::now());
    let (mut changes, mut give_up, mut is_first, mut awaited) = (Vec::new(), None, true, None);
    let pods = client.api(&POD, &installation.namespace);
    loop {
        let mut report = patiently(|| step(client, installation)).await?;
        changes.append(&mut report.changes);
        for (stage, state) in &report.stages {
            if let State::Ready(outcome) = state
                && let Some((_, step)) = shown.take_if(|(shown, _)| shown == stage)
            {
                step.done(outcome);
                (shown, began) = (stages.next(), Instant::now());
            }
        }
        let is_late = began.elapsed() > timeout;
        match report.current() {
            None => return Ok(Report { changes, ..report }),
            // The kubelet would try it again only after up to five minutes.
            Some((stage, state)) if !is_late && let Some(pod) = victim(&mut awaited, *stage, state) => {
                patiently(|| async { Ok(pods.delete_if(pod, |_| true).await?) }).await?;
                changes.push(format!("restarted Pod {pod}"));
                give_up = None;
            }
            // A program that is merely slow gets all the time that the user allows.
            Some((_, State::Stalled(stall))) if stall.reason == NOT_READY && !is_late => give_up = None,
            Some((stage, State::Stalled(stall))) => {
                let patience = if is_first && stall.pod.is_some() { OLD_STALL_PATIENCE } else { STALL_PATIENCE };
                if is_late || Instant::now() >= *give_up.get_or_insert(Instant::now() + patience) {
                    bail!("the stage \"{stage}\" is stalled: {stall}");
                }
            }
            Some((stage, State::Waiting(what))) if is_late => {
                bail!("the stage \"{stage}\" is not ready after {} s; it waits for {what}", timeout.as_secs());
            }
            Some(_) => give_up = None,
        }
        is_first = false;
        sleep(PAUSE).await;
    }
}

/// A pod that was crashing already when an earlier stage got ready, and so most likely for want of that.
///
/// `awaited` is the stage that the run has last waited for.
fn victim<'a>(awaited: &mut Option<Stage>, stage: Stage, state: &'a State) -> Option<&'a str> {
    match state {
        State::Stalled(stall) if stall.reason == CRASH_LOOP && awaited.is_some_and(|earlier| earlier < stage) => {
            stall.pod.as_deref()
        }
        _ => {
            *awaited = Some(stage);
            None
        }
    }
}

/// Takes the installation down, as [`remove_step`] describes, and waits until it is gone.
pub async fn remove(
    client: &Client,
    installation: &Installation,
    purge: bool,
    progress: &dyn Progress,
    timeout: Duration,
) -> Result<Removal> {
    let (step, began, mut deleted) = (Step::begin(progress, "removal"), Instant::now(), Vec::new());
    loop {
        let mut removal = patiently(|| remove_step(client, installation, purge)).await?;
        deleted.append(&mut removal.deleted);
        match &removal.waiting {
            None => {
                step.done(format!("{} objects deleted", deleted.len()));
                return Ok(Removal { deleted, ..removal });
            }
            Some(what) if began.elapsed() > timeout => bail!("waited {} s for {what}", timeout.as_secs()),
            Some(_) => sleep(PAUSE).await,
        }
    }
}

/// Repeats a reconcile that lost a race, or found the host busy or away.
async fn patiently<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    let began = Instant::now();
    let is_transient = |error: &ApiError| match error {
        ApiError::Refused { code, .. } => matches!(code, 409 | 429 | 500..),
        ApiError::Unreachable { .. } | ApiError::TimedOut { .. } => true,
        ApiError::Malformed(_) | ApiError::Fenced => false,
    };
    loop {
        match attempt().await {
            Err(error) if error.downcast_ref().is_some_and(is_transient) && began.elapsed() < HOST_PATIENCE => {
                sleep(PAUSE).await
            }
            result => return result,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Stall;

    #[test]
    fn only_pods_that_were_crashing_when_an_earlier_stage_got_ready_are_restarted() {
        let stalled = |reason, pod: &str| {
            State::Stalled(Stall { pod: Some(pod.into()), reason, cause: String::new(), log: Vec::new() })
        };
        let [_, etcd, server, _, last] = Stage::ALL;
        let waiting = |stage| (stage, State::Waiting(String::new()));
        let crashing = |stage, pod| (stage, stalled(CRASH_LOOP, pod));
        for (seen, expected) in [
            (vec![waiting(etcd), crashing(last, "a"), crashing(last, "b"), waiting(last)], &["a", "b"][..]),
            (vec![crashing(etcd, "e"), crashing(server, "a"), waiting(server), crashing(server, "new")], &["a"]),
            (vec![crashing(last, "a"), crashing(last, "a")], &[]),
            (vec![waiting(etcd), waiting(last), crashing(last, "a")], &[]),
            (vec![waiting(last), crashing(etcd, "e")], &[]),
            (vec![waiting(etcd), (last, stalled("ImagePull", "a"))], &[]),
        ] {
            let mut awaited = None;
            let found = seen.iter().filter_map(|(stage, state)| victim(&mut awaited, *stage, state));
            assert_eq!(Vec::from_iter(found), expected, "{seen:?}");
        }
    }
}
