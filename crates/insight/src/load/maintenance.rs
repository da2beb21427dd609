//! Reads what a drain or a rebalance is foreseen from.

use anyhow::{Result, ensure};
use flotilla_api::keys::label;
use flotilla_runtime::Client;

use super::stored::Stored;
use crate::maintenance::{self, Choice, Drain, Rebalance};

pub async fn drain(client: &Client, cluster: &str, leave_data: bool) -> Result<Drain> {
    let mut stored = read(client, "").await?;
    ensure!(stored.world.clusters.contains_key(cluster), "there is no cluster {cluster:?}");
    let mut drain = stored.foresee(|world| maintenance::drain(world, cluster, leave_data)).await?;
    drain.forecast.unknown.extend(stored.doubts());
    Ok(drain)
}

/// An empty `namespace` stands for all.
pub async fn rebalance(client: &Client, namespace: &str, choice: &Choice) -> Result<Rebalance> {
    let mut stored = read(client, namespace).await?;
    if let Choice::One(id) = choice {
        ensure!(stored.world.bindings.contains_key(id), "{id} is placed on no cluster; `flotilla why` says why");
    }
    let mut rebalance = stored.foresee(|world| maintenance::rebalance(world, choice)).await?;
    rebalance.forecast.unknown.extend(stored.doubts());
    Ok(rebalance)
}

async fn read(client: &Client, namespace: &str) -> Result<Stored> {
    let mut stored = Stored::read(client, namespace).await?;
    // Cluster-scoped objects are of no namespace.
    stored.world.bindings.retain(|id, _| ["", &id.namespace].contains(&namespace));
    stored.read_works().await?;
    stored.read_rollouts(label::ROLLOUT, true).await?;
    Ok(stored)
}
