//! What is never propagated, and which namespaces go everywhere unasked.

use flotilla_api::{
    keys::{label, namespace},
    names::{self, Identity},
};
use flotilla_object::{ObjectExt, split_api_version};
use regex::RegexSet;
use serde_json::Value;

use crate::{claim::inert::api_service, report::helm};

/// The control plane's own kinds, and those that mean something only on the cluster that made them.
const ALWAYS: &str = "cluster.karmada.io;policy.karmada.io;work.karmada.io;config.karmada.io;networking.karmada.io;\
                      autoscaling.karmada.io;remedy.karmada.io;apps.karmada.io;search.karmada.io;events.k8s.io;\
                      v1/Event;coordination.k8s.io/v1;flotilla.io";
pub const DEFAULT_NAMESPACES: &str = "kube-.*";
const OWN_CONFIG_MAPS: [&str; 4] = [
    "cluster-info",
    "extension-apiserver-authentication",
    "kube-apiserver-legacy-service-account-token-tracking",
    "kube-root-ca.crt",
];

#[derive(Debug, thiserror::Error)]
pub enum SkipError {
    #[error("cannot skip the API {0:?}; write group, group/version, group/version/Kind[,Kind] or v1/Kind[,Kind]")]
    Api(String),
    #[error("a skipped namespace is not a regular expression: {0}")]
    Namespace(#[from] regex::Error),
}

#[derive(Clone, Debug)]
pub struct Skips {
    apis: Vec<Api>,
    namespaces: RegexSet,
    /// Those of them that no policy can name its way into: all but the default.
    closed: RegexSet,
}

/// An empty version or list of kinds means all.
#[derive(Clone, Debug)]
struct Api {
    group: String,
    version: String,
    kinds: Vec<String>,
}

impl Skips {
    /// `apis` holds `;`-separated entries; each of `namespaces` must match a whole name.
    pub fn new(apis: &str, namespaces: &[String]) -> Result<Self, SkipError> {
        let entries = ALWAYS.split(';').chain(apis.split(';')).map(str::trim).filter(|entry| !entry.is_empty());
        let whole = |pattern: &String| format!("^(?:{pattern})$");
        Ok(Self {
            closed: RegexSet::new(namespaces.iter().filter(|pattern| *pattern != DEFAULT_NAMESPACES).map(whole))?,
            apis: entries.map(Api::parse).collect::<Result<_, _>>()?,
            namespaces: RegexSet::new(namespaces.iter().map(whole))?,
        })
    }

    pub fn kind(&self, api_version: &str, kind: &str) -> bool {
        let (group, version) = split_api_version(api_version);
        self.apis.iter().any(|api| {
            api.group == group
                && (api.version.is_empty() || api.version == version)
                && (api.kinds.is_empty() || api.kinds.iter().any(|skipped| skipped == kind))
        })
    }

    /// Whether the object never leaves the control plane, because of where it is or because it is that plane's own.
    pub fn object(&self, object: &Value) -> bool {
        let (id, namespace) = (Identity::of(object), object.namespace());
        if is_namespace(&id) {
            return is_reserved(&id.name);
        }
        let is_closed = !namespace.is_empty() && (is_reserved(namespace) || self.closed.is_match(namespace));
        is_closed || is_planes_own(object) || helm::is_witness(object)
    }

    /// Whether only a policy that names the namespace may claim what is in it.
    pub fn must_be_named(&self, namespace: &str) -> bool {
        !namespace.is_empty() && self.namespaces.is_match(namespace)
    }

    /// Whether the object is a Namespace that goes to every cluster without a policy.
    pub fn is_automatic(&self, object: &Value) -> bool {
        (object.api_version(), object.kind()) == ("v1", "Namespace")
            && object.name() != "default"
            && !self.namespace(object.name())
            && !object.label(label::SKIP_AUTO_PROPAGATION).is_some_and(|skip| skip.eq_ignore_ascii_case("true"))
    }

    fn namespace(&self, name: &str) -> bool {
        is_reserved(name) || self.namespaces.is_match(name)
    }
}

pub fn is_namespace(object: &Identity) -> bool {
    object.group.is_empty() && object.kind == "Namespace"
}

/// What its API server, its controller manager or Flotilla keeps there to run it.
fn is_planes_own(object: &Value) -> bool {
    let (kind, name) = (object.kind(), object.name());
    if matches!(object.group(), "admissionregistration.k8s.io" | "apiregistration.k8s.io") {
        let is_marked = [label::REGISTERED, label::AUTOMANAGED].iter().any(|mark| object.label(mark).is_some());
        return is_marked && !api_service::is_for_members(object);
    }
    if kind == "ClusterRole" {
        return object.label(label::REGISTERED).is_some();
    }
    matches!(object.namespace(), "kube-system" | "kube-public")
        && (object.label("kubernetes.io/bootstrapping").or(object.label(label::SYSTEM)).is_some()
            || (kind == "Secret" && name.starts_with("bootstrap-token-"))
            || (kind, name) == ("ServiceAccount", "default")
            || (kind == "ConfigMap" && OWN_CONFIG_MAPS.contains(&name)))
}

fn is_reserved(name: &str) -> bool {
    name == namespace::SYSTEM || name == namespace::CLUSTER || names::cluster_of(name).is_some()
}

impl Api {
    fn parse(entry: &str) -> Result<Self, SkipError> {
        // Karmada also takes each kind with its version before it: `v1/Node,v1/Pod`.
        let (first, more) = entry.split_once(',').unwrap_or((entry, ""));
        let (group, version, kind) = match first.split('/').collect::<Vec<_>>()[..] {
            ["v1"] => ("", "v1", None),
            ["v1", kind] => ("", "v1", Some(kind)),
            [group] => (group, "", None),
            [group, version] => (group, version, None),
            [group, version, kind] => (group, version, Some(kind)),
            _ => return Err(SkipError::Api(entry.into())),
        };
        if first.split('/').any(str::is_empty) || (kind.is_none() && !more.is_empty()) {
            return Err(SkipError::Api(entry.into()));
        }
        let more = more.split(',').filter_map(|kind| kind.trim().rsplit('/').next()).filter(|kind| !kind.is_empty());
        let kinds = kind.into_iter().chain(more).map(str::to_owned).collect();
        Ok(Self { group: group.into(), version: version.into(), kinds })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn skips(apis: &str) -> Skips {
        Skips::new(apis, &[DEFAULT_NAMESPACES.into()]).unwrap()
    }

    #[test]
    fn apis_are_skipped_by_group_version_or_kind() {
        let skips = skips("a.io; b.io/v1; c.io/v1/X,Y; v1/Pod,v1/Node");
        for (api_version, kind, skipped) in [
            ("a.io/v9", "X", true),
            ("b.io/v1", "X", true),
            ("b.io/v2", "X", false),
            ("c.io/v1", "Y", true),
            ("c.io/v1", "Z", false),
            ("v1", "Node", true),
            ("v1", "Event", true),
            ("v1", "Secret", false),
            ("work.karmada.io/v1alpha1", "Work", true),
        ] {
            assert_eq!(skips.kind(api_version, kind), skipped, "{api_version} {kind}");
        }
        for bad in ["a/b/c/d", "a.io,b.io", "a.io//X"] {
            assert!(Skips::new(bad, &[]).is_err(), "{bad}");
        }
    }

    #[test]
    fn an_add_on_may_leave_kube_system_but_nothing_of_the_control_planes_own() {
        for (kind, metadata, skipped) in [
            ("Role", json!({"name": "add-on"}), false),
            ("Role", json!({"name": "r", "labels": {"kubernetes.io/bootstrapping": "rbac-defaults"}}), true),
            ("Secret", json!({"name": "bootstrap-token-abcdef"}), true),
            ("ConfigMap", json!({"name": "extension-apiserver-authentication"}), true),
        ] {
            let mut object = json!({"apiVersion": "v1", "kind": kind, "metadata": metadata});
            object["metadata"]["namespace"] = "kube-system".into();
            assert_eq!(skips("").object(&object), skipped, "{object}");
            assert!(Skips::new("", &["kube-system".into()]).unwrap().object(&object), "a flag closes it for good");
        }
        let metadata = json!({"name": "mutating-config", "labels": {"flotilla.io/registered": "true"}});
        assert!(skips("").object(&json!({"apiVersion": "admissionregistration.k8s.io/v1", "metadata": metadata})));
    }

    #[test]
    fn system_namespaces_stay_on_the_control_plane() {
        let skips = skips("");
        for (name, skip_label, automatic, contents_skipped) in [
            ("shop", "no", true, false),
            ("shop", "TRUE", false, false),
            ("default", "", false, false),
            ("my-kube-x", "", true, false),
            ("kube-public", "", false, false),
            ("karmada-es-one", "", false, true),
            ("karmada-cluster", "", false, true),
        ] {
            let metadata = json!({"name": name, "labels": {label::SKIP_AUTO_PROPAGATION: skip_label}});
            let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
            let got = (skips.is_automatic(&namespace), skips.object(&json!({"metadata": {"namespace": name}})));
            assert_eq!(got, (automatic, contents_skipped), "{name}");
        }
    }
}
