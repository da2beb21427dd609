//! Puts a new Work in the place of each deleted one whose copy is to stay.

use std::{collections::HashMap, time::Duration};

use anyhow::Result;
use flotilla_api::{binding::Binding, names, names::Identity, overrides::OverridePolicy, work::Work};
use flotilla_plan::scale::member_hpa;
use flotilla_runtime::{Key, Priority};
use parking_lot::Mutex;

use super::Pass;
use crate::{
    plane::Plane,
    works::{let_go, store_work},
};

const RETRY: Duration = Duration::from_secs(2);

/// By template, the Works that could not be stored yet, as while their execution namespace is being deleted.
///
/// A restart loses them. A target's Work is then rendered anew, and any other copy stays without a record.
#[derive(Default)]
pub struct Heirs(Mutex<HashMap<Identity, Vec<Work>>>);

impl Heirs {
    /// Whether one in the execution namespace holds an autoscaler of the template.
    pub fn scale(&self, template: &Identity, namespace: &str) -> bool {
        let heirs = self.0.lock();
        let there = heirs.values().flatten().filter(|heir| heir.metadata.namespace == namespace);
        there.flat_map(|heir| &heir.spec.workload.manifests).any(|it| member_hpa::target(it).as_ref() == Some(template))
    }

    pub fn has(&self, template: &Identity, namespace: &str) -> bool {
        self.0.lock().get(template).is_some_and(|heirs| heirs.iter().any(|heir| heir.metadata.namespace == namespace))
    }
}

/// Tries to store the template's heirs, and puts them among its `works`. One that has to wait has no UID there.
pub async fn store(plane: &Plane, template: &Identity, works: &mut Vec<Work>) {
    let Some(heirs) = plane.heirs.0.lock().get(template).cloned() else { return };
    let mut waiting = Vec::new();
    for heir in heirs {
        let namespace = &heir.metadata.namespace;
        let cluster = plane.clusters.get(&Key::new("", names::cluster_of(namespace).unwrap_or_default()));
        let is_there = |work: &Work| work.metadata.namespace == *namespace;
        let is_replaced =
            works.iter().any(|it| is_there(it) && !it.metadata.is_terminating() && !it.metadata.uid.is_empty());
        if is_replaced || cluster.is_none_or(|cached| cached.0.metadata.is_terminating()) {
            continue;
        }
        works.retain(|work| !is_there(work));
        works.push(store_work(plane, &heir).await.unwrap_or_else(|error| {
            tracing::debug!(%template, %error, "cannot replace a deleted Work yet");
            waiting.push(heir.clone());
            heir.clone()
        }));
    }
    if waiting.is_empty() {
        plane.heirs.0.lock().remove(template);
    } else {
        plane.heirs.0.lock().insert(template.clone(), waiting);
        plane.queues.templates.add_after(template.clone(), Priority::Replay, RETRY);
    }
}

impl Pass<'_> {
    pub(super) async fn recall(&mut self, binding: Option<&Binding>, overrides: &[&OverridePolicy]) -> Result<()> {
        let recalls = self.steps().recalls(binding, overrides);
        if recalls.is_empty() {
            return Ok(());
        }
        // The garbage collector may know of the template's deletion before our cache does.
        self.require_current().await?;
        for recall in recalls {
            // It is noted first, so that the pass of a dependency never finds the Work simply gone.
            self.plane.heirs.0.lock().entry(self.id.clone()).or_default().extend(recall.heir);
            if let Err(error) = let_go(self.plane, recall.work).await {
                let namespace = &recall.work.metadata.namespace;
                let mut heirs = self.plane.heirs.0.lock();
                heirs.entry(self.id.clone()).or_default().retain(|heir| heir.metadata.namespace != *namespace);
                return Err(error);
            }
        }
        store(self.plane, self.id, &mut self.works).await;
        Ok(())
    }
}
