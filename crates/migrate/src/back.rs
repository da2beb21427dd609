//! Gives a control plane back to Karmada, once Flotilla has stopped.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use flotilla_api::{
    keys::{annotation, namespace},
    resources::{
        self, BINDING, CLUSTER, CLUSTER_BINDING, CLUSTER_ROLLOUT_POLICY, RESOURCE_REGISTRY, ROLLOUT_POLICY, WORK,
    },
};
use flotilla_insight::load::Estate;
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_plan::{claim::inert, settings};
use flotilla_runtime::{
    Client, Deletion, Selection,
    builtin::{API_SERVICE, CONFIG_MAP},
    wait,
};
use serde_json::Value;

use crate::{
    Finding, agents, aggregated, edit, edit_all, findings, list, owners,
    presence::{self, Standing},
    record::{self, Phase},
    records::{self, Return},
    registrations,
};

/// What a template bears for our controllers alone, and Karmada would send on.
const TEMPLATE_MARKS: [&str; 5] = [
    annotation::SYNC,
    annotation::SALT,
    annotation::INHERITED,
    annotation::AWAITING_CHANGE,
    annotation::MEMBER_REPLICAS,
];

/// What Karmada would change on members. None once the return has begun.
pub async fn obstacles(plane: &Client) -> Result<Vec<Finding>> {
    let Some(record) = record::read(plane).await?.filter(|record| record.phase == Phase::Done) else {
        return Ok(Vec::new());
    };
    let mut rollouts = list(plane, &ROLLOUT_POLICY, "", Selection::all()).await?;
    rollouts.extend(list(plane, &CLUSTER_ROLLOUT_POLICY, "", Selection::all()).await?);
    Ok(findings::of_return(estate(plane).await?.world(), &rollouts, record.prepared))
}

/// Does all that needs no server of Karmada's. After this its aggregated servers can start.
pub async fn begin(plane: &Client) -> Result<()> {
    match phase(plane).await? {
        None | Some(Phase::Returned) => return Ok(()),
        // Nothing but the record has been written.
        Some(Phase::Prepared) => return record::remove(plane).await,
        Some(Phase::TakingOver) => bail!("a takeover is under way; let `flotilla serve` finish it, and then go back"),
        Some(Phase::Done) if let Some(sign) = presence::sign_of_life(plane).await? => {
            bail!("Flotilla is still running: {sign}; stop every `flotilla serve`, and run this again")
        }
        Some(Phase::Done | Phase::Returning) => record::enter(plane, Phase::Returning).await?,
    }
    registrations::open_records(plane).await?;
    return_templates(plane).await?;
    for work in list(plane, &WORK, "", Selection::all()).await? {
        let (fate, api) = (records::fate(&work), plane.api(&WORK, work.namespace()));
        if fate == Return::Abandoned {
            edit(plane, &WORK, work.clone(), records::abandon).await?;
        }
        if fate != Return::Stays {
            api.delete(work.name(), Deletion::of(work.uid())).await?;
        }
    }
    owners::untie(plane).await?;
    registrations::return_apis(plane).await
}

/// Waits as long as `patience` for Karmada's aggregated servers, if their objects have changed since the takeover.
pub async fn finish(plane: &Client, patience: Duration) -> Result<()> {
    match phase(plane).await? {
        None => return Ok(()),
        Some(Phase::Returning) => {
            return_objects(plane, &RESOURCE_REGISTRY, "karmada-search", patience).await?;
            let clusters = return_objects(plane, &CLUSTER, "karmada-aggregated-apiserver", patience).await?;
            owners::tie(plane, &clusters).await?;
            for cluster in &clusters {
                agents::return_rights(plane, cluster.name()).await?;
            }
            edit_all(plane, &WORK, records::stamp).await?;
            for kind in [&WORK, &BINDING, &CLUSTER_BINDING] {
                edit_all(plane, kind, records::unmark).await?;
            }
            record::enter(plane, Phase::Returned).await?;
        }
        Some(_) => {}
    }
    registrations::return_definitions(plane).await?;
    registrations::return_webhooks(plane).await?;
    plane.api(&CONFIG_MAP, namespace::SYSTEM).delete_if(settings::NAME, |_| true).await?;
    record::remove(plane).await
}

/// `None` if the control plane is Karmada's.
async fn phase(plane: &Client) -> Result<Option<Phase>> {
    match presence::standing(plane).await? {
        Standing::Migrating(phase) => Ok(Some(phase)),
        Standing::Karmadas => Ok(None),
        Standing::Empty | Standing::Flotillas => {
            bail!("{} was not taken over from Karmada, so there is nothing to go back to", plane.server())
        }
    }
}

async fn estate(plane: &Client) -> Result<Estate> {
    Estate::read(plane, &CLUSTER, settings::Settings::default()).await
}

async fn return_templates(plane: &Client) -> Result<()> {
    let estate = estate(plane).await?;
    let restore = |template: &mut Value| {
        *template = inert::as_written(template).into_owned();
        TEMPLATE_MARKS.into_iter().for_each(|key| template.remove_annotation(key));
    };
    let templates = estate.world().templates.values().filter_map(|views| views.first());
    let templates = templates.filter_map(|template| Some((estate.resource(template)?, Value::clone(template))));
    crate::each(templates.map(|(kind, template)| edit(plane, kind, template, restore))).await
}

/// Gives what Karmada's server then holds.
async fn return_objects(plane: &Client, kind: &ApiResource, server: &str, patience: Duration) -> Result<Vec<Value>> {
    let (saved, current) = (record::saved(plane, kind).await?, list(plane, kind, "", Selection::all()).await?);
    let karmadas = resources::published(kind);
    let is_served = record::saved(plane, &API_SERVICE).await?.iter().any(|api| api["spec"]["group"] == *kind.group);
    if !is_served {
        return list(plane, &karmadas, "", Selection::all()).await;
    }
    if aggregated::is_current(&saved, &current) {
        return Ok(saved);
    }
    let copied = wait::until(server, patience, || aggregated::copy(plane, &karmadas, &current, |_| false)).await;
    copied.with_context(|| {
        format!("{} have changed since the takeover; start {server} alone, and run this again", kind.plural)
    })
}
