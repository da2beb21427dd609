//! A control plane and bare members in a temporary directory, which is purged however the benchmark ends.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, PipeWriter};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use flotilla_local::{PLANE, free_address, member_name};
use flotilla_object::ObjectExt;
use flotilla_runtime::{Client, builtin, wait};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::manifests::NAMESPACE;
use crate::process::Process;
use crate::serve::Serve;

/// Runs when its input ends, which a benchmark that is killed causes too.
const JANITOR: &str = r#"read -r _; "$0" down --purge --dir "$1" >/dev/null; rm -rf "$1""#;
pub const PATIENCE: Duration = Duration::from_secs(300);

pub struct Fleet {
    pub plane: Client,
    pub names: Vec<String>,
    pub members: Vec<Client>,
    pub serve: Serve,
    home: Home,
}

impl Fleet {
    /// The benchmark's namespace is on every member when this returns.
    pub async fn start(binary: &Path, count: u8) -> Result<Self> {
        let mut home = Home::new(binary)?;
        home.up(&["--members", &count.to_string(), "--bare-members"]).await?;
        home.opening = home.troubles().len();
        let kubeconfig = home.dir.join("kubeconfig");
        let plane = Client::connect(Some(&kubeconfig), Some(PLANE)).await?;
        plane.api(&builtin::NAMESPACE, "").create::<Value>(&json!({"metadata": {"name": NAMESPACE}})).await?;

        let (names, mut members) = (Vec::from_iter((1..=count).map(member_name)), Vec::new());
        for name in &names {
            members.push(Client::connect(Some(&kubeconfig), Some(name)).await?);
        }
        await_namespace(&members).await?;
        let state: Value = serde_json::from_slice(&fs::read(home.dir.join("flotilla-state.json"))?)?;
        let port = state.int_at(&["ports", "flotilla-status"]).context("the state names no status port")?;
        Ok(Self { plane, names, members, serve: Serve::at(home.process("flotilla")?, port)?, home })
    }

    /// Stops `serve` and starts it again, with `meanwhile` beginning at the start.
    /// Gives the time of the start, and how long it was until readiness.
    pub async fn restart(&mut self, meanwhile: impl AsyncFnOnce(&Self) -> Result<()>) -> Result<(Instant, Duration)> {
        self.serve.signal(Signal::TERM)?;
        let has_ended = async || (!self.serve.is_running()).then_some(()).context("it still runs");
        wait::until("flotilla serve to stop", PATIENCE, has_ended).await?;

        let started = Instant::now();
        let readiness = async { self.serve.ready().await.map(|()| started.elapsed()) };
        let ((), ready, ()) = tokio::try_join!(self.home.up(&[]), readiness, meanwhile(self))?;
        self.serve.process = self.home.process("flotilla")?;
        Ok((started, ready))
    }

    /// Another replica of `serve`, once it is ready. It is killed with the child.
    pub async fn standby(&self) -> Result<(Serve, tokio::process::Child)> {
        let (hooks, status, mut arguments) = (free_address()?, free_address()?, self.serve.arguments()?);
        arguments.retain(|it| it == "serve" || it.contains("-file=") || it.starts_with("--kubeconfig="));
        arguments.extend([format!("--listen={hooks}"), format!("--status-listen={status}")]);
        let mut command = tokio::process::Command::new(&self.home.binary);
        command.args(arguments).arg(format!("--advertise-url=https://{hooks}"));
        let child = command.stderr(Stdio::null()).kill_on_drop(true).spawn()?;
        let serve = Serve::at(Process { pid: child.id().context("it has ended")?.try_into()? }, status.port().into())?;
        serve.ready().await?;
        Ok((serve, child))
    }

    /// By resource, the bytes of the keys and values in the control plane's etcd.
    pub async fn stored_bytes(&self) -> Result<BTreeMap<String, f64>> {
        crate::etcd::sizes(self.home.process("kube-apiserver")?, &self.home.dir).await
    }

    /// The processes that store the control plane's objects.
    pub fn store(&self) -> Result<Vec<Process>> {
        ["kube-controller-manager", "kube-apiserver", "etcd"].into_iter().map(|name| self.home.process(name)).collect()
    }
}

/// Waits until each member has the benchmark's namespace.
pub async fn await_namespace(members: &[Client]) -> Result<()> {
    for member in members {
        let namespaces = member.api(&builtin::NAMESPACE, "");
        let is_there = async || namespaces.get::<Value>(NAMESPACE).await?.context("it is not there");
        wait::until("the namespace", PATIENCE, is_there).await?;
    }
    Ok(())
}

struct Home {
    binary: PathBuf,
    dir: PathBuf,
    janitor: Child,
    /// The janitor's input.
    lifeline: Option<PipeWriter>,
    /// How many warnings the first start logged, while the API server was still loading.
    opening: usize,
}

impl Home {
    fn new(binary: &Path) -> Result<Self> {
        let dir = tempfile::Builder::new().prefix("flotilla-bench-").tempdir()?;
        let (input, lifeline) = io::pipe()?;
        let mut janitor = Command::new("sh");
        // In a group of its own, it does not get the terminal's Ctrl-C.
        let janitor =
            janitor.args(["-c", JANITOR]).arg(binary).arg(dir.path()).stdin(input).process_group(0).spawn()?;
        Ok(Self { binary: binary.into(), dir: dir.keep(), janitor, lifeline: Some(lifeline), opening: 0 })
    }

    async fn up(&self, flags: &[&str]) -> Result<()> {
        let mut command = tokio::process::Command::new(&self.binary);
        command.arg("up").arg("--dir").arg(&self.dir).args(flags).stdout(Stdio::null()).stderr(Stdio::piped());
        // The janitor must outwait an `up` that is still starting servers.
        command.stdin(self.lifeline.as_ref().context("the fleet is gone")?.try_clone()?);
        let child = command.spawn().with_context(|| format!("cannot run {}", self.binary.display()))?;
        let output = child.wait_with_output().await?;
        ensure!(output.status.success(), "flotilla up failed:\n{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }

    fn troubles(&self) -> Vec<String> {
        let log = fs::read_to_string(self.dir.join("flotilla.log")).unwrap_or_default();
        log.lines().filter(|line| line.contains(" WARN ") || line.contains(" ERROR ")).map(Into::into).collect()
    }

    fn process(&self, name: &str) -> Result<Process> {
        Ok(Process { pid: fs::read_to_string(self.dir.join(format!("{name}.pid")))?.trim().parse()? })
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        // The log is about to go, and what went wrong in it may explain a figure or a failure.
        let troubles = Vec::from_iter(self.troubles().into_iter().skip(self.opening));
        if !troubles.is_empty() {
            let last = troubles[troubles.len().saturating_sub(3)..].join("\n");
            eprintln!("flotilla serve logged {} warnings, ending with:\n{last}", troubles.len());
        }
        self.lifeline = None;
        let _ = self.janitor.wait();
    }
}
