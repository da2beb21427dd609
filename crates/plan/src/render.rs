//! From a template to the Work that holds one cluster's copy of it.
//!
//! The order is fixed: the cluster's share, overrides, pruning, and last the marks, which no override can remove.

mod completions;
mod marks;
pub mod ordinals;
pub mod overrides;
mod prune;
mod service;

use std::io;

use flotilla_api::{
    binding::Binding,
    cluster::Cluster,
    keys::{annotation, finalizer, label},
    names::{self, Identity},
    overrides::OverridePolicy,
    work::{Work, WorkSpec},
};
use flotilla_object::{ObjectExt, OwnerReference, nesting};
use serde::Serialize;
use serde_json::Value;

pub use self::completions::{is_done, unplaced_completions};
pub use self::marks::{is_stamped, stamp, stamped};
use self::overrides::OverrideError;
use crate::{
    apply::removal,
    claim::{bind, dependencies, inert},
    interpret::{InterpretError, Interpreter},
    place::handover::Share,
    scale::member_hpa,
};

/// etcd takes 1.5 MiB. The rest is for the Work's status and for what the API server adds.
pub const MAX_WORK_BYTES: usize = 1536 * 1024 - 32 * 1024;

pub struct Input<'a> {
    pub interpreter: &'a dyn Interpreter,
    /// A Service needs its `managedFields`, which tell what its author chose from what was allocated.
    pub template: &'a Value,
    /// `None` for a Namespace that is propagated automatically.
    pub binding: Option<&'a Binding>,
    pub cluster: &'a Cluster,
    pub share: Share,
    /// An autoscaler that we sent to the cluster scales this copy.
    pub is_autoscaled: bool,
    /// Policies of both scopes, in any order.
    pub overrides: &'a [&'a OverridePolicy],
    /// The versions that the template's kind is served in.
    pub served: &'a [String],
    /// The Work as it is stored now.
    pub existing: Option<&'a Work>,
    /// The binding's stored Works in all clusters, this one's included or not. Only a divided Job reads them.
    pub siblings: &'a [&'a Work],
    pub name: &'a str,
    /// The permanent id to give a Work that has none.
    pub new_id: &'a str,
}

/// Why a cluster cannot be given the template as it now is.
#[derive(Debug, thiserror::Error)]
pub enum RenderError {
    #[error("cannot set the replica count: {0}")]
    Replicas(#[from] InterpretError),
    #[error("cannot find its dependencies: {0}")]
    Dependencies(InterpretError),
    #[error("{0}")]
    Override(OverrideError),
    #[error(
        "an override changes the {field} from {from:?} to {to:?}, but a copy must keep its template's group, kind, \
         namespace and name; remove that overrider, or create a second template"
    )]
    Identity { field: &'static str, from: String, to: String },
    #[error(
        "its Work would take {bytes} bytes, and the control plane stores at most {MAX_WORK_BYTES}; \
         split the object, or shrink it or its overrides"
    )]
    TooLarge { bytes: usize },
    #[error(
        "it is nested more than {} levels deep, which cannot be sent; flatten it, or hold that part as a string",
        nesting::LIMIT
    )]
    TooDeep,
    #[error(
        "distinctOrdinals would rename its pods there, which would part them from their claims; move its replicas \
         off that cluster and back, or turn that off"
    )]
    Renumbered,
    #[error("distinctOrdinals allow {} replicas on a cluster; set perCluster.maxReplicas", ordinals::RANGE)]
    OutOfOrdinals,
}

/// The whole Work to store. It is built on the existing one, so that equality means there is nothing to write.
pub fn work(input: &Input) -> Result<Work, RenderError> {
    let Input { template, cluster, binding, share, .. } = *input;
    let mut work = blank(input);
    let mut manifest = inert::as_written(template).into_owned();
    manifest.remove_at(&["metadata", "managedFields"]);

    if let Some(replicas) = share.replicas {
        input.interpreter.revise_replicas(&mut manifest, replicas)?;
    }
    completions::assign(input, share.replicas, &mut manifest, &mut work);

    let applied =
        overrides::apply(&mut manifest, input.served, input.overrides, cluster).map_err(RenderError::Override)?;
    work.metadata.annotations.extend(applied.annotations().into_iter().map(|(key, value)| (key.to_owned(), value)));
    check_identity(template, &manifest)?;
    ordinals::apply(input, &mut manifest)?;

    prune::server_fields(&mut manifest);
    prune::finalizers(&mut manifest, template);
    prune::allocations(&mut manifest, template);
    service::keep_withholding(&mut manifest, &mut work, template);
    prune::earlier_versions(&mut manifest);
    let gives_up = share.gives_up && removal::retain_claims(&mut manifest, "whenScaled");
    marks::share(&mut work, Share { gives_up, ..share });
    if input.is_autoscaled {
        member_hpa::leave_replicas(&mut manifest);
    }

    marks::template(&mut manifest, template);
    match binding {
        Some(binding) => {
            marks::binding(&mut manifest, &mut work, binding, &cluster.metadata.name);
            work.spec.suspend_dispatching = Some(bind::is_dispatch_suspended(&binding.spec, &cluster.metadata.name));
        }
        None => work.metadata.owner_references.insert(0, OwnerReference::controller(template)),
    }
    let preserve = binding.and_then(|binding| binding.spec.preserve_resources_on_deletion);
    work.spec.preserve_resources_on_deletion = Some(preserve.unwrap_or_default());
    marks::essential(&mut manifest, &work);
    let (needed, earlier) = match binding.is_some_and(|binding| binding.spec.propagate_deps) {
        true => (input.interpreter.dependencies(&manifest).map_err(RenderError::Dependencies)?, input.existing),
        false => (Vec::new(), None),
    };
    if marks::are_stored(cluster, input.existing) {
        stamp(&mut manifest, &work);
    }
    dependencies::record_on_work(&mut work, earlier, &manifest, needed);
    if nesting::depth(&manifest) > nesting::LIMIT {
        return Err(RenderError::TooDeep);
    }
    work.spec.workload.manifests = vec![manifest];

    match stored_size(&(&work.metadata, &work.spec)) {
        bytes if bytes > MAX_WORK_BYTES => Err(RenderError::TooLarge { bytes }),
        _ => Ok(work),
    }
}

/// A Work that is not rendered again, without the record of its template that it may hold; `None` if it holds none.
pub fn scrubbed(work: &Work) -> Option<Work> {
    let mut manifest = work.spec.workload.manifests.first()?.clone();
    prune::earlier_versions(&mut manifest).then(|| {
        stamp(&mut manifest, work);
        let mut work = work.clone();
        work.spec.workload.manifests = vec![manifest];
        work
    })
}

/// An object without what its own server made for it, so that another can take it.
pub fn portable(object: &Value) -> Value {
    let mut manifest = object.clone();
    prune::server_fields(&mut manifest);
    prune::finalizers(&mut manifest, object);
    prune::allocations(&mut manifest, object);
    manifest
}

/// What a template's copies get of it, before overrides.
pub fn as_sent(template: &Value) -> Value {
    let mut manifest = portable(template);
    prune::earlier_versions(&mut manifest);
    manifest
}

/// Prepares a Work that was written by hand, whose manifests may have been exported from a cluster.
///
/// The Work needs its permanent id first. One that was rendered from a template gains no more than marks.
pub fn adopt(work: &mut Work) {
    let mut manifests = std::mem::take(&mut work.spec.workload.manifests);
    for manifest in &mut manifests {
        // What is left in a rendered manifest was put there on purpose, by its author or an override.
        let exported = manifest.annotation(annotation::TEMPLATE_UID).is_none() || !manifest.uid().is_empty();
        if exported {
            let source = manifest.clone();
            prune::finalizers(manifest, &source);
            prune::allocations(manifest, &source);
        }
        prune::server_fields(manifest);
        stamp(manifest, work);
    }
    work.spec.workload.manifests = manifests;
}

/// The existing Work, or a new one, without anything that rendering decides.
fn blank(input: &Input) -> Work {
    let mut work = input.existing.map_or_else(Work::default, |existing| Work {
        metadata: existing.metadata.clone(),
        spec: WorkSpec { flotilla: existing.spec.flotilla.clone(), ..WorkSpec::default() },
        status: existing.status.clone(),
    });
    let metadata = &mut work.metadata;
    metadata.name = input.name.into();
    metadata.namespace = names::execution_namespace(&input.cluster.metadata.name);
    if !metadata.is_terminating() {
        metadata.add_finalizer(finalizer::WORK);
    }
    if metadata.label(label::WORK_ID).is_none_or(str::is_empty) {
        metadata.labels.insert(label::WORK_ID.into(), input.new_id.into());
    }
    metadata.labels.retain(|key, _| !marks::BINDING_LABELS.contains(&key.as_str()));
    let decided = [
        annotation::APPLIED_OVERRIDES,
        annotation::APPLIED_CLUSTER_OVERRIDES,
        annotation::CONFLICT_RESOLUTION,
        annotation::JOB_SHARE,
        annotation::DEPTH,
        annotation::SHARE,
        annotation::TAKING_OVER,
        annotation::GIVING_UP,
        annotation::LEFT_BEHIND,
    ];
    metadata.annotations.retain(|key, _| !decided.iter().chain(&marks::BINDING_ANNOTATIONS).any(|ours| ours == key));
    let template = input.template;
    metadata
        .owner_references
        .retain(|owner| (owner.kind.as_str(), owner.name.as_str()) != (template.kind(), template.name()));
    work
}

/// A renamed copy would be cut off from its template: its status would not come back, and it could collide.
fn check_identity(template: &Value, manifest: &Value) -> Result<(), RenderError> {
    let (from, to) = (Identity::of(template), Identity::of(manifest));
    let fields = [
        ("API group", from.group, to.group),
        ("kind", from.kind, to.kind),
        ("namespace", from.namespace, to.namespace),
        ("name", from.name, to.name),
    ];
    match fields.into_iter().find(|(_, from, to)| from != to) {
        Some((field, from, to)) => Err(RenderError::Identity { field, from, to }),
        None => Ok(()),
    }
}

/// The size of a value as the API server writes it, where `<`, `>` and `&` take six bytes each.
pub fn stored_size(value: &impl Serialize) -> usize {
    struct Counter(usize);
    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len() + 5 * bytes.iter().filter(|byte| matches!(byte, b'<' | b'>' | b'&')).count();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    // Counting cannot fail, and every map in a Work has string keys.
    let _ = serde_json::to_writer(&mut counter, value);
    counter.0
}

#[cfg(test)]
mod tests;
