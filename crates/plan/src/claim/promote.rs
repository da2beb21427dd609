//! Making a template of an object that runs on a member, and a policy for one template.

use flotilla_api::{
    cluster::Cluster,
    keys::{annotation, label},
    names::{self, Identity},
    overrides::OverridePolicy,
    policy::Policy,
};
use flotilla_object::{ObjectExt, split_api_version};
use serde_json::{Value, json};

use crate::{
    apply::retain,
    claim::{
        selector,
        skip::{self, Skips},
    },
    interpret::Kind,
    render::{self, overrides},
};

/// The policy that sends whole copies of one object to these clusters or, with none named, to all.
pub fn policy_for(object: &Value, clusters: &[String]) -> Value {
    let name = names::generated_policy(&Identity::of(object), split_api_version(object.api_version()).1);
    let mut policy = json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "ClusterPropagationPolicy"});
    let mut selector = json!({"apiVersion": object.api_version(), "kind": object.kind(), "name": object.name()});
    policy.set_at(&["metadata", "name"], name);
    if !object.namespace().is_empty() {
        policy.set_at(&["kind"], "PropagationPolicy");
        policy.set_at(&["metadata", "namespace"], object.namespace());
        selector.set_at(&["namespace"], object.namespace());
    }
    let affinity = if clusters.is_empty() { json!({}) } else { json!({"clusterNames": clusters}) };
    policy.set_at(&["spec"], json!({"resourceSelectors": [selector], "placement": {"clusterAffinity": affinity}}));
    policy
}

/// The policy that takes over a member's object where it is, and leaves it there if the template is deleted.
///
/// It outranks those of `others` that select the template, since they would move it.
pub fn adopting_policy(template: &Value, cluster: &str, with_dependencies: bool, others: &[Policy]) -> Value {
    let mut policy = policy_for(template, &[cluster.into()]);
    policy.set_at(&["spec", "conflictResolution"], "Overwrite");
    policy.set_at(&["spec", "preserveResourcesOnDeletion"], true);
    if with_dependencies {
        policy.set_at(&["spec", "propagateDeps"], true);
    }
    let peers = selecting(template, others).filter(|other| other.metadata.namespace == template.namespace());
    if let Some(highest) = peers.map(|other| other.spec.priority).max().filter(|highest| *highest >= 0) {
        policy.set_at(&["spec", "priority"], highest.saturating_add(1));
    }
    policy
}

/// The policies that could claim a template.
pub fn selecting<'a>(template: &'a Value, policies: &'a [Policy]) -> impl Iterator<Item = &'a Policy> {
    policies.iter().filter(move |policy| {
        ["", template.namespace()].contains(&policy.metadata.namespace.as_str())
            && selector::specificity(&policy.spec.resource_selectors, template).is_some()
    })
}

/// Why a member's object is not to be promoted, and what to do instead.
pub fn obstacle(object: &Value, skips: &Skips) -> Option<String> {
    let owner = object.list_at(&["metadata", "ownerReferences"]).iter().find(|owner| owner["controller"] == true);
    if object.is_terminating() {
        Some("it is being deleted".into())
    } else if let Some(owner) = owner {
        Some(format!("it belongs to {} {}; promote that", owner.kind(), owner.str_at(&["name"])))
    } else if object.label(label::MANAGED) == Some("true") {
        Some(format!("a control plane manages it already; if none does any more, remove its label {}", label::MANAGED))
    } else if skips.kind(object.api_version(), object.kind())
        || skips.object(object)
        || skips.must_be_named(object.namespace())
    {
        Some("objects of its kind, or in its namespace, are never propagated".into())
    } else {
        None
    }
}

/// What the member allocated is left out, and the member keeps it. `autoscalers` are those beside the object.
pub fn template(object: &Value, autoscalers: &[Value]) -> Value {
    let mut template = render::portable(object);
    retain::release(&mut template);
    match (Kind::of(object), object.at(&["spec", "ttlSecondsAfterFinished"])) {
        (Some(Kind::Job), Some(seconds)) => template.set_at(&["spec", "ttlSecondsAfterFinished"], seconds.clone()),
        (Some(Kind::Pod), _) => drop(template.remove_at(&["spec", "nodeName"])),
        _ => {}
    }
    // A namespace goes to every member unasked, and must not take over the namespaces that they have.
    if !skip::is_namespace(&Identity::of(object)) {
        template.set_annotation(annotation::CONFLICT_RESOLUTION, annotation::CONFLICT_OVERWRITE);
    }
    let mut targets = autoscalers.iter().map(|autoscaler| &autoscaler["spec"]["scaleTargetRef"]);
    if targets.any(|target| target.kind() == object.kind() && target["name"] == object.name()) {
        template.set_label(label::RETAIN_REPLICAS, "true");
    }
    template
}

/// An override that would make the cluster's copy differ from the template, and so restart it.
pub fn disturbance(template: &Value, policies: &[OverridePolicy], cluster: &Cluster) -> Option<String> {
    let mut manifest = template.clone();
    // Which versions are served is not known here, so an override in any of them counts.
    let selectors = policies.iter().flat_map(|policy| &policy.spec.resource_selectors);
    let named = selectors
        .map(|it| it.api_version.clone())
        .filter(|it| flotilla_object::split_api_version(it).0 == manifest.group());
    let served = Vec::from_iter(named);
    match overrides::apply(&mut manifest, &served, &policies.iter().collect::<Vec<_>>(), cluster) {
        Err(error) => Some(error.policy),
        Ok(_) if manifest == *template => None,
        Ok(applied) => applied.namespaced.into_iter().chain(applied.cluster_wide).next().map(|rule| rule.policy_name),
    }
}

/// Whether two objects hold the same, whatever their metadata and whatever their servers allocated.
pub fn is_alike(a: &Value, b: &Value) -> bool {
    let [a, b] = [a, b].map(|object| {
        let mut content = render::portable(object);
        content.remove_at(&["metadata"]);
        content
    });
    a == b
}

/// A field that the control plane dropped or changed when it took a template, as an older Kubernetes or a webhook may.
///
/// The member's object would lose it too. What was added is a default, which the member has or does not know.
pub fn loss(template: &Value, stored: &Value) -> Option<String> {
    fn within(given: &Value, stored: &Value) -> Option<String> {
        match given {
            Value::Object(map) => map.iter().find_map(|(key, it)| Some(format!(".{key}{}", within(it, &stored[key])?))),
            Value::Array(all) => {
                (0..).zip(all).find_map(|(at, it)| Some(format!("[{at}]{}", within(it, &stored[at])?)))
            }
            _ => (!given.is_null() && given != stored).then(String::new),
        }
    }
    within(template, stored)
}

#[cfg(test)]
mod tests {
    use flotilla_object::yaml;

    use super::*;

    fn read(text: &str) -> Value {
        yaml::documents(text.as_bytes()).unwrap().remove(0)
    }

    fn web() -> Value {
        read("{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop, uid: u}, status: {a: 1}}")
    }

    #[test]
    fn a_policy_is_named_as_karmadactl_names_it_or_else_legally() {
        let nginx = read("{apiVersion: apps/v1, kind: Deployment, metadata: {name: nginx, namespace: default}}");
        assert_eq!(policy_for(&nginx, &[]).name(), "nginx-6d7f8d5f5b");
        for name in ["system:A&B", &"a".repeat(253)] {
            let role = json!({"apiVersion": "a/v1", "kind": "ClusterRole", "metadata": {"name": name}});
            let policy = policy_for(&role, &[]);
            assert_eq!(
                (policy.kind(), flotilla_object::syntax::dns_subdomain(policy.name())),
                ("ClusterPropagationPolicy", Ok(()))
            );
        }
    }

    #[test]
    fn the_adopting_policy_outranks_only_its_rivals() {
        let other = |kind: &str, priority: i32| {
            let spec = json!({"resourceSelectors": [{"apiVersion": "apps/v1", "kind": kind}], "placement": {}, "priority": priority});
            serde_json::from_value(json!({"metadata": {"name": "all", "namespace": "shop"}, "spec": spec})).unwrap()
        };
        let priority = |others: &[Policy]| adopting_policy(&web(), "east", false, others).int_at(&["spec", "priority"]);
        assert_eq!(priority(&[other("StatefulSet", 9)]), None);
        assert_eq!(priority(&[other("StatefulSet", 9), other("Deployment", 4)]), Some(5));
    }

    #[test]
    fn a_template_drops_what_the_member_made_and_leaves_an_autoscaler_its_count() {
        let autoscaler = read("spec: {scaleTargetRef: {kind: Deployment, name: web}}");
        let made = template(&web(), &[autoscaler]);
        assert_eq!((made.uid(), made.get("status"), made.label(label::RETAIN_REPLICAS)), ("", None, Some("true")));
        let job = read(
            "{apiVersion: batch/v1, kind: Job, spec: {ttlSecondsAfterFinished: 9, selector: {matchLabels: {controller-uid: u}}}}",
        );
        assert_eq!(template(&job, &[])["spec"], json!({"ttlSecondsAfterFinished": 9}));
        let namespace = read("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}");
        assert_eq!(template(&namespace, &[]), namespace);
    }

    #[test]
    fn a_dropped_field_is_a_loss_and_a_default_is_not() {
        let template = read("spec: {made: null, containers: [{name: a, restartPolicy: Always}]}");
        assert_eq!(loss(&template, &read("spec: {containers: [{name: a, restartPolicy: Always, more: 1}]}")), None);
        assert_eq!(
            loss(&template, &read("spec: {containers: [{name: a}]}")).unwrap(),
            ".spec.containers[0].restartPolicy"
        );
    }

    #[test]
    fn what_another_owns_is_not_promoted() {
        let skips = Skips::new("", &[skip::DEFAULT_NAMESPACES.into()]).unwrap();
        assert_eq!(obstacle(&web(), &skips), None);
        for (field, value, reason) in [
            ("ownerReferences", json!([{"kind": "App", "name": "a", "controller": true}]), "belongs to App a"),
            ("labels", json!({label::MANAGED: "true"}), "manages it"),
            ("namespace", json!("kube-system"), "never propagated"),
            ("deletionTimestamp", json!("2024-01-01T00:00:00Z"), "being deleted"),
        ] {
            let mut object = web();
            object.set_at(&["metadata", field], value);
            assert!(obstacle(&object, &skips).unwrap().contains(reason), "{field}");
        }
    }
}
