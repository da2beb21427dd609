//! Keeps the garbage collector from members' credentials while Clusters change stores, and with that their UIDs.

use anyhow::Result;
use flotilla_api::resources::{CLUSTER, WORK};
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_runtime::{Client, Selection, builtin};
use serde_json::Value;

/// The owner reference that was taken off, as JSON.
const OWNER: &str = "flotilla.io/owner-to-be";
const OWNERS: &[&str] = &["metadata", "ownerReferences"];
static OWNED: [&ApiResource; 8] = [
    &builtin::SECRET,
    &builtin::LEASE,
    &builtin::NAMESPACE,
    &builtin::CLUSTER_ROLE,
    &builtin::CLUSTER_ROLE_BINDING,
    &builtin::ROLE,
    &builtin::ROLE_BINDING,
    &WORK,
];

pub async fn untie(plane: &Client) -> Result<()> {
    let untie = |object: &mut Value| {
        let is_cluster = |owner: &Value| owner.kind() == CLUSTER.kind && owner.group() == CLUSTER.group;
        let (clusters, others): (Vec<_>, Vec<_>) = object.list_at(OWNERS).iter().cloned().partition(is_cluster);
        if let Some(cluster) = clusters.first() {
            object.set_annotation(OWNER, &cluster.to_string());
            object.set_at(OWNERS, others);
        }
    };
    for kind in OWNED {
        crate::edit_all(plane, kind, untie).await?;
    }
    Ok(())
}

/// Gives each object back to the Cluster of the same name among `clusters`.
pub async fn tie(plane: &Client, clusters: &[Value]) -> Result<()> {
    let tie = |object: &mut Value| {
        let Some(mut owner) = object.annotation(OWNER).and_then(|it| serde_json::from_str::<Value>(it).ok()) else {
            return;
        };
        object.remove_annotation(OWNER);
        if let Some(cluster) = clusters.iter().find(|cluster| owner["name"] == cluster.name()) {
            owner.set_at(&["apiVersion"], cluster.api_version());
            owner.set_at(&["uid"], cluster.uid());
            let others = object.list_at(OWNERS).iter().filter(|other| other["kind"] != owner["kind"]).cloned();
            object.set_at(OWNERS, Vec::from_iter(others.chain([owner.clone()])));
        }
    };
    for kind in OWNED {
        crate::edit_all(plane, kind, tie).await?;
    }
    Ok(())
}

/// The clusters that have an execution namespace.
pub async fn joined(plane: &Client) -> Result<Vec<String>> {
    let namespaces = crate::list(plane, &builtin::NAMESPACE, "", Selection::all()).await?;
    let live = namespaces.iter().filter(|namespace| !namespace.is_terminating());
    Ok(live.filter_map(|namespace| flotilla_api::names::cluster_of(namespace.name())).map(Into::into).collect())
}
