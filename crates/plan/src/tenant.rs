//! The clusters that a namespace may use. The scheduler keeps to this, and so does whatever makes a Work.

use std::sync::Arc;

use flotilla_api::{cluster::Cluster, tenant::Tenant};
use flotilla_object::StringMap;

use crate::place::affinity;

/// The Tenants of one namespace, in order of name. Without any, every cluster is allowed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fence(Vec<Arc<Tenant>>);

pub fn covers(Tenant { spec, .. }: &Tenant, namespace: &str, labels: &StringMap) -> bool {
    !namespace.is_empty()
        && (spec.namespaces.iter().any(|name| name == namespace)
            || spec.namespace_selector.as_ref().is_some_and(|selector| selector.matches(labels)))
}

impl Fence {
    pub const OPEN: Self = Self(Vec::new());

    pub fn of(tenants: impl IntoIterator<Item = Arc<Tenant>>, namespace: &str, labels: &StringMap) -> Self {
        let mut own = Vec::from_iter(tenants.into_iter().filter(|tenant| covers(tenant, namespace, labels)));
        own.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        Self(own)
    }

    pub fn tenants(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|tenant| tenant.metadata.name.as_str())
    }

    /// The first Tenant that does not allow the cluster.
    pub fn bars(&self, cluster: &Cluster) -> Option<&str> {
        let barring = self.0.iter().find(|tenant| !affinity::matches(&tenant.spec.clusters, cluster));
        barring.map(|tenant| tenant.metadata.name.as_str())
    }

    pub fn allows(&self, cluster: &Cluster) -> bool {
        self.bars(cluster).is_none()
    }

    /// Whether its objects may move those of another namespace, or take them along: only within all its own Tenants.
    pub fn reaches(&self, other: &Self) -> bool {
        self.tenants().all(|own| other.tenants().any(|theirs| own == theirs))
    }
}
