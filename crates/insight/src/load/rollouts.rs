//! Reads rollout policies, and what is stored for them.

use anyhow::{Context, Result, ensure};
use flotilla_api::{
    keys::namespace,
    names::Identity,
    resources::{CLUSTER_ROLLOUT_POLICY, ROLLOUT_POLICY},
    rollout::RolloutPolicy,
};
use flotilla_object::ApiResource;
use flotilla_plan::{
    claim::content,
    rollout::{
        History, Revision, Slot,
        record::{self, Record},
    },
};
use flotilla_runtime::{
    Client, Selection,
    builtin::{CONFIG_MAP, SECRET},
};
use futures::{StreamExt, stream};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::stored::{REQUESTS_AT_ONCE, Stored, list};
use crate::releases::Difference;

impl Stored {
    /// Reads the policies, and those of their records that have these labels.
    pub async fn read_rollouts(&mut self, labels: &str, with_secrets: bool) -> Result<()> {
        let unknown = |error: anyhow::Error| format!("{error:#}; so what rollouts give each cluster is not known");
        for kind in [&ROLLOUT_POLICY, &CLUSTER_ROLLOUT_POLICY] {
            if self.served.resolve(&kind.api_version(), &kind.kind).is_some() {
                match list(&self.client, kind, &self.namespace, Selection::all()).await {
                    Ok(policies) => self.put(policies)?,
                    Err(error) => drop(self.unknown.insert(unknown(error))),
                }
            }
        }
        let kinds = [Some(&CONFIG_MAP), with_secrets.then_some(&SECRET)];
        for kind in kinds.into_iter().flatten().filter(|_| !self.world.rollouts.is_empty()).collect::<Vec<_>>() {
            let records = list(&self.client, kind, namespace::SYSTEM, Selection::labels(labels)).await;
            let put = |it: &Value| Ok(self.world.put_record(&Record::read(it)?)?);
            if let Err(error) = records.and_then(|records| records.iter().try_for_each(put)) {
                self.unknown.insert(unknown(error));
            }
        }
        Ok(())
    }
}

/// The RolloutPolicy of this name in the namespace, or else the ClusterRolloutPolicy.
pub async fn rollout_policy(client: &Client, namespace: &str, name: &str) -> Result<RolloutPolicy> {
    let read = async |kind: &ApiResource| {
        let found = client.api(kind, namespace).get::<RolloutPolicy>(name).await;
        found.with_context(|| format!("cannot read the {} {name}", kind.kind))
    };
    if !namespace.is_empty()
        && let Some(policy) = read(&ROLLOUT_POLICY).await?
    {
        return Ok(policy);
    }
    let own = if namespace.is_empty() { String::new() } else { format!("RolloutPolicy {namespace}/{name}, and no ") };
    let missing = || format!("there is no {own}ClusterRolloutPolicy {name}; see `kubectl get rolloutpolicies -A`");
    read(&CLUSTER_ROLLOUT_POLICY).await.with_context(missing)?.with_context(missing)
}

pub async fn release_diff(client: &Client, policy: &RolloutPolicy, from: i64, to: i64) -> Result<Vec<Difference>> {
    let history: History = part(client, policy, &CONFIG_MAP, record::HISTORY).await?;
    let kept = Vec::from_iter(history.releases.keys().map(i64::to_string)).join(", ");
    for release in [from, to] {
        ensure!(history.releases.contains_key(&release), "release {release} is not kept; there are {kept}");
    }
    let revision = async |object: &Identity, slot: &Slot| {
        let kind = if content::is_secret_kind(object) { &SECRET } else { &CONFIG_MAP };
        Some(part::<Revision>(client, policy, kind, slot.revision()?).await.ok())
    };
    let compare = async |(id, old, new)| Difference::of(id, revision(id, old).await, revision(id, new).await);
    Ok(stream::iter(history.differences(from, to)).map(compare).buffered(REQUESTS_AT_ONCE).collect().await)
}

async fn part<T: DeserializeOwned>(
    client: &Client,
    policy: &RolloutPolicy,
    kind: &ApiResource,
    part: &str,
) -> Result<T> {
    let found = client.api(kind, namespace::SYSTEM).get::<Value>(&record::name(&policy.metadata.uid, part)).await;
    let found = found.with_context(|| format!("cannot read the releases, which are in {}", namespace::SYSTEM))?;
    Ok(Record::read(&found.with_context(|| format!("{} has no release yet", policy.title()))?)?.unpack()?)
}
