//! A container image of the running binary, made with no container engine.
//!
//! The archive holds no time, owner or order of the machine's, so the same files always give the same bytes.

mod archive;
mod layer;
mod libraries;
mod reference;

use std::fs::{self, Permissions};
use std::io::{BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flotilla_runtime::manifest::USER;
use serde_json::json;

use self::layer::Layer;
use self::libraries::Libraries;
pub use self::reference::Reference;

/// Unlike the binary's path, this still reads it after it has been replaced.
const EXECUTABLE: &str = "/proc/self/exe";
/// Where distributions keep the public authorities, which vouch for members that have no CA of their own.
const TRUST_STORES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// What [`write`] wrote.
#[derive(Debug)]
pub struct Written {
    /// Of the manifest, as in `NAME@DIGEST`.
    pub digest: String,
    /// Such as `linux/amd64`.
    pub platform: String,
}

/// Writes the archive to `path`, whole or not at all.
pub fn save(reference: &Reference, path: &Path) -> Result<Written> {
    let failed = || format!("cannot write {}", path.display());
    // A link is written through, and not replaced.
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).with_context(failed)?;
    ensure!(!target.exists() || target.is_file(), "{} is not a regular file; name one", path.display());
    let folder = target.parent().filter(|folder| folder.is_dir()).context("its directory does not exist");
    let mut unfinished = tempfile::Builder::new();
    unfinished.prefix(".flotilla-unfinished-").permissions(Permissions::from_mode(0o666));
    let file = unfinished.tempfile_in(folder.with_context(failed)?).with_context(failed)?;
    let written = write(reference, file.as_file()).with_context(failed)?;
    file.as_file().sync_all().with_context(failed)?;
    file.persist(&target).with_context(failed)?;
    Ok(written)
}

/// Writes an archive that is both an OCI layout and what `docker save` makes.
pub fn write(reference: &Reference, output: impl Write) -> Result<Written> {
    ensure!(cfg!(target_os = "linux"), "only a Linux binary can make an image of itself; build the Containerfile");
    let binary = fs::read(EXECUTABLE).context("cannot read the running binary")?;
    let libraries = Libraries::of(&binary).context("cannot find the binary's shared libraries")?;
    // Two layers, so that an upgrade moves only the second.
    let system = system(&libraries)?;
    let mut program = Layer::default();
    program.program("/usr/local/bin/flotilla", binary);

    let mut environment = vec!["PATH=/usr/local/bin".to_owned()];
    environment.extend(libraries.folder.iter().map(|folder| format!("LD_LIBRARY_PATH={}", folder.display())));
    let config = json!({
        "os": "linux",
        "architecture": architecture(),
        "config": {
            // Numbers, since a kubelet cannot tell from a name that the user is not root.
            "User": format!("{USER}:{USER}"),
            "Env": environment,
            "Entrypoint": ["flotilla"],
            "WorkingDir": "/",
            "Labels": {
                "org.opencontainers.image.title": "flotilla",
                "org.opencontainers.image.version": env!("CARGO_PKG_VERSION"),
                "org.opencontainers.image.licenses": env!("CARGO_PKG_LICENSE"),
            },
        },
    });
    let digest = archive::write(reference, config, vec![system.pack()?, program.pack()?], BufWriter::new(output))?;
    Ok(Written { digest, platform: format!("linux/{}", architecture()) })
}

fn system(libraries: &Libraries) -> Result<Layer> {
    let mut layer = Layer::default();
    for (inside, outside) in &libraries.files {
        layer.program(inside, fs::read(outside).with_context(|| format!("cannot read {}", outside.display()))?);
    }
    layer.file("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n");
    let users = format!("root:x:0:0::/:/sbin/nologin\nnonroot:x:{USER}:{USER}::/tmp:/sbin/nologin\n");
    layer.file("/etc/passwd", users);
    layer.file("/etc/group", format!("root:x:0:\nnonroot:x:{USER}:\n"));
    if let Some(authorities) = TRUST_STORES.iter().find_map(|store| fs::read(store).ok()) {
        layer.file(TRUST_STORES[0], authorities);
    }
    layer.scratch("/tmp");
    Ok(layer)
}

/// As Go names it.
fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "x86" => "386",
        "aarch64" => "arm64",
        "loongarch64" => "loong64",
        "powerpc64" if cfg!(target_endian = "little") => "ppc64le",
        "powerpc64" => "ppc64",
        same => same,
    }
}
