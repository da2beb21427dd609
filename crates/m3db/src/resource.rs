//! The `M3DBCluster` kind. Doc comments on types and fields are what `kubectl explain` prints.

mod namespace;
mod status;

use flotilla_api::crds::{self, AnyObject, age, condition, number, text, wide};
use flotilla_object::{ApiResource, Nulls, ObjectMeta, OwnerReference, StringMap, drop_nulls};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::namespace::{Aggregation, Namespace, Options};
pub use self::status::*;
use crate::names;

pub static M3DB_CLUSTER: ApiResource =
    ApiResource::namespaced("operator.m3db.io", "v1alpha1", "M3DBCluster", "m3dbclusters");

/// A cluster of M3DB nodes, with its placement and namespaces.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct Cluster {
    #[serde(default)]
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

/// What the cluster should be. A change to its pods reaches a StatefulSet once that has the annotation
/// operator.m3db.io/update=enabled.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// The image of m3dbnode.
    pub image: String,
    /// How many copies each shard has. It must equal the number of isolation groups, and cannot change.
    pub replication_factor: i64,
    /// How many shards the data is split into. It cannot change.
    pub number_of_shards: i64,
    /// Each holds one copy of every shard, in a StatefulSet of its own.
    pub isolation_groups: Vec<IsolationGroup>,
    /// M3's namespaces. Removing one that the operator created deletes it.
    pub namespaces: Vec<Namespace>,
    /// The etcd that holds M3's metadata, for the generated configuration.
    pub etcd_endpoints: Vec<String>,
    /// A ConfigMap with the key m3.yml, to use instead of the generated one.
    pub config_map_name: Option<String>,
    /// Leaves the placement and the namespaces in etcd when the cluster is deleted.
    pub keep_etcd_data_on_delete: bool,
    /// Stops every change, deletion included. New pods still get their identity.
    pub frozen: bool,
    /// Refuses to take any instance or pod away.
    pub prevent_scale_down: bool,
    /// Takes Graphite metrics on port 7204.
    pub enable_carbon_ingester: bool,
    /// Lets the operator, not Kubernetes, restart the pods in an update.
    pub on_delete_update_strategy: bool,
    /// Starts a group's pods all at once, as it does when unset.
    pub parallel_pod_management: Option<bool>,
    /// What makes a pod a new instance, as a new volume always does. Unset, nothing else does, except in a cluster
    /// whose instances are known by PodUID already.
    pub pod_identity_config: Option<PodIdentityConfig>,
    /// An instance's address, over {{ .PodName }}, {{ .M3DBService }}, {{ .PodNamespace }} and {{ .Port }}.
    pub node_endpoint_format: String,
    /// M3's zone, which is embedded unless set. It cannot change.
    pub zone: String,
    /// Coordinators to use instead of those inside the nodes.
    pub external_coordinator: Option<ExternalCoordinator>,
    /// A PersistentVolumeClaim for each pod's data. Without one, the data is in an emptyDir.
    pub data_dir_volume_claim_template: Option<Passed>,
    /// For the Services, the StatefulSets and the pods.
    pub labels: StringMap,
    /// For the nodes' Service, the StatefulSets and the pods.
    pub annotations: StringMap,
    pub pod_metadata: PodMetadata,
    /// That of the database's container. Unset, it adds the capability SYS_RESOURCE.
    pub security_context: Option<Passed>,
    /// The requests and limits of the database's container.
    pub container_resources: Option<Passed>,
    /// More variables for the database's container.
    pub env_vars: Vec<Passed>,
    /// That of the pods.
    pub pod_security_context: Option<Passed>,
    /// Secrets with which to pull the pods' images.
    pub image_pull_secrets: Vec<Passed>,
    /// The taints that the pods tolerate.
    pub tolerations: Vec<Passed>,
    /// The pods' PriorityClass.
    pub priority_class_name: String,
    /// The pods' DNS policy, which is ClusterFirst unless set.
    pub dns_policy: String,
    /// Runs the pods in their nodes' network.
    pub host_network: bool,
    /// The pods' account.
    pub service_account_name: String,
    /// Containers that run before the database.
    pub init_containers: Vec<Passed>,
    /// Volumes for the init containers.
    pub init_volumes: Vec<Passed>,
    /// Containers that run beside the database.
    pub sidecar_containers: Vec<Passed>,
    /// Volumes for the sidecars.
    pub sidecar_volumes: Vec<Passed>,
}

/// As in Kubernetes's own API.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Passed(#[schemars(with = "AnyObject")] pub Value);

/// Pods that may fail together, such as those of one zone.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IsolationGroup {
    /// It cannot change.
    pub name: String,
    /// How many pods share the group's copy of the data.
    pub num_instances: i64,
    /// A node must match all of these.
    #[serde(default)]
    pub node_affinity_terms: Vec<NodeAffinityTerm>,
    /// Keeps each pod apart from every other M3DB pod of the Kubernetes namespace.
    #[serde(default)]
    pub use_pod_anti_affinity: bool,
    /// The node label by which they are kept apart.
    #[serde(default, rename = "podAffinityToplogyKey")]
    pub topology_key: String,
    /// Replaces the class in dataDirVolumeClaimTemplate.
    #[serde(default)]
    pub storage_class_name: String,
}

/// A node label, and the values that it may have.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct NodeAffinityTerm {
    pub key: String,
    pub values: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct PodIdentityConfig {
    /// Any of PodUID, NodeName and NodeSpecProviderID. The pod's name always counts.
    pub sources: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ExternalCoordinator {
    /// Their pods, for the coordinator Service.
    pub selector: StringMap,
    /// Their HOST:PORT, for the operator.
    pub service_endpoint: String,
}

/// More labels and annotations for the pods. The other fields are refused.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PodMetadata {
    pub labels: StringMap,
    pub annotations: StringMap,
    pub name: String,
    pub namespace: String,
    pub finalizers: Vec<String>,
}

impl Cluster {
    /// m3db-operator stored a null for some fields that were left out, such as `dnsPolicy`.
    pub fn read(mut stored: Value) -> serde_json::Result<Self> {
        drop_nulls(&mut stored, |_, _| Nulls::Drop);
        serde_json::from_value(stored)
    }

    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// What keeps its keys in etcd apart from those of other clusters.
    pub fn environment(&self) -> String {
        format!("{}/{}", self.metadata.namespace, self.metadata.name)
    }

    /// Its type and identity, as a patch or an event needs them.
    pub fn stub(&self) -> Value {
        let ObjectMeta { name, namespace, uid, resource_version, .. } = &self.metadata;
        let metadata = json!({"name": name, "namespace": namespace, "uid": uid, "resourceVersion": resource_version});
        json!({"apiVersion": M3DB_CLUSTER.api_version(), "kind": M3DB_CLUSTER.kind, "metadata": metadata})
    }

    pub fn as_owner(&self) -> OwnerReference {
        OwnerReference::controller(&self.stub())
    }
}

impl Spec {
    pub fn zone(&self) -> &str {
        if self.zone.is_empty() { names::DEFAULT_ZONE } else { &self.zone }
    }

    /// That of the external coordinators, if it is given.
    pub fn coordinator_endpoint(&self) -> Option<&str> {
        self.external_coordinator.as_ref().map(|it| it.service_endpoint.as_str()).filter(|it| !it.is_empty())
    }
}

pub fn crd() -> Value {
    let columns = [
        text("State", ".status.state"),
        condition(READY),
        text("Reason", ".status.conditions[?(@.type==\"Ready\")].reason"),
        condition(UP_TO_DATE),
        number("Replicas", ".spec.replicationFactor"),
        number("Shards", ".spec.numberOfShards"),
        age(),
        wide("Message", ".status.message"),
    ];
    let mut crd = crds::define::<Cluster>(&M3DB_CLUSTER, &[], &columns);
    drop_defaults(&mut crd);
    // A CRD that was made through v1beta1 has this set, and an apply that is silent on it would leave it so.
    crd["spec"]["preserveUnknownFields"] = false.into();
    crd
}

/// The derive states every field's zero value as its default, and the API server would write them all out.
fn drop_defaults(schema: &mut Value) {
    match schema {
        Value::Object(fields) => {
            fields.remove("default");
            fields.values_mut().for_each(drop_defaults);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_defaults),
        _ => {}
    }
}
