//! Encrypting what was stored before the API server had the key.

use anyhow::{Context, Result, bail};
use flotilla_api::keys::namespace;
use flotilla_api::resources::WORK;
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_runtime::builtin::SECRET;
use flotilla_runtime::{Client, Selection, manifest};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::components::EtcdAccess;
use crate::external_etcd;
use crate::progress::{Progress, Step};

/// The Secret, in the control plane's system namespace, that says that the rewrite is over.
///
/// It lies with the data, so a backup from before the rewrite is rewritten again. And since it is encrypted itself, an
/// API server with the wrong key never gets ready.
pub const RECEIPT: &str = "flotilla-encryption";
const ROUND: &str = "flotilla.io/rewritten-for";
const WRITES_AT_ONCE: usize = 8;
const FAILURES_SHOWN: usize = 3;

#[derive(Deserialize)]
struct Listed {
    metadata: Place,
}

#[derive(Deserialize)]
struct Place {
    namespace: String,
    name: String,
}

/// Has every Secret and Work stored anew, unless that has been done for `round`. Every API server must be encrypting.
///
/// The earlier revisions are then dropped from `own_etcd`. After a kill, another call writes only what is left.
pub async fn rewrite(
    client: &Client,
    round: &str,
    own_etcd: Option<&EtcdAccess>,
    progress: &dyn Progress,
) -> Result<()> {
    let receipts = client.api(&SECRET, namespace::SYSTEM);
    let found = receipts.get::<Value>(RECEIPT).await.context("cannot tell whether what is stored is encrypted")?;
    if found.is_some_and(|receipt| receipt.annotation(ROUND) == Some(round)) {
        return Ok(());
    }
    let step = Step::begin(progress, "encryption at rest");
    let secrets = store_anew(client, &SECRET, "").await?;
    // By way of its status a Work meets no webhook, which might change or refuse it.
    let works = store_anew(client, &WORK, "status").await?;
    match own_etcd {
        _ if secrets + works == 0 => {}
        Some(etcd) => {
            // The objects are safe by now, so this is not worth holding a control plane back for.
            if let Err(error) = external_etcd::drop_history(etcd).await {
                progress.note(&format!("{error:#}; compact and defragment etcd to drop its unencrypted revisions"));
            }
        }
        None => progress.note("compact and defragment the external etcd to drop its unencrypted revisions"),
    }
    let metadata =
        ObjectMeta { annotations: Some(manifest::string_map(&[(ROUND, round)])), ..manifest::named(RECEIPT) };
    let receipt = Secret { metadata, ..Default::default() };
    receipts.apply::<IgnoredAny>(&receipt).await.context("cannot record that what is stored is encrypted")?;
    step.done(if secrets + works == 0 { "on".into() } else { format!("on; Secrets: {secrets}, Works: {works}") });
    Ok(())
}

/// Gives how many objects there are. One that fails holds back no other.
async fn store_anew(client: &Client, kind: &ApiResource, subresource: &str) -> Result<usize> {
    let listed = client.api(kind, "").list::<Listed>(&Selection::all().metadata_only()).await;
    let listed = listed.with_context(|| format!("cannot list the {} to encrypt them", kind.plural))?;
    let count = listed.len();
    // The server stores an unchanged object only if it would now store it in another form. So this patch changes no
    // field, meets no conflict, and writes nothing twice.
    let touch = |Listed { metadata: Place { namespace, name } }| async move {
        let touched = client.api(kind, &namespace).merge_patch_at::<IgnoredAny>(&name, subresource, &json!({})).await;
        touched.err().filter(|error| !error.is_not_found()).map(|error| format!("{namespace}/{name}: {error}"))
    };
    let outcomes = stream::iter(listed).map(touch).buffered(WRITES_AT_ONCE);
    let failures: Vec<String> = outcomes.filter_map(std::future::ready).collect().await;
    if !failures.is_empty() {
        let first = &failures[..failures.len().min(FAILURES_SHOWN)];
        bail!("cannot encrypt {} of the {count} {}:\n  {}", failures.len(), kind.plural, first.join("\n  "));
    }
    Ok(count)
}
