//! Moves Clusters and ResourceRegistries between Karmada's aggregated servers and our CRDs.
//!
//! Where those servers and the API server share a prefix in etcd, both see the very same objects, and nothing moves.

use anyhow::{Context, Result};
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_runtime::{Client, Deletion, Selection};
use serde_json::Value;

use crate::{edit, list, unstored};

const WRITTEN: [&[&str]; 3] = [&["spec"], &["metadata", "labels"], &["metadata", "annotations"]];

/// Makes the store that serves `kind` hold `wanted` and no others, and gives what it then holds.
pub async fn copy(
    plane: &Client,
    kind: &ApiResource,
    wanted: &[Value],
    may_stay: impl Fn(&Value) -> bool,
) -> Result<Vec<Value>> {
    let (api, held) = (plane.api(kind, ""), list(plane, kind, "", Selection::all()).await?);
    for object in wanted {
        let failure = || format!("cannot carry the {} {} over", kind.kind, object.name());
        match held.iter().find(|held| held.name() == object.name()) {
            Some(same) if same.uid() == object.uid() => continue,
            Some(held) => {
                let update =
                    |live: &mut Value| WRITTEN.iter().for_each(|path| live.set_at(path, object.at(path).cloned()));
                edit(plane, kind, held.clone(), update).await?;
            }
            None => {
                let mut new = unstored(object);
                new.set_at(&["apiVersion"], kind.api_version());
                api.create::<Value>(&new).await.with_context(failure)?;
            }
        }
        // Without its status a Cluster would seem not to be ready, and to serve no kind.
        if let Some(status) = object.get("status").filter(|status| status.get("conditions").is_some()) {
            let patch = Value::from_iter([("status", status.clone())]);
            api.merge_patch_status::<Value>(object.name(), &patch).await.with_context(failure)?;
        }
    }
    // These are left from an earlier migration. Their finalizers would remove what has since been made again.
    for stale in held.iter().filter(|it| wanted.iter().all(|wanted| wanted.name() != it.name()) && !may_stay(it)) {
        edit(plane, kind, stale.clone(), |stale| drop(stale.remove_at(&["metadata", "finalizers"]))).await?;
        api.delete(stale.name(), Deletion::of(stale.uid())).await?;
    }
    list(plane, kind, "", Selection::all()).await
}

/// Whether a store that holds `saved` is up to date with `current`, or is the same store.
pub fn is_current(saved: &[Value], current: &[Value]) -> bool {
    let matches = |this: &Value| {
        let is_same =
            |that: &&Value| this.uid() == that.uid() || WRITTEN.iter().all(|path| this.at(path) == that.at(path));
        saved.iter().filter(is_same).any(|that| that.name() == this.name())
    };
    saved.len() == current.len() && current.iter().all(matches)
}
