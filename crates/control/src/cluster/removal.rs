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

use super::{Context, connection::Connection, revocation, store_status};
use crate::member::Probe;

const WRITES_AT_ONCE: usize = 8;
const STINT: Duration = Duration::from_secs(2);

pub async fn step(cx: &Context, mut cluster: Cluster) -> Result<()> {
    let name = cluster.metadata.name.clone();
    let works = works(cx, &name)?;
    if works.is_empty() {
        cx.connections.close(&name);
        if !revocation::settle(cx, &cluster).await? {
            return Ok(());
        }
        dismiss_agent(cx, &name).await?;
        delete_namespace(cx, &name).await?;
        cx.events.step_on(&resources::CLUSTER, &cluster.metadata, "RemoveExecutionSpaceSucceed", "Its Works have gone");
        return Ok(cx
            .client
            .api(&resources::CLUSTER, "")
            .drop_finalizer(&cluster.metadata, finalizer::CLUSTER)
            .await?);
    }
    if cluster.metadata.annotation(annotation::DELETE_WORKLOADS) != Some("true") {
        // With nobody to carry them out, deleting the Works leaves the member as it is.
        cx.connections.close(&name);
        return each(works, |work| async move { cx.writer.abandon(&work).await }).await;
    }

    let outage = match cx.connections.ensure(&cluster) {
        Connection::Open(member) => {
            member.set_leaving();
            member.probe().and_then(|probe| if let Probe::Down { message, .. } = probe { Some(message) } else { None })
        }
        Connection::Unusable(why) => Some(why),
        Connection::None if cluster.spec.sync_mode == SyncMode::Pull => {
            let unready = cluster.status.conditions.of_type(condition::READY).filter(|ready| !ready.is_true());
            cx.agents.heartbeats.silence(&name).await?.or(unready.map(|ready| ready.message.clone()))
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
        store_status(cx, &cluster).await?;
    }

    // Namespaces and CRDs go last, when what they still hold is the member's own.
    let holds_others =
        |work: &Work| work.spec.workload.manifests.iter().any(|it| removal::is_container(&Identity::of(it)));
    let (last, first): (Vec<_>, Vec<_>) = works.into_iter().partition(holds_others);
    each(
        if first.is_empty() { last } else { first },
        |work| async move { cx.writer.withdraw(&work, Cause::Unjoined).await },
    )
    .await
}

/// Takes all rights from the agent of a cluster that is gone, or no longer pulls.
pub async fn dismiss_agent(cx: &Context, cluster: &str) -> Result<()> {
    cx.agents.heartbeats.forget(cluster);
    cx.agents.grants.withdraw(cluster).await
}

/// Lets go of deleted Works whose cluster no longer exists.
pub async fn release_strays(cx: &Context, cluster: &str) -> Result<()> {
    if let Some(why) = cx.clusters.unreadable(&Key::new("", cluster)) {
        bail!("the Cluster cannot be read: {why}");
    }
    let mut works = works(cx, cluster)?;
    works.retain(|work| work.metadata.is_terminating());
    each(works, |work| async move { cx.writer.abandon(&work).await }).await
}

fn works(cx: &Context, cluster: &str) -> Result<Vec<Work>> {
    let keys = cx.works.keys(&names::execution_namespace(cluster));
    keys.iter().filter_map(|key| cx.works.get(key)).map(|cached| cached.parse()).collect()
}

/// Stops after a while, so that the Cluster's status keeps up. Each Work that changes queues the Cluster again.
async fn each<F: Future<Output = Result<()>>>(works: Vec<Work>, act: impl Fn(Work) -> F) -> Result<()> {
    let began = Instant::now();
    let in_time = works.into_iter().take_while(|_| began.elapsed() < STINT);
    stream::iter(in_time).map(act).buffer_unordered(WRITES_AT_ONCE).try_collect().await
}

async fn delete_namespace(cx: &Context, cluster: &str) -> Result<()> {
    let (api, name) = (cx.client.api(&builtin::NAMESPACE, ""), names::execution_namespace(cluster));
    let is_ours = |namespace: &Value| namespace.label(label::SYSTEM) == Some("true") && !namespace.is_terminating();
    if let Some(namespace) = api.get::<Value>(&name).await?.filter(is_ours) {
        api.delete(&name, Deletion::of(namespace.uid())).await?;
    }
    Ok(())
}
