//! `unjoin`: delete the Cluster, wait for the control plane to let go of it, then clear what is left.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use flotilla_api::accounts::{self, Accounts};
use flotilla_api::cluster::{Cluster, SyncMode};
use flotilla_api::keys::{annotation, condition, finalizer};
use flotilla_api::names::{self, Identity};
use flotilla_api::pause;
use flotilla_api::resources::{CLUSTER, WORK};
use flotilla_api::work::Work;
use flotilla_install::progress::Progress;
use flotilla_object::{Conditions, ObjectExt};
use flotilla_runtime::builtin::NAMESPACE;
use flotilla_runtime::{Api, Client, Deletion, Selection, discovery};
use serde_json::{Value, json};

use super::leftovers::{Left, Place, Sweep};
use super::revocation::{self, Holdings};
use super::{DEFAULT_NAMESPACE, Mark, Member, check_names, cluster_id, objects, plane_id, tally};

/// A cluster to take out of the control plane.
#[derive(Clone, Debug)]
pub struct Unjoin {
    pub name: String,
    /// By default, the one that the Cluster names.
    pub namespace: Option<String>,
    pub delete_workloads: bool,
    /// Once `wait` is over, end the unjoin whatever blocks it.
    pub force: bool,
    pub wait: Duration,
    pub dry_run: bool,
}

/// What an unjoin did, or in a dry run would do.
#[derive(Debug, Default)]
pub struct Unjoined {
    pub removed: Vec<(Place, Identity)>,
    pub left: Vec<Left>,
    /// The blocker that `force` overrode.
    pub forced_past: Option<String>,
    /// What became of the control plane's credential, where the lists do not say it all.
    pub credential: Option<String>,
    /// The names of the impersonator's role and binding, as the Cluster's Works had them.
    pub(super) grants: BTreeSet<String>,
}

/// Takes a cluster out of `plane`. Without `member`, it rests with the control plane to revoke its credential.
pub async fn unjoin(
    plane: &Client,
    member: Option<&Member>,
    request: &Unjoin,
    progress: &dyn Progress,
) -> Result<Unjoined> {
    let name = &request.name;
    check_names(name, request.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE))?;
    let plane_id = plane_id(plane).await?;
    let cluster: Option<Cluster> = plane.api(&CLUSTER, "").get(name).await?;
    let namespace = namespace(request, cluster.as_ref())?;
    let member = reach(member, cluster.as_ref(), request).await?;

    let holdings =
        Holdings::new(Mark::new(&plane_id, name), Accounts::own(&plane_id, name), &namespace, cluster.as_ref());
    let doomed = if let Ok(client) = member { holdings.doomed(client).await } else { Vec::new() };

    let (mut report, mut outcome) = (Unjoined::default(), None);
    if let Some(cluster) = &cluster {
        report.remove_cluster(plane, cluster, member.as_ref().ok().copied(), request, progress).await?;
        outcome = revocation::outcome(plane, cluster).await;
        if cluster.spec.sync_mode == SyncMode::Pull {
            report.credential = outcome.map(|event| event.str_at(&["message"]).into());
            progress.note(&format!("the agent stays on the member, idle; `flotilla unregister {name}` removes it"));
            return Ok(report);
        }
    }
    let mut sweep = Sweep::new(plane, Place::Plane, &holdings.mark, request.dry_run);
    for secret in objects::on_plane(name, &namespace) {
        sweep.remove(&secret).await?;
    }
    report.add(Place::Plane, sweep);
    let mut met_mark = false;
    match member {
        Ok(client) => {
            tally::remove(client, Some(&plane_id), request).await;
            met_mark = report.clear_member(client, &holdings, doomed, request).await?;
        }
        Err(why) => report.hear_of_credential(outcome, &holdings, &why, request),
    }
    // With no Cluster, this run may still have finished an unjoin or a join that was cut short.
    ensure!(
        met_mark || !report.removed.is_empty(),
        "there is no cluster {name}; `kubectl get clusters` lists those that are joined"
    );
    report.left.sort();
    report.left.dedup();
    Ok(report)
}

fn namespace(request: &Unjoin, cluster: Option<&Cluster>) -> Result<String> {
    let recorded = cluster.and_then(|cluster| cluster.spec.secret_ref.as_ref()).map(|secret| &secret.namespace);
    if let (Some(recorded), Some(given)) = (recorded, &request.namespace) {
        ensure!(
            recorded == given,
            "{} was joined with --cluster-namespace {recorded}; leave the flag out",
            request.name
        );
    }
    Ok(recorded.or(request.namespace.as_ref()).map_or(DEFAULT_NAMESPACE, String::as_str).into())
}

/// The member's client, once it is sure to be the cluster in question; or why there is none to use.
async fn reach<'a>(
    member: Option<&'a Member>,
    cluster: Option<&Cluster>,
    request: &Unjoin,
) -> Result<Result<&'a Client, String>> {
    let Some(Member { client, .. }) = member else {
        return Ok(Err("no --cluster-kubeconfig was given; unjoin again with it to remove these".into()));
    };
    match cluster_id(client).await {
        Ok(id) if cluster.is_none_or(|cluster| cluster.spec.id.is_empty() || cluster.spec.id == id) => Ok(Ok(client)),
        Ok(_) => bail!(
            "{} is not the cluster {}; check --cluster-kubeconfig and --cluster-context",
            client.server(),
            request.name
        ),
        Err(error) if request.force => Ok(Err(format!("{error:#}"))),
        Err(error) => {
            bail!("cannot use the member: {error:#}\nNothing was changed. To unjoin it all the same, add --force.")
        }
    }
}

/// Deletes the Cluster and waits until it is gone. Returns the blocker, if it had to be forced.
async fn release(
    plane: &Client,
    cluster: &Cluster,
    has_member: bool,
    request: &Unjoin,
    progress: &dyn Progress,
) -> Result<Option<String>> {
    let (api, name, uid) = (plane.api(&CLUSTER, ""), &request.name, &cluster.metadata.uid);
    // Tried first, so that a protected Cluster is not left with the annotation.
    api.clone().dry_run().delete(name, Deletion::of(uid)).await?;
    // An annotation left by an earlier attempt must not delete what this one was told to keep.
    let wish = request.delete_workloads.then_some("true");
    if cluster.metadata.annotation(annotation::DELETE_WORKLOADS) != wish {
        let patch = json!({"metadata": {"uid": uid, "annotations": {annotation::DELETE_WORKLOADS: wish}}});
        api.merge_patch::<Value>(name, &patch).await?;
    }
    api.delete(name, Deletion::of(uid)).await?;

    let (began, mut told) = (Instant::now(), false);
    let blocker = loop {
        let live = match api.get::<Cluster>(name).await {
            // An agent's rights are the last thing to go before its Cluster.
            Err(error) if error.code() == Some(403) && cluster.spec.sync_mode == SyncMode::Pull => None,
            other => other?.filter(|live| live.metadata.uid == *uid),
        };
        let Some(blocker) = live.as_ref().map(blocker) else { return Ok(None) };
        if began.elapsed() >= request.wait {
            break blocker;
        }
        // Until then the control plane may only be waiting for the member, to revoke its credential.
        if !told && began.elapsed().as_secs() >= accounts::REVOCATION_SECONDS.unsigned_abs() {
            progress.note(&format!("waiting up to {} s: {blocker}", request.wait.as_secs()));
            told = true;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    };
    let keep = if request.delete_workloads { ", without --delete-workloads to leave its workloads," } else { "" };
    ensure!(
        request.force,
        "{name} is still there after {} s: {blocker}\nIts removal goes on. Run this again to wait for it{keep} or with --force to end it.",
        request.wait.as_secs()
    );
    if !has_member && cluster.spec.secret_ref.is_some() {
        // If it fails, the report says that the credential stays valid.
        let _ = revocation::last_chance(plane, cluster).await;
    }
    force(plane, name).await.context("cannot force it, which takes an administrator of the control plane")?;
    Ok(Some(blocker))
}

fn blocker(cluster: &Cluster) -> String {
    let finalizers = cluster.metadata.finalizers.join(", ");
    match cluster.status.conditions.of_type(condition::REMOVABLE) {
        Some(removable) if !removable.is_true() => removable.message.clone(),
        _ if cluster.metadata.has_finalizer(finalizer::CLUSTER) => {
            format!("it is held by the finalizers {finalizers}; check that `flotilla serve` is running")
        }
        _ => format!("it is held by the finalizers {finalizers}"),
    }
}

/// Does on the control plane what its controllers could not. Nothing more is deleted on the member.
async fn force(plane: &Client, name: &str) -> Result<()> {
    let unblock = async |api: &Api, name: &str, mut patch: Value| {
        patch.set_at(&["metadata", "finalizers"], Value::Null);
        api.merge_patch::<Value>(name, &patch)
            .await
            .map(drop)
            .or_else(|error| if error.is_not_found() { Ok(()) } else { Err(error) })
    };
    // Read while the Cluster still holds the name, so that the namespace of a later one is not taken for it.
    let (namespaces, namespace) = (plane.api(&NAMESPACE, ""), names::execution_namespace(name));
    let held: Option<Value> = namespaces.get(&namespace).await?;
    // The Cluster goes first, so that no controller acts on the member for the Works that go next.
    let patch = json!({"metadata": {"annotations": {annotation::DELETE_WORKLOADS: null}}});
    unblock(&plane.api(&CLUSTER, ""), name, patch).await?;
    let works = plane.api(&WORK, &namespace);
    for work in works.list::<Value>(&Selection::all().metadata_only()).await? {
        unblock(&works, work.name(), json!({"spec": {"preserveResourcesOnDeletion": true}})).await?;
    }
    if let Some(held) = held {
        namespaces.delete(&namespace, Deletion::of(held.uid())).await?;
    }
    Ok(())
}

impl Unjoined {
    /// Deletes the Cluster, and accounts for what was propagated to it.
    pub(super) async fn remove_cluster(
        &mut self,
        plane: &Client,
        cluster: &Cluster,
        member: Option<&Client>,
        request: &Unjoin,
        progress: &dyn Progress,
    ) -> Result<()> {
        if let Some(state) = pause::describe(cluster).filter(|_| request.delete_workloads) {
            let name = &request.name;
            bail!(
                "{name} is {state}
Nothing was changed. Run `flotilla resume {name}` first, or leave out --delete-workloads."
            );
        }
        let works = plane.api(&WORK, &names::execution_namespace(&request.name)).list(&Selection::all()).await;
        // An agent loses the right to its Works when the last of them has gone.
        let is_late = cluster.metadata.is_terminating() && works.as_ref().is_err_and(|error| error.code() == Some(403));
        let works = if is_late { Vec::new() } else { works? };
        if !request.dry_run {
            self.forced_past = release(plane, cluster, member.is_some(), request, progress).await?;
        }
        self.account_for(works, member, request).await;
        self.removed.push((Place::Plane, Identity::new(&CLUSTER.api_version(), &CLUSTER.kind, "", &request.name)));
        Ok(())
    }

    pub(super) fn add(&mut self, place: Place, sweep: Sweep) {
        self.removed.extend(sweep.removed.into_iter().map(|object| (place, object)));
        self.left.extend(sweep.left);
    }

    /// Sorts the propagated objects into removed and left, by asking the member where that is possible.
    async fn account_for(&mut self, works: Vec<Work>, member: Option<&Client>, request: &Unjoin) {
        let served = match member.filter(|_| request.delete_workloads && !request.dry_run) {
            Some(client) => discovery::fetch(client).await.ok().map(|served| (client, served)),
            None => None,
        };
        for work in works {
            for manifest in &work.spec.workload.manifests {
                if accounts::is_grant(manifest) {
                    self.grants.insert(manifest.name().into());
                    continue;
                }
                let object = Identity::of(manifest);
                let mut exists = None;
                if let Some((client, served)) = &served
                    && let Some(resource) = served.versions(&object.group, &object.kind).next()
                    && let Ok(live) = client.api(resource, &object.namespace).get::<Value>(&object.name).await
                {
                    exists = Some(live.is_some_and(|live| !live.is_terminating()));
                }
                let why = match exists {
                    _ if !request.delete_workloads => {
                        "propagated, and no longer managed; --delete-workloads was not given"
                    }
                    Some(false) => "",
                    _ if work.spec.preserve_resources_on_deletion == Some(true) => {
                        "its policy preserves it on deletion"
                    }
                    _ if self.forced_past.is_some() => "the unjoin was forced before its deletion was confirmed",
                    Some(true) => "it is the member's own, or holds objects that are",
                    None if object.kind == "Namespace" => "unless it held nothing but propagated objects",
                    None => "",
                };
                match why {
                    "" => self.removed.push((Place::Member, object)),
                    why => self.left.push(Left { place: Place::Member, why: why.into(), object }),
                }
            }
        }
    }
}
