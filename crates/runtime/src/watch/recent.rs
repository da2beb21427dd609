//! A watch that needs no list: it begins a little in the past, and so tells of the latest writes at once.

use std::time::Duration;

use flotilla_object::ObjectExt;
use futures::StreamExt;
use serde_json::Value;

use super::{WatchEvent, events};
use crate::{Api, ApiError, Selection, Task, stamp, store::revision};

/// How many of etcd's revisions to go back. A server that does not remember so many is asked for fewer.
const LOOKBACKS: [u64; 7] = [4096, 1024, 256, 64, 16, 4, 0];
const RETRY: Duration = Duration::from_secs(1);

/// Tells the type, the metadata and the revision of each object that is created or changed, until the task is dropped.
///
/// It may tell of a write twice, or miss one, so it is good for hints only.
pub fn watch_recent(api: Api, tell: impl Fn(Value, u64) + Send + Sync + 'static) -> Task {
    Task::spawn(async move {
        loop {
            if let Err(error) = follow(&api, &tell).await {
                tracing::debug!(kind = &*api.resource.kind, %error, "cannot watch the latest writes");
            }
            tokio::time::sleep(RETRY).await;
        }
    })
}

async fn follow(api: &Api, tell: &(impl Fn(Value, u64) + Sync)) -> Result<(), ApiError> {
    let selection = Selection::all().metadata_only();
    let first: Value =
        serde_json::from_slice(&api.client.get(&format!("{}?limit=1", api.path), &selection.accept("List")).await?)?;
    let now = revision(first.resource_version());
    for lookback in LOOKBACKS {
        // From 0, a watch would begin with every object.
        let path = format!("{}?watch=true&resourceVersion={}", api.path, now.saturating_sub(lookback).max(1));
        let mut events = events(&api.client, api.client.stream(&path, &selection.accept("")).await?);
        while let Some(line) = events.next().await.transpose()? {
            let event: WatchEvent = serde_json::from_str(&line)?;
            let object: Value = serde_json::from_str(event.object.get())?;
            if matches!(event.type_, "ADDED" | "MODIFIED") {
                let written = revision(object.resource_version());
                tell(stamp(&api.resource, object), written);
            }
        }
    }
    Ok(())
}
