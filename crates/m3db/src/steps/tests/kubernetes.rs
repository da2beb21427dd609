//! As much of an API server and its StatefulSet controller as a simulation needs.

use flotilla_object::{ObjectExt, OwnerReference, digest};
use serde_json::{Value, json};

use crate::objects::controller;
use crate::steps::{Verb, Write};

const REVISION: &str = "controller-revision-hash";

#[derive(Clone, Default)]
pub struct Kubernetes {
    objects: Vec<Value>,
    /// How many changes there have been.
    pub version: u64,
}

impl Kubernetes {
    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.objects.iter().filter(|object| object.kind() == kind).cloned().collect()
    }

    pub fn get(&self, kind: &str, name: &str) -> Option<&Value> {
        self.objects.iter().find(|object| object.kind() == kind && object.name() == name)
    }

    pub fn remove(&mut self, kind: &str, name: &str) {
        self.version += 1;
        self.objects.retain(|object| object.kind() != kind || object.name() != name);
    }

    /// A merge patch, which creates what does not exist.
    pub fn patch(&mut self, kind: &str, name: &str, changes: &Value) {
        let mut object = self.get(kind, name).cloned().unwrap_or(json!({"kind": kind, "metadata": {"name": name}}));
        json_patch::merge(&mut object, changes);
        self.put(object);
    }

    fn put(&mut self, mut object: Value) {
        let held = self.get(object.kind(), object.name()).cloned().unwrap_or_default();
        if held == object {
            return;
        }
        self.remove(object.kind(), object.name());
        let uid = if held.is_null() { format!("u{}", self.version) } else { held.uid().into() };
        let generation = held.generation() + i64::from(held["spec"] != object["spec"]);
        let stamps = json!({"uid": uid, "generation": generation, "resourceVersion": self.version.to_string()});
        json_patch::merge(&mut object["metadata"], &stamps);
        let is_held = !object.list_at(&["metadata", "finalizers"]).is_empty() || object.kind() == "Pod";
        self.objects.extend((is_held || !object.is_terminating()).then_some(object));
    }

    pub fn delete(&mut self, kind: &str, name: &str) {
        self.patch(kind, name, &json!({"metadata": {"deletionTimestamp": "2001-01-01T00:00:00Z"}}));
    }

    /// False if a precondition fails.
    pub fn write(&mut self, Write { resource, verb, object }: &Write) -> bool {
        let (kind, name) = (&*resource.kind, object.name());
        let is_current = |held: &Value| {
            ["", held.uid()].contains(&object.uid())
                && ["", held.resource_version()].contains(&object.resource_version())
        };
        let held = self.get(kind, name);
        let may = if *verb == Verb::Create { held.is_none() } else { held.is_some_and(is_current) };
        match verb {
            _ if !may => {}
            Verb::Create | Verb::Replace | Verb::ReplaceStatus => self.put(object.clone()),
            Verb::Patch => self.patch(kind, name, object),
            Verb::Delete => self.delete(kind, name),
        }
        may
    }

    /// Ends the pods that are being deleted, and deletes those whose set is gone.
    pub fn collect(&mut self) {
        for pod in self.list("Pod") {
            if pod.is_terminating() {
                self.remove("Pod", pod.name());
            } else if controller(&pod).is_some_and(|uid| self.objects.iter().all(|owner| owner.uid() != uid)) {
                self.delete("Pod", pod.name());
            }
        }
    }

    /// The controller sees to a set's pods, and only afterwards to its status.
    pub fn sync_pods(&mut self, set: &Value) {
        let (replicas, revision) = (set.int_at(&["spec", "replicas"]).unwrap(), digest(&set["spec"]["template"]));
        let (owners, mut rolls) =
            ([OwnerReference::controller(set)], set["spec"]["updateStrategy"]["type"] != "OnDelete");
        for ordinal in (0..replicas + 4).rev() {
            let name = format!("{}-{ordinal}", set.name());
            match self.get("Pod", &name).cloned() {
                Some(pod) if controller(&pod).is_none() => {
                    self.patch("Pod", &name, &json!({"metadata": {"ownerReferences": owners}}));
                }
                Some(_) if ordinal >= replicas => self.delete("Pod", &name),
                Some(pod) if rolls && pod.label(REVISION) != Some(&revision) => {
                    self.delete("Pod", &name);
                    rolls = false;
                }
                Some(pod) => rolls &= pod["status"]["conditions"][0]["status"] == "True" && !pod.is_terminating(),
                None if ordinal >= replicas => {}
                None => {
                    for claim in set.list_at(&["spec", "volumeClaimTemplates"]) {
                        self.patch("PersistentVolumeClaim", &format!("{}-{name}", claim.name()), &json!({}));
                    }
                    let mut pod = set["spec"]["template"].clone();
                    pod.set_label(REVISION, &revision);
                    pod["metadata"]["ownerReferences"] = json!(owners);
                    self.patch("Pod", &name, &pod);
                    rolls = false;
                }
            }
        }
    }

    pub fn sync_status(&mut self, set: &Value) {
        let status =
            json!({"observedGeneration": set.generation(), "updateRevision": digest(&set["spec"]["template"])});
        self.patch("StatefulSet", set.name(), &json!({"status": status}));
    }
}
