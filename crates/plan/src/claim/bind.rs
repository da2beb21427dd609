//! The binding that a template and its policy call for, and when a lazy policy takes effect.

use flotilla_api::{
    binding::{Binding, BindingSpec, BindingSuspension, ObjectReference, TargetCluster, WorkloadAffinityGroups},
    keys::{annotation, finalizer, label},
    policy::{
        ActivationPreference, DEFAULT_SCHEDULER, DriftMode, PerCluster, Placement, Policy, SpreadConstraint,
        SpreadField, WorkloadAffinityTerm,
    },
    work::Work,
};
use flotilla_object::{ObjectExt, OwnerReference, is_default};
use serde_json::Value;

use crate::{
    claim::{Claim, content::Content, dependencies, notes},
    interpret::{self, InterpretError, Interpreter, Replicas},
    place::{capacity::component_requirements, schedule::Strategy},
    report::policy::spec_revision,
};

/// Whether a lazy policy is still waiting for the template to change.
pub fn is_dormant(policy: &Policy, template: &Value, content: &Content, binding: Option<&Binding>) -> bool {
    if policy.spec.activation_preference != Some(ActivationPreference::Lazy) {
        return false;
    }
    if let Some(binding) = binding {
        return content.is_recorded_in(binding);
    }
    if let Some(awaited) = template.annotation(annotation::AWAITING_CHANGE) {
        return awaited == content.plain;
    }
    // Timestamps have whole seconds, too coarse for two objects of one `kubectl apply`; revisions are exact.
    let revisions = (template.resource_version().parse::<u64>(), spec_revision(policy).parse::<u64>());
    let claimed = Claim::id_in(|key| template.label(key)) == Some(&Claim::of(policy).id);
    !claimed && matches!(revisions, (Ok(template), Ok(policy)) if template < policy)
}

pub fn id_label(binding: &Binding) -> &'static str {
    if binding.metadata.namespace.is_empty() { label::CLUSTER_BINDING_ID } else { label::BINDING_ID }
}

pub fn finalizer(binding: &Binding) -> &'static str {
    if binding.metadata.namespace.is_empty() { finalizer::CLUSTER_BINDING } else { finalizer::BINDING }
}

/// Whether the Work was made for this very binding.
pub fn has_made(binding: &Binding, work: &Work) -> bool {
    let id = binding.metadata.label(id_label(binding));
    id.is_some() && id == work.metadata.label(id_label(binding))
}

/// Whether both name the same Works with the same shares.
pub fn has_same_works(stored: &Binding, draft: &Binding) -> bool {
    let id = id_label(stored);
    stored.spec.clusters == draft.spec.clusters
        && stored.metadata.label(id) == draft.metadata.label(id)
        && stored.metadata.annotation(annotation::ORDINALS) == draft.metadata.annotation(annotation::ORDINALS)
}

/// Gives a binding its finalizer, and an id unless it has one.
pub fn equip(binding: &mut Binding, new_id: &str) {
    binding.metadata.labels.entry(id_label(binding).into()).or_insert_with(|| new_id.into());
    binding.metadata.add_finalizer(finalizer(binding));
}

/// Makes a binding name its template, and belong to it.
pub fn point_at(binding: &mut Binding, template: &Value, content: &str) {
    let Binding { metadata, spec, .. } = binding;

    // The template's version also moves with every status write, which must not rewrite the binding.
    if metadata.annotations.insert(annotation::TEMPLATE_DIGEST.into(), content.into()).as_deref() != Some(content) {
        spec.resource.resource_version = template.resource_version().into();
    }
    spec.resource = ObjectReference {
        api_version: template.api_version().into(),
        kind: template.kind().into(),
        namespace: template.namespace().into(),
        name: template.name().into(),
        uid: template.uid().into(),
        resource_version: std::mem::take(&mut spec.resource.resource_version),
    };
    if metadata.owner_references.iter().all(|owner| owner.uid != template.uid()) {
        metadata.owner_references.retain(|owner| owner.controller != Some(true));
        metadata.owner_references.push(OwnerReference::controller(template));
    }
}

/// Names the owner in the version that `template` was read in.
///
/// The garbage collector deletes a binding whose owner it cannot find, as in a version that is no longer served.
pub fn follow_version(binding: &mut Binding, template: &Value) {
    for owner in binding.metadata.owner_references.iter_mut().filter(|owner| owner.uid == template.uid()) {
        owner.api_version = template.api_version().into();
    }
}

/// Brings a binding up to its template and policy. The scheduler's fields, and those that only others set, stay.
pub fn refresh(
    binding: &mut Binding,
    interpreter: &dyn Interpreter,
    template: &Value,
    content: &str,
    policy: &Policy,
) -> Result<(), InterpretError> {
    let components = interpreter.components(template)?;
    let replicas = match components.as_slice() {
        [] => interpreter.replicas(template)?,
        [only] => Some(Replicas { count: only.replicas, requirements: Some(component_requirements(only)) }),
        _ => None,
    };
    point_at(binding, template, content);
    let spec = &mut binding.spec;
    (spec.replicas, spec.replica_requirements) = replicas.map_or((0, None), |found| (found.count, found.requirements));
    spec.replica_requirements.iter_mut().for_each(|needs| needs.namespace = template.namespace().into());
    spec.components = components;
    spec.workload_affinity_groups = affinity_groups(&policy.spec.placement, template);

    let wanted = &policy.spec;
    let mut placement = wanted.placement.clone();
    if interpret::is_indivisible(template) && Strategy::of(spec, &placement).divides() && !is_split(spec) {
        keep_whole(&mut placement);
    }
    spec.placement = Some(placement);
    spec.propagate_deps = wanted.propagate_deps;
    spec.scheduler_name = wanted.scheduler_name.clone();
    spec.failover = wanted.failover.clone();
    spec.flotilla = wanted.flotilla.clone();
    spec.conflict_resolution = wanted.conflict_resolution;
    spec.preserve_resources_on_deletion = wanted.preserve_resources_on_deletion;
    let dispatch = wanted.suspension.clone().unwrap_or_default();
    let suspension = BindingSuspension {
        dispatching: dispatch.dispatching,
        dispatching_on_clusters: dispatch.dispatching_on_clusters,
        scheduling: spec.suspension.as_ref().and_then(|held| held.scheduling),
    };
    spec.suspension = (suspension != BindingSuspension::default()).then_some(suspension);
    Ok(())
}

/// Whether it runs in parts already, which are not stopped for being made whole.
fn is_split(spec: &BindingSpec) -> bool {
    spec.clusters.len() > 1 && is_divided(spec)
}

/// Narrows a placement to one cluster, which is chosen by the same rules.
fn keep_whole(placement: &mut Placement) {
    let spread_by_field = Some(SpreadField::Cluster);
    placement.spread_constraints =
        vec![SpreadConstraint { spread_by_field, min_groups: 1, max_groups: 1, ..SpreadConstraint::default() }];
}

/// A template without the label that a term names is in no group.
fn affinity_groups(placement: &Placement, template: &Value) -> Option<WorkloadAffinityGroups> {
    let group = |term: &Option<WorkloadAffinityTerm>| {
        let key = &term.as_ref()?.group_by_label_key;
        Some(format!("{key}={}", template.label(key)?))
    };
    let terms = placement.workload_affinity.as_ref()?;
    let [affinity_group, anti_affinity_group] =
        [&terms.affinity, &terms.anti_affinity].map(|it| group(it).unwrap_or_default());
    Some(WorkloadAffinityGroups { affinity_group, anti_affinity_group }).filter(|groups| !is_default(groups))
}

/// A binding that a policy made and has let go of. Its copies keep running as they are.
pub fn is_released(binding: &Binding) -> bool {
    let meta = &binding.metadata;
    Claim::id_in(|key| meta.label(key)).is_none()
        && binding.spec.required_by.is_empty()
        && !dependencies::is_only_required(binding)
        && [annotation::TEMPLATE_DIGEST, annotation::APPLIED_PLACEMENT].iter().any(|key| meta.annotation(key).is_some())
}

/// Whether its clusters are ours to choose, rather than another scheduler's or the user's.
pub fn is_ours_to_schedule(binding: &Binding) -> bool {
    Claim::id_in(|key| binding.metadata.label(key)).is_some()
        && binding.spec.placement.is_some()
        && matches!(binding.spec.scheduler_name.as_str(), "" | DEFAULT_SCHEDULER)
}

/// Higher goes first among bindings that wait for the same room or quota.
pub fn priority(binding: &Binding) -> i32 {
    binding.spec.schedule_priority.as_ref().map_or(0, |given| given.priority)
}

pub fn is_scheduling_suspended(binding: &Binding) -> bool {
    binding.spec.suspension.as_ref().is_some_and(|suspension| suspension.scheduling == Some(true))
}

pub fn is_dispatch_suspended(spec: &BindingSpec, cluster: &str) -> bool {
    spec.suspension.as_ref().is_some_and(|suspension| {
        let mut named = suspension.dispatching_on_clusters.iter().flat_map(|on| &on.cluster_names);
        suspension.dispatching == Some(true) || named.any(|name| name == cluster)
    })
}

pub fn is_observed(spec: &BindingSpec) -> bool {
    spec.flotilla.drift.mode == DriftMode::Observe
}

pub fn is_divided(spec: &BindingSpec) -> bool {
    spec.placement.as_ref().is_some_and(|placement| Strategy::of(spec, placement).divides())
}

/// The placement that the binding's clusters were chosen for.
pub fn applied_placement(binding: &Binding) -> Option<Placement> {
    serde_json::from_str(binding.metadata.annotation(annotation::APPLIED_PLACEMENT)?).ok()
}

/// Where Karmada has listed the components that each cluster runs, that is kept true: every cluster runs them all.
pub fn place_on(Binding { spec, .. }: &mut Binding, mut clusters: Vec<TargetCluster>) {
    if spec.clusters.iter().any(|target| !target.components.is_empty()) {
        clusters.iter_mut().for_each(|target| target.components = spec.whole_set());
    }
    spec.clusters = clusters;
}

pub fn record_placement(binding: &mut Binding) {
    if applied_placement(binding) != binding.spec.placement
        && let Ok(placement) = serde_json::to_string(&binding.spec.placement)
    {
        binding.metadata.annotations.insert(annotation::APPLIED_PLACEMENT.into(), placement);
    }
    notes::write(&mut binding.metadata, annotation::APPLIED_BOUNDS, &binding.spec.flotilla.per_cluster);
}

/// The `perCluster` that the binding's shares were made for.
pub fn applied_bounds(binding: &Binding) -> PerCluster {
    notes::read(&binding.metadata, annotation::APPLIED_BOUNDS)
}

/// The clusters that are to have a copy: its own, and those of the bindings that need it. In order of name.
pub fn targets(binding: &Binding) -> Vec<&str> {
    let required = binding.spec.required_by.iter().flat_map(|parent| &parent.clusters);
    let mut names: Vec<&str> = binding.spec.clusters.iter().chain(required).map(|target| &*target.name).collect();
    names.sort_unstable();
    names.dedup();
    names
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::interpret::Builtin;
    use serde_json::{from_value, json};

    fn template(revision: u32, replicas: u32) -> Value {
        let metadata = json!({"namespace": "n", "name": "web", "uid": "u", "resourceVersion": revision.to_string()});
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"replicas": replicas}})
    }

    fn lazy_policy() -> Policy {
        let metadata = json!({"namespace": "n", "name": "p", "uid": "id", "resourceVersion": "10"});
        let spec =
            json!({"resourceSelectors": [], "activationPreference": "Lazy", "suspension": {"dispatching": true}});
        from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
    }

    fn refreshed(mut binding: Binding, template: &Value) -> Binding {
        refresh(&mut binding, &Builtin, template, &Content::of(template, None).public, &lazy_policy()).unwrap();
        binding
    }

    #[test]
    fn only_the_authors_edits_change_a_binding() {
        let first = refreshed(Binding::default(), &template(1, 2));
        let mut touched = template(2, 2);
        touched["status"] = json!({"replicas": 2});
        touched.set_annotation(annotation::POLICY_NAME, "p");
        assert_eq!(refreshed(first.clone(), &touched), first);
        let edited = refreshed(first, &template(3, 5)).spec;
        assert_eq!((edited.replicas, edited.resource.resource_version.as_str()), (5, "3"));
    }

    #[test]
    fn suspended_scheduling_outlasts_a_refresh() {
        let mut binding = Binding::default();
        binding.spec.suspension = Some(BindingSuspension { scheduling: Some(true), ..Default::default() });
        let suspension = refreshed(binding, &template(1, 2)).spec.suspension.unwrap();
        assert_eq!((suspension.scheduling, suspension.dispatching), (Some(true), Some(true)));
    }

    #[test]
    fn a_lazy_policy_waits_for_a_change_that_comes_after_it() {
        let dormant =
            |template: &Value, bound| is_dormant(&lazy_policy(), template, &Content::of(template, None), bound);
        assert!(dormant(&template(9, 2), None));
        assert!(!dormant(&template(11, 2), None));

        let mut marked = template(12, 2);
        marked.set_annotation(annotation::AWAITING_CHANGE, &Content::of(&template(9, 2), None).plain);
        assert!(dormant(&marked, None));
        marked["spec"]["replicas"] = json!(3);
        assert!(!dormant(&marked, None));

        let binding = refreshed(Binding::default(), &template(1, 2));
        assert!(dormant(&template(20, 2), Some(&binding)));
        assert!(!dormant(&template(21, 3), Some(&binding)));
    }
}
