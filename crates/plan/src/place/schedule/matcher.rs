//! A cluster affinity that is ready to be tested against many clusters.

use std::borrow::Cow;

use flotilla_api::cluster::Cluster;
use flotilla_api::policy::ClusterAffinity;

use crate::place::affinity;

/// A list of up to this many names is gone through faster than it is sorted.
const FEW: usize = 8;

pub struct Matcher<'a> {
    affinity: &'a ClusterAffinity,
    /// Sorted, and empty if they are few enough to stay in `rest`.
    excluded: Vec<&'a str>,
    named: Vec<&'a str>,
    rest: Cow<'a, ClusterAffinity>,
}

impl<'a> Matcher<'a> {
    pub fn new(affinity: &'a ClusterAffinity) -> Self {
        let ClusterAffinity { label_selector, field_selector, cluster_names, exclude } = affinity;
        if cluster_names.len() + exclude.len() <= FEW {
            return Self { affinity, excluded: Vec::new(), named: Vec::new(), rest: Cow::Borrowed(affinity) };
        }
        let [excluded, named] = [exclude, cluster_names].map(|names| {
            let mut names = Vec::from_iter(names.iter().map(String::as_str));
            names.sort_unstable();
            names
        });
        let (label_selector, field_selector) = (label_selector.clone(), field_selector.clone());
        let rest = Cow::Owned(ClusterAffinity { label_selector, field_selector, ..ClusterAffinity::default() });
        Self { affinity, excluded, named, rest }
    }

    pub fn matches(&self, cluster: &Cluster) -> bool {
        self.mismatch(cluster).is_none()
    }

    /// As [`affinity::mismatch`].
    pub fn mismatch(&self, cluster: &Cluster) -> Option<&'static str> {
        let is_in = |names: &[&str]| names.binary_search(&cluster.metadata.name.as_str()).is_ok();
        if is_in(&self.excluded) {
            Some("excluded by name")
        } else if !self.named.is_empty() && !is_in(&self.named) {
            Some("not in clusterNames")
        } else {
            affinity::mismatch(&self.rest, cluster)
        }
    }
}

impl PartialEq for Matcher<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.affinity == other.affinity
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{from_value, json};

    use super::*;
    use crate::place::schedule::tests::seeded;

    fn names() -> impl Strategy<Value = Vec<String>> {
        prop_oneof![Just(Vec::new()), prop::collection::vec("[a-p]", 1..2 * FEW)]
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn gives_the_affinitys_own_verdict(named in names(), excluded in names(), name in "[a-p]", env in "[ab]", region in "[ab]") {
            let given = from_value(json!({
                "clusterNames": named,
                "exclude": excluded,
                "labelSelector": {"matchLabels": {"env": "a"}},
                "fieldSelector": {"matchExpressions": [{"key": "region", "operator": "In", "values": ["a"]}]},
            })).unwrap();
            let mut cluster = Cluster::default();
            (cluster.metadata.name, cluster.metadata.labels, cluster.spec.region) = (name, [("env".into(), env)].into(), region);
            prop_assert_eq!(Matcher::new(&given).mismatch(&cluster), affinity::mismatch(&given, &cluster));
        }
    }
}
