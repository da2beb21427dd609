//! The column that sums a duplicated workload's pods over its clusters. Its own status has those of one copy.

use std::collections::BTreeMap;

use flotilla_api::{binding::Binding, names::Identity, resources::BINDING};
use flotilla_insight::overview::Workload;
use flotilla_plan::claim::bind;
use flotilla_runtime::Selection;
use serde_json::json;

use crate::verbs::search::Batch;

/// Leaves out the column if no row would gain by it, or if the user may not list bindings.
pub async fn add(batch: &mut Batch) {
    let counts = |name: &str| ["ready", "replicas"].contains(&&*name.to_lowercase());
    let has_counts = batch.columns.iter().any(|column| column["name"].as_str().is_some_and(counts));
    if batch.site.cluster.is_some() || batch.rows.is_empty() || !batch.resource.namespaced || !has_counts {
        return;
    }
    let bindings = batch.site.client.api(&BINDING, &batch.query.namespace).list::<Binding>(&Selection::all()).await;
    let duplicated = bindings.iter().flatten().filter(|binding| !bind::is_divided(&binding.spec));
    let summed = duplicated.filter_map(|it| Some((Identity::from(&it.spec.resource), Workload::of(it)?)));
    let sums = BTreeMap::from_iter(summed.filter(|(_, sum)| sum.clusters > 1));
    if batch.rows.iter().any(|row| sums.contains_key(&Identity::of(&row.object))) {
        for row in &mut batch.rows {
            let sum = sums.get(&Identity::of(&row.object));
            row.cells.resize(batch.columns.len(), json!(null));
            row.cells.push(sum.map_or("-".into(), |it| format!("{}/{}", it.ready_replicas, it.replicas).into()));
        }
        batch.columns.push(json!({"name": "All-Copies"}));
    }
}
