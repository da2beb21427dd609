//! Encrypting a control plane's Secrets and Works in etcd: the key, and the API server's configuration for it.
//!
//! The key is made once and lies beside the authorities. Nothing here ever replaces one, since what it has encrypted
//! would be lost.

mod rewrite;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flotilla_api::resources::WORK;
use flotilla_object::digest;
use flotilla_runtime::builtin::SECRET;
use ring::rand::{SecureRandom, SystemRandom};
use serde_json::json;

pub use self::rewrite::{RECEIPT, rewrite};

/// Among the control plane's files, the one that holds the key.
pub const KEY_FILE: &str = "encryption.key";
/// The API server's flag that names a configuration.
pub const FLAG: &str = "encryption-provider-config";

/// Stands in the [`KEY_FILE`] while a restore replaces the data. No installer starts an API server without its key, so
/// half a store is never served.
pub const WITHHELD: &str = "withheld until `flotilla restore` has finished\n";

/// Why a control plane whose restore was cut short is neither started nor backed up.
pub const UNFINISHED: &str = "a restore has not finished; let it end, or run `flotilla restore` again";

const KEY_BYTES: usize = 32;
const NAME_START: &str = "flotilla-";

/// In base64. Not `Debug`, so that it reaches no log.
#[derive(Clone, PartialEq)]
pub struct Key(String);

/// What an API server does with the key. Either way it reads both forms, so that an older backup can be restored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// It writes in the clear, for the sake of replicas that do not have the key yet.
    Decrypt,
    Encrypt,
}

impl Mode {
    pub const ALL: [Self; 2] = [Self::Decrypt, Self::Encrypt];

    /// The file that holds [`Key::configuration`].
    pub fn file(self) -> &'static str {
        match self {
            Self::Decrypt => "decrypt.json",
            Self::Encrypt => "encrypt.json",
        }
    }
}

impl Key {
    pub fn generate() -> Result<Self> {
        let mut bytes = [0; KEY_BYTES];
        SystemRandom::new().fill(&mut bytes).ok().context("cannot generate an encryption key")?;
        Ok(Self(STANDARD.encode(bytes)))
    }

    /// Reads a [`KEY_FILE`].
    pub fn parse(text: &str) -> Result<Self> {
        ensure!(text != WITHHELD, UNFINISHED);
        let bytes = STANDARD.decode(text.trim()).ok().filter(|bytes| bytes.len() == KEY_BYTES);
        let damaged = || format!("it is not {KEY_BYTES} bytes in base64; restore it from a backup");
        Ok(Self(STANDARD.encode(bytes.with_context(damaged)?)))
    }

    /// The contents of its [`KEY_FILE`].
    pub fn text(&self) -> String {
        format!("{}\n", self.0)
    }

    /// Tells keys apart, and is no secret. Every value that the key has encrypted carries it, so it must never change.
    pub fn name(&self) -> String {
        format!("{NAME_START}{}", digest(&self.0))
    }

    pub fn configuration(&self, mode: Mode) -> String {
        // Of the providers that need no other service, only this one authenticates and has no limit on a key's writes.
        let keyed = json!({"secretbox": {"keys": [{"name": self.name(), "secret": self.0}]}});
        let clear = json!({"identity": {}});
        // The first one writes.
        let providers = match mode {
            Mode::Decrypt => [clear, keyed],
            Mode::Encrypt => [keyed, clear],
        };
        let resources = [SECRET.plural.to_string(), format!("{}.{}", WORK.plural, WORK.group)];
        let configuration = json!({
            "apiVersion": "apiserver.config.k8s.io/v1",
            "kind": "EncryptionConfiguration",
            "resources": [{"resources": resources, "providers": providers}],
        });
        format!("{configuration:#}\n")
    }
}

/// The name of the key of ours that has encrypted a value in etcd, if one has.
pub fn key_of(stored: &[u8]) -> Option<String> {
    let name = stored.strip_prefix(b"k8s:enc:secretbox:v1:")?.split(|byte| *byte == b':').next()?;
    let name = str::from_utf8(name).ok()?;
    name.strip_prefix(NAME_START)?.bytes().all(|byte| byte.is_ascii_hexdigit()).then(|| name.into())
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    const TEXT: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";

    #[test]
    fn a_key_keeps_its_name_however_its_file_ends() {
        for text in [TEXT.to_owned(), format!("{TEXT}\r\n")] {
            assert_eq!(Key::parse(&text).unwrap().name(), "flotilla-c13217bb5694185919fa9b0b");
        }
        let new = Key::generate().unwrap();
        assert!(Key::parse(&new.text()).unwrap() == new && Key::generate().unwrap() != new);
    }

    #[test]
    fn a_damaged_key_is_refused_and_not_quoted() {
        for text in ["", "AAECAwQF", &TEXT[1..]] {
            let error = format!("{:#}", Key::parse(text).err().unwrap());
            assert!(error.contains("restore it") && !error.contains("ECAw"), "{error}");
        }
    }

    #[test]
    fn both_modes_read_everything_and_one_encrypts() {
        for (mode, keyed, clear) in [(Mode::Encrypt, 0, 1), (Mode::Decrypt, 1, 0)] {
            let parsed: Value = serde_json::from_str(&Key::parse(TEXT).unwrap().configuration(mode)).unwrap();
            let entry = &parsed["resources"][0];
            assert_eq!(entry["resources"], json!(["secrets", "works.work.karmada.io"]));
            assert_eq!(entry["providers"][keyed]["secretbox"]["keys"][0]["secret"], TEXT);
            assert_eq!(entry["providers"][clear], json!({"identity": {}}));
        }
    }

    #[test]
    fn a_stored_value_names_its_key() {
        for (stored, expected) in [
            (&b"k8s:enc:secretbox:v1:flotilla-0a:\xff:"[..], Some("flotilla-0a")),
            (b"k8s:enc:secretbox:v1:theirs:x", None),
            (b"k8s:enc:aescbc:v1:flotilla-0a:x", None),
            (b"k8s\0plain", None),
        ] {
            assert_eq!(key_of(stored).as_deref(), expected);
        }
    }
}
