//! The watches that a status is made from. Templates are read as metadata.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, bail};
use flotilla_api::{binding::Binding, cluster::Cluster, overrides::OverridePolicy, policy::Policy, resources};
use flotilla_object::{ApiResource, split_api_version};
use flotilla_plan::claim::{skip::Skips, wildcard};
use flotilla_runtime::{
    Client, Selection,
    discovery::{self, Discovery},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

use super::{
    stored,
    watched::{Watched, twins, unwrapped},
};
use crate::overview::{Fleet, Overview, overview};

/// A watch that fails calls no handler, so it is looked at this often.
const LOOK: Duration = Duration::from_secs(5);
const REDISCOVERY: Duration = Duration::from_secs(15);

#[derive(Serialize, Deserialize)]
pub struct Report {
    #[serde(flatten)]
    pub overview: Overview,
    /// What could not be read, or is out of date.
    pub warnings: BTreeSet<String>,
}

/// What a status and a picture of the fleet both read.
pub struct Records {
    pub bindings: Watched<Binding>,
    pub policies: Watched<Policy>,
    pub overrides: Watched<OverridePolicy>,
}

impl Records {
    /// Cluster-wide policies bear on every namespace, but only a user who `sees_all` may read them.
    pub fn start(client: &Client, namespace: &str, sees_all: bool, changed: &Arc<Notify>) -> Arc<Self> {
        let bindings = twins(&resources::BINDING, &resources::CLUSTER_BINDING, namespace.is_empty());
        let policies = twins(&resources::POLICY, &resources::CLUSTER_POLICY, sees_all);
        let overrides = twins(&resources::OVERRIDE_POLICY, &resources::CLUSTER_OVERRIDE_POLICY, sees_all);
        Arc::new(Self {
            bindings: Watched::start(client, &bindings, namespace, &Selection::all(), changed),
            policies: Watched::start(client, &policies, namespace, &Selection::all(), changed),
            overrides: Watched::start(client, &overrides, namespace, &Selection::all(), changed),
        })
    }

    pub async fn failure(&self) -> Option<String> {
        self.bindings.failure().await.or(self.policies.failure().await).or(self.overrides.failure().await)
    }
}

pub struct Watches {
    client: Client,
    namespace: String,
    served: (Discovery, Instant),
    skips: Skips,
    /// Whether the API server was [ahead of etcd](Self::is_ahead_of_etcd) at the start, and still is.
    is_stale: bool,
    changed: Arc<Notify>,
    clusters: Watched<Cluster>,
    pub(super) records: Arc<Records>,
    templates: BTreeMap<ApiResource, Watched<Value>>,
}

impl Watches {
    /// An empty `namespace` stands for all.
    pub async fn start(client: &Client, namespace: String) -> Result<Self> {
        let (served, changed, all) = (discovery::fetch(client).await?, Arc::default(), Selection::all());
        stored::ensure_plane(client, &served)?;
        let this = Self {
            clusters: Watched::start(client, &[&resources::CLUSTER], "", &all, &changed),
            records: Records::start(client, &namespace, true, &changed),
            skips: stored::settings(client).await.unwrap_or_default().skips()?,
            templates: BTreeMap::new(),
            client: client.clone(),
            served: (served, Instant::now()),
            is_stale: false,
            namespace,
            changed,
        };
        match this.failure().await {
            Some(failure) => bail!(failure),
            None => Ok(Self { is_stale: this.is_ahead_of_etcd().await, ..this }),
        }
    }

    pub fn served(&self) -> &Discovery {
        &self.served.0
    }

    pub async fn changed(&self) {
        let _ = timeout(LOOK, self.changed.notified()).await;
    }

    pub async fn report(&mut self) -> Report {
        let mut warnings = BTreeSet::from_iter(self.failure().await.map(|it| format!("this is out of date: {it}")));
        self.is_stale = self.is_stale && self.is_ahead_of_etcd().await;
        let stale = "this is out of date: the API server lists what a restore has undone; restart it";
        warnings.extend(self.is_stale.then(|| stale.into()));
        if self.served.1.elapsed() > REDISCOVERY
            && warnings.is_empty()
            && let Ok(served) = discovery::fetch(&self.client).await
        {
            self.served = (served, Instant::now());
        }
        let (policies, overrides, served) = (self.records.policies.all(), self.records.overrides.all(), &self.served.0);
        let selectors = policies.iter().flat_map(|it| &it.0.spec.resource_selectors);
        let selectors = selectors.chain(overrides.iter().flat_map(|it| &it.0.spec.resource_selectors));
        let selected = BTreeSet::from_iter(
            selectors.filter(|it| !it.is_wildcard()).map(|it| (it.api_version.as_str(), it.kind.as_str())),
        );
        let mut seen =
            BTreeSet::from_iter(selected.iter().map(|(version, kind)| (split_api_version(version).0, *kind)));
        let others =
            served.stored().filter(|it| wildcard::may_take(&it.group, &it.kind) && seen.insert((&it.group, &it.kind)));
        let others = Vec::from_iter(others.map(|it| (it.api_version(), &*it.kind)));
        let others = others.iter().map(|(version, kind)| (version.as_str(), *kind));
        let kinds = Vec::from_iter(others.filter(|it| !self.skips.kind(it.0, it.1)).chain(selected.iter().copied()));
        let resolve =
            |(version, kind): (&str, &str)| served.resolve(version, kind).filter(|it| it.stored).map(|it| &it.resource);
        let is_shown = |kind: &&ApiResource| kind.namespaced || self.namespace.is_empty();
        let wanted = BTreeSet::from_iter(kinds.iter().filter_map(|kind| resolve(*kind)).filter(is_shown));
        self.templates.retain(|kind, _| wanted.contains(kind));
        for kind in wanted {
            let start = || {
                Watched::start(&self.client, &[kind], &self.namespace, &Selection::all().metadata_only(), &self.changed)
            };
            self.templates.entry(kind.clone()).or_insert_with(start);
        }

        let mut templates = BTreeMap::new();
        for kind in kinds {
            match resolve(kind).map(|resource| self.templates.get(resource)) {
                None if served.failed().any(|failed| failed == kind.0) => {
                    warnings.insert(format!("the API {} does not answer", kind.0));
                }
                None => drop(templates.insert(kind, None)),
                Some(None) => {}
                Some(Some(watched)) => match watched.failure().await {
                    // Few users may list every kind.
                    Some(failure) => warnings.extend(selected.contains(&kind).then_some(failure)),
                    None => drop(templates.insert(kind, Some(watched.all()))),
                },
            }
        }
        let (clusters, bindings) = (self.clusters.all(), self.records.bindings.all());
        let mut overview = overview(&Fleet {
            skips: &self.skips,
            clusters: unwrapped(&clusters),
            bindings: unwrapped(&bindings),
            policies: unwrapped(&policies),
            overrides: unwrapped(&overrides),
            templates: templates.iter().map(|(kind, objects)| (*kind, objects.as_deref().map(unwrapped))).collect(),
        });
        // A cluster-wide policy may well select in another namespace.
        overview.idle_policies.retain(|it| self.namespace.is_empty() || it.policy.namespace == self.namespace);
        Report { overview, warnings }
    }

    /// Lists come from the API server's cache, which outlives a restore. A read of one object does not.
    async fn is_ahead_of_etcd(&self) -> bool {
        let Some(listed) = self.clusters.all().pop() else { return false };
        let stored = self.client.api(&resources::CLUSTER, "").get::<Cluster>(&listed.0.metadata.name).await;
        let revision = |cluster: &Cluster| cluster.metadata.resource_version.parse::<u64>().ok();
        stored.ok().flatten().is_some_and(|stored| revision(&stored) < revision(&listed.0))
    }

    async fn failure(&self) -> Option<String> {
        self.clusters.failure().await.or(self.records.failure().await)
    }
}
