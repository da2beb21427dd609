//! An object that a process registers for itself, and that an older version never overwrites.

use std::cmp::Ordering;
use std::fmt;

use anyhow::{Context, Result};
use flotilla_object::{ApiResource, ObjectExt, digest};
use semver::Version;
use serde::Serialize;
use serde_json::Value;
use tracing::{info, warn};

use crate::{Client, Deletion, Selection};

/// The annotation that holds the version of the writer.
const VERSION: &str = "flotilla.io/version";
/// The label by which the registered objects are watched.
const MARK: (&str, &str) = ("flotilla.io/registered", "true");
/// Shows what the comparison of fields cannot: that a field has been dropped, or that another replica wrote.
const DIGEST: &str = "flotilla.io/registration-digest";

pub struct Entry {
    pub resource: &'static ApiResource,
    pub object: Value,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Current,
    /// Missing, edited, or from an older version.
    Stale,
    /// From a replica of this version with other settings.
    Peers,
    Newer,
}

impl Entry {
    pub fn new(resource: &'static ApiResource, mut object: Value, version: &str) -> Self {
        object.set_label(MARK.0, MARK.1);
        object.set_annotation(VERSION, version);
        object.set_annotation(DIGEST, &digest(&object));
        Self { resource, object }
    }

    /// As [`Self::new`], from one of k8s-openapi's types. Its `apiVersion` and `kind` are left to `resource`, and so
    /// do not count towards the digest.
    pub fn typed(
        resource: &'static ApiResource,
        object: &(impl k8s_openapi::Resource + Serialize),
        version: &str,
    ) -> Self {
        let mut object = serde_json::json!(object);
        object.remove_at(&["apiVersion"]);
        object.remove_at(&["kind"]);
        Self::new(resource, object, version)
    }

    /// Every registered object of a kind, for a watch that learns of edits.
    pub fn selection() -> Selection {
        Selection::labels(format!("{}={}", MARK.0, MARK.1)).metadata_only()
    }

    /// Whether some version of this program registered the object.
    pub fn made(object: &Value) -> bool {
        object.label(MARK.0) == Some(MARK.1)
    }

    /// Deletes the object, unless it is somebody else's or a newer version's.
    pub async fn withdraw(&self, client: &Client) -> Result<()> {
        let api = client.api(self.resource, self.object.namespace());
        let live: Option<Value> = api.get(self.object.name()).await.with_context(|| format!("cannot read {self}"))?;
        if let Some(live) = live.filter(|live| Self::made(live) && self.standing(live) != Standing::Newer) {
            api.delete(live.name(), Deletion::of(live.uid())).await.with_context(|| format!("cannot delete {self}"))?;
            info!("withdrew {self}");
        }
        Ok(())
    }

    /// Writes the entry if it must be, and gives the object as it then is. `claim` replaces a peer's too.
    pub async fn keep(&self, client: &Client, claim: bool) -> Result<(Standing, Value)> {
        let api = client.api(self.resource, self.object.namespace());
        let live: Value =
            api.get(self.object.name()).await.with_context(|| format!("cannot read {self}"))?.unwrap_or_default();
        match self.standing(&live) {
            Standing::Stale => {}
            Standing::Peers if claim => {}
            standing => {
                if standing == Standing::Newer && claim {
                    warn!(
                        "a newer Flotilla registered {self}, so it is left alone; to go back, remove its annotation {VERSION}"
                    );
                }
                return Ok((standing, live));
            }
        }
        let mut object = self.object.clone();
        if !live.is_null() {
            // A newer replica may have written since the read.
            object.set_at(&["metadata", "resourceVersion"], live.resource_version());
        }
        let applied: Value = api.apply(&object).await.with_context(|| format!("cannot apply {self}"))?;
        if applied.resource_version() != live.resource_version() {
            info!("registered {self}");
        }
        Ok((Standing::Current, applied))
    }

    /// `live` is null if there is no such object.
    fn standing(&self, live: &Value) -> Standing {
        let version = |object: &Value| object.annotation(VERSION).and_then(|text| Version::parse(text).ok());
        match version(live).cmp(&version(&self.object)) {
            Ordering::Greater => Standing::Newer,
            Ordering::Less => Standing::Stale,
            Ordering::Equal if covers(live, &self.object) => Standing::Current,
            Ordering::Equal => match live.annotation(DIGEST) {
                Some(theirs) if Some(theirs) != self.object.annotation(DIGEST) => Standing::Peers,
                _ => Standing::Stale,
            },
        }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.resource.kind, self.object.name())
    }
}

/// Whether the API server serves the kind of this CRD.
pub fn is_established(crd: &Value) -> bool {
    let established = |condition: &Value| condition["type"] == "Established" && condition["status"] == "True";
    crd.list_at(&["status", "conditions"]).iter().any(established)
}

/// Whether `live` has all that is wanted. It also has the server's defaults.
fn covers(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Object(live), Value::Object(wanted)) => {
            // The server leaves out a field that is false.
            wanted.iter().all(|(key, wanted)| live.get(key).map_or(*wanted == false, |live| covers(live, wanted)))
        }
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(live, wanted)| covers(live, wanted))
        }
        _ => live == wanted,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::builtin::MUTATING_WEBHOOK_CONFIGURATION;

    fn entry(version: &str, url: &str) -> Entry {
        Entry::new(&MUTATING_WEBHOOK_CONFIGURATION, json!({"webhooks": [{"url": url}]}), version)
    }

    #[test]
    fn standings() {
        let ours = entry("0.9.0", "a");
        let with = |field: &str| {
            let mut live = ours.object.clone();
            live["webhooks"][0][field] = "set".into();
            live
        };
        let cases = [
            (Value::Null, Standing::Stale),
            (with("matchPolicy"), Standing::Current),
            (with("url"), Standing::Stale),
            (entry("0.9.0", "b").object, Standing::Peers),
            (entry("0.9.0-rc.1", "a").object, Standing::Stale),
            (entry("nonsense", "a").object, Standing::Stale),
            (entry("0.10.0", "b").object, Standing::Newer),
        ];
        for (live, expected) in cases {
            assert_eq!(ours.standing(&live), expected, "{live}");
        }
    }
}
