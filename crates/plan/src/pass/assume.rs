//! The capacity that a placement takes before its members show the pods.

use std::{collections::BTreeSet, sync::Arc};

use flotilla_api::{binding::Binding, names};

use super::Snapshot;
use crate::{place::capacity::Demand, report::verdict};

pub enum Assumption {
    /// The workload goes from `before` to `after` pods there.
    Pods { cluster: String, demand: Arc<Demand>, before: i64, after: i64 },
    /// Its copy there is healthy, and so has its pods, whatever they are called and whenever they came.
    Ended { cluster: String },
}

impl Snapshot<'_> {
    pub(super) fn assumptions(&self, Binding { spec, .. }: &Binding, is_held: bool) -> Vec<Assumption> {
        let former = self.binding.map(|stored| &stored.spec);
        if former.is_some_and(|former| former.clusters == spec.clusters && former.components == spec.components) {
            let applied = self.works.iter().filter(|work| matches!(verdict::attempt(work), Some((true, _))));
            let healthy = applied.filter(|work| verdict::is_healthy(work));
            let clusters = healthy.filter_map(|work| names::cluster_of(&work.metadata.namespace));
            return clusters.map(|cluster| Assumption::Ended { cluster: cluster.into() }).collect();
        }
        if is_held || spec.replicas == 0 && spec.replica_requirements.is_none() && spec.components.is_empty() {
            return Vec::new();
        }
        let demand = Arc::new(Demand::of(spec, Some(self.template)));
        let former = former.map(|former| (Demand::of(former, None), &former.clusters));
        let targets = spec.clusters.iter().chain(former.iter().flat_map(|(_, targets)| *targets));
        let assume = |cluster: &String| Assumption::Pods {
            before: former.as_ref().map_or(0, |(demand, targets)| demand.pods_on(targets, cluster)),
            after: demand.pods_on(&spec.clusters, cluster),
            cluster: cluster.clone(),
            demand: demand.clone(),
        };
        BTreeSet::from_iter(targets.map(|target| &target.name)).into_iter().map(assume).collect()
    }
}
