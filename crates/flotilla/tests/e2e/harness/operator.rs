//! An operator as a local process, under an account of its cluster.

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::Child;

use anyhow::ensure;
use flotilla_object::{ObjectExt, yaml};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{Cluster, Sandbox, block_on, eventually};

pub struct Operator {
    pub process: Child,
    status: SocketAddr,
    arguments: String,
}

impl Operator {
    /// Writes the sandbox's `operator.config`: a context of `kubeconfig`, with the token of an account in `home`.
    pub fn sign_in(sandbox: &Sandbox, kubeconfig: &Path, context: &str, home: &Cluster, account: &str) {
        let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}});
        let answer: Value = block_on(home.api("ServiceAccount").create_at(account, "token", &request)).unwrap();
        let mut config = yaml::documents(&fs::read(kubeconfig).unwrap()).unwrap().remove(0);
        let mut chosen = config.list_at(&["contexts"]).iter().find(|it| it["name"] == context).unwrap().clone();
        chosen["context"]["namespace"] = home.namespace.as_str().into();
        config["users"] = json!([{"name": chosen["context"]["user"], "user": {"token": answer["status"]["token"]}}]);
        (config["contexts"], config["current-context"]) = (json!([chosen]), context.into());
        fs::write(sandbox.path("operator.config"), config.to_string()).unwrap();
    }

    /// Its output goes to the sandbox's `operator.log`.
    pub fn start(sandbox: &Sandbox, arguments: &str) -> Self {
        let status = flotilla_local::free_address().unwrap();
        let arguments = format!("{arguments} --status-listen {status}");
        Self { process: sandbox.flotilla(&arguments).spawn(&sandbox.path("operator.log")), status, arguments }
    }

    /// `kill -9`, and a new process in its place.
    pub fn restart(&mut self, sandbox: &Sandbox) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        self.process = sandbox.flotilla(&self.arguments).spawn(&sandbox.path("operator.log"));
    }

    /// Waits until a page of its status server holds `text` outside its comments, where a metric's help can read as a sample.
    #[track_caller]
    pub fn expect(&self, path: &str, text: &str) -> &Self {
        eventually(&format!("{text} at {path}"), || {
            let (mut stream, mut page) = (TcpStream::connect(self.status)?, String::new());
            write!(stream, "GET {path} HTTP/1.0\r\n\r\n")?;
            stream.read_to_string(&mut page)?;
            ensure!(page.lines().any(|line| !line.starts_with('#') && line.contains(text)), "{page}");
            Ok(self)
        })
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        if let Ok(None) = self.process.try_wait() {
            let _ = kill_process(Pid::from_child(&self.process), Signal::TERM);
            let _ = self.process.wait();
        }
    }
}
