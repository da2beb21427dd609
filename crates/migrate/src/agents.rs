//! Keeps the rights of Karmada's agents. Ours have roles of the same names, with fewer rules.

use anyhow::Result;
use flotilla_api::{agent::AGENT_OF, keys::namespace, names};
use flotilla_object::{ApiResource, ObjectExt, OwnerReference};
use flotilla_runtime::{
    Client, Deletion,
    builtin::{CLUSTER_ROLE, CLUSTER_ROLE_BINDING, ROLE, ROLE_BINDING},
};
use serde_json::{Value, json};

use crate::{edit, ensure_exists};

const COPY: &str = ":karmada";

/// The kind, namespace and name of what `karmadactl register` grants.
fn grants(cluster: &str) -> impl Iterator<Item = (&'static ApiResource, String, String)> {
    let roles = [
        ([&CLUSTER_ROLE, &CLUSTER_ROLE_BINDING], String::new(), "agent"),
        ([&ROLE, &ROLE_BINDING], namespace::CLUSTER.into(), "agent-secret"),
        ([&ROLE, &ROLE_BINDING], names::execution_namespace(cluster), "agent-work"),
    ];
    roles.into_iter().flat_map(move |(kinds, namespace, end)| {
        kinds.map(|kind| (kind, namespace.clone(), format!("system:karmada:{cluster}:{end}")))
    })
}

/// Copies the grants to names of their own, which go with the Cluster.
pub async fn keep_rights(plane: &Client, cluster: &Value) -> Result<()> {
    for (kind, namespace, name) in grants(cluster.name()) {
        let found = plane.api(kind, &namespace).get::<Value>(&name).await?;
        let Some(mut grant) = found.filter(|grant| grant.label(AGENT_OF).is_none()) else { continue };
        let owner = OwnerReference { block_owner_deletion: None, ..OwnerReference::controller(cluster) };
        grant["metadata"] =
            json!({"namespace": namespace, "name": format!("{name}{COPY}"), "ownerReferences": [owner]});
        if grant["roleRef"]["name"] == name {
            grant["roleRef"]["name"] = format!("{name}{COPY}").into();
        }
        ensure_exists(plane, kind, &grant).await?;
    }
    Ok(())
}

pub async fn return_rights(plane: &Client, cluster: &str) -> Result<()> {
    for (kind, namespace, name) in grants(cluster) {
        let api = plane.api(kind, &namespace);
        let Some(copy) = api.get::<Value>(&format!("{name}{COPY}")).await? else { continue };
        let Some(grant) = api.get(&name).await? else { continue };
        let restore = |grant: &mut Value| {
            grant.remove_label(AGENT_OF);
            for (field, value) in ["rules", "subjects"].into_iter().filter_map(|field| Some((field, copy.get(field)?)))
            {
                grant.set_at(&[field], value.clone());
            }
        };
        edit(plane, kind, grant, restore).await?;
        api.delete(copy.name(), Deletion::of(copy.uid())).await?;
    }
    Ok(())
}
