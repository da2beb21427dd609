//! What `serve` does before it registers anything: it refuses Karmada's control plane, or finishes taking it over.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use flotilla_api::{
    keys::namespace,
    resources::{BINDING, CLUSTER, CLUSTER_BINDING, MULTI_CLUSTER_SERVICE, RESOURCE_REGISTRY, WORK},
};
use flotilla_insight::load::Estate;
use flotilla_object::ObjectExt;
use flotilla_plan::{cluster::impersonation::Grantees, settings::Settings};
use flotilla_runtime::{
    Backoff, Client, Lease, Selection,
    builtin::{CLUSTER_ROLE, CLUSTER_ROLE_BINDING, CUSTOM_RESOURCE_DEFINITION},
};
use tokio::time::Instant;
use tracing::{info, warn};

use crate::{
    agents, aggregated, edit_all, findings, marks, owners,
    presence::{self, Standing},
    record::{self, Phase},
    records, registrations,
};

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(2));
/// Shorter trouble is an API server that is starting.
const QUIET_PERIOD: Duration = Duration::from_secs(5);

/// Returns once the control plane is ours. An error says what to do, and comes before the first write.
pub async fn take_over(plane: &Client, settings: &Settings) -> Result<()> {
    let (began, mut pauses, mut logged) = (Instant::now(), 0, String::new());
    loop {
        match attempt(plane, settings).await {
            Ok(None) => return Ok(()),
            Ok(Some(refusal)) => bail!("{refusal}. Nothing was changed."),
            Err(error) => {
                let obstacle = format!("{error:#}");
                if began.elapsed() > QUIET_PERIOD && obstacle != logged {
                    warn!("the start is held up, and will be tried again: {obstacle}");
                    logged = obstacle;
                }
            }
        }
        BACKOFF.sleep(&mut pauses).await;
    }
}

/// Gives why it must not be done, if it must not.
async fn attempt(plane: &Client, settings: &Settings) -> Result<Option<String>> {
    match presence::standing(plane).await? {
        Standing::Empty | Standing::Flotillas | Standing::Migrating(Phase::Done) => return Ok(None),
        Standing::Karmadas => {
            let remedy = "While Karmada runs, run `flotilla migrate check` and `flotilla migrate prepare`; then stop \
                Karmada's programs, and start this again";
            return Ok(Some(format!("this control plane is Karmada's, and is not prepared for a takeover. {remedy}")));
        }
        Standing::Migrating(Phase::Returning | Phase::Returned) => {
            let remedy = "Run `flotilla migrate --back` to finish that";
            return Ok(Some(format!("this control plane is on its way back to Karmada. {remedy}")));
        }
        Standing::Migrating(Phase::Prepared) => {
            let refusal = refusal(plane).await?;
            // Another replica may have begun meanwhile, and be what answers.
            if refusal.is_some() && presence::standing(plane).await? == Standing::Migrating(Phase::Prepared) {
                return Ok(refusal);
            }
        }
        Standing::Migrating(Phase::TakingOver) => {}
    }

    let identity = format!("{}{}", presence::TAKER, uuid::Uuid::new_v4());
    let mut lease = Lease::new(plane, namespace::SYSTEM, presence::CONTROLLERS_LEASE, &identity);
    let fence = tokio::select! {
        fence = lease.acquire() => fence,
        () = done_by_another(plane) => return Ok(None),
    };
    let fenced = plane.fenced(fence.clone());
    let outcome = tokio::select! {
        outcome = finish(&fenced, settings) => outcome,
        () = lease.hold(&fence) => Err(anyhow::anyhow!("the lease was lost")),
    };
    lease.release().await?;
    outcome.map(|()| None)
}

async fn refusal(plane: &Client) -> Result<Option<String>> {
    if let Some(sign) = presence::sign_of_life(plane).await? {
        let remedy = "Stop its controller manager, scheduler, webhook and aggregated servers, and start this again";
        return Ok(Some(format!("Karmada is still running: {sign}. {remedy}")));
    }
    let saved = record::saved(plane, &CLUSTER).await?;
    let joined = owners::joined(plane).await?;
    if let Some(new) = joined.iter().find(|name| saved.iter().all(|cluster| cluster.name() != *name)) {
        let remedy = "Start Karmada, and run `flotilla migrate prepare` again";
        return Ok(Some(format!("the cluster {new} has an execution namespace, but was not saved. {remedy}")));
    }
    let definitions = record::saved(plane, &CUSTOM_RESOURCE_DEFINITION).await?;
    Ok(findings::of_server(&plane.version().await?, &definitions).into_iter().next().map(|finding| finding.message))
}

async fn done_by_another(plane: &Client) {
    let mut pauses = 0;
    while !presence::standing(plane).await.is_ok_and(|it| it == Standing::Migrating(Phase::Done)) {
        BACKOFF.sleep(&mut pauses).await;
    }
}

async fn finish(plane: &Client, settings: &Settings) -> Result<()> {
    let record = record::read(plane).await?.context("the record of the migration has gone")?;
    if record.phase == Phase::Done {
        return Ok(());
    }
    info!("taking the control plane over from Karmada");
    record::enter(plane, Phase::TakingOver).await?;
    registrations::open_records(plane).await?;
    owners::untie(plane).await?;
    registrations::define_ours(plane).await?;

    let (joined, mut saved) = (owners::joined(plane).await?, record::saved(plane, &CLUSTER).await?);
    saved.retain(|cluster| joined.iter().any(|name| name == cluster.name()) && !cluster.is_terminating());
    let clusters = aggregated::copy(plane, &CLUSTER, &saved, |held| held.is_terminating()).await?;
    // One that is newer than the record was made since, in a store that we share with Karmada.
    let is_new = |held: &_| flotilla_plan::inherit::last_written(held) > Some(record.prepared);
    aggregated::copy(plane, &RESOURCE_REGISTRY, &record::saved(plane, &RESOURCE_REGISTRY).await?, is_new).await?;
    registrations::withdraw_karmadas_apis(plane).await?;
    for cluster in &clusters {
        agents::keep_rights(plane, cluster).await?;
    }
    owners::tie(plane, &clusters).await?;

    let roles = plane.api(&CLUSTER_ROLE, "").list(&Selection::all()).await?;
    let grants = plane.api(&CLUSTER_ROLE_BINDING, "").list(&Selection::all()).await?;
    edit_all(plane, &WORK, |work| records::take_work(work, |cluster| Grantees::of(cluster, &roles, &grants))).await?;
    for kind in [&BINDING, &CLUSTER_BINDING, &MULTI_CLUSTER_SERVICE] {
        edit_all(plane, kind, records::drop_karmadas_finalizers).await?;
    }
    let estate = Estate::read(plane, &CLUSTER, settings.clone()).await?;
    marks::store(plane, &estate, &marks::takeover(plane, record.prepared).await?).await?;

    registrations::delete_webhooks(plane).await?;
    record::enter(plane, Phase::Done).await?;
    info!(clusters = clusters.len(), objects = estate.world().bindings.len(), "took the control plane over");
    Ok(())
}
