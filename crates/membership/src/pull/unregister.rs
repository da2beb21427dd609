//! `unregister`: delete the Cluster, wait for the control plane to let go of it, then remove the agent.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use flotilla_api::accounts::Accounts;
use flotilla_api::agent;
use flotilla_api::cluster::{Cluster, SyncMode};
use flotilla_api::names::Identity;
use flotilla_api::resources::CLUSTER;
use flotilla_install::progress::Progress;
use flotilla_object::{ApiResource, syntax};
use flotilla_runtime::builtin::POD;
use flotilla_runtime::{Client, Selection, wait};
use serde_json::Value;

use super::deployment::{self, AGENT, Workload};
use super::{credential, reported};
use crate::leftovers::Sweep;
use crate::revocation::Holdings;
use crate::{DEFAULT_NAMESPACE, Left, Member, Place, Unjoin, Unjoined, check_names, objects, plane_id, tally};

static REPLICA_SET: ApiResource = ApiResource::namespaced("apps", "v1", "ReplicaSet", "replicasets");
const PODS_WAIT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Unregister {
    pub removal: Unjoin,
    /// The agent's, on the member.
    pub namespace: String,
    pub deployment: String,
}

/// Takes a pull member out. Without `plane`, the agent's own credential is used.
pub async fn unregister(
    plane: Option<&Client>,
    member: &Member,
    request: &Unregister,
    progress: &dyn Progress,
) -> Result<Unjoined> {
    let name = &request.removal.name;
    check_names(name, DEFAULT_NAMESPACE)?;
    syntax::dns_label(&request.namespace).map_err(|problem| anyhow!("invalid --namespace: {problem}"))?;
    let (id, mut report) = (member.id().await.context("cannot use the member")?, Unjoined::default());
    let identity = Identity::new(&CLUSTER.api_version(), &CLUSTER.kind, "", name);
    let (found, own) = (find(plane, member, request).await, reported::accounts(name, &request.namespace));
    let reporting = found.iter().flatten().map(|(_, cluster)| cluster).find(|it| Accounts::of(it).suffix.is_some());
    let holdings = Holdings::new(super::mark(name), own, DEFAULT_NAMESPACE, reporting);
    let doomed = holdings.doomed(&member.client).await;
    match found {
        Ok(Some((plane, cluster))) => {
            ensure!(cluster.spec.sync_mode == SyncMode::Pull, "{name} is in push mode; use `flotilla unjoin`");
            ensure!(
                ["", &id].contains(&&*cluster.spec.id),
                "{} is not the cluster {name}; check --cluster-kubeconfig and --cluster-context",
                member.client.server()
            );
            report.remove_cluster(&plane, &cluster, Some(&member.client), &request.removal, progress).await?;
        }
        Ok(None) if plane.is_some() => {}
        Ok(None) => progress.note(&format!(
            "the agent has no rights on the control plane; if the Cluster is still there, run `flotilla unjoin {name}`"
        )),
        Err(error) if request.removal.force => {
            report.left.push(Left { place: Place::Plane, why: format!("{error:#}"), object: identity });
        }
        Err(error) => anyhow::bail!("{error:#}\nNothing was changed. To remove the agent all the same, add --force."),
    }
    let cleared = clear(member, request, &holdings, doomed, &mut report).await;
    cleared.context("the member is not yet cleared; run unregister again")?;
    ensure!(!report.removed.is_empty(), "{name} is not registered, and the member has no agent of that name");
    Ok(report)
}

async fn find(plane: Option<&Client>, member: &Member, request: &Unregister) -> Result<Option<(Client, Cluster)>> {
    let name = &request.removal.name;
    if let Some(plane) = plane {
        plane_id(plane).await?;
        return Ok(plane.api(&CLUSTER, "").get(name).await?.map(|cluster| (plane.clone(), cluster)));
    }
    let stored = credential::stored(member, &request.namespace).await?;
    let stored = stored.filter(|stored| agent::cluster_of(&stored.holder.user) == Some(name)).with_context(|| {
        let namespace = &request.namespace;
        format!("the member has no credential of {name} in {namespace}; check the name, or pass --karmada-config")
    })?;
    let Some(cluster) = stored.cluster(name).await.context("cannot use the control plane")? else { return Ok(None) };
    Ok(Some((Client::new(&stored.config)?, serde_json::from_value(cluster)?)))
}

async fn clear(
    member: &Member,
    request: &Unregister,
    holdings: &Holdings,
    doomed: Vec<Identity>,
    report: &mut Unjoined,
) -> Result<()> {
    let (Unregister { removal, namespace, .. }, client) = (request, &member.client);
    let mut sweep = Sweep::new(client, Place::Member, &holdings.mark, removal.dry_run).expecting(doomed);
    sweep.remove(&deployment::deployment(namespace, &request.deployment, "", &Workload::default())).await?;
    if !removal.dry_run && !sweep.removed.is_empty() {
        let gone = || async {
            for kind in [&POD, &REPLICA_SET] {
                let left: Vec<Value> =
                    client.api(kind, namespace).list(&Selection::labels(format!("app={AGENT}"))).await?;
                ensure!(left.is_empty(), "some are left");
            }
            Ok(())
        };
        // Pods that linger only keep the namespace, and the report says so.
        let _ = wait::until("the agent's pods to go", PODS_WAIT, gone).await;
    }
    tally::remove(client, None, removal).await;
    holdings.remove(&mut sweep).await?;
    // The credential goes last, so that a run which is cut short can be repeated.
    let own = deployment::account(namespace).into_iter().rev().chain([deployment::secret(namespace)]);
    for object in [objects::namespace(DEFAULT_NAMESPACE)].into_iter().chain(own) {
        sweep.remove(&object).await?;
    }
    sweep.remove(&objects::namespace(namespace)).await?;
    report.add(Place::Member, sweep);
    report.revoke_impersonation(client, holdings, removal).await;
    Ok(())
}
