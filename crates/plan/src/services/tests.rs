use flotilla_object::Time;
use serde_json::{from_value, json};

use super::{import::Change, *};
use crate::{
    claim::{self, Claim, Ground},
    report::verdict,
};

fn service(mut spec: Value) -> MultiClusterService {
    spec["types"] = json!([CROSS_CLUSTER]);
    from_value(json!({"metadata": {"namespace": "n", "name": "web", "uid": "u"}, "spec": spec})).unwrap()
}

fn template() -> Value {
    let ports = json!([{"name": "http", "port": 80}, {"name": "admin", "port": 81}]);
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"namespace": "n", "name": "web"}, "spec": {"ports": ports}})
}

fn slice(cluster: &str, cluster_is_ready: bool, ready: bool) -> Reported {
    let endpoint = json!({"addresses": ["10.0.0.1"], "conditions": {"ready": ready}, "nodeName": "node", "zone": "z"});
    let ports = json!([{"name": "http", "port": 8080}, {"name": "admin", "port": 8081}]);
    let content =
        json!({"addressType": "IPv4", "endpoints": [endpoint], "ports": ports, "metadata": {"name": "forged"}});
    Reported { cluster: cluster.into(), cluster_is_ready, name: "web-x".into(), content }
}

fn manifests(spec: Value, api: &str, reported: &[Reported]) -> Vec<Value> {
    let status = json!({"apiEnablements": [{"groupVersion": api}]});
    let consumer = from_value(json!({"metadata": {"name": "c"}, "spec": {"syncMode": "Push"}, "status": status}));
    let works = dispatches(&service(spec), &template(), &consumer.unwrap(), reported);
    works.into_iter().flat_map(|work| work.spec.workload.manifests).collect()
}

#[test]
fn the_service_goes_to_both_sides_in_any_spelling() {
    for (spec, expected) in [
        (json!({"providerClusters": [{"name": "b"}], "consumerClusters": [{"name": "a"}]}), Some("a b")),
        (json!({"serviceProvisionClusters": ["b"], "range": {"clusterNames": ["c"]}}), Some("b c")),
        (json!({"providerClusters": [{"name": "b"}]}), None),
    ] {
        let affinity = policy(&service(spec)).unwrap().spec.placement.cluster_affinity;
        assert_eq!(affinity.map(|it| it.cluster_names.join(" ")).as_deref(), expected);
    }
}

#[test]
fn it_takes_its_service_from_any_policy_and_keeps_it() {
    let ours = policy(&service(json!({}))).unwrap();
    let mut rival = ours.clone();
    rival.metadata.labels.insert(label::POLICY_ID.into(), "rival".into());
    rival.spec.priority = i32::MAX;
    for (holder, ground) in [(None, Ground::BestMatch), (Some("rival"), Ground::Preempts), (Some("u"), Ground::Holds)] {
        let choice = claim::choose(&template(), &["v1"], holder, &[&rival, &ours]).unwrap();
        assert_eq!(
            (Claim::of(choice.winner.policy).to_string(), choice.ground),
            ("MultiClusterService n/web".into(), ground)
        );
    }
    let mut meta = ObjectMeta::default();
    for policy in [&ours, &rival] {
        Claim::mark(Some(&Claim::of(policy)), &mut meta);
        assert_eq!(Claim::on(&meta), Some(Claim::of(policy)));
    }
    assert_eq!(meta.labels.len(), 1);
}

#[test]
fn an_unready_provider_is_withdrawn_only_if_another_can_answer() {
    for (reported, expected) in [
        (vec![slice("a", true, true), slice("b", true, true), slice("c", true, true)], "a-web-x b-web-x"),
        (vec![slice("a", false, true), slice("b", true, true)], "b-web-x"),
        (vec![slice("a", false, true), slice("b", true, false)], "a-web-x b-web-x"),
        (vec![slice("a", false, true), slice("c", true, true)], ""),
    ] {
        let found = manifests(json!({}), slices::VERSIONS[0], &reported);
        assert_eq!(Vec::from_iter(found.iter().map(Value::name)).join(" "), expected);
    }
}

#[test]
fn a_copy_has_the_exposed_ports_and_nothing_local() {
    let [new, old] =
        slices::VERSIONS.map(|api| manifests(json!({"ports": [{"port": 80}]}), api, &[slice("a", true, true)]));
    assert_eq!(new[0]["ports"], json!([{"name": "http", "port": 8080}]));
    assert_eq!(new[0]["endpoints"], json!([{"addresses": ["10.0.0.1"], "conditions": {"ready": true}, "zone": "z"}]));
    assert_eq!((old[0].api_version(), old[0]["endpoints"][0].get("zone")), (slices::VERSIONS[1], None));
}

#[test]
fn a_survey_keeps_its_answer_through_a_failure_and_within_its_limit() {
    let mut work = survey::work("a", "n", "web");
    let sized = |count: usize| (count.to_string(), json!({"endpoints": vec![json!({}); count]}));
    for (found, names, applied) in [
        (Ok(vec![sized(0), sized(2)]), "0 2", true),
        (Err("forbidden".into()), "0 2", false),
        (Ok(vec![sized(4000), sized(1001), sized(1000)]), "4000 1000", false),
    ] {
        work.status = survey::answer(&work, found, Time::default());
        assert_eq!(Vec::from_iter(survey::reported(&work, true).map(|slice| slice.name)).join(" "), names);
        assert_eq!(verdict::attempt(&work).unwrap().0, applied);
    }
}

#[test]
fn a_derived_service_keeps_what_the_server_allocated() {
    let derived = |spec| import::service(&from_value(json!({"metadata": {"name": "web"}, "spec": spec})).unwrap());
    let plain = derived(json!({"type": "ClusterSetIP", "ports": [{"port": 80}]}));
    let mut stored = json!({"spec": {"clusterIP": "10.0.0.1"}});
    json_patch::merge(&mut stored, &plain);
    assert_eq!(import::change(&stored, &plain), Change::None);
    assert_eq!(import::change(&stored, &derived(json!({"type": "Headless", "ports": []}))), Change::Recreate);
    let moved = import::change(&stored, &derived(json!({"type": "ClusterSetIP", "ports": [{"port": 81}]})));
    assert!(
        matches!(moved, Change::Update(it) if it["spec"]["clusterIP"] == "10.0.0.1" && it["spec"]["ports"][0]["port"] == 81)
    );
}
