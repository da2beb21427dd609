//! Dependencies follow the copies that need them.
//!
//! Each Work records what its own manifest needs, overrides included. A dependency is then wherever such a Work is,
//! so it stays with a copy that is suspended, being evicted or still being deleted.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::{
    binding::{Binding, BindingSnapshot, Health, TargetCluster},
    keys::{annotation, label},
    names,
    policy::{ConflictResolution, Drift},
    work::Work,
};
use flotilla_object::{ObjectExt, ObjectMeta};
use serde_json::Value;

use crate::{claim::bind, interpret::Dependency, report::verdict};

/// How far dependencies of dependencies are followed.
pub const MOST_STEPS: u8 = 4;

/// One Work's call for other objects.
#[derive(Clone, Debug, PartialEq)]
pub struct Need {
    pub dependencies: Vec<Dependency>,
    cluster: String,
    /// The namespace and name of the Work's binding.
    binding: (String, String),
    binding_id: String,
    /// 0 for the Work of a template that a policy places.
    depth: u8,
    overwrite: bool,
    preserve: bool,
    pub drift: Drift,
}

impl Need {
    pub fn of(work: &Work) -> Option<Self> {
        let meta = &work.metadata;
        let dependencies = Some(recorded(meta)).filter(|found| !found.is_empty())?;
        let name = meta.annotation(annotation::BINDING_NAME).or(meta.annotation(annotation::CLUSTER_BINDING_NAME))?;
        Some(Self {
            dependencies,
            cluster: names::cluster_of(&meta.namespace)?.into(),
            binding: (meta.annotation(annotation::BINDING_NAMESPACE).unwrap_or_default().into(), name.into()),
            binding_id: meta.label(label::BINDING_ID).or(meta.label(label::CLUSTER_BINDING_ID))?.into(),
            depth: meta.annotation(annotation::DEPTH).and_then(|depth| depth.parse().ok()).unwrap_or(0),
            overwrite: meta.annotation(annotation::CONFLICT_RESOLUTION) == Some(annotation::CONFLICT_OVERWRITE),
            preserve: work.spec.preserve_resources_on_deletion == Some(true),
            drift: work.spec.flotilla.drift.clone(),
        })
    }

    /// The needs that a dependency's binding records, as they were when it was stored.
    pub fn recorded_in(binding: &Binding) -> impl Iterator<Item = Self> {
        let Binding { metadata, spec, .. } = binding;
        let parents = spec.required_by.iter();
        let parents =
            parents.filter_map(|it| Some((it, metadata.label(&names::depended_by(&it.namespace, &it.name))?)));
        parents.flat_map(move |(parent, id)| {
            parent.clusters.iter().map(move |cluster| Self {
                dependencies: Vec::new(),
                cluster: cluster.name.clone(),
                binding: (parent.namespace.clone(), parent.name.clone()),
                binding_id: id.into(),
                depth: 0,
                overwrite: spec.conflict_resolution == ConflictResolution::Overwrite,
                preserve: spec.preserve_resources_on_deletion == Some(true),
                drift: spec.flotilla.drift.clone(),
            })
        })
    }

    /// The namespace and name of the Work's binding, and its cluster.
    pub fn source(&self) -> (&str, &str, &str) {
        (&self.binding.0, &self.binding.1, &self.cluster)
    }

    pub fn includes(&self, object: &Value) -> bool {
        self.dependencies.iter().any(|wanted| wanted.includes(object))
    }
}

/// What a binding or a Work lists.
pub fn recorded(meta: &ObjectMeta) -> Vec<Dependency> {
    meta.annotation(annotation::DEPENDENCIES).and_then(|list| serde_json::from_str(list).ok()).unwrap_or_default()
}

/// Lists dependencies on a binding or a Work.
pub fn record(meta: &mut ObjectMeta, dependencies: &[Dependency]) {
    let entries: BTreeSet<String> = dependencies.iter().filter_map(|entry| serde_json::to_string(entry).ok()).collect();
    match Vec::from_iter(entries).join(",") {
        list if list.is_empty() => meta.annotations.remove(annotation::DEPENDENCIES),
        list => meta.annotations.insert(annotation::DEPENDENCIES.into(), format!("[{list}]")),
    };
}

/// Lists on a Work what its manifest needs, and all that it needed before until the member has rolled the change out.
pub fn record_on_work(work: &mut Work, existing: Option<&Work>, manifest: &Value, mut needed: Vec<Dependency>) {
    let earlier = existing.map(|existing| recorded(&existing.metadata)).unwrap_or_default();
    let runs = work.metadata.annotations.remove(annotation::EARLIER_RUNS);
    if let Some(existing) = existing.filter(|_| earlier.iter().any(|it| !needed.contains(it))) {
        let is_rolled_out = existing.spec.workload.manifests.first() == Some(manifest)
            && verdict::attempt(existing).is_some_and(|(applied, _)| applied)
            && verdict::health(existing) == Health::Healthy;
        let runs = Some(earlier_runs(existing, runs.as_deref())).filter(|runs| is_rolled_out && !runs.is_empty());
        if !is_rolled_out || runs.is_some() {
            needed.extend(earlier);
        }
        work.metadata.annotations.extend(runs.map(|runs| (annotation::EARLIER_RUNS.into(), runs)));
    }
    record(&mut work.metadata, &needed);
}

/// The Jobs that a CronJob is running, of those that were `recorded` when it took its last edit.
fn earlier_runs(work: &Work, recorded: Option<&str>) -> String {
    let status = work.status.manifest_statuses.first().and_then(|report| report.status.as_ref());
    let active = status.iter().flat_map(|status| status.list_at(&["active"])).map(|run| run.str_at(&["uid"]));
    Vec::from_iter(active.filter(|uid| recorded.is_none_or(|runs| runs.split(',').any(|run| run == *uid)))).join(",")
}

/// Has a mere dependency bring what it needs in turn, if it `has_needs`.
///
/// Objects that need each other would stay for ever. But without a policy at the start of the line their depths count
/// up, and at the limit they let go.
pub fn pass_on(binding: &mut Binding, needs: &[&Need], has_needs: impl FnOnce() -> bool) {
    binding.metadata.annotations.remove(annotation::DEPTH);
    let Some(nearest) = needs.iter().map(|need| need.depth).min().filter(|_| binding.spec.placement.is_none()) else {
        return;
    };
    binding.spec.propagate_deps = nearest < MOST_STEPS - 1 && has_needs();
    if binding.spec.propagate_deps {
        binding.metadata.annotations.insert(annotation::DEPTH.into(), (nearest + 1).to_string());
    }
}

/// Whether a binding calls for its dependencies in a cluster.
pub fn follows_to(parent: &Binding, cluster: &str) -> bool {
    parent.spec.propagate_deps && !parent.metadata.is_terminating() && bind::targets(parent).contains(&cluster)
}

/// Whether other bindings' needs, and the data that they left behind, are all that a binding was there for.
pub fn is_only_required(binding: &Binding) -> bool {
    binding.spec.placement.is_none()
        && binding.spec.clusters.is_empty()
        && (binding.metadata.labels.keys().any(|key| key.starts_with(label::DEPENDED_BY))
            || binding.metadata.annotation(annotation::LEFT_BEHIND).is_some())
}

/// Makes `requiredBy` say what `needs` do. An entry without its label was written by someone else, and stays.
///
/// Gives a warning if the parents' policies disagree on how to treat the object.
pub fn require(binding: &mut Binding, needs: &[&Need]) -> Option<String> {
    let Binding { metadata, spec, .. } = binding;
    spec.required_by.retain(|parent| metadata.label(&names::depended_by(&parent.namespace, &parent.name)).is_none());
    metadata.labels.retain(|key, _| !key.starts_with(label::DEPENDED_BY));

    let mut parents: BTreeMap<&(String, String), BTreeSet<&String>> = BTreeMap::new();
    for need in needs {
        parents.entry(&need.binding).or_default().insert(&need.cluster);
        metadata.labels.insert(names::depended_by(&need.binding.0, &need.binding.1), need.binding_id.clone());
    }
    spec.required_by.retain(|parent| !parents.contains_key(&(parent.namespace.clone(), parent.name.clone())));
    spec.required_by.extend(parents.into_iter().map(|((namespace, name), clusters)| BindingSnapshot {
        namespace: namespace.clone(),
        name: name.clone(),
        clusters: clusters.into_iter().map(|name| TargetCluster::new(name, 0)).collect(),
    }));

    let first = needs.first().filter(|_| spec.placement.is_none())?;
    let overwrite = needs.iter().any(|need| need.overwrite);
    spec.conflict_resolution = if overwrite { ConflictResolution::Overwrite } else { ConflictResolution::Abort };
    spec.preserve_resources_on_deletion = Some(needs.iter().any(|need| need.preserve));
    // Programs that were written for Karmada look for these two phrases.
    let conflicts = [
        (
            needs.iter().any(|need| need.overwrite != first.overwrite),
            "ConflictResolution conflicted (Overwrite vs Abort)",
        ),
        (
            needs.iter().any(|need| need.preserve != first.preserve),
            "PreserveResourcesOnDeletion conflicted (true vs false)",
        ),
    ];
    let conflicts = Vec::from_iter(conflicts.into_iter().filter_map(|(holds, phrase)| holds.then_some(phrase)));
    (!conflicts.is_empty()).then(|| {
        format!("Among the objects that need this one, {}; the first of the two values wins", conflicts.join(" and "))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use flotilla_api::{keys::condition, work::ManifestStatus};
    use flotilla_object::Condition;
    use serde_json::{from_value, json};

    fn work(cluster: &str, parent: &str, resolution: &str, wanted: Value) -> Work {
        let mut work =
            Work { metadata: ObjectMeta::named(&names::execution_namespace(cluster), "w"), ..Work::default() };
        let marks = [(annotation::BINDING_NAME, parent), (annotation::CONFLICT_RESOLUTION, resolution)];
        work.metadata.annotations.extend(marks.map(|(key, value)| (key.into(), value.into())));
        work.metadata.labels.insert(label::BINDING_ID.into(), parent.into());
        let mut dependency = json!({"apiVersion": "v1", "kind": "Secret", "namespace": "n"});
        json_patch::merge(&mut dependency, &wanted);
        record(&mut work.metadata, &[from_value(dependency).unwrap()]);
        work
    }

    #[test]
    fn a_need_selects_by_name_or_labels_within_its_kind_and_namespace() {
        let metadata = json!({"namespace": "n", "name": "s", "labels": {"a": "b"}});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
        for (wanted, included) in [
            (json!({"name": "s"}), true),
            (json!({"labelSelector": {"matchLabels": {"a": "b"}}}), true),
            (json!({"labelSelector": {"matchLabels": {"a": "c"}}}), false),
            (json!({"name": "s", "namespace": "other"}), false),
            (json!({"name": "s", "apiVersion": "example.com/v1"}), false),
            (json!({}), false),
        ] {
            assert_eq!(Need::of(&work("a", "p", "", wanted.clone())).unwrap().includes(&secret), included, "{wanted}");
        }
    }

    #[test]
    fn required_by_follows_the_needs_in_any_order_and_spares_entries_of_others() {
        let need = |cluster, parent, resolution| Need::of(&work(cluster, parent, resolution, json!({}))).unwrap();
        let needs = [need("a", "web", "abort"), need("b", "web", "abort"), need("c", "api", "overwrite")];
        let mut binding = Binding::default();
        binding.spec.required_by.push(BindingSnapshot { name: "by-hand".into(), ..Default::default() });
        let untouched = binding.clone();

        assert!(require(&mut binding, &needs.iter().collect::<Vec<_>>()).is_some());
        assert_eq!(crate::claim::bind::targets(&binding), ["a", "b", "c"]);
        assert_eq!(binding.spec.conflict_resolution, ConflictResolution::Overwrite);
        let mut again = binding.clone();
        require(&mut again, &needs.iter().rev().collect::<Vec<_>>());
        assert_eq!(again, binding);

        assert_eq!(require(&mut binding, &[&needs[0]]), None);
        require(&mut binding, &[]);
        assert_eq!(binding.spec.preserve_resources_on_deletion.take(), Some(false), "it is spelled out, as by Karmada");
        assert_eq!(binding, untouched);
    }

    #[test]
    fn an_old_dependency_stays_until_the_new_manifest_is_rolled_out() {
        let mut existing = work("a", "p", "", json!({"name": "old"}));
        existing.spec.workload.manifests.push(json!(1));
        existing.status.conditions.push(Condition::new(condition::APPLIED, true, "R", ""));
        for (manifest, health, kept) in [(2, Health::Healthy, 1), (1, Health::Unhealthy, 1), (1, Health::Healthy, 0)] {
            existing.status.manifest_statuses = vec![ManifestStatus { health, ..Default::default() }];
            let mut work = Work::default();
            record_on_work(&mut work, Some(&existing), &json!(manifest), Vec::new());
            assert_eq!(recorded(&work.metadata).len(), kept);
        }
    }
}
