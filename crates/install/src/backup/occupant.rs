//! What a store holds before a restore, and whether that may be replaced.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use flotilla_api::resources::CLUSTER;
use flotilla_runtime::clock;

use super::archive;
use super::header::{Header, identity};
use super::store::{LOADING, Store};
use crate::encryption;
use crate::progress::{Progress, Step};

/// An API server renews its own lease every ten seconds.
const QUIET: Duration = Duration::from_secs(12);
/// Every API server makes both of these, so together they show where one keeps its keys.
const LANDMARKS: [&str; 2] = ["/namespaces/kube-system", "/ranges/servicenodeports"];

/// The user's say in a restore.
pub struct Consent<'a> {
    /// Fails unless the user agrees to what the text describes.
    pub ask: &'a dyn Fn(&str) -> Result<()>,
    /// Where the data that is replaced is backed up first; `None` gives it up.
    pub save_to: Option<&'a Path>,
}

#[derive(Debug, Default)]
pub struct Occupant {
    has_definitions: bool,
    has_nodes: bool,
    is_half_loaded: bool,
    clusters: usize,
    /// The name of a key that it is encrypted with.
    encryption_key: Option<String>,
    /// For each landmark, the directories that it was seen in.
    landmarks: [BTreeSet<String>; 2],
    /// The revision of the latest change.
    latest: i64,
}

impl Store {
    pub async fn occupant(&self) -> Result<Occupant> {
        let mut occupant = Occupant::default();
        self.scan("", async |pair| {
            occupant.see(&String::from_utf8_lossy(&pair.key), &pair.value);
            occupant.latest = occupant.latest.max(pair.changed);
            Ok(())
        })
        .await?;
        Ok(occupant)
    }

    /// Sees that an external etcd, which no server of the new installation uses yet, may be loaded with `backup`.
    pub async fn take_over(&self, backup: &Header, consent: &Consent<'_>, progress: &dyn Progress) -> Result<()> {
        let before = self.occupant().await?;
        let is_used = before.judge(backup, None)?;
        if before.latest > 0 && !before.is_half_loaded {
            let step = Step::begin(progress, "other users of the external etcd's prefix");
            tokio::time::sleep(QUIET).await;
            let is_quiet = self.occupant().await?.latest <= before.latest;
            ensure!(
                is_quiet,
                "an API server is still writing under this prefix in etcd; stop that control plane first"
            );
            step.done("none");
        }
        if is_used {
            consent.to_replace("the external etcd", backup)?;
            // It has been judged to be the same control plane, so the backup's keys are its keys.
            consent.save(&Header { taken: clock::now(), ..backup.clone() }, self, progress).await?;
        }
        self.check_writable().await
    }
}

impl Occupant {
    pub(super) fn see(&mut self, key: &str, value: &[u8]) {
        self.has_definitions |= key.starts_with("apiextensions.k8s.io/");
        self.has_nodes |= key.starts_with("minions/");
        self.is_half_loaded |= key.starts_with(LOADING);
        self.clusters += usize::from(key.starts_with(&format!("{}/{}/", CLUSTER.group, CLUSTER.plural)));
        self.encryption_key = self.encryption_key.take().or_else(|| encryption::key_of(value));
        for (landmark, directories) in LANDMARKS.iter().zip(&mut self.landmarks) {
            directories.extend(key.strip_suffix(landmark).map(String::from));
        }
    }

    /// Whether there is anything to lose by restoring `backup`. Fails if that is not the backup's to replace.
    ///
    /// `installed` is the [`identity`] of the control plane that is installed on this store, if one is.
    pub fn judge(&self, backup: &Header, installed: Option<&str>) -> Result<bool> {
        if let Some(nested) = self.landmarks[0].intersection(&self.landmarks[1]).next() {
            bail!("another API server keeps its objects in {nested}/ under this prefix in etcd, and would lose them");
        }
        if self.is_half_loaded {
            return Ok(false);
        }
        let key = backup.encryption_key()?.map(|key| key.name());
        let is_foreign = match installed {
            Some(installed) => self.clusters > 0 && identity(&backup.keys).as_deref() != Some(installed),
            None if self.encryption_key.is_some() => self.encryption_key != key,
            None => self.has_nodes,
        };
        ensure!(
            !is_foreign,
            "the backup is of another control plane than the one whose data is there (it is of {}); check the file \
             and the target, or else delete that data first",
            backup.origin
        );
        Ok(self.has_definitions)
    }
}

impl Consent<'_> {
    /// Asks whether the data of the control plane in `place` may go.
    pub fn to_replace(&self, place: &str, backup: &Header) -> Result<()> {
        let fate = match self.save_to {
            Some(file) => format!("What it holds now is first saved to {}.", file.display()),
            None => "What it holds now is lost.".into(),
        };
        let taken = backup.taken;
        (self.ask)(&format!("This takes the control plane in {place} back to {taken}. {fate}"))
    }

    /// Backs up what is about to be replaced, unless the user gives it up.
    pub async fn save(&self, present: &Header, store: &Store, progress: &dyn Progress) -> Result<()> {
        if let Some(file) = self.save_to {
            let step = Step::begin(progress, "what is replaced");
            archive::write(file, present, store, None).await.map_err(|error| Self::unsaved(&error))?;
            step.done(format!("saved to {}", file.display()));
        }
        Ok(())
    }

    pub fn unsaved(cause: &anyhow::Error) -> anyhow::Error {
        anyhow!("cannot save the data that would be replaced: {cause:#}\nNothing was changed. --no-save gives it up.")
    }
}
