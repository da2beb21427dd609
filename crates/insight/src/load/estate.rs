//! Reads a whole control plane, which may be Karmada's, and foresees what our controllers would do on it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use flotilla_api::{
    cluster::SyncMode,
    names::{self, Identity},
    work::Work,
};
use flotilla_object::{ApiResource, ObjectExt, digest};
use flotilla_plan::{
    apply::{self, Step},
    inherit, render,
    settings::Settings,
    world::World,
};
use flotilla_runtime::Client;
use serde_json::Value;

use super::{stored::Stored, trial::Trial};
use crate::forecast::{self, Action, Consulted, Effect, Forecast, Subject, mask, shown};

pub struct Estate(Stored);

/// A Work that is to be on a cluster which the control plane writes to itself.
struct Pushed<'a> {
    cluster: &'a str,
    work: &'a Work,
    manifest: &'a Value,
}

impl Estate {
    /// `clusters` is the version in which Clusters can be read.
    pub async fn read(client: &Client, clusters: &ApiResource, settings: Settings) -> Result<Self> {
        let mut stored = Stored::read_with(client, "", clusters, Some(settings)).await?;
        stored.read_works().await?;
        let world = &stored.world;
        let selected = world.policies.values().flat_map(|policy| &policy.spec.resource_selectors);
        let selected = selected.flat_map(|it| world.patterns(it, "")).map(|it| Identity {
            namespace: String::new(),
            name: String::new(),
            ..it
        });
        let kind = |id: &Identity| Identity { group: id.group.clone(), kind: id.kind.clone(), ..Identity::default() };
        let kinds = world.propagated().map(kind).chain(selected).chain([Identity::new("v1", "Namespace", "", "")]);
        stored.read_templates(&BTreeSet::from_iter(kinds)).await?;
        Ok(Self(stored))
    }

    pub fn world(&self) -> &World {
        &self.0.world
    }

    /// The kind of an object of the world.
    pub fn resource(&self, object: &Value) -> Option<&ApiResource> {
        self.0.served.resolve(object.api_version(), object.kind()).map(|served| &served.resource)
    }

    /// What could not be read, and what follows from that.
    pub fn unknown(&self) -> impl Iterator<Item = &String> {
        self.0.unknown.iter()
    }

    /// What controllers would do that start once `prepare` has had its way with what is stored.
    pub async fn forecast(&mut self, prepare: impl Fn(&mut World)) -> Result<Forecast> {
        let trial = |world: &World| {
            let mut world = world.clone();
            prepare(&mut world);
            forecast::start(&world)
        };
        self.0.foresee(trial).await
    }

    /// Reads the copies on push members, and gives the clusters on which some could not be read.
    pub async fn read_copies(&mut self) -> BTreeSet<String> {
        let address =
            |it: Pushed| (it.cluster.to_owned(), it.manifest.api_version().to_owned(), Identity::of(it.manifest));
        let wanted = Consulted { objects: self.pushed().map(address).collect(), ..Consulted::default() };
        self.0.read_members(&wanted).await;
        self.pushed().filter(|it| self.copy(it).is_none()).map(|it| it.cluster.to_owned()).collect()
    }

    /// How many Works on ready push members our controllers have yet to report on.
    pub fn unreported(&self) -> usize {
        let is_ready = |it: &Pushed| self.0.is_ready(it.cluster);
        let is_reported = |it: &Pushed| it.work.status.conditions.iter().any(|it| it.observed_generation > 0);
        self.pushed().filter(is_ready).filter(|it| !is_reported(it)).count()
    }

    /// A digest of the UID and content of each copy that was read.
    pub fn fingerprints(&self) -> BTreeMap<(Subject, String), String> {
        let print = |it: Pushed| {
            let copy = self.copy(&it)??;
            Some((((&Identity::of(copy)).into(), it.cluster.to_owned()), digest(&(copy.uid(), content(copy)))))
        };
        self.pushed().filter_map(print).collect()
    }

    /// The copies that were read and are not what their Works say, so that they would be written.
    pub async fn lagging(&self) -> Vec<(Subject, Effect)> {
        let mut found = Vec::new();
        for it in self.pushed().filter(|it| it.work.spec.suspend_dispatching != Some(true)) {
            let (Some(copy), mut manifest) = (self.copy(&it), it.manifest.clone()) else { continue };
            render::stamp(&mut manifest, it.work);
            let (interpreter, last) = (&self.world().interpreter, it.work.status.manifest_statuses.first());
            let ignored = &it.work.spec.flotilla.drift.ignore_fields;
            let step = apply::step(interpreter, &manifest, "unknown", copy, last, ignored);
            let (action, before, after) = match (step, copy) {
                (Ok(Step::Create), _) => (Action::Create, None, manifest),
                (Ok(Step::Update(update)), Some(copy)) if !inherit::work::is_met(interpreter, &manifest, copy) => {
                    // The member's defaults and admission may well make the same of it.
                    let trial = self.try_out(it.cluster, &manifest, copy, ignored).await;
                    let (copy, updated) = trial.map_or_else(|| (copy.clone(), update), |it| (it.copy, it.updated));
                    if content(&updated) == content(&copy) {
                        continue;
                    }
                    (Action::Change, Some(copy), updated)
                }
                _ => continue,
            };
            let (mut before, mut after) = (before.as_ref().map(shown), Some(shown(&after)));
            mask::pair(before.as_mut(), after.as_mut());
            let reason = Some("the member does not have what its Work says".into());
            let effect = Effect { cluster: it.cluster.into(), action, reason, stage: None, before, after };
            found.push(((&Identity::of(it.manifest)).into(), effect));
        }
        found
    }

    async fn try_out(&self, cluster: &str, manifest: &Value, copy: &Value, ignored: &[String]) -> Option<Trial> {
        let api = self.0.member(cluster).await?.api(self.resource(manifest)?, manifest.namespace());
        self.0.try_update(&api, manifest, copy.clone(), ignored).await.ok()?
    }

    fn pushed(&self) -> impl Iterator<Item = Pushed<'_>> {
        let world = self.world();
        let works = BTreeSet::from_iter(world.propagated()).into_iter().flat_map(|id| world.works(id));
        works.filter(|work| !work.metadata.is_terminating()).filter_map(|work| {
            let cluster = names::cluster_of(&work.metadata.namespace)?;
            let manifest = work.spec.workload.manifests.first()?;
            (world.clusters.get(cluster)?.spec.sync_mode == SyncMode::Push).then_some(Pushed {
                cluster,
                work,
                manifest,
            })
        })
    }

    /// `None` if it is not known whether there is one.
    fn copy(&self, it: &Pushed) -> Option<Option<&Value>> {
        Some(self.world().members.get(it.cluster)?.objects.get(&Identity::of(it.manifest))?.as_deref())
    }
}

fn content(object: &Value) -> Value {
    let mut content = shown(object);
    content.remove_at(&["metadata"]);
    content
}
