//! What happens when a Karmada is deleted. It needs no valid spec, and may run in two processes at once.
//!
//! Nothing on the host has the Karmada as its owner, so the garbage collector never decides this for us.

use anyhow::{Context, Result};
use flotilla_api::operator::{DISABLE_CASCADING_DELETION, FINALIZER, Karmada, PURGE};
use flotilla_api::resources::KARMADA;
use flotilla_runtime::Client;

use super::hosts::Host;
use super::{convert, secrets};
use crate::{Refusal, Removal};

/// One step. When it waits for nothing, the finalizer is off.
pub(super) async fn step(client: &Client, karmada: &Karmada) -> Result<Removal> {
    let meta = &karmada.metadata;
    // The finalizer goes on before anything is made.
    if !meta.has_finalizer(FINALIZER) {
        return Ok(Removal::default());
    }
    let removal = match meta.label(DISABLE_CASCADING_DELETION) {
        None | Some("false") => remove(client, karmada).await.with_context(|| {
            format!("cannot remove the control plane (the label {DISABLE_CASCADING_DELETION}=true leaves it as it is)")
        })?,
        Some(_) => kept(format!("the whole control plane, which runs on because of {DISABLE_CASCADING_DELETION}")),
    };
    if removal.waiting.is_none() {
        client.api(&KARMADA, &meta.namespace).drop_finalizer(meta, FINALIZER).await?;
    }
    Ok(removal)
}

async fn remove(client: &Client, karmada: &Karmada) -> Result<Removal> {
    let installation = convert::identity(karmada);
    let host = Host::of(client, karmada, &installation).await?;
    let purge = karmada.metadata.annotation(PURGE) == Some("true");
    let removal = match crate::remove_step(&host.client, &installation, purge).await {
        Err(error) if error.is::<Refusal>() => return Ok(kept(format!("everything: {error}"))),
        result => result?,
    };
    if host.is_remote() {
        secrets::delete_copy(client, &installation).await?;
    }
    Ok(removal)
}

fn kept(what: String) -> Removal {
    Removal { kept: vec![what], ..Removal::default() }
}
