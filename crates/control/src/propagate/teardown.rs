//! Removes what a deleted template leaves behind, and replaces a deleted binding whose copies are still wanted.
//!
//! The garbage collector would delete a template's binding too, but it learns of a new kind only every half minute.

use anyhow::{Result, bail, ensure};
use flotilla_api::{binding::Binding, names::Identity, work::Work};
use flotilla_object::{ApiResource, ObjectExt, ObjectMeta, split_api_version};
use flotilla_plan::{
    apply::removal::{Cause, records},
    claim::{bind, skip},
    pass,
};
use flotilla_runtime::{Deletion, Manner, Selection, builtin, discovery};
use futures::future::try_join_all;
use serde_json::Value;

use crate::{
    cache::{CachedBinding, Lookup, View},
    plane::Plane,
    works::{is_leaving, let_go, withdraw},
};

/// Takes the next step of any teardown. True if none is under way, so that propagation may go on.
pub async fn settle(
    plane: &Plane,
    id: &Identity,
    lookup: &Lookup,
    bindings: &[Binding],
    works: &[Work],
) -> Result<bool> {
    let (template, resource) = match lookup {
        Lookup::Found(views) => {
            (views.first().map(|view| &view.object), views.first().map(|view| &view.source.resource))
        }
        Lookup::Absent(resource) => (None, Some(resource)),
        Lookup::Unknown => (None, None),
    };
    let deleted = bindings.iter().find(|binding| binding.metadata.is_terminating());
    let is_undecided = |work: &&Work| work.metadata.is_terminating() && Cause::on(work).is_none();
    let undecided = Vec::from_iter(works.iter().filter(is_undecided).filter(|work| !is_leaving(plane, work)));
    // A Namespace that goes everywhere anyway keeps its Works, and is waited for if it is not loaded yet.
    ensure!(
        !skip::is_namespace(id) || resource.is_some() || (deleted.is_none() && undecided.is_empty()),
        "namespaces are not loaded yet"
    );
    if let Some(binding) = deleted {
        let template = template.filter(|template| !template.is_terminating());
        let automatic = template.is_some_and(|template| plane.skips.is_automatic(template));
        let own = Vec::from_iter(works.iter().filter(|work| !automatic && is_made_for(binding, work)));
        finish(plane, id, binding, &own, template.is_some()).await?;
        return Ok(false);
    }

    // Without an owner reference, as after `kubectl delete --cascade=orphan`, nothing is deleted.
    let is_stray = |meta: &ObjectMeta| has_lost_its_owner(meta, id, template);
    let stray_binding = bindings.iter().find(|binding| is_stray(&binding.metadata));
    let stray_works = Vec::from_iter(works.iter().filter(|work| is_stray(&work.metadata) && Cause::on(work).is_none()));
    if stray_binding.is_none() && stray_works.is_empty() {
        // No pass will come to make these again.
        if template.is_none() && (resource.is_some() || bindings.is_empty()) {
            try_join_all(undecided.into_iter().map(|work| let_go(plane, work))).await?;
        }
        return Ok(resource.is_some());
    }
    let Some(resource) = resource else { return Ok(false) };
    let live = read(plane, resource, id).await?;
    let is_gone = |meta: &ObjectMeta| has_lost_its_owner(meta, id, live.as_ref());
    if let Some(binding) = stray_binding.filter(|binding| is_gone(&binding.metadata)) {
        delete_binding(plane, binding).await?;
    }
    let gone = stray_works.into_iter().filter(|work| is_gone(&work.metadata));
    try_join_all(gone.map(|work| withdraw(plane, work, Cause::of_deleted(live.as_ref())))).await?;
    Ok(false)
}

/// Ends the deletion of a Pod that names a node. It would wait for a kubelet, and the control plane has none.
pub async fn end_pod(plane: &Plane, View { source, object }: &View) -> Result<()> {
    let has_grace = object.int_at(&["metadata", "deletionGracePeriodSeconds"]).is_some_and(|seconds| seconds > 0);
    if (object.group(), object.kind()) == ("", "Pod") && has_grace {
        let deletion = Deletion { manner: Manner::WithoutGrace, ..Deletion::of(object.uid()) };
        plane.client.api(&source.resource, object.namespace()).delete(object.name(), deletion).await?;
    }
    Ok(())
}

pub async fn delete_binding(plane: &Plane, Binding { metadata: meta, .. }: &Binding) -> Result<()> {
    let api = plane.client.api(plane.bindings.resource(&meta.namespace), &meta.namespace);
    api.delete(&meta.name, Deletion::unchanged(&meta.uid, &meta.resource_version)).await?;
    Ok(())
}

pub fn is_made_for(binding: &Binding, work: &Work) -> bool {
    let id = binding.metadata.label(bind::id_label(binding));
    id.is_some() && id == work.metadata.label(bind::id_label(binding))
}

/// Decides on a deleted binding's Works, and lets it go when they have gone or are in the way of a template.
async fn finish(plane: &Plane, id: &Identity, binding: &Binding, own: &[&Work], has_template: bool) -> Result<()> {
    let (meta, finalizer) = (&binding.metadata, bind::finalizer(binding));
    let api = plane.client.api(plane.bindings.resource(&meta.namespace), &meta.namespace);
    let open = Vec::from_iter(own.iter().filter(|work| Cause::on(work).is_none() && !is_leaving(plane, work)));
    if open.is_empty() {
        // A member that is away must not keep a template from the others.
        if own.is_empty() || has_template {
            api.drop_finalizer(meta, finalizer).await?;
        }
        return Ok(());
    }
    let live = read_in_any_version(plane, id).await?;
    // When a version stops being served, its policy lets go and the garbage collector may take the binding.
    let is_meant = || live.as_ref().is_some_and(|it| it.uid() == binding.spec.resource.uid && is_selected(plane, it));
    let ending = records::ending(binding, live.as_ref()).filter(|cause| *cause != Cause::Unneeded || !is_meant());
    // Its namespace deletes bindings, policies and templates in any order, and protection may stop it at the template.
    if !ending.is_some_and(Cause::is_request) && live.is_some() && is_namespace_ending(plane, &meta.namespace).await? {
        return Ok(());
    }
    if let Some(cause) = ending {
        try_join_all(open.into_iter().map(|work| withdraw(plane, work, cause))).await?;
    } else if meta.has_finalizer(finalizer) {
        api.drop_finalizer(meta, finalizer).await?;
        // If this fails, the next pass makes a binding from the policy and the Works.
        CachedBinding::record(
            plane.bindings.store(&meta.namespace),
            &api.create(&records::binding_heir(binding)).await?,
        );
    }
    Ok(())
}

fn is_selected(plane: &Plane, template: &Value) -> bool {
    let candidates = Vec::from_iter(plane.policies.candidates(template));
    pass::is_selected_in_any_version(template, &plane.skips, &Vec::from_iter(candidates.iter().map(|cached| &cached.0)))
}

/// A template that is deleted in the foreground is still there when the garbage collector deletes what it owns.
fn has_lost_its_owner(meta: &ObjectMeta, id: &Identity, template: Option<&Value>) -> bool {
    let template = template.filter(|template| !(template.is_terminating() && meta.is_terminating()));
    let mut owners = meta.owner_references.iter().filter(|owner| owner.kind == id.kind && owner.name == id.name);
    owners.next().is_some_and(|owner| Some(owner.uid.as_str()) != template.map(Value::uid))
}

async fn is_namespace_ending(plane: &Plane, name: &str) -> Result<bool> {
    let api = plane.client.api(&builtin::NAMESPACE, "");
    Ok(!name.is_empty() && api.get::<Value>(name).await?.is_none_or(|namespace| namespace.is_terminating()))
}

/// A cache that lacks the template is not proof enough to delete by.
async fn read(plane: &Plane, resource: &ApiResource, id: &Identity) -> Result<Option<Value>> {
    Ok(plane.client.api(resource, &id.namespace).get_served(&id.name).await?)
}

/// A kind that is not served has no objects, unless its group is silent or its definition only serves no version.
async fn read_in_any_version(plane: &Plane, id: &Identity) -> Result<Option<Value>> {
    let known = plane.discovery.latest().unwrap_or_default();
    if let Some(resource) = known.versions(&id.group, &id.kind).next()
        && let Ok(answer) = read(plane, resource, id).await
    {
        return Ok(answer);
    }
    let served = discovery::fetch(&plane.client).await?;
    if let Some(resource) = served.versions(&id.group, &id.kind).next() {
        return read(plane, resource, id).await;
    }
    ensure!(served.failed().all(|api| split_api_version(api).0 != id.group), "the API of {id} does not answer");
    let definitions = plane.client.api(&builtin::CUSTOM_RESOURCE_DEFINITION, "");
    let listed: Vec<Value> = definitions.list(&Selection::all().metadata_only()).await?;
    for name in listed.iter().map(Value::name).filter(|it| it.split_once('.').is_some_and(|it| it.1 == id.group)) {
        if definitions.get::<Value>(name).await?.is_some_and(|it| it.str_at(&["spec", "names", "kind"]) == id.kind) {
            bail!("{name} serves no version, so whether {id} exists is not known");
        }
    }
    Ok(None)
}
