//! Puts the marks of [`flotilla_plan::inherit`] on the control plane, or on a copy of it.

use std::sync::Arc;

use anyhow::{Context, Result};
use flotilla_api::{
    names::Identity,
    resources::{BINDING, CLUSTER_BINDING, CLUSTER_POLICY, POLICY, WORK},
};
use flotilla_insight::load::Estate;
use flotilla_object::{ObjectExt, ObjectMeta, Time};
use flotilla_plan::{
    inherit::{self, Marks, Takeover},
    world::World,
};
use flotilla_runtime::{Client, Selection};
use serde_json::{Value, json};

pub async fn takeover(plane: &Client, prepared: Time) -> Result<Takeover> {
    let mut takeover = Takeover { seen_until: prepared.plus_seconds(1), new_policies: Default::default(), holds: true };
    for kind in [&POLICY, &CLUSTER_POLICY] {
        let policies = crate::list(plane, kind, "", Selection::all()).await?;
        let new = policies.iter().filter(|policy| inherit::last_written(policy) > Some(prepared));
        takeover.new_policies.extend(new.map(|policy| policy.uid().to_owned()));
    }
    Ok(takeover)
}

pub async fn store(plane: &Client, estate: &Estate, takeover: &Takeover) -> Result<()> {
    let world = estate.world();
    let store = async |id: &Identity| {
        let Marks { works, binding, template } = inherit::marks(world, id, takeover, &uuid::Uuid::new_v4().to_string());
        // An agent may write a Work's status meanwhile, and nobody else its annotations.
        let annotate = |meta: &ObjectMeta| json!({"metadata": {"uid": meta.uid, "annotations": meta.annotations}});
        for meta in works.iter().map(|work| &work.metadata) {
            plane.api(&WORK, &meta.namespace).merge_patch::<Value>(&meta.name, &annotate(meta)).await?;
        }
        if let Some(meta) = binding.as_ref().map(|binding| &binding.metadata) {
            let kind = if meta.namespace.is_empty() { &CLUSTER_BINDING } else { &BINDING };
            plane.api(kind, &meta.namespace).merge_patch::<Value>(&meta.name, &annotate(meta)).await?;
        }
        if let Some((patch, kind)) = template.zip(world.template(id).and_then(|it| estate.resource(it))) {
            plane.api(kind, &id.namespace).merge_patch::<Value>(&id.name, &patch).await?;
        }
        anyhow::Ok(())
    };
    let store = &store;
    crate::each(world.templates.keys().map(async |id| store(id).await.with_context(|| format!("cannot mark {id}"))))
        .await
}

pub fn rehearse(world: &mut World, takeover: &Takeover) {
    for id in Vec::from_iter(world.templates.keys().cloned()) {
        let Marks { works, binding, template } = inherit::marks(world, &id, takeover, "rehearsed");
        works.into_iter().for_each(|work| world.put_work(work));
        binding.into_iter().for_each(|binding| world.put_binding(binding));
        for (view, patch) in world.templates.get_mut(&id).into_iter().flatten().zip(template.iter().cycle()) {
            json_patch::merge(Arc::make_mut(view), patch);
        }
    }
}
