//! The objects that are written to one played member. It stores them as they come, and tells its watches.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;
use flotilla_object::ObjectExt;
use http::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::sync::broadcast;

const RESOURCES: [&str; 3] = ["configmaps", "deployments", "namespaces"];

pub struct Objects(Mutex<[Kind; RESOURCES.len()]>);

struct Kind {
    /// By name. No scenario uses one in two namespaces.
    stored: BTreeMap<String, Bytes>,
    events: broadcast::Sender<Bytes>,
}

/// The place in [`RESOURCES`] of what a path addresses, and the object's name if it has one.
pub fn addressed(path: &str) -> Option<(usize, Option<&str>)> {
    let mut parts = path.rsplit('/');
    let (last, before) = (parts.next()?, parts.next()?);
    let place = |part| RESOURCES.iter().position(|resource| *resource == part);

    place(last).map(|kind| (kind, None)).or(place(before).map(|kind| (kind, Some(last))))
}

impl Default for Objects {
    fn default() -> Self {
        Self(Mutex::new(RESOURCES.map(|_| Kind { stored: BTreeMap::new(), events: broadcast::Sender::new(256) })))
    }
}

impl Objects {
    pub fn watch(&self, kind: usize) -> broadcast::Receiver<Bytes> {
        self.with(kind, |kind| kind.events.subscribe())
    }

    pub fn list(&self, kind: usize, revision: usize) -> Bytes {
        let items = self.with(kind, |kind| Vec::from_iter(kind.stored.values().map(|it| &it[..])).join(&b','));
        let head = format!(r#"{{"metadata":{{"resourceVersion":"{revision}"}},"items":["#);
        [head.as_bytes(), &items, b"]}"].concat().into()
    }

    pub fn get(&self, kind: usize, name: &str) -> Option<Bytes> {
        self.with(kind, |kind| kind.stored.get(name).cloned())
    }

    /// Gives the object as it now is, or as it was before its deletion.
    pub fn write(&self, kind: usize, method: &Method, body: &[u8], revision: usize) -> Result<Bytes, StatusCode> {
        let mut object: Value = serde_json::from_slice(body).map_err(|_| StatusCode::BAD_REQUEST)?;
        object.set_at(&["metadata", "resourceVersion"], revision.to_string());
        if object.uid().is_empty() {
            object.set_at(&["metadata", "uid"], format!("uid-{revision}"));
        }
        let text = Bytes::from(object.to_string());
        self.with(kind, |kind| {
            let type_ = match *method {
                Method::POST if kind.stored.contains_key(object.name()) => return Err(StatusCode::CONFLICT),
                Method::POST => "ADDED",
                Method::DELETE => "DELETED",
                _ => "MODIFIED",
            };
            match *method {
                Method::DELETE => kind.stored.remove(object.name()),
                _ => kind.stored.insert(object.name().into(), text.clone()),
            };
            let _ = kind.events.send(format!("{}\n", json!({"type": type_, "object": object})).into());
            Ok(text)
        })
    }

    fn with<T>(&self, kind: usize, act: impl FnOnce(&mut Kind) -> T) -> T {
        act(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner)[kind])
    }
}
