//! A cluster, or a template's Work or share in one, by the cluster's name.
//!
//! A pass asks this for each of its clusters. Callers that may have many give them in order of name, and are answered
//! in logarithmic time. Any other order gets the same answers.

use std::borrow::Borrow;

use flotilla_api::{binding::TargetCluster, cluster::Cluster, names, work::Work};

pub fn cluster<'a>(clusters: &[&'a Cluster], name: &str) -> Option<&'a Cluster> {
    by_name(clusters, name, |cluster| Some(&cluster.metadata.name)).copied()
}

pub fn work_in<'a, W: Borrow<Work>>(works: &'a [W], cluster: &str) -> Option<&'a Work> {
    by_name(works, cluster, |work| names::cluster_of(&work.borrow().metadata.namespace)).map(W::borrow)
}

pub fn target<'a>(targets: &'a [TargetCluster], cluster: &str) -> Option<&'a TargetCluster> {
    by_name(targets, cluster, |target| Some(&target.name))
}

/// The first of that name, if the items are in order.
pub fn by_name<'a, T>(items: &'a [T], name: &str, name_of: impl Fn(&T) -> Option<&str>) -> Option<&'a T> {
    let place = items.partition_point(|item| name_of(item) < Some(name));
    items.get(place).into_iter().chain(items).find(|item| name_of(item) == Some(name))
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_order_gives_the_answer_of_a_scan(names in prop::collection::vec("[a-d]", 0..9), name in "[a-e]") {
            prop_assert_eq!(by_name(&names, &name, |it| Some(it)), names.iter().find(|it| **it == name));
        }
    }

    #[test]
    fn a_thousand_in_order_take_a_dozen_looks() {
        let (names, looks) = (Vec::from_iter((0..1000).map(|number| format!("{number:03}"))), Cell::new(0));
        let found = by_name(&names, "777", |name| {
            looks.update(|looks| looks + 1);
            Some(name)
        });
        assert_eq!((found, looks.get() <= 12), (Some(&names[777]), true));
    }
}
