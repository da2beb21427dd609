use super::*;

#[test]
fn a_policy_is_patched_only_where_it_lacks_something() {
    let policy = object(
        "PropagationPolicy",
        "metadata: {labels: {propagationpolicy.karmada.io/permanent-id: copied}}
spec:
  fromTheFuture: 1
  resourceSelectors: [{apiVersion: multicluster.x-k8s.io/v1alpha1, kind: ServiceImport}]
  failover: {application: {decisionConditions: {}}}
  placement: {replicaScheduling: {}, spreadConstraints: [{maxGroups: 2}, {spreadByLabel: rack, minGroups: 2}]}",
    );
    let patch = json!(patch_for(&policy, None));
    let describe =
        |change: &Value| format!("{} {} {}", change.str_at(&["op"]), change.str_at(&["path"]), change["value"]);
    let mut changes: Vec<_> = patch.as_array().unwrap().iter().map(describe).collect();
    changes.sort();
    assert_eq!(
        changes,
        [
            r#"add /metadata/finalizers ["karmada.io/propagation-policy-controller"]"#,
            "add /spec/failover/application/gracePeriodSeconds 600",
            r#"add /spec/placement/replicaScheduling/replicaDivisionPreference "Weighted""#,
            "add /spec/placement/spreadConstraints/0/minGroups 1",
            r#"add /spec/placement/spreadConstraints/0/spreadByField "cluster""#,
            "add /spec/propagateDeps true",
            r#"add /spec/resourceSelectors/0/namespace "shop""#,
            r#"replace /metadata/labels/propagationpolicy.karmada.io~1permanent-id "first-id""#,
        ]
    );
}

#[test]
fn a_cluster_policy_has_its_own_marks_and_selects_everywhere() {
    let spec = "spec: {resourceSelectors: [{apiVersion: v1, kind: Secret}]}";
    let policy = defaulted(object("ClusterPropagationPolicy", spec), None);
    assert_eq!(policy.label(label::CLUSTER_POLICY_ID), Some("first-id"));
    assert_eq!(policy["metadata"]["finalizers"], json!(["karmada.io/cluster-propagation-policy-controller"]));
    assert_eq!(policy["spec"]["resourceSelectors"][0].get("namespace"), None);
}

#[test]
fn a_null_field_is_dropped_unless_it_is_the_users_data() {
    let patches = json!([{"path": "/a", "value": null}, {"path": "/b", "value": {"c": null}}]);
    let mut policy = object("ClusterOverridePolicy", "spec: {overrideRules: [{overriders: null}]}");
    policy["spec"]["overriders"] = json!({"plaintext": patches, "imageOverrider": [{"value": null}]});
    assert_eq!(
        defaulted(policy, None)["spec"],
        json!({"overrideRules": [{}], "overriders": {"plaintext": patches, "imageOverrider": [{}]}})
    );
}

#[test]
fn a_binding_keeps_a_supplied_or_stored_id() {
    let bare = object("ResourceBinding", "spec: {}");
    let mut stored = bare.clone();
    stored.set_label(label::BINDING_ID, "supplied");
    assert_eq!(defaulted(stored.clone(), None), stored);
    assert_eq!(defaulted(bare.clone(), Some(&stored)), stored);
    assert_eq!(defaulted(bare, None).label(label::BINDING_ID), Some("first-id"));
}

#[test]
fn a_hand_written_work_is_adopted() {
    let body = "metadata: {namespace: karmada-es-one}
spec: {workload: {manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a, uid: old}, data: {k: v}}]}}";
    let work = defaulted(object("Work", body), None);
    assert_eq!(work.label(label::WORK_ID), Some("first-id"));
    assert_eq!(work["metadata"]["finalizers"], json!(["karmada.io/execution-controller"]));
    let manifest = &work["spec"]["workload"]["manifests"][0];
    assert_eq!((manifest.label(label::WORK_ID), manifest.uid()), (Some("first-id"), ""));
    assert_eq!(manifest["data"], json!({"k": "v"}));
    assert_eq!(patch_for(&work, Some(&work)), Patch::default());
}

#[test]
fn a_rendered_work_is_marked_only_when_its_manifest_is_edited() {
    let body = "metadata:
  namespace: karmada-es-one
  labels: {work.karmada.io/permanent-id: id}
spec: {workload: {manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {k: v}}]}}";
    let stored = object("Work", body);
    let mut work = stored.clone();
    work.set_label("team", "a");
    assert_eq!(patch_for(&work, Some(&stored)), Patch::default());
    work["spec"]["workload"]["manifests"][0]["data"]["k"] = json!("edited");
    let admitted = defaulted(work, Some(&stored));
    assert_eq!(admitted["spec"]["workload"]["manifests"][0].label(label::WORK_ID), Some("id"));
}

#[test]
fn a_cluster_gets_zones_models_and_a_taint_time_that_stays() {
    let applied = object("Cluster", "spec: {syncMode: Pull, zone: quay, taints: [{key: a, effect: NoExecute}]}");
    let stored = defaulted(applied.clone(), None);
    let spec = &stored["spec"];
    assert_eq!((spec.get("zone"), &spec["zones"]), (None, &json!(["quay"])));
    assert_eq!(spec["taints"][0]["timeAdded"], "1970-01-01T00:01:00Z");
    assert_eq!(
        spec["resourceModels"][8]["ranges"][1],
        json!({"name": "memory", "min": "1Ti", "max": i64::MAX.to_string()})
    );
    assert_eq!(kind_of(&stored).validate(&stored, None).problems, []);

    let mut again = stored.clone();
    json_patch::merge(&mut again, &applied);
    assert_eq!(defaulted(again, Some(&stored)), stored);
}

#[test]
fn resource_models_are_sorted_and_opened_at_both_ends() {
    let spec = "spec: {syncMode: Pull, resourceModels: [
        {grade: 1, ranges: [{name: cpu, min: 2, max: 8}]}, {grade: 0, ranges: [{name: cpu, min: 1, max: 2}]}]}";
    let models = &defaulted(object("Cluster", spec), None)["spec"]["resourceModels"];
    assert_eq!(models[0]["ranges"][0], json!({"name": "cpu", "min": "0", "max": 2}));
    assert_eq!(models[1]["ranges"][0], json!({"name": "cpu", "min": 2, "max": i64::MAX.to_string()}));
}

#[test]
fn an_autoscaler_follows_cpu_unless_told_otherwise() {
    let hpa = defaulted(object("FederatedHPA", "spec: {maxReplicas: 3}"), None);
    assert_eq!(hpa["spec"]["minReplicas"], 1);
    assert_eq!(hpa["spec"]["metrics"][0]["resource"]["target"]["averageUtilization"], 80);
}
