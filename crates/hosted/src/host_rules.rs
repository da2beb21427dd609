//! What a host's admission asks of pods: the user ids that OpenShift assigns, and the quota that GKE wants before
//! it gives out a system priority class.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use flotilla_object::ObjectExt;
use flotilla_runtime::builtin::{NAMESPACE, POD};
use flotilla_runtime::manifest::USER;
use flotilla_runtime::{Client, clock};
use k8s_openapi::api::core::v1::{Pod, PodSpec};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::objects::{Objects, is_denial};
use super::{Installation, Part, Stored, Workload, pod, stall};

const USERS: &str = "openshift.io/sa.scc.uid-range";
const GROUPS: &str = "openshift.io/sa.scc.supplemental-groups";
const ASSIGNER: &str = "/apis/security.openshift.io";
/// How many seconds a new namespace may wait for its ids.
const ASSIGNING: i64 = 30;
const NO_QUOTA: &str = "insufficient quota to match these scopes";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HostRules {
    /// `None` if the pods may choose.
    pub ids: Option<Ids>,
    /// The priority classes that the namespace has no quota for. Pods do without them.
    pub barred_classes: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ids {
    pub user: u32,
    pub group: u32,
}

impl HostRules {
    pub(super) fn ids(&self) -> Ids {
        self.ids.unwrap_or(Ids { user: USER, group: USER })
    }

    pub(super) fn warnings(&self, namespace: &str) -> impl Iterator<Item = String> {
        self.barred_classes.iter().map(move |class| {
            format!(
                "the pods run without the priority class {class}, since the host gives it only to a namespace with a \
                 quota for it. To have it, create a ResourceQuota in {namespace} whose scopeSelector names it"
            )
        })
    }
}

/// Such a host also forbids host paths.
pub(super) async fn assigns_users(client: &Client, namespace: &str) -> Result<bool> {
    let found = client.api(&NAMESPACE, "").get::<Value>(namespace).await.ok().flatten();
    Ok(found.as_ref().and_then(assigned).is_some() || has_assigner(client).await?)
}

/// `None` while a new namespace waits for its ids.
pub(super) async fn learn(objects: &Objects<'_>, wanted: &Installation, record: &Stored) -> Result<Option<HostRules>> {
    let mut rules = record.installation.host_rules.clone();
    // Another user could not read the files of an etcd that runs.
    if !record.started || record.removed {
        let found = objects.api(&NAMESPACE).get::<Value>(&wanted.namespace).await;
        let namespace = found.context("cannot read the namespace")?.unwrap_or_default();
        rules.ids = assigned(&namespace);
        if rules.ids.is_none()
            && stall::age(&namespace, clock::now()) < ASSIGNING
            && has_assigner(objects.client).await?
        {
            return Ok(None);
        }
    }
    let earlier = std::mem::take(&mut rules.barred_classes);
    let unbarred = Installation { host_rules: rules.clone(), ..wanted.clone() };
    let mut tried = BTreeSet::new();
    for (part, workload) in wanted.workloads() {
        let class = &workload.priority_class;
        let is_in_use = objects.of(&POD).any(|pod| pod["spec"]["priorityClassName"] == **class);
        if !class.starts_with("system-") || is_in_use || !tried.insert(class) {
            continue;
        }
        let is_barred = match objects.api(&POD).dry_run().create::<Value>(&trial(&unbarred, part, workload)).await {
            Ok(_) => false,
            Err(error) if error.to_string().contains(NO_QUOTA) => true,
            // That says nothing of the class, and the stage whose pods are refused will tell it.
            Err(error) if is_denial(&error) => earlier.contains(class),
            Err(error) => return Err(error).context("cannot try a pod"),
        };
        rules.barred_classes.extend(is_barred.then(|| class.clone()));
    }
    Ok(Some(rules))
}

fn trial(wanted: &Installation, part: Part, workload: &Workload) -> Value {
    let spec = PodSpec {
        containers: vec![pod::container("trial", "trial", &[], part, workload)],
        ..pod::blank(wanted, part, workload)
    };
    let metadata = wanted.metadata(&format!("{}-trial", wanted.object_name(part)), part);
    let mut trial = json!(Pod { metadata, spec: Some(spec), status: None });
    pod::decorate(&mut trial, workload);
    pod::tailor(&mut trial["spec"], workload);
    trial
}

async fn has_assigner(client: &Client) -> Result<bool> {
    match client.get_json::<Value>(ASSIGNER).await {
        Ok(_) => Ok(true),
        Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(false),
        Err(error) => Err(error).context("cannot ask whether the host assigns user ids"),
    }
}

/// The first of each range. Naming them suits every security context constraint; leaving them out would run the
/// official images as root wherever a laxer one applies.
fn assigned(namespace: &Value) -> Option<Ids> {
    let first =
        |key| namespace.annotation(key)?.split(['/', '-', ',']).next()?.trim().parse().ok().filter(|id| *id != 0);
    let user = first(USERS)?;
    Some(Ids { user, group: first(GROUPS).unwrap_or(user) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_the_first_of_the_namespaces_ranges() {
        for (annotations, expected) in [
            (json!({}), None),
            (json!({USERS: "1000680000/10000"}), Some((1_000_680_000, 1_000_680_000))),
            (json!({USERS: "5000-5999", GROUPS: "7000/10,9000/10"}), Some((5000, 7000))),
            (json!({USERS: "0/10"}), None),
            (json!({USERS: "many"}), None),
        ] {
            let ids = assigned(&json!({"metadata": {"annotations": annotations}}));
            assert_eq!(ids.map(|ids| (ids.user, ids.group)), expected, "{annotations}");
        }
    }
}
