//! What a backup holds besides etcd's keys.

use anyhow::{Context, Result, ensure};
use flotilla_object::{Time, digest};
use flotilla_runtime::clock;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::encryption::{KEY_FILE, Key, UNFINISHED, WITHHELD};
use crate::pki::sets::{CA, SERVICE_ACCOUNT};
use crate::pki::{Bundle, certificate_file, key_file, public_key_file};

const PLANE: &str = "plane";

/// Not `Debug`, since it holds keys.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    pub kind: Kind,
    pub taken: Time,
    /// Of the Flotilla that wrote it.
    pub version: String,
    /// Where the control plane ran, in words.
    pub origin: String,
    /// Whether the user configures encryption, with keys that are not here.
    pub own_encryption: bool,
    /// The installer's own record.
    pub settings: Value,
    /// Files under names such as `plane/ca.crt`.
    pub keys: Bundle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Local,
    Hosted,
}

/// Tells control planes apart. It goes by the key for tokens, which no two share and nothing replaces.
pub fn identity(keys: &Bundle) -> Option<String> {
    keys.get(&format!("{PLANE}/{}", public_key_file(SERVICE_ACCOUNT))).map(|key| format!("{:.8}", digest(key)))
}

impl Header {
    pub fn new(kind: Kind, origin: String, settings: Value, keys: Bundle) -> Self {
        let version = env!("CARGO_PKG_VERSION").into();
        Self { kind, taken: clock::now(), version, origin, own_encryption: false, settings, keys }
    }

    /// Whether a file's name is fit for `keys`. They become paths, so none may lead out of its folder.
    pub fn is_key_name(name: &str) -> bool {
        let is_plain = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        name.split_once('/').is_some_and(|(folder, file)| is_plain(folder) && is_plain(file))
    }

    /// `None` if the control plane had none.
    pub fn encryption_key(&self) -> Result<Option<Key>> {
        let text = self.keys.get(&format!("{PLANE}/{KEY_FILE}"));
        ensure!(text.is_none_or(|text| text != WITHHELD), UNFINISHED);
        text.map(|text| Key::parse(text).context("cannot use the encryption key")).transpose()
    }

    /// With the encryption key of `backup`, if a restore that was cut short has withheld its own.
    pub fn completed_by(mut self, backup: &Self) -> Self {
        let name = format!("{PLANE}/{KEY_FILE}");
        if self.keys.get(&name).is_some_and(|text| text == WITHHELD) {
            self.keys.remove(&name);
            self.keys.extend(backup.keys.get(&name).map(|key| (name, key.clone())));
        }
        self
    }

    /// Whether a control plane can be made of it.
    pub fn check(&self) -> Result<()> {
        self.encryption_key()?;
        if let Some(name) = self.keys.keys().find(|name| !Self::is_key_name(name)) {
            anyhow::bail!("{name:?} is no name for a key");
        }
        for file in [certificate_file(CA), key_file(CA), key_file(SERVICE_ACCOUNT), public_key_file(SERVICE_ACCOUNT)] {
            ensure!(self.keys.contains_key(&format!("{PLANE}/{file}")), "the control plane's {file} is missing");
        }
        Ok(())
    }
}
