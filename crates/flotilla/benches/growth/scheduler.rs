//! The pure scheduler, placing one new workload among many clusters, and estimating the room on a large one.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use flotilla_api::binding::Binding;
use flotilla_api::cluster::Cluster;
use flotilla_plan::place::capacity::{self, Demand, Promise};
use flotilla_plan::place::schedule::{Outcome, Request, schedule};
use serde_json::{Value, from_value, json};

use crate::played::{self, Size};
use crate::report::Report;

const REPLICAS: i32 = 500;
/// How long each case is repeated for.
const SAMPLING: Duration = Duration::from_millis(300);

pub fn run(report: &Report) -> Result<()> {
    for count in [100, 1000] {
        report.section(&format!("scheduler: {REPLICAS} replicas on {count} clusters, median, in this process"));
        let clusters = (0..count).map(cluster).collect::<Result<Vec<_>>>()?;
        let names = Vec::from_iter(clusters.iter().map(|cluster| &cluster.metadata.name));
        let clusters = Vec::from_iter(&clusters);
        for (what, placement) in placements(&names) {
            let spec = json!({"resource": resource(), "replicas": REPLICAS, "placement": placement});
            let binding: Binding = from_value(json!({"spec": spec}))?;
            let room = |cluster: &Cluster| cluster.status.node_summary.as_ref().map_or(0, |nodes| nodes.ready_num);
            let decide = || schedule(&Request::of(&binding, None), &clusters, &room);
            if let Outcome::Failed { message, .. } = decide().outcome {
                bail!("the placement \"{what}\" fails: {message}");
            }
            report.figure(what, median(decide), "µs");
        }
    }
    room(report)
}

/// What the scheduler asks of each member for a dynamic division, and what keeps the answer current.
fn room(report: &Report) -> Result<()> {
    report.section("scheduler: room on a member of 5000 nodes and 20000 pods, median, in this process");
    let (nodes, pods) = played::facts(Size { nodes: 5000, pods: 20_000 })?;
    let (nodes, pods) = (Vec::from_iter(&nodes), Vec::from_iter(&pods));
    let sum = || capacity::summarize(&nodes, &pods, &[]);
    report.figure("summing it up", median(sum), "µs");

    let demand = |claim: Value| {
        let requirements = json!({"resourceRequest": {"cpu": "500m", "memory": "1Gi"}, "nodeClaim": claim});
        anyhow::Ok(Demand::of(&from_value(json!({"resource": resource(), "replicaRequirements": requirements}))?, None))
    };
    let (anywhere, pool) = (demand(Value::Null)?, demand(json!({"nodeSelector": {"example.com/pool": "pool-100"}}))?);
    let (free, promised) = (sum().free, vec![Promise { demand: pool.clone().into(), pods: 2 }; 1000]);
    for (what, demand, promised) in [
        ("an estimate", &anywhere, &[][..]),
        ("with a nodeSelector", &pool, &[]),
        ("with 1000 such workloads placed, whose pods have not come", &pool, &promised),
    ] {
        report.figure(what, median(|| capacity::estimate(&free, &[], promised, demand)), "µs");
    }
    Ok(())
}

fn resource() -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "app"})
}

fn placements(names: &[&String]) -> [(&'static str, Value); 7] {
    let divided = |weights: Value| json!({"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted", "weightPreference": weights});
    let weighted = |rules: Vec<Value>| json!({"replicaScheduling": divided(json!({"staticWeightList": rules}))});
    let by_tier = (0..5).map(|tier| {
        json!({"targetCluster": {"labelSelector": {"matchLabels": {"tier": tier.to_string()}}}, "weight": tier + 1})
    });
    let by_name =
        names.iter().zip(0..).map(|(name, n)| json!({"targetCluster": {"clusterNames": [name]}, "weight": n % 5 + 1}));
    let dynamic = divided(json!({"dynamicWeight": "AvailableReplicas"}));
    let spread = json!([
        {"spreadByField": "region", "minGroups": 3, "maxGroups": 4},
        {"spreadByField": "cluster", "minGroups": 6, "maxGroups": 10},
    ]);
    [
        ("duplicated", json!({})),
        ("duplicated, every cluster named", json!({"clusterAffinity": {"clusterNames": names}})),
        ("weighted by label", weighted(by_tier.collect())),
        ("weighted, a rule for every cluster", weighted(by_name.collect())),
        ("dynamic", json!({"replicaScheduling": dynamic})),
        ("duplicated, spread over 3-4 regions and 6-10 clusters", json!({"spreadConstraints": spread})),
        ("dynamic, spread likewise", json!({"replicaScheduling": dynamic, "spreadConstraints": spread})),
    ]
}

/// Neighbours share a region, so the first clusters by name meet no spread. Its ready nodes stand for its room.
fn cluster(number: usize) -> Result<Cluster> {
    let api = |version: String| json!({"groupVersion": version, "resources": [{"name": "deployments", "kind": "Deployment"}]});
    let apis = (0..30).map(|n| if n == 3 { "apps/v1".into() } else { format!("group-{n}.example.com/v1") }).map(api);
    let ready = json!({
        "type": "Ready", "status": "True", "reason": "ClusterReady", "message": "",
        "lastTransitionTime": "2025-01-01T00:00:00Z",
    });
    Ok(from_value(json!({
        "metadata": {"name": format!("cluster-{number:04}"), "labels": {"tier": (number % 5).to_string()}},
        "spec": {"syncMode": "Push", "region": format!("region-{}", number / 20)},
        "status": {
            "conditions": [ready],
            "apiEnablements": Vec::from_iter(apis),
            "nodeSummary": {"readyNum": 20 + number * 37 % 100},
        },
    }))?)
}

/// In microseconds.
fn median<T>(work: impl Fn() -> T) -> f64 {
    let (began, mut times) = (Instant::now(), Vec::new());
    while began.elapsed() < SAMPLING || times.len() < 3 {
        let started = Instant::now();
        black_box(work());
        times.push(started.elapsed());
    }
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e6
}
