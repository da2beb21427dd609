//! Keeping a store current: a paged list, then a watch, for ever.

mod sieve;

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio::time::Instant;

pub use self::sieve::Sieve;
use crate::{
    Api, ApiError, Backoff, Selection, Store, Stored, Task,
    api::{Page, escape},
    body::{Header, HeaderMeta, decode},
    lines::{LINE_LIMIT, LineError, lines},
    store::revision,
};

const WATCH_LIFE: Duration = Duration::from_secs(290);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), LONGEST_PAUSE);

/// Feeds `store` until the task is dropped. Failures are retried, and shown by [`Store::failure`].
pub fn watch<T: Stored>(api: Api, selection: Selection, store: Arc<Store<T>>) -> Task {
    Task::spawn(Watcher { api, selection, store, sieve: None, position: None }.run())
}

struct Watcher<T: Stored> {
    api: Api,
    selection: Selection,
    store: Arc<Store<T>>,
    sieve: Option<Arc<Sieve>>,
    /// Where the watch resumes; `None` calls for a list.
    position: Option<String>,
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    #[serde(rename = "type")]
    type_: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl<T: Stored> Watcher<T> {
    async fn run(mut self) {
        let mut pauses = 0;
        loop {
            let started = Instant::now();
            if let Err(error) = self.follow().await {
                // 410: our position has been compacted away. 404: the kind may come back without its objects.
                // 504: the server is behind our position, as after a restore.
                if matches!(error.code(), Some(404 | 410 | 504)) || matches!(error, ApiError::Malformed(_)) {
                    self.position = None;
                }
                // A compaction is routine, and so is the 429 of a server whose cache of a new kind is still loading.
                let is_loading = !self.store.is_synced() || error.to_string().ends_with("initializing");
                let is_routine = error.code() == Some(410) || (error.code() == Some(429) && is_loading);
                if self.store.set_failure(Some(error.to_string())) && !is_routine {
                    let (server, kind) = (self.api.client.server(), &*self.api.resource.kind);
                    tracing::warn!(server, kind, %error, "cannot watch; trying again");
                }
            }
            if started.elapsed() > LONGEST_PAUSE {
                pauses = 0;
            }
            tokio::select! {
                () = BACKOFF.sleep(&mut pauses) => {}
                () = self.store.retry.notified() => pauses = 0,
            }
        }
    }

    async fn follow(&mut self) -> Result<(), ApiError> {
        let position = match self.position.clone() {
            Some(position) => position,
            None => self.list().await?,
        };
        let path = format!(
            "{}?watch=true&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}&{}",
            self.api.path,
            WATCH_LIFE.as_secs(),
            escape(self.position.insert(position)),
            self.selection.query()
        );
        let client = self.api.client.clone();
        let renewed = client.renewed();
        let body = client.stream(&path, &self.selection.accept("")).await?;
        self.store.set_failure(None);
        let read = async {
            let mut events = lines(body, LINE_LIMIT);
            while let Some(event) = events.next().await {
                self.take_event(&event.map_err(|error| match error {
                    LineError::Broken(cause) => ApiError::unreachable(client.server(), &cause),
                    other => ApiError::Malformed(other.to_string()),
                })?)?;
            }
            Ok(())
        };
        tokio::select! {
            ended = client.within(WATCH_LIFE + LONGEST_PAUSE, read) => ended,
            () = renewed => Ok(()),
        }
    }

    async fn list(&self) -> Result<String, ApiError> {
        self.sieve.iter().for_each(|sieve| sieve.clear());
        self.store.begin_list();
        let mut next = String::new();
        loop {
            let bytes = self.api.page(&self.selection, &next).await?;
            let page: Page = decode(&bytes)?;
            for item in page.items.iter().flatten() {
                self.take_object(&header(item)?, item);
                tokio::task::consume_budget().await;
            }
            next = page.metadata.next;
            if next.is_empty() {
                self.store.set_failure(None);
                self.store.end_list(revision(&page.metadata.resource_version));
                return Ok(page.metadata.resource_version);
            }
        }
    }

    fn take_event(&mut self, line: &str) -> Result<(), ApiError> {
        let event: WatchEvent = serde_json::from_str(line)?;
        if event.type_ == "ERROR" {
            let status: Value = serde_json::from_str(event.object.get())?;
            let code = status["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(500);
            self.position = None;
            return Err(ApiError::refusal(code, event.object.get().as_bytes()));
        }
        let header = header(event.object)?;
        let revision = revision(header.resource_version());
        match event.type_ {
            "ADDED" | "MODIFIED" => self.take_object(&header, event.object),
            "DELETED" => {
                self.sieve.iter().for_each(|sieve| sieve.forget(&header.key()));
                self.store.remove(&header.key(), revision);
            }
            _ => {}
        }
        self.store.advance(revision);
        self.position = Some(header.resource_version().into());
        Ok(())
    }

    fn take_object(&self, header: &HeaderMeta, object: &RawValue) {
        let (key, revision, resource) = (header.key(), revision(header.resource_version()), &self.api.resource);
        let is_held_back = |sieve: &Sieve| self.store.get(&key).is_none() && sieve.holds_back(&key, revision, object);
        // Held throughout, so that an object which is being fetched is always in the sieve or in the store.
        let _moving = self.sieve.as_ref().map(|sieve| sieve.moving.lock());
        if self.store.wants(&key, revision) && !self.sieve.as_deref().is_some_and(is_held_back) {
            self.store.put(key, revision, false, || T::read(resource, object.get()));
        }
    }
}

fn header(object: &RawValue) -> Result<HeaderMeta, ApiError> {
    Ok(serde_json::from_str::<Header>(object.get())?.metadata)
}
