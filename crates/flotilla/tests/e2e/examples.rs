//! The examples in the documentation.

use std::fs;
use std::path::Path;

use flotilla_object::{ObjectExt, yaml};
use serde_json::Value;

use crate::harness::manifests::deployment;
use crate::harness::{Fleet, block_on};

/// The pages whose first example is for the control plane.
const PAGES: &[&str] = &[
    "autoscaling",
    "dependencies",
    "drift",
    "estimation",
    "failover",
    "interpreters",
    "overrides",
    "proxy",
    "quota",
    "rebalancing",
    "rollouts",
    "scheduling",
    "search",
    "tenants",
    "third-party",
    "workload-affinity",
];

/// The first YAML block of a page.
pub fn first_example(page: &str) -> String {
    let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../docs/{page}.md"))).unwrap();
    let (_, rest) = text.split_once("```yaml\n").unwrap_or_else(|| panic!("{page} has no example"));
    rest.split_once("```").unwrap().0.to_owned()
}

/// What is cluster-wide would touch the other tests' objects, so it is applied as a dry run.
#[test]
fn each_page_s_example_is_accepted() {
    for page in PAGES {
        let fleet = Fleet::shared();
        for object in yaml::objects(first_example(page).as_bytes()).unwrap() {
            let api = fleet.plane.api(&format!("{}.{}", object.kind(), object.group()));
            let stored: Value =
                block_on(api.clone().dry_run().apply(&object)).unwrap_or_else(|it| panic!("{page}: {it}"));
            assert_eq!(stored.annotation("flotilla.io/not-acted-on"), None, "{page}");
            if !stored.namespace().is_empty() {
                block_on(api.apply::<Value>(&object)).unwrap();
            }
        }
    }
}

#[test]
fn a_dependency_is_read_after_overrides_and_stays_until_the_rollout_is_over() {
    let fleet = Fleet::shared();
    let (plane, one, two) = (&fleet.plane, fleet.member(1), fleet.member(2));
    let using = |image: &str, name: &str| {
        deployment("web", 1, image)
            .replace("containers:", &format!("volumes: [{{name: v, configMap: {{name: {name}}}}}], containers:"))
    };
    for name in ["old", "new", "site"] {
        plane.apply(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}"));
    }
    plane.apply(
        "{apiVersion: policy.karmada.io/v1alpha1, kind: OverridePolicy, metadata: {name: site}, spec: {
          resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}], overrideRules: [{targetCluster: {clusterNames: [member2]},
          overriders: {plaintext: [{operator: replace, path: /spec/template/spec/volumes/0/configMap/name, value: site}]}}]}}",
    );
    plane.apply(&first_example("dependencies"));
    plane.apply(&using("web:1", "old"));
    plane.expect_ready("web", &[1, 1]);
    two.expect("ConfigMap", "site", "{}");
    one.expect("ConfigMap", "old", "{}");

    plane.apply(&using("fake/web:2", "new"));
    one.expect("ConfigMap", "new", "{}");
    crate::harness::consistently("the old pod's ConfigMap staying", 2, || {
        one.check("ConfigMap", "old", "{}").map(drop)
    });
    plane.apply(&using("web:2", "new"));
    one.expect_absent("ConfigMap", "old");
    plane.expect_absent("ResourceBinding", "old-configmap");
    assert_eq!((two.get("ConfigMap", "new"), one.get("ConfigMap", "site")), (None, None));
}
