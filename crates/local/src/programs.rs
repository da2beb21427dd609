//! Finding etcd and the Kubernetes programs, and installing them if the machine has none.

mod conda;
mod releases;
mod survey;

use std::collections::BTreeMap;
use std::env;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flotilla_install::components::Program;
use flotilla_install::files;
use flotilla_install::progress::{Progress, Step};

pub use self::conda::find_installer;
pub use self::releases::Releases;
use self::survey::Survey;

/// The versions that are installed when none is found.
pub const KUBERNETES_VERSION: &str = "1.34.3";
pub const ETCD_VERSION: &str = "3.4.16";

const SERVERS: [Program; 3] = [Program::Etcd, Program::KubeApiserver, Program::KubeControllerManager];

/// Where programs may come from, in the order in which they are tried.
#[derive(Clone, Debug)]
pub struct Sources {
    pub bin_dir: Option<PathBuf>,
    /// The directory that `KUBEBUILDER_ASSETS` names.
    pub assets: Option<PathBuf>,
    /// Where installed programs are kept.
    pub cache: PathBuf,
    /// The directories of `PATH`.
    pub path: Vec<PathBuf>,
    /// `None` forbids downloading releases.
    pub releases: Option<Releases>,
}

/// The servers' executables, by name.
#[derive(Clone, Debug)]
pub struct Programs {
    pub servers: BTreeMap<String, PathBuf>,
    /// Noted once, since Linux reports another path after an upgrade has replaced the file.
    own: PathBuf,
}

impl Programs {
    pub fn path(&self, program: Program) -> Result<&Path> {
        match program {
            Program::Flotilla => Ok(&self.own),
            _ => self.servers.get(program.name()).map(PathBuf::as_path).context("no such program was looked for"),
        }
    }
}

impl Sources {
    /// The sources that the environment names, with no directory of the user's choice and no downloads.
    pub fn of_environment() -> Result<Self> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        Ok(Self {
            bin_dir: None,
            assets: variable("KUBEBUILDER_ASSETS").map(Into::into),
            cache: files::user_directory("XDG_CACHE_HOME", ".cache")?,
            path: variable("PATH").map(|path| env::split_paths(&path).collect()).unwrap_or_default(),
            releases: None,
        })
    }

    /// The programs to run: the `earlier` ones if they are still there and no directory was named.
    pub fn programs(&self, earlier: &BTreeMap<String, PathBuf>, progress: &dyn Progress) -> Result<Programs> {
        let own = env::current_exe().context("cannot find flotilla's own executable")?;
        let intact = SERVERS.iter().all(|program| earlier.get(program.name()).is_some_and(|path| is_executable(path)));
        if !intact || self.bin_dir.is_some() {
            return Ok(Programs { servers: self.obtain(progress)?, own });
        }
        let kept = Programs { servers: earlier.clone(), own };
        // Newer ones are not taken unasked, since Kubernetes is upgraded one minor version at a time.
        if let Some(objection) = Survey::objection(kept.path(Program::KubeApiserver)?) {
            bail!(
                "this control plane cannot go on with {objection}. Upgrade Kubernetes with `flotilla up --bin-dir DIR`. \
                 Nothing was changed."
            );
        }
        Ok(kept)
    }

    /// A kubectl for a user who has none on `PATH`: one that came with the servers.
    pub fn spare_kubectl(&self, programs: &Programs) -> Option<PathBuf> {
        let name = Program::Kubectl.name();
        let siblings = programs.servers.values().filter_map(|path| path.parent().map(Path::to_path_buf));
        let mut spare = siblings.chain(self.directories()).map(|dir| dir.join(name)).filter(|path| is_executable(path));
        if self.has_on_path(Program::Kubectl) { None } else { spare.next() }
    }

    fn has_on_path(&self, program: Program) -> bool {
        self.path.iter().any(|dir| is_executable(&dir.join(program.name())))
    }

    fn directories(&self) -> Vec<PathBuf> {
        let cached = conda::installed(&self.cache).into_iter().chain([releases::directory(&self.cache)]);
        let all = self.bin_dir.iter().chain(&self.assets).cloned().chain(cached).chain(self.path.iter().cloned());
        all.filter_map(|dir| std::path::absolute(dir).ok()).collect()
    }

    fn obtain(&self, progress: &dyn Progress) -> Result<BTreeMap<String, PathBuf>> {
        if let Some(dir) = &self.bin_dir {
            ensure!(dir.is_dir(), "--bin-dir {} is not a directory", dir.display());
            let named = Survey::of(&[std::path::absolute(dir)?]);
            ensure!(named.unusable.is_empty(), "cannot use --bin-dir: {}", named.unusable.join("; "));
            if !named.missing().is_empty() {
                progress.note(&format!(
                    "{} has no usable {}; looking elsewhere",
                    dir.display(),
                    names(&named.missing())
                ));
            }
        }
        let mut survey = Survey::of(&self.directories());
        if !survey.missing().is_empty() {
            survey = self.install(progress)?;
        }
        survey.passed_over().for_each(|reason| progress.note(&format!("passing over {reason}")));
        Ok(survey.found.into_iter().map(|(program, path)| (program.name().into(), path)).collect())
    }

    fn install(&self, progress: &dyn Progress) -> Result<Survey> {
        files::create_dir(&self.cache)?;
        let lock = File::open(&self.cache)?;
        if lock.try_lock().is_err() {
            progress.note("waiting for another flotilla command that is installing the Kubernetes programs");
            lock.lock().with_context(|| format!("cannot lock {}", self.cache.display()))?;
        }
        let mut failures = Vec::new();
        let mut survey = Survey::of(&self.directories());
        for method in [Self::by_conda, Self::by_download] {
            if !survey.missing().is_empty() {
                failures.extend(method(self, &survey.missing(), progress).err().map(|error| format!("{error:#}")));
                survey = Survey::of(&self.directories());
            }
        }
        if survey.missing().is_empty() {
            return Ok(survey);
        }
        let reasons: String = survey.passed_over().chain(&failures).map(|why| format!("  - {why}\n")).collect();
        bail!(
            "cannot find or install {}.\n{reasons}Any one of these will do:\n  \
             - pass --bin-dir DIR, a directory with {}\n  \
             - put them on PATH, or in the directory that KUBEBUILDER_ASSETS names\n  \
             - install micromamba, mamba or conda, and flotilla gets them from conda-forge\n  \
             - pass --mirror URL, a mirror of the Kubernetes and etcd releases",
            names(&survey.missing()),
            names(&SERVERS),
        )
    }

    fn by_conda(&self, _missing: &[Program], progress: &dyn Progress) -> Result<()> {
        let installer = find_installer(&self.path).context("none of micromamba, mamba and conda is on PATH")?;
        let step = Step::begin(progress, format!("Kubernetes {KUBERNETES_VERSION} and etcd {ETCD_VERSION}"));
        conda::install(&installer, &self.cache)?;
        step.done("installed from conda-forge");
        Ok(())
    }

    fn by_download(&self, missing: &[Program], progress: &dyn Progress) -> Result<()> {
        let releases = self.releases.as_ref().context("--no-download forbids downloading the releases")?;
        let download = |program: Program| {
            let step = Step::begin(progress, format!("{} release", program.name()));
            releases.download(program, &self.cache)?;
            step.done("downloaded and verified");
            anyhow::Ok(())
        };
        missing.iter().copied().try_for_each(download)?;
        // A convenience: the control plane runs without it.
        if !self.directories().iter().any(|dir| is_executable(&dir.join(Program::Kubectl.name())))
            && let Err(error) = download(Program::Kubectl)
        {
            progress.note(&format!("going on without kubectl: {error:#}"));
        }
        Ok(())
    }
}

fn is_executable(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}

fn names(programs: &[Program]) -> String {
    programs.iter().map(|program| program.name()).collect::<Vec<_>>().join(", ")
}
