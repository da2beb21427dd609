//! Reading a cluster from the API server. Every read is a consistent one, so no cache can be stale.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_runtime::builtin::{CLAIM, CONFIG_MAP, NODE, POD, SERVICE, STATEFUL_SET};
use flotilla_runtime::{Client, Key, Selection, clock};
use serde_json::Value;

use crate::identity::{self, PROVIDER_ID};
use crate::objects::set::has_claims;
use crate::resource::{Cluster, M3DB_CLUSTER};
use crate::steps::Observed;
use crate::{names, pods};

/// Kubernetes 1.20 has only the second.
static BUDGETS: [ApiResource; 2] = [
    ApiResource::namespaced("policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets"),
    ApiResource::namespaced("policy", "v1beta1", "PodDisruptionBudget", "poddisruptionbudgets"),
];

/// The cluster as it is stored, and all that belongs to it; `None` if it is gone.
pub(super) async fn observe(client: &Client, key: &Key) -> Result<Option<(Value, Observed)>> {
    let api = |resource| client.api(resource, &key.namespace);
    let Some(stored) = api(&M3DB_CLUSTER).get::<Value>(&key.name).await? else { return Ok(None) };
    let cluster = Cluster::read(stored.clone()).context("the M3DBCluster cannot be read")?;
    let mut observed = Observed { cluster, now: clock::now(), ..Observed::default() };
    // A name that no label can hold has no objects, and the decider says why.
    if flotilla_object::syntax::label_value(&key.name).is_err() {
        return Ok(Some((stored, observed)));
    }
    let spec = &observed.cluster.spec;
    observed.sets = api(&STATEFUL_SET).list(&Selection::all()).await?;
    observed.pods = api(&POD).list(&pods::of_cluster(&key.name)).await?;
    if spec.data_dir_volume_claim_template.is_some() || observed.sets.iter().any(has_claims) {
        // By name and not by label, since that is how a StatefulSet finds them.
        observed.claims = api(&CLAIM).list(&Selection::all().metadata_only()).await?;
    }
    for (resource, name) in [
        (&CONFIG_MAP, names::config_map(&key.name)),
        (&SERVICE, names::node_service(&key.name)),
        (&SERVICE, names::coordinator_service(&key.name)),
    ] {
        observed.fixtures.extend(api(resource).get::<Value>(&name).await?);
    }
    observed.roster = api(&CONFIG_MAP).get(&names::roster(&key.name)).await?;
    for resource in &BUDGETS {
        match api(resource).list(&Selection::all()).await {
            Err(error) if error.is_not_found() => continue,
            listed => observed.budgets = Some((resource, listed?)),
        }
        break;
    }
    let nameless = observed.pods.iter().filter(|pod| identity::uses(spec, PROVIDER_ID) && identity::of(pod).is_none());
    let nodes: BTreeSet<&str> = nameless.map(|pod| pod.str_at(&["spec", "nodeName"])).collect();
    for name in nodes.into_iter().filter(|name| !name.is_empty()) {
        let node: Value = client.api(&NODE, "").get(name).await?.unwrap_or_default();
        observed.providers.insert(name.into(), node.str_at(&["spec", "providerID"]).into());
    }
    Ok(Some((stored, observed)))
}
