//! The custom resources of well-known projects. Each is a description, which a few shared rules act on.

mod argo;
mod flink;
mod flux;
mod kruise;
mod kubeflow;
mod kyverno;
mod m3db;
mod parts;
mod phases;
mod ray;
mod spark;
mod status;
mod volcano;

use flotilla_api::binding::Component;
use flotilla_object::{ObjectExt, split_api_version};
use serde_json::Value;

use self::parts::Part;
use self::status::Status;
use super::dependencies::{Needs, walk};
use super::{Dependency, Replicas, Result, replicas};
use crate::apply::retain::entries;

pub(super) struct Custom {
    kinds: &'static [&'static str],
    /// Another version may have another shape, so it is treated like an unknown kind.
    versions: &'static [&'static str],
    size: Size,
    /// Dotted paths to its pod specs, for their dependencies, and for the requirements of a single pod template.
    pods: &'static [&'static str],
    /// What it needs beyond that.
    needs: fn(object: &Value, &mut Needs),
    /// Fields that pause or stop it. One that is set on a member stays, unless the template sets it.
    switches: &'static [&'static [&'static str]],
    retain: fn(desired: &mut Value, observed: &Value),
    pub status: Status,
}

enum Size {
    /// It goes whole to each cluster, and is not counted.
    Uncounted,
    /// It cannot be split, so a divided placement gives it one cluster.
    One,
    /// `spec.replicas`, and what its absence means.
    Replicas(Option<i64>),
    Components(fn(object: &Value) -> Vec<Part>),
}

const PLAIN: Custom = Custom {
    kinds: &[],
    versions: &[],
    size: Size::Uncounted,
    pods: &[],
    needs: |_, _| {},
    switches: &[],
    retain: |_, _| {},
    status: status::PLAIN,
};

const SUSPEND: &[&str] = &["spec", "suspend"];

fn kinds_of(group: &str) -> &'static [Custom] {
    match group {
        "apps.kruise.io" => kruise::KINDS,
        "argoproj.io" => argo::KINDS,
        "batch.volcano.sh" => volcano::KINDS,
        "flink.apache.org" => flink::KINDS,
        "helm.toolkit.fluxcd.io" => flux::HELM,
        "kubeflow.org" => kubeflow::KINDS,
        "kustomize.toolkit.fluxcd.io" => flux::KUSTOMIZE,
        "kyverno.io" => kyverno::KINDS,
        "operator.m3db.io" => m3db::KINDS,
        "ray.io" => ray::KINDS,
        flux::SOURCE_GROUP => flux::SOURCES,
        "sparkoperator.k8s.io" => spark::KINDS,
        "trainer.kubeflow.org" => kubeflow::TRAINER,
        _ => &[],
    }
}

/// The fields of an object that a member may set while the template does not.
pub(crate) fn switches(object: &Value) -> &'static [&'static [&'static str]] {
    Custom::of(object).map_or(&[], |custom| custom.switches)
}

impl Custom {
    pub fn named(group: &str, kind: &str) -> Option<&'static Self> {
        kinds_of(group).iter().find(|custom| custom.kinds.contains(&kind))
    }

    pub fn of(object: &Value) -> Option<&'static Self> {
        let (group, version) = split_api_version(object.api_version());
        kinds_of(group).iter().find(|it| it.kinds.contains(&object.kind()) && it.versions.contains(&version))
    }

    fn pods<'a>(&self, object: &'a Value) -> impl Iterator<Item = &'a Value> {
        self.pods.iter().flat_map(|path| walk(object, path))
    }

    fn count(&self, object: &Value) -> Option<i64> {
        match self.size {
            Size::One => Some(1),
            Size::Replicas(default) => object.int_at(&["spec", "replicas"]).or(default),
            Size::Uncounted | Size::Components(_) => None,
        }
    }

    pub fn replicas(&self, template: &Value) -> Result<Option<Replicas>> {
        let pod = self.pods(template).next().unwrap_or(&Value::Null);
        self.count(template).map(|count| replicas::of_pod(count, pod)).transpose()
    }

    /// Whether its size is `spec.replicas`.
    pub fn has_replicas(&self, object: &Value) -> bool {
        matches!(self.size, Size::Replicas(_)) && self.count(object).is_some()
    }

    pub fn revise(&self, manifest: &mut Value, count: i32) {
        if self.has_replicas(manifest) {
            manifest.set_at(&["spec", "replicas"], count);
        }
    }

    pub fn components(&self, template: &Value) -> Result<Vec<Component>> {
        match self.size {
            Size::Components(read) => parts::components(read(template)),
            _ => Ok(Vec::new()),
        }
    }

    pub fn dependencies(&self, object: &Value) -> Vec<Dependency> {
        // What a cluster-scoped kind names is in no namespace that we could know.
        if object.namespace().is_empty() {
            return Vec::new();
        }
        let mut needs = Needs::default();
        self.pods(object).for_each(|pod| needs.pod(pod, object.list_at(&["spec", "volumeClaimTemplates"])));
        (self.needs)(object, &mut needs);
        needs.within(object.namespace())
    }

    pub fn retain(&self, desired: &mut Value, observed: &Value) {
        for path in self.switches {
            if observed.at(path).is_some_and(|value| !entries::is_ours(observed, path, value)) {
                fill(desired, observed, path);
            }
        }
        (self.retain)(desired, observed);
    }
}

/// Takes the member's value where the manifest has none.
fn fill(desired: &mut Value, observed: &Value, path: &[&str]) {
    if let (None, Some(value)) = (desired.at(path), observed.at(path)) {
        desired.set_at(path, value.clone());
    }
}

/// Takes the member's value, or its absence.
fn cede(desired: &mut Value, observed: &Value, path: &[&str]) {
    desired.remove_at(path);
    fill(desired, observed, path);
}

fn is_set(object: &Value, path: &[&str]) -> bool {
    object.at(path) == Some(&Value::Bool(true))
}

#[cfg(test)]
mod tests;
