//! The pass of [early delivery](crate::early), which goes only as far as the template's own records suffice.

use std::mem;

use anyhow::Result;
use flotilla_api::{
    binding::Binding,
    cluster::Cluster,
    names::{self, Identity},
    resources::WORK,
    work::Work,
};
use flotilla_object::ObjectExt;
use flotilla_plan::{
    claim::Claim,
    pass::{Life, Pass},
};
use flotilla_runtime::Priority;
use futures::{StreamExt, TryStreamExt, stream};

use super::{claim, context::Context, executor::Executor, staging};
use crate::cache::{CachedBinding, CachedWork, View, WorkIndex};

const READS_AT_ONCE: usize = 8;

pub async fn pass(cx: &Context, id: &Identity, view: View) -> Result<()> {
    let Some(_permit) = cx.interpreter.template_permit(id, Priority::Fresh) else { return Ok(()) };
    let binding = read_binding(cx, id).await?;
    // The binding of a template that has been claimed before may have another name.
    let is_lost = binding.is_none() && Claim::id_in(|key| view.object.label(key)).is_some();
    if is_lost || cx.rollouts.unreadable(id).is_some() {
        return Ok(());
    }
    let clusters = cx.clusters.all();
    let clusters = &Vec::from_iter(clusters.iter().map(|cached| &cached.0));
    let Some(works) = read_works(cx, id, clusters).await? else { return Ok(()) };
    let covers = &staging::covers(cx, id, Some(&view.object));
    let Some((template, holder)) = claim::decide(cx, id, vec![view], binding.as_ref()) else { return Ok(()) };
    let (holder, life, changed_at) = (&holder, Life::Stored, None);
    let mut executor = Executor { cx, id, holder, clusters, covers, life, changed_at, template, binding, works };
    executor.prepare().await?;

    let mut policies = cx.policies.stores().flat_map(|store| store.all());
    let has_priorities = policies.any(|policy| policy.0.spec.schedule_priority.is_some());
    let mut pass = Pass::default();
    while let Some(agenda) = executor.decide(|snapshot, caches| {
        let mut agenda = pass.advance(snapshot).filter(|agenda| snapshot.suffices_for(agenda, has_priorities))?;
        mem::take(&mut agenda.assumptions).into_iter().for_each(|assumption| caches.assume(assumption));
        Some(agenda)
    }) {
        for write in agenda.writes {
            if !executor.write(write).await?.is_empty() {
                return Ok(());
            }
        }
        agenda.notices.iter().for_each(|notice| executor.tell(notice));
    }
    Ok(())
}

/// Whatever has one of its names goes into the cache, where the pass asks whether a name is taken.
async fn read_binding(cx: &Context, id: &Identity) -> Result<Option<Binding>> {
    let api = cx.client.api(cx.bindings.resource(&id.namespace), &id.namespace);
    for name in [names::binding(id), names::unique_binding(id)] {
        let found: Option<Binding> = api.get_served(&name).await?;
        found.iter().for_each(|binding| CachedBinding::record(cx.bindings.store(&id.namespace), binding));
    }
    cx.bindings.of(id).map(|cached| cached.parse()).transpose()
}

/// In every cluster, since an old copy may stand in any. `None` if a Work in the cache is not there any more.
async fn read_works(cx: &Context, id: &Identity, clusters: &[&Cluster]) -> Result<Option<Vec<Work>>> {
    let places = clusters.iter().map(|cluster| names::execution_namespace(&cluster.metadata.name));
    let keys = places.flat_map(|place| [names::work(id), names::unique_work(id)].map(|name| (place.clone(), name)));
    let read = |(place, name): (String, String)| async move { cx.client.api(&WORK, &place).get_served(&name).await };
    let found = stream::iter(Vec::from_iter(keys.map(read))).buffered(READS_AT_ONCE);
    let found: Vec<Option<Work>> = found.try_collect().await?;
    found.iter().flatten().for_each(|work| CachedWork::record(&cx.works, work));

    let own = cx.works.find(&WorkIndex::Template(id.clone()));
    let own: Vec<Work> = own.iter().map(|cached| cached.parse()).collect::<Result<_>>()?;
    let is_there = |work: &Work| found.iter().flatten().any(|live| live.metadata.uid == work.metadata.uid);
    Ok(own.iter().all(is_there).then_some(own))
}
