//! Reconciles a namespace's FederatedResourceQuotas: the Works of their assignments, and their status.

use anyhow::{Context as _, Result};
use flotilla_api::{
    names::{self, Identity},
    quota::{FederatedResourceQuota, StaticClusterAssignment},
    resources,
    work::Work,
};
use flotilla_object::ResourceList;
use flotilla_plan::{apply::removal::Cause, place::quota, reason::Problem, report::verdict, typed};
use flotilla_runtime::{Event, Key, Stored};
use serde_json::{Value, json};

use super::Context;
use crate::cache::WorkIndex;

pub struct CachedQuota(pub FederatedResourceQuota);

impl Stored for CachedQuota {
    /// Its namespace.
    type Index = String;

    fn decode(object: Value) -> Result<Self> {
        Ok(Self(typed(&object)?))
    }

    fn indexes(&self) -> Vec<String> {
        vec![self.0.metadata.namespace.clone()]
    }
}

pub async fn reconcile(cx: &Context, namespace: &str) -> Result<()> {
    let works = cx.works.find(&WorkIndex::Quotas(namespace.into()));
    let mut works: Vec<Work> = works.iter().map(|cached| cached.parse()).collect::<Result<_>>()?;
    let quotas = cx.ledger.quotas.find(&namespace.to_owned());
    let placed = if quotas.is_empty() { ResourceList::new() } else { super::usage(&cx.bindings, namespace, None) };

    // One that fails holds back no other.
    let mut result = Ok(());
    for CachedQuota(quota) in quotas.iter().map(|cached| &**cached) {
        let is_own = |work: &mut Work| quota::owner(&work.metadata) == Some((namespace, &quota.metadata.name));
        let own: Vec<Work> = works.extract_if(.., is_own).collect();
        result = result.and(assign(cx, quota, &own).await).and(report(cx, quota, &own, &placed).await);
    }
    for stray in works.iter().filter(|work| !cx.writer.is_leaving(work)) {
        let name = quota::owner(&stray.metadata).unwrap_or_default().1;
        // A cache that lacks the quota is not proof enough to delete by.
        if cx.client.api(&resources::QUOTA, namespace).get_served::<Value>(name).await?.is_none() {
            cx.events.forget(&identity(namespace, name));
            cx.writer.withdraw(stray, Cause::Unneeded).await?;
        }
    }
    result
}

async fn assign(cx: &Context, quota: &FederatedResourceQuota, works: &[Work]) -> Result<()> {
    let shares = &quota.spec.static_assignments;
    let (mut result, mut problems) = (Ok(()), Vec::new());
    let fence = cx.tenants.require(&quota.metadata.namespace)?;
    let barring = |name: &str| fence.bars(&cx.clusters.get(&Key::new("", name))?.0);
    for share in shares {
        let cluster = share.cluster_name.as_str();
        let existing = works.iter().find(|work| names::cluster_of(&work.metadata.namespace) == Some(cluster));
        if !is_joined(cx, cluster) {
            problems.push(format!("{cluster}: no such cluster is joined"));
        } else if let Some(tenant) = barring(cluster) {
            problems.push(format!("{cluster}: {}", Problem::Barred(tenant.into())));
        } else if let Err(error) = store_share(cx, quota, share, existing).await {
            result = Err(error);
        } else if let Some((false, why)) = existing.and_then(verdict::attempt) {
            problems.push(format!("{cluster}: {why}"));
        }
    }
    let is_assigned = |work: &Work| {
        let cluster = names::cluster_of(&work.metadata.namespace).filter(|name| barring(name).is_none());
        shares.iter().any(|it| cluster == Some(&it.cluster_name))
    };
    for work in works.iter().filter(|work| !is_assigned(work) && !cx.writer.is_leaving(work)) {
        cx.writer.withdraw(work, Cause::Unneeded).await?;
    }

    let meta = &quota.metadata;
    let warning = if shares.is_empty() && !cx.ledger.enforces_quota {
        let remedy = "add staticAssignments, or turn on the feature gate FederatedQuotaEnforcement";
        Event::warning("NotEnforced", format!("It limits nothing; {remedy}"))
    } else {
        Event::warning("SyncWorkFailed", problems.join("; "))
    };
    if cx.events.is_news(&identity(&meta.namespace, &meta.name), &warning) && !warning.message.is_empty() {
        let kind = &resources::QUOTA;
        cx.events.record(&json!({"apiVersion": kind.api_version(), "kind": kind.kind, "metadata": meta}), &warning);
    }
    result
}

async fn store_share(
    cx: &Context,
    quota: &FederatedResourceQuota,
    share: &StaticClusterAssignment,
    existing: Option<&Work>,
) -> Result<()> {
    // The next Work is made when this one has gone.
    if let Some(deleted) = existing.filter(|work| work.metadata.is_terminating()) {
        return cx.writer.abandon(deleted).await;
    }
    let namespace = names::execution_namespace(&share.cluster_name);
    let copy = Identity::new("v1", "ResourceQuota", &quota.metadata.namespace, &quota.metadata.name);
    let is_free = |name: &String| cx.works.get(&Key::new(&namespace, name)).is_none();
    let name = Some(names::work(&copy)).filter(is_free).unwrap_or_else(|| names::unique_work(&copy));
    let work = quota::work(quota, share, existing, &name, &uuid::Uuid::new_v4().to_string());
    if Some(&work) != existing {
        cx.writer.store(&work).await.context("cannot store a Work")?;
        cx.events.step_on(
            &resources::QUOTA,
            &quota.metadata,
            "SyncWorkSucceed",
            format!("{} has its share", share.cluster_name),
        );
    }
    Ok(())
}

async fn report(cx: &Context, quota: &FederatedResourceQuota, works: &[Work], placed: &ResourceList) -> Result<()> {
    let status = quota::status(quota, works, placed, cx.ledger.enforces_quota);
    if status != quota.status {
        let api = cx.client.api(&resources::QUOTA, &quota.metadata.namespace);
        let answer = api.replace_status(&FederatedResourceQuota { status, ..quota.clone() }).await;
        cx.ledger.quotas.record(answer.context("cannot write its status")?);
        for reason in ["AggregateStatusSucceed", "CollectOverallStatusSucceed"] {
            cx.events.step_on(&resources::QUOTA, &quota.metadata, reason, "Its use is counted");
        }
    }
    Ok(())
}

fn is_joined(cx: &Context, cluster: &str) -> bool {
    cx.clusters.get(&Key::new("", cluster)).is_some_and(|cached| !cached.0.metadata.is_terminating())
}

fn identity(namespace: &str, name: &str) -> Identity {
    Identity::new(&resources::QUOTA.api_version(), &resources::QUOTA.kind, namespace, name)
}
