mod defaults;
mod refusals;
mod rollouts;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::*;

fn kind_of(object: &Value) -> &'static Kind {
    KINDS.iter().find(|kind| kind.resource.kind == object.kind()).unwrap()
}

/// An object named `x`, in the namespace `shop` if its kind has namespaces. `body` is YAML.
fn object(kind: &str, body: &str) -> Value {
    let mut object: Value = serde_saphyr::from_str(body).unwrap_or_else(|error| panic!("{body}: {error}"));
    object["kind"] = kind.into();
    if object.name().is_empty() {
        object.set_at(&["metadata", "name"], "x");
    }
    if kind_of(&object).resource.namespaced && object.namespace().is_empty() {
        object.set_at(&["metadata", "namespace"], "shop");
    }
    object
}

fn patch_for(object: &Value, old: Option<&Value>) -> Patch {
    let (new_id, now) = if old.is_some() { ("second-id", 120) } else { ("first-id", 60) };
    let user = if old.is_some() { "editor" } else { "creator" };
    kind_of(object)
        .mutate(object, &Write { namespace: object.namespace(), old, user, new_id, now: Time::from_unix(now) })
}

fn defaulted(mut object: Value, old: Option<&Value>) -> Value {
    let patch = patch_for(&object, old);
    json_patch::patch(&mut object, &patch).unwrap();
    object
}

/// Both steps of admission.
fn admitted(object: Value, old: Option<&Value>) -> Findings {
    kind_of(&object).validate(&defaulted(object.clone(), old), old)
}

fn fields(findings: &[Finding]) -> Vec<&str> {
    findings.iter().map(|finding| finding.field.as_str()).collect()
}

fn policy(more: &str) -> Value {
    object("PropagationPolicy", &format!("spec: {{resourceSelectors: [{{apiVersion: v1, kind: Secret}}], {more}}}"))
}

#[test]
fn every_kind_with_a_crd_is_admitted() {
    let mut defined: Vec<_> = flotilla_api::crds::all().iter().map(|crd| crd.name().to_owned()).collect();
    let mut admitted: Vec<_> = KINDS.iter().map(|k| format!("{}.{}", k.resource.plural, k.resource.group)).collect();
    defined.sort();
    admitted.sort();
    assert_eq!(admitted, defined);
}

#[test]
fn a_kind_without_a_controller_is_marked_and_warned_of() {
    let ingress = object("MultiClusterIngress", "spec: {defaultBackend: {service: {name: a, port: {number: 1}}}}");
    let notice = "a MultiClusterIngress is checked and stored, and does nothing until you run a controller for it against this control plane";
    assert_eq!(defaulted(ingress.clone(), None).annotation(annotation::NOT_ACTED_ON), Some(notice));
    let findings = admitted(ingress, None);
    assert_eq!((findings.problems.len(), findings.warnings[0].to_string()), (0, notice.into()));
}

#[test]
fn fields_without_effect_are_named() {
    let all = "association: true, propagateDeps: true, failover: {cluster: {}}, \
               schedulePriority: {priorityClassSource: KubePriorityClass, priorityClassName: high}, placement: { \
               workloadAffinity: {}, clusterTolerations: [{operator: Exists, tolerationSeconds: 5}], \
               replicaScheduling: {replicaSchedulingType: Duplicated, weightPreference: {}}}";
    let findings = admitted(policy(all), None);
    assert_eq!(findings.problems, []);
    assert_eq!(fields(&findings.warnings), ["spec.placement.replicaScheduling.weightPreference", "spec.association",]);
    assert_eq!(admitted(policy("dependentOverrides: [a]"), None), Findings::default());
    assert_eq!(fields(&admitted(object("Cluster", "spec: {syncMode: Push}"), None).warnings), ["spec"]);
}

#[test]
fn a_policy_keeps_its_scheduler_and_its_id() {
    let stored = defaulted(policy("schedulerName: default-scheduler"), None);
    let edited = |edit: fn(&mut Value)| {
        let mut new = stored.clone();
        edit(&mut new);
        fields(&admitted(new, Some(&stored)).problems).join(" ")
    };
    assert_eq!(edited(|new| new["spec"]["priority"] = 5.into()), "");
    assert_eq!(edited(|new| new["spec"]["schedulerName"] = "other".into()), "spec.schedulerName");
    assert_eq!(edited(|new| new.set_label(label::POLICY_ID, "mine")), "metadata.labels");
    assert_eq!(edited(|new| new.remove_label(label::POLICY_ID)), "metadata.labels");
}

#[test]
fn a_stored_problem_blocks_nothing_but_a_new_one_is_refused() {
    let mut stored = policy("preemption: Always");
    stored["metadata"]["finalizers"] = json!(["example.com/hold"]);
    stored["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    let mut new = stored.clone();
    new.remove_at(&["metadata", "finalizers"]);
    assert_eq!(patch_for(&new, Some(&stored)), Patch::default());
    assert_eq!(admitted(new.clone(), Some(&stored)), Findings::default());

    new["spec"]["dependentOverrides"] = json!(["Not A Name"]);
    assert_eq!(fields(&admitted(new, Some(&stored)).problems), ["spec.dependentOverrides[0]"]);
}

#[test]
fn a_password_in_a_refused_url_is_not_repeated() {
    let spec = "spec: {syncMode: Push, apiEndpoint: 'https://me:hunter2@host', proxyURL: 'ftp://me:hunter2@host'}";
    let problems = admitted(object("Cluster", spec), None).problems;
    assert_eq!(fields(&problems), ["spec.apiEndpoint", "spec.proxyURL"]);
    assert!(!format!("{problems:?}").contains("hunter2"));
}

#[test]
fn only_the_exact_label_protects_from_deletion() {
    let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": "shop", "name": "key"}});
    assert_eq!(deletion_refusal(&secret), None);
    secret.set_label(label::DELETION_PROTECTED, "Never");
    assert_eq!(deletion_refusal(&secret), None);
    secret.set_label(label::DELETION_PROTECTED, "Always");
    assert!(deletion_refusal(&secret).unwrap().starts_with("This resource is protected: to delete Secret shop/key"));
}

/// JSON of any shape, made of the keys that admission looks at.
fn any_shape() -> impl Strategy<Value = Value> {
    let keys = "metadata labels finalizers spec resourceSelectors placement spreadConstraints replicaScheduling \
                failover application zone zones taints effect resourceModels ranges workload manifests metrics";
    let key = prop::sample::select(keys.split(' ').map(String::from).collect::<Vec<_>>());
    let leaf = prop::sample::select(vec![json!(null), json!(0), json!(""), json!("NoExecute"), json!(true)]);
    leaf.prop_recursive(4, 200, 12, move |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            3 => prop::collection::vec((key.clone(), inner), 0..12).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// Defaults are filled in before the schema is checked, so they meet anything.
    #[test]
    fn defaults_apply_to_any_shape_and_settle(spec in any_shape()) {
        for kind in &KINDS {
            let first = defaulted(json!({"kind": kind.resource.kind, "spec": spec}), None);
            prop_assert_eq!(patch_for(&first, Some(&first)), Patch::default());
            prop_assert_eq!(kind.validate(&first, Some(&first)).problems, []);
        }
    }
}

#[test]
fn our_own_fields_are_refused_where_they_could_have_no_effect() {
    let divided = "placement: {replicaScheduling: {replicaSchedulingType: Divided}}";
    for (own, more, expected) in [
        ("perCluster: {minReplicas: 1}", "", &["spec.flotilla.perCluster"][..]),
        ("distinctOrdinals: true", "", &["spec.flotilla.distinctOrdinals"]),
        ("perCluster: {minReplicas: 3, maxReplicas: 2}", divided, &["spec.flotilla.perCluster.maxReplicas"]),
        ("perCluster: {minReplicas: 2, maxReplicas: 2}, distinctOrdinals: true", divided, &[]),
        ("prefer: {label: 'a b'}", "", &["spec.flotilla.prefer.label"]),
        ("failback: {afterSeconds: -1}", "", &["spec.flotilla.failback.afterSeconds"]),
        ("failback: {}", "failover: {cluster: {purgeMode: Directly}}", &["spec.flotilla.failback"]),
        ("preempt: true", "", &["spec.flotilla.preempt"; 2]),
        ("drift: {ignoreFields: ['/spec/*/a', spec]}", "", &["spec.flotilla.drift.ignoreFields[1]"]),
    ] {
        assert_eq!(
            fields(&admitted(policy(&format!("flotilla: {{{own}}}, {more}")), None).problems),
            expected,
            "{own}"
        );
    }
    for (spec, expected) in
        [("clusters: {}", "spec.namespaces"), ("namespaces: [A], clusters: {}", "spec.namespaces[0]")]
    {
        assert_eq!(fields(&admitted(object("Tenant", &format!("spec: {{{spec}}}")), None).problems), [expected]);
    }
}
