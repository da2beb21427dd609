//! Compares a member with a restored control plane, and follows the copies that have no Work until they go or get one.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use flotilla_api::{
    cluster::{Cluster, Stray},
    keys::label,
    resources,
    work::Work,
};
use flotilla_object::ApiResource;
use flotilla_plan::pause::restore::{self, Differences, MOST_STRAYS};
use flotilla_runtime::Selection;
use futures::{StreamExt, stream};
use serde_json::Value;
use tokio::time::sleep;

use super::{connection::Member, copies::work_of};

const LISTS_AT_ONCE: usize = 4;
/// Between two rounds, and for each stray of a round.
const PERIOD: Duration = Duration::from_secs(2);
const PERIOD_EACH: Duration = Duration::from_millis(500);

/// Lists every kind, since the Works of a kind may all be from after the backup. Only a restore calls for it.
pub async fn compare(member: &Member) -> Result<Differences> {
    let served = member.discovery.latest().context("its kinds are not known yet")?;
    let is_preferred = |kind: &&ApiResource| served.versions(&kind.group, &kind.kind).next() == Some(kind);
    let kinds = Vec::from_iter(served.stored().filter(|kind| kind.kind != "Event").filter(is_preferred).cloned());
    let list = |kind: ApiResource| async move {
        let managed = Selection::labels(format!("{}=true", label::MANAGED)).metadata_only();
        member.client.api(&kind, "").list::<Value>(&managed).await
    };
    let (mut lists, mut copies) = (stream::iter(kinds).map(list).buffer_unordered(LISTS_AT_ONCE), Vec::new());
    while let Some(listed) = lists.next().await {
        match listed {
            Ok(listed) => copies.extend(listed),
            // The copies of a kind that is refused then count as deleted, which errs on the side of a pause.
            Err(error) if error.code().is_some_and(|code| code != 429) => {}
            Err(error) => return Err(error.into()),
        }
    }
    let works: Vec<Work> =
        member.courier.client.api(&resources::WORK, &member.namespace()).list(&Selection::all()).await?;
    Ok(Differences::of(&member.courier.plane, &member.name, &works, &copies))
}

pub async fn follow(member: Arc<Member>) {
    loop {
        let listed = member.brake.state.lock().known.strays.clone();
        sleep(PERIOD + PERIOD_EACH * listed.len().min(MOST_STRAYS) as u32).await;
        if member.is_reachable()
            && let Err(error) = review(&member, &listed).await
        {
            tracing::debug!(cluster = member.name, error = format!("{error:#}"), "cannot look for the strays");
        }
    }
}

async fn review(member: &Member, listed: &[Stray]) -> Result<()> {
    let mut gone = Vec::new();
    for stray in listed {
        if !is_astray(member, stray).await? {
            gone.push(stray);
        }
    }
    if gone.is_empty() {
        return Ok(());
    }
    let more = if listed.len() >= MOST_STRAYS { compare(member).await?.strays } else { Vec::new() };
    let shorten = |cluster: &mut Cluster| {
        if let Some(strays) = cluster.status.delivery.as_mut().map(|record| &mut record.strays) {
            strays.retain(|stray| !gone.contains(&stray) && !more.contains(stray));
            strays.extend(more.iter().cloned());
            strays.truncate(MOST_STRAYS);
        }
        Ok(())
    };
    let stored = member.edit_cluster(shorten).await?.status.delivery.unwrap_or_default();
    member.brake.state.lock().known.strays = stored.strays;
    Ok(())
}

async fn is_astray(member: &Member, stray: &Stray) -> Result<bool> {
    let served = member.discovery.latest().context("its kinds are not known yet")?;
    let Some(kind) = served.resolve(&stray.api_version, &stray.kind) else { return Ok(false) };
    let found: Option<Value> = member.client.api(&kind.resource, &stray.namespace).get(&stray.name).await?;
    let has_work = |copy: &Value| member.courier.works.get(&work_of(copy)).is_some();
    Ok(found.is_some_and(|copy| restore::is_copy(&member.courier.plane, &member.name, &copy) && !has_work(&copy)))
}
