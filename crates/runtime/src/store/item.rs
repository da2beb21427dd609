//! What a store holds, under which key, and what its handler is told.

use std::fmt;

use flotilla_object::{ApiResource, ObjectExt};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::stamp;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn of_meta(meta: &flotilla_object::ObjectMeta) -> Self {
        Self::new(&meta.namespace, &meta.name)
    }

    pub fn of(object: &Value) -> Self {
        Self::new(object.namespace(), object.name())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() { f.write_str(&self.name) } else { write!(f, "{}/{}", self.namespace, self.name) }
    }
}

/// What a store keeps of each object.
pub trait Stored: Sized + Send + Sync + 'static {
    type Index: Ord + Clone + Send + Sync;

    fn decode(object: Value) -> anyhow::Result<Self>;

    /// From the server's JSON. A kind that has many objects can do better than this, which builds a tree first.
    fn read(resource: &ApiResource, json: &str) -> anyhow::Result<Self> {
        Self::decode(stamp(resource, serde_json::from_str(json)?))
    }

    /// The values under which [`Store::find`](super::Store::find) finds it.
    fn indexes(&self) -> Vec<Self::Index> {
        Vec::new()
    }
}

impl Stored for Value {
    type Index = ();

    fn decode(mut object: Value) -> anyhow::Result<Self> {
        object.remove_at(&["metadata", "managedFields"]);
        Ok(object)
    }
}

/// Only the fields that `T` has, which take a fraction of a JSON tree's memory.
pub struct Typed<T>(pub T);

impl<T: DeserializeOwned + Send + Sync + 'static> Stored for Typed<T> {
    type Index = ();

    fn decode(object: Value) -> anyhow::Result<Self> {
        Ok(Self(serde_json::from_value(object)?))
    }
}

/// For a watch that only needs to hear that something changed.
impl Stored for () {
    type Index = ();

    fn decode(_: Value) -> anyhow::Result<Self> {
        Ok(())
    }

    fn read(_: &ApiResource, _: &str) -> anyhow::Result<Self> {
        Ok(())
    }
}

pub struct Change<'a, T> {
    pub key: &'a Key,
    pub old: Option<&'a T>,
    pub new: Option<&'a T>,
    /// It comes from the first list, so it may be nothing new.
    pub replay: bool,
    /// Of the write that made the change; 0 if that is not known.
    pub revision: u64,
}

impl<'a, T> Change<'a, T> {
    /// The old state and the new one, as far as they exist.
    pub fn both(&self) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.old.into_iter().chain(self.new)
    }
}
