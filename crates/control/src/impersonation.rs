//! Keeps on each member the ClusterRole and binding that let the proxy act for the control plane's users.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use flotilla_api::{accounts, keys::annotation, names, resources, work::Work};
use flotilla_object::ObjectMeta;
use flotilla_plan::{
    apply::removal::Cause,
    cluster::impersonation::{self, Grantees, Role, RoleBinding},
    report::verdict,
};
use flotilla_runtime::{Client, Key, Priority, Queue, Selection, Store, Task, Typed, builtin, watch};
use serde_json::Value;

use crate::{
    cache::{CachedCluster, CachedWork},
    events::Events,
    works::WorkWriter,
};

const WORKERS: usize = 2;

pub struct Context {
    pub client: Client,
    pub plane_id: String,
    pub queue: Arc<Queue<String>>,
    pub clusters: Arc<Store<CachedCluster>>,
    pub works: Arc<Store<CachedWork>>,
    pub writer: WorkWriter,
    pub events: Arc<Events>,
}

struct Grants {
    roles: Arc<Store<Typed<Role>>>,
    bindings: Arc<Store<Typed<RoleBinding>>>,
}

pub fn start(cx: &Arc<Context>) -> Vec<Task> {
    let queue = &cx.queue;
    let [on_role, on_binding] = [(); 2].map(|()| {
        let (queue, clusters) = (queue.clone(), cx.clusters.clone());
        move |is_replay: bool| {
            if !is_replay {
                clusters.keys("").into_iter().for_each(|cluster| queue.add(cluster.name, Priority::Fresh));
            }
        }
    });
    let (roles, bindings) = (Store::new(move |it| on_role(it.replay)), Store::new(move |it| on_binding(it.replay)));

    let api = |resource| cx.client.api(resource, "");
    let mut tasks = vec![
        watch(api(&builtin::CLUSTER_ROLE), Selection::all(), roles.clone()),
        watch(api(&builtin::CLUSTER_ROLE_BINDING), Selection::all(), bindings.clone()),
    ];
    let (cx, grants) = (cx.clone(), Arc::new(Grants { roles, bindings }));
    tasks.push(queue.run(WORKERS, move |name, _| reconcile(cx.clone(), grants.clone(), name)));
    tasks
}

async fn reconcile(cx: Arc<Context>, grants: Arc<Grants>, name: String) -> Result<()> {
    // Half of the grants would take the others' access away.
    grants.roles.synced().await;
    grants.bindings.synced().await;
    // What becomes of the Works of a cluster that is being removed is that removal's to decide.
    let Some(cluster) = cx.clusters.get(&Key::new("", &name)).filter(|it| !it.0.metadata.is_terminating()) else {
        return Ok(());
    };
    let (roles, bindings) = (grants.roles.all(), grants.bindings.all());
    let grantees = Grantees::of(&name, roles.iter().map(|it| &it.0), bindings.iter().map(|it| &it.0));

    let namespace = names::execution_namespace(&name);
    // Karmada's role serves until somebody's access changes.
    let karmadas =
        cx.works.get(&Key::new(&namespace, &impersonation::karmadas_work())).map(|it| it.parse()).transpose()?;
    if karmadas.is_some_and(|work| work.metadata.annotation(annotation::INHERITED) == Some(&grantees.digest())) {
        return Ok(());
    }
    let (mut others, mut are_applied) = (cx.works.keys_where(&namespace, |_, work| work.is_system), true);
    for manifest in impersonation::manifests(&cx.plane_id, &cluster.0, &grantees).into_iter().flatten() {
        let key = Key::new(&namespace, &impersonation::work_name(&manifest));
        others.retain(|other| *other != key);
        let cached = cx.works.get(&key);
        // A user who propagates a role of this name has taken the matter over.
        if cached.as_ref().is_some_and(|cached| cached.template.is_some()) {
            continue;
        }
        let existing = cached.map(|cached| cached.parse()).transpose()?;
        // The next Work is made when a deleted one has gone.
        if let Some(deleted) = existing.as_ref().filter(|work| work.metadata.is_terminating()) {
            cx.writer.abandon(deleted).await?;
            are_applied = false;
            continue;
        }
        are_applied &= existing.as_ref().and_then(verdict::attempt).is_some_and(|(applied, _)| applied);
        if store(&cx, ObjectMeta::named(&namespace, &key.name), manifest, existing).await? {
            let message = "The proxy's grants are on their way";
            cx.events.step_on(&resources::CLUSTER, &cluster.0.metadata, "SyncImpersonationConfigSucceed", message);
        }
    }
    // A role under an earlier name keeps the proxy working until its successor is there.
    for key in others.iter().filter(|key| are_applied && key.name.starts_with(names::IMPERSONATOR)) {
        let Some(cached) = cx.works.get(key).filter(|cached| cached.template.is_none()) else { continue };
        let work = cached.parse()?;
        if work.spec.workload.manifests.first().is_some_and(accounts::is_grant) {
            cx.writer.withdraw(&work, Cause::Unneeded).await?;
        }
    }
    Ok(())
}

/// Whether it wrote.
async fn store(cx: &Context, place: ObjectMeta, manifest: Value, existing: Option<Work>) -> Result<bool> {
    let work = impersonation::work(place, manifest, existing.as_ref(), &uuid::Uuid::new_v4().to_string());
    let differs = Some(&work) != existing.as_ref();
    if differs {
        cx.writer.store(&work).await.context("cannot store a Work")?;
    }
    Ok(differs)
}
