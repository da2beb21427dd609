//! What an installation consists of, wherever it runs: its programs ([`components`]), their certificates ([`pki`]),
//! the key for Secrets at rest ([`encryption`]), an etcd that somebody else runs ([`external_etcd`]) and its [`backup`].
//!
//! `flotilla-local` makes processes of these, and `flotilla-hosted` pods. They and `flotilla-membership` tell the user
//! how it goes through [`progress`] and [`findings`].

pub mod addons;
pub mod backup;
pub mod components;
pub mod encryption;
pub mod external_etcd;
pub mod files;
pub mod findings;
pub mod pki;
pub mod progress;
