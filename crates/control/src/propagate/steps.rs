//! The [step events](crate::events::Events::step) of a template's pass.

use flotilla_api::{
    binding::{Binding, BindingStatus},
    keys::annotation,
    names,
    resources::WORK,
    work::Work,
};
use flotilla_plan::claim::Claim;

use super::executor::Executor;

impl Executor<'_> {
    /// After the binding's spec has been stored.
    pub(super) fn tell_binding(&self, before: Option<&Binding>, after: &Binding) {
        let (cx, template) = (self.cx, &self.template.object);
        let (kind, spec) = (cx.bindings.resource(&self.id.namespace), &after.spec);
        if let Some(claim) = Claim::on(&after.metadata) {
            cx.events.step(template, "ApplyPolicySucceed", format!("{claim} is applied"));
        }
        if spec.replica_requirements.is_some() && before.is_none_or(|it| it.spec.replicas != spec.replicas) {
            cx.events.step(template, "GetReplicasSucceed", format!("It asks for {} replicas", spec.replicas));
        }
        if !spec.components.is_empty() && before.is_none_or(|it| it.spec.components != spec.components) {
            cx.events.step(template, "GetComponentsSucceed", format!("It has {} components", spec.components.len()));
        }
        if spec.propagate_deps {
            cx.events.step(template, "GetDependenciesSucceed", "What it needs is known");
            cx.events.step_on(
                kind,
                &after.metadata,
                "SyncScheduleResultToDependenciesSucceed",
                "Its dependencies follow it",
            );
        }
    }

    /// After these Works have been stored.
    pub(super) fn tell_works(&self, binding: Option<&Binding>, stored: &[&Work]) {
        let (cx, template) = (self.cx, &self.template.object);
        let clusters = |works: &mut dyn Iterator<Item = &&Work>| {
            Vec::from_iter(works.filter_map(|work| names::cluster_of(&work.metadata.namespace))).join(", ")
        };
        let records = [annotation::APPLIED_OVERRIDES, annotation::APPLIED_CLUSTER_OVERRIDES];
        let overridden =
            clusters(&mut stored.iter().filter(|it| records.iter().any(|key| it.metadata.annotation(key).is_some())));
        if !overridden.is_empty() {
            cx.events.step(template, "ApplyOverridePolicySucceed", format!("Overridden for {overridden}"));
        }
        for work in stored {
            // Programs that were written for Karmada compare these texts whole.
            let state = match work.spec.suspend_dispatching {
                Some(true) => "Work dispatching is in a suspended state.",
                _ => "Work is being dispatched to member clusters.",
            };
            cx.events.step_on(&WORK, &work.metadata, "WorkDispatching", state);
        }
        if let Some(binding) = binding.filter(|_| !stored.is_empty()) {
            self.tell_both(
                binding,
                "SyncWorkSucceed",
                &format!("Works are stored for {}", clusters(&mut stored.iter())),
            );
        }
    }

    /// After the binding's status has been stored.
    pub(super) fn tell_reports(&self, binding: &Binding, before: &BindingStatus) {
        let changed = binding.status.aggregated_status.iter().filter(|item| !before.aggregated_status.contains(item));
        let mut is_news = false;
        for (item, work) in changed.filter_map(|item| Some((item, self.work_in(&item.cluster_name)?))) {
            let tell = |reason, message: &str| self.cx.events.step_on(&WORK, &work.metadata, reason, message);
            let earlier = before.aggregated_status.iter().find(|it| it.cluster_name == item.cluster_name);
            if item.applied && earlier.is_none_or(|it| !it.applied) {
                tell("SyncSucceed", "The member accepted it");
            }
            if item.applied && item.status.is_some() && earlier.is_none_or(|it| it.status.is_none()) {
                tell("ReflectStatusSucceed", "The member's status is read");
            }
            if item.applied && earlier.is_none_or(|it| it.health != item.health) {
                tell("InterpretHealthSucceed", &format!("It is {:?}", item.health));
                is_news = true;
            }
        }
        if is_news {
            self.tell_both(binding, "AggregateStatusSucceed", "Its members' reports are collected");
        }
    }

    fn tell_both(&self, binding: &Binding, reason: &'static str, message: &str) {
        self.cx.events.step(&self.template.object, reason, message);
        self.cx.events.step_on(self.cx.bindings.resource(&self.id.namespace), &binding.metadata, reason, message);
    }
}
