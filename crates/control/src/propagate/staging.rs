//! Finds the rollouts that cover a template, and what [stands in](flotilla_plan::pass::after_deletion) for a deleted one.

use std::time::Duration;

use anyhow::{Result, bail};
use flotilla_api::{binding::Binding, cluster::Cluster, names::Identity, work::Work};
use flotilla_object::ObjectExt;
use flotilla_plan::{
    pass::{self, Aftermath, Life, Live, Presence, Remains},
    rollout::{Cover, Sighting},
};
use flotilla_runtime::Priority;
use serde_json::Value;

use super::{context::Context, teardown};
use crate::cache::{Lookup, View, needing};

/// A watch that is working queues the template long before.
const UNTIL_CACHED: Duration = Duration::from_secs(5);

pub struct Staged {
    pub lookup: Lookup,
    pub covers: Vec<Cover>,
    /// Set if a rollout holds what `lookup` has found.
    pub held: Option<Life>,
}

/// `None` ends the pass.
pub async fn look_up(
    cx: &Context,
    id: &Identity,
    bindings: &[Binding],
    works: &[Work],
    clusters: &[&Cluster],
) -> Result<Option<Staged>> {
    if let Some((policy, why)) = cx.rollouts.unreadable(id) {
        bail!("its copies are left as they are, since its rollout policy {policy} cannot be read: {why}; mend that");
    }
    let lookup = cx.templates.lookup(id)?;
    let view = if let Lookup::Found(views) = &lookup { views.first() } else { None };
    let stored = view.map(|view| &view.object).filter(|template| !template.is_terminating());
    let covers = covers(cx, id, stored);
    let is_held = pass::is_held(&covers, id);
    if stored.is_some() || !is_held {
        if stored.is_none() || covers.is_empty() {
            cx.rollouts.post(id, Vec::new());
        }
        return Ok(Some(Staged { held: is_held.then_some(Life::Stored), lookup, covers }));
    }
    if matches!(lookup, Lookup::Unknown) && cx.templates.is_loading() {
        cx.template_queue.add_after(id.clone(), Priority::Replay, UNTIL_CACHED);
        return Ok(None);
    }
    if let Some(view) = view {
        teardown::end_pod(cx, view).await?;
    }
    let template = teardown::read_in_any_version(cx, id).await?;
    let is_namespace_ending = teardown::is_namespace_ending(cx, &id.namespace).await?;
    let live = Live { template, is_namespace_ending, ..Live::default() };
    let remains = Remains { id, template: Presence::Absent, bindings, works, clusters, skips: &cx.skips, held: None };
    match pass::after_deletion(&remains, &covers, &live, &*cx.interpreter, |it, id| cx.rollouts.revision(it, id))? {
        Aftermath::Exists => {
            cx.templates.recall(&id.clone().into());
            cx.template_queue.add_after(id.clone(), Priority::Replay, UNTIL_CACHED);
            Ok(None)
        }
        Aftermath::StandIn(object, life) => {
            Ok(Some(Staged { lookup: Lookup::Found(vec![View { source: None, object }]), covers, held: Some(life) }))
        }
        Aftermath::Unstaged(wish, removals) => {
            for removal in removals {
                teardown::remove(cx, removal).await?;
            }
            let sight = |it: &Cover| (it.rollout.uid().to_owned(), Sighting::of_absent(&it.rollout, id, wish.clone()));
            cx.rollouts.post(id, covers.iter().map(sight).collect());
            Ok(Some(Staged { lookup, covers: Vec::new(), held: None }))
        }
    }
}

pub fn covers(cx: &Context, id: &Identity, template: Option<&Value>) -> Vec<Cover> {
    if cx.rollouts.is_empty() {
        return Vec::new();
    }
    let mut needing = needing(&cx.works, id);
    needing.retain(|work| work.need.as_deref().zip(template).is_some_and(|(need, template)| need.includes(template)));
    let parents = Vec::from_iter(needing.iter().filter_map(|work| work.template.as_ref()));
    cx.rollouts.covers(id, template, &cx.served.versions(id), &parents)
}
