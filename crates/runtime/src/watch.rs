//! Keeping a store current: a paged list, then a watch, for ever.

mod life;
mod recent;
mod sieve;
mod sink;

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use futures::{Stream, StreamExt, TryStreamExt};
use kube::client::Body;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio::time::Instant;

use self::{life::Life, sink::Sink};
pub use self::{recent::watch_recent, sieve::Sieve};
use crate::{
    Api, ApiError, Backoff, Client, Selection, Store, Stored, Task,
    api::{Page, escape},
    body::{HeaderMeta, decode},
    lines::{LINE_LIMIT, LineError, lines},
    store::revision,
};

const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), LONGEST_PAUSE);

/// Feeds `store` until the task is dropped. Failures are retried, and shown by [`Store::failure`].
pub fn watch<T: Stored>(api: Api, selection: Selection, store: Arc<Store<T>>) -> Task {
    Watcher::start(api, selection, store, None)
}

struct Watcher {
    api: Api,
    selection: Selection,
    store: Arc<dyn Sink>,
    sieve: Option<Arc<Sieve>>,
    /// Where the watch resumes; `None` calls for a list.
    position: Option<String>,
    life: Life,
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    #[serde(rename = "type")]
    type_: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Watcher {
    fn start(api: Api, selection: Selection, store: Arc<dyn Sink>, sieve: Option<Arc<Sieve>>) -> Task {
        Task::spawn(Self { api, selection, store, sieve, position: None, life: Life::default() }.run())
    }

    async fn run(mut self) {
        let mut pauses = 0;
        loop {
            let started = Instant::now();
            if let Err(error) = self.follow().await {
                // A server that is only busy has been there all along. After any other failure it may have been restored.
                let is_starting = error.to_string().ends_with("initializing");
                if error.code() != Some(429) || is_starting {
                    self.position = None;
                }
                // A compaction is routine, and so is the 429 of a server whose cache of a new kind is still loading.
                let is_loading = !self.store.is_synced() || is_starting;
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
                () = self.store.retry().notified() => pauses = 0,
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
            self.life.asked.as_secs(),
            escape(self.position.insert(position)),
            self.selection.query()
        );
        let client = self.api.client.clone();
        let renewed = client.renewed();
        let body = client.stream(&path, &self.selection.accept("")).await?;
        self.store.set_failure(None);
        let (began, patience) = (Instant::now(), self.life.asked + LONGEST_PAUSE);
        let read = async {
            let mut events = events(&client, body);
            while let Some(event) = events.next().await {
                self.take_event(&event?)?;
            }
            Ok(())
        };
        let ended = tokio::select! {
            biased;
            ended = client.within(patience, read) => ended,
            () = renewed => return Ok(()),
        };
        if !self.life.ended(began.elapsed(), ended.is_ok()) {
            self.position = None;
        }
        ended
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
        let revision = revision(header.meta.resource_version());
        match event.type_ {
            "ADDED" | "MODIFIED" => self.take_object(&header, event.object),
            "DELETED" => {
                self.sieve.iter().for_each(|sieve| sieve.forget(&header.meta.key()));
                self.store.remove(&header.meta.key(), revision);
            }
            _ => {}
        }
        self.store.advance(revision);
        self.position = Some(header.meta.resource_version().into());
        Ok(())
    }

    fn take_object(&self, header: &Header, object: &RawValue) {
        let Header { meta, sum } = header;
        let (key, revision, resource) = (meta.key(), revision(meta.resource_version()), &self.api.resource);
        let is_held_back = |sieve: &Sieve| !self.store.holds(&key) && sieve.holds_back(&key, revision, object);
        // Held throughout, so that an object which is being fetched is always in the sieve or in the store.
        let _moving = self.sieve.as_ref().map(|sieve| sieve.moving.lock());
        if self.store.wants(&key, revision, *sum) && !self.sieve.as_deref().is_some_and(is_held_back) {
            self.store.take(key, revision, *sum, resource, object.get());
        }
    }
}

fn events(client: &Client, body: Body) -> impl Stream<Item = Result<String, ApiError>> + Unpin {
    lines(body, LINE_LIMIT).map_err(|error| match error {
        LineError::Broken(cause) => ApiError::unreachable(client.server(), &cause),
        other => ApiError::Malformed(other.to_string()),
    })
}

/// Enough of an object to tell whether the rest is worth parsing.
struct Header {
    meta: HeaderMeta,
    /// Of all its metadata. After a restore, a revision that we hold can be given to another write.
    sum: u64,
}

fn header(object: &RawValue) -> Result<Header, ApiError> {
    #[derive(Deserialize)]
    struct Outline<'a> {
        #[serde(borrow)]
        metadata: Option<&'a RawValue>,
    }
    let metadata = serde_json::from_str::<Outline>(object.get())?.metadata.map_or("{}", RawValue::get);
    let mut hasher = DefaultHasher::new();
    metadata.hash(&mut hasher);
    Ok(Header { meta: serde_json::from_str(metadata)?, sum: hasher.finish() })
}
