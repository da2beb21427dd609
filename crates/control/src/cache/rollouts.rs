//! Rollout policies, their actions, and the records that are stored for them.

use std::sync::Arc;

use anyhow::Result;
use flotilla_api::rollout::{RolloutAction, RolloutPolicy};
use flotilla_object::{ObjectExt, ObjectMeta};
use flotilla_plan::rollout::{
    History,
    record::{self, Record},
};
use flotilla_plan::typed;
use flotilla_runtime::{Key, Stored};
use serde_json::Value;

pub struct CachedRollout(pub Arc<RolloutPolicy>);

impl Stored for CachedRollout {
    type Index = ();

    fn decode(object: Value) -> Result<Self> {
        Ok(Self(Arc::new(typed(&object)?)))
    }
}

pub struct CachedAction(pub RolloutAction);

impl CachedAction {
    pub fn policy(&self) -> Key {
        Key::new(&self.0.metadata.namespace, &self.0.spec.policy)
    }
}

impl Stored for CachedAction {
    /// Its policy.
    type Index = Key;

    fn decode(object: Value) -> Result<Self> {
        Ok(Self(typed(&object)?))
    }

    fn indexes(&self) -> Vec<Key> {
        vec![self.policy()]
    }
}

/// A revision stays packed until a pass needs it.
pub struct CachedRecord {
    /// Its name, UID and resourceVersion.
    pub meta: ObjectMeta,
    pub is_secret: bool,
    pub record: Record,
    pub history: Option<Arc<History>>,
    pub salt: Option<String>,
}

impl CachedRecord {
    pub fn policy(&self) -> Key {
        Key::new(&self.record.policy.0, &self.record.policy.1)
    }

    pub fn is_revision(&self) -> bool {
        self.history.is_none() && self.salt.is_none()
    }
}

impl Stored for CachedRecord {
    /// Its policy.
    type Index = Key;

    fn decode(object: Value) -> Result<Self> {
        let record = Record::read(&object)?;
        let (uid, resource_version) = (object.uid().into(), object.resource_version().into());
        Ok(Self {
            meta: ObjectMeta { uid, resource_version, ..ObjectMeta::named("", object.name()) },
            is_secret: object.kind() == "Secret",
            history: (record.part == record::HISTORY).then(|| record.unpack().map(Arc::new)).transpose()?,
            salt: (record.part == record::SALT).then(|| record.unpack()).transpose()?,
            record,
        })
    }

    fn indexes(&self) -> Vec<Key> {
        vec![self.policy()]
    }
}
