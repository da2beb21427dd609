//! How a policy's history, salt and revisions are stored: each in an object of its own in `karmada-system`.
//!
//! The salt and the revisions of Secrets are Secrets, and the rest are ConfigMaps. Each has one entry, of gzipped JSON,
//! whose key is the format's version and the record's part.

use std::io::Read;

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use flotilla_api::{
    keys::{annotation, label, namespace},
    names::Identity,
    rollout::RolloutPolicy,
};
use flotilla_object::{ObjectExt, digest};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{History, Revision};
use crate::claim::content;

/// The parts beside the revisions, which go by their ids.
pub const HISTORY: &str = "history";
pub const SALT: &str = "salt";

const FORMAT: &str = "v1.";
/// The subject of the records that are about no one object.
const POLICY: &str = "policy";
/// What the API server takes in a ConfigMap or a Secret.
const MOST_BYTES: usize = 1 << 20;
const MOST_UNPACKED_BYTES: u64 = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error("{what} takes {bytes} bytes when compressed, and at most {MOST_BYTES} can be stored; {remedy}")]
    TooLarge { what: String, bytes: usize, remedy: &'static str },
    /// The cause is left out, since it could quote a Secret.
    #[error("it is not a rollout's record that this version can read")]
    Unreadable,
}

pub struct Record {
    pub policy_uid: String,
    /// The policy's namespace and name.
    pub policy: (String, String),
    pub part: String,
    packed: Vec<u8>,
}

impl Record {
    pub fn read(object: &Value) -> Result<Self, RecordError> {
        let read = || {
            let (key, text) = object.strings_at(&[data_field(object.kind())]).next()?;
            let (namespace, name) = object.annotation(annotation::ROLLOUT_POLICY)?.split_once('/')?;
            Some(Self {
                policy_uid: object.label(label::ROLLOUT)?.into(),
                policy: (namespace.into(), name.into()),
                part: key.strip_prefix(FORMAT)?.into(),
                packed: BASE64_STANDARD.decode(text).ok()?,
            })
        };
        read().ok_or(RecordError::Unreadable)
    }

    pub fn unpack<T: DeserializeOwned>(&self) -> Result<T, RecordError> {
        let mut json = Vec::new();
        let unpacked = GzDecoder::new(&*self.packed).take(MOST_UNPACKED_BYTES).read_to_end(&mut json);
        unpacked.ok().and_then(|_| serde_json::from_slice(&json).ok()).ok_or(RecordError::Unreadable)
    }
}

pub fn name(policy_uid: &str, part: &str) -> String {
    format!("rollout-{}", digest(&(policy_uid, part)))
}

/// The label selector for all that a pass over one object could read.
pub fn selector_for(object: &Identity) -> String {
    format!("{} in ({POLICY},{})", label::ROLLOUT_SUBJECT, subject(object))
}

pub fn of_history(policy: &RolloutPolicy, history: &History) -> Result<Value, RecordError> {
    let remedy = "lower historyLimit, or cover fewer objects";
    let too_large = |bytes| RecordError::TooLarge { what: "the history".into(), bytes, remedy };
    pack(policy, "ConfigMap", POLICY, HISTORY, history).map_err(too_large)
}

pub fn of_salt(policy: &RolloutPolicy, salt: &str) -> Result<Value, RecordError> {
    pack(policy, "Secret", POLICY, SALT, salt).map_err(|_| RecordError::Unreadable)
}

pub fn of_revision(policy: &RolloutPolicy, id: &str, revision: &Revision) -> Result<Value, RecordError> {
    let object = Identity::of(&revision.template);
    let kind = if content::is_secret_kind(&object) { "Secret" } else { "ConfigMap" };
    let remedy = "split the object, or shrink it or its overrides";
    let too_large = |bytes| RecordError::TooLarge { what: object.to_string(), bytes, remedy };
    pack(policy, kind, &subject(&object), id, revision).map_err(too_large)
}

/// The error is the size of one that is too large.
fn pack(
    policy: &RolloutPolicy,
    kind: &str,
    subject: &str,
    part: &str,
    content: &(impl Serialize + ?Sized),
) -> Result<Value, usize> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    // Writing to memory cannot fail, and every map here has text for keys.
    let _ = serde_json::to_writer(std::io::BufWriter::new(&mut packer), content);
    let (packed, meta) = (packer.finish().unwrap_or_default(), &policy.metadata);
    if packed.len() > MOST_BYTES {
        return Err(packed.len());
    }
    Ok(json!({
        "apiVersion": "v1",
        "kind": kind,
        "metadata": {
            "namespace": namespace::SYSTEM,
            "name": name(&meta.uid, part),
            "labels": {label::ROLLOUT: meta.uid, label::ROLLOUT_SUBJECT: subject},
            "annotations": {annotation::ROLLOUT_POLICY: format!("{}/{}", meta.namespace, meta.name)},
        },
        "immutable": part != HISTORY,
        data_field(kind): {format!("{FORMAT}{part}"): BASE64_STANDARD.encode(packed)},
    }))
}

fn subject(object: &Identity) -> String {
    digest(&object.to_string())
}

fn data_field(kind: &str) -> &'static str {
    if kind == "Secret" { "data" } else { "binaryData" }
}
