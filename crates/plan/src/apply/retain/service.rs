//! The addresses and ports that a member allocated to a Service.

use flotilla_object::ObjectExt;
use serde_json::Value;

use super::fields::{default, default_spec, list_mut};

/// Keeps each allocation only while the Service's type has a use for it, or a change of type would be refused.
pub(super) fn allocations(desired: &mut Value, observed: &Value) {
    let kind = desired.str_at(&["spec", "type"]).to_owned();
    if kind == "ExternalName" {
        return;
    }
    addresses(desired, observed);
    let balanced = kind == "LoadBalancer";
    if balanced && observed.str_at(&["spec", "type"]) == "LoadBalancer" {
        default_spec(desired, observed, &["loadBalancerClass"]);
        if desired.str_at(&["spec", "externalTrafficPolicy"]) == "Local" {
            default_spec(desired, observed, &["healthCheckNodePort"]);
        }
    }
    let declines = desired.at(&["spec", "allocateLoadBalancerNodePorts"]) == Some(&Value::Bool(false));
    if kind == "NodePort" || (balanced && !declines) {
        node_ports(desired, observed);
    }
}

fn addresses(desired: &mut Value, observed: &Value) {
    default_spec(desired, observed, &["clusterIP", "ipFamilyPolicy"]);
    let single = desired.str_at(&["spec", "ipFamilyPolicy"]) == "SingleStack";
    let same_address = desired.at(&["spec", "clusterIP"]) == observed.at(&["spec", "clusterIP"]);
    for field in ["clusterIPs", "ipFamilies"] {
        let path = ["spec", field];
        if same_address && desired.at(&path).is_none() {
            default(desired, observed, &path);
            // Going back to one family gives up the second address.
            if single && let Some(list) = desired.at_mut(&path).and_then(Value::as_array_mut) {
                list.truncate(1);
            }
        }
    }
}

/// A port is the same one if it has the same name or, having been renamed, the same number and protocol.
fn node_ports(desired: &mut Value, observed: &Value) {
    fn protocol(port: &Value) -> &str {
        port.get("protocol").and_then(Value::as_str).unwrap_or("TCP")
    }
    let by_name = |a: &Value, b: &Value| a.str_at(&["name"]) == b.str_at(&["name"]);
    let by_number = |a: &Value, b: &Value| a.get("port") == b.get("port") && protocol(a) == protocol(b);

    let ports = list_mut(desired, &["spec", "ports"]);
    let mut taken: Vec<_> = ports.iter().filter_map(|port| Some((port.int_at(&["nodePort"])?, port.clone()))).collect();
    for is_same in [by_name, by_number] {
        for port in ports.iter_mut().filter(|port| port.at(&["nodePort"]).is_none()) {
            let held = observed.list_at(&["spec", "ports"]).iter().find(|held| is_same(port, held));
            // TCP and UDP may share a node port.
            if let Some(number) = held.and_then(|held| held.int_at(&["nodePort"]))
                && !taken.iter().any(|(used, by)| *used == number && protocol(by) == protocol(port))
            {
                port.set_at(&["nodePort"], number);
                taken.push((number, port.clone()));
            }
        }
    }
}
