//! `flotilla apply`.

use std::fs;

use flotilla_object::ObjectExt;
use serde_json::{Value, json};

use super::{document, verb};
use crate::harness::{Fleet, block_on, manifests::deployment};

fn config_map(name: &str, data: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {data}}}\n")
}

#[test]
fn apply_takes_a_container_that_names_a_variable_twice() {
    let fleet = Fleet::shared();
    for (variables, outcome) in [
        ("[{name: A, value: a}, {name: A, value: b}]", "created"),
        ("[{name: A, value: a}, {name: A, value: b}]", "unchanged"),
        ("[{name: A, value: c}, {name: A, value: d}]", "configured"),
        ("[{name: A, value: e}]", "configured"),
    ] {
        let text = deployment("twice", 0, "app").replace("name: app,", &format!("name: app, env: {variables},"));
        fs::write(fleet.path("twice.yaml"), text).unwrap();
        verb(&fleet, "apply -f twice.yaml").succeeds().says(&format!("twice {outcome}"));
        let stored = format!("{{spec: {{template: {{spec: {{containers: [{{env: {variables}}}]}}}}}}}}");
        fleet.plane.check("Deployment", "twice", &stored).unwrap();
    }
}

#[test]
fn apply_sends_objects_to_the_clusters_that_it_is_given() {
    let fleet = Fleet::shared();
    let apply = |flags: &str| verb(&fleet, &format!("apply {flags}"));
    let write = |file: &str, text: &str| fs::write(fleet.path(file), text).unwrap();
    fs::create_dir_all(fleet.path("shop/inner")).unwrap();
    write("shop/a.yaml", &config_map("a", "{x: '1', z: '2'}"));
    write("shop/inner/b.yml", &config_map("b", "{}"));
    write("shop/notes.txt", "not: [yaml");

    write("bad.yaml", "{apiVersion: v1, kind: Widget, metadata: {name: w}}");
    apply("-f shop -f bad.yaml --all-clusters").fails("has no Widget in v1");
    apply("-f shop -C member9").fails("there is no cluster \"member9\"");
    write("bad.yaml", &config_map("c", "{}, dta: {}"));
    apply("-f bad.yaml --all-clusters").fails("dta");
    apply("-f shop -C member1 --dry-run=server").succeeds().says("configmap/a created (server dry run)");
    assert_eq!(document(apply("-Rf shop --all-clusters --dry-run -o json")).list_at(&["items"]).len(), 4);
    assert_eq!((fleet.plane.list("PropagationPolicy"), fleet.plane.get("ConfigMap", "a")), (Vec::new(), None));

    apply("-R -f shop --cluster member1,member3").succeeds().says("configmap/a created").says("configmap/b created");
    fleet.member(3).expect("ConfigMap", "b", "{}");
    fleet.member(1).expect("ConfigMap", "a", "{data: {z: '2'}}");
    assert_eq!(fleet.member(2).get("ConfigMap", "a"), None);
    let again = apply("-f shop --cluster member1,member3").succeeds().stdout;
    assert_eq!(again.matches(" unchanged\n").count(), 2, "{again}");

    write("shop/a.yaml", &config_map("a", "{x: '3'}"));
    apply("-f shop --all-clusters").succeeds().says("configmap/a configured");
    fleet.member(2).expect("ConfigMap", "a", "{data: {x: '3', z: null}}");

    // What a client-side `kubectl apply` had set goes when it leaves the file.
    let earlier = json!({"metadata": {"name": "old"}, "data": {"x": "1", "z": "2"}});
    block_on(fleet.plane.api("ConfigMap").managed_by("kubectl-client-side-apply").create::<Value>(&earlier)).unwrap();
    write("old.yaml", &config_map("old", "{x: '1'}"));
    apply("-f old.yaml").succeeds();
    let stored = fleet.plane.check("ConfigMap", "old", "{data: {x: '1', z: null}}").unwrap();
    assert!(stored.annotation("kubectl.kubernetes.io/last-applied-configuration").unwrap().contains(r#""x":"1""#));
}
