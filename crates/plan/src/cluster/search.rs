//! Several members as one API: what ResourceRegistries select, and how paths, selectors and versions are read.

mod filter;
mod path;
mod position;
mod protobuf;

use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::cluster::Cluster;
use flotilla_api::search::ResourceRegistry;

pub use self::filter::Filter;
pub use self::path::ResourcePath;
pub use self::position::{Cursor, Position, unmark};
pub use self::protobuf::unmark_protobuf;
use crate::place::affinity;

/// Some namespaces. The empty name stands for all, and for objects that have none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Namespaces(BTreeSet<String>);

impl Namespaces {
    pub fn all() -> Self {
        Self([String::new()].into())
    }

    pub fn hold(&self, namespace: &str) -> bool {
        self.0.contains("") || self.0.contains(namespace)
    }

    /// The fewest names that cover them.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str).filter(|name| name.is_empty() || !self.0.contains(""))
    }
}

/// The members on which one kind is selected, and where on each.
pub type Scope = BTreeMap<String, Namespaces>;

/// The scope of each selected `apiVersion` and kind. A member that is known not to serve the kind is left out.
pub fn scopes(registries: &[&ResourceRegistry], clusters: &[&Cluster]) -> BTreeMap<(String, String), Scope> {
    let mut scopes = BTreeMap::<_, Scope>::new();
    for ResourceRegistry { spec, .. } in registries.iter().filter(|registry| !registry.metadata.is_terminating()) {
        let targets = clusters.iter().filter(|cluster| affinity::matches(&spec.target_cluster, cluster));
        let targets: Vec<_> = targets.filter(|cluster| !cluster.metadata.is_terminating()).collect();
        for selector in &spec.resource_selectors {
            let scope = scopes.entry((selector.api_version.clone(), selector.kind.clone())).or_default();
            for cluster in targets.iter().filter(|cluster| may_serve(cluster, &selector.api_version, &selector.kind)) {
                scope.entry(cluster.metadata.name.clone()).or_default().0.insert(selector.namespace.clone());
            }
        }
    }
    scopes
}

fn may_serve(cluster: &Cluster, api_version: &str, kind: &str) -> bool {
    let enabled = &cluster.status.api_enablements;
    let mut kinds = enabled.iter().filter(|it| it.group_version == api_version).flat_map(|it| &it.resources);
    enabled.is_empty() || kinds.any(|served| served.kind == kind)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn registries_add_up_and_pass_over_a_member_without_the_kind() {
        let cluster = |name: &str, kinds: &[&str]| -> Cluster {
            let enabled =
                kinds.iter().map(|kind| json!({"groupVersion": "v1", "resources": [{"name": "", "kind": kind}]}));
            let status = json!({"apiEnablements": Vec::from_iter(enabled)});
            from_value(json!({"metadata": {"name": name}, "spec": {"syncMode": "Push"}, "status": status})).unwrap()
        };
        let registry = |names: &[&str], namespace: &str| -> ResourceRegistry {
            let selectors = [json!({"apiVersion": "v1", "kind": "Pod", "namespace": namespace})];
            from_value(json!({"spec": {"targetCluster": {"clusterNames": names}, "resourceSelectors": selectors}}))
                .unwrap()
        };
        let clusters = [&cluster("a", &["Pod"]), &cluster("b", &["Node"]), &cluster("silent", &[])];
        let found = scopes(&[&registry(&[], "shop"), &registry(&["a"], "")], &clusters);
        let pods = &found[&("v1".to_owned(), "Pod".to_owned())];
        let listed = Vec::from_iter(pods.iter().map(|(name, within)| (name.as_str(), Vec::from_iter(within.names()))));
        assert_eq!(listed, [("a", vec![""]), ("silent", vec!["shop"])]);
        assert!(pods["a"].hold("other") && !pods["silent"].hold("other"));
    }
}
