//! The caches and queues of one term as leader, wired together and started.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use flotilla_api::{names::Identity, resources};
use flotilla_plan::{claim::skip::Skips, interpret::Interpreter};
use flotilla_runtime::{Client, Recorder, Selection, Store, discovery::Follower, watch};
use tokio::time::sleep;

use crate::{
    MemberHpas, Options,
    cache::{CachedBinding, CachedCluster, CachedOverride, CachedPolicy, CachedWork, Templates, Twins, WorkIndex},
    cluster::{self, CachedRemedy, CachedTaintPolicy, Credentials},
    impersonation,
    interpreter::{LiveInterpreter, Sources},
    kinds,
    ledger::{Classes, Ledger},
    member::{Courier, Members},
    metrics::Meters,
    policies,
    propagate::{self, Heirs, Memory, Pace},
    pull::Agents,
    removals,
    scaling::Scaling,
    services::Services,
    triggers::Queues,
};

/// Concurrency is bounded, and rate is not.
pub const TEMPLATE_WORKERS: usize = 16;
const CLUSTER_WORKERS: usize = 8;
const REMOVAL_WORKERS: usize = 4;

pub struct Plane {
    pub client: Client,
    pub skips: Skips,
    pub interpreter: Arc<dyn Interpreter>,
    /// The same interpreter, for its caches and turns.
    pub live: Arc<LiveInterpreter>,
    pub meters: Arc<Meters>,
    pub events: Recorder,
    pub step_events: bool,
    pub queues: Queues,
    pub discovery: Follower,
    pub templates: Arc<Templates>,
    pub policies: Arc<Twins<CachedPolicy>>,
    pub overrides: Arc<Twins<CachedOverride>>,
    pub bindings: Arc<Twins<CachedBinding>>,
    pub works: Arc<Store<CachedWork>>,
    pub clusters: Arc<Store<CachedCluster>>,
    pub ledger: Arc<Ledger>,
    pub members: Arc<Members>,
    pub courier: Arc<Courier>,
    pub credentials: Credentials,
    pub agents: Agents,
    pub scaling: Scaling,
    pub services: Arc<Services>,
    pub remedies: Arc<Store<CachedRemedy>>,
    pub member_hpas: MemberHpas,
    pub memory: Memory,
    pub heirs: Heirs,
    pub pace: Pace,
    pub taint_policies: Arc<Store<CachedTaintPolicy>>,
    /// The control plane's Kubernetes minor version, which decides what status it accepts.
    pub minor: AtomicU32,
}

/// Ends what outlives the tasks of a term.
struct Term(Arc<Plane>);

impl Drop for Term {
    fn drop(&mut self) {
        self.0.members.close();
        self.0.meters.stand_down();
    }
}

impl Plane {
    /// Reconciles until the future is dropped.
    pub async fn run(client: Client, options: Options, skips: Skips, meters: Arc<Meters>) {
        let id = crate::plane_id(&client).await;
        let term = Term(Arc::new(Self::new(client, id, &options, skips, meters)));
        let (plane, client) = (&term.0, &term.0.client);
        let mut tasks = vec![
            watch(client.api(&resources::WORK, ""), Selection::all(), plane.works.clone()),
            watch(client.api(&resources::CLUSTER, ""), Selection::all(), plane.clusters.clone()),
            watch(client.api(&resources::TAINT_POLICY, ""), Selection::all(), plane.taint_policies.clone()),
            watch(client.api(&resources::REMEDY, ""), Selection::all(), plane.remedies.clone()),
        ];
        tasks.extend(plane.policies.watch(client).chain(plane.overrides.watch(client)));
        tasks.extend(plane.bindings.watch(client).chain(plane.live.sources.watch(client)));

        // A decision on a partial cache could take what is not loaded yet for gone.
        plane.policies.synced().await;
        plane.overrides.synced().await;
        plane.bindings.synced().await;
        plane.live.sources.synced().await;
        plane.works.synced().await;
        plane.clusters.synced().await;
        plane.taint_policies.synced().await;
        plane.remedies.synced().await;
        tasks.extend(Services::load(plane).await);
        let _ = plane.discovery.subscribe().wait_for(Option::is_some).await;
        while !plane.read_version().await {
            sleep(Duration::from_secs(1)).await;
        }
        tasks.extend(Agents::start(plane).await);
        tasks.extend(Ledger::start(plane).await);
        let kinds = kinds::start(plane.clone());
        tasks.extend(Scaling::start(plane).await);
        tasks.extend(impersonation::start(plane));
        tasks.push(propagate::publish_settings(client, &plane.courier.plane, &options));
        tracing::info!("caches are loaded; reconciling");

        let queues = &plane.queues;
        let [a, b, c, d] = std::array::from_fn(|_| plane.clone());
        tasks.extend([
            queues.templates.run(TEMPLATE_WORKERS, move |key, priority| propagate::reconcile(a.clone(), key, priority)),
            queues.policies.run(2, move |key, _| policies::reconcile(b.clone(), key)),
            queues.clusters.run(CLUSTER_WORKERS, move |name, _| cluster::reconcile(c.clone(), name)),
            queues.removals.run(REMOVAL_WORKERS, move |key, _| removals::reconcile(d.clone(), key)),
            plane.courier.run_reports(),
            Services::run(plane.clone()),
            kinds,
        ]);
        while plane.templates.is_loading() {
            sleep(Duration::from_millis(20)).await;
        }
        options.loading.end();
        loop {
            plane.meters.depth("templates", queues.templates.depth());
            plane.meters.depth("members", plane.members.depth());
            plane.meters.depth("reports", plane.courier.unwritten());
            sleep(Duration::from_secs(1)).await;
        }
    }

    /// The Works that may depend on a template: by its name, or by labels in its namespace.
    pub fn needing(&self, template: &Identity) -> Vec<Arc<CachedWork>> {
        let patterns = [template.clone(), Identity { name: String::new(), ..template.clone() }];
        patterns.into_iter().flat_map(|pattern| self.works.find(&WorkIndex::Needs(pattern))).collect()
    }

    /// Whether the server answered.
    pub async fn read_version(&self) -> bool {
        self.client.version().await.map(|version| self.minor.store(version.minor(), Ordering::Relaxed)).is_ok()
    }

    fn new(client: Client, id: String, options: &Options, skips: Skips, meters: Arc<Meters>) -> Self {
        let queues = Queues::new();
        let templates = Templates::new(client.clone(), queues.templates.clone());
        let members = Arc::new(Members::default());
        let policies = {
            let (queues, templates) = (queues.clone(), templates.clone());
            Twins::new(&resources::POLICY, &resources::CLUSTER_POLICY, move |it| queues.on_policy(&templates, it))
        };
        let overrides = {
            let (queues, templates, policies) = (queues.clone(), templates.clone(), policies.clone());
            Twins::new(&resources::OVERRIDE_POLICY, &resources::CLUSTER_OVERRIDE_POLICY, move |change| {
                queues.on_override(&templates, &policies, change)
            })
        };
        let ledger = Ledger::new(options, Classes::new(queues.clone(), templates.clone(), policies.clone()));
        let services = Services::new(queues.clone());
        let bindings = {
            let (services, templates) = (services.clone(), templates.clone());
            let (queues, ledger, members) = (queues.clone(), ledger.clone(), members.clone());
            Twins::new(&resources::BINDING, &resources::CLUSTER_BINDING, move |change| {
                ledger.on_binding(&members, &change);
                services.on_binding(&change);
                queues.on_binding(&templates, change);
            })
        };
        let works = {
            let (queues, templates, members) = (queues.clone(), templates.clone(), members.clone());
            let (ledger, services) = (ledger.clone(), services.clone());
            Store::new(move |change| {
                ledger.on_work(&change);
                services.on_work(&change);
                queues.on_work(&templates, &members, change);
            })
        };
        let clusters = {
            let (queues, templates, bindings) = (queues.clone(), templates.clone(), bindings.clone());
            let (ledger, services) = (ledger.clone(), services.clone());
            Store::new(move |change| {
                ledger.on_cluster(&change);
                services.on_cluster(&change);
                queues.on_cluster(&templates, &bindings, change);
            })
        };
        let sources = {
            let (queues, templates) = (queues.clone(), templates.clone());
            Sources::new(move |kinds| queues.on_interpreter(&templates, kinds), works.clone(), members.clone())
        };
        let live = LiveInterpreter::new(client.clone(), sources, queues.templates.clone());
        let deliveries = queues.templates.clone();
        let busy = move || deliveries.backlog() > 0;
        Self {
            courier: Courier::new(client.clone(), id, works.clone(), live.clone(), meters.clone(), busy),
            credentials: Credentials::new(client.clone(), queues.clusters.clone()),
            agents: Agents::new(&client, &queues.clusters),
            events: Recorder::start(client.clone()),
            step_events: options.step_events,
            discovery: Follower::start(&client),
            scaling: Scaling::new(),
            member_hpas: options.member_hpas,
            memory: Memory::default(),
            heirs: Heirs::default(),
            pace: Pace::new(options.eviction_interval),
            taint_policies: cluster::taint_policies(queues.clusters.clone(), clusters.clone()),
            remedies: cluster::remedies(queues.clusters.clone(), clusters.clone()),
            services,
            minor: AtomicU32::default(),
            client,
            skips,
            interpreter: live.clone(),
            live,
            meters,
            queues,
            templates,
            policies,
            overrides,
            bindings,
            works,
            clusters,
            ledger,
            members,
        }
    }
}
