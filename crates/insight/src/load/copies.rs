//! Reads the copies on members, and asks them what an update would make of those that differ.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use anyhow::{Result, ensure};
use flotilla_api::resources::WORK;
use flotilla_object::ObjectExt;
use flotilla_plan::apply::{self, Step};
use flotilla_runtime::{ApiError, Client};
use futures::{StreamExt, stream};
use serde_json::Value;

use super::{
    stored::{Named, REQUESTS_AT_ONCE, Stored, identify, list},
    why::works_of,
};
use crate::comparison::{Compared, Comparison, Duty};

/// A copy's status may be written between its read and its dry run.
const ATTEMPTS: usize = 5;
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
        // One that hangs is waited for once.
        let (is_silent, is_unread) = (AtomicBool::new(false), AtomicBool::new(false));
        let reads = stream::iter(duties).map(async |duty| {
            if let Some(member) = member.as_ref().filter(|_| !is_silent.load(Relaxed)) {
                match self.compare_one(member, duty).await {
                    Ok(Some(compared)) => return compared,
                    Err(error) if !error.is_rejection() => is_silent.store(true, Relaxed),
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
    async fn compare_one(&self, member: &Client, duty: &Duty<'_>) -> Result<Option<Compared>, ApiError> {
        let (Duty { work, manifest, .. }, interpreter) = (duty, &self.world.interpreter);
        let Some(kind) = self.served.resolve(manifest.api_version(), manifest.kind()) else { return Ok(None) };
        let (api, ignored) =
            (member.api(&kind.resource, manifest.namespace()), &work.spec.flotilla.drift.ignore_fields);
        let (wanted, last) = (apply::wanted_digest(work, manifest, None), work.status.manifest_statuses.first());
        for _ in 0..ATTEMPTS {
            let copy: Option<Value> = api.get(manifest.name()).await?;
            let copy = match (apply::step(interpreter, manifest, &wanted, copy.as_ref(), last, ignored), copy) {
                (Ok(Step::Keep | Step::Finished), _) => return Ok(Some(duty.met())),
                (_, None) => return Ok(Some(duty.missing())),
                (_, Some(copy)) => copy,
            };
            let Ok(update) = apply::update(interpreter, manifest, &copy, ignored) else { return Ok(None) };
            let update = update.unwrap_or_else(|| copy.clone());
            // Only the member knows which of the fields that the update lacks are its defaults.
            match api.clone().dry_run().replace::<Value>(&update).await {
                Ok(tried) => return Ok(Some(duty.against(&copy, &tried, true))),
                Err(error) if error.is_conflict() => {}
                Err(error) if error.code().is_none() => return Err(error),
                Err(_) => return Ok(Some(duty.against(&copy, &update, false))),
            }
        }
        Ok(None)
    }
}
