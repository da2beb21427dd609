//! Where the API server is reached from outside its pods.

use std::net::{IpAddr, SocketAddr};

use flotilla_object::ObjectExt;
use serde_json::Value;

use super::{API_PORT, Installation, Part, ServiceType, observe};

pub(super) struct Address {
    /// For the admin's kubeconfig.
    pub url: String,
    /// For the API server's certificate.
    pub hosts: Vec<String>,
}

/// A load balancer that has no address yet holds nothing up: its node port serves until it has.
pub(super) fn of(wanted: &Installation, service: &Value, node: Option<&str>) -> Address {
    let ingress = service.list_at(&["status", "loadBalancer", "ingress"]).iter();
    let balancers: Vec<_> = ingress.flat_map(|it| ["hostname", "ip"].map(|key| it[key].as_str())).flatten().collect();
    let advertised = wanted.exposure.advertise_address.map(|address| address.to_string());
    let inside = format!("{}.{}", wanted.service_host(Part::ApiServer), wanted.dns_domain);
    let node_port = node_port(service).and_then(|port| u16::try_from(port).ok());
    let (host, port) = match (wanted.exposure.service_type, advertised.as_deref()) {
        (ServiceType::NodePort, Some(address)) => Some(address).zip(node_port),
        (_, Some(address)) => Some((address, API_PORT)),
        (ServiceType::ClusterIp, None) => None,
        (_, None) => balancers.first().map(|host| (*host, API_PORT)).or(node.zip(node_port)),
    }
    .unwrap_or((&inside, API_PORT));
    let url = match host.parse::<IpAddr>() {
        Ok(address) => format!("https://{}", SocketAddr::new(address, port)),
        Err(_) => format!("https://{host}:{port}"),
    };
    let hosts =
        balancers.iter().copied().chain(advertised.as_deref()).chain(node).chain(service["spec"]["clusterIP"].as_str());
    Address { url, hosts: hosts.map(Into::into).collect() }
}

pub(super) fn node_port(service: &Value) -> Option<i64> {
    service["spec"]["ports"][0]["nodePort"].as_i64()
}

/// Prefers a ready node, and then one of the host's own control plane, since those come and go least.
pub(super) fn best_node(nodes: Vec<Value>) -> Option<Value> {
    let rank = |node: &Value| (!observe::is_ready(node), node.label("node-role.kubernetes.io/control-plane").is_none());
    nodes.into_iter().filter(|node| of_node(node).is_some()).min_by_key(rank)
}

pub(super) fn of_node(node: &Value) -> Option<&str> {
    let all = node.list_at(&["status", "addresses"]).iter();
    let numeric = all.filter(|entry| entry.str_at(&["address"]).parse::<IpAddr>().is_ok());
    numeric.min_by_key(|entry| entry["type"] != "InternalIP").map(|entry| entry.str_at(&["address"]))
}
