//! Keeps an operator's CRD as this version has it, unless a newer one has written it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flotilla_object::{ApiResource, ObjectExt};
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use crate::registration::{Entry, is_established};
use crate::{Client, Selection, Store, Task};

const PAUSE: Duration = Duration::from_secs(2);

pub struct Definition {
    pub entry: Entry,
    /// The kind that it defines.
    pub resource: &'static ApiResource,
    /// If not, it is only waited for, which takes no right on CRDs.
    pub is_managed: bool,
    /// What to tell the user when it cannot be written or its objects cannot be read.
    pub remedy: &'static str,
}

impl Definition {
    /// `obstacle` becomes `None` once the objects of `namespace` can be read, and until then says why they can't.
    pub fn keep(self, client: Client, namespace: String, obstacle: watch::Sender<Option<String>>) -> Task {
        Task::spawn(async move {
            let changed = Arc::new(Notify::new());
            let notify = changed.clone();
            // By name, which is all that the role allows.
            let _watch = self.is_managed.then(|| {
                crate::watch(
                    client.api(self.entry.resource, ""),
                    Selection::named(self.entry.object.name()).metadata_only(),
                    Store::<()>::new(move |_| notify.notify_one()),
                )
            });
            // Two builds of one version would overwrite each other for ever, so each does it only as it starts.
            let mut starting = true;
            loop {
                match self.reconcile(&client, &namespace, starting).await {
                    Ok(()) => {
                        starting = false;
                        obstacle.send_replace(None);
                        changed.notified().await;
                    }
                    Err(error) => {
                        super::obstruct(&obstacle, format!("{error:#}"));
                        let _ = timeout(PAUSE, changed.notified()).await;
                    }
                }
            }
        })
    }

    async fn reconcile(&self, client: &Client, namespace: &str, claim: bool) -> Result<()> {
        if self.is_managed {
            let (_, live) = self.entry.keep(client, claim).await.context(self.remedy)?;
            ensure!(is_established(&live), "{} is not served yet", self.entry);
        }
        let listed = client.api(self.resource, namespace).list::<Value>(&Selection::all().metadata_only()).await;
        let is_missing = listed.as_ref().is_err_and(|error| error.is_not_found());
        ensure!(!is_missing, "{} is not installed: {}", self.entry, self.remedy);
        listed.map(drop).context(self.remedy)
    }
}
