//! kube-apiserver and kube-controller-manager.

use std::net::SocketAddr;

use super::{Component, EtcdAccess, Mount, Probe, Program, flag};
use crate::pki::public_key_file;
use crate::pki::sets::{ADMIN, CA, CONTROLLER_MANAGER, FRONT_PROXY_CA, FRONT_PROXY_CLIENT, SERVER, SERVICE_ACCOUNT};

/// What a cluster is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Stores templates, and must never act on them.
    Plane,
    /// Runs workloads, on nodes that have no kubelet.
    Member,
    /// A member that stores workloads and makes no pods.
    BareMember,
}

#[derive(Clone, Debug)]
pub struct ApiServer {
    pub role: Role,
    pub pki: Mount,
    pub listen: SocketAddr,
    pub etcd: EtcdAccess,
}

impl ApiServer {
    /// The variables that have Go collect garbage less often, for as long as the heap fits well within `memory` bytes.
    ///
    /// At Go's default that takes a sixth of the time of a control plane's API server.
    pub fn collector(memory: i64) -> [(&'static str, String); 2] {
        [("GOGC", "400".into()), ("GOMEMLIMIT", (memory / 5 * 4).to_string())]
    }

    pub fn component(&self) -> Component {
        let Self { role, pki, listen, etcd } = self;
        let unwanted_admission = match role {
            // They write into templates, or ask of them, what only makes sense where those run.
            Role::Plane => {
                "StorageObjectInUseProtection,ServiceAccount,DefaultIngressClass,DefaultStorageClass,LimitRanger,PersistentVolumeClaimResize"
            }
            // It taints new nodes, and the controller that would lift the taint is off.
            Role::Member | Role::BareMember => "TaintNodesByCondition",
        };
        let args = vec![
            flag("bind-address", listen.ip()),
            flag("secure-port", listen.port()),
            flag("advertise-address", listen.ip()),
            // No pod reaches these servers through the `kubernetes` Service, whose endpoints may not be loopback.
            flag("endpoint-reconciler-type", "none"),
            flag("service-cluster-ip-range", "10.96.0.0/16"),
            flag("etcd-servers", etcd.servers.join(",")),
            flag("etcd-prefix", &etcd.prefix),
            flag("etcd-cafile", &etcd.tls.authority),
            flag("etcd-certfile", &etcd.tls.certificate),
            flag("etcd-keyfile", &etcd.tls.key),
            flag("tls-cert-file", pki.certificate(SERVER)),
            flag("tls-private-key-file", pki.key(SERVER)),
            flag("client-ca-file", pki.certificate(CA)),
            flag("authorization-mode", "Node,RBAC"),
            flag("enable-bootstrap-token-auth", true),
            flag("allow-privileged", true),
            flag("disable-admission-plugins", unwanted_admission),
            flag("service-account-issuer", "https://kubernetes.default.svc"),
            // This flag refuses an EC private key in PKCS#8 form.
            flag("service-account-key-file", pki.file(&public_key_file(SERVICE_ACCOUNT))),
            flag("service-account-signing-key-file", pki.key(SERVICE_ACCOUNT)),
            flag("proxy-client-cert-file", pki.certificate(FRONT_PROXY_CLIENT)),
            flag("proxy-client-key-file", pki.key(FRONT_PROXY_CLIENT)),
            flag("requestheader-client-ca-file", pki.certificate(FRONT_PROXY_CA)),
            flag("requestheader-allowed-names", FRONT_PROXY_CLIENT),
            flag("requestheader-username-headers", "X-Remote-User"),
            flag("requestheader-group-headers", "X-Remote-Group"),
            flag("requestheader-extra-headers-prefix", "X-Remote-Extra-"),
        ];
        let readiness = Probe { port: listen.port(), path: "/readyz", tls: Some(pki.client(ADMIN)) };
        Component { program: Program::KubeApiserver, args, ports: vec![listen.port()], readiness }
    }
}

#[derive(Clone, Debug)]
pub struct ControllerManager {
    pub role: Role,
    pub pki: Mount,
    /// Where its health check answers.
    pub listen: SocketAddr,
    /// Needed when it has several replicas. A lone one starts faster without.
    pub leader_elect: bool,
}

impl ControllerManager {
    pub fn component(&self) -> Component {
        const HOUSEKEEPING: &str = "namespace,garbagecollector,serviceaccount-token,clusterrole-aggregation";
        let Self { role, pki, listen, leader_elect } = self;
        let controllers = match role {
            Role::Plane => {
                format!("{HOUSEKEEPING},ttl-after-finished,bootstrapsigner,tokencleaner,csrcleaner,csrsigning")
            }
            // Those three expect kubelets, a pod network and a directory of volume plugins.
            Role::Member => "*,-nodelifecycle,-nodeipam,-attachdetach".into(),
            Role::BareMember => HOUSEKEEPING.into(),
        };
        let args = vec![
            flag("kubeconfig", pki.kubeconfig(CONTROLLER_MANAGER)),
            flag("controllers", controllers),
            flag("leader-elect", leader_elect),
            flag("bind-address", listen.ip()),
            flag("secure-port", listen.port()),
            flag("tls-cert-file", pki.certificate(CONTROLLER_MANAGER)),
            flag("tls-private-key-file", pki.key(CONTROLLER_MANAGER)),
            flag("root-ca-file", pki.certificate(CA)),
            flag("service-account-private-key-file", pki.key(SERVICE_ACCOUNT)),
            flag("cluster-signing-cert-file", pki.certificate(CA)),
            flag("cluster-signing-key-file", pki.key(CA)),
            // At the default of 20 requests a second, deleting a namespace full of templates takes minutes.
            flag("kube-api-qps", 200),
            flag("kube-api-burst", 400),
        ];
        let readiness = Probe { port: listen.port(), path: "/healthz", tls: Some(pki.client(CONTROLLER_MANAGER)) };
        Component { program: Program::KubeControllerManager, args, ports: vec![listen.port()], readiness }
    }
}
