//! Whom a member lets the proxy act for: those whom the control plane's RBAC lets use the proxy.

use std::collections::BTreeSet;

use flotilla_api::accounts::{self, Accounts};
use flotilla_api::cluster::Cluster;
use flotilla_api::keys::{finalizer, label};
use flotilla_api::names::{self, Identity};
use flotilla_api::work::Work;
use flotilla_object::{ObjectMeta, digest};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use crate::render;

const RBAC: &str = "rbac.authorization.k8s.io";
const CLUSTER_PROXY: (&str, &str) = ("cluster.karmada.io", "clusters/proxy");
const SEARCH_PROXY: (&str, &str) = ("search.karmada.io", "proxying/proxy");
/// A member gives every user one of these by itself.
const IMPLIED_GROUPS: [&str; 2] = ["system:authenticated", "system:unauthenticated"];

/// All of a ClusterRole that matters here.
#[derive(Deserialize)]
pub struct Role {
    metadata: Named,
    #[serde(default, deserialize_with = "on_proxies")]
    rules: Vec<Rule>,
}

/// Nearly every rule is about something else, and all roles are cached.
fn on_proxies<'de, D: Deserializer<'de>>(rules: D) -> Result<Vec<Rule>, D::Error> {
    let rules = Option::<Vec<Rule>>::deserialize(rules)?.unwrap_or_default();
    Ok(rules.iter().filter(|rule| rule.covers(CLUSTER_PROXY) || rule.covers(SEARCH_PROXY)).cloned().collect())
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    api_groups: Vec<String>,
    resources: Vec<String>,
    resource_names: Vec<String>,
}

impl Rule {
    fn covers(&self, (group, resource): (&str, &str)) -> bool {
        has(&self.api_groups, &[group]) && has(&self.resources, &[resource, "*/proxy"])
    }

    fn opens(&self, cluster: &str) -> bool {
        let names = |name| self.resource_names.is_empty() || has(&self.resource_names, &[name]);
        (self.covers(CLUSTER_PROXY) && names(cluster)) || (self.covers(SEARCH_PROXY) && names("karmada"))
    }
}

fn has(list: &[String], wanted: &[&str]) -> bool {
    list.iter().any(|item| item == "*" || wanted.contains(&&**item))
}

/// All of a ClusterRoleBinding that matters here.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RoleBinding {
    role_ref: Named,
    subjects: Option<Vec<Named>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    kind: String,
    name: String,
}

/// The subjects that have been granted a way to one cluster.
#[derive(Debug, Default, PartialEq)]
pub struct Grantees {
    users: BTreeSet<String>,
    accounts: BTreeSet<String>,
    groups: BTreeSet<String>,
}

impl Grantees {
    /// From all ClusterRoles and ClusterRoleBindings of the control plane.
    pub fn of<'a>(
        cluster: &str,
        roles: impl IntoIterator<Item = &'a Role>,
        bindings: impl IntoIterator<Item = &'a RoleBinding>,
    ) -> Self {
        let opens = |role: &&Role| role.rules.iter().any(|rule| rule.opens(cluster));
        let roles = BTreeSet::from_iter(roles.into_iter().filter(opens).map(|role| &role.metadata.name));
        let bindings = bindings.into_iter().filter(|binding| roles.contains(&binding.role_ref.name));
        let mut found = Self::default();
        for subject in bindings.flat_map(|binding| binding.subjects.iter().flatten()) {
            let names = match subject.kind.as_str() {
                "User" => &mut found.users,
                "ServiceAccount" => &mut found.accounts,
                _ => &mut found.groups,
            };
            names.insert(subject.name.clone());
        }
        found
    }

    /// Whether a caller's group is told to the member. Any other would get the whole request refused.
    pub fn passes(&self, group: &str) -> bool {
        self.groups.contains(group) && !IMPLIED_GROUPS.contains(&group)
    }

    pub fn digest(&self) -> String {
        digest(&self.rules())
    }

    fn rules(&self) -> Vec<Value> {
        let rule = |resources: &[&str]| json!({"apiGroups": [""], "resources": resources, "verbs": ["impersonate"]});
        let groups = self.groups.iter().filter(|group| self.passes(group)).cloned().collect();
        let named = [("users", &self.users), ("serviceaccounts", &self.accounts), ("groups", &groups)];
        let named = named.into_iter().filter(|(_, names)| !names.is_empty()).map(|(resource, names)| {
            let mut rule = rule(&[resource]);
            rule["resourceNames"] = json!(names);
            rule
        });
        // Nobody can list who is in a group, and the member must hear the caller's own name.
        named.chain((!self.groups.is_empty()).then(|| rule(&["users", "serviceaccounts"]))).collect()
    }
}

/// The name `*` is that of the proxy to all clusters.
/// The name of the Work that holds one of the [`manifests`].
pub fn work_name(manifest: &Value) -> String {
    names::work(&Identity::of(manifest))
}

/// The name of the Work that holds the role which Karmada made for the same purpose.
pub fn karmadas_work() -> String {
    names::work(&Identity::new(&format!("{RBAC}/v1"), "ClusterRole", "", names::IMPERSONATOR))
}

/// The role and its binding; `None` for a cluster that has no impersonator.
pub fn manifests(plane_id: &str, cluster: &Cluster, grantees: &Grantees) -> Option<[Value; 2]> {
    let namespace = &cluster.spec.impersonator_secret_ref.as_ref()?.namespace;
    let (name, account) = (accounts::grant_name(plane_id, cluster), Accounts::of(cluster).impersonator);
    let metadata = json!({"name": name, "labels": {label::SYSTEM: "true"}});
    let api_version = format!("{RBAC}/v1");
    Some([
        json!({"apiVersion": api_version, "kind": "ClusterRole", "metadata": metadata, "rules": grantees.rules()}),
        json!({
            "apiVersion": api_version, "kind": "ClusterRoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": account}],
        }),
    ])
}

/// It is built on the existing Work, so that equality means there is nothing to write.
pub fn work(place: ObjectMeta, manifest: Value, existing: Option<&Work>, new_id: &str) -> Work {
    let mut work = existing.cloned().unwrap_or(Work { metadata: place, ..Work::default() });
    work.metadata.add_finalizer(finalizer::WORK);
    work.metadata.labels.entry(label::WORK_ID.into()).or_insert_with(|| new_id.into());
    work.metadata.labels.insert(label::SYSTEM.into(), "true".into());
    work.spec.workload.manifests = vec![manifest];
    render::adopt(&mut work);
    work
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grantees(rule: &Value, subjects: Value) -> Grantees {
        let role = json!({"metadata": {"name": "way"}, "rules": [rule]});
        let other = json!({"roleRef": {"name": "other"}, "subjects": [{"kind": "User", "name": "eve"}]});
        let bindings = [json!({"roleRef": {"name": "way"}, "subjects": subjects}), other];
        Grantees::of(
            "east",
            [&Role::deserialize(role).unwrap()],
            &bindings.map(|it| RoleBinding::deserialize(it).unwrap()),
        )
    }

    #[test]
    fn only_a_rule_that_opens_the_cluster_counts() {
        for (group, resource, names, counts) in [
            ("cluster.karmada.io", "clusters/proxy", json!([]), true),
            ("cluster.karmada.io", "clusters/proxy", json!(["east"]), true),
            ("cluster.karmada.io", "clusters/proxy", json!(["*"]), true),
            ("cluster.karmada.io", "clusters/proxy", json!(["west"]), false),
            ("cluster.karmada.io", "clusters", json!([]), false),
            ("search.karmada.io", "proxying/proxy", json!([]), true),
            ("search.karmada.io", "clusters/proxy", json!([]), false),
            ("*", "*", json!([]), true),
            ("*", "*/proxy", json!([]), true),
            ("", "*", json!([]), false),
        ] {
            let rule = json!({"apiGroups": [group], "resources": [resource], "resourceNames": names});
            let found = grantees(&rule, json!([{"kind": "User", "name": "ann"}]));
            assert_eq!(Vec::from_iter(found.users), Vec::from_iter(counts.then_some("ann")), "{rule}");
        }
    }

    #[test]
    fn any_user_may_be_named_only_once_a_group_is_granted() {
        let rule = json!({"apiGroups": ["*"], "resources": ["*"]});
        let names = |found: &Grantees| Value::from_iter(found.rules().iter().map(|it| it["resourceNames"].clone()));
        assert_eq!(names(&grantees(&rule, json!([{"kind": "User", "name": "ann"}]))), json!([["ann"]]));
        let groups = ["ops", "system:authenticated"].map(|name| json!({"kind": "Group", "name": name}));
        let found = grantees(&rule, json!(groups));
        assert_eq!(names(&found), json!([["ops"], null]));
        assert_eq!(["ops", "dev", "system:authenticated"].map(|group| found.passes(group)), [true, false, false]);
    }

    #[test]
    fn a_second_pass_changes_nothing() {
        let spec = json!({"syncMode": "Push", "impersonatorSecretRef": {"namespace": "a", "name": "b"}});
        let cluster = serde_json::from_value(json!({"spec": spec})).unwrap();
        for manifest in manifests("plane", &cluster, &Grantees::default()).unwrap() {
            let place = || ObjectMeta::named("karmada-es-east", "a");
            let first = work(place(), manifest.clone(), None, "1");
            assert_eq!(work(place(), manifest, Some(&first), "2"), first);
        }
        assert_eq!(manifests("plane", &Cluster::default(), &Grantees::default()), None);
    }
}
