//! A scratch directory to run `flotilla` in, which is cleared however the test ends.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, PipeWriter};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, thread};

use flotilla_install::progress::Progress;
use flotilla_local::programs::{Releases, Sources, find_installer};
use rustix::process::{Pid, Signal, kill_process};

pub(super) const FLOTILLA: &str = env!("CARGO_BIN_EXE_flotilla");

/// Runs when its input ends, which a killed test run causes just as a finished one does.
const JANITOR: &str = r#"read -r _; "$0" down --purge --dir "$1/fleet" >/dev/null; rm -rf "$1""#;

/// Many Go servers share few cores here. So set, they take a quarter less processor time, and more memory.
pub(super) const THRIFT: [(&str, &str); 2] = [("GOMAXPROCS", "1"), ("GOGC", "400")];

/// etcd and the Kubernetes servers by name, found or installed as `up` would.
pub fn servers() -> &'static BTreeMap<String, PathBuf> {
    static SERVERS: LazyLock<BTreeMap<String, PathBuf>> = LazyLock::new(|| {
        let mut sources = Sources::of_environment().unwrap();
        sources.releases = match env::var("FLOTILLA_MIRROR") {
            Ok(url) => Some(Releases::mirror(&url).unwrap()),
            // A failure of the installer is to be seen, not papered over with a download.
            Err(_) if find_installer(&sources.path).is_some() || env::var_os("FLOTILLA_NO_DOWNLOAD").is_some() => None,
            Err(_) => Some(Releases::upstream()),
        };
        sources.programs(&BTreeMap::new(), &Quiet).unwrap_or_else(|error| panic!("{error:#}")).servers
    });
    &SERVERS
}

/// The binary of the last release.
pub(super) fn released() -> String {
    env::var("FLOTILLA_TEST_RELEASED")
        .expect("set FLOTILLA_TEST_RELEASED to what scripts/build-last-release.sh has made")
}

fn turn(what: &str) -> File {
    File::create(Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{what}.lock"))).unwrap()
}

struct Quiet;

impl Progress for Quiet {
    fn began(&self, _: &str) {}
    fn ended(&self, _: &str, _: Option<&str>, _: Duration) {}
    fn note(&self, _: &str) {}
}

pub struct Sandbox {
    root: PathBuf,
    janitor: Child,
    /// The janitor's input.
    lifeline: Option<PipeWriter>,
    _turn: Option<File>,
}

impl Sandbox {
    /// For commands that start no server.
    pub fn new() -> Self {
        let root = tempfile::Builder::new().prefix("flotilla-e2e-").tempdir().unwrap().keep().canonicalize().unwrap();
        let (input, lifeline) = io::pipe().unwrap();
        let mut janitor = Command::new("sh");
        janitor.args(["-c", JANITOR, FLOTILLA]).arg(&root).stdin(input).stdout(Stdio::null()).process_group(0);
        Self { root, janitor: janitor.spawn().unwrap(), lifeline: Some(lifeline), _turn: None }
    }

    /// For a test with servers of its own. Three such tests run at once, since more would fill a small machine.
    pub fn exclusive() -> Self {
        servers();
        let turns = ["first-fleet", "second-fleet", "third-fleet"].map(turn);
        let free = loop {
            match turns.iter().position(|turn| turn.try_lock().is_ok()) {
                Some(free) => break free,
                None => thread::sleep(Duration::from_millis(200)),
            }
        };
        Self::holding(turns.into_iter().nth(free).unwrap())
    }

    /// Waits until no other sandbox, of any test run, has a turn at `what`.
    pub(super) fn in_turn(what: &str) -> Self {
        servers();
        let turn = turn(what);
        turn.lock().unwrap();
        Self::holding(turn)
    }

    fn holding(turn: File) -> Self {
        let mut sandbox = Self::new();
        sandbox._turn = Some(turn);
        sandbox
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    /// A file of the installation, which lies in `fleet`.
    pub fn file(&self, name: &str) -> PathBuf {
        self.path("fleet").join(name)
    }

    /// `flotilla` with these space-separated arguments, aimed at this sandbox's installation and kubeconfig.
    pub fn flotilla(&self, arguments: &str) -> Run {
        self.run(FLOTILLA, arguments)
    }

    /// As [`Self::flotilla`], for the last release.
    pub fn released(&self, arguments: &str) -> Run {
        self.run(&released(), arguments)
    }

    fn run(&self, program: &str, arguments: &str) -> Run {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(&self.root);
        command.env("FLOTILLA_DIR", self.path("fleet")).env("KUBECONFIG", self.file("kubeconfig"));
        command.env("FLOTILLA_NO_DOWNLOAD", "1").env_remove("FLOTILLA_MIRROR").env("RUST_BACKTRACE", "1");
        command.envs(THRIFT);
        // The janitor must also outwait a command that outlives a killed test.
        command.stdin(self.lifeline.as_ref().unwrap().try_clone().unwrap());
        Run(command)
    }

    pub fn pid(&self, process: &str) -> i32 {
        fs::read_to_string(self.file(&format!("{process}.pid"))).unwrap().trim().parse().unwrap()
    }

    /// The id in each pid file, by name.
    pub fn pids(&self) -> BTreeMap<String, i32> {
        let files = fs::read_dir(self.path("fleet")).unwrap().map(|entry| entry.unwrap().file_name());
        let names = files.filter_map(|file| Some(file.to_str()?.strip_suffix(".pid")?.to_owned()));
        names.map(|name| (name.clone(), self.pid(&name))).collect()
    }

    /// `kill -9`.
    pub fn kill(&self, process: &str) {
        kill_process(Pid::from_raw(self.pid(process)).unwrap(), Signal::KILL).unwrap();
    }

    /// Freezes a process, or thaws it.
    pub fn freeze(&self, process: &str, frozen: bool) {
        kill_process(Pid::from_raw(self.pid(process)).unwrap(), if frozen { Signal::STOP } else { Signal::CONT })
            .unwrap();
    }

    /// The command lines of all processes that name a file of the installation.
    pub fn processes(&self) -> Vec<String> {
        let listing = Command::new("ps").args(["-A", "-ww", "-o", "args="]).output().unwrap().stdout;
        let needle = format!("={}/", self.path("fleet").display());
        String::from_utf8_lossy(&listing).lines().filter(|line| line.contains(&needle)).map(Into::into).collect()
    }

    /// Shows the end of Flotilla's log beside a failure, since the log is about to be deleted.
    pub(super) fn explain_failure(&self) {
        if let Some(log) = thread::panicking().then(|| fs::read_to_string(self.file("flotilla.log")).ok()).flatten() {
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- the end of flotilla.log ---\n{}", lines[lines.len().saturating_sub(30)..].join("\n"));
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.explain_failure();
        self.lifeline = None;
        let _ = self.janitor.wait();
    }
}

/// A command that has not run yet.
#[must_use]
pub struct Run(pub(super) Command);

/// What a command printed.
#[derive(Debug)]
pub struct Outcome {
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.0.arg(argument);
        self
    }

    /// More arguments, split at spaces.
    pub fn args(self, arguments: &str) -> Self {
        arguments.split_whitespace().fold(self, Self::arg)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Outcome {
        self.finish(true)
    }

    /// Requires a clean failure whose message holds `reason`.
    #[track_caller]
    pub fn fails(self, reason: &str) -> Outcome {
        let outcome = self.finish(false);
        assert!(outcome.stderr.contains(reason), "expected {reason:?} in:\n{}", outcome.stderr);
        assert!(!outcome.stderr.contains("backtrace") && !outcome.stderr.contains("panicked"), "{}", outcome.stderr);
        outcome
    }

    #[track_caller]
    pub fn exits(mut self, code: i32) -> Outcome {
        let output = self.0.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(code), "{:?}\n{stdout}{stderr}", self.0.get_args());
        Outcome { stdout, stderr }
    }

    /// Whether it succeeded, and what it printed.
    pub fn outcome(mut self) -> (bool, Outcome) {
        let output = self.0.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        (output.status.success(), Outcome { stdout, stderr })
    }

    /// Starts a command that ends only with its installation, and so must not hold the janitor back.
    pub fn spawn(mut self, output: &Path) -> Child {
        let output = File::create(output).unwrap();
        self.0.stdin(Stdio::null()).stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap()
    }

    #[track_caller]
    fn finish(mut self, success: bool) -> Outcome {
        let output = self.0.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let arguments: Vec<_> = self.0.get_args().collect();
        assert_eq!(output.status.success(), success, "{arguments:?}: {}\n{stdout}{stderr}", output.status);
        Outcome { stdout, stderr }
    }
}

impl Outcome {
    /// Requires `text` to be on neither output.
    #[track_caller]
    pub fn hides(&self, text: &str) -> &Self {
        assert!(
            ![&self.stdout, &self.stderr].iter().any(|it| it.contains(text)),
            "{text:?} is in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// Requires `text` on standard output, however it is aligned.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(words(&self.stdout).contains(&words(text)), "expected {text:?} in:\n{}", self.stdout);
        self
    }
}
