//! A divided StatefulSet's ordinals.
//!
//! Each cluster is given a range of its own, for good. Ranges that followed the shares would rename, and so restart,
//! the pods of one cluster whenever another was scaled, and part them from their claims.

use std::collections::BTreeMap;

use flotilla_api::{
    binding::{Binding, BindingSpec},
    cluster::Cluster,
    keys::annotation::ORDINALS,
    names::{self, Identity},
    work::Work,
};
use flotilla_object::ObjectExt;
use serde_json::Value;

use super::{Input, RenderError};
use crate::{
    claim::{bind, notes},
    interpret::Kind,
    place::handover,
};

pub const RANGE: i64 = 1000;
/// An older member drops the field.
pub const FIRST_MINOR: u32 = 27;
const START: &[&str] = &["spec", "ordinals", "start"];

type Starts = BTreeMap<String, i64>;

pub fn are_distinct(spec: &BindingSpec) -> bool {
    spec.flotilla.distinct_ordinals && is_set(spec) && bind::is_divided(spec)
}

pub fn are_supported(cluster: &Cluster) -> bool {
    let minor = cluster.status.kubernetes_version.split('.').nth(1).and_then(|minor| minor.parse::<u32>().ok());
    minor.is_none_or(|minor| minor >= FIRST_MINOR)
}

fn is_set(spec: &BindingSpec) -> bool {
    let id = Identity::from(&spec.resource);
    Kind::named(&id.group, &id.kind) == Some(Kind::StatefulSet)
}

/// Notes on the binding where each cluster's range starts.
pub fn assign(binding: &mut Binding, template: &Value, works: &[Work]) {
    if !is_set(&binding.spec) {
        return;
    }
    let mut starts: Starts = notes::read(&binding.metadata, ORDINALS);
    let sent = works.iter().filter_map(|work| Some((names::cluster_of(&work.metadata.namespace)?, start_of(work)?)));
    let sent = BTreeMap::from_iter(sent);
    if are_distinct(&binding.spec) {
        let is_free = |starts: &Starts, start: i64| starts.values().all(|taken| taken.abs_diff(start) >= RANGE as u64);
        let first = template.int_at(START).unwrap_or(0);
        // Copies that run keep their ordinals as far as they can, so they choose before new ones.
        for (cluster, start) in &sent {
            if !starts.contains_key(*cluster) && is_free(&starts, *start) {
                starts.insert((*cluster).into(), *start);
            }
        }
        for cluster in bind::targets(binding) {
            if !starts.contains_key(cluster) {
                let free = (0..).map(|range| first.saturating_add(range * RANGE)).find(|it| is_free(&starts, *it));
                starts.insert(cluster.into(), free.unwrap_or(first));
            }
        }
    } else {
        starts.retain(|cluster, start| sent.get(cluster.as_str()) == Some(start));
    }
    notes::write(&mut binding.metadata, ORDINALS, &starts);
}

fn start_of(work: &Work) -> Option<i64> {
    Some(work.spec.workload.manifests.first()?.int_at(START).unwrap_or(0))
}

/// It comes after the overrides, which must not make ranges overlap.
pub(super) fn apply(input: &Input, manifest: &mut Value) -> Result<(), RenderError> {
    let Some(binding) = input.binding else { return Ok(()) };
    let starts: Starts = notes::read(&binding.metadata, ORDINALS);
    let Some(&start) = starts.get(&input.cluster.metadata.name) else { return Ok(()) };
    let has_claims = !manifest.list_at(&["spec", "volumeClaimTemplates"]).is_empty();
    if has_claims && input.existing.filter(|it| handover::has_copy(it)).and_then(start_of).is_some_and(|it| it != start)
    {
        return Err(RenderError::Renumbered);
    }
    if are_distinct(&binding.spec) && manifest.int_at(&["spec", "replicas"]) > Some(RANGE) {
        return Err(RenderError::OutOfOrdinals);
    }
    if manifest.int_at(START).unwrap_or(0) != start {
        manifest.set_at(START, start);
    }
    Ok(())
}
