//! `join`: every check first, then the writes, all of which are taken back if one fails.

use anyhow::{Context, Result, anyhow, bail, ensure};
use flotilla_api::accounts::{Accounts, SUFFIX};
use flotilla_api::cluster::{Cluster, SyncMode};
use flotilla_api::keys::{annotation, label};
use flotilla_api::names::Identity;
use flotilla_api::resources::CLUSTER;
use flotilla_object::{ObjectExt, OwnerReference};
use flotilla_runtime::{Client, Selection};
use serde_json::{Value, json};

use super::journal::Journal;
use super::leftovers::Sweep;
use super::objects::{self, Object};
use super::{DEFAULT_NAMESPACE, Mark, Member, Place, check_names, plane_id};

/// A cluster to join. When it is a member already, a field that is `None` keeps its value.
#[derive(Clone, Debug)]
pub struct Join {
    pub name: String,
    pub namespace: String,
    pub provider: Option<String>,
    pub region: Option<String>,
    pub zones: Option<Vec<String>>,
    pub dry_run: bool,
}

impl Join {
    pub fn new(name: &str) -> Self {
        let (name, namespace) = (name.into(), DEFAULT_NAMESPACE.into());
        Self { name, namespace, provider: None, region: None, zones: None, dry_run: false }
    }
}

#[derive(Debug, PartialEq)]
pub enum Joined {
    New,
    /// It was a member, and something about it has been updated or repaired.
    Updated,
    Unchanged,
    /// A dry run, with the objects that are missing.
    WouldCreate(Vec<(Place, Identity)>),
}

/// Makes `member` a member of `plane`. It can be run again, after success and after failure.
pub async fn join(plane: &Client, member: &Member, request: &Join) -> Result<Joined> {
    check_names(&request.name, &request.namespace)?;
    objects::check_unreserved(&request.name)?;
    let (plane_id, id) = (plane_id(plane).await?, member.supported_id().await.context("cannot use the member")?);
    ensure!(
        id != plane_id,
        "that is the control plane itself; name the member with --cluster-kubeconfig or --cluster-context"
    );

    let clusters: Vec<Cluster> = plane.api(&CLUSTER, "").list(&Selection::all()).await?;
    let known = check_unique(&clusters, request, &id)?;
    let (mark, accounts) = (Mark::new(&plane_id, &request.name), Accounts::own(&plane_id, &request.name));
    let joining = Joining { plane, member, request, mark, accounts, plane_id, id };
    let missing = joining.check(known).await?;
    if request.dry_run {
        return Ok(Joined::WouldCreate(missing));
    }
    let mut journal = Journal::new(joining.mark.clone());
    match joining.write(&mut journal).await {
        Ok(()) => {
            let retired = joining.retire_shared_accounts().await;
            let retired = retired.context("it is joined, but its earlier tokens are still valid; run join again")?;
            Ok(match (known, retired || !journal.is_empty()) {
                (false, _) => Joined::New,
                (true, true) => Joined::Updated,
                (true, false) => Joined::Unchanged,
            })
        }
        Err(error) => match journal.undo().await.join(", ") {
            left if left.is_empty() => Err(anyhow!("{error:#}\nAll that this attempt made has been removed.")),
            left => Err(anyhow!(
                "{error:#}\nThis could not be taken back, and another join or an unjoin will see to it: {left}"
            )),
        },
    }
}

/// Refuses a name or an id that another Cluster has. True if this very cluster is joined under this name.
fn check_unique(clusters: &[Cluster], request: &Join, id: &str) -> Result<bool> {
    let name = &request.name;
    if let Some(twin) = clusters.iter().find(|cluster| cluster.spec.id == id && cluster.metadata.name != *name) {
        bail!(
            "this cluster is already joined as {0}; to rename it, run `flotilla unjoin {0}` first",
            twin.metadata.name
        );
    }
    let Some(present) = clusters.iter().find(|cluster| cluster.metadata.name == *name) else { return Ok(false) };
    ensure!(present.spec.id == id, "the name {name} is taken by another cluster; choose another, or unjoin that one");
    ensure!(!present.metadata.is_terminating(), "{name} is being unjoined; finish that with `flotilla unjoin {name}`");
    ensure!(present.spec.sync_mode == SyncMode::Push, "{name} is registered in pull mode; unjoin it first");
    if let Some(secret) = present.spec.secret_ref.as_ref().filter(|secret| secret.namespace != request.namespace) {
        bail!("{name} is joined with --cluster-namespace {}; pass the same, or unjoin it first", secret.namespace);
    }
    Ok(true)
}

struct Joining<'a> {
    plane: &'a Client,
    member: &'a Member,
    request: &'a Join,
    mark: Mark,
    accounts: Accounts,
    plane_id: String,
    id: String,
}

impl Joining<'_> {
    /// Refuses whatever stands in the way, and returns the objects that are missing.
    async fn check(&self, known: bool) -> Result<Vec<(Place, Identity)>> {
        let Join { name, namespace, .. } = self.request;
        let mut missing = Vec::new();
        for object in self.on_member() {
            let (live, identity) =
                (object.api(&self.member.client).get::<Value>(object.body.name()).await?, object.identity());
            if let Some(field) = live.as_ref().and_then(|live| object.differs(live)) {
                bail!("the member already has a {identity}, with different {field}; remove it, or choose another name");
            }
            missing.extend(live.is_none().then_some((Place::Member, identity)));
        }
        for secret in objects::on_plane(name, namespace) {
            match secret.api(self.plane).get::<Value>(secret.body.name()).await? {
                None => missing.push((Place::Plane, secret.identity())),
                Some(live) if self.mark.is_on(&live) => {}
                // Karmada's own join made it.
                Some(live) if known && live.label(label::SYSTEM).is_some() && self.mark.other_on(&live).is_none() => {}
                Some(_) => {
                    bail!("the control plane already has a {}; remove it, or choose another name", secret.identity())
                }
            }
        }
        let (cluster, api) = (self.cluster(), self.plane.api(&CLUSTER, "").dry_run());
        let tried =
            if known { api.merge_patch::<Value>(name, &cluster.body).await } else { api.create(&cluster.body).await };
        tried.context("the control plane refuses the Cluster")?;
        missing.extend((!known).then(|| (Place::Plane, cluster.identity())));
        Ok(missing)
    }

    async fn write(&self, journal: &mut Journal) -> Result<()> {
        let (Join { name, namespace, .. }, member) = (self.request, &self.member.client);
        for object in self.on_member() {
            journal.ensure(member, &object).await.context("on the member")?;
        }
        let own = self.member.token(namespace, &self.accounts.controller).await?;
        let impersonator = self.member.token(namespace, &self.accounts.impersonator).await?;
        let data = [
            json!({"token": own["token"], "caBundle": self.member.authority(&own), "serverName": self.member.server_name()}),
            json!({"token": impersonator["token"]}),
        ];

        // All members share this namespace, so it is no one join's to take back.
        let shared = objects::namespace(namespace);
        if shared.api(self.plane).get::<Value>(namespace).await?.is_none() {
            let created = shared.api(self.plane).create::<Value>(&shared.body).await;
            created.map(drop).or_else(|error| if error.is_already_exists() { Ok(()) } else { Err(error) })?;
        }
        // The Secrets come first, so that the control plane finds them when it sees the Cluster.
        let mut secrets = Vec::new();
        for (mut secret, data) in objects::on_plane(name, namespace).into_iter().zip(data) {
            secret.body["data"] = without_nulls(data.clone());
            let live = journal.ensure(self.plane, &secret).await?;
            secrets.push((journal.amend(self.plane, &secret, live, json!({"data": data})).await?, secret));
        }
        let cluster = self.cluster();
        let live = journal.ensure(self.plane, &cluster).await?;
        ensure!(live.str_at(&["spec", "id"]) == self.id, "another cluster has just been joined as {name}");
        let live = journal.amend(self.plane, &cluster, live, cluster.body.clone()).await?;
        let owned = json!({"metadata": {"ownerReferences": [OwnerReference::controller(&live)]}});
        for (live, secret) in secrets {
            journal.amend(self.plane, &secret, live, owned.clone()).await?;
        }
        Ok(())
    }

    /// Removes the accounts that an earlier join made under names that all control planes share. Whether it had any.
    async fn retire_shared_accounts(&self) -> Result<bool> {
        let mut sweep = Sweep::new(&self.member.client, Place::Member, &self.mark, false);
        for object in objects::on_member(&Accounts::shared(&self.request.name), &self.request.namespace).iter().rev() {
            sweep.remove_if_marked(object).await?;
        }
        Ok(sweep.met_mark)
    }

    /// In the order of creation.
    fn on_member(&self) -> Vec<Object> {
        let mut accounts = objects::on_member(&self.accounts, &self.request.namespace);
        accounts.iter_mut().for_each(|object| object.body.set_annotation(annotation::PLANE, &self.plane_id));
        [objects::namespace(&self.request.namespace)].into_iter().chain(accounts).collect()
    }

    /// The Cluster, which also serves as a merge patch: null stands for a setting that must be absent.
    fn cluster(&self) -> Object {
        let (Join { name, namespace, provider, region, zones, .. }, config) = (self.request, &self.member.config);
        let [own, impersonator] = objects::on_plane(name, namespace)
            .map(|secret| json!({"namespace": namespace, "name": secret.body.name()}));
        let mut spec = without_nulls(json!({
            "id": self.id,
            "syncMode": SyncMode::Push,
            "apiEndpoint": self.member.url(),
            "secretRef": own,
            "impersonatorSecretRef": impersonator,
            "proxyURL": Some(&self.member.proxy_url).filter(|url| !url.is_empty()),
            "provider": provider,
            "region": region,
            "zones": zones,
        }));
        spec["insecureSkipTLSVerification"] = config.accept_invalid_certs.then_some(true).into();
        let metadata = json!({"name": name, "annotations": {SUFFIX: self.accounts.suffix}});
        Object { resource: &CLUSTER, body: json!({"metadata": metadata, "spec": spec}) }
    }
}

pub(super) fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, field| !field.is_null());
    }
    object
}
