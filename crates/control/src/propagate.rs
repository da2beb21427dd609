//! One pass over one template: its claim, its binding, its Works, and the status that comes back.
//!
//! One key covers all of them, so the binding is created already scheduled and our own passes never race for it.

mod account;
mod binding;
mod claim;
mod evict;
mod heirs;
mod member_hpa;
mod memory;
mod pace;
mod report;
mod settings;
mod steps;
mod surroundings;
mod teardown;
mod unreadable;
mod witness;
mod works;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use flotilla_api::{binding::Binding, names::Identity, work::Work};
use flotilla_object::ObjectExt;
use flotilla_plan::{pass, report::verdict};
use flotilla_runtime::{ApiError, Event, Priority};

pub use self::{heirs::Heirs, memory::Memory, pace::Pace, settings::publish_settings};
use crate::{
    cache::{BindingIndex, CachedCluster, Lookup, View, WorkIndex},
    plane::Plane,
    triggers::REPORT_DELAY,
};

/// How long a binding waits behind its changed Works, so that its write does not compete with those to the members.
const HEAD_START: Duration = Duration::from_millis(30);

/// What one pass works from.
struct Pass<'a> {
    plane: &'a Plane,
    id: &'a Identity,
    template: View,
    holder: &'a claim::Holder,
    clusters: Vec<Arc<CachedCluster>>,
    /// The template's Works, kept up with what this pass writes.
    works: Vec<Work>,
}

pub async fn reconcile(plane: Arc<Plane>, id: Identity, priority: Priority) -> Result<()> {
    if priority == Priority::Idle && report::awaits_members(&plane, &id) {
        return Ok(());
    }
    let Some(_turn) = plane.live.template_turn(&id, priority) else { return Ok(()) };
    plane.meters.propagation.time(run(&plane, &id, priority)).await
}

async fn run(plane: &Plane, id: &Identity, priority: Priority) -> Result<()> {
    let bindings = plane.bindings.find(&BindingIndex::Template(id.clone()));
    let mut bindings: Vec<Binding> = bindings.iter().map(|cached| cached.parse()).collect::<Result<_>>()?;
    let works = plane.works.find(&WorkIndex::Template(id.clone()));
    let mut works: Vec<Work> = works.iter().map(|cached| cached.parse()).collect::<Result<_>>()?;
    heirs::store(plane, id, &mut works).await;
    let lookup = plane.templates.lookup(id)?;

    if !teardown::settle(plane, id, &lookup, &bindings, &works).await? {
        return Ok(());
    }
    let Lookup::Found(views) = lookup else {
        plane.memory.forget(id);
        return Ok(());
    };
    // A binding made by hand for a template that has one already must not fight over its Works.
    bindings.sort_by_key(|binding| (binding.metadata.namespace != id.namespace, binding.metadata.creation_timestamp));
    let mut bindings = bindings.into_iter().peekable();
    let stored = bindings.next_if(|binding| binding.metadata.namespace == id.namespace);
    let Some((template, holder)) = claim::decide(plane, id, views, stored.as_ref()) else { return Ok(()) };
    if template.object.is_terminating() {
        return teardown::end_pod(plane, &template).await;
    }

    let mut pass = Pass { plane, id, template, holder: &holder, clusters: plane.clusters.all(), works };
    let result = pass.propagate(stored, priority).await;
    if let Err(error) = &result
        && !error.downcast_ref().is_some_and(is_race)
    {
        pass.notify(Event::warning("ApplyPolicyFailed", format!("{error:#}")));
    }
    for surplus in bindings {
        report::surplus(plane, surplus).await?;
    }
    result
}

impl Pass<'_> {
    async fn propagate(&mut self, stored: Option<Binding>, priority: Priority) -> Result<()> {
        self.require_readable(stored.as_ref())?;
        self.keep_inert().await?;
        self.follow_member_hpas(stored.as_ref()).await?;
        let claimed = self.claim(stored.as_ref()).await?;
        let turn = self.take_turn(self.holder.policy()).await?;
        let Some(mut draft) = self.draft(&claimed, stored.as_ref()) else {
            return self.deliver(None, false).await?.result();
        };

        if let Some(stored) = stored.as_ref().filter(|stored| draft.ends(stored)) {
            return self.end(stored).await;
        }

        // While the clusters stay the same, the Works need not wait for the binding.
        let changed = stored.as_ref() != Some(&draft.binding);
        let same_clusters = stored.as_ref().is_some_and(|stored| binding::has_same_works(stored, &draft.binding));
        // Other passes wait for the turn, and so for the binding.
        let same_clusters = same_clusters && turn.is_none();
        if changed && !same_clusters {
            draft.binding = match self.store_binding(&draft.binding).await {
                // The template is about to be deleted too.
                Err(error) if error.downcast_ref().is_some_and(ApiError::is_namespace_ending) => return Ok(()),
                answer => answer?,
            };
            self.wrote(&draft.binding.metadata.resource_version);
            self.announce_evictions(stored.as_ref(), &draft.binding);
        }
        drop(turn);
        let delivered = self.deliver(Some(&draft.binding), draft.is_frozen()).await?;
        if changed && same_clusters {
            if delivered.wrote && self.plane.queues.templates.backlog() == 0 {
                tokio::time::sleep(HEAD_START).await;
            }
            draft.binding = self.store_binding(&draft.binding).await?;
            self.wrote(&draft.binding.metadata.resource_version);
        }
        if changed {
            self.tell_binding(stored.as_ref(), &draft.binding);
        }
        self.announce_conflict(&draft);
        self.finish_evictions(&mut draft.binding, &delivered).await?;

        // A rebalance would be repeated until its status is written, and a failure will not get better by waiting.
        let urgent = verdict::is_rescheduling(&draft.binding) || delivered.has_failed();
        if urgent || (priority != Priority::Fresh && !changed && !delivered.wrote) {
            self.report(&draft, &delivered, urgent).await?;
        } else {
            self.plane.queues.templates.add_after(self.id.clone(), Priority::Idle, REPORT_DELAY);
        }
        delivered.result()
    }

    /// Spares the template the pass that one of this pass's own writes would bring on.
    fn wrote(&self, resource_version: &str) {
        self.plane.queues.templates.wrote(self.id, resource_version);
    }

    /// The decisions, on the template and its Works as they now are.
    fn steps(&self) -> pass::Pass<'_> {
        let clusters = self.clusters.iter().map(|cached| &cached.0).collect();
        pass::Pass { around: self, id: self.id, template: &self.template.object, clusters, works: &self.works }
    }

    /// Records an event on the template for a state that no condition shows, once while that state lasts.
    fn notify(&self, event: Event) {
        if self.plane.memory.is_news(self.id, &event) {
            self.plane.events.record(&self.template.object, &event);
        }
    }
}

/// A write that was based on a cache which had not caught up. The retry needs no telling.
fn is_race(error: &ApiError) -> bool {
    error.is_conflict() || error.is_not_found()
}
