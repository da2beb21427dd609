//! The bounds of a namespace: the clusters that it may use, what its overrides may edit, and what its users may read.
//!
//! The scheduler keeps to the [`Fence`], and so does whatever makes a Work.

use std::sync::Arc;

use flotilla_api::{cluster::Cluster, policy::ResourceSelector, tenant::Tenant};
use flotilla_object::{ObjectExt, StringMap, split_api_version};
use serde_json::Value;

use crate::{cluster::search::ResourcePath, place::affinity};

/// The Tenants of one namespace, in order of name. Without any, every cluster is allowed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fence(Vec<Arc<Tenant>>);

pub fn covers(Tenant { spec, .. }: &Tenant, namespace: &str, labels: &StringMap) -> bool {
    !namespace.is_empty()
        && (spec.namespaces.iter().any(|name| name == namespace)
            || spec.namespace_selector.as_ref().is_some_and(|selector| selector.matches(labels)))
}

/// A kind that sets the bounds of a namespace's users, and the right that it takes to move those bounds at will.
pub struct Guard {
    pub group: &'static str,
    pub kind: &'static str,
    pub verb: &'static str,
    pub resource: &'static str,
}

const RBAC: &str = "rbac.authorization.k8s.io";
/// An override edits with the controllers' rights, so on these kinds its author must have that right too.
pub static GUARDS: [Guard; 4] = [
    Guard { group: RBAC, kind: "Role", verb: "escalate", resource: "roles" },
    Guard { group: RBAC, kind: "RoleBinding", verb: "bind", resource: "clusterroles" },
    Guard { group: "", kind: "ResourceQuota", verb: "update", resource: "resourcequotas" },
    Guard { group: "", kind: "LimitRange", verb: "update", resource: "limitranges" },
];

impl Guard {
    pub fn of(object: &Value) -> Option<&'static Self> {
        GUARDS.iter().find(|guard| (guard.group, guard.kind) == (object.group(), object.kind()))
    }

    pub fn is_named_by(&self, selectors: &[ResourceSelector]) -> bool {
        selectors.iter().any(|it| it.kind == self.kind && split_api_version(&it.api_version).0 == self.group)
    }
}

/// What a user of `namespace` reads with a GET of this path on a member: `None` for discovery. Fails with why they may not.
pub fn readable(namespace: &str, steps: &[&str]) -> Result<Option<ResourcePath>, String> {
    if matches!(steps, ["version"] | ["api"] | ["api", _] | ["apis"] | ["apis", _] | ["apis", _, _]) {
        return Ok(None);
    }
    match ResourcePath::parse(steps).filter(|path| path.namespace == namespace && !path.old_watch) {
        None => Err(format!("only objects of the namespace {namespace} can be read")),
        Some(path) if path.secret_verb(false).is_some() => Err("a member's Secrets cannot be read".into()),
        Some(path) if path.subresource.is_empty() => Ok(Some(path)),
        Some(path) if matches!(steps, ["api", "v1", "namespaces", _, "pods", _, "log"]) => Ok(Some(path)),
        Some(path) => Err(format!("{}/{} cannot be used", path.plural, path.subresource)),
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_reads_discovery_and_their_namespace_but_no_secret() {
        let outcome = |path: &str| readable("shop", &Vec::from_iter(path.split('/'))).map(|it| it.is_some()).ok();
        for path in ["version", "api", "api/v1", "apis", "apis/apps/v1"] {
            assert_eq!(outcome(path), Some(false), "{path}");
        }
        for path in
            ["api/v1/namespaces/shop/pods", "api/v1/namespaces/shop/pods/a/log", "apis/a/v1/namespaces/shop/secrets/b"]
        {
            assert_eq!(outcome(path), Some(true), "{path}");
        }
        let within =
            ["secrets", "secrets/", "secrets/a", "pods/a/exec", "pods/a/log/more", "services/a/proxy", "status", ""];
        let others = [
            "metrics",
            "api/v1/pods",
            "api/v1/nodes",
            "api/v1/namespaces/bank/pods",
            "api/v1/watch/namespaces/shop/pods",
        ];
        for path in within.map(|it| format!("api/v1/namespaces/shop/{it}")).into_iter().chain(others.map(String::from))
        {
            assert_eq!(outcome(&path), None, "{path}");
        }
    }
}
