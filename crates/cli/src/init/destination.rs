//! The file that receives the admin kubeconfig. It is chosen before anything is installed.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flotilla_install::files;
use flotilla_install::findings::Findings;
use flotilla_object::{ObjectExt, yaml};

const SYSTEM_DIRECTORY: &str = "/etc/karmada";
const FILE: &str = "karmada-apiserver.config";

/// The places to try, in order.
pub fn candidates(directory: Option<&str>) -> Vec<PathBuf> {
    let directories = match directory {
        // Many configuration files spell the default out.
        Some(named) if Path::new(named) != Path::new(SYSTEM_DIRECTORY) => vec![named.into()],
        _ => [SYSTEM_DIRECTORY.into()]
            .into_iter()
            .chain(std::env::home_dir().map(|home| home.join(".karmada")))
            .collect(),
    };
    directories.iter().filter_map(|directory: &PathBuf| std::path::absolute(directory.join(FILE)).ok()).collect()
}

/// The first of `candidates` that can be written. Nothing is left behind.
pub fn choose(candidates: &[PathBuf], findings: &mut Findings) -> Option<PathBuf> {
    let mut refusals = Vec::new();
    for file in candidates {
        match check(file) {
            Ok(()) => {
                refusals.iter().for_each(|why| {
                    findings.note(format!("{why}, so the admin kubeconfig goes to {}", file.display()))
                });
                return Some(file.clone());
            }
            Err(error) => refusals.push(format!("cannot write {} ({error:#})", file.display())),
        }
    }
    findings.problem(format!("{}; choose a directory with --karmada-data", refusals.join(", and ")));
    None
}

fn check(file: &Path) -> Result<()> {
    ensure!(!file.is_dir(), "it is a directory");
    let existing =
        file.ancestors().skip(1).find(|path| path.symlink_metadata().is_ok()).context("it has no directory")?;
    // Only trying tells, given read-only mounts and access lists. The error would name the scratch file.
    files::begin(&existing.join(FILE)).map(drop).map_err(|error| anyhow!("{}", error.kind()))
}

/// Writes it for its owner alone. Another control plane's kubeconfig is set aside, and its new path returned.
pub fn write(file: &Path, kubeconfig: &str) -> Result<Option<PathBuf>> {
    files::create_dir(file.parent().unwrap_or(file))?;
    let mut aside = None;
    if file.exists() && !holds(file, kubeconfig) {
        let mut names = (1..10_000).map(|number| file.with_extension(format!("config.{number}")));
        let free = aside.insert(names.find(|name| !name.exists()).context("there are too many old kubeconfigs")?);
        fs::rename(file, free).with_context(|| format!("cannot move {} aside", file.display()))?;
    }
    files::write(file, kubeconfig)?;
    fs::set_permissions(file, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    Ok(aside)
}

/// Whether the file is for the same control plane as `kubeconfig`.
pub fn holds(file: &Path, kubeconfig: &str) -> bool {
    is_for(file, &authorities(kubeconfig.as_bytes()).concat())
}

/// Whether the file is for the control plane whose CA this is, and for no other cluster.
pub fn is_for(file: &Path, authority: &str) -> bool {
    matches!(&authorities(&fs::read(file).unwrap_or_default())[..], [only] if !authority.is_empty() && only.contains(authority))
}

/// The CA of each cluster in a kubeconfig.
fn authorities(kubeconfig: &[u8]) -> Vec<String> {
    let document = yaml::documents(kubeconfig).unwrap_or_default().pop().unwrap_or_default();
    let data =
        document.list_at(&["clusters"]).iter().map(|entry| entry.str_at(&["cluster", "certificate-authority-data"]));
    data.map(|data| String::from_utf8_lossy(&STANDARD.decode(data).unwrap_or_default()).into()).collect()
}
