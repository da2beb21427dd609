//! Following one Karmada from outside the operator, as the chart's hooks do in an image that has no shell.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use flotilla_api::keys::condition::READY;
use flotilla_api::operator::{FINALIZER, Karmada, SUSPENDED, reason};
use flotilla_api::resources::KARMADA;
use flotilla_install::progress::Progress;
use flotilla_object::{Condition, Conditions};
use flotilla_runtime::{ApiError, Client, Deletion, Key, kubeconfig};
use tokio::time::sleep;

use super::secrets::Secret;
use super::teardown;
use crate::KUBECONFIG_KEY;

const POLL: Duration = Duration::from_millis(250);
/// A failure that lasts this long is not one that goes away, as a registry's hiccup does.
const PATIENCE: Duration = Duration::from_secs(30);

/// Waits until the Karmada's present spec is Ready, or suspended, and gives the condition's message.
///
/// With `image`, only the word of an operator of that image counts: an upgrade may leave the spec as it was.
pub async fn wait(
    client: &Client,
    key: &Key,
    image: Option<&str>,
    timeout: Duration,
    progress: &dyn Progress,
) -> Result<String> {
    let (began, mut sound_at, mut told) = (Instant::now(), Instant::now(), String::new());
    loop {
        let condition = match client.api(&KARMADA, &key.namespace).get::<Karmada>(&key.name).await {
            Ok(karmada) => verdict(&karmada.with_context(|| format!("there is no Karmada {key}"))?, image),
            Err(error @ ApiError::Refused { code: 401 | 403, .. }) => return Err(error.into()),
            Err(error) => Condition::new(READY, false, reason::FAILED, error.to_string()),
        };
        if condition.is_true() {
            return Ok(condition.message);
        } else if condition.reason != reason::FAILED {
            sound_at = Instant::now();
        }
        if sound_at.elapsed() > PATIENCE {
            bail!("Karmada {key} has failed: {}", condition.message);
        } else if began.elapsed() > timeout {
            bail!("Karmada {key} is not ready after {} s: {}", timeout.as_secs(), condition.message);
        }
        tell(progress, &mut told, condition.message);
        sleep(POLL).await;
    }
}

/// The condition that speaks of this spec and image.
pub(super) fn verdict(karmada: &Karmada, image: Option<&str>) -> Condition {
    let status = &karmada.status;
    let current = |type_| {
        status.conditions.of_type(type_).filter(|found| found.observed_generation == karmada.metadata.generation)
    };
    let ready = current(READY).filter(|_| image.is_none_or(|image| image == status.image));
    let unseen = || Condition::new(READY, false, reason::PROGRESSING, "the operator has not taken it up yet");
    current(SUSPENDED).or(ready).cloned().unwrap_or_else(unseen)
}

/// Connects to the control plane as its administrator.
pub async fn connect(client: &Client, key: &Key) -> Result<Client> {
    let found = client.api(&KARMADA, &key.namespace).get::<Karmada>(&key.name).await?;
    let karmada = found.with_context(|| format!("there is no Karmada {key}"))?;
    let never_ready = || format!("Karmada {key} has never been ready: {}", verdict(&karmada, None).message);
    let reference = karmada.status.secret_ref.as_ref().with_context(never_ready)?;
    let secret = Secret::read(client, &karmada, "status.secretRef", reference).await?;
    Client::new(&kubeconfig::self_contained(secret.required(KUBECONFIG_KEY)?.as_bytes()).await?)
}

/// Deletes the Karmada and sees its teardown through, whether or not an operator runs. Gives what was kept.
pub async fn remove(client: &Client, key: &Key, timeout: Duration, progress: &dyn Progress) -> Result<Vec<String>> {
    let api = client.api(&KARMADA, &key.namespace);
    let Some(first) = api.get::<Karmada>(&key.name).await? else { return Ok(Vec::new()) };
    api.delete(&key.name, Deletion::of(&first.metadata.uid)).await?;
    let (began, mut told) = (Instant::now(), String::new());
    loop {
        let found = api.get::<Karmada>(&key.name).await?.filter(|found| found.metadata.uid == first.metadata.uid);
        let Some(karmada) = found.filter(|found| found.metadata.has_finalizer(FINALIZER)) else {
            return Ok(Vec::new());
        };
        let obstacle = match teardown::step(client, &karmada).await {
            Ok(removal) => match removal.waiting {
                Some(what) => format!("waiting for {what}"),
                None => return Ok(removal.kept),
            },
            Err(error) => format!("{error:#}"),
        };
        if began.elapsed() > timeout {
            bail!("Karmada {key} is not removed after {} s: {obstacle}", timeout.as_secs());
        }
        tell(progress, &mut told, obstacle);
        sleep(POLL * 2).await;
    }
}

fn tell(progress: &dyn Progress, told: &mut String, news: String) {
    if *told != news {
        progress.note(&news);
        *told = news;
    }
}
