//! Where each kind is served.

use flotilla_object::ApiResource;

/// The second version of the two kinds whose `v1alpha1` is an aggregated API. The API server serves it by itself, so
/// it answers while `flotilla serve` does not. Its name sorts last, so that no client prefers it.
pub const TWIN: &str = "direct";

/// A kind in the version that users write, and that is stored.
pub fn published(resource: &ApiResource) -> ApiResource {
    let version = if resource.version == TWIN { "v1alpha1".into() } else { resource.version.clone() };
    ApiResource { version, ..resource.clone() }
}

pub static CLUSTER: ApiResource = ApiResource::cluster_scoped("cluster.karmada.io", TWIN, "Cluster", "clusters");
/// Not stored: `serve` answers here for those whose rights end at a namespace.
pub static VIEW: ApiResource =
    ApiResource::namespaced("cluster.karmada.io", "v1alpha1", "FlotillaView", "flotillaviews");
pub static POLICY: ApiResource =
    ApiResource::namespaced("policy.karmada.io", "v1alpha1", "PropagationPolicy", "propagationpolicies");
pub static CLUSTER_POLICY: ApiResource = ApiResource::cluster_scoped(
    "policy.karmada.io",
    "v1alpha1",
    "ClusterPropagationPolicy",
    "clusterpropagationpolicies",
);
pub static OVERRIDE_POLICY: ApiResource =
    ApiResource::namespaced("policy.karmada.io", "v1alpha1", "OverridePolicy", "overridepolicies");
pub static CLUSTER_OVERRIDE_POLICY: ApiResource =
    ApiResource::cluster_scoped("policy.karmada.io", "v1alpha1", "ClusterOverridePolicy", "clusteroverridepolicies");
pub static QUOTA: ApiResource =
    ApiResource::namespaced("policy.karmada.io", "v1alpha1", "FederatedResourceQuota", "federatedresourcequotas");
pub static TAINT_POLICY: ApiResource =
    ApiResource::cluster_scoped("policy.karmada.io", "v1alpha1", "ClusterTaintPolicy", "clustertaintpolicies");
pub static BINDING: ApiResource =
    ApiResource::namespaced("work.karmada.io", "v1alpha2", "ResourceBinding", "resourcebindings");
pub static CLUSTER_BINDING: ApiResource =
    ApiResource::cluster_scoped("work.karmada.io", "v1alpha2", "ClusterResourceBinding", "clusterresourcebindings");
pub static WORK: ApiResource = ApiResource::namespaced("work.karmada.io", "v1alpha1", "Work", "works");
pub static CUSTOMIZATION: ApiResource = ApiResource::cluster_scoped(
    "config.karmada.io",
    "v1alpha1",
    "ResourceInterpreterCustomization",
    "resourceinterpretercustomizations",
);
pub static INTERPRETER_WEBHOOKS: ApiResource = ApiResource::cluster_scoped(
    "config.karmada.io",
    "v1alpha1",
    "ResourceInterpreterWebhookConfiguration",
    "resourceinterpreterwebhookconfigurations",
);
pub static FEDERATED_HPA: ApiResource =
    ApiResource::namespaced("autoscaling.karmada.io", "v1alpha1", "FederatedHPA", "federatedhpas");
pub static CRON_FEDERATED_HPA: ApiResource =
    ApiResource::namespaced("autoscaling.karmada.io", "v1alpha1", "CronFederatedHPA", "cronfederatedhpas");
pub static MULTI_CLUSTER_SERVICE: ApiResource =
    ApiResource::namespaced("networking.karmada.io", "v1alpha1", "MultiClusterService", "multiclusterservices");
pub static MULTI_CLUSTER_INGRESS: ApiResource =
    ApiResource::namespaced("networking.karmada.io", "v1alpha1", "MultiClusterIngress", "multiclusteringresses");
pub static REBALANCER: ApiResource =
    ApiResource::cluster_scoped("apps.karmada.io", "v1alpha1", "WorkloadRebalancer", "workloadrebalancers");
pub static REMEDY: ApiResource = ApiResource::cluster_scoped("remedy.karmada.io", "v1alpha1", "Remedy", "remedies");
pub static SERVICE_EXPORT: ApiResource =
    ApiResource::namespaced("multicluster.x-k8s.io", "v1alpha1", "ServiceExport", "serviceexports");
pub static SERVICE_IMPORT: ApiResource =
    ApiResource::namespaced("multicluster.x-k8s.io", "v1alpha1", "ServiceImport", "serviceimports");
pub static RESOURCE_REGISTRY: ApiResource =
    ApiResource::cluster_scoped("search.karmada.io", TWIN, "ResourceRegistry", "resourceregistries");
pub static ROLLOUT_POLICY: ApiResource =
    ApiResource::namespaced("flotilla.io", "v1alpha1", "RolloutPolicy", "rolloutpolicies");
pub static CLUSTER_ROLLOUT_POLICY: ApiResource =
    ApiResource::cluster_scoped("flotilla.io", "v1alpha1", "ClusterRolloutPolicy", "clusterrolloutpolicies");
pub static ROLLOUT_ACTION: ApiResource =
    ApiResource::namespaced("flotilla.io", "v1alpha1", "RolloutAction", "rolloutactions");
pub static CLUSTER_ROLLOUT_ACTION: ApiResource =
    ApiResource::cluster_scoped("flotilla.io", "v1alpha1", "ClusterRolloutAction", "clusterrolloutactions");
pub static TENANT: ApiResource = ApiResource::cluster_scoped("flotilla.io", "v1alpha1", "Tenant", "tenants");
/// On a host cluster, never in a control plane.
pub static KARMADA: ApiResource = ApiResource::namespaced("operator.karmada.io", "v1alpha1", "Karmada", "karmadas");
