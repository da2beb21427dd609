//! Services that span clusters: ServiceExport with ServiceImport, and MultiClusterService.
//!
//! ```text
//! provider's EndpointSlices -> status of a survey Work -> slices on the control plane (ServiceImport)
//!                                                      -> a Work for each consumer (MultiClusterService)
//! ```
//!
//! A *survey* is a Work without manifests. It asks its member for one Service's endpoints, so push and pull members
//! report alike, and none can report on a Service that it was not asked about.

pub mod import;
pub mod slices;
pub mod survey;

use std::collections::BTreeSet;

use flotilla_api::{
    cluster::Cluster,
    keys::{finalizer, label},
    names::{self, Identity},
    networking::{ClusterSelector, MultiClusterService},
    policy::{ClusterAffinity, Placement, Policy, Preemption, PropagationSpec, ResourceSelector},
    work::Work,
};
use flotilla_object::{ObjectExt, ObjectMeta, StringMap, Toleration};
use serde_json::Value;

use self::slices::Reported;
use crate::render;

pub const CROSS_CLUSTER: &str = "CrossCluster";

/// The namespace and name of the Service that a Work or an EndpointSlice was made for.
pub fn owner<'a>(label: impl Fn(&str) -> Option<&'a str>) -> Option<(&'a str, &'a str)> {
    label(label::SERVICE_NAMESPACE).zip(label(label::SERVICE_NAME))
}

fn owner_labels(namespace: &str, name: &str) -> StringMap {
    [(label::SERVICE_NAMESPACE.into(), namespace.into()), (label::SERVICE_NAME.into(), name.into())].into()
}

/// A load balancer is another controller's to make.
pub fn is_cross_cluster(service: &MultiClusterService) -> bool {
    !service.metadata.is_terminating() && service.spec.types.iter().any(|type_| type_ == CROSS_CLUSTER)
}

/// The clusters on one side of a MultiClusterService. None means all.
pub struct Side<'a>(pub BTreeSet<&'a str>);

impl<'a> Side<'a> {
    pub fn providers(service: &'a MultiClusterService) -> Self {
        Self::of(service, &service.spec.provider_clusters, &service.spec.service_provision_clusters)
    }

    pub fn consumers(service: &'a MultiClusterService) -> Self {
        Self::of(service, &service.spec.consumer_clusters, &service.spec.service_consumption_clusters)
    }

    pub fn has(&self, cluster: &str) -> bool {
        self.0.is_empty() || self.0.contains(cluster)
    }

    /// The newest of the three spellings that is used counts.
    fn of(service: &'a MultiClusterService, current: &'a [ClusterSelector], older: &'a [String]) -> Self {
        let names = |list: &'a [String]| list.iter().map(String::as_str).collect::<BTreeSet<_>>();
        let current = current.iter().map(|cluster| cluster.name.as_str()).collect();
        let spellings = [current, names(older), names(&service.spec.range.cluster_names)];
        Self(spellings.into_iter().find(|names| !names.is_empty()).unwrap_or_default())
    }
}

/// The policy by which a MultiClusterService places its Service. It is never stored.
pub fn policy(service: &MultiClusterService) -> Option<Policy> {
    if !is_cross_cluster(service) {
        return None;
    }
    let meta = &service.metadata;
    let mut metadata = ObjectMeta::named(&meta.namespace, &meta.name);
    let id = meta.label(label::MULTI_CLUSTER_SERVICE_ID).unwrap_or(&meta.uid);
    metadata.labels.insert(label::MULTI_CLUSTER_SERVICE_ID.into(), id.into());

    let (providers, consumers) = (Side::providers(service).0, Side::consumers(service).0);
    let cluster_names = providers.union(&consumers).map(|name| (*name).to_owned()).collect();
    let placement = Placement {
        cluster_affinity: (!providers.is_empty() && !consumers.is_empty())
            .then(|| ClusterAffinity { cluster_names, ..ClusterAffinity::default() }),
        // Pods on a cordoned or tainted cluster go on calling, and answering.
        cluster_tolerations: vec![Toleration { operator: "Exists".into(), ..Toleration::default() }],
        ..Placement::default()
    };
    let selector = ResourceSelector {
        api_version: "v1".into(),
        kind: "Service".into(),
        namespace: meta.namespace.clone(),
        name: meta.name.clone(),
        label_selector: None,
    };
    let spec = PropagationSpec {
        resource_selectors: vec![selector],
        placement,
        preemption: Preemption::Always,
        ..PropagationSpec::default()
    };
    Some(Policy { metadata, spec, ..Policy::default() })
}

/// The Works that give one consumer the other providers' endpoints. `template` is the Service.
pub fn dispatches(
    service: &MultiClusterService,
    template: &Value,
    consumer: &Cluster,
    reported: &[Reported],
) -> Vec<Work> {
    let (ObjectMeta { namespace, name, .. }, cluster) = (&service.metadata, &consumer.metadata.name);
    let is_exposed =
        |port: &&Value| service.spec.ports.iter().any(|exposed| port.int_at(&["port"]) == Some(exposed.port.into()));
    let exposed = template.list_at(&["spec", "ports"]).iter().filter(is_exposed);
    let exposed: Vec<&str> = exposed.map(|port| port.str_at(&["name"])).collect();
    let has_v1 = consumer.status.api_enablements.iter().any(|api| api.group_version == slices::VERSIONS[0]);

    let providers = Side::providers(service);
    let offered: Vec<&Reported> = reported.iter().filter(|slice| providers.has(&slice.cluster)).collect();
    let others = slices::usable(&offered).into_iter().filter(|slice| slice.cluster != *cluster);
    let work = |slice: &Reported| {
        let mut manifest = slice.copy(namespace, "", name, slices::DISPATCHED_BY);
        if !service.spec.ports.is_empty() {
            let mut ports = manifest.list_at(&["ports"]).to_vec();
            ports.retain(|port| exposed.contains(&port.str_at(&["name"])));
            manifest.set_at(&["ports"], ports);
        }
        if !has_v1 {
            slices::downgrade(&mut manifest);
        }
        let work_name = names::unique_work(&Identity::of(&manifest));
        let mut work =
            Work { metadata: ObjectMeta::named(&names::execution_namespace(cluster), &work_name), ..Work::default() };
        work.metadata.labels = owner_labels(namespace, name);
        work.metadata.add_finalizer(finalizer::WORK);
        work.spec.workload.manifests = vec![manifest];
        work
    };
    others.map(work).collect()
}

/// `wanted` built on the stored Work of its name, so that equality means there is nothing to write.
pub fn upon(existing: Option<&Work>, wanted: Work, new_id: &str) -> Work {
    let mut work = match existing {
        Some(existing) => Work { spec: wanted.spec, ..existing.clone() },
        None => wanted,
    };
    work.metadata.labels.entry(label::WORK_ID.into()).or_insert_with(|| new_id.into());
    render::adopt(&mut work);
    work
}

#[cfg(test)]
mod tests;
