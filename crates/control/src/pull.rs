//! The control plane's side of pull mode: it lets agents in, keeps their rights, and notices when one falls silent.

mod approver;
mod grants;
mod heartbeats;
mod welcome;

use std::sync::Arc;

use flotilla_object::ApiResource;
use flotilla_runtime::{Client, Queue, Store, Task, builtin};

use self::{grants::Grants, heartbeats::Heartbeats};
use crate::cache::CachedCluster;

/// The kinds that `flotilla_plan::cluster::agent::rights` deals in, in the order of withdrawal.
static KINDS: [&ApiResource; 6] = [
    &builtin::ROLE_BINDING,
    &builtin::ROLE,
    &builtin::SECRET,
    &builtin::LEASE,
    &builtin::CLUSTER_ROLE_BINDING,
    &builtin::CLUSTER_ROLE,
];

pub struct Agents {
    pub grants: Grants,
    pub heartbeats: Heartbeats,
}

impl Agents {
    /// A change to what is kept for an agent puts its cluster on `clusters`.
    pub fn new(client: &Client, clusters: &Arc<Queue<String>>) -> Self {
        Self { grants: Grants::new(client.clone(), clusters), heartbeats: Heartbeats::new(client) }
    }

    pub async fn start(&self, client: &Client, clusters: &Arc<Store<CachedCluster>>) -> Vec<Task> {
        let mut tasks = self.grants.start().await;
        tasks.extend(approver::start(&Arc::new(approver::Context {
            client: client.clone(),
            clusters: clusters.clone(),
        })));
        tasks.push(Task::spawn(welcome::run(client.clone())));
        tasks
    }
}
