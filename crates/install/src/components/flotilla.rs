//! The components that are Flotilla's own binary.

use std::net::SocketAddr;

use super::{Component, Mount, Probe, Program, flag};
use crate::pki::sets::{CA, FLOTILLA_CLIENT, FLOTILLA_SERVER, FRONT_PROXY_CA, FRONT_PROXY_CLIENT, NODES, NODES_SERVER};

/// `flotilla serve`.
#[derive(Clone, Debug)]
pub struct Serve {
    pub pki: Mount,
    pub listen: SocketAddr,
    /// How the API server reaches `listen`.
    pub advertise_url: String,
    pub status_listen: SocketAddr,
    /// A lone replica that keeps its identity takes its lease back at once after a crash.
    pub leader_identity: Option<String>,
    pub all_features: bool,
}

impl Serve {
    pub fn component(&self) -> Component {
        let mut args = vec![
            "serve".into(),
            flag("kubeconfig", self.pki.kubeconfig(FLOTILLA_CLIENT)),
            flag("listen", self.listen),
            flag("advertise-url", &self.advertise_url),
            flag("tls-cert-file", self.pki.certificate(FLOTILLA_SERVER)),
            flag("tls-private-key-file", self.pki.key(FLOTILLA_SERVER)),
            flag("ca-file", self.pki.certificate(CA)),
            flag("status-listen", self.status_listen),
        ];
        args.extend(self.leader_identity.iter().map(|identity| flag("leader-identity", identity)));
        args.extend(self.all_features.then(|| "--all-features".into()));
        Component {
            program: Program::Flotilla,
            args,
            ports: vec![self.listen.port(), self.status_listen.port()],
            readiness: Probe { port: self.status_listen.port(), path: "/readyz", tls: None },
        }
    }
}

/// The simulated nodes of the member whose API server listens on `api_port`, which may serve metrics too.
pub fn simulated_nodes(pki: &Mount, api_port: u16, metrics: Option<SocketAddr>) -> Component {
    let mut args = vec!["simulate-nodes".into(), flag("kubeconfig", pki.kubeconfig(NODES))];
    let Some(listen) = metrics else {
        // The node that registers last.
        let readiness = Probe { port: api_port, path: "/api/v1/nodes/node-2", tls: Some(pki.client(NODES)) };
        return Component { program: Program::Flotilla, args, ports: Vec::new(), readiness };
    };
    args.extend([
        flag("metrics-listen", listen),
        flag("tls-cert-file", pki.certificate(NODES_SERVER)),
        flag("tls-private-key-file", pki.key(NODES_SERVER)),
        flag("ca-file", pki.certificate(CA)),
        flag("client-ca-file", pki.certificate(FRONT_PROXY_CA)),
    ]);
    let readiness = Probe { port: listen.port(), path: "/readyz", tls: Some(pki.client(FRONT_PROXY_CLIENT)) };
    Component { program: Program::Flotilla, args, ports: vec![listen.port()], readiness }
}
