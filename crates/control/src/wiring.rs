//! Builds the caches and queues of one term as leader, hands each controller its share of them, and starts it.

use std::{sync::Arc, time::Duration};

use flotilla_api::resources;
use flotilla_plan::claim::skip::Skips;
use flotilla_runtime::{Client, Selection, Store, Task, watch};
use tokio::time::sleep;

use crate::{
    cache::{CachedBinding, CachedCluster, CachedOverride, CachedPolicy, CachedWork, Templates, Twins},
    census,
    cluster::{self, Connections},
    early::Early,
    events::Events,
    identity, impersonation,
    interpreter::{LiveInterpreter, Sources},
    kinds,
    ledger::{self, Classes, Ledger},
    member::{Courier, Members},
    metrics::Meters,
    options::Options,
    policies::{self, Statuses, Subject},
    profiles,
    propagate::{self, Pace},
    pull::Agents,
    removals, repairs,
    rollouts::{self, Rollouts},
    scaling::{self, Scaling},
    served::Served,
    services::{self, Services},
    settings, template_queue,
    tenants::Tenants,
    triggers::Queues,
    works::WorkWriter,
};

const POLICY_WORKERS: usize = 2;
const CLUSTER_WORKERS: usize = 8;
const REMOVAL_WORKERS: usize = 4;

/// A controller's context: the named parts are shared with it, and the fields after the semicolon are its own.
macro_rules! context {
    ($parts:ident => $controller:ident { $($part:ident),* $(; $($field:ident: $value:expr),*)? }) => {
        Arc::new($controller::Context { $($part: $parts.$part.clone(),)* $($($field: $value,)*)? })
    };
}

/// What controllers share. None of them sees this struct.
struct Parts {
    client: Client,
    plane_id: String,
    queues: Queues,
    template_queue: Arc<template_queue::TemplateQueue>,
    served: Arc<Served>,
    templates: Arc<Templates>,
    policies: Arc<Twins<CachedPolicy>>,
    overrides: Arc<Twins<CachedOverride>>,
    bindings: Arc<Twins<CachedBinding>>,
    works: Arc<Store<CachedWork>>,
    clusters: Arc<Store<CachedCluster>>,
    tenants: Arc<Tenants>,
    writer: WorkWriter,
    interpreter: Arc<LiveInterpreter>,
    ledger: Arc<Ledger>,
    members: Arc<Members>,
    courier: Arc<Courier>,
    rollouts: Arc<Rollouts>,
    scaling: Arc<Scaling>,
    services: Arc<Services>,
    events: Arc<Events>,
    meters: Arc<Meters>,
}

/// Ends what outlives the tasks of a term.
impl Drop for Parts {
    fn drop(&mut self) {
        self.members.close();
        self.meters.stand_down();
    }
}

/// Reconciles until the future is dropped.
pub async fn run(client: Client, options: Options, skips: Skips, meters: Arc<Meters>) {
    let parts = Parts::new(client.clone(), identity::plane(&client).await, &options, meters);
    let queues = &parts.queues;
    let cluster = context!(parts => cluster {
        client, plane_id, clusters, templates, bindings, template_queue, works, writer, events, meters;
        queue: queues.clusters.clone(),
        remedies: cluster::remedies(queues.clusters.clone(), parts.clusters.clone()),
        taint_policies: cluster::taint_policies(queues.clusters.clone(), parts.clusters.clone()),
        pauses: cluster::Asked::new(queues.clusters.clone(), parts.clusters.clone()),
        connections: Connections::new(client.clone(), queues.clusters.clone(), parts.members.clone(), parts.courier.clone()),
        agents: Agents::new(&client, &queues.clusters)
    });
    let propagate = context!(parts => propagate {
        client, interpreter, served, template_queue, templates, policies, overrides, bindings, works, clusters, writer,
        ledger, members, courier, rollouts, scaling, services, tenants, events, meters;
        skips: skips.clone(),
        member_hpas: options.member_hpas,
        pace: Pace::new(options.eviction_interval),
        bulk: Default::default(),
        heirs: Default::default(),
        patience: Default::default()
    });
    let census = context!(parts => census {
        client, served, templates, policies, overrides, bindings, works, meters;
        skips: skips.clone(),
        changed: queues.census.clone(),
        unselected: Default::default()
    });
    let profiles = context!(parts => profiles { client, served, clusters; queue: queues.profiles.clone() });
    let kinds = context!(parts => kinds {
        served, templates, policies, bindings, works, rollouts, services, template_queue;
        skips: skips,
        changed: queues.kinds.clone()
    });
    let ledger = context!(parts => ledger {
        client, ledger, bindings, works, clusters, members, tenants, writer, template_queue, events
    });
    let policies = context!(parts => policies {
        client, policies, overrides, templates, bindings, works, served, template_queue;
        queue: queues.policies.clone(),
        statuses: queues.statuses.clone()
    });
    let removals = context!(parts => removals { client, works, writer, events });
    let rollouts = context!(parts => rollouts {
        client, rollouts, clusters, templates, template_queue, members, courier, events;
        kinds: kinds.clone()
    });
    let scaling =
        context!(parts => scaling { client, scaling, served, bindings, clusters, members, tenants, events, meters });
    let services =
        context!(parts => services { client, services, templates, bindings, works, clusters, tenants, writer, events });
    let impersonation = context!(parts => impersonation { client, plane_id, clusters, works, writer, events; queue: queues.impersonation.clone() });

    let mut tasks = parts.load_rules(&cluster).await;
    tasks.push(watch(client.api(&resources::WORK, ""), Selection::all(), parts.works.clone()));
    tasks.extend(parts.bindings.watch(&client));
    tasks.push(queues.clusters.run(CLUSTER_WORKERS, move |name, _| cluster::reconcile(cluster.clone(), name)));
    tasks.push(parts.courier.run_reports());

    // A decision on a partial cache could take what is not there yet for gone, so only early delivery goes ahead.
    let early = Early::start(propagate.clone(), kinds.clone());
    parts.works.synced().await;
    parts.bindings.synced().await;
    early.hand_over().await;
    parts.members.catch_up();
    tasks.extend(Ledger::start(&ledger));
    tasks.push(kinds::start(kinds));
    tasks.extend(Scaling::start(&scaling).await);
    tasks.extend(impersonation::start(&impersonation));
    tasks.push(settings::publish(&client, &parts.plane_id, &options));
    tasks.extend(census::start(census).into_iter().chain([profiles::start(profiles), Statuses::run(policies.clone())]));
    tracing::info!("caches are loaded; reconciling");

    tasks.extend([
        queues
            .templates
            .run(template_queue::WORKERS, move |key, priority| propagate::reconcile(propagate.clone(), key, priority)),
        queues.policies.run(POLICY_WORKERS, move |key, _| policies::reconcile(policies.clone(), key)),
        queues.removals.run(REMOVAL_WORKERS, move |key, _| removals::reconcile(removals.clone(), key)),
        Task::spawn(template_queue::follow_departures(
            queues.templates.clone(),
            parts.bindings.clone(),
            queues.departures.clone(),
        )),
        Services::run(services),
        rollouts::start(rollouts),
    ]);
    while parts.templates.is_loading() {
        sleep(Duration::from_millis(20)).await;
    }
    drop(early);
    options.loading.end();
    std::future::pending().await
}

impl Parts {
    /// Returns when all has loaded but the templates, the bindings and the Works, which are the bulk.
    async fn load_rules(&self, cluster: &cluster::Context) -> Vec<Task> {
        let client = &self.client;
        let mut tasks = vec![
            watch(client.api(&resources::CLUSTER, ""), Selection::all(), self.clusters.clone()),
            watch(client.api(&resources::TAINT_POLICY, ""), Selection::all(), cluster.taint_policies.clone()),
            watch(client.api(&resources::REMEDY, ""), Selection::all(), cluster.remedies.clone()),
        ];
        tasks.extend(self.policies.watch(client).chain(self.overrides.watch(client)));
        tasks.extend(self.interpreter.sources.watch(client));
        let (pauses, quotas, tenants, services, rollouts) = tokio::join!(
            cluster.pauses.load(client),
            self.ledger.load(client),
            self.tenants.load(client),
            self.services.load(client),
            self.rollouts.load(client),
        );
        tasks.extend([pauses, quotas].into_iter().chain(tenants).chain(services).chain(rollouts));

        self.policies.synced().await;
        self.overrides.synced().await;
        self.interpreter.sources.synced().await;
        self.clusters.synced().await;
        cluster.taint_policies.synced().await;
        cluster.remedies.synced().await;
        tasks.extend(cluster.agents.start(client, &self.clusters).await);
        self.served.synced().await;
        tasks
    }

    fn new(client: Client, plane_id: String, options: &Options, meters: Arc<Meters>) -> Self {
        let queues = Queues::new();
        let statuses = queues.statuses.clone();
        let templates = Templates::new(client.clone(), queues.templates.clone(), move |id| {
            statuses.touch(Subject::Policy(id.into()))
        });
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
        let ledger = Ledger::new(options, Classes::new(queues.templates.clone(), templates.clone(), policies.clone()));
        let services = Services::new(queues.templates.clone(), queues.kinds.clone());
        let bindings = {
            let (services, templates) = (services.clone(), templates.clone());
            let (queues, ledger, members) = (queues.clone(), ledger.clone(), members.clone());
            Twins::new(&resources::BINDING, &resources::CLUSTER_BINDING, move |change| {
                ledger.on_binding(&members, &change);
                services.on_binding(&change);
                queues.on_binding(&templates, change);
            })
        };
        let events = Arc::new(Events::start(client.clone(), options.step_events));
        let works = {
            let (overrides, events, meters) = (overrides.clone(), events.clone(), meters.clone());
            let (queues, templates, members) = (queues.clone(), templates.clone(), members.clone());
            let (ledger, services, bindings) = (ledger.clone(), services.clone(), bindings.clone());
            Store::new(move |change| {
                repairs::tell(&events, &meters, &change);
                ledger.on_work(&change);
                services.on_work(&change);
                queues.on_work(&templates, &bindings, &overrides, &members, change);
            })
        };
        let rollouts = Rollouts::new(templates.clone(), queues.templates.clone(), queues.kinds.clone());
        let tenants = {
            let (queues, templates, ledger, services) =
                (queues.clone(), templates.clone(), ledger.clone(), services.clone());
            Tenants::new(move |namespace| {
                ledger.on_tenancy(namespace);
                services.on_tenancy(namespace);
                queues.on_tenancy(&templates, namespace);
            })
        };
        let clusters = {
            let (queues, templates, bindings) = (queues.clone(), templates.clone(), bindings.clone());
            let (ledger, rollouts, services) = (ledger.clone(), rollouts.clone(), services.clone());
            let (works, overrides, tenants) = (works.clone(), overrides.clone(), tenants.clone());
            Store::new(move |change| {
                ledger.on_cluster(&change);
                rollouts.on_cluster(&change);
                services.on_cluster(&change);
                let varies = !(overrides.store("").is_empty() && tenants.is_empty() && rollouts.is_empty());
                queues.on_cluster(&templates, &bindings, &works, varies, change);
            })
        };
        let sources = {
            let (queues, templates, works, members) =
                (queues.clone(), templates.clone(), works.clone(), members.clone());
            Sources::new(move |kinds| {
                queues.on_interpreter(&templates, kinds);
                members.reinterpret(&works, kinds);
            })
        };
        let interpreter = LiveInterpreter::new(client.clone(), sources, queues.templates.clone());
        let courier = Courier::new(
            client.clone(),
            plane_id.clone(),
            works.clone(),
            interpreter.clone(),
            meters.clone(),
            queues.templates.clone(),
        );
        let writing = courier.writing.clone();
        Self {
            courier,
            writer: WorkWriter { client: client.clone(), works: works.clone(), clusters: clusters.clone(), writing },
            events,
            served: Arc::new(Served::start(&client)),
            scaling: Arc::new(Scaling::new()),
            template_queue: queues.templates.clone(),
            client,
            plane_id,
            queues,
            templates,
            policies,
            overrides,
            bindings,
            works,
            clusters,
            tenants,
            interpreter,
            ledger,
            members,
            rollouts,
            services,
            meters,
        }
    }
}
