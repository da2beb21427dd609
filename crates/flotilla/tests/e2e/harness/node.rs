//! The one-node cluster of `scripts/host-cluster.sh`: started by the first test that needs it, and removed
//! however the test run ends.

use std::ffi::OsStr;
use std::io::{self, PipeWriter};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::{env, fs, process, thread};

use super::Run;
use super::sandbox::{FLOTILLA, THRIFT};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/host-cluster.sh");
/// Runs when its input ends, which a killed test run causes just as a finished one does.
const JANITOR: &str = r#"read -r _; "$0" down"#;

/// What the servers' images are made of, by their tags' Kubernetes version.
const VERSIONS: [&str; 2] = ["1.34.3", "1.29.4"];
pub const SERVERS: [&str; 2] = ["kube-apiserver", "kube-controller-manager"];

pub struct Node {
    /// What `scripts/host-programs.sh` filled.
    pub programs: PathBuf,
    pub flotilla_image: String,
    name: String,
    _lifeline: Option<PipeWriter>,
}

pub static NODE: LazyLock<Node> = LazyLock::new(|| {
    assert!(rustix::process::geteuid().is_root(), "the test host needs root");
    let programs = env::var_os("FLOTILLA_TEST_HOST_PROGRAMS")
        .expect("set FLOTILLA_TEST_HOST_PROGRAMS to a directory that scripts/host-programs.sh has filled");
    let mut node = Node {
        programs: fs::canonicalize(programs).expect("FLOTILLA_TEST_HOST_PROGRAMS names no directory"),
        flotilla_image: format!("localhost/flotilla:test-{}", process::id()),
        name: format!("flotilla-test-{}", process::id()),
        _lifeline: None,
    };
    // A host that a developer keeps between runs.
    match env::var("FLOTILLA_TEST_HOST") {
        Ok(name) => node.name = name,
        Err(_) => node.start(),
    }
    node.load_servers();
    let scratch = tempfile::tempdir().unwrap();
    let archive = scratch.path().join("flotilla.tar");
    Run(Command::new(FLOTILLA))
        .arg("image")
        .arg("--tag")
        .arg(&node.flotilla_image)
        .arg("--output")
        .arg(&archive)
        .succeeds();
    node.script("load-image").arg(&archive).succeeds();
    node
});

impl Node {
    /// A program on the node, whose `KUBECONFIG` is the host's.
    pub fn run(&self, program: impl AsRef<OsStr>) -> Run {
        self.script("exec").arg(program)
    }

    /// Makes an image of these programs.
    pub fn load(&self, image: &str, files: &[PathBuf]) {
        files.iter().fold(self.script("load-image").arg(image), Run::arg).succeeds();
    }

    /// Makes `name` one more name of the image `existing`.
    pub fn tag(&self, existing: &str, name: &str) {
        self.run("ctr").args("-n k8s.io images tag --force").arg(existing).arg(name).succeeds();
    }

    /// A loopback address of this machine that leads to `host:port` as the node sees it, for the rest of the run.
    pub fn forward(&'static self, host: &str, port: u16) -> SocketAddr {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let (address, host) = (listener.local_addr().unwrap(), host.to_owned());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                stream.set_nodelay(true).unwrap();
                let Run(mut relay) = self.run("busybox").arg("nc").arg(&host).arg(port.to_string());
                relay.stdin(OwnedFd::from(stream.try_clone().unwrap())).stdout(OwnedFd::from(stream));
                let mut relay = relay.stderr(Stdio::null()).spawn().unwrap();
                thread::spawn(move || relay.wait());
            }
        });
        address
    }

    fn start(&mut self) {
        let (input, lifeline) = io::pipe().unwrap();
        let mut janitor = self.command("sh");
        janitor.args(["-c", JANITOR, SCRIPT]).stdin(input).stdout(Stdio::null());
        let mut janitor = janitor.spawn().unwrap();
        thread::spawn(move || janitor.wait());
        // Its logs go with it, so they are shown now.
        let up = self.script("up").0.envs(THRIFT).output().unwrap();
        if !up.status.success() {
            let logs = env::temp_dir().join(format!("{}.state/log", self.name));
            let tails = Command::new("sh").args(["-c", r#"tail -n 15 "$0"/*.log"#]).arg(logs).output().unwrap();
            panic!("{}{}", String::from_utf8_lossy(&up.stderr), String::from_utf8_lossy(&tails.stdout));
        }
        self._lifeline = Some(lifeline);
    }

    fn load_servers(&self) {
        let present = self.run("ctr").args("-n k8s.io images list --quiet").succeeds().stdout;
        let load = |image: &str, files: &[PathBuf]| {
            if !present.lines().any(|line| line == image) {
                let mut load = files.iter().fold(self.script("load-image").arg(image), Run::arg);
                load.0.envs(THRIFT);
                load.succeeds();
            }
        };
        let bin = |version: &str, program: &str| self.programs.join(version).join("bin").join(program);
        load("localhost/etcd:test", &["etcd", "etcdctl"].map(|program| bin(VERSIONS[0], program)));
        for (version, server) in VERSIONS.iter().flat_map(|version| SERVERS.map(|server| (version, server))) {
            load(&format!("localhost/{server}:v{version}"), &[bin(version, server)]);
        }
    }

    fn script(&self, verb: &str) -> Run {
        Run(self.command(SCRIPT)).arg(verb)
    }

    /// In a process group of its own, so that Ctrl-C spares the janitor, and a command can be killed whole.
    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env("HOST_CLUSTER_BIN", self.programs.join("bin")).env("HOST_CLUSTER_NAME", &self.name);
        command.stdin(Stdio::null()).process_group(0);
        command
    }
}
