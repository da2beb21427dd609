//! Each kind of [`Write`], as requests to the API server.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result};
use flotilla_api::{binding::Binding, keys::finalizer, names, work::Work};
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_plan::{
    find,
    pass::{Edit, Write},
};
use flotilla_runtime::{ApiError, Key, Priority};
use futures::{StreamExt, stream};
use serde_json::{Value, value::RawValue};

use super::{executor::Executor, teardown};
use crate::cache::CachedBinding;

const WORKS_AT_ONCE: usize = 8;
const EDIT_RETRY: Duration = Duration::from_secs(15);

/// By cluster, the server's refusal to store its Work.
pub type Refusals = Vec<(String, ApiError)>;

/// A write that was based on a cache which had not caught up. The retry needs no telling.
pub fn is_race(error: &ApiError) -> bool {
    error.is_conflict() || error.is_not_found()
}

impl Executor<'_> {
    pub async fn write(&mut self, write: Write) -> Result<Refusals> {
        match write {
            Write::EditTemplate(edit, body) => self.edit_template(edit, &body).await?,
            Write::StoreBinding(binding) => {
                let stored = self.store_binding(&binding).await?;
                self.wrote(&stored.metadata.resource_version);
                self.tell_binding(self.binding.as_ref(), &stored);
                self.binding = Some(stored);
            }
            Write::StoreWorks(works) => return self.store_works(works).await,
            Write::Recall { deleted, heir } => self.recall(&deleted, heir.map(|heir| *heir)).await?,
            Write::KeepEvictions(tasks) => {
                if let Some(mut binding) = self.binding.take() {
                    binding.spec.graceful_eviction_tasks = tasks;
                    self.binding = Some(self.store_binding(&binding).await?);
                }
            }
            Write::RequireCurrent => self.require_current().await?,
            Write::Remove(removal) => teardown::remove(self.cx, removal).await?,
        }
        Ok(Refusals::new())
    }

    async fn edit_template(&mut self, edit: Edit, body: &Value) -> Result<()> {
        let api = self.cx.client.api(self.template.resource()?, &self.id.namespace);
        let answer: Result<Box<RawValue>, _> = match edit {
            Edit::Inert => api.replace(body).await,
            _ => api.merge_patch(&self.id.name, body).await,
        };
        match answer {
            Ok(answer) => self.template.update(&answer)?,
            Err(error) if edit.is_optional() && !is_race(&error) => {
                self.warn("FollowAutoscalerFailed", format!("Cannot edit the template: {error}"));
                self.cx.template_queue.add_after(self.id.clone(), Priority::Idle, EDIT_RETRY);
            }
            Err(error) if edit == Edit::Inert => {
                return Err(error).context("cannot keep it from acting on the control plane");
            }
            Err(error) => return Err(error).context("cannot mark it with its policy"),
        }
        if edit == Edit::Claim {
            self.wrote(self.template.object.resource_version());
        }
        Ok(())
    }

    async fn store_binding(&self, binding: &Binding) -> Result<Binding> {
        let (bindings, namespace) = (&self.cx.bindings, &self.id.namespace);
        let api = self.cx.client.api(bindings.resource(namespace), namespace);
        let is_new = binding.metadata.uid.is_empty();
        let answer = if is_new { api.create(binding).await } else { api.replace(binding).await };
        let stored = answer.context("cannot store its binding")?;
        CachedBinding::record(bindings.store(namespace), &stored);
        Ok(stored)
    }

    async fn store_works(&mut self, works: Vec<Work>) -> Result<Refusals> {
        works.iter().for_each(|work| self.start_clock(work));
        let (writer, before) = (&self.cx.writer, &self.works);
        let write = |work: Work| async move {
            let cluster = names::cluster_of(&work.metadata.namespace).unwrap_or_default();
            (work.metadata.namespace.clone(), writer.store_over(find::work_in(before, cluster), work).await)
        };
        let answers: Vec<_> = stream::iter(works).map(write).buffer_unordered(WORKS_AT_ONCE).collect().await;
        let (mut race, mut written, mut refusals) = (None, BTreeMap::new(), Refusals::new());
        for (namespace, answer) in answers {
            match answer {
                Ok(answer) => drop(written.insert(namespace, answer)),
                Err(error) if is_race(&error) => race = Some(error),
                Err(error) => refusals.push((names::cluster_of(&namespace).unwrap_or_default().into(), error)),
            }
        }
        if self.cx.events.tells_steps {
            self.tell_works(self.binding.as_ref(), &Vec::from_iter(written.values()));
        }
        self.works.retain(|work| !written.contains_key(&work.metadata.namespace));
        self.works.extend(written.into_values());
        self.works.sort_by(|a, b| a.metadata.namespace.cmp(&b.metadata.namespace));
        race.map_or(Ok(refusals), |race| Err(race.into()))
    }

    /// Has the member time the delivery of what this Work is about to carry.
    fn start_clock(&self, work: &Work) {
        let cluster = names::cluster_of(&work.metadata.namespace).unwrap_or_default();
        if let Some((since, member)) = self.changed_at.zip(self.cx.members.get(cluster))
            && self.work_in(cluster).is_none_or(|stored| stored.spec != work.spec)
        {
            member.expect(Key::of_meta(&work.metadata), work.metadata.generation + 1, since);
        }
    }

    async fn recall(&mut self, deleted: &Work, heir: Option<Work>) -> Result<()> {
        self.cx.heirs.succeed(&self.cx.writer, self.id, deleted, heir).await?;
        let own = self.works.iter_mut().filter(|work| work.metadata.uid == deleted.metadata.uid);
        own.for_each(|work| work.metadata.remove_finalizer(finalizer::WORK));
        let retry = self.cx.heirs.store(&self.cx.writer, self.id, &mut self.works).await;
        retry.into_iter().for_each(|delay| self.again_after(delay));
        Ok(())
    }

    async fn require_current(&self) -> Result<()> {
        let template = &self.template.object;
        // This pass has read that a stand-in's template is deleted.
        if let Some(source) = &self.template.source {
            let is_same = |live: &Value| live.resource_version() == template.resource_version();
            self.require(&source.resource, &Key::of(template), is_same).await?;
        }
        // The policy that stands for a MultiClusterService is not stored.
        let Some(meta) = self.holder.policy().map(|(policy, _)| &policy.metadata).filter(|it| !it.uid.is_empty())
        else {
            return Ok(());
        };
        // Its status may have been written since.
        let is_same = |live: &Value| (live.uid(), live.generation()) == (&meta.uid, meta.generation);
        self.require(self.cx.policies.resource(&meta.namespace), &Key::of_meta(meta), is_same).await
    }

    async fn require(&self, resource: &ApiResource, key: &Key, is_same: impl FnOnce(&Value) -> bool) -> Result<()> {
        let live: Option<Value> = self.cx.client.api(resource, &key.namespace).get(&key.name).await?;
        match live.as_ref().is_some_and(is_same) {
            true => Ok(()),
            false => Err(ApiError::conflict(format!("{} {key} has changed", resource.kind)).into()),
        }
    }
}
