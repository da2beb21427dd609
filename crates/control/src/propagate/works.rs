//! Makes a template's Works what its binding calls for: one in each target cluster, and then none elsewhere.

use std::collections::BTreeMap;

use anyhow::Result;
use flotilla_api::{binding::Binding, names, overrides::OverridePolicy};
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_plan::{apply::removal::Cause, pass::Pruning, place::handover::Stay, report::verdict::Target};
use flotilla_runtime::{ApiError, Event, Key};
use futures::{StreamExt, stream};
use serde_json::Value;

use super::{Pass, is_race, teardown};
use crate::works::{is_leaving, store_work, withdraw};

const WRITES_AT_ONCE: usize = 8;

#[derive(Default)]
pub struct Delivered {
    pub wrote: bool,
    /// By cluster, why its Work is not what it should be.
    problems: BTreeMap<String, String>,
    /// Clusters that have more than the binding calls for.
    pub staying: Vec<(String, Stay)>,
    /// A write that is worth another try.
    error: Option<ApiError>,
}

impl Delivered {
    pub fn has_failed(&self) -> bool {
        self.error.is_some()
    }

    pub fn result(self) -> Result<()> {
        self.error.map_or(Ok(()), |error| Err(anyhow::Error::new(error).context("cannot store a Work")))
    }
}

impl Pass<'_> {
    /// With `frozen`, the Works that exist are not rendered again.
    pub(super) async fn deliver(&mut self, binding: Option<&Binding>, frozen: bool) -> Result<Delivered> {
        let mut delivered = Delivered::default();
        let automatic = self.plane.skips.is_automatic(&self.template.object);
        if binding.is_none() && !automatic {
            self.recall(None, &[]).await?;
            return Ok(delivered);
        }
        let overrides = self.plane.overrides.candidates(self.id);
        let overrides: Vec<&OverridePolicy> = overrides.iter().map(|cached| &cached.0).collect();
        self.recall(binding, &overrides).await?;
        let (changed, problems) = self.steps().render(binding, frozen, &overrides);
        (delivered.wrote, delivered.problems) = (!changed.is_empty(), problems);

        let plane = self.plane;
        let writes = changed.into_iter().map(|work| async move {
            let answer = store_work(plane, &work).await;
            (work.metadata.namespace, answer)
        });
        let mut answers = stream::iter(writes.collect::<Vec<_>>()).buffer_unordered(WRITES_AT_ONCE);
        let (mut race, mut written) = (None, Vec::new());
        while let Some((namespace, answer)) = answers.next().await {
            match answer {
                Ok(answer) => {
                    self.works.retain(|work| work.metadata.namespace != namespace);
                    self.works.push(answer);
                    written.push(namespace);
                }
                Err(error) if is_race(&error) => race = Some(error),
                Err(error) => {
                    let cluster = names::cluster_of(&namespace).unwrap_or_default();
                    delivered.problems.insert(cluster.into(), format!("its Work cannot be stored: {error}"));
                    delivered.error = Some(error);
                }
            }
        }
        if plane.step_events {
            self.tell_works(
                binding,
                &Vec::from_iter(self.works.iter().filter(|it| written.contains(&it.metadata.namespace))),
            );
        }
        if let Some(race) = race {
            return Err(race.into());
        }
        match binding {
            Some(binding) if !automatic => self.prune(binding, &mut delivered).await?,
            Some(_) => {}
            None => self.notify_of(&delivered.problems),
        }
        Ok(delivered)
    }

    /// What is known of each of the binding's clusters.
    pub(super) fn targets<'a>(&'a self, binding: &'a Binding, delivered: &'a Delivered) -> Vec<Target<'a>> {
        self.steps().targets(binding, &delivered.problems)
    }

    /// Ends a binding that was there only for objects which no longer need its template.
    pub(super) async fn end(&self, stored: &Binding) -> Result<()> {
        // A Work that waits to be stored could not be withdrawn.
        if self.works.iter().any(|work| work.metadata.uid.is_empty()) {
            return Ok(());
        }
        let is_automatic = self.steps().is_automatic();
        let own = Vec::from_iter(self.works.iter().filter(|work| !is_automatic && !is_leaving(self.plane, work)));
        for work in own.into_iter().filter(|work| teardown::is_made_for(stored, work)) {
            withdraw(self.plane, work, Cause::Unneeded).await?;
        }
        teardown::delete_binding(self.plane, stored).await
    }

    async fn prune(&self, binding: &Binding, delivered: &mut Delivered) -> Result<()> {
        let Pruning { removed, staying } = self.steps().prune(binding, &self.targets(binding, delivered));
        if !removed.is_empty() {
            self.require_current().await?;
        }
        for (work, cause) in removed {
            withdraw(self.plane, work, cause).await?;
        }
        delivered.staying = staying;
        Ok(())
    }

    /// Templates and policies come by separate watches, so the caches can hold a pair that was never stored together.
    /// No copy is deleted for such a pair.
    pub(super) async fn require_current(&self) -> Result<()> {
        let template = &self.template.object;
        self.require_revision(&self.template.source.resource, &Key::of(template), template.resource_version()).await?;
        // The policy that stands for a MultiClusterService is not stored.
        match self.holder.policy().map(|policy| &policy.metadata).filter(|meta| !meta.uid.is_empty()) {
            Some(meta) => {
                let (resource, key) =
                    (self.plane.policies.resource(&meta.namespace), Key::new(&meta.namespace, &meta.name));
                self.require_revision(resource, &key, &meta.resource_version).await
            }
            None => Ok(()),
        }
    }

    async fn require_revision(&self, resource: &ApiResource, key: &Key, revision: &str) -> Result<()> {
        let live: Option<Value> = self.plane.client.api(resource, &key.namespace).get(&key.name).await?;
        match live.is_some_and(|live| live.resource_version() == revision) {
            true => Ok(()),
            false => Err(ApiError::conflict(format!("{} {key} has changed", resource.kind)).into()),
        }
    }

    /// A Namespace has no binding to show its problems on.
    fn notify_of(&self, problems: &BTreeMap<String, String>) {
        let lines: Vec<String> = problems.iter().map(|(cluster, problem)| format!("{cluster}: {problem}")).collect();
        if !lines.is_empty() {
            self.notify(Event::warning("SyncWorkFailed", lines.join("; ")));
        }
    }
}
