//! Drift and variables under a rollout.

use super::{GATED, Shop};
use crate::harness::manifests::policy;

#[test]
fn drift_is_judged_against_the_clusters_own_release() {
    let (fleet, shop) = Shop::shared();
    let run = |words: &str| fleet.flotilla(&format!("{words} deploy/web -n {}", shop.plane.namespace));
    shop.plane.apply(&policy("flotilla: {drift: {mode: Report}}"));
    shop.stage(GATED);
    shop.set_image("web:2");
    shop.expect("phase: Waiting, release: 2");
    run("diff").exits(0);

    let fix = "{spec: {template: {spec: {containers: [{name: app, image: 'web:fix'}]}}}}";
    shop.members[1].patch("Deployment", "web", fix);
    shop.plane.expect_condition("ResourceBinding", "web-deployment", "Drifted", true, "member2");
    run("diff").exits(1).says("+ - image: web:1");
    run("sync").succeeds();
    shop.have("web:2 web:1 web:1").unwrap();
    shop.expect("phase: Waiting, release: 2");
}

#[test]
fn a_changed_variable_is_staged() {
    let (_fleet, shop) = Shop::shared();
    let tag = |cluster: &str, value: &str| {
        shop.plane.patch("Cluster", cluster, &format!("{{metadata: {{annotations: {{example.com/$NS: '{value}'}}}}}}"));
    };
    ["member1", "member2", "member3"].into_iter().for_each(|cluster| tag(cluster, "a"));
    shop.plane.apply(
        "{apiVersion: policy.karmada.io/v1alpha1, kind: OverridePolicy, metadata: {name: tags}, spec: {
          flotilla: {variables: true}, overrideRules: [{overriders: {imageOverrider: [
            {component: Tag, operator: replace, value: '${cluster.annotations[example.com/$NS]}'}]}}]}}",
    );
    shop.come_to("web:a web:a web:a");
    shop.stage(GATED);

    tag("member2", "b");
    shop.expect("phase: Waiting, release: 2");
    shop.have("web:a web:a web:a").unwrap();
    shop.act("go", "action: Approve, release: 2, stage: fleet");
    shop.come_to("web:a web:b web:a");
}
