//! What a request leaves unsaid: how many replicas there are, and where etcd keeps its data.
//!
//! It is chosen once, from the host's nodes, so an installation keeps its shape when the host or the defaults change.

use anyhow::{Context, Result};
use flotilla_object::{ApiResource, NodeSelector, ObjectExt, Taint, Toleration};
use flotilla_runtime::builtin::NODE;
use flotilla_runtime::{Client, Selection};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::members::claim_name;
use super::rights::{CLAIM, STATEFUL_SET};
use super::{Etcd, INSTANCE_LABEL, Installation, Part, Storage, Stored, Workload, host_rules, observe};

/// With fewer nodes, losing one can take etcd's quorum however the members lie.
pub(super) const NODES: usize = 3;

/// The default is that of a small host, and of every installation that has none stored.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Shape {
    pub etcd: u32,
    pub api_server: u32,
    pub flotilla: u32,
    /// Whether etcd's data is in claims, and not in a host path.
    pub claims: bool,
}

/// Which of these the user has not set.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Unset {
    pub etcd: bool,
    pub api_server: bool,
    pub flotilla: bool,
    pub storage: bool,
}

impl Unset {
    pub const ALL: Self = Self { etcd: true, api_server: true, flotilla: true, storage: true };
}

impl Default for Shape {
    fn default() -> Self {
        Self { etcd: 1, api_server: 1, flotilla: 1, claims: false }
    }
}

/// Fills in what is `unset`: as it was chosen for `stored`, or else as suits the host.
pub async fn fit(client: &Client, wanted: &mut Installation, unset: Unset, stored: Option<&Stored>) -> Result<()> {
    let shape = match stored {
        Some(stored) => kept(stored),
        None => first(client, wanted).await?,
    };
    fill(wanted, unset, shape);
    Ok(())
}

fn kept(Stored { installation, started, .. }: &Stored) -> Shape {
    let members = installation.local_etcd().filter(|_| *started).map(|etcd| etcd.workload.replicas);
    Shape { etcd: members.unwrap_or(installation.shape.etcd), ..installation.shape }
}

async fn first(client: &Client, wanted: &Installation) -> Result<Shape> {
    let ours = Selection::labels(format!("{INSTANCE_LABEL}={}", wanted.name));
    let sets = visible(client, &STATEFUL_SET, &wanted.namespace, &ours).await?;
    let claims = visible(client, &CLAIM, &wanted.namespace, &ours).await?;
    if let Some(shape) = of_remains(wanted, &sets, &claims) {
        return Ok(shape);
    }
    let nodes = visible(client, &NODE, "", &Selection::all()).await?;
    Ok(Shape { claims: host_rules::assigns_users(client, &wanted.namespace).await?, ..for_nodes(wanted, &nodes) })
}

/// None, if the user may not list them. Whether that stops the installation is for its checks to say.
async fn visible(client: &Client, kind: &ApiResource, namespace: &str, which: &Selection) -> Result<Vec<Value>> {
    match client.api(kind, namespace).list(which).await {
        Err(error) if error.code() == Some(403) => Ok(Vec::new()),
        listed => listed.with_context(|| format!("cannot list the host's {}", kind.plural)),
    }
}

/// Of an installation that has lost its record. Any other shape would put an empty etcd in the place of its own.
fn of_remains(wanted: &Installation, sets: &[Value], claims: &[Value]) -> Option<Shape> {
    let (lone, name) = (wanted.object_name(Part::Etcd), sets.iter().chain(claims).next()?.name());
    let (etcd, servers) = if name == lone || name == claim_name(&lone) { (1, 1) } else { (3, 2) };
    Some(Shape { etcd, api_server: servers, flotilla: servers, claims: !claims.is_empty() })
}

fn for_nodes(wanted: &Installation, nodes: &[Value]) -> Shape {
    let count = |workload: &Workload, several| if usable(workload, nodes) >= NODES { several } else { 1 };
    Shape {
        etcd: wanted.local_etcd().map_or(1, |etcd| count(&etcd.workload, 3)),
        api_server: count(&wanted.api_server, 2),
        flotilla: count(&wanted.flotilla, 2),
        claims: false,
    }
}

fn fill(wanted: &mut Installation, unset: Unset, shape: Shape) {
    wanted.shape = shape;
    if unset.api_server {
        wanted.api_server.replicas = shape.api_server;
    }
    if unset.flotilla {
        wanted.flotilla.replicas = shape.flotilla;
    }
    let Etcd::Local(etcd) = &mut wanted.etcd else { return };
    if unset.storage && shape.claims {
        etcd.storage = Storage::default_claim();
    }
    let is_for_one = match &etcd.storage {
        Storage::HostPath { .. } => false,
        Storage::Claim { template } => template.at(&["spec", "volumeName"]).is_some(),
        Storage::EmptyDir { .. } => true,
    };
    if unset.etcd {
        etcd.workload.replicas = if is_for_one { 1 } else { shape.etcd };
    }
}

/// How many of the nodes could take a pod of the workload now, their free resources aside.
pub(super) fn usable(workload: &Workload, nodes: &[Value]) -> usize {
    let tolerations: Vec<_> = workload.tolerations.iter().filter_map(|it| Toleration::deserialize(it).ok()).collect();
    let required = ["nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution"];
    let terms = workload.affinity.as_ref().and_then(|affinity| NodeSelector::deserialize(affinity.at(&required)?).ok());
    let takes = |node: &&Value| {
        let labels = node.labels().map(|(key, value)| (key.into(), value.into())).collect();
        let mut taints = node.list_at(&["spec", "taints"]).iter().filter_map(|it| Taint::deserialize(it).ok());
        observe::is_ready(node)
            && !node.is_terminating()
            && node["spec"]["unschedulable"] != true
            && node.label("kubernetes.io/os").is_none_or(|system| system == "linux")
            && workload.node_selector.iter().all(|(key, value)| node.label(key) == Some(value))
            && terms.as_ref().is_none_or(|terms| terms.matches(node.name(), &labels))
            && !taints.any(|taint| taint.repels(&tolerations))
    };
    nodes.iter().filter(takes).count()
}

/// What one lost disk would cost, if it is more than a member. `nodes` are those that are known to have a member each.
pub fn risk(wanted: &Installation, nodes: &[&str]) -> Option<String> {
    const COST: &str = "Losing it loses every template, policy and member's credential that no backup has. The \
                        members' workloads would run on, unmanaged";
    let etcd = wanted.local_etcd()?;
    if etcd.workload.replicas > 1 {
        let shared = nodes.iter().find(|node| nodes.iter().filter(|other| other == node).count() > 1)?;
        return Some(format!(
            "several etcd members share the node {shared}. Losing it stops the control plane until a backup is restored"
        ));
    }
    let place = match (&etcd.storage, nodes) {
        (Storage::HostPath { .. }, [node]) => format!("the disk of the node {node}"),
        (Storage::HostPath { .. }, _) => "the disk of one node".into(),
        (Storage::Claim { .. }, _) => "one volume".into(),
        (Storage::EmptyDir { .. }, _) => "one pod's emptyDir".into(),
    };
    Some(format!(
        "etcd has one member, so the only copy of its data is on {place}. {COST}. Take backups, or install on \
         {NODES} schedulable nodes"
    ))
}

#[cfg(test)]
mod tests;
