use serde_json::json;

use super::*;
use crate::tests::{Edit, edited, local};

fn node(name: &str, labels: Value, spec: Value) -> Value {
    let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    json!({"metadata": {"name": name, "labels": labels}, "spec": spec, "status": status})
}

fn counts(wanted: &Installation) -> [u32; 3] {
    [wanted.local_etcd().unwrap().workload.replicas, wanted.api_server.replicas, wanted.flotilla.replicas]
}

#[test]
fn only_nodes_that_would_take_a_pod_count() {
    let plain = || node("c", json!({}), json!({}));
    let tainted = |effect| node("c", json!({}), json!({"taints": [{"key": "gpu", "effect": effect}]}));
    let cases: [(Value, Edit, [u32; 3]); 10] = [
        (plain(), |_| (), [3, 2, 2]),
        (json!({"metadata": {"name": "not-ready"}}), |_| (), [1; 3]),
        (node("c", json!({}), json!({"unschedulable": true})), |_| (), [1; 3]),
        (node("c", json!({"kubernetes.io/os": "windows"}), json!({})), |_| (), [1; 3]),
        (tainted("NoSchedule"), |_| (), [1; 3]),
        (tainted("PreferNoSchedule"), |_| (), [3, 2, 2]),
        (tainted("NoSchedule"), |it| local(it).workload.tolerations = vec![json!({"operator": "Exists"})], [3, 1, 1]),
        (plain(), |it| local(it).workload.node_selector = [("disk".into(), "ssd".into())].into(), [1, 2, 2]),
        (
            plain(),
            |it| {
                let terms =
                    json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "disk", "operator": "Exists"}]}]});
                it.flotilla.affinity =
                    Some(json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}));
            },
            [3, 2, 1],
        ),
        (plain(), |it| local(it).storage = Storage::EmptyDir { source: json!({}) }, [1, 2, 2]),
    ];
    for (third, edit, expected) in cases {
        let [a, b] = ["a", "b"].map(|name| node(name, json!({"disk": "ssd"}), json!({})));
        let mut wanted = edited(edit);
        let shape = for_nodes(&wanted, &[a, b, third.clone()]);
        fill(&mut wanted, Unset::ALL, shape);
        assert_eq!(counts(&wanted), expected, "{third}");
    }
}

#[test]
fn what_is_set_wins_and_what_exists_stays() {
    let large = Shape { etcd: 3, api_server: 2, flotilla: 2, claims: true };
    let mut wanted = edited(|it| it.api_server.replicas = 5);
    fill(&mut wanted, Unset { flotilla: true, ..Unset::default() }, large);
    assert_eq!(counts(&wanted), [1, 5, 2]);
    assert!(matches!(local(&mut wanted).storage, Storage::HostPath { .. }));
    fill(&mut wanted, Unset::ALL, large);
    assert_eq!((counts(&wanted), &local(&mut wanted).storage), ([3, 2, 2], &Storage::default_claim()));

    let released: Stored = serde_json::from_value(json!({"installation": {}, "started": true})).unwrap();
    assert_eq!(kept(&released), Shape::default());
    let three = Stored { installation: edited(|it| local(it).workload.replicas = 3), ..released };
    assert_eq!(kept(&three), Shape { etcd: 3, ..Shape::default() });

    let named = |name| [json!({"metadata": {"name": name}})];
    assert_eq!(of_remains(&wanted, &[], &[]), None);
    assert_eq!(of_remains(&wanted, &named("karmada-etcd"), &[]), Some(Shape::default()));
    assert_eq!(of_remains(&wanted, &[], &named("karmada-etcd-data")), Some(Shape { claims: true, ..Shape::default() }));
    assert_eq!(of_remains(&wanted, &[], &named("karmada-etcd-b-data")), Some(large));
}

#[test]
fn the_cost_of_a_disk_is_told_unless_the_members_are_apart() {
    let three = edited(|it| local(it).workload.replicas = 3);
    assert!(risk(&edited(|_| ()), &["a"]).unwrap().contains("only copy of its data is on the disk of the node a"));
    assert!(risk(&three, &["a", "b", "b"]).unwrap().contains("share the node b"));
    assert_eq!(risk(&three, &["a", "b", "c"]), None);
}
