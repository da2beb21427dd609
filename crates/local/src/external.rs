//! A local control plane that keeps its objects in somebody else's etcd.
//!
//! The credentials are copied into the directory, so that a restart does not depend on where the originals went.

use std::path::{Path, PathBuf};

use anyhow::Result;
use flotilla_install::components::{EtcdAccess, TlsFiles};
use flotilla_install::external_etcd::{Target, User, canonical_prefix};
use flotilla_install::files;
use flotilla_install::findings::Findings;
use flotilla_install::pki::{given, sets};
use flotilla_install::progress::Progress;
use serde::{Deserialize, Serialize};

use super::directory::Directory;
use super::encryption;
use super::state::State;

pub(super) const PART: &str = "external-etcd";

/// The flags. Whatever is `None` stays as it was, and an empty path withdraws a credential.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WantedEtcd {
    pub servers: Option<Vec<String>>,
    pub prefix: Option<String>,
    pub authority: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

/// What the state remembers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct External {
    pub servers: Vec<String>,
    pub prefix: String,
}

/// An etcd that has passed its checks, with the CA, certificate and key that it passed them with.
pub(super) struct Checked(External, [String; 3]);

impl External {
    pub(super) fn access(&self, dir: &Directory) -> EtcdAccess {
        let [authority, certificate, key] =
            copies(dir).map(|path| if Path::new(&path).exists() { path } else { String::new() });
        let tls = TlsFiles { authority, certificate, key };
        EtcdAccess { servers: self.servers.clone(), tls, prefix: self.prefix.clone() }
    }
}

impl WantedEtcd {
    /// Changes nothing. `None` if the installation runs its own etcd.
    pub(super) async fn check(
        &self,
        dir: &Directory,
        state: &State,
        progress: &dyn Progress,
    ) -> Result<Option<Checked>> {
        let (earlier, mut findings) = (state.external_etcd.as_ref(), Findings::default());
        let Some(servers) = self.servers.as_ref().or(earlier.map(|earlier| &earlier.servers)) else {
            if *self != Self::default() {
                findings.problem("the other --external-etcd flags need --external-etcd-servers");
            }
            return findings.conclude(progress).map(|()| None);
        };
        let prefix = self.prefix.as_deref().or(earlier.map(|earlier| earlier.prefix.as_str())).unwrap_or_default();
        let etcd = External { servers: servers.clone(), prefix: canonical_prefix(prefix) };
        findings.keep(etcd.check_continuity(dir, state));

        let texts =
            [&self.authority, &self.certificate, &self.key].into_iter().zip(copies(dir)).map(|(named, copy)| {
                findings.keep(match named {
                    Some(path) if path.as_os_str().is_empty() => Ok(String::new()),
                    Some(path) => given::read(path),
                    None => files::read(Path::new(&copy))
                        .map(|text| String::from_utf8_lossy(&text.unwrap_or_default()).into()),
                })
            });
        let texts: Vec<_> = texts.collect();
        let pems = <[String; 3]>::try_from(texts.into_iter().flatten().collect::<Vec<_>>()).ok();
        if let Some([authority, certificate, key]) = &pems {
            let target = Target { servers, prefix: &etcd.prefix, authority, certificate, key };
            let (examined, key) =
                tokio::join!(target.examine(User::Local, earlier.is_none()), target.encryption_key(User::Local));
            findings.merge(examined);
            findings.keep(key.map_or(Ok(()), |needed| encryption::check_external(dir, &needed)));
        }
        findings.conclude(progress)?;
        Ok(pems.map(|pems| Checked(etcd, pems)))
    }
}

impl External {
    /// A control plane that looked elsewhere for its objects would find none.
    fn check_continuity(&self, dir: &Directory, state: &State) -> Result<()> {
        let remedy = "use another --dir, or first run `flotilla down --purge`";
        match &state.external_etcd {
            Some(earlier) => anyhow::ensure!(
                earlier.prefix == self.prefix,
                "this control plane's objects are under {}, not {}; leave --external-etcd-key-prefix out, {remedy}",
                earlier.prefix,
                self.prefix
            ),
            None => anyhow::ensure!(
                !Path::new(&dir.data("etcd")).exists(),
                "this control plane's objects are in its own etcd, and are not moved to an external one; {remedy}"
            ),
        }
        Ok(())
    }
}

impl Checked {
    /// The caller holds the lock, and saves `state`.
    pub(super) fn adopt(self, dir: &Directory, state: &mut State) -> Result<()> {
        // Another `up` may have run since the check.
        self.0.check_continuity(dir, state)?;
        files::create_dir(Path::new(&dir.pki(PART).0))?;
        for (pem, copy) in self.1.iter().zip(copies(dir)) {
            if pem.is_empty() { files::remove(Path::new(&copy)) } else { files::write(Path::new(&copy), pem) }?;
        }
        state.external_etcd = Some(self.0);
        Ok(())
    }
}

fn copies(dir: &Directory) -> [String; 3] {
    let TlsFiles { authority, certificate, key } = dir.pki(PART).client(sets::ETCD_CLIENT);
    [authority, certificate, key]
}
