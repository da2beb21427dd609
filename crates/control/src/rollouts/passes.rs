//! The passes that rollouts ask for, and what those report.

#[cfg(test)]
mod tests;

use std::{cell::LazyCell, collections::BTreeSet, sync::Arc};

use flotilla_api::{names::Identity, rollout::RolloutPolicy};
use flotilla_object::{ApiResource, LabelSketch};
use flotilla_plan::rollout::{Board, News, Sighting};
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

use crate::{
    cache::{Scope, Templates},
    template_queue::{TemplateQueue, add_all},
};

pub struct Passes {
    pub board: RwLock<Board>,
    awaited: Mutex<Awaited>,
    templates: Arc<Templates>,
    queue: Arc<TemplateQueue>,
    /// The set of kinds to watch may have changed.
    pub kinds: Arc<Notify>,
}

/// The passes without which the sightings may lack an object that a policy covers.
#[derive(Default)]
struct Awaited {
    /// Dependencies that no pass could see yet, since their kind is still to be listed, or they to be fetched.
    unloaded: BTreeSet<Scope>,
    queued: BTreeSet<Identity>,
    running: usize,
}

/// An awaited pass counts as done when this is dropped.
pub struct Running<'a>(&'a Passes);

impl Running<'_> {
    /// It has told nothing, so the next try is awaited. One that goes on failing must not hold up every release.
    pub fn fail(self, template: &Identity) {
        if !self.0.queue.is_stuck(template) {
            self.0.awaited.lock().queued.insert(template.clone());
        }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.awaited.lock().running -= 1;
    }
}

impl Passes {
    pub fn new(templates: Arc<Templates>, queue: Arc<TemplateQueue>, kinds: Arc<Notify>) -> Arc<Self> {
        Arc::new(Self { board: RwLock::default(), awaited: Mutex::default(), templates, queue, kinds })
    }

    pub fn are_awaited(&self) -> bool {
        let awaited = self.awaited.lock();
        !awaited.unloaded.is_empty() || !awaited.queued.is_empty() || awaited.running > 0
    }

    /// Queues the dependencies that have loaded by now, and gives up on those whose kind is not `to_watch`.
    pub fn follow_up(&self, to_watch: impl FnOnce() -> BTreeSet<ApiResource>) {
        let (unloaded, to_watch) = (self.awaited.lock().unloaded.clone(), LazyCell::new(to_watch));
        for scope in unloaded {
            let is_its_kind = |it: &ApiResource| it.kind == scope.pattern.kind && it.group == scope.pattern.group;
            if self.templates.has_loaded(&scope) || !to_watch.iter().any(is_its_kind) {
                self.ask_for(self.templates.covered_by(&scope).into_iter().collect());
                self.awaited.lock().unloaded.remove(&scope);
            }
        }
    }

    pub fn begin(&self, template: &Identity) -> Option<Running<'_>> {
        let mut awaited = self.awaited.lock();
        awaited.queued.remove(template).then(|| {
            awaited.running += 1;
            Running(self)
        })
    }

    /// Queues all that a policy covers, or has covered.
    pub fn cover(&self, policy: &RolloutPolicy) {
        let (namespace, selectors) = (&policy.metadata.namespace, &policy.spec.resource_selectors);
        let patterns = selectors.iter().map(|it| it.pattern(namespace));
        let patterns = patterns.chain(selectors.is_empty().then(|| Identity::new("", "", namespace, "")));
        let selected = patterns.flat_map(|pattern| self.templates.covered_by(&pattern.into()));
        let sighted = self.board.read().sightings(&policy.metadata.uid);
        self.ask_for(selected.chain(sighted.keys().cloned()).collect());
    }

    /// Gives the UIDs of the policies to which it is news.
    pub fn post(&self, template: &Identity, sightings: Vec<(String, Sighting)>) -> Vec<String> {
        if sightings.is_empty() && !self.board.read().has(template) {
            return Vec::new();
        }
        let News { policies, dependencies } = self.board.write().post(template, sightings);
        for need in &dependencies {
            let labels = need.label_selector.as_ref().filter(|_| need.name.is_empty()).map(LabelSketch::required_by);
            let scope = Scope { pattern: need.pattern(), labels: labels.unwrap_or_default() };
            self.kinds.notify_one();
            self.templates.recall(&scope);
            if !self.templates.has_loaded(&scope) {
                self.awaited.lock().unloaded.insert(scope.clone());
            }
            self.ask_for(self.templates.covered_by(&scope).into_iter().collect());
        }
        policies
    }

    pub fn repeat(&self, templates: &[Identity]) {
        add_all(&self.queue, templates.iter().cloned());
    }

    fn ask_for(&self, templates: BTreeSet<Identity>) {
        self.awaited.lock().queued.extend(templates.iter().cloned());
        add_all(&self.queue, templates);
    }
}
