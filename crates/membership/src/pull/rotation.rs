//! Renews an agent's certificate before it ends. The agent's client follows its kubeconfig, so nothing restarts.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_install::files;
use flotilla_object::{ObjectExt, Time, yaml};
use flotilla_runtime::builtin::SECRET;
use flotilla_runtime::{Client, Key, clock, kubeconfig};
use serde_json::{Value, json};
use tracing::{info, warn};

use super::credential::{self, Holder, Stored};

/// Kubernetes's signer starts a certificate this many seconds early, and adds them to the life of a short one.
const BACKDATING: i64 = 300;
const SHORT_LIFE: i64 = 8 * 3600;
/// The least that can be asked for.
const SHORTEST_LIFE: i64 = 600;
const RETRY: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct Rotation {
    pub kubeconfig: PathBuf,
    pub context: Option<String>,
    /// The member's Secret that the file is mounted from, if it is.
    pub secret: Key,
    pub interval: Duration,
    /// The share of a certificate's life that is left when it is renewed.
    pub threshold: f64,
}

impl Rotation {
    pub async fn run(self, plane: Client, member: Client) {
        let mut shown = None;
        loop {
            let pause = self.step(&plane, &member, &mut shown).await.unwrap_or_else(|error| {
                warn!("cannot renew the certificate: {error:#}");
                RETRY
            });
            tokio::time::sleep(pause.min(self.interval)).await;
        }
    }

    /// Gives the time until there is more to do.
    async fn step(&self, plane: &Client, member: &Client, shown: &mut Option<Option<Holder>>) -> Result<Duration> {
        let held = Holder::of(&kubeconfig::load(Some(&self.kubeconfig), self.context.as_deref()).await?);
        if shown.replace(held.clone()).as_ref() != Some(&held) {
            match &held {
                Some(held) => {
                    info!(expires = %held.end, renewal = %due(held, self.threshold), "the agent's certificate")
                }
                None => info!("the credential is not an agent's certificate, so it is not renewed here"),
            }
        }
        let Some(held) = held else { return Ok(Duration::MAX) };
        if let Ok(wait @ 1..) = due(&held, self.threshold).seconds_since(clock::now()).try_into() {
            return Ok(Duration::from_secs(wait));
        }

        let path = fs::canonicalize(&self.kubeconfig)?;
        let (is_writable, secrets) = (files::begin(&path).is_ok(), member.api(&SECRET, &self.secret.namespace));
        let secret: Value = secrets.get(&self.secret.name).await?.unwrap_or_default();
        let mut entry = None;
        for key in secret["data"].as_object().into_iter().flat_map(|data| data.keys()) {
            let stored = Stored::in_entry(&secret, key).await.filter(|stored| stored.holder.user == held.user);
            entry = entry.or(stored.map(|stored| (key, stored)));
        }
        ensure!(
            is_writable || entry.is_some(),
            "{} cannot be written, and is not from the Secret {}; see --karmada-kubeconfig-secret",
            path.display(),
            self.secret
        );
        let text = match entry {
            // Another replica has renewed it, or the kubelet has yet to update the file.
            Some((_, stored)) if stored.holder.end > held.end => stored.text,
            _ => {
                ensure!(clock::now() < held.end, "it expired at {}; register the cluster again", held.end);
                let user =
                    credential::request(plane, &held.user, &flotilla_install::pki::key::generate()?, life(&held), None)
                        .await?;
                let text = with_user(&fs::read(&path)?, self.context.as_deref(), user)?;
                if let Some((key, _)) = entry {
                    let data = json!({key: BASE64_STANDARD.encode(&text)});
                    let patch = json!({"metadata": {"resourceVersion": secret.resource_version()}, "data": data});
                    secrets.merge_patch::<Value>(secret.name(), &patch).await.context("cannot store it")?;
                }
                info!("renewed the certificate");
                text
            }
        };
        if is_writable {
            files::write(&path, &text)?;
        }
        Ok(RETRY)
    }
}

fn due(held: &Holder, threshold: f64) -> Time {
    held.end.plus_seconds(-(held.end.seconds_since(held.start) as f64 * threshold) as i64)
}

/// What to ask for, to get a certificate that lasts as long as this one.
fn life(held: &Holder) -> i64 {
    let life = held.end.seconds_since(held.start);
    if life < SHORT_LIFE { life - BACKDATING } else { life }.clamp(SHORTEST_LIFE, i32::MAX.into())
}

/// The kubeconfig, with `user` for the user of its context.
fn with_user(kubeconfig: &[u8], context: Option<&str>, user: Value) -> Result<String> {
    let mut document = yaml::documents(kubeconfig)?.into_iter().next().unwrap_or_default();
    let context = context.unwrap_or(document.str_at(&["current-context"]));
    let named = document.list_at(&["contexts"]).iter().find(|named| named["name"] == context);
    let name = named.map(|named| named["context"]["user"].clone()).unwrap_or_default();
    let mut users = document.at_mut(&["users"]).and_then(Value::as_array_mut).into_iter().flatten();
    users.find(|named| named["name"] == name).context("the kubeconfig's context has no user")?["user"] = user;
    Ok(yaml::to_string(&document)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_renewal_comes_at_the_threshold_and_asks_for_the_same_life() {
        for (lasts, renewed_at, asked) in [(31_536_000, 25_228_800, 31_536_000), (3900, 3120, 3600), (20, 16, 600)] {
            let held = Holder { user: String::new(), start: Time::from_unix(0), end: Time::from_unix(lasts) };
            assert_eq!((due(&held, 0.2).unix(), life(&held)), (renewed_at, asked));
        }
    }
}
