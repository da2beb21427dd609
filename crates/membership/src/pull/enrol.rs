//! What an agent does once at its start: it describes its cluster, and hands over the credentials it was asked to.

use std::time::Duration;

use anyhow::{Context, Result};
use flotilla_api::agent::SILENCE;
use flotilla_api::cluster::{Cluster, SyncMode};
use flotilla_api::resources::CLUSTER;
use flotilla_runtime::builtin::LEASE;
use flotilla_runtime::{Client, Selection};
use serde_json::{Value, json};

use super::reported;
use crate::join::without_nulls;
use crate::{DEFAULT_NAMESPACE, Member, check_names, objects};

/// Which of the member's credentials the control plane gets.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Report {
    /// A token with every right.
    pub credentials: bool,
    /// A token that can only act for other users.
    pub impersonator: bool,
}

/// What an agent says of its cluster. A field that is `None` keeps its value.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub name: String,
    pub api_endpoint: Option<String>,
    pub proxy_url: Option<String>,
    pub provider: Option<String>,
    pub region: Option<String>,
    pub zones: Option<Vec<String>>,
    pub report: Report,
    /// The agent's namespace on the member, which sets the reported accounts apart from another agent's.
    pub home: String,
    /// How long the control plane waits for a sign of life.
    pub silence: Duration,
}

pub enum Enrolment {
    /// With the cluster's id.
    Done(String),
    /// Trying again would not help.
    Refused(String),
}

/// An error may pass, and is worth another try.
pub async fn enrol(plane: &Client, member: &Member, profile: &Profile) -> Result<Enrolment> {
    let (api, name) = (plane.api(&CLUSTER, ""), &profile.name);
    if let Err(error) = check_names(name, DEFAULT_NAMESPACE).and_then(|()| objects::check_unreserved(name)) {
        return Ok(Enrolment::Refused(error.to_string()));
    }
    let id = member.supported_id().await.context("cannot use the member")?;
    let found =
        api.get::<Cluster>(name).await.with_context(|| format!("cannot read the Cluster {name}; is it registered?"))?;
    let cluster = match found {
        Some(cluster) => cluster,
        // Only a credential with more than an agent's rights gets here.
        None => {
            let all: Vec<Cluster> = api.list(&Selection::all()).await?;
            if let Some(twin) = all.iter().find(|cluster| cluster.spec.id == id) {
                return Ok(Enrolment::Refused(format!("this cluster is a member already, as {}", twin.metadata.name)));
            }
            api.create(&json!({"metadata": {"name": name}, "spec": {"syncMode": SyncMode::Pull, "id": id}})).await?
        }
    };
    if !["", &id].contains(&&*cluster.spec.id) {
        return Ok(Enrolment::Refused(format!("the name {name} is taken by another cluster")));
    } else if cluster.spec.sync_mode != SyncMode::Pull {
        return Ok(Enrolment::Refused(format!(
            "{name} is joined in push mode; set its spec.syncMode to Pull, or unjoin it"
        )));
    } else if cluster.metadata.is_terminating() {
        return Ok(Enrolment::Done(id));
    }

    let limit = json!({"metadata": {"annotations": {SILENCE: profile.silence.as_secs().to_string()}}});
    let noted = plane.api(&LEASE, DEFAULT_NAMESPACE).merge_patch::<Value>(name, &limit).await;
    noted.context("the control plane has not made the agent's Lease yet")?;
    let first_address = cluster.spec.api_endpoint.is_empty().then(|| member.url());
    let spec = without_nulls(json!({
        "id": id,
        "apiEndpoint": profile.api_endpoint.clone().or(first_address),
        "proxyURL": profile.proxy_url,
        "insecureSkipTLSVerification": member.config.accept_invalid_certs.then_some(true),
        "provider": profile.provider,
        "region": profile.region,
        "zones": profile.zones,
    }));
    let mut patch = json!({"metadata": {"uid": cluster.metadata.uid}, "spec": spec});
    reported::hand_over(plane, member, profile, &cluster, &mut patch).await?;
    match api.merge_patch::<Value>(name, &patch).await {
        Err(error) if matches!(error.code(), Some(400 | 403 | 422)) => {
            Ok(Enrolment::Refused(format!("the control plane refuses what the agent says of {name}: {error}")))
        }
        other => Ok(other.map(|_| Enrolment::Done(id))?),
    }
}
