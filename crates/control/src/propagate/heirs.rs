//! Puts a new Work in the place of each deleted one whose copy is to stay.

use std::{collections::HashMap, time::Duration};

use anyhow::Result;
use flotilla_api::{
    names::{self, Identity},
    work::Work,
};
use flotilla_plan::scale::member_hpa;
use flotilla_runtime::Key;
use parking_lot::Mutex;

use crate::works::WorkWriter;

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

    /// Ends the deletion of a Work, and notes its heir first, so that the pass of a dependency never finds neither.
    pub async fn succeed(
        &self,
        writer: &WorkWriter,
        template: &Identity,
        deleted: &Work,
        heir: Option<Work>,
    ) -> Result<()> {
        self.0.lock().entry(template.clone()).or_default().extend(heir);
        writer.abandon(deleted).await.inspect_err(|_| {
            let mut heirs = self.0.lock();
            heirs.entry(template.clone()).or_default().retain(|it| it.metadata.namespace != deleted.metadata.namespace);
        })
    }

    /// Tries to store the template's heirs, and puts them among its `works`. One that has to wait has no UID there,
    /// and is due another try after the time given.
    pub async fn store(&self, writer: &WorkWriter, template: &Identity, works: &mut Vec<Work>) -> Option<Duration> {
        let heirs = self.0.lock().get(template).cloned()?;
        let mut waiting = Vec::new();
        for heir in heirs {
            let namespace = &heir.metadata.namespace;
            let cluster = writer.clusters.get(&Key::new("", names::cluster_of(namespace).unwrap_or_default()));
            let is_there = |work: &Work| work.metadata.namespace == *namespace;
            let is_replaced =
                works.iter().any(|it| is_there(it) && !it.metadata.is_terminating() && !it.metadata.uid.is_empty());
            if is_replaced || cluster.is_none_or(|cached| cached.0.metadata.is_terminating()) {
                continue;
            }
            works.retain(|work| !is_there(work));
            works.push(writer.store(&heir).await.unwrap_or_else(|error| {
                tracing::debug!(%template, %error, "cannot replace a deleted Work yet");
                waiting.push(heir.clone());
                heir.clone()
            }));
        }
        if waiting.is_empty() {
            self.0.lock().remove(template);
            None
        } else {
            self.0.lock().insert(template.clone(), waiting);
            Some(RETRY)
        }
    }
}
