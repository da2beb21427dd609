//! Taking a control plane over from Karmada, and giving it back, on the same API server and etcd.
//!
//! ```text
//! Karmada's --prepare--> Prepared --take_over--> TakingOver --> Done --back--> Returning --> Karmada's
//! ```
//!
//! The phase is stored on the control plane before anything relies on it, and every step can be taken again, so a run
//! may be killed anywhere. None writes to a member: [`flotilla_plan::inherit`] decides what stays as it is, and
//! [`check`] foresees the rest. [`host`] also stops and starts the programs, where they run in pods.

mod agents;
mod aggregated;
pub mod back;
mod check;
mod findings;
mod flags;
pub mod host;
mod marks;
mod owners;
mod prepare;
mod presence;
mod record;
mod records;
mod registrations;
mod takeover;

use anyhow::{Context, Result};
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_runtime::{Client, Selection, wait};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

pub use self::{
    check::{Check, check},
    findings::Finding,
    prepare::{Prepared, prepare},
    takeover::take_over,
};

const REQUESTS_AT_ONCE: usize = 8;

/// Every object of a kind, with its `apiVersion` and `kind`; none if the kind is not served.
async fn list(client: &Client, kind: &ApiResource, namespace: &str, which: Selection) -> Result<Vec<Value>> {
    match client.api(kind, namespace).list(&which).await {
        Err(error) if error.is_not_found() => Ok(Vec::new()),
        found => {
            let found = found.with_context(|| format!("cannot list {}", kind.plural))?;
            Ok(found.into_iter().map(|object| flotilla_runtime::stamp(kind, object)).collect())
        }
    }
}

/// Stores what `change` makes of an object, if that differs.
async fn edit(client: &Client, kind: &ApiResource, object: Value, change: impl Fn(&mut Value)) -> Result<()> {
    let (api, name) = (&client.api(kind, object.namespace()), object.name().to_owned());
    let written = wait::unopposed_on(api, &name, object, |stored: Value| {
        let mut changed = stored.clone();
        change(&mut changed);
        async move { Ok(if changed == stored { stored } else { api.replace(&changed).await? }) }
    });
    written.await.map(drop).with_context(|| format!("cannot write the {} {name}", kind.kind))
}

async fn edit_all(client: &Client, kind: &ApiResource, change: impl Fn(&mut Value)) -> Result<()> {
    let objects = list(client, kind, "", Selection::all()).await?;
    each(objects.into_iter().map(|object| edit(client, kind, object, &change))).await
}

async fn each(writes: impl IntoIterator<Item = impl Future<Output = Result<()>>>) -> Result<()> {
    stream::iter(Vec::from_iter(writes)).buffer_unordered(REQUESTS_AT_ONCE).try_collect().await
}

/// An object without what its server gave it.
fn unstored(object: &Value) -> Value {
    let mut object = object.clone();
    for field in ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"] {
        object.remove_at(&["metadata", field]);
    }
    object
}

/// Creates an object, unless one of its name is there.
async fn ensure_exists(client: &Client, kind: &ApiResource, object: &Value) -> Result<()> {
    match client.api(kind, object.namespace()).create::<Value>(&unstored(object)).await {
        Err(error) if !error.is_already_exists() => {
            Err(error).with_context(|| format!("cannot create the {} {}", kind.kind, object.name()))
        }
        _ => Ok(()),
    }
}
