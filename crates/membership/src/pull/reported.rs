//! The accounts whose tokens an agent hands to the control plane. Only the agent can revoke them, so it does.

use std::time::Duration;

use anyhow::{Context, Result};
use flotilla_api::accounts::{Accounts, SUFFIX};
use flotilla_api::agent;
use flotilla_api::cluster::Cluster;
use flotilla_api::resources::CLUSTER;
use flotilla_object::ObjectExt;
use flotilla_runtime::builtin::SECRET;
use flotilla_runtime::{Change, Client, Selection, Store, wait, watch};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::Profile;
use crate::journal::Journal;
use crate::leftovers::Sweep;
use crate::objects::{self, Object};
use crate::{DEFAULT_NAMESPACE, Member, Place};

const REFERENCES: [&str; 2] = ["secretRef", "impersonatorSecretRef"];
/// Not for ever, since a later registration has accounts of the same names.
const REVOCATION_WAIT: Duration = Duration::from_secs(30);

/// Agents for several control planes stand side by side, each in its `home` namespace.
pub(super) fn accounts(cluster: &str, home: &str) -> Accounts {
    Accounts::own(&format!("pull/{home}"), cluster)
}

/// Uploads the tokens that are asked for and withdraws the others. Adds the changes to the Cluster to its `patch`.
pub(super) async fn hand_over(
    plane: &Client,
    member: &Member,
    Profile { name, report, home, .. }: &Profile,
    cluster: &Cluster,
    patch: &mut Value,
) -> Result<()> {
    let (own, used, spec) = (accounts(name, home), Accounts::of(cluster), &cluster.spec);
    let [new, old] = [&own, &used].map(|accounts| objects::accounts(accounts, DEFAULT_NAMESPACE));
    let wishes = [(report.credentials, &spec.secret_ref), (report.impersonator, &spec.impersonator_secret_ref)];
    for (index, ((wanted, present), secret)) in wishes.into_iter().zip(agent::secrets(name)).enumerate() {
        let ((account, objects), field) = (&new[index], REFERENCES[index]);
        let was_reported = present.as_ref().is_some_and(|held| held.name == secret);
        let mut data = Value::Null;
        if wanted {
            let mut journal = Journal::new(super::mark(name));
            for object in [objects::namespace(DEFAULT_NAMESPACE)].iter().chain(objects) {
                journal.ensure(&member.client, object).await.context("on the member")?;
            }
            let token = member.token(DEFAULT_NAMESPACE, account).await?;
            data = json!({"token": token["token"], "caBundle": member.authority(&token), "serverName": member.server_name()});
            patch["spec"][field] = json!({"namespace": DEFAULT_NAMESPACE, "name": secret});
        } else {
            remove(member, name, objects).await?;
            if was_reported {
                patch["spec"][field] = Value::Null;
            }
        }
        let stored = plane.api(&SECRET, DEFAULT_NAMESPACE).merge_patch::<Value>(&secret, &json!({"data": data})).await;
        stored.with_context(|| format!("cannot write the Secret {secret}"))?;
        if was_reported && used != own {
            remove(member, name, &old[index].1).await?;
        }
    }
    // The suffix also names the impersonator of a Secret that an administrator gave.
    let is_given = spec.impersonator_secret_ref.as_ref().is_some_and(|held| held.name != agent::secrets(name)[1]);
    if report.impersonator || (report.credentials && !is_given) {
        patch.set_at(&["metadata", "annotations", SUFFIX], own.suffix);
    } else if used == own {
        patch.set_at(&["metadata", "annotations", SUFFIX], Value::Null);
    }
    Ok(())
}

/// Waits until the Cluster is deleted, then revokes what was reported, and says so by clearing the references.
pub async fn revoke_on_leaving(plane: &Client, member: &Member, Profile { name, home, .. }: &Profile) -> Result<()> {
    let (api, (sender, mut leaving)) = (plane.api(&CLUSTER, ""), mpsc::channel(1));
    let store = Store::new(move |change: Change<Value>| {
        if let Some(cluster) = change.both().last().filter(|last| change.new.is_none() || last.is_terminating()) {
            let _ = sender.try_send(cluster.clone());
        }
    });
    let _watch = watch(api.clone(), Selection::named(name), store);
    let cluster = leaving.recv().await.context("the watch of the Cluster has ended")?;
    let objects = objects::on_member(&accounts(name, home), DEFAULT_NAMESPACE);
    wait::until("the member to delete the accounts", REVOCATION_WAIT, || remove(member, name, &objects)).await?;

    let references = REFERENCES.into_iter().zip(agent::secrets(name));
    let reported = references.filter(|(field, secret)| cluster["spec"][field]["name"] == *secret);
    let spec = Value::from_iter(reported.map(|(field, _)| (field, Value::Null)));
    match api.merge_patch::<Value>(name, &json!({"metadata": {"uid": cluster.uid()}, "spec": spec})).await {
        // The control plane did not wait.
        Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(()),
        other => other.map(drop).context("they are revoked, but the control plane has not heard of it"),
    }
}

async fn remove(member: &Member, cluster: &str, objects: &[Object]) -> Result<()> {
    let mark = super::mark(cluster);
    let mut sweep = Sweep::new(&member.client, Place::Member, &mark, false);
    for object in objects.iter().rev() {
        sweep.remove(object).await?;
    }
    Ok(())
}
