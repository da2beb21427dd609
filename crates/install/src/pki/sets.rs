//! The certificates of each part of an installation. No two parts share an authority.

use flotilla_api::{keys::namespace, names::APIS_SERVICE};

use super::{Authority, Leaf, Set};

/// The name that a member's API server expects in the certificate of the simulated metrics.
const METRICS_HOST: &str = "simulated-metrics.kube-system.svc";

/// The authority of a part: its servers' and its users'.
pub const CA: &str = "ca";
/// Serves etcd or the API server.
pub const SERVER: &str = "server";
/// What an API server shows to etcd.
pub const ETCD_CLIENT: &str = "client";
/// A person who may do anything.
pub const ADMIN: &str = "admin";
/// kube-controller-manager, as a client and as the server of its health check.
pub const CONTROLLER_MANAGER: &str = "controller-manager";
/// Signs [`FRONT_PROXY_CLIENT`] and nothing else, since its holder may speak for any user.
pub const FRONT_PROXY_CA: &str = "front-proxy-ca";
/// What the API server shows to aggregated APIs.
pub const FRONT_PROXY_CLIENT: &str = "front-proxy-client";
/// Signs ServiceAccount tokens.
pub const SERVICE_ACCOUNT: &str = "service-account";
/// `flotilla serve` as a client. It is not the admin, because admission tells its writes from users'.
pub const FLOTILLA_CLIENT: &str = "flotilla";
/// Serves admission and the aggregated APIs.
pub const FLOTILLA_SERVER: &str = "flotilla-server";
/// The simulated nodes of a member.
pub const NODES: &str = "nodes";
/// Serves those nodes' metrics.
pub const NODES_SERVER: &str = "nodes-server";

const MASTERS: Option<&str> = Some("system:masters");

/// An etcd cluster, called `name` in its authority's subject, that answers at `hosts`.
pub fn etcd(name: &str, hosts: &[String]) -> Set {
    // etcd shows its serving certificate when it dials its peers, and itself.
    let server = Leaf { client: true, ..server(SERVER, "etcd", hosts) };
    let leaves = vec![server, client(ETCD_CLIENT, "kube-apiserver", None)];
    Set { authorities: vec![Authority { name: CA, common_name: format!("{name} CA"), leaves }], ..Set::default() }
}

/// A control plane whose API server answers at `hosts`, and whose `flotilla serve` at `flotilla_hosts`.
pub fn plane(name: &str, hosts: &[String], flotilla_hosts: &[String]) -> Set {
    // The API server expects this name of an aggregated API, wherever the Service points.
    let served = [flotilla_hosts, &[format!("{APIS_SERVICE}.{}.svc", namespace::SYSTEM)]].concat();
    let flotilla = [client(FLOTILLA_CLIENT, "system:flotilla", MASTERS), server(FLOTILLA_SERVER, "flotilla", &served)];
    cluster(name, hosts, flotilla)
}

/// A member with simulated nodes, whose API server answers at `hosts`.
pub fn member(name: &str, hosts: &[String]) -> Set {
    let metrics = server(NODES_SERVER, "simulated-metrics", &["127.0.0.1".into(), METRICS_HOST.into()]);
    cluster(name, hosts, [client(NODES, "system:simulated-nodes", MASTERS), metrics])
}

fn cluster(name: &str, hosts: &[String], more: impl IntoIterator<Item = Leaf>) -> Set {
    let controllers = client(CONTROLLER_MANAGER, "system:kube-controller-manager", MASTERS);
    let mut leaves = vec![
        server(SERVER, "kube-apiserver", hosts),
        client(ADMIN, "system:admin", MASTERS),
        Leaf { hosts: vec!["127.0.0.1".into()], ..controllers },
    ];
    leaves.extend(more);
    let front_proxy = Authority {
        name: FRONT_PROXY_CA,
        common_name: format!("{name} front proxy CA"),
        leaves: vec![client(FRONT_PROXY_CLIENT, FRONT_PROXY_CLIENT, None)],
    };
    Set {
        authorities: vec![Authority { name: CA, common_name: format!("{name} CA"), leaves }, front_proxy],
        signing_keys: vec![SERVICE_ACCOUNT],
        ..Set::default()
    }
}

fn server(name: &'static str, common_name: &'static str, hosts: &[String]) -> Leaf {
    Leaf { name, common_name, organization: None, hosts: hosts.to_vec(), client: false }
}

fn client(name: &'static str, common_name: &'static str, organization: Option<&'static str>) -> Leaf {
    Leaf { name, common_name, organization, hosts: Vec::new(), client: true }
}
