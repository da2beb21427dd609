//! A template's binding as it should be, before it is scheduled.

use std::collections::BTreeSet;

use flotilla_api::{
    binding::{Binding, BindingPriority},
    keys::annotation,
    names,
    policy::Policy,
    resources,
};
use flotilla_object::ObjectMeta;

use super::{Claimed, Pass};
use crate::{
    apply::removal::records,
    claim::{
        Claim, bind,
        dependencies::{self, Need},
    },
    place::schedule::Outcome,
    scale::member_hpa,
};

/// How soon a need whose Work is lost is looked at again. Nothing announces that the Work will not come back.
const LOST_WORK_SECONDS: i64 = 10;

pub struct Draft {
    pub binding: Binding,
    /// `None` until it is scheduled, and if it is not ours to schedule.
    pub scheduling: Option<Outcome>,
    /// Why changes cannot be passed on.
    pub hold: Option<String>,
    /// The template has been edited since its policy let it go.
    pub is_outdated: bool,
    /// How the policies of the objects that need it disagree.
    pub conflict: Option<String>,
}

impl Draft {
    /// Whether the Works that exist are to stay as they are.
    pub fn is_frozen(&self) -> bool {
        self.hold.is_some() || bind::is_released(&self.binding)
    }

    /// Whether the stored binding was there only for other objects, none of which needs it any more.
    pub fn ends(&self, stored: &Binding) -> bool {
        let spec = &self.binding.spec;
        dependencies::is_only_required(stored)
            && spec.placement.is_none()
            && spec.required_by.is_empty()
            && self.binding.metadata.annotation(annotation::LEFT_BEHIND).is_none()
    }

    /// Why the copies are not what the template says.
    pub fn undelivered(&self) -> Option<&str> {
        self.hold.as_deref().or(self.is_outdated.then_some("its latest edit has reached no cluster"))
    }
}

impl Pass<'_> {
    /// `None` if the template has no binding, and is not to get one now. `needs` are those of other templates' Works,
    /// whether or not they include this one.
    pub fn draft(
        &self,
        policy: Option<&Policy>,
        claimed: &Claimed,
        stored: Option<&Binding>,
        mut needs: Vec<&Need>,
    ) -> Option<Draft> {
        needs.retain(|need| need.includes(self.template) && !self.around.skips().object(self.template));
        let lost = stored.map(|stored| self.lost_needs(stored, &needs)).unwrap_or_default();
        let needs: Vec<&Need> = needs.into_iter().chain(&lost).collect();
        let (active, content) = (policy.filter(|_| !claimed.dormant), &claimed.content.public);
        let is_wanted = active.is_some() || !needs.is_empty();
        let mut binding = stored.cloned().or_else(|| is_wanted.then(|| self.blank_binding(active.is_some())))?;
        claimed.content.blind(&mut binding);
        Claim::mark(policy.map(Claim::of).as_ref(), &mut binding.metadata);
        bind::equip(&mut binding, &self.around.new_id());

        let hold = active.and_then(|policy| {
            self.missing_overrides(policy).or_else(|| {
                let (interpreter, template) = (self.around.interpreter(), self.template);
                let error = bind::refresh(&mut binding, interpreter, template, content, policy).err()?;
                // A binding with no clusters gives the error a condition to show in.
                if stored.is_none() {
                    bind::point_at(&mut binding, template, "");
                }
                Some(format!("its replicas cannot be read: {error}"))
            })
        });
        if let Some(hold) = hold.as_ref().filter(|_| binding.spec.resource.name.is_empty()) {
            self.around.warn("ApplyPolicyFailed", format!("Not propagated: {hold}"));
            return None;
        }
        let conflict = self.require(&mut binding, &needs, content);
        member_hpa::adopt_counts(&mut binding, self.template);
        active.into_iter().for_each(|policy| self.prioritize(&mut binding, policy));
        let is_outdated = bind::is_released(&binding) && !claimed.content.is_recorded_in(&binding);
        Some(Draft { binding, scheduling: None, hold, is_outdated, conflict })
    }

    /// The needs of Works that were deleted by hand. Their copies run on, and so do what they depend on.
    fn lost_needs(&self, stored: &Binding, known: &[&Need]) -> Vec<Need> {
        let known: BTreeSet<_> = known.iter().map(|need| need.source()).collect();
        let is_lost = |need: &Need| {
            let (namespace, binding, cluster) = need.source();
            !known.contains(&need.source()) && self.around.lacks_work(namespace, binding, cluster)
        };
        let lost: Vec<Need> = Need::recorded_in(stored).filter(is_lost).collect();
        self.around.wake_at(lost.first().map(|_| self.around.now().plus_seconds(LOST_WORK_SECONDS)));
        lost
    }

    fn blank_binding(&self, is_placed: bool) -> Binding {
        let plain = names::binding(self.id);
        let name = if self.around.is_binding_name_taken(&plain) { names::unique_binding(self.id) } else { plain };
        let mut binding = Binding { metadata: ObjectMeta::named(&self.id.namespace, &name), ..Binding::default() };
        records::resume(&mut binding, self.works, is_placed);
        binding
    }

    fn missing_overrides(&self, policy: &Policy) -> Option<String> {
        let namespace = &policy.metadata.namespace;
        let wanted = policy.spec.dependent_overrides.iter().map(String::as_str);
        let missing: Vec<&str> = wanted.filter(|name| !self.around.has_override(namespace, name)).collect();
        let twin = if namespace.is_empty() { &resources::CLUSTER_OVERRIDE_POLICY } else { &resources::OVERRIDE_POLICY };
        (!missing.is_empty()).then(|| {
            let (claim, kind) = (Claim::of(policy), &twin.kind);
            format!("{claim} waits for the {kind} {} in its dependentOverrides", missing.join(", "))
        })
    }

    /// Fills in `requiredBy`, and lists on the binding what its own template needs. Gives any conflict.
    fn require(&self, binding: &mut Binding, needs: &[&Need], content: &str) -> Option<String> {
        let is_claimed = Claim::id_in(|key| binding.metadata.label(key)).is_some();
        if !needs.is_empty() && (binding.spec.placement.is_none() || !is_claimed) {
            bind::point_at(binding, self.template, content);
        }
        let conflict = dependencies::require(binding, needs);
        let has_needs = || self.around.interpreter().dependencies(self.template).is_ok_and(|own| !own.is_empty());
        dependencies::pass_on(binding, needs, has_needs);
        // This list is for readers only, and rendering reports an error in it.
        let own = binding.spec.propagate_deps.then(|| self.around.interpreter().dependencies(self.template));
        if let Ok(own) = own.unwrap_or(Ok(Vec::new())) {
            dependencies::record(&mut binding.metadata, &own);
        }
        conflict
    }

    /// As with pods, deleting a class does not change the priority of what already has it.
    fn prioritize(&self, binding: &mut Binding, policy: &Policy) {
        let Some(class) = policy.spec.schedule_priority.as_ref().map(|it| &it.priority_class_name) else {
            binding.spec.schedule_priority = None;
            return;
        };
        match self.around.priority_class(class) {
            Some(priority) => binding.spec.schedule_priority = Some(BindingPriority { priority }),
            None => {
                let (policy, priority) = (Claim::of(policy), bind::priority(binding));
                let message = format!(
                    "{policy} names the PriorityClass {class}, which does not exist; until it does, the priority is {priority}"
                );
                self.around.warn("PriorityClassNotFound", message);
            }
        }
    }
}
