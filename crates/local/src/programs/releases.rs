//! Downloading the Kubernetes and etcd projects' own releases, and checking them against their checksums.

use std::fs::Permissions;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use flotilla_install::components::Program;
use flotilla_install::files;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use ureq::Agent;
use ureq::http::Uri;
use ureq::tls::RootCerts;

use super::{ETCD_VERSION, KUBERNETES_VERSION};
use crate::hex;
use crate::probe::tls_builder;

/// Several times the largest program.
const PROGRAM_LIMIT: u64 = 1 << 30;
const CHECKSUMS_LIMIT: u64 = 1 << 20;

/// The sites that releases come from.
#[derive(Clone)]
pub struct Releases {
    kubernetes: String,
    etcd: String,
}

impl std::fmt::Debug for Releases {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Releases({}, {})", shown(&self.kubernetes), shown(&self.etcd))
    }
}

pub(super) fn directory(cache: &Path) -> PathBuf {
    cache.join(format!("releases-{KUBERNETES_VERSION}-{ETCD_VERSION}"))
}

impl Releases {
    pub fn upstream() -> Self {
        Self { kubernetes: "https://dl.k8s.io".into(), etcd: "https://github.com".into() }
    }

    /// One site that has both projects' files under the paths that they have upstream.
    pub fn mirror(url: &str) -> Result<Self> {
        let valid = url.parse::<Uri>().is_ok_and(|uri| {
            matches!(uri.scheme_str(), Some("http" | "https")) && uri.query().is_none() && !url.contains('#')
        });
        ensure!(
            valid,
            "--mirror must be an http:// or https:// URL without a query, such as https://mirror.example/k8s"
        );
        let base = url.trim_end_matches('/');
        Ok(Self { kubernetes: base.into(), etcd: base.into() })
    }

    /// Puts `program` into the cache, where it appears only once it is whole and verified.
    pub(super) fn download(&self, program: Program, cache: &Path) -> Result<()> {
        let arch = match (std::env::consts::OS, std::env::consts::ARCH) {
            ("linux", "x86_64") => "amd64",
            ("linux", "aarch64") => "arm64",
            (os, arch) => bail!("Kubernetes releases no servers for {os} on {arch}"),
        };
        files::create_dir(&directory(cache))?;
        let target = directory(cache).join(program.name());
        let file = if program == Program::Etcd {
            let folder = format!("{}/etcd-io/etcd/releases/download/v{ETCD_VERSION}", self.etcd);
            let name = format!("etcd-v{ETCD_VERSION}-linux-{arch}");
            let archive = fetch(&folder, &format!("{name}.tar.gz"), "SHA256SUMS", &target)?;
            extract(archive, &format!("{name}/etcd"), &target)
                .with_context(|| format!("cannot unpack {name}.tar.gz"))?
        } else {
            let folder = format!("{}/release/v{KUBERNETES_VERSION}/bin/linux/{arch}", self.kubernetes);
            fetch(&folder, program.name(), &format!("{}.sha256", program.name()), &target)?
        };
        file.as_file().set_permissions(Permissions::from_mode(0o700))?;
        files::finish(file, &target).with_context(|| format!("cannot write {}", target.display()))
    }
}

/// Downloads `name` to a temporary file beside `target`, and checks it against the file `checksums`.
fn fetch(folder: &str, name: &str, checksums: &str, target: &Path) -> Result<NamedTempFile> {
    let mut listing = Vec::new();
    get(&format!("{folder}/{checksums}"), CHECKSUMS_LIMIT, &mut listing)?;
    let expected = checksum_of(name, &String::from_utf8_lossy(&listing))
        .with_context(|| format!("{}/{checksums} has no SHA-256 checksum for {name}", shown(folder)))?;
    let mut file = files::begin(target)?;
    let actual = get(&format!("{folder}/{name}"), PROGRAM_LIMIT, &mut file)?;
    ensure!(actual == expected, "{}/{name} was discarded: its checksum is {actual}, not {expected}", shown(folder));
    Ok(file)
}

/// Copies the body at `url` to `sink`, and returns its SHA-256.
fn get(url: &str, limit: u64, sink: &mut dyn Write) -> Result<String> {
    let mut copy = || {
        let mut reply = agent().get(url).call()?;
        let mut body = reply.body_mut().with_config().limit(limit).reader();
        let (mut digest, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
        loop {
            let length = body.read(&mut buffer)?;
            if length == 0 {
                return anyhow::Ok(hex(&digest.finalize()));
            }
            digest.update(&buffer[..length]);
            sink.write_all(&buffer[..length])?;
        }
    };
    copy().with_context(|| format!("cannot download {}", shown(url)))
}

fn agent() -> Agent {
    let tls = tls_builder().root_certs(RootCerts::PlatformVerifier);
    let (short, long) = (Some(Duration::from_secs(20)), Some(Duration::from_secs(3600)));
    let config = Agent::config_builder().tls_config(tls.build()).timeout_global(long);
    config
        .timeout_resolve(short)
        .timeout_connect(short)
        .timeout_recv_response(short)
        .timeout_recv_body(long)
        .build()
        .into()
}

/// Reads a bare checksum, or the line for `name` in the output of `sha256sum`.
fn checksum_of(name: &str, listing: &str) -> Option<String> {
    listing.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let sum = words.next().filter(|sum| sum.len() == 64 && sum.bytes().all(|digit| digit.is_ascii_hexdigit()))?;
        let for_name = words.next().is_none_or(|file| file.rsplit(['/', '*']).next() == Some(name));
        for_name.then(|| sum.to_ascii_lowercase())
    })
}

/// Copies one entry of the archive to a temporary file beside `target`. No path in the archive is written to.
fn extract(mut archive: NamedTempFile, wanted: &str, target: &Path) -> Result<NamedTempFile> {
    archive.rewind()?;
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(archive)).entries()? {
        let mut entry = entry?;
        if entry.path()?.ends_with(wanted) {
            ensure!(entry.size() <= PROGRAM_LIMIT, "{wanted} is larger than 1 GiB");
            let mut file = files::begin(target)?;
            io::copy(&mut entry, &mut file)?;
            return Ok(file);
        }
    }
    bail!("it has no {wanted}")
}

/// A URL without the user and password that it may carry.
fn shown(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.into() };
    let authority = rest.split('/').next().unwrap_or(rest);
    format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checksums_are_read_in_both_projects_forms() {
        let (a, b) = ("a".repeat(64), "B".repeat(64));
        assert_eq!(checksum_of("kubectl", &a), Some(a.clone()));
        let listing = format!("{a}  other.zip\r\n{b} *./etcd.tar.gz\r\n");
        assert_eq!(checksum_of("etcd.tar.gz", &listing), Some("b".repeat(64)));
        assert_eq!(checksum_of("absent", &listing), None);
        assert_eq!(checksum_of("kubectl", "<html>Sign in</html>"), None);
    }

    #[test]
    fn a_mirror_is_a_web_address_whose_password_is_never_shown() {
        for bad in ["", "mirror.example", "ftp://mirror.example", "https://mirror.example/?a=b"] {
            assert!(Releases::mirror(bad).is_err(), "{bad}");
        }
        assert_eq!(shown("https://me:secret@mirror.example/a@b"), "https://mirror.example/a@b");
    }
}
