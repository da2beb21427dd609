//! One template as a pass has left it so far, from which each snapshot is taken.

use std::time::{Duration, Instant};

use anyhow::Result;
use flotilla_api::{binding::Binding, cluster::Cluster, names::Identity, work::Work};
use flotilla_object::Time;
use flotilla_plan::{
    find,
    pass::{Life, Snapshot},
    reason::Notice,
    rollout::Cover,
};
use flotilla_runtime::{Event, Priority, clock};

use super::{claim::Holder, context::Context, surroundings::Caches};
use crate::{
    cache::{View, needing},
    events::subject,
};

pub struct Executor<'a> {
    pub cx: &'a Context,
    pub id: &'a Identity,
    pub holder: &'a Holder,
    pub clusters: &'a [&'a Cluster],
    pub covers: &'a [Cover],
    pub life: Life,
    /// When the change was seen, if somebody is waiting for this pass.
    pub changed_at: Option<Instant>,
    /// These three take in the answer to each write.
    pub template: View,
    pub binding: Option<Binding>,
    pub works: Vec<Work>,
}

impl Executor<'_> {
    /// Fails unless all that a snapshot rests on is known.
    pub async fn prepare(&self) -> Result<()> {
        self.require_readable()?;
        if self.holder.policy().is_some_and(|(policy, _)| policy.spec.schedule_priority.is_some()) {
            self.cx.ledger.classes.load(&self.cx.client).await?;
        }
        Ok(())
    }

    /// Calls `decide` with a snapshot of this moment.
    pub fn decide<T>(&self, decide: impl FnOnce(&Snapshot, &Caches) -> T) -> T {
        let (overrides, parents) = (self.cx.overrides.candidates(self.id), needing(&self.cx.works, self.id));
        let parents = parents.iter().filter(|work| work.template.as_ref() != Some(self.id));
        let caches = Caches::new(self.cx, self.id);
        let snapshot = Snapshot {
            now: clock::now(),
            id: self.id,
            template: &self.template.object,
            policy: self.holder.policy(),
            binding: self.binding.as_ref(),
            works: &self.works,
            clusters: self.clusters,
            overrides: &Vec::from_iter(overrides.iter().map(|cached| &cached.0)),
            covers: self.covers,
            life: self.life,
            needs: &Vec::from_iter(parents.filter_map(|work| work.need.as_deref())),
            can_interpret: true,
            around: &caches,
        };
        decide(&snapshot, &caches)
    }

    pub fn work_in(&self, cluster: &str) -> Option<&Work> {
        find::work_in(&self.works, cluster)
    }

    /// Spares the template the pass that one of this pass's own writes would bring on.
    pub fn wrote(&self, resource_version: &str) {
        self.cx.template_queue.wrote(self.id, resource_version);
    }

    pub fn again_after(&self, delay: Duration) {
        self.cx.template_queue.add_after(self.id.clone(), Priority::Replay, delay);
    }

    pub fn again_at(&self, time: Time) {
        self.again_after(clock::until(time));
    }

    pub fn tell(&self, notice: &Notice) {
        let event = Event { warning: notice.is_warning(), reason: notice.reason(), message: notice.to_string() };
        if notice.lasts() && !self.cx.events.is_news(self.id, &event) {
            return;
        }
        self.cx.events.record(&self.template.object, &event);
        if let (Notice::DependencyConflict(_), Some(binding)) = (notice, &self.binding) {
            self.cx.events.record(&subject(self.cx.bindings.resource(&self.id.namespace), &binding.metadata), &event);
        }
    }

    /// Records a failure to write on the template, once while it lasts.
    pub fn warn(&self, reason: &'static str, message: String) {
        let event = Event::warning(reason, message);
        if self.cx.events.is_news(self.id, &event) {
            self.cx.events.record(&self.template.object, &event);
        }
    }
}
