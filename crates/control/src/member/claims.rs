//! Keeps the garbage collector from taking a copy's claims along when the copy moves away.

use anyhow::{Context, Result};
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_plan::apply::removal;
use flotilla_runtime::{Api, Client, Selection};
use serde_json::{Value, json};

static CLAIM: ApiResource = ApiResource::namespaced("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims");

/// Takes the next step. True when deleting the copy, which `api` holds, deletes no claim.
pub async fn cut_loose(client: &Client, api: &Api, copy: &Value) -> Result<bool> {
    // While its policy says so, a StatefulSet's controller would make it the claims' owner again.
    let mut retaining = copy.clone();
    if ["whenDeleted", "whenScaled"].map(|when| removal::retain_claims(&mut retaining, when)).contains(&true) {
        api.replace::<Value>(&retaining).await.context("cannot have it retain its claims")?;
        return Ok(false);
    }
    let claims = client.api(&CLAIM, copy.namespace());
    let listed = claims.list::<Value>(&Selection::all().metadata_only()).await.context("cannot list claims")?;
    let mut were_loose = true;
    for claim in &listed {
        let owners = claim.list_at(&["metadata", "ownerReferences"]);
        let others = Vec::from_iter(owners.iter().filter(|owner| owner.str_at(&["uid"]) != copy.uid()));
        if others.len() < owners.len() {
            let patch = json!({"metadata": {"resourceVersion": claim.resource_version(), "ownerReferences": others}});
            claims.merge_patch::<Value>(claim.name(), &patch).await?;
            were_loose = false;
        }
    }
    let has_policy = copy.at(&["spec", "persistentVolumeClaimRetentionPolicy"]).is_some();
    let lags = copy.int_at(&["status", "observedGeneration"]).is_some_and(|seen| seen < copy.generation());
    Ok(were_loose && !(has_policy && lags && !listed.is_empty()))
}
