//! A leader that cannot list the Works, as one that is still listing very many.

use anyhow::ensure;
use flotilla_object::ObjectExt;

use super::FLEET;
use crate::faults::{etcd::Etcd, stage};
use crate::harness::manifests::{deployment, policy_on};
use crate::harness::{consistently, eventually};

/// No list of the Works gets past it, though each of the others can be read by its name.
const GARBAGE: &str = "/registry/work.karmada.io/works/karmada-es-member1/garbage";

#[test]
fn edits_are_delivered_before_the_caches_have_loaded_and_nothing_is_removed() {
    let fleet = &FLEET.turn();
    let [plane, one, two] = stage(fleet, "loading");
    let only_moving = "kind: Deployment, name: moving";
    let own_policy =
        |clusters| policy_on(clusters).replace("name: all", "name: own").replace("kind: Deployment", only_moving);
    plane.apply(&own_policy("member2"));
    for name in ["deleted", "moving"] {
        plane.apply(&deployment(name, 1, "web:1"));
        plane.expect_condition("ResourceBinding", &format!("{name}-deployment"), "FullyApplied", true, "");
    }

    let etcd = Etcd::of(fleet);
    fleet.kill("flotilla");
    etcd.put(GARBAGE, "{");
    plane.patch("Deployment", "web", "{spec: {replicas: 2}}");
    plane.delete("Deployment", "deleted");
    let mut up = fleet.flotilla("up").spawn(&fleet.path("up.log"));
    for member in [&one, &two] {
        member.expect("Deployment", "web", "{spec: {replicas: 2}}");
    }

    eventually("admission", || plane.try_apply(&own_policy("member1")));
    plane.patch("Deployment", "moving", "{spec: {replicas: 2}}");
    plane.apply(&deployment("new", 1, "web:1"));
    plane.patch("Deployment", "web", "{spec: {replicas: 3}}");
    two.expect("Deployment", "new", "{}");
    two.expect("Deployment", "web", "{spec: {replicas: 3}}");
    consistently("the rest waiting", 1, || {
        ensure!(up.try_wait()?.is_none(), "it has loaded");
        ensure!(two.get("Deployment", "deleted").is_some() && one.get("Deployment", "moving").is_none());
        two.check("Deployment", "moving", "{spec: {replicas: 1}}").map(drop)
    });

    etcd.delete(GARBAGE);
    assert!(up.wait().unwrap().success());
    two.expect_absent("Deployment", "deleted");
    one.expect("Deployment", "moving", "{spec: {replicas: 2}}");
    plane.expect_condition("ResourceBinding", "new-deployment", "FullyApplied", true, "");
    assert_eq!(two.get("Deployment", "web").unwrap().generation(), 3, "it was written once for each edit");

    // The API server's watch on Works has stopped at the garbage without a word, which later tests must not inherit.
    fleet.kill("kube-apiserver");
    fleet.flotilla("up").succeeds();
    plane.expect_absent("ResourceBinding", "deleted-deployment");
}
