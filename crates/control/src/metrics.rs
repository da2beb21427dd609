//! The reconcilers' metrics, under Karmada's names where it has the same one.

pub mod census;
mod members;
mod repairs;

use std::{
    sync::atomic::AtomicU64,
    time::{Duration, Instant},
};

use flotilla_api::{cluster::Cluster, keys::taint};
use flotilla_object::{Conditions, ResourceList};
use flotilla_plan::pause;
use flotilla_runtime::Metrics;
use prometheus_client::metrics::{
    counter::Counter,
    family::Family,
    gauge::Gauge,
    histogram::{Histogram, exponential_buckets},
};

use self::members::{MemberCounters, MemberRequests};

type Labels = Vec<(&'static str, String)>;
type Counters = Family<Labels, Counter>;
type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;
type Reading = fn(&Cluster) -> Option<f64>;

const CLUSTER_GAUGES: [(&str, &str, Reading); 15] = [
    ("cluster_ready_state", "1 if the cluster is ready", |c| Some(c.status.conditions.is_true("Ready").into())),
    ("cluster_paused_state", "1 while nothing is written to it", |c| Some(pause::is_paused(c).into())),
    ("cluster_restored_state", "1 while it is paused after a restore", |c| Some(pause::is_restored(c).into())),
    ("cluster_cordoned_state", "1 while it is cordoned", |c| {
        Some(c.spec.taints.iter().any(|it| it.key == taint::UNSCHEDULABLE).into())
    }),
    ("cluster_leaving_state", "1 while it is being removed", |c| Some(c.metadata.is_terminating().into())),
    ("cluster_taint_number", "Its taints", |c| Some(c.spec.taints.len() as f64)),
    ("cluster_stray_number", "Its copies that a restored control plane does not know", |c| {
        Some(c.status.delivery.as_ref().map_or(0.0, |record| record.strays.len() as f64))
    }),
    ("cluster_node_number", "Its nodes", |c| Some(c.status.node_summary.as_ref()?.total_num.into())),
    ("cluster_ready_node_number", "Its ready nodes", |c| Some(c.status.node_summary.as_ref()?.ready_num.into())),
    ("cluster_cpu_allocatable_number", "CPUs that its pods may request", |c| allocatable(c, "cpu")),
    ("cluster_cpu_allocated_number", "CPUs that its pods have requested", |c| allocated(c, "cpu")),
    ("cluster_memory_allocatable_bytes", "Memory that its pods may request", |c| allocatable(c, "memory")),
    ("cluster_memory_allocated_bytes", "Memory that its pods have requested", |c| allocated(c, "memory")),
    ("cluster_pod_allocatable_number", "Pods that it has room for", |c| allocatable(c, "pods")),
    ("cluster_pod_allocated_number", "Pods on its nodes", |c| allocated(c, "pods")),
];

pub struct Meters {
    pub leading: Gauge,
    pub propagation: Durations,
    pub execution: Durations,
    pub autoscaling: Durations,
    pub cron: Durations,
    pub creates: MemberCounters,
    pub updates: MemberCounters,
    pub deletes: MemberCounters,
    pub census: census::Census,
    pub repairs: repairs::Repairs,
    schedules: Counters,
    pub requests: MemberRequests,
    deliveries: Histograms,
    clusters: [Gauges; CLUSTER_GAUGES.len()],
}

impl Meters {
    pub fn register(metrics: &Metrics) -> Self {
        let histograms = |name, help| {
            let buckets: fn() -> Histogram = || Histogram::new(exponential_buckets(0.001, 2.0, 18));
            metrics.register(name, help, Family::new_with_constructor(buckets))
        };
        let durations = |name, help| Durations(histograms(name, help));
        let counters = |name, help| metrics.register(name, help, Counters::default());
        let by_member = |name, help| MemberCounters::new(counters(name, help));
        Self {
            leading: metrics.register("leader_election_master_status", "1 on the replica that leads", Gauge::default()),
            propagation: durations("binding_sync_work_duration_seconds", "One pass from a template to its Works"),
            execution: durations("work_sync_workload_duration_seconds", "One reconcile from a Work to its member"),
            autoscaling: durations("federatedhpa_process_duration_seconds", "One reconcile of a FederatedHPA"),
            cron: durations("cronfederatedhpa_process_duration_seconds", "One reconcile of a CronFederatedHPA"),
            creates: by_member("create_resource_to_cluster", "Objects created on members"),
            updates: by_member("update_resource_to_cluster", "Objects updated on members"),
            deletes: by_member("delete_resource_from_cluster", "Objects deleted from members"),
            census: census::Census::register(metrics),
            repairs: repairs::Repairs::register(metrics),
            schedules: counters("karmada_scheduler_schedule_attempts", "Scheduling results that were news"),
            requests: MemberRequests {
                durations: histograms("member_request_duration_seconds", "Requests to a member, watches aside"),
                errors: by_member("member_request_errors", "Requests that a member failed, refused or did not answer"),
            },
            deliveries: histograms("template_delivery_duration_seconds", "From a change until a member has it"),
            clusters: CLUSTER_GAUGES.map(|(name, help, _)| metrics.register(name, help, Gauges::default())),
        }
    }

    pub fn scheduled(&self, placed: bool) {
        self.schedules.get_or_create(&vec![("result", if placed { "scheduled" } else { "error" }.into())]).inc();
    }

    pub fn delivered(&self, cluster: &str, took: Duration) {
        self.deliveries.get_or_create(&vec![("member_cluster", cluster.into())]).observe(took.as_secs_f64());
    }

    /// With no cluster, its series end.
    pub fn cluster(&self, name: &str, cluster: Option<&Cluster>) {
        let labels = vec![("member_cluster", name.to_owned())];
        if cluster.is_none() {
            self.deliveries.remove(&labels);
            self.requests.durations.remove(&labels);
            for counters in [&self.creates, &self.updates, &self.deletes, &self.requests.errors] {
                counters.forget(name);
            }
        }
        for (gauges, (_, _, read)) in self.clusters.iter().zip(CLUSTER_GAUGES) {
            match cluster.and_then(read) {
                Some(value) => drop(gauges.get_or_create(&labels).set(value)),
                None => drop(gauges.remove(&labels)),
            }
        }
    }

    /// A replica that no longer leads knows nothing of clusters.
    pub fn stand_down(&self) {
        self.clusters.iter().for_each(Family::clear);
        self.census.show(Default::default());
    }
}

pub struct Durations(Histograms);

impl Durations {
    pub async fn time<T, E>(&self, work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let started = Instant::now();
        let result = work.await;
        self.0.get_or_create(&vec![outcome(&result)]).observe(started.elapsed().as_secs_f64());
        result
    }
}

fn outcome<T, E>(result: &Result<T, E>) -> (&'static str, String) {
    ("result", if result.is_ok() { "success" } else { "error" }.into())
}

fn allocatable(cluster: &Cluster, resource: &str) -> Option<f64> {
    Some(amount(&cluster.status.resource_summary.as_ref()?.allocatable, resource))
}

fn allocated(cluster: &Cluster, resource: &str) -> Option<f64> {
    Some(amount(&cluster.status.resource_summary.as_ref()?.allocated, resource))
}

fn amount(list: &ResourceList, resource: &str) -> f64 {
    list.get(resource).map_or(0.0, |quantity| quantity.as_f64())
}
