//! A cluster's Kubernetes objects, shaped as m3db-operator shapes them so that taking over changes none.

mod drift;
mod pod;
pub mod set;

use flotilla_object::{ObjectExt, StringMap, yaml};
use flotilla_runtime::manifest;
use k8s_openapi::api::core::v1::{ConfigMap, Service, ServicePort, ServiceSpec};
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};

use crate::names::{self, APP, CLIENT_PORT, CLUSTER, COMPONENT, COORDINATOR_PORT, NODE};
use crate::resource::Cluster;

const CONFIG_KEY: &str = "m3.yml";
const IDENTITY_DIRECTORY: &str = "/etc/m3db/pod-identity";
const HTTP_NODE_PORT: u16 = 9002;
const NODE_PORTS: [(&str, u16); 5] = [
    ("client", CLIENT_PORT),
    ("cluster", 9001),
    ("http-node", HTTP_NODE_PORT),
    ("http-cluster", 9003),
    ("debug", 9004),
];
const COORDINATOR_PORTS: [(&str, u16); 2] = [("coordinator", COORDINATOR_PORT), ("coord-metrics", 7203)];
const CARBON_PORT: (&str, u16) = ("coord-carbon", 7204);

/// Leaves out an object's own zero values, as Go does.
pub fn trim(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !(value.is_null() || *value == false || *value == "" || *value == json!([])));
    }
    object
}

/// The operator's own marks, with `more`. A selector holds nothing else, so that the user's labels can change.
pub fn marks(cluster: &Cluster, more: &[(&str, &str)]) -> StringMap {
    let pairs = [&[APP, (CLUSTER, cluster.name())], more].concat();
    pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
}

/// Later entries win.
fn merged<const N: usize>(maps: [&StringMap; N]) -> StringMap {
    maps.into_iter().flat_map(StringMap::clone).collect()
}

pub fn metadata(cluster: &Cluster, name: &str) -> ObjectMeta {
    let owners = vec![manifest::owner(cluster.as_owner())];
    ObjectMeta { owner_references: Some(owners), ..manifest::named_in(&cluster.metadata.namespace, name) }
}

/// `first`, and then the coordinator's.
fn ports(cluster: &Cluster, first: &[(&'static str, u16)]) -> Vec<(String, i32)> {
    let carbon = cluster.spec.enable_carbon_ingester.then_some(&CARBON_PORT);
    first.iter().chain(&COORDINATOR_PORTS).chain(carbon).map(|&(name, port)| (name.into(), port.into())).collect()
}

/// The nodes' Service, then the coordinators'.
pub fn services(cluster: &Cluster) -> [Value; 2] {
    let nodes = marks(cluster, &[(COMPONENT, NODE)]);
    let labelled = |name: String, component| {
        let labels = merged([&cluster.spec.labels, &marks(cluster, &[(COMPONENT, component)])]);
        ObjectMeta { labels: Some(labels), ..metadata(cluster, &name) }
    };
    let port =
        |(name, port)| ServicePort { name: Some(name), port, protocol: Some("TCP".into()), ..Default::default() };
    let spec = |selector: &StringMap, first| ServiceSpec {
        type_: Some("ClusterIP".into()),
        selector: Some(selector.clone()),
        ports: Some(ports(cluster, first).into_iter().map(port).collect()),
        ..Default::default()
    };
    let headless = Service {
        metadata: ObjectMeta {
            annotations: Some(merged([&marks(cluster, &[]), &cluster.spec.annotations])),
            ..labelled(names::node_service(cluster.name()), NODE)
        },
        spec: Some(ServiceSpec {
            cluster_ip: Some("None".into()),
            // A node's peers must find it while it bootstraps, and so must the operator.
            publish_not_ready_addresses: Some(true),
            ..spec(&nodes, &NODE_PORTS[..])
        }),
        status: None,
    };
    let external = cluster.spec.external_coordinator.as_ref().map(|it| &it.selector).filter(|it| !it.is_empty());
    let coordinators = Service {
        metadata: labelled(names::coordinator_service(cluster.name()), "coordinator"),
        spec: Some(spec(external.unwrap_or(&nodes), &[])),
        status: None,
    };
    [json!(headless), json!(coordinators)]
}

/// `live` with what the spec decides. Its type, its other ports and its other labels are the user's.
pub fn revise_service(live: &Value, wanted: &Value) -> Value {
    let mut revised = live.clone();
    wanted.labels().for_each(|(key, value)| revised.set_label(key, value));
    wanted.annotations().for_each(|(key, value)| revised.set_annotation(key, value));

    // m3db-operator selects by the user's labels too, which does no harm while the pods still have them.
    let [held, selector] = [live, wanted].map(|service| &service["spec"]["selector"]);
    let is_sound = |(key, value)| selector[key] == value || wanted.label(key) == Some(value);
    if !(selector.strings_at(&[]).all(|(key, value)| held[key] == value) && held.strings_at(&[]).all(is_sound)) {
        revised["spec"]["selector"] = selector.clone();
    }

    let is_carbon = |port: &Value| port["name"] == CARBON_PORT.0;
    let mut ports = live.list_at(&["spec", "ports"]).to_vec();
    match wanted.list_at(&["spec", "ports"]).iter().find(|port| is_carbon(port)) {
        Some(carbon) if ports.iter().all(|port| !is_carbon(port) && port["port"] != carbon["port"]) => {
            ports.push(carbon.clone());
        }
        Some(_) => {}
        None => ports.retain(|port| !is_carbon(port)),
    }
    revised["spec"]["ports"] = ports.into();
    revised
}

/// The generated configuration, unless the spec names another.
pub fn config_map(cluster: &Cluster) -> Option<Value> {
    let spec = &cluster.spec;
    let carbon = json!({"carbon": {"ingester": {"listenAddress": format!("0.0.0.0:{}", CARBON_PORT.1)}}});
    let service = json!({
        "env": cluster.environment(), "zone": spec.zone(), "service": "m3db", "cacheDir": "/var/lib/m3kv",
        "etcdClusters": [{"zone": spec.zone(), "endpoints": spec.etcd_endpoints}],
    });
    let config = json!({
        "coordinator": if spec.enable_carbon_ingester { carbon } else { json!({}) },
        "db": {
            "hostID": {"resolver": "file", "file": {"path": format!("{IDENTITY_DIRECTORY}/identity"), "timeout": "5m"}},
            "client": {"writeConsistencyLevel": "majority", "readConsistencyLevel": "unstrict_majority"},
            "discovery": {"config": {"service": service}},
        },
    });
    let text = yaml::to_string(&config).unwrap_or_else(|_| config.to_string());
    let metadata = metadata(cluster, &names::config_map(cluster.name()));
    let object = json!(ConfigMap { metadata, data: Some([(CONFIG_KEY.into(), text)].into()), ..Default::default() });
    spec.config_map_name.is_none().then_some(object)
}

/// `live` with the wanted configuration. Another spelling of the same one stays.
pub fn revise_config_map(live: &Value, wanted: &Value) -> Value {
    let path = ["data", CONFIG_KEY];
    let meaning = |object: &Value| yaml::documents(object.str_at(&path).as_bytes()).ok();
    let mut revised = live.clone();
    if live.at(&path) != wanted.at(&path) && meaning(live) != meaning(wanted) {
        revised.set_at(&path, wanted.str_at(&path));
    }
    revised
}

/// Lets an eviction take so many of the nodes' pods at once.
pub fn budget(cluster: &Cluster, api_version: &str, spare: i64) -> Value {
    let metadata =
        ObjectMeta { labels: Some(marks(cluster, &[])), ..metadata(cluster, &names::node_service(cluster.name())) };
    let spec = PodDisruptionBudgetSpec {
        max_unavailable: Some(IntOrString::Int(spare.try_into().unwrap_or(0))),
        selector: Some(manifest::selector(marks(cluster, &[(COMPONENT, NODE)]))),
        ..Default::default()
    };
    let mut budget = json!(PodDisruptionBudget { metadata, spec: Some(spec), status: None });
    // The beta version, which is all that Kubernetes 1.20 has, has the same fields.
    budget["apiVersion"] = api_version.into();
    budget
}

/// The UID of an object's controller. Its kind does not count, since m3db-operator writes that in lower case.
pub fn controller(object: &Value) -> Option<&str> {
    let owners = object.list_at(&["metadata", "ownerReferences"]);
    owners.iter().find(|owner| owner["controller"] == true).map(|owner| owner.str_at(&["uid"]))
}
