//! The resourceVersions and continue tokens of several members, packed into one.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use flotilla_api::keys::annotation::CACHED_FROM;
use flotilla_object::ObjectExt;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

/// Each member's own resourceVersion.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position(pub BTreeMap<String, String>);

/// Where a paged list goes on: in which member, and at which of that member's own tokens.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    pub position: Position,
    pub cluster: String,
    pub token: String,
}

impl Position {
    pub fn of(cluster: &str, version: &str) -> Self {
        Self([(cluster.into(), version.into())].into())
    }

    pub fn read(text: &str) -> Option<Self> {
        unpack(text)
    }

    pub fn text(&self) -> String {
        pack(self)
    }

    /// Says on an object where it is from, and gives it this position as its resourceVersion.
    pub fn mark(&self, object: &mut Value, cluster: &str) {
        object.set_annotation(CACHED_FROM, cluster);
        object.set_at(&["metadata", "resourceVersion"], self.text());
    }
}

impl Cursor {
    pub fn read(text: &str) -> Option<Self> {
        unpack(text)
    }

    pub fn text(&self) -> String {
        pack(self)
    }
}

/// The member's own version, if `text` is a position. One without that member gives a version that conflicts.
pub(super) fn own_version(text: &str, cluster: &str) -> Option<String> {
    Position::read(text).map(|mut position| position.0.remove(cluster).unwrap_or_else(|| "1".into()))
}

/// Undoes [`Position::mark`] in an object, a patch or delete options that go to `cluster`. Says whether it had to.
pub fn unmark(body: &mut Value, cluster: &str) -> bool {
    let restore = |version: Option<&mut Value>| {
        let own = version.as_ref().and_then(|version| own_version(version.as_str()?, cluster));
        version.zip(own).map(|(version, own)| *version = own.into()).is_some()
    };
    let mut changed = body.remove_at(&["metadata", "annotations", CACHED_FROM]).is_some();
    for holder in ["metadata", "preconditions"] {
        changed |= restore(body.at_mut(&[holder, "resourceVersion"]));
    }
    for operation in body.as_array_mut().into_iter().flatten() {
        changed |= operation.str_at(&["path"]) == "/metadata/resourceVersion" && restore(operation.get_mut("value"));
    }
    changed
}

fn pack(value: &impl Serialize) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(json!(value).to_string())
}

fn unpack<T: DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(text).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_read_through_the_union_can_be_written_back() {
        let stored = json!({"metadata": {"resourceVersion": "7", "annotations": {"a": "b"}}});
        let (mut object, position) = (stored.clone(), Position::of("east", "7"));
        assert!(!unmark(&mut object, "east"));
        position.mark(&mut object, "east");
        let mut elsewhere = object.clone();
        assert!(unmark(&mut object, "east") && unmark(&mut elsewhere, "west"));
        assert_eq!((object, elsewhere.resource_version()), (stored, "1"));

        let mut patch = json!([{"op": "test", "path": "/metadata/resourceVersion", "value": position.text()}]);
        assert!(unmark(&mut patch, "east") && patch[0]["value"] == "7");
        assert_eq!((Position::read("1234"), Cursor::read(&position.text())), (None, None));
    }
}
