//! The programs that make up a control plane or a member: their arguments, and how each shows that it is ready.
//!
//! Addresses and file locations are inputs, so a description serves a local process and a container alike.

mod agent;
mod etcd;
mod flotilla;
mod kubernetes;

use std::fmt::Display;

use serde::{Deserialize, Serialize};

pub use self::agent::agent;
pub use self::etcd::{Etcd, EtcdAccess};
pub use self::flotilla::{Serve, simulated_nodes};
pub use self::kubernetes::{ApiServer, ControllerManager, Role};
use crate::pki;

/// An executable that an installation uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Program {
    Etcd,
    KubeApiserver,
    KubeControllerManager,
    Kubectl,
    Flotilla,
}

impl Program {
    /// The executable's file name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::KubeApiserver => "kube-apiserver",
            Self::KubeControllerManager => "kube-controller-manager",
            Self::Kubectl => "kubectl",
            Self::Flotilla => "flotilla",
        }
    }
}

/// One program, ready to be run.
#[derive(Clone, Debug, PartialEq)]
pub struct Component {
    pub program: Program,
    pub args: Vec<String>,
    /// The ports that it listens on.
    pub ports: Vec<u16>,
    pub readiness: Probe,
}

impl Component {
    /// Puts `args` in place of any arguments of the same names.
    pub fn with(mut self, args: &[String]) -> Self {
        self.args.retain(|present| args.iter().all(|arg| flag_name(arg) != flag_name(present)));
        self.args.extend_from_slice(args);
        self
    }
}

/// A GET on the component's own host that answers 200 once it is ready.
#[derive(Clone, Debug, PartialEq)]
pub struct Probe {
    pub port: u16,
    pub path: &'static str,
    /// `None` for plain HTTP.
    pub tls: Option<TlsFiles>,
}

/// Where a TLS client finds the authority that it trusts, and its own certificate and key.
#[derive(Clone, Debug, PartialEq)]
pub struct TlsFiles {
    pub authority: String,
    pub certificate: String,
    pub key: String,
}

/// The directory in which a component sees the files of a [`pki::Bundle`].
#[derive(Clone, Debug, PartialEq)]
pub struct Mount(pub String);

impl Mount {
    /// The credentials of `leaf`, as a client of this bundle's servers.
    pub fn client(&self, leaf: &str) -> TlsFiles {
        TlsFiles {
            authority: self.certificate(pki::sets::CA),
            certificate: self.certificate(leaf),
            key: self.key(leaf),
        }
    }

    /// The kubeconfig that carries the certificate `leaf`.
    pub fn kubeconfig(&self, leaf: &str) -> String {
        self.file(&format!("{leaf}.kubeconfig"))
    }

    fn certificate(&self, name: &str) -> String {
        self.file(&pki::certificate_file(name))
    }

    fn key(&self, name: &str) -> String {
        self.file(&pki::key_file(name))
    }

    pub fn file(&self, name: &str) -> String {
        format!("{}/{name}", self.0)
    }
}

/// The `name` of `--name=value`.
pub fn flag_name(arg: &str) -> &str {
    arg.split_once('=').map_or(arg, |(name, _)| name).trim_start_matches('-')
}

/// `--name=value`
pub fn flag(name: &str, value: impl Display) -> String {
    format!("--{name}={value}")
}
