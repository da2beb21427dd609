//! Reads the copies on members, and asks them what an update would make of those that differ.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use anyhow::{Result, ensure};
use flotilla_api::resources::WORK;
use flotilla_object::ObjectExt;
use flotilla_plan::apply::{self, Step};
use flotilla_runtime::Client;
use futures::{StreamExt, stream};
use serde_json::Value;

use super::{
    stored::{Named, REQUESTS_AT_ONCE, Stored, identify, list},
    trial::silences,
    why::works_of,
};
use crate::comparison::{Compared, Comparison, Duty};

const MEMBERS_AT_ONCE: usize = 8;

impl Stored {
    pub async fn compare(&mut self, object: Option<&Named>) -> Result<Comparison> {
        match object {
            None => self.read_works().await?,
            Some(object) => {
                let (_, id) = identify(&self.served, object, &self.namespace)?;
                let which = works_of(&id, self.world.bindings.get(&id).map(|it| &**it));
                self.put(list(&self.client, &WORK, "", which).await?)?;
                ensure!(!self.world.works(&id).is_empty(), "{id} is sent to no cluster; `flotilla why` says why");
                let others = Vec::from_iter(self.world.propagated().filter(|other| **other != id).cloned());
                others.iter().for_each(|other| self.world.edit_works(other, Vec::clear));
            }
        }
        let mut by_cluster = BTreeMap::<&str, Vec<Duty>>::new();
        let works = BTreeSet::from_iter(self.world.propagated()).into_iter().flat_map(|id| self.world.works(id));
        works.filter_map(Duty::of).for_each(|duty| by_cluster.entry(duty.cluster).or_default().push(duty));
        let members = stream::iter(&by_cluster).map(|(cluster, duties)| self.compare_on(cluster, duties));
        let mut comparison = Comparison { warnings: self.unknown.clone(), ..Comparison::default() };
        for (copies, warning) in members.buffer_unordered(MEMBERS_AT_ONCE).collect::<Vec<_>>().await {
            comparison.copies.extend(copies);
            comparison.warnings.extend(warning);
        }
        comparison.copies.sort_by(|a, b| (&a.object, &a.cluster).cmp(&(&b.object, &b.cluster)));
        Ok(comparison)
    }

    async fn compare_on(&self, cluster: &str, duties: &[Duty<'_>]) -> (Vec<Compared>, Option<String>) {
        let (mut member, is_ready) = (self.member(cluster).await, self.is_ready(cluster));
        // A 404 proves that an object is absent only if it is the member who answers.
        if let Some(client) = &member
            && client.version().await.is_err()
        {
            member = None;
        }
        let (is_silent, is_unread) = (AtomicBool::new(false), AtomicBool::new(false));
        let reads = stream::iter(duties).map(async |duty| {
            if let Some(member) = member.as_ref().filter(|_| !is_silent.load(Relaxed)) {
                match self.compare_one(member, duty).await {
                    Ok(Some(compared)) => return compared,
                    Err(error) if silences(&error) => is_silent.store(true, Relaxed),
                    _ => {}
                }
            }
            is_unread.store(is_ready, Relaxed);
            duty.as_reported(is_ready)
        });
        let copies = reads.buffer_unordered(REQUESTS_AT_ONCE).collect().await;
        let warning = || format!("copies on {cluster} cannot be read from here, so they are taken to be as reported");
        (copies, is_unread.into_inner().then(warning))
    }

    /// `None` if that cannot be worked out here.
    async fn compare_one(&self, member: &Client, duty: &Duty<'_>) -> Result<Option<Compared>> {
        let (Duty { work, manifest, .. }, interpreter) = (duty, &self.world.interpreter);
        let Some(kind) = self.served.resolve(manifest.api_version(), manifest.kind()) else { return Ok(None) };
        let (api, ignored) =
            (member.api(&kind.resource, manifest.namespace()), &work.spec.flotilla.drift.ignore_fields);
        let (wanted, last) = (apply::wanted_digest(work, manifest, None), work.status.manifest_statuses.first());
        let copy: Option<Value> = api.get(manifest.name()).await?;
        let trial = match (apply::step(interpreter, manifest, &wanted, copy.as_ref(), last, ignored), copy) {
            (Ok(Step::Keep | Step::Finished), _) => return Ok(Some(duty.met())),
            (_, None) => None,
            (_, Some(copy)) => self.try_update(&api, manifest, copy, ignored).await?,
        };
        Ok(Some(trial.map_or_else(|| duty.missing(), |it| duty.against(&it.copy, &it.updated, it.has_defaults))))
    }
}
