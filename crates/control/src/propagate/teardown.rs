//! Reads for a [teardown](flotilla_plan::pass::teardown) what it asks for, and carries out removals.

use anyhow::{Result, bail, ensure};
use flotilla_api::{binding::Binding, cluster::Cluster, names::Identity, work::Work};
use flotilla_object::{ApiResource, ObjectExt, split_api_version};
use flotilla_plan::{
    claim::bind,
    pass::{self, Life, Live, Presence, Read, Remains, Removal, Teardown},
};
use flotilla_runtime::{Deletion, Manner, Selection, builtin, discovery};
use futures::{TryFutureExt, future::try_join_all};
use serde_json::Value;

use super::context::Context;
use crate::cache::{CachedBinding, Lookup, View};

/// Takes the next step of any teardown. True if none is under way, so that the pass may go on.
pub async fn settle(
    cx: &Context,
    id: &Identity,
    lookup: &Lookup,
    held: Option<Life>,
    bindings: &[Binding],
    works: &[Work],
    clusters: &[&Cluster],
) -> Result<bool> {
    let (template, resource) = match lookup {
        Lookup::Found(views) if let Some(view) = views.first() => (Presence::Found(&view.object), view.resource().ok()),
        Lookup::Absent(resource) => (Presence::Absent, Some(resource)),
        _ => (Presence::Unknown, None),
    };
    let (remains, mut live) = (Remains { id, template, bindings, works, clusters, skips: &cx.skips, held }, None);
    loop {
        live = Some(match (pass::teardown(&remains, live.as_ref()), resource) {
            (Teardown::None, _) => return Ok(true),
            (Teardown::Remove(removals), _) => {
                for removal in removals {
                    remove(cx, removal).await?;
                }
                return Ok(false);
            }
            (Teardown::Read(Read::ForBinding(index)), _) => read_all(cx, id, &bindings[index]).await?,
            (Teardown::Read(Read::Template), Some(resource)) => {
                let template = read(cx, resource, id).or_else(|_| read_in_any_version(cx, id)).await?;
                Live { template, ..Live::default() }
            }
            (Teardown::Read(Read::Template) | Teardown::NotLoaded, _) => bail!("its kind is not loaded yet"),
        });
    }
}

pub async fn remove(cx: &Context, removal: Removal) -> Result<()> {
    let api = |it: &Binding| cx.client.api(cx.bindings.resource(&it.metadata.namespace), &it.metadata.namespace);
    match removal {
        Removal::Copies(works) => {
            drop(try_join_all(works.iter().map(|(work, cause)| cx.writer.withdraw(work, *cause))).await?)
        }
        Removal::Records(works) => drop(try_join_all(works.iter().map(|work| cx.writer.abandon(work))).await?),
        Removal::Binding(binding) => {
            let meta = &binding.metadata;
            api(&binding).delete(&meta.name, Deletion::unchanged(&meta.uid, &meta.resource_version)).await?;
        }
        Removal::Finalizer { deleted, heir } => {
            api(&deleted).drop_finalizer(&deleted.metadata, bind::finalizer(&deleted)).await?;
            if let Some(heir) = heir {
                CachedBinding::record(cx.bindings.store(&heir.metadata.namespace), &api(&heir).create(&*heir).await?);
            }
        }
    }
    Ok(())
}

/// Ends the deletion of a Pod that names a node. It would wait for a kubelet, and the control plane has none.
pub async fn end_pod(cx: &Context, view: &View) -> Result<()> {
    let object = &view.object;
    let has_grace = object.int_at(&["metadata", "deletionGracePeriodSeconds"]).is_some_and(|seconds| seconds > 0);
    if (object.group(), object.kind()) == ("", "Pod") && has_grace {
        let deletion = Deletion { manner: Manner::WithoutGrace, ..Deletion::of(object.uid()) };
        cx.client.api(view.resource()?, object.namespace()).delete(object.name(), deletion).await?;
    }
    Ok(())
}

async fn read_all(cx: &Context, id: &Identity, binding: &Binding) -> Result<Live> {
    let Some(template) = read_in_any_version(cx, id).await? else { return Ok(Live::default()) };
    let is_namespace_ending = is_namespace_ending(cx, &binding.metadata.namespace).await?;
    Ok(Live { is_selected: is_selected(cx, &template), template: Some(template), is_namespace_ending })
}

fn is_selected(cx: &Context, template: &Value) -> bool {
    let candidates = Vec::from_iter(cx.policies.candidates(template));
    pass::is_selected_in_any_version(template, &cx.skips, &Vec::from_iter(candidates.iter().map(|cached| &cached.0)))
}

pub async fn is_namespace_ending(cx: &Context, name: &str) -> Result<bool> {
    let api = cx.client.api(&builtin::NAMESPACE, "");
    Ok(!name.is_empty() && api.get::<Value>(name).await?.is_none_or(|namespace| namespace.is_terminating()))
}

async fn read(cx: &Context, resource: &ApiResource, id: &Identity) -> Result<Option<Value>> {
    Ok(cx.client.api(resource, &id.namespace).get_served(&id.name).await?)
}

/// A kind that is not served has no objects, unless its group is silent or its definition only serves no version.
pub async fn read_in_any_version(cx: &Context, id: &Identity) -> Result<Option<Value>> {
    let known = cx.served.discovery.latest().unwrap_or_default();
    if let Some(resource) = known.versions(&id.group, &id.kind).next()
        && let Ok(answer) = read(cx, resource, id).await
    {
        return Ok(answer);
    }
    let served = discovery::fetch(&cx.client).await?;
    if let Some(resource) = served.versions(&id.group, &id.kind).next() {
        return read(cx, resource, id).await;
    }
    ensure!(served.failed().all(|api| split_api_version(api).0 != id.group), "the API of {id} does not answer");
    let definitions = cx.client.api(&builtin::CUSTOM_RESOURCE_DEFINITION, "");
    let listed: Vec<Value> = definitions.list(&Selection::all().metadata_only()).await?;
    for name in listed.iter().map(Value::name).filter(|it| it.split_once('.').is_some_and(|it| it.1 == id.group)) {
        if definitions.get::<Value>(name).await?.is_some_and(|it| it.str_at(&["spec", "names", "kind"]) == id.kind) {
            bail!("{name} serves no version, so whether {id} exists is not known");
        }
    }
    Ok(None)
}
