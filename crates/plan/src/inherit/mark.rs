//! What the takeover writes for one template, before any controller runs.

use std::collections::BTreeSet;

use flotilla_api::{
    binding::Binding,
    keys::annotation,
    names::{self, Identity},
    work::Work,
};
use flotilla_object::{ObjectExt, Time};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{covers, placement, work};
use crate::{
    apply::retain,
    claim::{
        Claim, bind,
        content::{self, Content},
        dependencies,
    },
    world::World,
};

pub struct Takeover {
    /// Karmada has seen all that was written before this time.
    pub seen_until: Time,
    /// The UIDs of the policies that were written since.
    pub new_policies: BTreeSet<String>,
    /// Without this, only what our own Works record is filled in, which shows what the marks hold back.
    pub holds: bool,
}

/// In the order of writing. If that is cut short, asking again gives the rest.
#[derive(Debug, Default, PartialEq)]
pub struct Marks {
    pub works: Vec<Work>,
    pub binding: Option<Binding>,
    /// A merge patch.
    pub template: Option<Value>,
}

/// `salt` is for a Secret that needs one.
pub fn marks(world: &World, id: &Identity, takeover: &Takeover, salt: &str) -> Marks {
    let Some(template) = world.template(id).filter(|template| !template.is_terminating()) else {
        return Marks::default();
    };
    let (stored, works) = (world.bindings.get(id).map(|it| &**it), world.works(id));
    let policy = world.choose(template).map(|choice| choice.winner.policy);
    let own_salt = template.annotation(annotation::SALT);
    let is_claimed = policy.is_some() || stored.is_some_and(|it| it.spec.placement.is_some());
    let new_salt = (content::is_secret(template) && is_claimed && own_salt.is_none()).then_some(salt);
    let content = Content::of(template, own_salt.or(new_salt));

    let is_unsent = match policy {
        Some(policy) => {
            !takeover.new_policies.contains(&policy.metadata.uid)
                && stored.is_none_or(|binding| Claim::on(&binding.metadata).is_none())
        }
        None => world.skips.is_automatic(template) && works.is_empty() && !world.clusters.is_empty(),
    };
    let is_skipped = takeover.holds && is_unsent && last_written(template) < Some(takeover.seen_until);
    let skip = (is_skipped && !super::is_skipped(template)).then_some((annotation::INHERITED, content.plain.as_str()));
    let mut patch = None;
    for (key, value) in new_salt.map(|salt| (annotation::SALT, salt)).into_iter().chain(skip) {
        let conditional = || json!({"metadata": {"resourceVersion": template.resource_version()}});
        patch.get_or_insert_with(conditional).set_annotation(key, value);
    }
    if stored.is_some_and(|binding| content.is_recorded_in(binding)) {
        return Marks { template: patch, ..Marks::default() };
    }

    let targets = stored.map(bind::targets);
    let is_target = |work: &&Work| {
        let cluster = names::cluster_of(&work.metadata.namespace).unwrap_or_default();
        !work.metadata.is_terminating() && targets.as_ref().is_none_or(|targets| targets.contains(&cluster))
    };
    let current = Vec::from_iter(works.iter().filter(is_target));
    let is_seen = !is_edited(template, stored, &current);
    // The copy that an eviction is about to remove is left unwritten too.
    let marked = works.iter().filter(|work| !work.metadata.is_terminating()).filter_map(|stored_work| {
        let mut work = stored_work.clone();
        stored.into_iter().for_each(|binding| fill_in(&mut work, binding));
        if is_seen && takeover.holds {
            work.metadata.annotations.insert(annotation::INHERITED.into(), work::first_mark(&content, stored));
        }
        (work != *stored_work).then_some(work)
    });
    let binding = stored.filter(|it| is_seen && !it.metadata.is_terminating()).cloned().map(|mut binding| {
        binding.metadata.annotations.insert(annotation::TEMPLATE_DIGEST.into(), content.public.clone());
        if takeover.holds && bind::is_ours_to_schedule(&binding) {
            placement::mark(&mut binding, world.now);
        }
        binding
    });
    Marks { works: marked.collect(), binding, template: patch }
}

/// When anything but its status was last written.
pub fn last_written(object: &Value) -> Option<Time> {
    let writes = object.list_at(&["metadata", "managedFields"]).iter().filter(|it| it["subresource"] != "status");
    let times = writes.map(|write| &write["time"]).chain(object.at(&["metadata", "creationTimestamp"]));
    times.filter_map(|time| Time::deserialize(time).ok()).max()
}

/// Karmada keeps on the binding what we keep on each Work. Without it a dependency would seem unneeded, and go.
fn fill_in(work: &mut Work, binding: &Binding) {
    let cluster = names::cluster_of(&work.metadata.namespace);
    let Some(target) = binding.spec.clusters.iter().find(|target| Some(&*target.name) == cluster) else { return };
    if bind::is_divided(&binding.spec) {
        work.metadata.annotations.insert(annotation::SHARE.into(), target.replicas.to_string());
    }
    if binding.spec.propagate_deps {
        dependencies::record(&mut work.metadata, &dependencies::recorded(&binding.metadata));
    }
}

/// Whether the template has an edit that Karmada never passed on, as when it was made after Karmada had stopped.
fn is_edited(template: &Value, binding: Option<&Binding>, works: &[&Work]) -> bool {
    // The takeover itself has replaced these definitions with ours.
    if template.str_at(&["spec", "group"]) == "multicluster.x-k8s.io" {
        return false;
    }
    match binding.map(|binding| &binding.spec.resource) {
        Some(read) if read.resource_version == template.resource_version() => return false,
        // Only a write of the status moves the revision without Karmada noting that.
        Some(read) if read.uid != template.uid() || covers(&Value::Null, &template["status"]) => return true,
        _ => {}
    }
    let mut plain = template.clone();
    retain::release(&mut plain);
    works.iter().any(|work| {
        let Some(manifest) = work.spec.workload.manifests.first() else { return false };
        let overrides = [annotation::APPLIED_OVERRIDES, annotation::APPLIED_CLUSTER_OVERRIDES];
        let is_plain = overrides.iter().all(|key| work.metadata.annotation(key).is_none());
        let is_relabelled = is_plain && !covers(&manifest["metadata"]["labels"], &plain["metadata"]["labels"]);
        is_relabelled
            || match manifest.annotation(annotation::TEMPLATE_GENERATION) {
                Some(generation) => generation != template.generation().to_string(),
                None => is_plain && template.generation() == 0 && !covers(&template["spec"], &manifest["spec"]),
            }
    })
}
