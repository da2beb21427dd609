//! The member's side of pull mode: the same [`Member`] that push mode runs, fed from one execution namespace.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use flotilla_api::{
    cluster::{Cluster, SyncMode},
    keys::{annotation, namespace},
    names, resources,
};
use flotilla_object::digest;
use flotilla_runtime::{Client, Key, Lease, Metrics, Priority, Queue, Selection, Store, clock, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    cache::CachedCluster,
    cluster::{PERIOD, status},
    identity,
    interpreter::{LiveInterpreter, Sources},
    member::{self, Courier, Member, Members},
    metrics::Meters,
};

#[derive(Clone, Debug)]
pub struct Options {
    pub cluster: String,
    /// The member's `spec.id`. Nothing is delivered for a Cluster that has another.
    pub id: String,
    /// This replica's name on the lease; a random one if empty.
    pub identity: String,
    /// How long a ready member may fail before it counts as not ready.
    pub failure_threshold: Duration,
}

/// Delivers and reports while this replica holds the cluster's Lease, until `shutdown`.
///
/// That one Lease is also the heartbeat, so the control plane hears of an agent exactly while one is at work.
pub async fn run(plane: Client, member: Client, options: Options, metrics: &Metrics, shutdown: &CancellationToken) {
    let meters = Arc::new(Meters::register(metrics));
    let term = |fence| {
        let plane = plane.fenced(fence);
        Agent::run(member.clone().fenced_like(&plane), plane, options.clone(), meters.clone())
    };
    let lease = Lease::new(&plane, namespace::CLUSTER, &options.cluster, &identity::replica(&options.identity));
    lease.lead(shutdown, &meters.leading, term).await;
}

struct Agent {
    options: Options,
    plane: Client,
    member: Client,
    clusters: Arc<Store<CachedCluster>>,
    /// Of one key, the cluster's name.
    queue: Arc<Queue<String>>,
    members: Arc<Members>,
    courier: Arc<Courier>,
}

/// Ends what outlives the tasks of a term.
struct Term(Arc<Agent>);

impl Drop for Term {
    fn drop(&mut self) {
        self.0.members.close();
        self.0.courier.meters.stand_down();
    }
}

impl Agent {
    async fn run(member: Client, plane: Client, options: Options, meters: Arc<Meters>) {
        let id = identity::plane(&plane).await;
        let term = Term(Arc::new(Self::new(member, plane, id, options, meters)));
        let (agent, name) = (&term.0, &term.0.options.cluster);
        let (plane, works, sources) = (&agent.plane, &agent.courier.works, &agent.courier.interpreter.sources);
        let _watches = [
            watch(plane.api(&resources::WORK, &names::execution_namespace(name)), Selection::all(), works.clone()),
            watch(plane.api(&resources::CLUSTER, ""), Selection::named(name), agent.clusters.clone()),
        ];
        let _interpreters = sources.watch_interpreters(plane);
        // A copy that was updated without its retention script could lose what the member set.
        sources.interpreters_synced().await;
        works.synced().await;
        agent.clusters.synced().await;
        tracing::info!("caches are loaded; delivering");

        let passing = agent.clone();
        let _workers = [agent.queue.run(1, move |_, _| passing.clone().reconcile()), agent.courier.run_reports()];
        std::future::pending().await
    }

    fn new(member: Client, plane: Client, id: String, options: Options, meters: Arc<Meters>) -> Self {
        let (queue, members) = (Queue::<String>::new("clusters"), Arc::new(Members::default()));
        let works = Store::new({
            let members = members.clone();
            move |change| members.on_work(&change)
        });
        let clusters = Store::new({
            let queue = queue.clone();
            move |change| queue.add(change.key.name.clone(), Priority::Fresh)
        });
        let sources = Sources::new({
            let (works, members) = (works.clone(), members.clone());
            move |kinds| members.reinterpret(&works, kinds)
        });
        // An agent has no templates, so nothing is ever put on their queue.
        let templates = Queue::new("templates");
        let interpreter = LiveInterpreter::new(plane.clone(), sources, templates.clone());
        let courier = Courier::new(plane.clone(), id, works, interpreter, meters, templates);
        Self { options, plane, member, clusters, queue, members, courier }
    }

    async fn reconcile(self: Arc<Self>) -> Result<()> {
        let name = &self.options.cluster;
        let cached = self.clusters.get(&Key::new("", name));
        self.courier.meters.cluster(name, cached.as_ref().map(|cached| &cached.0));
        let Some(cluster) = cached.as_ref().map(|cached| &cached.0).filter(|cluster| self.serves(cluster)) else {
            if self.members.get(name).is_some() {
                tracing::warn!(
                    "the Cluster is being removed, or is no longer this agent's; workloads stay as they are"
                );
            }
            self.members.remove(name);
            return Ok(());
        };
        self.queue.add_after(name.clone(), Priority::Replay, PERIOD);
        let member = self.connect(cluster);
        member.brake.follow(cluster);
        member.tidy();
        // The stored status is the start, and the write is conditional, so what others wrote there stays.
        let seen = status::Observation::of(&member).with_grace(self.options.failure_threshold);
        let status = status::next(cluster, &seen, clock::now());
        if status != cluster.status {
            let api = self.plane.api(&resources::CLUSTER, "");
            self.clusters.record(api.replace_status(&Cluster { status, ..cluster.clone() }).await?);
        }
        Ok(())
    }

    fn serves(&self, Cluster { metadata, spec, .. }: &Cluster) -> bool {
        spec.sync_mode == SyncMode::Pull
            && spec.id == self.options.id
            && (!metadata.is_terminating() || metadata.annotation(annotation::DELETE_WORKLOADS) == Some("true"))
    }

    fn connect(&self, Cluster { metadata, spec, .. }: &Cluster) -> Arc<Member> {
        let (name, settings) = (metadata.name.clone(), digest(&(&metadata.uid, &spec.resource_models)));
        if let Some(member) = self.members.get(&name).filter(|member| member.settings == settings) {
            return member;
        }
        let (queue, client, models) = (self.queue.clone(), self.member.clone(), spec.resource_models.clone());
        let changed = Arc::new(move || queue.add(name.clone(), Priority::Fresh));
        let member = member::start(&metadata.name, settings, client, models, self.courier.clone(), changed);
        self.members.insert(member.clone());
        member
    }
}
