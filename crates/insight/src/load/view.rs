//! Answers for a user whose rights end at a namespace.
//!
//! It runs in `serve`, and reads with the control plane's rights. So every answer is cut down here: to the namespace,
//! and to the kinds that the user may list in it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use flotilla_api::{
    binding::Binding,
    cluster::Cluster,
    keys::condition,
    policy::ResourceSelector,
    resources::{BINDING, CLUSTER, ROLLOUT_POLICY, TENANT},
    rollout::RolloutPolicy,
    tenant::Tenant,
};
use flotilla_object::{Conditions, ObjectExt};
use flotilla_plan::{apply::removal, claim::bind, tenant::Fence};
use flotilla_runtime::{
    Client, FIELD_MANAGER, Selection,
    builtin::NAMESPACE,
    discovery::{self, Discovery},
};
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Manner, Named, Report, rollouts,
    stored::{self, Stored},
    watches::Watches,
};
use crate::{
    board::Sent,
    comparison::Comparison,
    forecast::{Forecast, Subject, Unknown},
    releases::Difference,
};

pub(super) const MOST_OBJECTS: usize = 1000;
pub(super) const DEADLINE: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
#[serde(tag = "ask", rename_all = "camelCase")]
pub enum Question {
    Why(Named),
    Dossier(Named),
    Sent,
    Status,
    Plan { objects: Vec<Value>, manner: Manner },
    Diff { object: Option<Named> },
    Releases { policy: String, from: i64, to: i64 },
    Members,
}

/// By name, with why each is not ready, if it is not.
pub type Members = BTreeMap<String, Option<String>>;

/// Connects to a member with the controllers' credentials.
pub type Reach = Arc<dyn Fn(String) -> BoxFuture<'static, Option<Client>> + Send + Sync>;

#[derive(Clone)]
pub struct View {
    /// With the control plane's rights.
    pub own: Client,
    /// With the user's.
    pub user: Client,
    pub namespace: String,
    pub reach: Reach,
}

impl View {
    pub async fn answer(&self, question: Question) -> Result<Value> {
        let answer = async {
            Ok(match question {
                Question::Why(object) => {
                    let story = self.stored_for(Some(&object)).await?.why(&object).await?;
                    json!((&story, &story.unknown))
                }
                Question::Dossier(object) => json!(self.stored_for(Some(&object)).await?.dossier(&object).await?),
                Question::Sent => json!(self.sent().await?),
                Question::Status => json!(self.status().await?),
                Question::Plan { objects, manner } => json!(self.plan(objects, manner).await?),
                Question::Diff { object } => json!(self.diff(object).await?),
                Question::Releases { policy, from, to } => json!(self.releases(&policy, from, to).await?),
                Question::Members => json!(self.members().await?),
            })
        };
        let late = || format!("the answer took over {} s; ask about fewer objects", DEADLINE.as_secs());
        tokio::time::timeout(DEADLINE, answer).await.with_context(late)?
    }

    /// Those that the namespace may use, and has something on.
    pub async fn members(&self) -> Result<Members> {
        if stored::settings(&self.own).await.unwrap_or_default().skips()?.must_be_named(&self.namespace) {
            return Ok(Members::new());
        }
        let bindings: Vec<Binding> = self.own.api(&BINDING, &self.namespace).list(&Selection::all()).await?;
        let used = BTreeSet::from_iter(bindings.iter().flat_map(|binding| {
            let leaving = binding.spec.graceful_eviction_tasks.iter().map(|task| task.from_cluster.as_str());
            bind::targets(binding).into_iter().chain(leaving).chain(removal::left_behind_on(binding))
        }));
        let mut allowed = self.allowed().await?;
        allowed.retain(|name, _| used.contains(name.as_str()));
        Ok(allowed)
    }

    async fn allowed(&self) -> Result<Members> {
        let tenants: Vec<Tenant> = self.own.api(&TENANT, "").list(&Selection::all()).await?;
        let namespace: Value = self.own.api(&NAMESPACE, "").get(&self.namespace).await?.unwrap_or_default();
        let labels = namespace.labels().map(|(key, value)| (key.into(), value.into())).collect();
        let fence = Fence::of(tenants.into_iter().map(Arc::new), &self.namespace, &labels);
        let clusters: Vec<Cluster> = self.own.api(&CLUSTER, "").list(&Selection::all()).await?;
        let outage = |it: &Cluster| {
            it.status.conditions.of_type(condition::READY).filter(|it| !it.is_true()).map(|it| it.message.clone())
        };
        Ok(clusters.iter().filter(|it| fence.allows(it)).map(|it| (it.metadata.name.clone(), outage(it))).collect())
    }

    /// Fails if there is an `object`, and it is not the user's to read.
    async fn stored_for(&self, object: Option<&Named>) -> Result<Stored> {
        let (mut stored, namespace) = (Stored::read(&self.own, &self.namespace).await?, self.namespace.as_str());
        if let Some(object) = object {
            let (kind, id) = stored::identify(&stored.served, object, namespace)?;
            let may = kind.namespaced && self.user.may("get", [&kind.group, &kind.plural], namespace, &id.name).await?;
            ensure!(may, "you may not read {id}; ask about an object of the namespace {namespace} that you may read");
        }
        let is_near = |it: &ResourceSelector| ["", namespace].contains(&it.namespace.as_str());
        stored.world.policies.retain(|_, policy| policy.spec.resource_selectors.iter().any(is_near));
        stored.view = Some(self.clone());
        Ok(stored)
    }

    async fn status(&self) -> Result<Report> {
        let mut watches = Watches::start(&self.own, self.namespace.clone()).await?;
        let (mut report, allowed) = (watches.report().await, self.allowed().await?);
        let overview = &mut report.overview;
        overview.clusters.retain(|it| allowed.contains_key(&it.name) || it.objects > 0);
        overview.strays.retain(|it| it.object.namespace == self.namespace);
        self.sift(watches.served(), &mut overview.unselected, |it| it).await?;
        Ok(report)
    }

    async fn sent(&self) -> Result<Vec<Sent>> {
        let mut stored = self.stored_for(None).await?;
        stored.read_works().await?;
        let works = stored.world.bindings.keys().flat_map(|id| stored.world.works(id));
        let mut sent = Vec::from_iter(works.filter_map(Sent::of));
        self.sift(&stored.served, &mut sent, |it| &it.object).await?;
        Ok(sent)
    }

    async fn plan(&self, objects: Vec<Value>, manner: Manner) -> Result<Forecast> {
        ensure!(objects.len() <= MOST_OBJECTS, "a plan for a namespace takes {MOST_OBJECTS} objects at most");
        // The dry run may be made as the control plane, whose writes under this name admission lets by unseen.
        ensure!(
            manner.manager.as_deref() != Some(FIELD_MANAGER),
            "{FIELD_MANAGER} is Flotilla's own field manager; name yours"
        );
        let mut stored = self.stored_for(None).await?;
        let mut forecast = stored.what_if(objects, Some(&self.namespace), &manner).await?;
        let hidden = self.sift(&stored.served, &mut forecast.objects, |it| &it.object).await?;
        let shown =
            forecast.objects.iter().map(|it| &it.object).chain(forecast.control_plane.iter().map(|it| &it.object));
        let shown = BTreeSet::from_iter(shown);
        forecast.unknown.retain(|it| it.object.as_ref().is_none_or(|object| shown.contains(object)));
        forecast.unknown.extend(hidden.map(|message| Unknown { object: None, message }));
        Ok(forecast)
    }

    async fn diff(&self, object: Option<Named>) -> Result<Comparison> {
        let mut stored = self.stored_for(object.as_ref()).await?;
        let mut comparison = stored.compare(object.as_ref()).await?;
        let hidden = self.sift(&stored.served, &mut comparison.copies, |it| &it.object).await?;
        comparison.warnings.extend(hidden);
        Ok(comparison)
    }

    async fn releases(&self, name: &str, from: i64, to: i64) -> Result<Vec<Difference>> {
        let policy = self.user.api(&ROLLOUT_POLICY, &self.namespace).get::<RolloutPolicy>(name).await?;
        let policy = policy.with_context(|| format!("there is no RolloutPolicy {}/{name}", self.namespace))?;
        let mut differences = rollouts::release_diff(&self.own, &policy, from, to).await?;
        let subjects = differences.iter().map(|it| &it.object);
        let readable = self.readable(&discovery::fetch(&self.own).await?, subjects).await?;
        differences.retain(|it| it.object.namespace == self.namespace);
        differences.iter_mut().for_each(|it| it.confine(readable.contains(&it.object)));
        Ok(differences)
    }

    /// Takes out what is not the user's to see, and says so if there was any.
    async fn sift<T>(
        &self,
        served: &Discovery,
        items: &mut Vec<T>,
        subject: impl Fn(&T) -> &Subject,
    ) -> Result<Option<String>> {
        let (readable, before) = (self.readable(served, items.iter().map(&subject)).await?, items.len());
        items.retain(|item| readable.contains(subject(item)));
        Ok((items.len() < before).then(|| "objects that you may not list are left out".into()))
    }

    async fn readable(&self, served: &Discovery, all: impl Iterator<Item = &Subject>) -> Result<BTreeSet<Subject>> {
        let mut by_kind = BTreeMap::<_, Vec<Subject>>::new();
        for it in all.filter(|it| it.namespace == self.namespace) {
            by_kind.entry((&it.group, &it.kind)).or_default().push(it.clone());
        }
        let mut readable = BTreeSet::new();
        for ((group, kind), subjects) in by_kind {
            if let Some(kind) = served.versions(group, kind).next()
                && self.user.may_list(kind, &self.namespace).await?
            {
                readable.extend(subjects);
            }
        }
        Ok(readable)
    }
}
