//! The writes of one join, noted so that a failure can take them back.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flotilla_object::ObjectExt;
use flotilla_runtime::{Client, Deletion, wait};
use serde_json::{Value, json};

use super::Mark;
use super::objects::Object;

/// How long an earlier object of the same name may take to go, as after an unjoin a moment ago.
const TERMINATION: Duration = Duration::from_secs(30);

pub struct Journal {
    mark: Mark,
    entries: Vec<Entry>,
}

struct Entry {
    client: Client,
    object: Object,
    undo: Undo,
}

enum Undo {
    Delete { uid: String },
    Patch(Value),
}

impl Journal {
    pub fn new(mark: Mark) -> Self {
        Self { mark, entries: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The live object, which is created if it is missing. A user's own is used as it is, and never marked.
    pub async fn ensure(&mut self, client: &Client, object: &Object) -> Result<Value> {
        let (api, identity) = (object.api(client), object.identity());
        let mut live: Option<Value> = api.get(object.body.name()).await?;
        let revoked = live.as_ref().filter(|live| self.mark.is_on(live) && is_revoked(live));
        if let Some(revoked) = revoked {
            api.delete(revoked.name(), Deletion::of(revoked.uid())).await?;
        }
        if revoked.is_some() || live.as_ref().is_some_and(Value::is_terminating) {
            let gone = || async {
                ensure!(api.get::<Value>(object.body.name()).await?.is_none(), "it is still being deleted");
                Ok(())
            };
            wait::until(&format!("the earlier {identity} to go"), TERMINATION, gone).await?;
            live = None;
        }
        let Some(live) = live else {
            let mut body = object.body.clone();
            body.set_annotation(&self.mark.key, &self.mark.cluster);
            let created: Value = api.create(&body).await.with_context(|| format!("cannot create {identity}"))?;
            let undo = Undo::Delete { uid: created.uid().into() };
            self.entries.push(Entry { client: client.clone(), object: object.clone(), undo });
            return Ok(created);
        };
        if self.mark.is_on(&live) || self.mark.other_on(&live).is_none() {
            return Ok(live);
        }
        let mark = json!({"metadata": {"annotations": {&self.mark.key: self.mark.cluster}}});
        self.amend(client, object, live, mark).await
    }

    /// Applies a merge patch to `live`, unless it would change nothing.
    ///
    /// The control plane writes a Cluster's status while it delivers, so the patch is made anew if another write came first.
    pub async fn amend(&mut self, client: &Client, object: &Object, live: Value, patch: Value) -> Result<Value> {
        let (api, patch, first) = (&object.api(client), &patch, &live);
        let write = |live: Value| async move {
            ensure!(live.uid() == first.uid(), "it has just been deleted and made again");
            let undo = inverse(patch, &live);
            if undo == *patch {
                return Ok((live, None));
            }
            let mut conditional = patch.clone();
            conditional.set_at(&["metadata", "resourceVersion"], live.resource_version());
            Ok((api.merge_patch(live.name(), &conditional).await?, Some(Undo::Patch(undo))))
        };
        let written = wait::unopposed_on(api, first.name(), first.clone(), write).await;
        let written = written.and_then(|written| written.context("it has just been deleted"));
        let (patched, undo) = written.with_context(|| format!("cannot update {}", object.identity()))?;
        self.entries.extend(undo.map(|undo| Entry { client: client.clone(), object: object.clone(), undo }));
        Ok(patched)
    }

    /// Takes back every write, and describes those that it could not.
    pub async fn undo(self) -> Vec<String> {
        let mut left = Vec::new();
        for Entry { client, object, undo } in self.entries.into_iter().rev() {
            let (api, name) = (object.api(&client.with_deadline(Duration::from_secs(5))), object.body.name());
            let undone = match undo {
                Undo::Delete { uid } => api.delete(name, Deletion::of(&uid)).await.map(drop),
                Undo::Patch(patch) => api.merge_patch::<Value>(name, &patch).await.map(drop),
            };
            left.extend(undone.err().map(|error| format!("{} ({error})", object.identity())));
        }
        left
    }
}

/// Whether a control plane that revoked an account has left this part of it to the garbage collector.
pub fn is_revoked(object: &Value) -> bool {
    let is_part = |owner: &Value| matches!(owner.kind(), "ClusterRoleBinding" | "ClusterRole" | "ServiceAccount");
    object.list_at(&["metadata", "ownerReferences"]).iter().any(is_part)
}

/// The merge patch that restores what `patch` touches in `before`.
fn inverse(patch: &Value, before: &Value) -> Value {
    match patch.as_object() {
        Some(fields) => fields.iter().map(|(key, field)| (key.clone(), inverse(field, &before[key]))).collect(),
        None => before.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inverse_restores_only_what_the_patch_touches() {
        let before = json!({"data": {"token": "old", "other": "kept"}, "zones": ["a"]});
        let patch = json!({"data": {"token": "new", "caBundle": "added"}, "zones": ["b"]});
        assert_eq!(inverse(&patch, &before), json!({"data": {"token": "old", "caBundle": null}, "zones": ["a"]}));
        let idle = json!({"data": {"token": "old", "absent": null}});
        assert_eq!(inverse(&idle, &before), idle);
    }
}
