//! Finds a template's policy.

use std::sync::Arc;

use flotilla_api::{binding::Binding, names::Identity, policy::Policy};
use flotilla_object::ObjectExt;
use flotilla_plan::{claim::Ground, pass};

use super::context::Context;
use crate::cache::{CachedPolicy, View};

/// The policy that a template belongs to, if any, and on what ground.
pub struct Holder(Option<(Arc<CachedPolicy>, Ground)>);

impl Holder {
    pub fn policy(&self) -> Option<(&Policy, Ground)> {
        self.0.as_ref().map(|(cached, ground)| (&cached.0, *ground))
    }
}

/// The template's policy, and the template in that policy's version; `None` until that version's watch has it.
pub fn decide(cx: &Context, id: &Identity, views: Vec<View>, binding: Option<&Binding>) -> Option<(View, Holder)> {
    let template = &views.first()?.object;
    let candidates = Vec::from_iter(cx.policies.candidates(template).into_iter().chain(cx.services.policy(id)));
    let policies: Vec<&Policy> = candidates.iter().map(|cached| &cached.0).collect();

    let served = cx.served.versions(id);
    let Some(choice) = pass::choose(template, &served, &cx.skips, binding, &policies) else {
        let bound = |view: &View| binding.is_some_and(|it| it.spec.resource.api_version == view.object.api_version());
        return Some((views.into_iter().max_by_key(bound)?, Holder(None)));
    };
    let winner = candidates.iter().find(|cached| std::ptr::eq(&cached.0, choice.winner.policy))?.clone();
    let allowed = Vec::from_iter(served.iter().filter(|version| !cx.skips.kind(version, &id.kind)).cloned());
    let version = choice.winner.version(binding.map(|it| it.spec.resource.api_version.as_str()), &allowed);
    let is_wanted = |view: &View| view.source.is_none() || version.is_none_or(|it| it == view.object.api_version());
    let view = views.into_iter().find(is_wanted)?;
    Some((view, Holder(Some((winner, choice.ground)))))
}
