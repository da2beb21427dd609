//! What a local installation remembers from one run to the next.
//!
//! Every later release must read every earlier format. A new field takes a default; any other change takes
//! a new format number and a conversion in [`State::parse`].

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::external::External;

/// Each member takes about 300 MB of memory, and a slip of the finger should not take the machine.
pub const MAX_MEMBERS: u8 = 32;

/// 2 has the fields of 1. A release that knows only 1 would start the API server without its encryption key.
const FORMAT: u64 = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    format: u64,
    /// Whether `up` made the directory itself, and so may remove it.
    pub made_directory: bool,
    pub all_features: bool,
    pub bare_members: bool,
    pub members: u8,
    /// How many of the members have been joined before. One of those that has no Cluster was unjoined.
    pub joined: u8,
    /// The numbers of the members that are to pull.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pull: Vec<u8>,
    /// The programs that wrote the data, by name, so that a change of PATH does not change their version.
    pub programs: BTreeMap<String, PathBuf>,
    pub ports: BTreeMap<String, u16>,
    /// `None` if the control plane has an etcd of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_etcd: Option<External>,
    /// The name of the key that the control plane's data may be encrypted with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encryption_key: Option<String>,
    /// A restore has begun to bring the members back, so what their etcd holds is not to be kept.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub restoring_members: bool,
    /// Fields of a later release, kept for it.
    #[serde(flatten)]
    unknown: BTreeMap<String, Value>,
}

impl Default for State {
    fn default() -> Self {
        Self {
            format: FORMAT,
            made_directory: false,
            all_features: false,
            bare_members: false,
            members: 0,
            joined: 0,
            pull: Vec::new(),
            programs: BTreeMap::new(),
            ports: BTreeMap::new(),
            external_etcd: None,
            encryption_key: None,
            restoring_members: false,
            unknown: BTreeMap::new(),
        }
    }
}

impl State {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        const DAMAGED: &str = "it is damaged; correct it, or restore it from a backup";
        let document: Value =
            serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)).context(DAMAGED)?;
        let format = document["format"].as_u64().context("it has no format number").context(DAMAGED)?;
        ensure!(format <= FORMAT, "a later release wrote it, in format {format}; upgrade flotilla");
        let state: Self = serde_json::from_value(document).context(DAMAGED)?;
        ensure!(state.members <= MAX_MEMBERS, "it has {} members, and the limit is {MAX_MEMBERS}", state.members);
        ensure!(state.ports.values().all(|port| *port != 0), "it has a port 0; remove that line to get a free port");
        Ok(Self { format: FORMAT, ..state })
    }

    pub fn to_json(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As the first release writes it. This text must never change.
    const FORMAT_1: &str = r#"{"format": 1, "madeDirectory": true, "allFeatures": true, "bareMembers": false,
        "members": 2, "joined": 1, "programs": {"etcd": "/usr/bin/etcd"}, "ports": {"etcd": 20001}}"#;

    #[test]
    fn the_first_format_stays_readable() {
        let expected = State {
            made_directory: true,
            all_features: true,
            members: 2,
            joined: 1,
            programs: [("etcd".into(), "/usr/bin/etcd".into())].into(),
            ports: [("etcd".into(), 20001)].into(),
            ..State::default()
        };
        assert_eq!(State::parse(FORMAT_1.as_bytes()).unwrap(), expected);
    }

    #[test]
    fn fields_of_a_later_release_survive() {
        let state = State::parse(br#"{"format": 1, "later": [7]}"#).unwrap();
        assert_eq!(serde_json::from_str::<Value>(&state.to_json().unwrap()).unwrap()["later"][0], 7);
    }

    #[test]
    fn what_cannot_be_understood_is_refused() {
        for (text, reason) in [
            (r#"{"format": 3}"#, "upgrade flotilla"),
            ("{}", "no format number"),
            ("", "damaged"),
            (r#"{"format": 1, "members": 200}"#, "the limit is 32"),
            (r#"{"format": 1, "ports": {"etcd": 70000}}"#, "damaged"),
        ] {
            let error = format!("{:#}", State::parse(text.as_bytes()).unwrap_err());
            assert!(error.contains(reason), "{text}: {error}");
        }
    }
}
