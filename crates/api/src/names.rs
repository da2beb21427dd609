//! The names of the objects that are derived from other objects.
//!
//! They are Karmada's wherever Karmada's are legal, because users and their tools look objects up by them.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

const EXECUTION_PREFIX: &str = "karmada-es-";
const MAX_NAME: usize = 253;

/// The longest cluster name.
pub const MAX_CLUSTER_NAME: usize = 48;
/// How the names begin of the account that acts on a member for the control plane's users, and of its role.
pub const IMPERSONATOR: &str = "karmada-impersonator";
/// The Service in `karmada-system` by which the API server finds a `flotilla serve` that advertises a URL.
pub const APIS_SERVICE: &str = "flotilla-apis";

/// What tells an object from every other, whichever version it is read in.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub group: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl Identity {
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        Self { group: group.into(), kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    pub fn of(object: &Value) -> Self {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        Self::new(text("/apiVersion"), text("/kind"), text("/metadata/namespace"), text("/metadata/name"))
    }
}

impl From<&crate::binding::ObjectReference> for Identity {
    fn from(reference: &crate::binding::ObjectReference) -> Self {
        Self::new(&reference.api_version, &reference.kind, &reference.namespace, &reference.name)
    }
}

/// Such as `Deployment.apps default/nginx`.
impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dot = if self.group.is_empty() { "" } else { "." };
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}{dot}{} {}{slash}{}", self.kind, self.group, self.namespace, self.name)
    }
}

/// The namespace that holds a cluster's Works.
pub fn execution_namespace(cluster: &str) -> String {
    format!("{EXECUTION_PREFIX}{cluster}")
}

/// The cluster whose Works a namespace holds, if it is such a namespace.
pub fn cluster_of(execution_namespace: &str) -> Option<&str> {
    execution_namespace.strip_prefix(EXECUTION_PREFIX).filter(|cluster| !cluster.is_empty())
}

/// The name of a template's binding. Two templates can share it: see [`unique_binding`].
pub fn binding(template: &Identity) -> String {
    let name = format!("{}-{}", clean(&template.name), template.kind.to_lowercase());
    if is_legal(&name) { name } else { unique_binding(template) }
}

/// The name of a template's Works. Two templates can share it: see [`unique_work`].
pub fn work(template: &Identity) -> String {
    let stem = clean(&template.name);
    let key = match template.namespace.as_str() {
        "" => format!("{stem}-{}", template.kind),
        namespace => format!("{namespace}-{stem}-{}", template.kind),
    };
    let name = format!("{stem}-{}", short_hash(&key.to_lowercase()));
    if is_legal(&name) { name } else { unique_work(template) }
}

/// The name of a policy that a command makes for one template, as karmadactl would name it.
pub fn generated_policy(template: &Identity, version: &str) -> String {
    let Identity { group, kind, namespace, name } = template;
    let plain = format!("{}-{}", clean(name), short_hash(&format!("{namespace}{group}/{version}, Kind={kind}")));
    if is_legal(&plain) { plain } else { hashed(name, template) }
}

/// A binding name that no other template has, for when another has taken the plain one.
pub fn unique_binding(template: &Identity) -> String {
    hashed(&format!("{}-{}", template.name, template.kind), template)
}

/// A Work name that no other template has, for when another has taken the plain one.
pub fn unique_work(template: &Identity) -> String {
    hashed(&template.name, template)
}

/// The label by which a dependency's binding names a binding that needs it.
pub fn depended_by(namespace: &str, binding: &str) -> String {
    format!("{}{}", crate::keys::label::DEPENDED_BY, short_hash(&format!("{namespace}/{binding}")))
}

/// The 32-bit FNV-1a hash.
pub fn fnv1a(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// Karmada's suffix: the hash in decimal, spelled in an alphabet that cannot form words.
fn short_hash(key: &str) -> String {
    let spell = |digit: char| "456789bcdf".chars().nth(digit.to_digit(10)? as usize);
    fnv1a(key).to_string().chars().filter_map(spell).collect()
}

fn clean(name: &str) -> String {
    name.replace(':', ".").to_lowercase()
}

fn is_legal(name: &str) -> bool {
    let is_part = |part: &str| {
        !part.is_empty()
            && !part.starts_with('-')
            && !part.ends_with('-')
            && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    name.len() <= MAX_NAME && name.split('.').all(is_part)
}

/// As much of `stem` as is legal and fits, then a 64-bit hash of the whole identity.
fn hashed(stem: &str, template: &Identity) -> String {
    let Identity { group, kind, namespace, name } = template;
    let hash = format!("{group}/{kind}/{namespace}/{name}")
        .bytes()
        .fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3));
    let suffix = format!("{hash:016x}");
    let legal = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let stem: String = stem.chars().map(legal).take(MAX_NAME - suffix.len() - 1).collect();
    match stem.trim_matches('-') {
        "" => suffix,
        stem => format!("{stem}-{suffix}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_names_are_karmadas() {
        let nginx = Identity::new("apps/v1", "Deployment", "default", "nginx");
        assert_eq!((binding(&nginx), work(&nginx)), ("nginx-deployment".into(), "nginx-687f7fb96f".into()));
        assert_eq!(work(&Identity::new("v1", "Service", "default", "nginx")), "nginx-64b7849b5");
        assert!(depended_by("default", "nginx-deployment").ends_with("/depended-by-5bdc5c4dcf"));
        let role = Identity::new("rbac.authorization.k8s.io/v1", "ClusterRole", "", "system:Metrics-Reader");
        assert_eq!(binding(&role), "system.metrics-reader-clusterrole");
        assert_eq!(work(&role), "system.metrics-reader-7465b8b566");
    }

    #[test]
    fn awkward_names_give_legal_and_distinct_ones() {
        let long = "a".repeat(252);
        let names = [&format!("{long}x"), &format!("{long}y"), "a_b", "a b", "a::b", ":", "-", "ü", "a:"];
        let mut seen = std::collections::BTreeSet::new();
        for name in names {
            let role = Identity::new("rbac.authorization.k8s.io/v1", "ClusterRole", "", name);
            for (of, derived) in [("binding", binding(&role)), ("work", work(&role))] {
                assert!(is_legal(&derived), "{name} gave {derived}");
                assert!(seen.insert((of, derived)), "{name} collides");
            }
        }
    }

    #[test]
    fn unique_names_tell_groups_apart() {
        let [a, b] = ["a.example/v1", "b.example/v1"].map(|version| Identity::new(version, "Widget", "ns", "w"));
        assert_eq!(binding(&a), binding(&b));
        assert_ne!(unique_binding(&a), unique_binding(&b));
        assert_ne!(unique_work(&a), unique_work(&b));
    }

    #[test]
    fn execution_namespaces_name_their_cluster() {
        assert_eq!(cluster_of(&execution_namespace("member1")), Some("member1"));
        assert_eq!(cluster_of("default"), None);
        assert_eq!(cluster_of("karmada-es-"), None);
    }
}
