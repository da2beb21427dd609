//! The control plane's API server: revisions, generations, finalizers and conditional writes.

use std::{collections::BTreeMap, sync::Arc};

use flotilla_api::{
    binding::Binding,
    cluster::Cluster,
    names,
    overrides::OverridePolicy,
    policy::Policy,
    rollout::{RolloutAction, RolloutPolicy},
    work::Work,
};
use flotilla_object::{ObjectExt, ObjectMeta, Time};
use serde_json::Value;

use super::moves::{CLUSTERS, Object};
use crate::rollout::History;

/// A write has lost a race, or the controller has crashed before it.
#[derive(Debug)]
pub struct Failed;

#[derive(Clone, Default)]
pub struct Server {
    pub now: Time,
    pub revision: u64,
    /// How many more writes the controller lives to make.
    pub fuse: Option<usize>,
    pub templates: BTreeMap<Object, Arc<Value>>,
    pub policy: Option<Arc<Policy>>,
    pub site: Option<Arc<OverridePolicy>>,
    pub tenant: Option<Arc<flotilla_api::tenant::Tenant>>,
    pub rollout: Option<Arc<RolloutPolicy>>,
    pub history: Option<Arc<History>>,
    pub actions: Vec<RolloutAction>,
    pub clusters: BTreeMap<String, Cluster>,
    pub bindings: BTreeMap<Object, Binding>,
    pub works: BTreeMap<(Object, &'static str), Work>,
}

pub fn cluster_of(work: &Work) -> &'static str {
    CLUSTERS.into_iter().find(|name| names::cluster_of(&work.metadata.namespace) == Some(name)).unwrap()
}

impl Server {
    /// The revision of the next write.
    pub fn write(&mut self) -> Result<String, Failed> {
        self.fuse = self.fuse.map(|left| left.checked_sub(1).ok_or(Failed)).transpose()?;
        self.revision += 1;
        Ok(self.revision.to_string())
    }

    pub fn edit_template(
        &mut self,
        object: Object,
        based_on: &Value,
        edit: impl FnOnce(&mut Value),
    ) -> Result<Arc<Value>, Failed> {
        let revision = self.write()?;
        let stored = self.templates.get_mut(&object).filter(|it| it.resource_version() == based_on.resource_version());
        let stored = stored.ok_or(Failed)?;
        edit(Arc::make_mut(stored));
        Arc::make_mut(stored).set_at(&["metadata", "resourceVersion"], revision);
        Ok(stored.clone())
    }

    pub fn store_binding(&mut self, object: Object, mut binding: Binding) -> Result<Binding, Failed> {
        let old = self.bindings.get(&object).cloned();
        self.admit(&mut binding.metadata, old.as_ref().map(|old| (&old.metadata, old.spec == binding.spec)))?;
        binding.status = old.map(|old| old.status).unwrap_or_default();
        self.bindings.insert(object, binding.clone());
        Ok(binding)
    }

    pub fn store_work(&mut self, object: Object, mut work: Work) -> Result<Work, Failed> {
        let key = (object, cluster_of(&work));
        self.clusters.get(key.1).ok_or(Failed)?;
        let old = self.works.get(&key).cloned();
        self.admit(&mut work.metadata, old.as_ref().map(|old| (&old.metadata, old.spec == work.spec)))?;
        work.status = old.map(|old| old.status).unwrap_or_default();
        self.works.insert(key, work.clone());
        Ok(work)
    }

    /// Edits the binding with this UID, if it is still there, and ends a deletion that no finalizer holds up.
    pub fn patch_binding(
        &mut self,
        object: Object,
        uid: &str,
        edit: impl FnOnce(&mut Binding),
    ) -> Result<Option<Binding>, Failed> {
        let revision = self.write()?;
        let Some(binding) = self.bindings.get_mut(&object).filter(|it| it.metadata.uid == uid) else { return Ok(None) };
        edit(binding);
        binding.metadata.resource_version = revision;
        let answer = binding.clone();
        self.bindings.retain(|_, it| !is_gone(&it.metadata));
        Ok(Some(answer))
    }

    /// As [`Self::patch_binding`].
    pub fn patch_work(
        &mut self,
        object: Object,
        of: &Work,
        edit: impl FnOnce(&mut Work),
    ) -> Result<Option<Work>, Failed> {
        let revision = self.write()?;
        let found = self.works.get_mut(&(object, cluster_of(of))).filter(|it| it.metadata.uid == of.metadata.uid);
        let Some(work) = found else { return Ok(None) };
        edit(work);
        work.metadata.resource_version = revision;
        let answer = work.clone();
        self.works.retain(|_, it| !is_gone(&it.metadata));
        Ok(Some(answer))
    }

    /// `old` is what is stored under that name, and whether its spec stays the same.
    fn admit(&mut self, meta: &mut ObjectMeta, old: Option<(&ObjectMeta, bool)>) -> Result<(), Failed> {
        let revision = self.write()?;
        match old {
            None if meta.uid.is_empty() => {
                (meta.uid, meta.generation, meta.creation_timestamp) = (format!("uid-{revision}"), 1, Some(self.now));
            }
            Some((old, is_same)) if old.resource_version == meta.resource_version => {
                meta.generation += i64::from(!is_same)
            }
            _ => return Err(Failed),
        }
        meta.resource_version = revision;
        Ok(())
    }
}

pub fn delete(meta: &mut ObjectMeta, now: Time) {
    if !meta.is_terminating() {
        (meta.deletion_timestamp, meta.generation) = (Some(now), meta.generation + 1);
    }
}

fn is_gone(meta: &ObjectMeta) -> bool {
    meta.is_terminating() && meta.finalizers.is_empty()
}
