//! The rights that Kubernetes adds to its `view`, `edit` and `admin` roles, for the kinds of a namespace.

use flotilla_api::resources::*;
use flotilla_object::ApiResource;
use flotilla_runtime::{manifest, operator::rule};
use k8s_openapi::{api::rbac::v1::ClusterRole, apimachinery::pkg::apis::meta::v1::ObjectMeta};

const READ: &[&str] = &["get", "list", "watch"];
const WRITE: &[&str] = &["create", "delete", "deletecollection", "patch", "update"];

const EDITED: [&ApiResource; 8] = [
    &POLICY,
    &OVERRIDE_POLICY,
    &FEDERATED_HPA,
    &CRON_FEDERATED_HPA,
    &MULTI_CLUSTER_SERVICE,
    &MULTI_CLUSTER_INGRESS,
    &SERVICE_EXPORT,
    &SERVICE_IMPORT,
];
/// Whoever may edit a workload is not thereby the one who approves its release.
const ADMINISTERED: [&ApiResource; 2] = [&ROLLOUT_POLICY, &ROLLOUT_ACTION];
/// A binding is the controllers' to write, and a quota the platform's.
const ONLY_READ: [&ApiResource; 2] = [&BINDING, &QUOTA];

/// `edit` includes `view`, and `admin` includes `edit`.
pub(crate) fn all() -> [ClusterRole; 3] {
    let rules =
        |kinds: &[&ApiResource], verbs| Vec::from_iter(kinds.iter().map(|it| rule(&it.group, &it.plural, verbs)));
    let views =
        [rule(&VIEW.group, &VIEW.plural, &["create"]), rule(&VIEW.group, &format!("{}/proxy", VIEW.plural), &["get"])];
    let reads = [rules(&[&EDITED[..], &ADMINISTERED, &ONLY_READ].concat(), READ), views.into()].concat();
    [("view", reads), ("edit", rules(&EDITED, WRITE)), ("admin", rules(&ADMINISTERED, WRITE))].map(|(role, rules)| {
        let label = format!("rbac.authorization.k8s.io/aggregate-to-{role}");
        let labels = Some(manifest::string_map(&[(&label, "true")]));
        let metadata = ObjectMeta { labels, ..manifest::named(&format!("flotilla:aggregate-to-{role}")) };
        ClusterRole { metadata, rules: Some(rules), ..Default::default() }
    })
}
