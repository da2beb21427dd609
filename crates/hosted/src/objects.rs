//! An installation's objects as the host has them, and every write to them.

mod node_port;

use std::fmt;

use anyhow::{Context, Result};
use flotilla_object::{ApiResource, ObjectExt, digest};
use flotilla_runtime::builtin::{CONFIG_MAP, NAMESPACE, POD, SERVICE};
use flotilla_runtime::{Api, ApiError, Client, Deletion, Selection, manifest};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Namespace;
use serde_json::{Value, json};

use super::{INSTANCE_LABEL, Installation, Refusal, Stored, address, drift, names, rights};

/// The digest of what was last applied. It shows a field that we no longer ask for, which comparing cannot.
const APPLIED: &str = "flotilla.io/applied";

pub(super) struct Objects<'a> {
    pub client: &'a Client,
    pub host_minor: u32,
    /// What this reconcile has written: a verb, and the object.
    pub changes: Vec<(&'static str, String)>,
    namespace: &'a str,
    name: &'a str,
    live: Vec<Value>,
}

/// The host has refused a write, and will again until somebody acts.
#[derive(Debug)]
pub(super) struct Denied(pub String);

impl<'a> Objects<'a> {
    pub async fn read(client: &'a Client, installation: &'a Installation) -> Result<Self> {
        let Installation { name, namespace, .. } = installation;
        let host_minor = client.version().await?.minor();
        let ours = &Selection::labels(format!("{INSTANCE_LABEL}={name}"));
        let lists = rights::kinds_of(installation.manager, host_minor).into_iter().map(|kind| async move {
            let listed = client.api(kind, namespace).list::<Value>(ours).await;
            listed.with_context(|| format!("cannot list the {} in {namespace}", kind.plural))
        });
        let live = try_join_all(lists).await?.into_iter().flatten().collect();
        Ok(Self { client, host_minor, changes: Vec::new(), namespace, name, live })
    }

    /// For a reader who may not list, and so [`claim`](Self::claim)s by name. It knows no kind that has two versions.
    pub fn unread(client: &'a Client, Installation { name, namespace, .. }: &'a Installation) -> Self {
        Self { client, host_minor: 0, changes: Vec::new(), namespace, name, live: Vec::new() }
    }

    /// Adds a kind that has not been read.
    pub async fn read_kind(&mut self, kind: &ApiResource) -> Result<()> {
        let listed = self.api(kind).list::<Value>(&Selection::labels(format!("{INSTANCE_LABEL}={}", self.name))).await;
        self.live.extend(listed.with_context(|| format!("cannot list the {} in {}", kind.plural, self.namespace))?);
        Ok(())
    }

    pub fn all(&self) -> impl Iterator<Item = &Value> {
        self.live.iter()
    }

    pub fn of(&self, kind: &ApiResource) -> impl Iterator<Item = &Value> {
        self.all().filter(|object| object.kind() == kind.kind)
    }

    pub fn get(&self, kind: &ApiResource, name: &str) -> Option<&Value> {
        self.all().find(|object| object.kind() == kind.kind && object.name() == name)
    }

    pub fn like(&self, wanted: &Value) -> Option<&Value> {
        self.all().find(|object| is_same(object, wanted))
    }

    pub fn record(&self) -> Result<Option<Stored>> {
        self.get(&CONFIG_MAP, &names::record(self.name)).map_or(Ok(None), Stored::read)
    }

    pub fn api(&self, kind: &ApiResource) -> Api {
        self.client.api(kind, self.namespace)
    }

    /// Refuses if any of these names is taken by something else. What has only lost its label is taken back.
    pub async fn claim(&mut self, wanted: &[Value]) -> Result<()> {
        let this = &*self;
        let missing = wanted.iter().filter(|object| this.like(object).is_none());
        let reads: Vec<_> = missing.map(|object| this.fetch(object)).collect();
        let (ours, others): (Vec<_>, Vec<_>) = try_join_all(reads).await?.into_iter().flatten().partition(|object| {
            object.label(INSTANCE_LABEL).map_or(object.annotation(APPLIED).is_some(), |name| name == self.name)
        });
        self.live.extend(ours);
        let remedy = "is not this installation's; remove it, or use another namespace";
        let taken: Vec<_> =
            others.iter().map(|it| format!("the {} in {} {remedy}", title(it), self.namespace)).collect();
        if taken.is_empty() { Ok(()) } else { Err(Refusal(taken).into()) }
    }

    pub async fn provide_namespace(&mut self) -> Result<()> {
        let (api, namespace) = (self.client.api(&NAMESPACE, ""), namespace(self.namespace));
        if self.live.is_empty() && api.get::<Value>(self.namespace).await?.is_none() {
            match api.create::<Value>(&namespace).await {
                Err(error) if error.is_already_exists() => {}
                result => self.changes.push(("created", title(&written(result, "create", &namespace)?))),
            }
        }
        Ok(())
    }

    pub fn is_current(&self, wanted: &Value) -> bool {
        self.like(wanted).is_some_and(|live| drift::covers(live, &marked(wanted)))
    }

    /// Writes only what differs.
    pub async fn apply(&mut self, wanted: &Value) -> Result<()> {
        if self.is_current(wanted) {
            return Ok(());
        }
        if wanted.kind() == SERVICE.kind {
            match self.like(wanted) {
                Some(live) => self.count_creation_as_applied(live).await?,
                None if address::node_port(wanted).is_some() => return self.create_service(wanted).await,
                None => {}
            }
        }
        let applied = self.api_of(wanted)?.apply(&marked(wanted)).await;
        self.remember(written(applied, "apply", wanted)?);
        Ok(())
    }

    /// For what must never be overwritten unseen: the write fails if somebody else's came first.
    pub async fn save(&mut self, wanted: &Value) -> Result<()> {
        let api = self.api_of(wanted)?;
        let saved = match self.like(wanted) {
            None => api.create(&marked(wanted)).await,
            Some(live) if live["data"] == wanted["data"] && live.label(INSTANCE_LABEL).is_some() => return Ok(()),
            Some(live) => {
                let mut object = live.clone();
                object["data"] = wanted["data"].clone();
                object.set_label(INSTANCE_LABEL, self.name);
                object.set_annotation(APPLIED, &digest(wanted));
                api.replace(&object).await
            }
        };
        self.remember(written(saved, "write", wanted)?);
        Ok(())
    }

    /// Changes part of an object that has been read, unless it has changed since.
    pub async fn patch(&mut self, kind: &ApiResource, name: &str, mut patch: Value) -> Result<()> {
        let Some(live) = self.get(kind, name) else { return Ok(()) };
        patch.set_at(&["metadata", "resourceVersion"], live.resource_version());
        let patched = written(self.api(kind).merge_patch(name, &patch).await, "update", live)?;
        self.remember(patched);
        Ok(())
    }

    /// Starts a pod that runs once. A pod cannot be changed, so one that differs is deleted, for the next reconcile.
    pub async fn launch(&mut self, wanted: &Value) -> Result<()> {
        match self.like(wanted).cloned() {
            None => self.remember(written(self.api(&POD).create(&marked(wanted)).await, "create", wanted)?),
            Some(live) if live.annotation(APPLIED) != Some(&digest(wanted)) || live["status"]["phase"] == "Failed" => {
                self.delete_where(|object| is_same(object, wanted)).await?;
            }
            Some(_) => {}
        }
        Ok(())
    }

    /// Deletes those of the chosen objects that we wrote, and so not the pods of workloads.
    pub async fn delete_where(&mut self, chosen: impl Fn(&Value) -> bool) -> Result<()> {
        let is_due = |object: &&Value| chosen(object) && is_written(object) && !object.is_terminating();
        for mut object in self.all().filter(is_due).cloned().collect::<Vec<_>>() {
            let deleted = self.api_of(&object)?.delete(object.name(), Deletion::of(object.uid())).await;
            written(deleted, "delete", &object)?;
            self.changes.push(("deleted", title(&object)));
            self.live.retain(|live| !is_same(live, &object));
            // It counts as on its way out until a later reconcile finds it gone.
            object.set_at(&["metadata", "deletionTimestamp"], "");
            self.live.push(object);
        }
        Ok(())
    }

    async fn fetch(&self, wanted: &Value) -> Result<Option<Value>> {
        self.api_of(wanted)?.get(wanted.name()).await.with_context(|| format!("cannot read the {}", title(wanted)))
    }

    fn remember(&mut self, object: Value) {
        self.changes.push((if self.like(&object).is_some() { "updated" } else { "created" }, title(&object)));
        self.live.retain(|live| !is_same(live, &object));
        self.live.push(object);
    }

    fn api_of(&self, object: &Value) -> Result<Api> {
        let kind = rights::kinds(self.host_minor).into_iter().find(|kind| kind.kind == object.kind());
        Ok(self.api(kind.with_context(|| format!("an installation has no {}", object.kind()))?))
    }
}

pub(super) fn namespace(name: &str) -> Value {
    json!(Namespace { metadata: manifest::named(name), ..Default::default() })
}

pub(super) fn title(object: &Value) -> String {
    format!("{} {}", object.kind(), object.name())
}

pub(super) fn is_same(one: &Value, other: &Value) -> bool {
    one.kind() == other.kind() && one.name() == other.name()
}

pub(super) fn is_written(object: &Value) -> bool {
    object.annotation(APPLIED).is_some()
}

/// The digest leaves the node port out, so that asking for the one which the host chose is no change.
fn marked(wanted: &Value) -> Value {
    let (mut object, mut essence) = (wanted.clone(), wanted.clone());
    if let Some(port) = essence.pointer_mut("/spec/ports/0") {
        port.remove_at(&["nodePort"]);
    }
    object.set_annotation(APPLIED, &digest(&essence));
    object
}

fn written<T>(result: Result<T, ApiError>, verb: &str, object: &Value) -> Result<T> {
    let attempt = format!("cannot {verb} the {}", title(object));
    match result {
        Err(error) if is_denial(&error) => Err(Denied(format!("{attempt}: {error}")).into()),
        other => other.context(attempt),
    }
}

/// Whether trying again is pointless.
pub(super) fn is_denial(error: &ApiError) -> bool {
    let text = error.to_string();
    match error.code() {
        // A new namespace gets its default account, and a new quota its status, a moment later.
        Some(403) => !text.contains("error looking up service account") && !text.contains("status unknown for quota"),
        Some(400 | 413 | 422) => true,
        // What server-side apply answers to a field that does not exist.
        Some(500) => text.contains("failed to create typed patch object"),
        _ => false,
    }
}

impl std::error::Error for Denied {}

impl fmt::Display for Denied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
