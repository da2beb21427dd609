//! The end of a deleted Cluster's credential. An event tells what became of it, since the Cluster is about to go.

use std::time::Duration;

use anyhow::{Context as _, Result};
use flotilla_api::{
    accounts::{self, Accounts, Mark, NOT_OURS, REVOCATION_SECONDS, REVOKED, STILL_VALID},
    agent,
    cluster::{Cluster, SyncMode},
    keys::{self, condition, finalizer},
    pause::{TALLY_NAMESPACE, tally_name},
    resources,
};
use flotilla_object::{ApiResource, Condition, Conditions, ObjectExt, OwnerReference};
use flotilla_plan::cluster::revocation::{self, Fate, Step};
use flotilla_runtime::{
    ApiError, Client, Deletion, Event, Priority,
    builtin::{CLUSTER_ROLE, CLUSTER_ROLE_BINDING, CONFIG_MAP, EVENT, SECRET, SERVICE_ACCOUNT},
    clock,
};
use serde_json::{Value, json};

use super::{Context, store_status};

/// In the order that [`revocation::steps`] asks for.
static KINDS: [&ApiResource; 4] = [&CLUSTER_ROLE_BINDING, &CLUSTER_ROLE, &SERVICE_ACCOUNT, &SECRET];
/// For each request. A member that hangs holds one of the workers that all Clusters share.
const DEADLINE: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_secs(1);

/// Whether the matter is settled, one way or the other. If not, the Cluster is queued again.
pub async fn settle(cx: &Context, cluster: &Cluster) -> Result<bool> {
    let (Cluster { metadata, spec, status }, (namespace, report)) = (cluster, accounts::revocation_event(cluster));
    let (name, events) = (&metadata.name, cx.client.api(&EVENT, namespace));
    // Another try would be refused, and take that for a failure.
    if !metadata.has_finalizer(finalizer::CLUSTER) || events.get::<Value>(&report).await?.is_some() {
        return Ok(true);
    }
    let may_wait = status.conditions.of_type(condition::READY).is_some_and(|ready| ready.is_true())
        && metadata.deletion_timestamp.is_some_and(|since| clock::now().seconds_since(since) < REVOCATION_SECONDS);
    let mut references = spec.secret_ref.iter().chain(&spec.impersonator_secret_ref);
    let outcome = if references.any(|secret| agent::secrets(name).contains(&secret.name)) {
        Err(format!(
            "The tokens that its agent reported stay valid, since the agent has not revoked them. \
             To revoke them, run `flotilla unregister {name} --cluster-kubeconfig FILE`."
        ))
    } else if let Some(secret) = &spec.secret_ref {
        let revoked = revoke(cx, &cx.plane_id, cluster, &secret.namespace, may_wait).await;
        revoked.map_err(|error| still_valid(cluster, &secret.namespace, &error))
    } else if spec.sync_mode == SyncMode::Pull && Accounts::of(cluster).suffix.is_some() {
        Ok(Event::normal(REVOKED, "Its agent has revoked the tokens that it reported."))
    } else {
        return Ok(true);
    };
    if outcome.is_err() && may_wait {
        cx.queue.add_after(name.clone(), Priority::Fresh, PAUSE);
        let mut waiting = cluster.clone();
        let why = Condition::new(condition::REMOVABLE, false, "RevokingCredential", "Its credential is being revoked");
        waiting.status.conditions.set(why, clock::now());
        if waiting.status != *status {
            store_status(cx, &waiting).await?;
        }
        return Ok(false);
    }
    let event = outcome.unwrap_or_else(|message| Event::warning(STILL_VALID, message));
    match event.warning {
        true => tracing::warn!(cluster = name, "{}", event.message),
        false => tracing::info!(cluster = name, "{}", event.message),
    }
    let api_version = resources::published(&resources::CLUSTER).api_version();
    let mut event =
        cx.events.compose(&json!({"apiVersion": api_version, "kind": "Cluster", "metadata": metadata}), &event);
    event.set_at(&["metadata", "name"], report);
    // Stored before the Cluster goes, which is when `unjoin` reads it.
    if let Err(error) = events.create::<Value>(&event).await {
        tracing::warn!(cluster = name, %error, "cannot record what became of the credential");
    }
    Ok(true)
}

/// With `may_wait` it stops at a failure, so as to keep the rights for another try. Without, it revokes what it can.
async fn revoke(cx: &Context, plane_id: &str, cluster: &Cluster, namespace: &str, may_wait: bool) -> Result<Event> {
    let (name, used) = (&cluster.metadata.name, Accounts::of(cluster));
    let client = cx.connections.last_visit(cluster).await?.with_deadline(DEADLINE);
    let member = Member { client, namespace, mark: Mark::new(plane_id, name) };
    // It is no credential, so one that stays is not worth a failure.
    let _ = member.client.api(&CONFIG_MAP, TALLY_NAMESPACE).delete_if(&tally_name(plane_id), |_| true).await;
    // A join that was cut short may have left both pairs. The one in use goes last.
    let mut pairs = [Accounts::shared(name), Accounts::own(plane_id, name)];
    pairs.sort_by_key(|pair| *pair == used);

    let (mut fates, mut failure) = (Vec::new(), None);
    for pair in &pairs {
        for (account, role) in [(&pair.impersonator, None), (&pair.controller, Some(pair.role()))] {
            let removal = async {
                if role.is_none() && (pair.suffix.is_some() || *pair == used) {
                    member.remove_grant(account).await?;
                }
                member.remove_account(account, role.as_deref()).await
            };
            match removal.await {
                Ok(fate) => fates.push((account.as_str(), fate)),
                Err(error) if may_wait || error.code().is_none() => return Err(error.into()),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
    }
    failure.map_or_else(|| Ok(verdict(&fates)), |error| Err(error).context("the member refuses"))
}

fn verdict(fates: &[(&str, Fate)]) -> Event {
    let named = |fate| Vec::from_iter(fates.iter().filter(|it| it.1 == fate).map(|it| it.0)).join(" and ");
    match (&*named(Fate::Revoked), &*named(Fate::Shared)) {
        ("", "") => Event::normal(NOT_OURS, "Its credential stays valid: `flotilla join` did not create it."),
        (revoked, "") => {
            Event::normal(REVOKED, format!("Its credential is revoked: the member no longer has {revoked}."))
        }
        (_, shared) => Event::warning(
            STILL_VALID,
            format!(
                "The credential of {shared} stays valid, since another control plane uses it too. To revoke it, run \
                 `flotilla join` again for that control plane, which gives it accounts of its own."
            ),
        ),
    }
}

fn still_valid(cluster: &Cluster, namespace: &str, error: &anyhow::Error) -> String {
    let flag =
        if namespace == keys::namespace::CLUSTER { String::new() } else { format!(" --cluster-namespace {namespace}") };
    let Accounts { controller, impersonator, .. } = Accounts::of(cluster);
    // The cause comes last, since an event's message is cut short.
    format!(
        "Its credential stays valid. If `flotilla join` created it, revoke it with `flotilla unjoin {} \
         --cluster-kubeconfig FILE{flag}`, or on the member with `kubectl --namespace {namespace} delete \
         serviceaccount {controller} {impersonator}`. The control plane could not: {error:#}",
        cluster.metadata.name
    )
}

struct Member<'a> {
    client: Client,
    namespace: &'a str,
    mark: Mark,
}

impl Member<'_> {
    async fn remove_grant(&self, name: &str) -> Result<(), ApiError> {
        for kind in [&CLUSTER_ROLE_BINDING, &CLUSTER_ROLE] {
            self.client.api(kind, "").delete_if(name, |live| accounts::is_grant_for(live, &self.mark.cluster)).await?;
        }
        Ok(())
    }

    async fn remove_account(&self, account: &str, role: Option<&str>) -> Result<Fate, ApiError> {
        let mut objects = Vec::new();
        for kind in KINDS {
            if let Some(name) = if kind.namespaced { Some(account) } else { role } {
                objects.extend(self.client.api(kind, self.namespace).get::<Value>(name).await?);
            }
        }
        let (steps, fate) = revocation::steps(&self.mark, &objects);
        for step in steps {
            let (Step::Unmark(object) | Step::Tie { object, .. } | Step::Delete(object)) = step;
            let Some(kind) = KINDS.iter().find(|kind| kind.kind == object.kind()) else { continue };
            let api = self.client.api(kind, self.namespace);
            let metadata = match step {
                // Conditional, or two control planes that leave at once would each leave it to the other.
                Step::Unmark(_) => {
                    json!({"resourceVersion": object.resource_version(), "annotations": {&self.mark.key: null}})
                }
                Step::Tie { owner, .. } => {
                    let owner = OwnerReference {
                        controller: None,
                        block_owner_deletion: None,
                        ..OwnerReference::controller(owner)
                    };
                    json!({"uid": object.uid(), "ownerReferences": [owner]})
                }
                Step::Delete(_) => {
                    api.delete(object.name(), Deletion::of(object.uid())).await?;
                    continue;
                }
            };
            api.merge_patch::<Value>(object.name(), &json!({"metadata": metadata})).await?;
        }
        Ok(fate)
    }
}
