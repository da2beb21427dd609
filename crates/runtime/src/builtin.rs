//! Kinds that every supported Kubernetes serves.

use flotilla_object::ApiResource;

pub static CONFIG_MAP: ApiResource = ApiResource::namespaced("", "v1", "ConfigMap", "configmaps");
pub static EVENT: ApiResource = ApiResource::namespaced("", "v1", "Event", "events");
pub static NAMESPACE: ApiResource = ApiResource::cluster_scoped("", "v1", "Namespace", "namespaces");
pub static NODE: ApiResource = ApiResource::cluster_scoped("", "v1", "Node", "nodes");
pub static POD: ApiResource = ApiResource::namespaced("", "v1", "Pod", "pods");
pub static SECRET: ApiResource = ApiResource::namespaced("", "v1", "Secret", "secrets");
pub static SERVICE: ApiResource = ApiResource::namespaced("", "v1", "Service", "services");
pub static SERVICE_ACCOUNT: ApiResource = ApiResource::namespaced("", "v1", "ServiceAccount", "serviceaccounts");
pub static REPLICA_SET: ApiResource = ApiResource::namespaced("apps", "v1", "ReplicaSet", "replicasets");
pub static DEPLOYMENT: ApiResource = ApiResource::namespaced("apps", "v1", "Deployment", "deployments");
pub static STATEFUL_SET: ApiResource = ApiResource::namespaced("apps", "v1", "StatefulSet", "statefulsets");
pub static CLAIM: ApiResource = ApiResource::namespaced("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims");
pub static LEASE: ApiResource = ApiResource::namespaced("coordination.k8s.io", "v1", "Lease", "leases");
pub static ROLE: ApiResource = ApiResource::namespaced("rbac.authorization.k8s.io", "v1", "Role", "roles");
pub static ROLE_BINDING: ApiResource =
    ApiResource::namespaced("rbac.authorization.k8s.io", "v1", "RoleBinding", "rolebindings");
pub static CLUSTER_ROLE: ApiResource =
    ApiResource::cluster_scoped("rbac.authorization.k8s.io", "v1", "ClusterRole", "clusterroles");
pub static CLUSTER_ROLE_BINDING: ApiResource =
    ApiResource::cluster_scoped("rbac.authorization.k8s.io", "v1", "ClusterRoleBinding", "clusterrolebindings");
pub static CUSTOM_RESOURCE_DEFINITION: ApiResource =
    ApiResource::cluster_scoped("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions");
pub static API_SERVICE: ApiResource =
    ApiResource::cluster_scoped("apiregistration.k8s.io", "v1", "APIService", "apiservices");
pub static MUTATING_WEBHOOK_CONFIGURATION: ApiResource = ApiResource::cluster_scoped(
    "admissionregistration.k8s.io",
    "v1",
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations",
);
pub static VALIDATING_WEBHOOK_CONFIGURATION: ApiResource = ApiResource::cluster_scoped(
    "admissionregistration.k8s.io",
    "v1",
    "ValidatingWebhookConfiguration",
    "validatingwebhookconfigurations",
);
