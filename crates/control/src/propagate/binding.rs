//! Drafts a template's binding in memory, scheduled, and stores it.

use anyhow::{Context, Result};
use flotilla_api::binding::Binding;
use flotilla_plan::{
    claim::bind,
    pass::{Claimed, Draft},
};

use super::Pass;
use crate::cache::CachedBinding;

/// Whether both name the same Works with the same shares.
pub fn has_same_works(stored: &Binding, draft: &Binding) -> bool {
    let id = bind::id_label(stored);
    stored.spec.clusters == draft.spec.clusters && stored.metadata.label(id) == draft.metadata.label(id)
}

impl Pass<'_> {
    /// `None` if the template has no binding, and is not to get one now.
    pub(super) fn draft(&self, claimed: &Claimed, stored: Option<&Binding>) -> Option<Draft> {
        let works = self.plane.needing(self.id);
        let others = works.iter().filter(|work| work.template.as_ref() != Some(self.id));
        let (steps, needs) = (self.steps(), others.filter_map(|work| work.need.as_deref()).collect());
        let mut draft = steps.draft(self.holder.policy(), claimed, stored, needs)?;
        let _room = self.lock_room(&draft.binding);
        steps.schedule(&mut draft);
        if draft.hold.is_none() {
            draft.hold = self.account(&mut draft.binding, stored, draft.scheduling.as_ref());
        }
        Some(draft)
    }

    pub(super) async fn store_binding(&self, binding: &Binding) -> Result<Binding> {
        let (bindings, namespace) = (&self.plane.bindings, &self.id.namespace);
        let api = self.plane.client.api(bindings.resource(namespace), namespace);
        let is_new = binding.metadata.uid.is_empty();
        let answer = if is_new { api.create(binding).await } else { api.replace(binding).await };
        let stored = answer.context("cannot store its binding")?;
        CachedBinding::record(bindings.store(namespace), &stored);
        Ok(stored)
    }
}
