//! Every setting of `init`: its flag, its field in the configuration file, or both.

use std::sync::LazyLock;

/// How a setting is written in the configuration file. On the command line each is text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Text,
    Number,
    /// Its flag is separated by commas, and may be repeated.
    List,
    /// `{name, value}` items; as a flag, `--name=value,--other`.
    Arguments,
    /// Text by key; as a flag, `key=value,other=value`.
    Map,
    /// One of Kubernetes's structures, passed on as it is.
    Object,
    Objects,
}

#[derive(Debug)]
pub struct Setting {
    /// The flag's name, if there is a flag.
    pub key: String,
    /// The path below `spec`; empty if there is no field.
    pub field: String,
    pub shape: Shape,
    /// Empty if there is no flag.
    pub help: String,
    pub heading: &'static str,
}

pub const ETCD: &str = "etcd";
pub const API_SERVER: &str = "karmada-apiserver";
pub const CONTROLLERS: &str = "karmada-kube-controller-manager";
pub const KARMADA_CONTROLLERS: &str = "karmada-controller-manager";
/// Flotilla itself, then the components that it replaces: the order in which their settings prevail.
pub const FLOTILLA_AND_REPLACED: [&str; 5] =
    ["flotilla", KARMADA_CONTROLLERS, "karmada-scheduler", "karmada-webhook", "karmada-aggregated-apiserver"];

pub const LOCAL_ETCD: &str = "etcd in pods";
pub const EXTERNAL_ETCD: &str = "External etcd";
const SUPERSEDED: &str = "Superseded, and accepted as karmadactl takes them";

type Row = (&'static str, &'static str, Shape, &'static str);

#[rustfmt::skip]
const GROUPS: [(&str, &[Row]); 7] = {
    use Shape::{List, Map, Number, Object, Text};
    [
    ("Options", &[
        ("image", "images.flotilla", Text, "Flotilla's image [default: REGISTRY/flotilla:VERSION, given --private-image-registry]"),
        ("kubeconfig", "hostCluster.kubeconfig", Text, "The host cluster's kubeconfig [default: as kubectl]"),
        ("context", "hostCluster.context", Text, "The host cluster's context [default: the current one]"),
        ("host-endpoint", "hostCluster.apiEndpoint", Text, ""),
        ("host-secret", "hostCluster.secretRef", Object, ""),
        ("namespace", "components.karmadaAPIServer.networking.namespace", Text, "The namespace on the host [default: karmada-system]"),
        ("host-cluster-domain", "hostCluster.domain", Text, "The host's DNS domain [default: cluster.local]"),
        ("karmada-data", "karmadaDataPath", Text, "The directory for the admin kubeconfig [default: /etc/karmada, or ~/.karmada if that is not writable]"),
        ("wait-component-ready-timeout", "waitComponentReadyTimeout", Number, "Seconds to wait for each stage; 0 for no limit [default: 120]"),
    ]),
    ("Access and certificates", &[
        ("port", "components.karmadaAPIServer.networking.port", Number, "The API server's NodePort [default: 32443]"),
        ("service-type", "components.karmadaAPIServer.serviceType", Text, ""),
        ("service-annotations", "components.karmadaAPIServer.serviceAnnotations", Map, ""),
        ("karmada-apiserver-advertise-address", "components.karmadaAPIServer.advertiseAddress", Text, "The IP address in the admin kubeconfig [default: a node's]"),
        ("cert-external-ip", "certificates.externalIP", List, "More IP addresses for the API server's certificate"),
        ("cert-external-dns", "certificates.externalDNS", List, "More DNS names for the API server's certificate"),
        ("cert-validity-period", "certificates.validityPeriod", Text, "How long certificates last [default: 8760h]"),
        ("ca-cert-file", "certificates.caCertFile", Text, "Your own CA's certificate [default: a new CA]"),
        ("ca-key-file", "certificates.caKeyFile", Text, "That CA's key"),
    ]),
    ("Images", &[
        ("private-image-registry", "images.privateRegistry.registry", Text, "The registry of every image"),
        ("kube-image-registry", "images.kubeImageRegistry", Text, "The registry of the Kubernetes and etcd images, if it is another"),
        ("kube-image-mirror-country", "images.kubeImageMirrorCountry", Text, "Take those images from a public mirror: cn or global"),
        ("kube-image-tag", "images.kubeImageTag", Text, "The control plane's Kubernetes version, v1.28 or later"),
        ("image-pull-policy", "images.imagePullPolicy", Text, "Always, IfNotPresent or Never [default: IfNotPresent]"),
        ("image-pull-secrets", "images.imagePullSecrets", List, "Secrets in the namespace with which to pull"),
    ]),
    (LOCAL_ETCD, &[
        ("etcd-storage-mode", "etcd.local.storageMode", Text, "hostPath, PVC or emptyDir [default: hostPath, or PVC on OpenShift]"),
        ("etcd-data", "etcd.local.dataPath", Text, "With hostPath, the directory on the node [default: /var/lib/karmada-etcd]"),
        ("etcd-node-selector-labels", "etcd.local.nodeSelectorLabels", Map, "Labels of the nodes that etcd may run on"),
        ("etcd-pvc-size", "etcd.local.pvcSize", Text, "With PVC, each claim's size [default: 5Gi]"),
        ("storage-classes-name", "etcd.local.storageClassesName", Text, "With PVC, the storage class [default: the host's default]"),
    ]),
    (EXTERNAL_ETCD, &[
        ("external-etcd-servers", "etcd.external.endpoints", List, "The URLs of an etcd of yours, in place of one in pods"),
        ("external-etcd-ca-cert-path", "etcd.external.caFile", Text, "The CA of its server certificates"),
        ("external-etcd-client-cert-path", "etcd.external.certFile", Text, "The certificate to show it"),
        ("external-etcd-client-key-path", "etcd.external.keyFile", Text, "That certificate's key"),
        ("external-etcd-key-prefix", "etcd.external.keyPrefix", Text, "What every key starts with [default: /registry]"),
    ]),
    ("Components", &[]),
    (SUPERSEDED, &[
        ("crds", "karmadaCRDs", Text, "Not read: the CRDs are built in"),
        ("karmada-pki", "karmadaPKIPath", Text, "Not written: keys stay in the host's Secrets"),
        ("v", "", Text, "No effect"),
    ]),
    ]
};

/// The start of each component's flags, its place in the file, and its heading.
const COMPONENTS: [(&str, &str, &str); 8] = [
    (ETCD, "etcd.local", LOCAL_ETCD),
    ("flotilla", "components.flotilla", "Components"),
    (API_SERVER, "components.karmadaAPIServer", "Components"),
    (CONTROLLERS, "components.kubeControllerManager", "Components"),
    (KARMADA_CONTROLLERS, "components.karmadaControllerManager", SUPERSEDED),
    ("karmada-scheduler", "components.karmadaScheduler", SUPERSEDED),
    ("karmada-webhook", "components.karmadaWebhook", SUPERSEDED),
    ("karmada-aggregated-apiserver", "components.karmadaAggregatedAPIServer", SUPERSEDED),
];

/// What each component has: the end of the key, the field, and the help for one that runs and for a replaced one.
const OF_EACH: [(&str, &str, Shape, [&str; 2]); 10] = [
    ("image", "", Shape::Text, ["The whole image of {}", "Not used: Flotilla's image runs instead"]),
    (
        "replicas",
        "replicas",
        Shape::Number,
        [
            "Replicas of {} [default: 1, or on three nodes 3 of etcd, and 2 of the API server and of Flotilla]",
            "Flotilla gets the largest of these",
        ],
    ),
    ("priority-class", "", Shape::Text, ["The priority class of {} [default: system-node-critical]", "Flotilla's"]),
    ("extra-args", "extraArgs", Shape::Arguments, ["More arguments for {}", "Flotilla gets those that it has too"]),
    ("repository", "repository", Shape::Text, ["", ""]),
    ("tag", "tag", Shape::Text, ["", ""]),
    ("resources", "resources", Shape::Object, ["", ""]),
    ("node-selector", "nodeSelector", Shape::Map, ["", ""]),
    ("tolerations", "tolerations", Shape::Objects, ["", ""]),
    ("affinity", "affinity", Shape::Object, ["", ""]),
];

pub static ALL: LazyLock<Vec<Setting>> = LazyLock::new(|| {
    let mut all = Vec::new();
    for (heading, rows) in GROUPS {
        for (key, field, shape, help) in rows {
            all.push(Setting {
                key: (*key).into(),
                field: (*field).into(),
                shape: *shape,
                help: (*help).into(),
                heading,
            });
        }
        for (component, place, _) in COMPONENTS.iter().filter(|(.., own)| *own == heading) {
            // Flotilla's image is --image.
            let has = |end: &str| *component != "flotilla" || !matches!(end, "image" | "repository" | "tag");
            for (end, field, shape, [running, replaced]) in OF_EACH.into_iter().filter(|(end, ..)| has(end)) {
                let field = if field.is_empty() { String::new() } else { format!("{place}.{field}") };
                let help = if heading == SUPERSEDED { replaced.into() } else { running.replace("{}", component) };
                all.push(Setting { key: format!("{component}-{end}"), field, shape, help, heading });
            }
        }
    }
    all
});
