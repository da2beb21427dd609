//! A template's binding as it should be, before it is scheduled.

use std::collections::BTreeSet;

use flotilla_api::{
    binding::{Binding, BindingPriority},
    keys::annotation,
    names,
    policy::Policy,
};
use flotilla_object::ObjectMeta;

use super::{Agenda, Life, Snapshot, claim::Claimed, is_held};
use crate::{
    apply::removal::records,
    claim::{
        Claim, bind,
        dependencies::{self, Need},
    },
    inherit,
    place::preempt::Class,
    reason::{Hold, Notice, Wait},
    scale::member_hpa,
};

/// How soon a need whose Work is lost is looked at again. Nothing announces that the Work will not come back.
const LOST_WORK_SECONDS: i64 = 10;

pub(super) struct Draft {
    pub binding: Binding,
    pub hold: Option<Hold>,
}

impl Snapshot<'_> {
    /// `None` if the template has no binding, and is not to get one now.
    pub(super) fn draft(&self, claimed: &Claimed, agenda: &mut Agenda) -> Option<Draft> {
        let (stored, content) = (self.binding, &claimed.content.public);
        let is_needed = |need: &&Need| need.includes(self.template) && !self.around.skips().object(self.template);
        // A script may name a dependency in any namespace, but no tenant gets what is outside its own.
        let may_have = |need: &&Need| {
            let (own, theirs) = (&self.id.namespace, need.source().0);
            own.is_empty() || own == theirs || self.around.fence(theirs).reaches(&self.fence())
        };
        let needs = Vec::from_iter(self.needs.iter().copied().filter(is_needed).filter(may_have));
        let lost = stored.map(|stored| self.lost_needs(stored, &needs)).unwrap_or_default();
        agenda.wake_at(lost.first().map(|_| self.now.plus_seconds(LOST_WORK_SECONDS)));
        let needs: Vec<&Need> = needs.into_iter().chain(&lost).collect();

        let active = self.policy().filter(|_| !claimed.dormant);
        let is_skipped = inherit::is_skipped(self.template);
        agenda.waits.extend(if is_skipped {
            Some(Wait::Skipped)
        } else {
            self.is_put_off(claimed).then_some(Wait::LazyPolicy)
        });
        let is_wanted = active.is_some() || !needs.is_empty();
        let Some(mut binding) = stored.cloned().or_else(|| is_wanted.then(|| self.blank_binding(active.is_some())))
        else {
            agenda
                .waits
                .extend((self.policy.is_none() && !self.is_automatic() && !is_skipped).then_some(Wait::NoPolicy));
            return None;
        };
        match is_held(self.covers, self.id) {
            true => records::disown(&mut binding, self.live_uid()),
            false => drop(binding.metadata.annotations.remove(annotation::DELETED_TEMPLATES)),
        }
        claimed.content.blind(&mut binding);
        Claim::mark(self.policy().map(Claim::of).as_ref(), &mut binding.metadata);
        bind::equip(&mut binding, &self.around.new_id());
        bind::follow_version(&mut binding, self.template);

        let hold = active.and_then(|policy| self.follow(&mut binding, policy, content));
        if let Some(hold) = hold.as_ref().filter(|_| binding.spec.resource.name.is_empty()) {
            agenda.notices.push(Notice::NotPropagated(hold.clone()));
            return None;
        }
        agenda.notices.extend(self.require(&mut binding, &needs, content).map(Notice::DependencyConflict));
        member_hpa::adopt_counts(&mut binding, self.template);
        agenda.notices.extend(active.and_then(|policy| self.prioritize(&mut binding, policy)));
        if self.life != Life::Stored {
            records::disown(&mut binding, None);
        }
        Some(Draft { binding, hold })
    }

    /// Brings the binding up to its template and policy, or says why that cannot be done.
    fn follow(&self, binding: &mut Binding, policy: &Policy, content: &str) -> Option<Hold> {
        let missing = self.missing_overrides(policy);
        if missing.is_some() || !self.can_interpret {
            return missing;
        }
        let error = bind::refresh(binding, self.around.interpreter(), self.template, content, policy).err()?;
        // A binding with no clusters gives the error a condition to show in.
        if self.binding.is_none() {
            bind::point_at(binding, self.template, "");
        }
        Some(Hold::Replicas(error))
    }

    /// Whether a lazy policy has something to do once the template changes.
    fn is_put_off(&self, Claimed { content, dormant }: &Claimed) -> bool {
        self.policy().filter(|_| *dormant).is_some_and(|policy| {
            self.binding.is_none_or(|binding| {
                let mut active = binding.clone();
                content.blind(&mut active);
                let _ = bind::refresh(&mut active, self.around.interpreter(), self.template, &content.public, policy);
                active.spec != binding.spec
            })
        })
    }

    /// The needs of Works that were deleted by hand. Their copies run on, and so do what they depend on.
    fn lost_needs(&self, stored: &Binding, known: &[&Need]) -> Vec<Need> {
        let known: BTreeSet<_> = known.iter().map(|need| need.source()).collect();
        let is_lost = |need: &Need| {
            let (namespace, binding, cluster) = need.source();
            !known.contains(&need.source()) && self.around.lacks_work(namespace, binding, cluster)
        };
        Need::recorded_in(stored).filter(is_lost).collect()
    }

    fn blank_binding(&self, is_placed: bool) -> Binding {
        let plain = names::binding(self.id);
        let name = if self.around.is_binding_name_taken(&plain) { names::unique_binding(self.id) } else { plain };
        let mut binding = Binding { metadata: ObjectMeta::named(&self.id.namespace, &name), ..Binding::default() };
        records::resume(&mut binding, self.works, is_placed);
        binding
    }

    fn missing_overrides(&self, policy: &Policy) -> Option<Hold> {
        let namespace = &policy.metadata.namespace;
        let missing = policy.spec.dependent_overrides.iter().filter(|name| !self.around.has_override(namespace, name));
        let names = Vec::from_iter(missing.cloned());
        (!names.is_empty()).then(|| Hold::MissingOverrides { policy: Claim::of(policy), names })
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
    fn prioritize(&self, binding: &mut Binding, policy: &Policy) -> Option<Notice> {
        let Some(class) = policy.spec.schedule_priority.as_ref().map(|it| &it.priority_class_name) else {
            binding.spec.schedule_priority = None;
            return None;
        };
        let Some(Class { priority, .. }) = self.around.priority_class(class) else {
            let (policy, priority) = (Claim::of(policy), bind::priority(binding));
            return Some(Notice::NoPriorityClass { policy, class: class.clone(), priority });
        };
        binding.spec.schedule_priority = Some(BindingPriority { priority });
        None
    }
}
