//! One template, packed.

use std::collections::BTreeMap;

use anyhow::Result;
use flotilla_object::{ApiResource, LabelSketch, Lean, ObjectExt, digest, nesting};
use flotilla_plan::claim::Claim;
use flotilla_runtime::{Stored, stamp};
use serde_json::Value;

use crate::cache::phrases::Packed;

pub struct CachedTemplate {
    packed: Packed,
    pub revision: u64,
    pub labels: LabelSketch,
    pub claim: Option<String>,
    /// Changes with everything but the status.
    pub intent: String,
}

impl CachedTemplate {
    pub fn of(object: &Value) -> Result<Self> {
        let content = entries_but(object, ["status", "metadata"]);
        let metadata = entries_but(&object["metadata"], ["resourceVersion", "managedFields"]);
        Ok(Self {
            packed: Packed::new(object)?,
            revision: object.resource_version().parse().unwrap_or_default(),
            labels: LabelSketch::of(object.labels()),
            claim: Claim::id_in(|key| object.label(key)).filter(|_| !object.is_terminating()).map(str::to_owned),
            intent: digest(&(content, metadata)),
        })
    }

    pub fn parse(&self) -> Result<Value> {
        self.packed.parse()
    }
}

impl Stored for CachedTemplate {
    /// The id of the policy that has claimed it.
    type Index = String;

    fn decode(object: Value) -> Result<Self> {
        Self::of(&object)
    }

    fn read(resource: &ApiResource, json: &str) -> Result<Self> {
        Self::of(&parse(resource, json)?)
    }

    fn indexes(&self) -> Vec<String> {
        self.claim.iter().cloned().collect()
    }
}

/// Only managedFields tells a node port that the author chose from one that the server allocated.
pub fn parse(resource: &ApiResource, json: &str) -> Result<Value> {
    let json = &*nesting::clipped(json);
    let is_service = resource.group.is_empty() && resource.kind == "Service";
    Ok(stamp(resource, if is_service { serde_json::from_str(json)? } else { serde_json::from_str::<Lean>(json)?.0 }))
}

fn entries_but<'a>(map: &'a Value, left_out: [&str; 2]) -> BTreeMap<&'a String, &'a Value> {
    map.as_object().into_iter().flatten().filter(|(key, _)| !left_out.contains(&key.as_str())).collect()
}
