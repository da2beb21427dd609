//! A kind in one version, as an index key.

use flotilla_object::split_api_version;

/// An `apiVersion` and a kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub api_version: String,
    pub kind: String,
}

impl Kind {
    pub fn new(api_version: &str, kind: &str) -> Self {
        Self { api_version: api_version.into(), kind: kind.into() }
    }

    /// What a Work that asks for a Service's endpoints counts as holding, so that it has a lane.
    pub fn survey() -> Self {
        Self::new("", "Survey")
    }

    pub fn group(&self) -> &str {
        split_api_version(&self.api_version).0
    }
}
