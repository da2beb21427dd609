//! When the API server's pods may start to encrypt, and when a key may be made. Pure.
//!
//! A replica without the key cannot read what another has encrypted. So an installation that runs without one is
//! rolled twice: first every replica learns to decrypt, and only then does any encrypt. How far that has come is read
//! from the pods themselves.

use flotilla_install::components::{flag, flag_name};
use flotilla_install::encryption::{FLAG, KEY_FILE, Mode};
use flotilla_object::ObjectExt;
use serde_json::Value;

use super::vault::Vault;
use super::{Installation, Stored, names, pod};

/// The API server as the host has it.
pub(super) struct Servers<'a> {
    pub deployment: Option<&'a Value>,
    pub is_rolled_out: bool,
    /// Those on their way out too, since they answer until they are gone.
    pub pods: Vec<&'a Value>,
}

impl Installation {
    /// Whether the user configures encryption, which is then wholly theirs.
    pub(super) fn has_own_encryption(&self) -> bool {
        self.api_server.extra_args.iter().any(|arg| flag_name(arg) == FLAG)
    }
}

pub(super) fn argument(mode: Mode) -> String {
    flag(FLAG, pod::keys().file(mode.file()))
}

impl Servers<'_> {
    /// What the pods are to do next.
    pub fn mode(&self) -> Mode {
        let modes = self.modes();
        let all_decrypt = !modes.contains(&None) && (self.deployment.is_none() || self.is_rolled_out);
        // There is no way back, since what was written in the clear again would stay so.
        if all_decrypt || modes.contains(&Some(Mode::Encrypt)) { Mode::Encrypt } else { Mode::Decrypt }
    }

    pub fn all_encrypt(&self) -> bool {
        self.modes().iter().all(|mode| *mode == Some(Mode::Encrypt))
    }

    /// Of the Deployment's template, and of each pod that may still run.
    fn modes(&self) -> Vec<Option<Mode>> {
        let is_over = |pod: &&Value| matches!(pod.str_at(&["status", "phase"]), "Failed" | "Succeeded");
        let template = self.deployment.map(|deployment| &deployment["spec"]["template"]);
        self.pods.iter().copied().filter(|pod| !is_over(pod)).chain(template).map(mode_of).collect()
    }
}

fn mode_of(pod: &Value) -> Option<Mode> {
    let command = || pod.list_at(&["spec", "containers"]).iter().flat_map(|container| container.list_at(&["command"]));
    Mode::ALL.into_iter().find(|mode| command().any(|arg| *arg == argument(*mode)))
}

/// Why the installation cannot go on with the key that the vault has, or with a new one if it has none.
pub(super) fn refusal(wanted: &Installation, record: &Stored, vault: &Vault, servers: &Servers) -> Option<String> {
    let place = format!("plane.{KEY_FILE} in the Secret {}", names::vault(&wanted.name));
    let needed = record.settled.encryption_key.as_ref().filter(|_| record.started);
    match (vault.encryption_key(), needed) {
        (Err(error), _) => Some(format!("cannot use the encryption key {place}: {error:#}")),
        _ if wanted.has_own_encryption() => None,
        (Ok(None), _) if needed.is_some() || servers.modes().contains(&Some(Mode::Encrypt)) => Some(format!(
            "the encryption key {place} is gone, and the Secrets and Works in etcd cannot be read without it; restore \
             it from a backup, or give the data up by purging the installation"
        )),
        // While the installation is removed, a restore may bring other data together with its key.
        (Ok(Some(key)), Some(needed)) if key.name() != *needed && !record.removed => Some(format!(
            "{place} is not the key {needed}, with which the Secrets and Works in etcd are encrypted; restore that one"
        )),
        _ => None,
    }
}

/// What the user must see to when the configuration changes hands, since we cannot read theirs.
pub(super) fn advice(stored: &Stored, wanted: &Installation) -> Option<String> {
    let otherwise = "or the new API server will not get ready";
    match (stored.installation.has_own_encryption(), wanted.has_own_encryption()) {
        (false, true) => stored.settled.encryption_key.as_ref().map(|name| {
            format!(
                "Secrets and Works are encrypted already; your --{FLAG} must list the secretbox key {name}, which is \
                 plane.{KEY_FILE} in the Secret {}, {otherwise}",
                names::vault(&wanted.name)
            )
        }),
        (true, false) => Some(format!("nothing may still be encrypted with a key of your own --{FLAG}, {otherwise}")),
        _ => None,
    }
}

#[cfg(test)]
mod tests;
