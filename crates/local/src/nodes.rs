//! Simulated nodes for a local member: pods are bound and reported ready, and nothing runs.
//!
//! This stands in for the scheduler, the kubelets and a metrics server. It writes only what is missing, so a
//! restart changes no node and no pod.

mod api_service;
mod metrics;
mod pod;
mod usage;

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result};
use flotilla_object::{ObjectExt, Time};
use flotilla_runtime::builtin::{NODE, POD};
use flotilla_runtime::{Client, Deletion, Key, Manner, Priority, Queue, Selection, Store, clock, manifest, watch};
use k8s_openapi::api::core::v1::{Binding, Node, NodeCondition, NodeStatus, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{self as meta, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

pub use self::metrics::Metrics;
use self::pod::Step;

/// The nodes of every simulated member, in the order in which they register.
pub const NAMES: [&str; 2] = ["node-1", "node-2"];

const WORKERS: usize = 8;
const FIRST_POD_IP: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 1);

struct Simulator {
    client: Client,
    nodes: Arc<Store<Value>>,
    pods: Arc<Store<Value>>,
    /// Counts bindings, so that pods go to the nodes round-robin.
    bound: AtomicUsize,
    next_ip: AtomicU32,
}

/// Registers the nodes and tends their pods until `shutdown`.
pub async fn simulate(client: Client, metrics: Option<Metrics>, shutdown: CancellationToken) -> Result<()> {
    let Some(metrics) = metrics else {
        api_service::withdraw(&client).await?;
        register(&client).await?;
        return tend(client, &shutdown).await;
    };
    let ready = Arc::new(AtomicBool::new(false));
    let _server = metrics::serve(client.clone(), &metrics, ready.clone()).await?;
    register(&client).await?;
    let announce = async {
        shutdown.run_until_cancelled(api_service::register(&client, &metrics)).await.transpose()?;
        ready.store(true, Relaxed);
        Ok(())
    };
    tokio::try_join!(announce, tend(client.clone(), &shutdown)).map(drop)
}

async fn tend(client: Client, shutdown: &CancellationToken) -> Result<()> {
    let queue = Queue::<Key>::new("pods");
    let pods = Store::<Value>::new({
        let queue = queue.clone();
        move |change| queue.add(change.key.clone(), Priority::Fresh)
    });
    // A new label on a node may let a waiting pod run.
    let nodes = Store::<Value>::new({
        let (queue, pods) = (queue.clone(), pods.clone());
        move |_| {
            let waiting = pods.all().into_iter().filter(|pod| pod.str_at(&["spec", "nodeName"]).is_empty());
            waiting.for_each(|pod| queue.add(Key::of(&pod), Priority::Fresh));
        }
    });
    let _watches = [(&NODE, &nodes), (&POD, &pods)]
        .map(|(kind, store)| watch(client.api(kind, ""), Selection::all(), store.clone()));
    shutdown.run_until_cancelled(futures::future::join(nodes.synced(), pods.synced())).await;

    let in_use = pods.all().into_iter().filter_map(|pod| pod.str_at(&["status", "podIP"]).parse::<Ipv4Addr>().ok());
    let next_ip = in_use.map(|ip| ip.to_bits().wrapping_add(1)).max().unwrap_or(FIRST_POD_IP.to_bits()).into();
    let simulator = Arc::new(Simulator { client, nodes, pods, bound: AtomicUsize::new(0), next_ip });
    let _workers = queue.run(WORKERS, move |key, _| simulator.clone().advance(key));
    shutdown.cancelled().await;
    Ok(())
}

/// A node that exists is left as it is, with whatever labels and capacity a user has given it.
async fn register(client: &Client) -> Result<()> {
    for name in NAMES {
        match client.api(&NODE, "").create::<Value>(&node(name, clock::now())).await {
            Err(error) if error.is_already_exists() => {}
            other => drop(other.with_context(|| format!("cannot register {name}"))?),
        }
    }
    Ok(())
}

fn node(name: &str, now: Time) -> Node {
    let capacity =
        manifest::quantities(&[("cpu", "16"), ("memory", "64Gi"), ("pods", "110"), ("ephemeral-storage", "100Gi")]);
    let ready = NodeCondition {
        type_: "Ready".into(),
        status: "True".into(),
        reason: Some("KubeletReady".into()),
        message: Some("This node is simulated: its pods are reported ready, and nothing runs".into()),
        last_transition_time: Timestamp::from_second(now.unix()).ok().map(meta::Time),
        last_heartbeat_time: None,
    };
    let labels = manifest::string_map(&[("kubernetes.io/hostname", name), ("kubernetes.io/os", "linux")]);
    let status = NodeStatus {
        capacity: Some(capacity.clone()),
        allocatable: Some(capacity),
        conditions: Some(vec![ready]),
        ..Default::default()
    };
    Node { metadata: ObjectMeta { labels: Some(labels), ..manifest::named(name) }, spec: None, status: Some(status) }
}

impl Simulator {
    async fn advance(self: Arc<Self>, key: Key) -> Result<()> {
        let Some(pod) = self.pods.get(&key) else { return Ok(()) };
        let api = self.client.api(&POD, &key.namespace);
        let status = match pod::next_step(&pod, &self.nodes.all()) {
            None => return Ok(()),
            Some(Step::Remove) => {
                api.delete(&key.name, Deletion { manner: Manner::WithoutGrace, ..Deletion::of(pod.uid()) }).await?;
                return Ok(());
            }
            Some(Step::Bind(nodes)) => {
                let node = nodes.get(self.bound.fetch_add(1, Relaxed) % nodes.len().max(1));
                let binding = Binding {
                    metadata: ObjectMeta { uid: Some(pod.uid().into()), ..manifest::named(&key.name) },
                    target: ObjectReference {
                        kind: Some("Node".into()),
                        name: node.map(ToString::to_string),
                        ..Default::default()
                    },
                };
                api.create_at::<Value>(&key.name, "binding", &json!(binding)).await?;
                return Ok(());
            }
            Some(Step::Unschedulable) => pod::unschedulable(clock::now()),
            Some(Step::FailToPull) => pod::unpulled(&pod),
            Some(Step::Start) => pod::started(&pod, self.next_ip.fetch_add(1, Relaxed).into(), clock::now()),
        };
        let patch = json!({"metadata": {"resourceVersion": pod.resource_version()}, "status": status});
        self.pods.record(api.merge_patch_status(&key.name, &patch).await?);
        Ok(())
    }
}
