//! Events on the control plane: changes of state, states that last, and steps that succeeded.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use flotilla_api::{names::Identity, resources};
use flotilla_object::{ApiResource, ObjectMeta};
use flotilla_runtime::{Client, Event, Recorder};
use parking_lot::Mutex;
use serde_json::{Value, json};

/// The API server forgets an event after an hour, so a state that lasts is told again before then.
const REMINDER: Duration = Duration::from_secs(30 * 60);

/// By reason, the last message and when it was recorded.
type Told = HashMap<&'static str, (String, Instant)>;

pub struct Events {
    recorder: Recorder,
    /// Whether [steps](Self::step) are recorded.
    pub tells_steps: bool,
    /// It decides nothing, so a restart may lose it.
    told: Mutex<HashMap<Identity, Told>>,
}

impl Events {
    pub fn start(client: Client, tells_steps: bool) -> Self {
        Self { recorder: Recorder::start(client), tells_steps, told: Mutex::default() }
    }

    /// `subject` needs its type and metadata only.
    pub fn record(&self, subject: &Value, event: &Event) {
        self.recorder.record(subject, event);
    }

    pub fn compose(&self, subject: &Value, event: &Event) -> Value {
        self.recorder.compose(subject, event)
    }

    /// Whether a state that lasts is due to be told. It then counts as told.
    pub fn is_news(&self, object: &Identity, event: &Event) -> bool {
        let mut all = self.told.lock();
        let told = all.entry(object.clone()).or_default();
        let is_known =
            told.get(event.reason).is_some_and(|(message, at)| *message == event.message && at.elapsed() < REMINDER);
        if !is_known {
            told.insert(event.reason, (event.message.clone(), Instant::now()));
        }
        !is_known
    }

    pub fn forget(&self, object: &Identity) {
        self.told.lock().remove(object);
    }

    /// A step that succeeded, under Karmada's reason, for the runbooks and alerts that look for it.
    ///
    /// These more than double a control plane's writes, so they are off unless asked for. Each is recorded with the
    /// write that it tells of, so a restart records none.
    pub fn step(&self, subject: &Value, reason: &'static str, message: impl Into<String>) {
        if self.tells_steps {
            self.record(subject, &Event::normal(reason, message));
        }
    }

    /// A step on one of our own objects.
    pub fn step_on(&self, kind: &ApiResource, meta: &ObjectMeta, reason: &'static str, message: impl Into<String>) {
        if self.tells_steps {
            self.step(&subject(kind, meta), reason, message);
        }
    }
}

pub fn subject(kind: &ApiResource, meta: &ObjectMeta) -> Value {
    let metadata = json!({"namespace": meta.namespace, "name": meta.name, "uid": meta.uid});
    json!({"apiVersion": resources::published(kind).api_version(), "kind": kind.kind, "metadata": metadata})
}
