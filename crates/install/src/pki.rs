//! Keys and certificates: which ones a cluster needs, and how a stored set is brought up to date.
//!
//! A set is a map from file name to PEM text, so that it fits a directory and a Secret alike.

mod certificate;
mod draft;
mod expiry;
pub mod given;
mod issue;
pub mod key;
pub mod kubeconfig;
mod own;
pub mod sets;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use time::OffsetDateTime;

pub use self::expiry::{Expiry, expiries};
pub use self::own::OwnAuthority;

/// How long a leaf lasts, unless its set says otherwise.
pub const DEFAULT_VALIDITY: Duration = Duration::from_secs(365 * 24 * 3600);
/// [`refresh`] refuses a shorter validity.
pub const SHORTEST_VALIDITY: Duration = Duration::from_secs(60);

/// PEM texts by file name: `NAME.crt`, `NAME.key`, `NAME.pub` and `NAME.chain`.
pub type Bundle = BTreeMap<String, String>;

/// Everything that one bundle must hold.
#[derive(Clone, Debug)]
pub struct Set {
    pub authorities: Vec<Authority>,
    /// Bare key pairs, which sign tokens.
    pub signing_keys: Vec<&'static str>,
    /// How long a leaf lasts, if its authority lasts as long. It is renewed when a third of that is left.
    pub validity: Duration,
    /// Takes the place of the authority [`sets::CA`]. Once it is stored, it need not be given again.
    pub own: Option<OwnAuthority>,
}

impl Default for Set {
    fn default() -> Self {
        Self { authorities: Vec::new(), signing_keys: Vec::new(), validity: DEFAULT_VALIDITY, own: None }
    }
}

impl Set {
    pub fn valid_for(self, validity: Duration) -> Self {
        Self { validity, ..self }
    }

    pub fn signed_by(self, own: Option<OwnAuthority>) -> Self {
        Self { own, ..self }
    }
}

/// A certificate authority and what it signs.
#[derive(Clone, Debug)]
pub struct Authority {
    pub name: &'static str,
    pub common_name: String,
    pub leaves: Vec<Leaf>,
}

/// A certificate for a server, a client or both.
#[derive(Clone, Debug)]
pub struct Leaf {
    pub name: &'static str,
    /// To an API server, the user's name.
    pub common_name: &'static str,
    /// To an API server, the user's group.
    pub organization: Option<&'static str>,
    /// The names and addresses that it may serve; none for a mere client.
    pub hosts: Vec<String>,
    pub client: bool,
}

/// The file that holds the certificate `name`.
pub fn certificate_file(name: &str) -> String {
    format!("{name}.crt")
}

/// The file that holds the private key of `name`.
pub fn key_file(name: &str) -> String {
    format!("{name}.key")
}

/// The file that holds the public half of the signing key `name`.
pub fn public_key_file(name: &str) -> String {
    format!("{name}.pub")
}

/// The file that holds the certificates above the authority `name`, if that is an intermediate one.
///
/// They are kept apart so that a server takes no client that the rest of the user's hierarchy has signed.
pub fn chain_file(name: &str) -> String {
    format!("{name}.chain")
}

/// The files to write, in order, so that `stored` satisfies `set` at `now`; none if it already does.
///
/// No usable key is ever replaced, so that whatever trusted a certificate also trusts its renewal, and a
/// run that is cut short after any file leaves a bundle that the next run completes.
pub fn refresh(set: &Set, stored: &Bundle, now: OffsetDateTime) -> Result<Vec<(String, String)>> {
    draft::changes(set, stored, now, false)
}

/// As [`refresh`], but every leaf is issued anew, however young it is.
pub fn renew(set: &Set, stored: &Bundle, now: OffsetDateTime) -> Result<Vec<(String, String)>> {
    draft::changes(set, stored, now, true)
}

#[cfg(test)]
mod tests;
