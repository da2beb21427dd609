//! Edits a template on behalf of the HorizontalPodAutoscalers that scale its copies.

use std::time::Duration;

use anyhow::Result;
use flotilla_api::binding::Binding;
use flotilla_plan::scale::member_hpa;
use flotilla_runtime::{Event, Priority};
use serde_json::{Value, value::RawValue};

use super::{Pass, is_race};
use crate::cache::WorkIndex;

const RETRY: Duration = Duration::from_secs(15);

impl Pass<'_> {
    pub(super) async fn follow_member_hpas(&mut self, stored: Option<&Binding>) -> Result<()> {
        let plane = self.plane;
        if plane.member_hpas.mark_targets {
            let scaled = plane.works.has(&WorkIndex::Scales(self.id.clone()));
            self.edit(member_hpa::mark(&self.template.object, scaled)).await?;
        }
        let is_followed = plane.member_hpas.sync_replicas && member_hpa::is_followed(&self.template.object);
        if is_followed && !plane.scaling.scales(self.id) {
            self.edit(member_hpa::sync(&self.template.object, stored)).await?;
        }
        Ok(())
    }

    /// An edit that is refused does not stop the template from being propagated.
    async fn edit(&mut self, patch: Option<Value>) -> Result<()> {
        let Some(patch) = patch else { return Ok(()) };
        let api = self.plane.client.api(&self.template.source.resource, &self.id.namespace);
        match api.merge_patch::<Box<RawValue>>(&self.id.name, &patch).await {
            Ok(answer) => self.template.update(&answer),
            Err(error) if is_race(&error) => Err(error.into()),
            Err(error) => {
                self.notify(Event::warning("FollowAutoscalerFailed", format!("Cannot edit the template: {error}")));
                self.plane.queues.templates.add_after(self.id.clone(), Priority::Idle, RETRY);
                Ok(())
            }
        }
    }
}
