use serde_json::json;

use super::*;
use crate::interpret::Builtin;

fn object(api_version: &str, kind: &str, mut content: Value) -> Value {
    content.set_at(&["apiVersion"], api_version);
    content.set_at(&["kind"], kind);
    content
}

/// The content that the member ends up with. Also checks that a second pass writes nothing.
fn merged(api_version: &str, kind: &str, manifest: Value, observed: Value) -> Value {
    let (mut manifest, observed) = (object(api_version, kind, manifest), object(api_version, kind, observed));
    crate::render::stamp(&mut manifest, &Default::default());
    let result = merge(&Builtin, &manifest, &observed).unwrap().unwrap_or(observed);
    assert_eq!(merge(&Builtin, &manifest, &result), Ok(None), "a second pass wrote again");
    Value::Object(content(&result).map(|(key, value)| (key.clone(), value.clone())).collect())
}

fn merged_spec(api_version: &str, kind: &str, manifest: Value, observed: Value) -> Value {
    merged(api_version, kind, json!({"spec": manifest}), json!({"spec": observed}))["spec"].take()
}

#[test]
fn only_our_keys_and_content_are_replaced() {
    let manifest = json!({"metadata": {"labels": {"tier": "web"}}, "data": {"a": "1"}});
    let observed = json!({
        "metadata": {
            "uid": "u", "resourceVersion": "7", "finalizers": ["f"], "ownerReferences": [{"uid": "o"}], "managedFields": [{}],
            "labels": {"tier": "other", "old": "x", "local": "x"},
            "annotations": {annotation::MANAGED_LABELS: "old,tier"},
        },
        "data": {"a": "2", "extra": "x"}, "binaryData": {}, "status": {"ok": true},
    });
    let mut expected = json!({"metadata": observed["metadata"], "data": {"a": "1"}, "status": {"ok": true}});
    expected["metadata"]["labels"] = json!({"tier": "web", "local": "x"});
    expected.remove_at(&["metadata", "managedFields"]);
    assert_eq!(merge(&Builtin, &manifest, &observed), Ok(Some(expected)));
}

#[test]
fn an_older_members_null_timestamp_is_no_difference_but_one_in_an_integer_is() {
    let spec = |metadata: Value, n: i64| json!({"spec": {"n": n, "template": {"metadata": metadata}}});
    let manifest = spec(json!({}), 1 << 53);
    assert_eq!(merge(&Builtin, &manifest, &spec(json!({"creationTimestamp": null}), 1 << 53)), Ok(None));
    assert!(merge(&Builtin, &manifest, &spec(json!({}), (1 << 53) + 1)).unwrap().is_some());
}

#[test]
fn any_kind_keeps_the_members_replicas_while_it_has_the_label() {
    let labelled = json!({"labels": {label::RETAIN_REPLICAS: "true"}, "annotations": {annotation::MANAGED_LABELS: label::RETAIN_REPLICAS}});
    for (api_version, kind) in [("apps/v1", "Deployment"), ("apps/v1", "StatefulSet"), ("example.com/v1", "Shard")] {
        for (metadata, replicas) in [(labelled.clone(), 3), (json!({}), 1)] {
            let manifest = json!({"metadata": metadata, "spec": {"replicas": 1}});
            let observed = json!({"metadata": labelled, "spec": {"replicas": 3}});
            assert_eq!(merged(api_version, kind, manifest, observed)["spec"]["replicas"], replicas);
        }
    }
}

#[test]
fn a_service_keeps_the_allocations_that_its_type_can_use() {
    let observed = json!({
        "type": "LoadBalancer", "externalTrafficPolicy": "Local", "healthCheckNodePort": 32000, "loadBalancerClass": "c",
        "clusterIP": "a", "clusterIPs": ["a", "b"], "ipFamilies": ["IPv6", "IPv4"], "ipFamilyPolicy": "PreferDualStack",
        "ports": [{"name": "web", "port": 80, "nodePort": 30080}],
    });
    let ports = json!([{"name": "web", "port": 80}]);
    let same = json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local", "ports": ports});
    assert_eq!(merged_spec("v1", "Service", same, observed.clone()), observed);
    assert_eq!(
        merged_spec("v1", "Service", json!({"ipFamilyPolicy": "SingleStack", "ports": ports}), observed.clone()),
        json!({"ipFamilyPolicy": "SingleStack", "ports": ports, "clusterIP": "a", "clusterIPs": ["a"], "ipFamilies": ["IPv6"]})
    );
    let external = json!({"type": "ExternalName", "ports": ports});
    assert_eq!(merged_spec("v1", "Service", external.clone(), observed), external);
}

#[test]
fn a_node_port_follows_its_port_unless_the_author_gave_it_away() {
    let observed =
        json!({"ports": [{"name": "a", "port": 80, "nodePort": 1}, {"name": "b", "port": 81, "nodePort": 2}]});
    for (ports, expected) in [
        (json!([{"name": "b", "port": 99}, {"name": "renamed", "port": 80}]), json!([2, 1])),
        (json!([{"name": "new", "port": 80}, {"name": "a", "port": 90}]), json!([null, 1])),
        (json!([{"name": "a", "port": 80}, {"name": "b", "port": 81, "nodePort": 1}]), json!([null, 1])),
    ] {
        let spec = merged_spec("v1", "Service", json!({"type": "NodePort", "ports": ports}), observed.clone());
        assert_eq!(
            Value::from_iter(spec.list_at(&["ports"]).iter().map(|port| port["nodePort"].clone())),
            expected,
            "{ports}"
        );
    }
}

#[test]
fn exactly_the_entries_that_we_set_are_removed() {
    let recorded = |entries: &str| json!({"annotations": {annotation::MANAGED_ENTRIES: entries}});
    let named = |names: &[&str]| Value::from_iter(names.iter().map(|name| json!({"name": name})));
    let observed = json!({
        "metadata": recorded("imagePullSecrets/a%2Cb,imagePullSecrets/old,secrets/gone"),
        "imagePullSecrets": named(&["old", "a,b", "local"]), "secrets": named(&["gone", "old"]),
    });
    assert_eq!(
        merged("v1", "ServiceAccount", json!({"imagePullSecrets": named(&["new"])}), observed),
        json!({"imagePullSecrets": named(&["new", "local"]), "secrets": named(&["old"])})
    );

    let gated =
        json!({"metadata": recorded("schedulingGates/ours"), "spec": {"schedulingGates": named(&["ours", "queue"])}});
    let manifest = json!({"spec": {"schedulingGates": named(&["lifted-there"])}});
    assert_eq!(merged("v1", "Pod", manifest, gated)["spec"]["schedulingGates"], named(&["queue"]));

    for (entries, expected) in [("", json!({"ingressClassName": "x"})), ("ingressClassName/x", json!({}))] {
        let observed = json!({"metadata": recorded(entries), "spec": {"ingressClassName": "x"}});
        assert_eq!(merged("networking.k8s.io/v1", "Ingress", json!({"spec": {}}), observed)["spec"], expected);
    }
}

#[test]
fn a_pod_keeps_all_that_the_member_added_and_takes_the_edit() {
    let wait =
        |seconds| json!({"key": "down", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds});
    let manifest = json!({
        "serviceAccountName": "default", "tolerations": [wait(5), {"operator": "Exists"}],
        "containers": [{"name": "app", "image": "app:2", "args": ["new"], "env": [{"name": "A"}], "imagePullPolicy": "IfNotPresent"}],
    });
    let observed = json!({
        "nodeName": "n", "priority": 9, "serviceAccountName": "robot", "volumes": [{"name": "token"}],
        "tolerations": [{"key": "gpu", "operator": "Exists"}, wait(300)],
        "containers": [
            {"name": "proxy", "image": "proxy:1"},
            {"name": "app", "image": "app:1", "args": ["old"], "env": [{"name": "B"}, {"name": "A"}], "imagePullPolicy": "Always"},
        ],
    });
    let mut expected = observed.clone();
    expected["tolerations"] = json!([{"key": "gpu", "operator": "Exists"}, wait(5), {"operator": "Exists"}]);
    expected["containers"][1]["image"] = json!("app:2");
    // The member will refuse this one, and so its owner will hear of it.
    expected["containers"][1]["args"] = json!(["new"]);
    assert_eq!(merged_spec("v1", "Pod", manifest, observed), expected);
}

#[test]
fn a_job_keeps_its_selector_and_sheds_constraints_only_before_it_starts() {
    let manifest = json!({"parallelism": 2, "template": {"spec": {"containers": [{"name": "app"}]}}});
    let mut observed = json!({
        "parallelism": 1, "selector": {"matchLabels": {"controller-uid": "u"}},
        "template": {
            "metadata": {"labels": {"controller-uid": "u", "queue": "q"}},
            "spec": {"nodeSelector": {"a": "b"}, "containers": [{"name": "app"}, {"name": "injected"}]},
        },
    });
    let mut expected = observed.clone();
    expected["parallelism"] = json!(2);
    assert_eq!(merged_spec("batch/v1", "Job", manifest.clone(), observed.clone()), expected);
    assert_eq!(merged_spec("example.com/v1", "Job", manifest.clone(), observed.clone()), manifest);

    observed["suspend"] = json!(true);
    expected.remove_at(&["template", "spec", "nodeSelector"]);
    expected.remove_at(&["template", "metadata", "labels", "queue"]);
    assert_eq!(merged_spec("batch/v1", "Job", manifest, observed), expected);
}

#[test]
fn what_a_member_fills_in_is_left_alone() {
    let hooks = |config: Value| json!({"webhooks": [{"name": "h", "clientConfig": config}]});
    let conversion = |config: Value| json!({"spec": {"conversion": {"webhook": {"clientConfig": config}}}});
    let claims = |spec: Value| json!({"spec": {"volumeClaimTemplates": [{"spec": spec}]}});
    let token = "kubernetes.io/service-account-token";
    let admission = "admissionregistration.k8s.io/v1";
    for (api_version, kind, manifest, observed) in [
        (
            "v1",
            "PersistentVolumeClaim",
            json!({"spec": {}}),
            json!({"spec": {"volumeName": "v", "storageClassName": "s"}}),
        ),
        (
            "v1",
            "PersistentVolume",
            json!({"spec": {"claimRef": {"name": "c"}}}),
            json!({"spec": {"claimRef": {"name": "c", "uid": "u"}}}),
        ),
        ("v1", "Namespace", json!({"spec": {"finalizers": ["a"]}}), json!({"spec": {"finalizers": ["a", "b"]}})),
        ("v1", "Secret", json!({"type": token}), json!({"type": token, "data": {"token": "dA=="}})),
        ("apps/v1", "StatefulSet", claims(json!({})), claims(json!({"storageClassName": "s"}))),
        (
            "rbac.authorization.k8s.io/v1",
            "ClusterRole",
            json!({"aggregationRule": {}}),
            json!({"aggregationRule": {}, "rules": [{}]}),
        ),
        (
            "rbac.authorization.k8s.io/v1",
            "ClusterRole",
            json!({"aggregationRule": {}}),
            json!({"aggregationRule": {}, "rules": null}),
        ),
        (admission, "MutatingWebhookConfiguration", hooks(json!({})), hooks(json!({"caBundle": "Y2E="}))),
        (
            admission,
            "ValidatingWebhookConfiguration",
            hooks(json!({"caBundle": "Cg=="})),
            hooks(json!({"caBundle": "Y2E="})),
        ),
        (
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            conversion(json!({})),
            conversion(json!({"caBundle": "Y2E="})),
        ),
        ("apiregistration.k8s.io/v1", "APIService", json!({"spec": {}}), json!({"spec": {"caBundle": "Y2E="}})),
    ] {
        assert_eq!(merged(api_version, kind, manifest.clone(), observed.clone()), observed, "{kind}");
        assert_eq!(merged("example.com/v1", kind, manifest.clone(), observed), manifest, "a custom {kind}");
    }
    let own = hooks(json!({"caBundle": "b3du"}));
    assert_eq!(merged(admission, "MutatingWebhookConfiguration", own.clone(), hooks(json!({"caBundle": "Y2E="}))), own);
}

#[test]
fn a_claim_grows_but_is_not_asked_to_shrink() {
    let claim = |size: &str, capacity: &str| json!({"spec": {"resources": {"requests": {"storage": size}}}, "status": {"capacity": {"storage": capacity}}});
    for (wanted, held, capacity, expected) in
        [("2Gi", "1Gi", "1Gi", "2Gi"), ("1Gi", "5Gi", "5Gi", "5Gi"), ("2Gi", "9Ti", "1Gi", "2Gi")]
    {
        let result = merged("v1", "PersistentVolumeClaim", claim(wanted, ""), claim(held, capacity));
        assert_eq!(result["spec"]["resources"]["requests"]["storage"], expected);
    }
}

#[test]
fn an_autoscalers_count_is_kept_but_for_stopping_and_starting() {
    let scaled = |replicas: i64| {
        let mut object = json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": replicas}});
        crate::scale::member_hpa::leave_replicas(&mut object);
        object
    };
    for (wanted, held, expected) in [(1, 5, 5), (0, 5, 0), (2, 0, 2)] {
        let merged = merge(&Builtin, &scaled(wanted), &scaled(held)).unwrap().unwrap_or(scaled(held));
        assert_eq!(merged["spec"]["replicas"], expected, "{wanted} over {held}");
    }
}

#[test]
fn the_fingerprint_moves_with_content_and_our_keys_only() {
    let manifest = json!({"metadata": {"labels": {"ours": "1"}, "annotations": {"ours": "1"}}, "spec": {"a": 1}});
    for (path, is_drift) in [
        (&["spec", "b"][..], true),
        (&["data"], true),
        (&["metadata", "labels", "ours"], true),
        (&["metadata", "annotations", "ours"], true),
        (&["metadata", "labels", "theirs"], false),
        (&["metadata", "resourceVersion"], false),
        (&["status"], false),
    ] {
        let mut edited = manifest.clone();
        edited.set_at(path, "2");
        assert_eq!(fingerprint(&manifest, &edited) != fingerprint(&manifest, &manifest), is_drift, "{path:?}");
    }
}
