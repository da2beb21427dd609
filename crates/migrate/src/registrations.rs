//! The CRDs, webhook configurations and APIServices: Karmada's are saved and exchanged for ours, and later put back.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flotilla_api::{
    crds,
    keys::{annotation, label, namespace},
    names::APIS_SERVICE,
    resources::{CLUSTER, RESOURCE_REGISTRY, TWIN},
};
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_plan::claim::inert::api_service::is_for_members;
use flotilla_runtime::{
    Client, Deletion, Selection,
    builtin::{
        API_SERVICE, CLUSTER_ROLE, CUSTOM_RESOURCE_DEFINITION as CRD, MUTATING_WEBHOOK_CONFIGURATION, SERVICE,
        VALIDATING_WEBHOOK_CONFIGURATION,
    },
    discovery,
    registration::Entry,
    wait,
};
use serde_json::Value;

use crate::{edit, ensure_exists, list, record};

/// Karmada's have the same names as ours.
static WEBHOOKS: [(&ApiResource, &str); 2] =
    [(&MUTATING_WEBHOOK_CONFIGURATION, "mutating-config"), (&VALIDATING_WEBHOOK_CONFIGURATION, "validating-config")];
/// The groups that a migration writes to while no webhook answers.
const WRITTEN: [&str; 4] = ["work.karmada.io", "cluster.karmada.io", "search.karmada.io", "networking.karmada.io"];
const PATIENCE: Duration = Duration::from_secs(60);

/// All that is needed to go back.
pub async fn karmadas(plane: &Client) -> Result<Vec<Value>> {
    let mut found = Vec::new();
    let names = Vec::from_iter(crds::all().iter().map(|crd| crd.name().to_owned()));
    for (kind, name) in names.iter().map(|name| (&CRD, name.as_str())).chain(WEBHOOKS) {
        let object = plane.api(kind, "").get(name).await.with_context(|| format!("cannot read {name}"))?;
        found.extend(object.map(|object| flotilla_runtime::stamp(kind, object)));
    }
    found.extend(list(plane, &API_SERVICE, "", Selection::all()).await?.into_iter().filter(leads_to_karmada));
    found.iter_mut().for_each(|object| drop(object.remove_at(&["metadata", "managedFields"])));
    Ok(found)
}

fn leads_to_karmada(api: &Value) -> bool {
    let (group, service) = (api.str_at(&["spec", "group"]), api.str_at(&["spec", "service", "name"]));
    let is_own = [&CLUSTER, &RESOURCE_REGISTRY].iter().any(|kind| kind.group == group);
    let is_adapter = group.ends_with("metrics.k8s.io") && service.ends_with("metrics-adapter");
    !service.is_empty() && (is_own || is_adapter) && !Entry::made(api)
}

/// Lets a migration's own writes through. Policies stay closed, so that none is stored without admission.
pub async fn open_records(plane: &Client) -> Result<()> {
    let is_in_the_way = |hook: &Value| {
        let groups = hook.list_at(&["rules"]).iter().flat_map(|rule| rule.list_at(&["apiGroups"]));
        groups.filter_map(Value::as_str).any(|group| WRITTEN.contains(&group))
    };
    for (kind, name) in WEBHOOKS {
        let Some(configuration) = plane.api(kind, "").get(name).await? else { continue };
        let open = |it: &mut Value| {
            it["webhooks"].as_array_mut().into_iter().for_each(|all| all.retain(|it| !is_in_the_way(it)))
        };
        edit(plane, kind, configuration, open).await?;
    }
    Ok(())
}

/// Replaces each CRD's spec whole, since applying ours would keep Karmada's conversion webhook.
pub async fn define_ours(plane: &Client) -> Result<()> {
    for crd in crds::all() {
        match plane.api(&CRD, "").get(crd.name()).await? {
            Some(live) => edit(plane, &CRD, live, |live| live["spec"] = crd["spec"].clone()).await?,
            None => ensure_exists(plane, &CRD, &crd).await?,
        }
    }
    wait::until("the API server to serve the new kinds", PATIENCE, async || {
        for kind in [&CLUSTER, &RESOURCE_REGISTRY] {
            plane.api(kind, "").list::<Value>(&Selection::all()).await?;
        }
        Ok(())
    })
    .await
}

/// One that leads nowhere would stall every namespace's deletion.
pub async fn withdraw_karmadas_apis(plane: &Client) -> Result<()> {
    for api in list(plane, &API_SERVICE, "", Selection::all()).await?.iter().filter(|it| leads_to_karmada(it)) {
        plane.api(&API_SERVICE, "").delete(api.name(), Deletion::of(api.uid())).await?;
    }
    // An edit of a CRD takes its group out of discovery for a moment.
    wait::until("the API server to list its kinds", PATIENCE, async || {
        let served = discovery::fetch(plane).await?;
        let is_served = |crd: &Value| {
            served.versions(crd.str_at(&["spec", "group"]), crd.str_at(&["spec", "names", "kind"])).next().is_some()
        };
        ensure!(crds::all().iter().all(is_served), "some are missing");
        Ok(())
    })
    .await
}

/// Applying a configuration would keep the webhooks of the one before.
pub async fn delete_webhooks(plane: &Client) -> Result<()> {
    for (kind, name) in WEBHOOKS {
        plane.api(kind, "").delete_if(name, |_| true).await?;
    }
    Ok(())
}

/// Leads the aggregated APIs to Karmada's servers again, and takes back the rights that `serve` has given.
pub async fn return_apis(plane: &Client) -> Result<()> {
    let (api, saved) = (plane.api(&API_SERVICE, ""), record::saved(plane, &API_SERVICE).await?);
    for ours in list(plane, &API_SERVICE, "", Selection::all()).await?.iter().filter(|it| Entry::made(it)) {
        if !is_for_members(ours) && saved.iter().all(|it| it.name() != ours.name()) {
            api.delete(ours.name(), Deletion::of(ours.uid())).await?;
        }
    }
    for saved in saved {
        put_back(plane, &API_SERVICE, &saved, "spec").await?;
    }
    plane.api(&SERVICE, namespace::SYSTEM).delete_if(APIS_SERVICE, Entry::made).await?;
    for role in list(plane, &CLUSTER_ROLE, "", Entry::selection()).await? {
        plane.api(&CLUSTER_ROLE, "").delete(role.name(), Deletion::of(role.uid())).await?;
    }
    Ok(())
}

pub async fn return_definitions(plane: &Client) -> Result<()> {
    let saved = record::saved(plane, &CRD).await?;
    for ours in crds::all() {
        let Some(live) = plane.api(&CRD, "").get::<Value>(ours.name()).await? else { continue };
        match saved.iter().find(|it| it.name() == ours.name()) {
            Some(saved) => put_back(plane, &CRD, saved, "spec").await?,
            None if ours.str_at(&["spec", "group"]) == "flotilla.io" => {
                plane.api(&CRD, "").delete(live.name(), Deletion::of(live.uid())).await?;
            }
            // Deleting it would delete its objects, and Karmada's servers may keep theirs under the very same keys.
            None => {
                let retire = |crd: &mut Value| {
                    crd["spec"]["versions"]
                        .as_array_mut()
                        .into_iter()
                        .for_each(|all| all.retain(|it| it["name"] != TWIN));
                    crd.remove_label(label::REGISTERED);
                    crd.remove_annotation(annotation::VERSION);
                };
                edit(plane, &CRD, live, retire).await?;
            }
        }
    }
    Ok(())
}

pub async fn return_webhooks(plane: &Client) -> Result<()> {
    for (kind, name) in WEBHOOKS {
        match record::saved(plane, kind).await?.first() {
            Some(saved) => put_back(plane, kind, saved, "webhooks").await?,
            None => drop(plane.api(kind, "").delete_if(name, Entry::made).await?),
        }
    }
    Ok(())
}

async fn put_back(plane: &Client, kind: &ApiResource, saved: &Value, content: &str) -> Result<()> {
    let Some(live) = plane.api(kind, "").get(saved.name()).await? else {
        return ensure_exists(plane, kind, saved).await;
    };
    let restore = |live: &mut Value| {
        for path in [&[content][..], &["metadata", "labels"], &["metadata", "annotations"]] {
            live.set_at(path, saved.at(path).cloned());
        }
    };
    edit(plane, kind, live, restore).await
}
