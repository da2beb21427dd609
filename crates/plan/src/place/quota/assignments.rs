//! A quota's static assignments as Works, and its status.

use flotilla_api::keys::{finalizer, label};
use flotilla_api::names;
use flotilla_api::quota::{
    ClusterQuotaStatus, FederatedResourceQuota, FederatedResourceQuotaStatus, StaticClusterAssignment,
};
use flotilla_api::work::Work;
use flotilla_object::{ObjectMeta, Quantity, ResourceList};
use serde::Deserialize;
use serde_json::json;

use super::{amount, pod_resource};
use crate::render;

/// The namespace and name of the quota that a Work was made for.
pub fn owner(work: &ObjectMeta) -> Option<(&str, &str)> {
    work.label(label::QUOTA_NAMESPACE).zip(work.label(label::QUOTA_NAME))
}

/// The Work for one assignment. It is built on the existing one, so that equality means there is nothing to write.
pub fn work(
    quota: &FederatedResourceQuota,
    share: &StaticClusterAssignment,
    existing: Option<&Work>,
    name: &str,
    new_id: &str,
) -> Work {
    let mut work = existing.cloned().unwrap_or_else(|| Work {
        metadata: ObjectMeta::named(&names::execution_namespace(&share.cluster_name), name),
        ..Work::default()
    });
    let (meta, ObjectMeta { namespace, name, .. }) = (&mut work.metadata, &quota.metadata);
    meta.add_finalizer(finalizer::WORK);
    meta.labels.entry(label::WORK_ID.into()).or_insert_with(|| new_id.into());
    meta.labels.extend([(label::QUOTA_NAMESPACE.into(), namespace.clone()), (label::QUOTA_NAME.into(), name.clone())]);
    work.spec.workload.manifests = vec![json!({
        "apiVersion": "v1", "kind": "ResourceQuota",
        "metadata": {"namespace": namespace, "name": name}, "spec": {"hard": share.hard},
    })];
    render::adopt(&mut work);
    work
}

/// `placed` is the usage of the namespace's bindings. It is what `overallUsed` shows for an entry that is `enforced`
/// against it or that no member counts; for the others that is the sum of the members' own counts.
pub fn status(
    quota: &FederatedResourceQuota,
    works: &[Work],
    placed: &ResourceList,
    enforced: bool,
) -> FederatedResourceQuotaStatus {
    let shares = &quota.spec.static_assignments;
    let report = |share: &StaticClusterAssignment| {
        let work =
            works.iter().find(|work| names::cluster_of(&work.metadata.namespace) == Some(&share.cluster_name))?;
        let status = work.status.manifest_statuses.first()?.status.as_ref()?;
        let [hard, used] =
            ["hard", "used"].map(|key| status.get(key).and_then(|it| ResourceList::deserialize(it).ok()));
        Some(ClusterQuotaStatus { cluster_name: share.cluster_name.clone(), hard: hard?, used: used? })
    };
    let mut aggregated_status: Vec<_> = shares.iter().filter_map(report).collect();
    aggregated_status.sort_by(|a, b| a.cluster_name.cmp(&b.cluster_name));

    let used = quota.spec.overall.keys().filter_map(|entry| {
        let is_assigned = shares.iter().any(|share| share.hard.contains_key(entry));
        let used = match pod_resource(entry) {
            Some(resource) if enforced || !is_assigned => *placed.get(resource)?,
            _ if is_assigned => {
                aggregated_status.iter().fold(Quantity::default(), |sum, it| sum + amount(&it.used, entry))
            }
            _ => return None,
        };
        Some((entry.clone(), used))
    });
    FederatedResourceQuotaStatus {
        overall: quota.spec.overall.clone(),
        overall_used: used.collect(),
        aggregated_status,
    }
}
