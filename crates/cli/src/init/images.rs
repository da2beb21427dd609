//! Which images run. Registries, tags and whole names are remembered apart, so that each can change alone.

use flotilla_hosted::{ETCD_TAG, Installation, KUBERNETES_REGISTRY, KUBERNETES_TAG};
use flotilla_install::findings::Findings;

use super::catalog::{API_SERVER, CONTROLLERS, ETCD, FLOTILLA_AND_REPLACED};
use super::given::Given;
use super::workloads;

const PRIVATE: &str = "private-image-registry";
const KUBE_REGISTRY: &str = "kube-image-registry";
const COUNTRY: &str = "kube-image-mirror-country";
const KUBE_TAG: &str = "kube-image-tag";
const REMEMBERED: [&str; 8] = [
    "image",
    "etcd-image",
    "karmada-apiserver-image",
    "karmada-kube-controller-manager-image",
    PRIVATE,
    KUBE_REGISTRY,
    COUNTRY,
    KUBE_TAG,
];
const MIRRORS: [(&str, &str); 2] =
    [("global", KUBERNETES_REGISTRY), ("cn", "registry.cn-hangzhou.aliyuncs.com/google_containers")];

pub fn apply(given: &Given, installation: &mut Installation, findings: &mut Findings) {
    let mut known = std::mem::take(&mut installation.remembered);
    for (key, entry) in REMEMBERED.into_iter().filter_map(|key| Some((key, given.get(key)?))) {
        match entry.text().trim_end_matches('/') {
            "" => known.remove(key),
            text => known.insert(key.into(), text.into()),
        };
    }
    for (key, default) in
        [(KUBE_TAG, KUBERNETES_TAG), ("etcd-tag", ETCD_TAG), ("flotilla-tag", env!("CARGO_PKG_VERSION"))]
    {
        known.entry(key.into()).or_insert_with(|| default.into());
    }
    let get = |key: &str| known.get(key).map(String::as_str);
    let mirror =
        MIRRORS.iter().find(|(country, _)| get(COUNTRY).is_some_and(|given| given.eq_ignore_ascii_case(country)));
    if let Some(entry) = given.filled(COUNTRY) {
        entry.accept(mirror.ok_or("write cn or global"), findings);
        if get(KUBE_REGISTRY).is_some() {
            findings.note(format!("{} has no effect, since --{KUBE_REGISTRY} names the registry", entry.origin));
        }
    }
    let kube =
        get(KUBE_REGISTRY).or(mirror.map(|(_, registry)| *registry)).or(get(PRIVATE)).unwrap_or(KUBERNETES_REGISTRY);

    for (component, workload) in workloads::all(installation) {
        let (whole, registry, name, tag) = match component {
            ETCD => ("etcd-image", Some(kube), "etcd", "etcd-tag"),
            API_SERVER => ("karmada-apiserver-image", Some(kube), "kube-apiserver", KUBE_TAG),
            CONTROLLERS => ("karmada-kube-controller-manager-image", Some(kube), "kube-controller-manager", KUBE_TAG),
            _ => ("image", get(PRIVATE), "flotilla", "flotilla-tag"),
        };
        let derived = registry.map(|registry| format!("{registry}/{name}:{}", get(tag).unwrap_or_default()));
        workload.image = get(whole).map(Into::into).or(derived).unwrap_or_default();
        if let (Some(image), Some(tag), None) = (get(whole), given.filled(tag), given.get(whole)) {
            findings.note(format!("{} does not change {image}, which --{whole} named earlier", tag.origin));
        }
        if let Some(policy) = given.text("image-pull-policy") {
            workload.image_pull_policy = policy.into();
        }
    }
    if installation.flotilla.image.is_empty() {
        findings.problem(
            "name Flotilla's image with --image, or its registry with --private-image-registry; `flotilla image` makes the image",
        );
        // So that the lack is reported once.
        installation.flotilla.image = "flotilla:missing".into();
    }
    for entry in FLOTILLA_AND_REPLACED.iter().filter_map(|component| given.filled(&format!("{component}-image"))) {
        findings.note(format!("{} is superseded: Flotilla does that work, and --image names its image", entry.origin));
    }
    if let Some(entry) = given.get("image-pull-secrets") {
        installation.image_pull_secrets = entry.list();
    }
    installation.remembered = known;
}
