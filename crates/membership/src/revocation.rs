//! An unjoined cluster's accounts: the control plane revokes them, and the member's kubeconfig clears the rest.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flotilla_api::accounts::{self, Accounts, Mark, REVOCATION_SECONDS, STILL_VALID};
use flotilla_api::cluster::Cluster;
use flotilla_api::keys::annotation;
use flotilla_api::names::Identity;
use flotilla_api::resources::CLUSTER;
use flotilla_object::ObjectExt;
use flotilla_runtime::builtin::EVENT;
use flotilla_runtime::{Client, wait};
use serde_json::{Value, json};

use super::leftovers::Sweep;
use super::objects::{self, Object};
use super::{Left, Place, Unjoin, Unjoined};

/// What a join, or an agent that reports its tokens, may have made on a member.
pub(super) struct Holdings {
    pub mark: Mark,
    pub namespace: String,
    /// The pair that the Cluster uses, or would use.
    pub used: Accounts,
    /// An earlier pair, or one that a join which was cut short has left.
    other: Accounts,
}

impl Holdings {
    pub fn new(mark: Mark, own: Accounts, namespace: &str, cluster: Option<&Cluster>) -> Self {
        let used = cluster.map_or_else(|| own.clone(), Accounts::of);
        let other = if used == own { Accounts::shared(&mark.cluster) } else { own };
        Self { mark, namespace: namespace.into(), used, other }
    }

    /// Those that exist, and are about to go. Asked first, since the Cluster's removal takes them unannounced.
    pub async fn doomed(&self, member: &Client) -> Vec<Identity> {
        let mut sweep = Sweep::new(member, Place::Member, &self.mark, true);
        // It only adds to the report, and the removal itself meets the same failure.
        let _ = self.remove(&mut sweep).await;
        sweep.removed
    }

    pub async fn remove(&self, sweep: &mut Sweep<'_>) -> Result<()> {
        for object in self.objects(&self.other) {
            sweep.remove_if_marked(&object).await?;
        }
        for object in self.objects(&self.used) {
            sweep.remove(&object).await?;
        }
        Ok(())
    }

    /// The names that the impersonator's role and binding may have.
    pub fn grants(&self) -> impl Iterator<Item = String> {
        let other = Some(&self.other).filter(|other| other.suffix.is_some());
        [&self.used].into_iter().chain(other).map(|accounts| accounts.impersonator.clone())
    }

    /// In the order of removal: the rights first.
    fn objects(&self, accounts: &Accounts) -> Vec<Object> {
        objects::on_member(accounts, &self.namespace).into_iter().rev().collect()
    }
}

/// The event in which the control plane has said what became of the credential.
pub(super) async fn outcome(plane: &Client, cluster: &Cluster) -> Option<Value> {
    let (namespace, name) = accounts::revocation_event(cluster);
    plane.api(&EVENT, namespace).get(&name).await.ok().flatten()
}

/// Lets the control plane stop deleting workloads and revoke, which it cannot do once the Cluster is forced out.
pub(super) async fn last_chance(plane: &Client, cluster: &Cluster) -> Result<()> {
    let patch = json!({"metadata": {"uid": cluster.metadata.uid, "annotations": {annotation::DELETE_WORKLOADS: null}}});
    let api = plane.api(&CLUSTER, "");
    api.merge_patch::<Value>(&cluster.metadata.name, &patch).await?;
    let settled = || async {
        let is_gone = api.get::<Value>(&cluster.metadata.name).await?.is_none();
        ensure!(is_gone || outcome(plane, cluster).await.is_some(), "it has not");
        Ok(())
    };
    let limit = Duration::from_secs(REVOCATION_SECONDS.unsigned_abs() + 5);
    wait::until("the control plane to revoke the credential", limit, settled).await
}

impl Unjoined {
    /// Removes with the member's kubeconfig what the control plane has left. Whether anything bore our mark.
    pub(super) async fn clear_member(
        &mut self,
        client: &Client,
        holdings: &Holdings,
        doomed: Vec<Identity>,
        request: &Unjoin,
    ) -> Result<bool> {
        let mut sweep = Sweep::new(client, Place::Member, &holdings.mark, request.dry_run).expecting(doomed);
        let cleared = async {
            holdings.remove(&mut sweep).await?;
            sweep.remove(&objects::namespace(&holdings.namespace)).await
        };
        let cleared = cleared.await;
        let met_mark = sweep.met_mark;
        self.add(Place::Member, sweep);
        self.revoke_impersonation(client, holdings, request).await;
        match cleared {
            Err(error) if request.force => self.leave_accounts(holdings, &format!("{error:#}"), request),
            other => other.context("the Cluster is gone, but the member is not yet cleared; run unjoin again")?,
        }
        let tokens = self.left.iter().filter(|left| left.place == Place::Member && left.object.kind == "Secret");
        let tokens = tokens.filter(|left| left.object.namespace == holdings.namespace);
        let names = Vec::from_iter(tokens.map(|left| left.object.name.as_str())).join(" and ");
        if self.credential.is_none() && !names.is_empty() {
            self.credential = Some(format!(
                "The credential of {names} stays valid, for the reason below. Once nothing else uses it, revoke it by \
                 deleting those objects; `flotilla join`, run again, gives another control plane accounts of its own."
            ));
        }
        Ok(met_mark)
    }

    /// Says what the control plane did about the credential, when the member cannot be asked for the reason `why`.
    pub(super) fn hear_of_credential(
        &mut self,
        event: Option<Value>,
        holdings: &Holdings,
        why: &str,
        request: &Unjoin,
    ) {
        let object = objects::namespace(&holdings.namespace).identity();
        self.left.push(Left { place: Place::Member, why: why.into(), object });
        if request.dry_run {
            self.credential = Some("The control plane would revoke its credential, if it reaches the member.".into());
            return;
        }
        if event.as_ref().is_none_or(|event| event["reason"] == STILL_VALID) {
            self.leave_accounts(holdings, why, request);
        }
        if let Some(event) = event {
            self.credential = Some(event.str_at(&["message"]).into());
        }
    }

    fn leave_accounts(&mut self, holdings: &Holdings, why: &str, Unjoin { name, .. }: &Unjoin) {
        let objects = holdings.objects(&holdings.used).into_iter().map(|object| object.identity());
        let left = objects.filter(|object| !self.removed.contains(&(Place::Member, object.clone())));
        self.left.extend(left.map(|object| Left { place: Place::Member, why: why.into(), object }));
        self.credential = Some(format!(
            "Its credential stays valid, as far as is known. To revoke it, run `flotilla unjoin {name} \
             --cluster-kubeconfig FILE --cluster-namespace {}` when the member can be reached.",
            holdings.namespace
        ));
    }
}
