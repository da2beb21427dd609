//! Publishes the flags that decisions depend on, so that `plan`, `why` and `status` can decide alike.

use std::time::Duration;

use anyhow::Result;
use flotilla_api::keys::namespace;
use flotilla_plan::settings::{self, Settings};
use flotilla_runtime::{Client, Task, builtin};
use serde_json::Value;
use tokio::time::sleep;

use crate::options::Options;

const RETRY: Duration = Duration::from_secs(5);

impl Options {
    /// Without the control plane's id.
    pub fn settings(&self) -> Settings {
        let Self { skipped_apis, skipped_namespaces, enforce_quota, .. } = self.clone();
        Settings { skipped_apis, skipped_namespaces, enforce_quota, plane: String::new() }
    }
}

pub fn publish(client: &Client, plane: &str, options: &Options) -> Task {
    let (client, settings) = (client.clone(), Settings { plane: plane.into(), ..options.settings() });
    Task::spawn(async move {
        while let Err(error) = store(&client, &settings).await {
            tracing::debug!(%error, "cannot publish the settings");
            sleep(RETRY).await;
        }
    })
}

async fn store(client: &Client, settings: &Settings) -> Result<()> {
    let api = client.api(&builtin::CONFIG_MAP, namespace::SYSTEM);
    if api.get(settings::NAME).await?.as_ref().and_then(Settings::read).as_ref() != Some(settings) {
        api.apply::<Value>(&settings.config_map()).await?;
    }
    Ok(())
}
