//! The control plane's side of pull mode: it lets agents in, keeps their rights, and notices when one falls silent.

mod approver;
mod grants;
mod heartbeats;
mod welcome;

use std::sync::Arc;

use flotilla_object::ApiResource;
use flotilla_runtime::{Client, Queue, Task, builtin};

use self::{grants::Grants, heartbeats::Heartbeats};
use crate::plane::Plane;

static ROLE: ApiResource = ApiResource::namespaced("rbac.authorization.k8s.io", "v1", "Role", "roles");
static ROLE_BINDING: ApiResource =
    ApiResource::namespaced("rbac.authorization.k8s.io", "v1", "RoleBinding", "rolebindings");
/// The kinds that `flotilla_plan::cluster::agent::rights` deals in, in the order of withdrawal.
static KINDS: [&ApiResource; 6] =
    [&ROLE_BINDING, &ROLE, &builtin::SECRET, &builtin::LEASE, &builtin::CLUSTER_ROLE_BINDING, &builtin::CLUSTER_ROLE];

pub struct Agents {
    pub grants: Grants,
    pub heartbeats: Heartbeats,
}

impl Agents {
    /// A change to what is kept for an agent puts its cluster on `clusters`.
    pub fn new(client: &Client, clusters: &Arc<Queue<String>>) -> Self {
        Self { grants: Grants::new(client.clone(), clusters), heartbeats: Heartbeats::new(client) }
    }

    pub async fn start(plane: &Arc<Plane>) -> Vec<Task> {
        let mut tasks = plane.agents.grants.start().await;
        tasks.extend(approver::start(plane));
        tasks.push(Task::spawn(welcome::run(plane.client.clone())));
        tasks
    }
}
