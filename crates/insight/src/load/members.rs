//! Reads members through the control plane's proxy. What cannot be read stays unknown, and a forecast says so.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use flotilla_api::{keys::condition, names::Identity};
use flotilla_object::{ApiResource, Conditions, ObjectExt};
use flotilla_plan::place::capacity::{self, FreeNodes, NodeFacts, PodFacts, QuotaFacts};
use flotilla_runtime::{Client, Selection, builtin};
use futures::{StreamExt, future::join_all, stream};
use serde_json::Value;

use super::stored::{REQUESTS_AT_ONCE, Stored};
use crate::{explain::Symptom, forecast::Consulted};

const PATIENCE: Duration = Duration::from_secs(10);
const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";
static QUOTA: ApiResource = ApiResource::namespaced("", "v1", "ResourceQuota", "resourcequotas");

impl Stored {
    /// Whether it learned anything.
    pub async fn read_members(&mut self, wanted: &Consulted) -> bool {
        let room = self.read_room(&wanted.room).await;
        let objects = Vec::from_iter(wanted.objects.iter().filter(|it| self.tried.objects.insert((*it).clone())));
        let clusters = BTreeSet::from_iter(objects.iter().map(|(cluster, ..)| cluster));
        let reads = clusters.iter().map(|cluster| {
            let own = objects.iter().filter(|it| it.0 == **cluster).map(|(_, version, id)| (version.as_str(), id));
            self.objects(cluster, own.collect())
        });
        let found = join_all(reads).await;
        let any = found.iter().any(|found| !found.is_empty());
        for (cluster, found) in clusters.into_iter().zip(found) {
            self.world.members.entry(cluster.clone()).or_default().objects.extend(found);
        }
        room || any
    }

    /// Whether it learned anything.
    pub async fn read_room(&mut self, clusters: &BTreeSet<String>) -> bool {
        let clusters = Vec::from_iter(clusters.iter().filter(|name| self.tried.room.insert((*name).clone())));
        let reads = clusters.iter().map(|cluster| self.room(cluster));
        let found: Vec<_> = stream::iter(reads).buffered(REQUESTS_AT_ONCE).collect().await;
        let any = found.iter().any(Option::is_some);
        for (cluster, (nodes, quotas)) in clusters.into_iter().zip(found).filter_map(|(name, it)| Some((name, it?))) {
            let member = self.world.members.entry(cluster.clone()).or_default();
            (member.nodes, member.quotas) = (Some(nodes.into()), quotas);
        }
        any
    }

    /// By cluster, why the template's copy there is not healthy.
    pub async fn read_symptoms(&self, clusters: &BTreeSet<String>, template: &Value) -> BTreeMap<String, Symptom> {
        let reads =
            clusters.iter().map(async |cluster| Some((cluster.clone(), self.symptom(cluster, template).await?)));
        let found: Vec<_> = stream::iter(reads).buffered(REQUESTS_AT_ONCE).collect().await;
        found.into_iter().flatten().collect()
    }

    async fn symptom(&self, cluster: &str, template: &Value) -> Option<Symptom> {
        let member = self.member(cluster).await?;
        let list =
            async |kind, which| member.api(kind, template.namespace()).list::<Value>(&which).await.unwrap_or_default();
        let labels =
            template.strings_at(&["spec", "selector", "matchLabels"]).map(|(key, value)| format!("{key}={value}"));
        let pods = match (template.kind(), Vec::from_iter(labels).join(",")) {
            ("Pod", _) => list(&builtin::POD, Selection::named(template.name())).await,
            ("Job", _) => list(&builtin::POD, Selection::labels(format!("job-name={}", template.name()))).await,
            (_, labels) if labels.is_empty() => Vec::new(),
            (_, labels) => list(&builtin::POD, Selection::labels(labels)).await,
        };
        let own = format!("involvedObject.kind={},involvedObject.name={}", template.kind(), template.name());
        Symptom::of(cluster, &pods, &list(&builtin::EVENT, Selection::fields(own)).await)
    }

    async fn room(&self, cluster: &str) -> Option<(FreeNodes, Vec<(String, QuotaFacts)>)> {
        // No user of a namespace is to make `serve` load every pod of a member.
        self.view.is_none().then_some(())?;
        let member = self.member(cluster).await?;
        let list = async |kind: &ApiResource, which| member.api(kind, "").list::<Value>(&which).await;
        let (nodes, pods, quotas) = tokio::try_join!(
            list(&builtin::NODE, Selection::all()),
            list(&builtin::POD, Selection::fields(UNFINISHED)),
            list(&QUOTA, Selection::all()),
        )
        .ok()?;
        let (nodes, pods) =
            (Vec::from_iter(nodes.iter().map(NodeFacts::of)), Vec::from_iter(pods.iter().map(PodFacts::of)));
        let free = capacity::summarize(&Vec::from_iter(&nodes), &Vec::from_iter(&pods), &[]).free;
        Some((free, quotas.iter().map(|quota| (quota.namespace().into(), QuotaFacts::of(quota))).collect()))
    }

    /// It stops at the first failure that is not about one object, so a member that hangs is waited for once.
    async fn objects(&self, cluster: &str, wanted: Vec<(&str, &Identity)>) -> Vec<(Identity, Option<Arc<Value>>)> {
        let Some(member) = &self.member(cluster).await else { return Vec::new() };
        // A 404 proves that an object is absent only if it is the member who answers.
        if member.version().await.is_err() {
            return Vec::new();
        }
        let reads = wanted.into_iter().map(async |(version, id)| match self.served.resolve(version, &id.kind) {
            Some(kind) => (id, member.api(&kind.resource, &id.namespace).get::<Value>(&id.name).await),
            // Its CRD is yet to be made.
            None => (id, Ok(None)),
        });
        let (mut answers, mut found) = (stream::iter(reads).buffer_unordered(REQUESTS_AT_ONCE), Vec::new());
        while let Some((id, answer)) = answers.next().await {
            match answer {
                Ok(object) => found.push((id.clone(), object.map(Arc::new))),
                Err(error) if error.code() == Some(403) => {}
                Err(_) => break,
            }
        }
        found
    }

    pub(super) fn is_ready(&self, cluster: &str) -> bool {
        self.world.clusters.get(cluster).is_some_and(|it| it.status.conditions.is_true(condition::READY))
    }

    pub(super) async fn member(&self, cluster: &str) -> Option<Client> {
        let client = match &self.view {
            _ if !self.is_ready(cluster) => return None,
            Some(view) => (view.reach)(cluster.into()).await?,
            None => self.client.under(&format!("/apis/cluster.karmada.io/v1alpha1/clusters/{cluster}/proxy")),
        };
        Some(client.with_deadline(PATIENCE))
    }
}
