//! Reconciles one Cluster: its execution namespace, its connection, its status and taints, or its removal.

mod connection;
mod pauses;
mod remedies;
mod removal;
mod revocation;
pub mod status;
mod taints;

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, Result};
use flotilla_api::{
    cluster::{Cluster, SyncMode},
    keys::{condition, finalizer, label},
    names::{self, Identity},
    resources,
};
use flotilla_object::{Conditions, ObjectExt};
use flotilla_runtime::{Client, Event, Key, Priority, Queue, Store, builtin, clock};
use serde_json::{Value, json};

use self::{connection::Connection, status::Observation};
pub use self::{
    connection::{Connections, visit},
    pauses::Asked,
    remedies::{CachedRemedy, remedies},
    taints::{CachedTaintPolicy, taint_policies},
};
use crate::{
    cache::{CachedBinding, CachedCluster, CachedWork, Lookup, Templates, Twins},
    events::Events,
    metrics::Meters,
    pull::Agents,
    removals,
    template_queue::{self, TemplateQueue},
    works::WorkWriter,
};

/// Catches what nothing announces: a watch on the member that fails, or an execution namespace deleted by hand.
pub const PERIOD: Duration = Duration::from_secs(10);
/// Beyond a hundred members the period grows, so that these checks cost no more.
const PERIOD_PER_MEMBER: Duration = Duration::from_millis(100);
/// Nothing announces that an agent has fallen silent.
const PULL_PERIOD: Duration = Duration::from_secs(5);
const UNTIL_LOADED: Duration = Duration::from_millis(200);

pub struct Context {
    pub client: Client,
    pub plane_id: String,
    pub queue: Arc<Queue<String>>,
    pub clusters: Arc<Store<CachedCluster>>,
    pub remedies: Arc<Store<CachedRemedy>>,
    pub taint_policies: Arc<Store<CachedTaintPolicy>>,
    pub pauses: Asked,
    pub templates: Arc<Templates>,
    pub bindings: Arc<Twins<CachedBinding>>,
    pub template_queue: Arc<TemplateQueue>,
    pub works: Arc<Store<CachedWork>>,
    pub writer: WorkWriter,
    pub connections: Connections,
    pub agents: Agents,
    pub events: Arc<Events>,
    pub meters: Arc<Meters>,
}

pub async fn reconcile(cx: Arc<Context>, name: String) -> Result<()> {
    let cached = cx.clusters.get(&Key::new("", &name));
    cx.meters.cluster(&name, cached.as_ref().map(|cached| &cached.0));
    // A removal ends when the cluster has no Works, and a partial cache may have none.
    if !cx.works.is_synced() && cached.as_ref().is_none_or(|cached| cached.0.metadata.is_terminating()) {
        cx.connections.close(&name);
        cx.queue.add_after(name, Priority::Fresh, UNTIL_LOADED);
        return Ok(());
    }
    let Some(mut cluster) = cached.map(|cached| cached.0.clone()) else {
        cx.connections.forget(&name);
        removal::dismiss_agent(&cx, &name).await?;
        return removal::release_strays(&cx, &name).await;
    };
    let pulls = cluster.spec.sync_mode == SyncMode::Pull;
    let period = if pulls { PULL_PERIOD } else { PERIOD.max(PERIOD_PER_MEMBER.mul_f64(cx.clusters.len() as f64)) };
    cx.queue.add_after(name.clone(), Priority::Replay, period);
    if !pulls {
        removal::dismiss_agent(&cx, &name).await?;
    }
    // One write, so that an agent which sees the finalizer knows of a pause too.
    let is_new = !cluster.metadata.is_terminating() && !cluster.metadata.has_finalizer(finalizer::CLUSTER);
    if is_new {
        cluster.metadata.add_finalizer(finalizer::CLUSTER);
    }
    if cx.pauses.mirror(&mut cluster) || is_new {
        // The brake must not wait for a write that may fail.
        cx.connections.brake(&cluster);
        cluster = store(&cx, &cluster).await?;
    }
    if cluster.metadata.is_terminating() {
        return removal::step(&cx, cluster).await;
    }
    ensure_namespace(&cx, &cluster).await?;

    let observation = match cx.connections.ensure(&cluster) {
        Connection::Open(member) => {
            member.tidy();
            // Room can move between nodes without a change to the sums in the status.
            if member.has_new_capacity() {
                template_queue::add_unscheduled(&cx.template_queue, &cx.bindings);
            }
            Observation::of(&member)
        }
        Connection::Unusable(why) => Observation::unusable(why),
        Connection::None if pulls => Observation::of_agent(cx.agents.heartbeats.silence(&name).await?),
        Connection::None => Observation::default(),
    };
    let mut status = status::next(&cluster, &observation, clock::now());
    remedies::apply(&cx.remedies, &name, &mut status);

    // Taints first, so that a cluster which reads as ready can be scheduled to.
    let stored_taints = cluster.spec.taints.clone();
    cluster.spec.taints = taints::by_policy(&cx.taint_policies, &cluster, &status);
    let marked = status::taints(&cluster, &status);
    // An agent writes its own readiness, so the change shows here as one of taints.
    let mut is_news = pulls && marked != cluster.spec.taints;
    cluster.spec.taints = marked;
    if cluster.spec.taints != stored_taints {
        cluster = store(&cx, &cluster).await?;
        let taints = Vec::from_iter(cluster.spec.taints.iter().map(ToString::to_string)).join(", ");
        cx.events.step_on(
            &resources::CLUSTER,
            &cluster.metadata,
            "TaintClusterSucceed",
            format!("Its taints are [{taints}]"),
        );
    }
    let before = std::mem::replace(&mut cluster.status, status);
    if before != cluster.status {
        store_status(&cx, &cluster).await?;
    }
    let [old, new] = [&before, &cluster.status].map(|status| status.conditions.of_type(condition::READY));
    is_news |= old.map(|old| old.status) != new.map(|new| new.status);
    if let Some(ready) = new.filter(|_| is_news) {
        let event = match ready.is_true() {
            true => Event::normal("ClusterReady", &ready.message),
            false => Event::warning("ClusterNotReady", &ready.message),
        };
        let subject = json!({"apiVersion": resources::published(&resources::CLUSTER).api_version(), "kind": "Cluster", "metadata": cluster.metadata});
        cx.events.record(&subject, &event);
    }
    // Last, so that an agent which spoils its own Lease or Secrets does not hold up its taints.
    if pulls { cx.agents.grants.keep(&cluster).await } else { Ok(()) }
}

async fn store(cx: &Context, cluster: &Cluster) -> Result<Cluster> {
    let answer: Value = cx.client.api(&resources::CLUSTER, "").replace(cluster).await?;
    cx.clusters.record(answer.clone());
    Ok(serde_json::from_value(answer)?)
}

async fn store_status(cx: &Context, cluster: &Cluster) -> Result<()> {
    cx.clusters.record(cx.client.api(&resources::CLUSTER, "").replace_status(cluster).await?);
    Ok(())
}

async fn ensure_namespace(cx: &Context, Cluster { metadata, .. }: &Cluster) -> Result<()> {
    let (name, api) = (names::execution_namespace(&metadata.name), cx.client.api(&builtin::NAMESPACE, ""));
    let found = match cx.templates.lookup(&Identity::new("v1", "Namespace", "", &name))? {
        Lookup::Found(views) => views.into_iter().next().map(|view| view.object),
        _ => api.get::<Value>(&name).await?,
    };
    if found.as_ref().is_some_and(Value::is_terminating) {
        removals::clear_namespace(&cx.writer, &name).await?;
    } else if found.is_none() {
        let namespace = json!({"metadata": {"name": name, "labels": {label::SYSTEM: "true"}}});
        api.create::<Value>(&namespace).await.with_context(|| format!("cannot create the namespace {name}"))?;
        cx.events.step_on(&resources::CLUSTER, metadata, "CreateExecutionSpaceSucceed", format!("Created {name}"));
        // Works that could not be stored without it need not sit out their backoff.
        cx.template_queue.retry_now();
    }
    Ok(())
}
