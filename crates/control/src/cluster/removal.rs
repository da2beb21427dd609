//! Removes a deleted Cluster. Its workloads keep running unless the deletion asked for them to go.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use flotilla_api::{
    cluster::{Cluster, SyncMode},
    keys::{annotation, condition, finalizer, label},
    names::{self, Identity},
    resources,
    work::Work,
};
use flotilla_object::{Condition, Conditions, ObjectExt};
use flotilla_plan::{
    apply::removal::{self, Cause},
    report::verdict,
};
use flotilla_runtime::{Deletion, Key, builtin, clock};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::{
    connection::{self, Connection},
    revocation, store_status,
};
use crate::{
    member::Probe,
    plane::Plane,
    works::{let_go, withdraw},
};

const WRITES_AT_ONCE: usize = 8;
const STINT: Duration = Duration::from_secs(2);

pub async fn step(plane: &Plane, mut cluster: Cluster) -> Result<()> {
    let name = cluster.metadata.name.clone();
    let works = works(plane, &name)?;
    if works.is_empty() {
        connection::close(plane, &name);
        if !revocation::settle(plane, &cluster).await? {
            return Ok(());
        }
        dismiss_agent(plane, &name).await?;
        delete_namespace(plane, &name).await?;
        plane.step_on(&resources::CLUSTER, &cluster.metadata, "RemoveExecutionSpaceSucceed", "Its Works have gone");
        return Ok(plane
            .client
            .api(&resources::CLUSTER, "")
            .drop_finalizer(&cluster.metadata, finalizer::CLUSTER)
            .await?);
    }
    if cluster.metadata.annotation(annotation::DELETE_WORKLOADS) != Some("true") {
        // With nobody to carry them out, deleting the Works leaves the member as it is.
        connection::close(plane, &name);
        return each(works, |work| async move { let_go(plane, &work).await }).await;
    }

    let outage = match connection::ensure(plane, &cluster) {
        Connection::Open(member) => {
            member.set_leaving();
            member.probe().and_then(|probe| if let Probe::Down { message, .. } = probe { Some(message) } else { None })
        }
        Connection::Unusable(why) => Some(why),
        Connection::None if cluster.spec.sync_mode == SyncMode::Pull => {
            let unready = cluster.status.conditions.of_type(condition::READY).filter(|ready| !ready.is_true());
            plane.agents.heartbeats.silence(&name).await?.or(unready.map(|ready| ready.message.clone()))
        }
        Connection::None => None,
    };
    let refusal = works
        .iter()
        .filter(|work| work.metadata.is_terminating() && removal::obstacle(work).is_none())
        .find_map(|work| verdict::attempt(work).filter(|(removed, _)| !removed).map(|(_, why)| why.to_owned()));

    let before = cluster.status.clone();
    let blocked = outage.or(refusal).map(|why| {
        let remedy = format!("to leave them, remove the annotation {}", annotation::DELETE_WORKLOADS);
        ("Blocked", format!("Its workloads cannot be deleted: {why}; {remedy}"))
    });
    let (reason, message) = blocked.unwrap_or(("DeletingWorkloads", "Its workloads are being deleted".into()));
    cluster.status.conditions.set(Condition::new(condition::REMOVABLE, false, reason, message), clock::now());
    if cluster.status != before {
        store_status(plane, &cluster).await?;
    }

    // Namespaces and CRDs go last, when what they still hold is the member's own.
    let holds_others =
        |work: &Work| work.spec.workload.manifests.iter().any(|it| removal::is_container(&Identity::of(it)));
    let (last, first): (Vec<_>, Vec<_>) = works.into_iter().partition(holds_others);
    each(
        if first.is_empty() { last } else { first },
        |work| async move { withdraw(plane, &work, Cause::Unjoined).await },
    )
    .await
}

/// Takes all rights from the agent of a cluster that is gone, or no longer pulls.
pub async fn dismiss_agent(plane: &Plane, cluster: &str) -> Result<()> {
    plane.agents.heartbeats.forget(cluster);
    plane.agents.grants.withdraw(cluster).await
}

/// Lets go of deleted Works whose cluster no longer exists.
pub async fn release_strays(plane: &Plane, cluster: &str) -> Result<()> {
    if let Some(why) = plane.clusters.unreadable(&Key::new("", cluster)) {
        bail!("the Cluster cannot be read: {why}");
    }
    let mut works = works(plane, cluster)?;
    works.retain(|work| work.metadata.is_terminating());
    each(works, |work| async move { plane.courier.release(&work).await }).await
}

fn works(plane: &Plane, cluster: &str) -> Result<Vec<Work>> {
    let keys = plane.works.keys(&names::execution_namespace(cluster));
    keys.iter().filter_map(|key| plane.works.get(key)).map(|cached| cached.parse()).collect()
}

/// Stops after a while, so that the Cluster's status keeps up. Each Work that changes queues the Cluster again.
async fn each<F: Future<Output = Result<()>>>(works: Vec<Work>, act: impl Fn(Work) -> F) -> Result<()> {
    let began = Instant::now();
    let in_time = works.into_iter().take_while(|_| began.elapsed() < STINT);
    stream::iter(in_time).map(act).buffer_unordered(WRITES_AT_ONCE).try_collect().await
}

async fn delete_namespace(plane: &Plane, cluster: &str) -> Result<()> {
    let (api, name) = (plane.client.api(&builtin::NAMESPACE, ""), names::execution_namespace(cluster));
    let is_ours = |namespace: &Value| namespace.label(label::SYSTEM) == Some("true") && !namespace.is_terminating();
    if let Some(namespace) = api.get::<Value>(&name).await?.filter(is_ours) {
        api.delete(&name, Deletion::of(namespace.uid())).await?;
    }
    Ok(())
}
