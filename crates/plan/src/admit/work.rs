//! Defaults and rules of Works that users write.

use flotilla_api::keys::{finalizer, label};
use flotilla_api::names::{self, Identity};
use flotilla_api::work::Work;
use flotilla_object::ObjectExt;
use serde_json::Value;

use super::findings::each;
use super::{Findings, Write, add_finalizer, extensions, keep_id, references};
use crate::render;
use crate::typed;

const MANIFESTS: &[&str] = &["spec", "workload", "manifests"];

pub(super) fn defaults(object: &mut Value, write: &Write) {
    keep_id(object, label::WORK_ID, write);
    // Outside an execution namespace no controller would ever take the finalizer off.
    if write.old.is_none() && names::cluster_of(write.namespace).is_some() {
        add_finalizer(object, finalizer::WORK);
    }
    let Ok(mut work) = typed::<Work>(object) else { return };
    let manifests = &work.spec.workload.manifests;
    // Labelling one of our own Works, or taking a finalizer off it, is to make no new generation.
    let is_as_rendered = !render::is_stamped(&work) && write.old.is_some_and(|old| old.list_at(MANIFESTS) == manifests);
    if !manifests.is_empty() && manifests.iter().all(Value::is_object) && !is_as_rendered {
        work.metadata.namespace = write.namespace.into();
        render::adopt(&mut work);
        object.set_at(MANIFESTS, work.spec.workload.manifests);
    }
}

pub(super) fn rules(object: &Value, _: Option<&Value>, findings: &mut Findings) {
    let Some(Work { metadata, spec, .. }) = findings.read(object) else { return };
    extensions::drift(&spec.flotilla.drift, findings);
    let list = "spec.workload.manifests";
    for (at, manifest) in each(list, &spec.workload.manifests) {
        references::kind(&at, manifest.api_version(), manifest.kind(), findings);
        findings.require(format!("{at}.metadata.name"), manifest.name());
    }
    findings.unique(list, spec.workload.manifests.iter().map(Identity::of));
    if names::cluster_of(&metadata.namespace).is_none() {
        let right = names::execution_namespace("CLUSTER");
        findings.warn("metadata.namespace", format!("a Work reaches a cluster only from the namespace {right}"));
    }
}
