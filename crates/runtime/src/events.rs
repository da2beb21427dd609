//! Kubernetes events, written in the background so that no reconcile waits for one.

use flotilla_object::{ObjectExt, digest};
use futures::{StreamExt, stream};
use serde::de::IgnoredAny;
use serde_json::{Value, json, value::RawValue};
use tokio::sync::mpsc;

use crate::{Client, Task, builtin, clock};

/// Events beyond this many unwritten ones are dropped; the conditions still tell.
const BACKLOG: usize = 2048;
const WRITERS: usize = 2;
const MESSAGE_LIMIT: usize = 1024;

pub struct Event {
    pub warning: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Event {
    pub fn normal(reason: &'static str, message: impl Into<String>) -> Self {
        Self { warning: false, reason, message: message.into() }
    }

    pub fn warning(reason: &'static str, message: impl Into<String>) -> Self {
        Self { warning: true, reason, message: message.into() }
    }
}

pub struct Recorder {
    /// Each with its namespace.
    pending: mpsc::Sender<(String, Box<RawValue>)>,
    component: &'static str,
    _writer: Task,
}

impl Recorder {
    pub fn start(client: Client) -> Self {
        let (pending, mut events) = mpsc::channel::<(String, Box<RawValue>)>(BACKLOG);
        let events = stream::poll_fn(move |context| events.poll_recv(context));
        let writer = Task::spawn(events.for_each_concurrent(WRITERS, move |(namespace, event)| {
            let api = client.api(&builtin::EVENT, &namespace);
            async move {
                if let Err(error) = api.create::<IgnoredAny>(&event).await {
                    tracing::debug!(%error, "an event was not recorded");
                }
            }
        }));
        Self { pending, component: "flotilla", _writer: writer }
    }

    /// Names another source in its events.
    pub fn speaking_as(self, component: &'static str) -> Self {
        Self { component, ..self }
    }

    /// Callers record changes of state, never a state that lasts. `subject` needs its type and metadata only.
    pub fn record(&self, subject: &Value, event: &Event) {
        let event = self.compose(subject, event);
        if let Ok(raw) = serde_json::value::to_raw_value(&event) {
            let _ = self.pending.try_send((event.namespace().into(), raw));
        }
    }

    /// The object that [`Self::record`] would store, for a caller that must know when it is stored.
    pub fn compose(&self, subject: &Value, event: &Event) -> Value {
        let now = clock::now();
        let message = &event.message[..event.message.floor_char_boundary(MESSAGE_LIMIT)];
        let name = format!("flotilla.{}", digest(&(subject.uid(), event.reason, message, now)));
        let namespace = if subject.namespace().is_empty() { "default" } else { subject.namespace() };
        json!({
            "metadata": {"name": name, "namespace": namespace},
            "involvedObject": {
                "apiVersion": subject.api_version(), "kind": subject.kind(),
                "namespace": subject.namespace(), "name": subject.name(), "uid": subject.uid(),
            },
            "type": if event.warning { "Warning" } else { "Normal" },
            "reason": event.reason, "message": message, "source": {"component": self.component},
            "firstTimestamp": now, "lastTimestamp": now, "count": 1,
        })
    }
}
