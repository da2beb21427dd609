//! Finds a template's policy, and marks the template with it.

use std::sync::Arc;

use anyhow::{Context, Result};
use flotilla_api::{binding::Binding, keys::annotation, names::Identity, policy::Policy};
use flotilla_object::ObjectExt;
use flotilla_plan::{
    claim::{Claim, Ground, inert},
    pass::{self, Claimed, Surroundings},
};
use flotilla_runtime::Event;
use serde_json::value::RawValue;

use super::Pass;
use crate::{
    cache::{CachedPolicy, View},
    plane::Plane,
};

/// The policy that a template belongs to, if any, and on what ground.
pub struct Holder(Option<(Arc<CachedPolicy>, Ground)>);

impl Holder {
    pub fn policy(&self) -> Option<&Policy> {
        self.0.as_ref().map(|(cached, _)| &cached.0)
    }
}

/// The template's policy, and the template in that policy's version; `None` until that version's watch has it.
pub fn decide(plane: &Plane, id: &Identity, views: Vec<View>, binding: Option<&Binding>) -> Option<(View, Holder)> {
    let template = &views.first()?.object;
    let candidates = Vec::from_iter(plane.policies.candidates(template).into_iter().chain(plane.services.policy(id)));
    let policies: Vec<&Policy> = candidates.iter().map(|cached| &cached.0).collect();

    let discovery = plane.discovery.latest().unwrap_or_default();
    let served: Vec<String> = discovery.versions(&id.group, &id.kind).map(|served| served.api_version()).collect();
    let Some(choice) = pass::choose(template, &served, &plane.skips, binding, &policies) else {
        let bound = |view: &View| binding.is_some_and(|it| it.spec.resource.api_version == view.object.api_version());
        return Some((views.into_iter().max_by_key(bound)?, Holder(None)));
    };
    let winner = candidates.iter().find(|cached| std::ptr::eq(&cached.0, choice.winner.policy))?.clone();
    let view = views.into_iter().find(|view| view.object.api_version() == choice.winner.api_version)?;
    Some((view, Holder(Some((winner, choice.ground)))))
}

impl Pass<'_> {
    /// It comes before every other write, since the template may be a webhook that would refuse them.
    pub(super) async fn keep_inert(&mut self) -> Result<()> {
        let Some(settled) = inert::settle(&self.template.object, self.holder.policy().is_some()) else { return Ok(()) };
        let api = self.plane.client.api(&self.template.source.resource, &self.id.namespace);
        let answer: Box<RawValue> =
            api.replace(&settled).await.context("cannot keep it from acting on the control plane")?;
        self.template.update(&answer)
    }

    /// Gives the template its policy's marks, or takes them off.
    pub(super) async fn claim(&mut self, binding: Option<&Binding>) -> Result<Claimed> {
        let holder = self.holder;
        let (claimed, patch) = pass::claim(&self.template.object, holder.policy(), binding, &self.new_id());
        let Some(patch) = patch else { return Ok(claimed) };

        let is_only_salt = patch.at(&["metadata", "labels"]).is_none()
            && patch.annotation(annotation::SALT).is_some()
            && patch.annotations().count() == 1;
        let api = self.plane.client.api(&self.template.source.resource, &self.id.namespace);
        let answer: Box<RawValue> =
            api.merge_patch(&self.id.name, &patch).await.context("cannot mark it with its policy")?;
        self.template.update(&answer)?;
        self.wrote(self.template.object.resource_version());
        let event = match (&holder.policy().map(Claim::of), &holder.0) {
            _ if is_only_salt => None,
            (Some(claim), Some((_, Ground::Preempts))) => {
                Some(Event::normal("PreemptPolicySucceed", format!("Taken over by {claim}")))
            }
            (Some(claim), _) if claimed.dormant => Some(Event::normal(
                "ApplyPolicySucceed",
                format!("Claimed by {claim}, which is lazy: it takes effect when this object next changes"),
            )),
            (None, _) if binding.is_some() => Some(Event::warning(
                "PolicyReleased",
                "No policy selects this object any more: its copies keep running, and edits are not passed on",
            )),
            // An ordinary claim is told together with its placement.
            _ => None,
        };
        if let Some(event) = event {
            self.plane.events.record(&self.template.object, &event);
        }
        Ok(claimed)
    }
}
