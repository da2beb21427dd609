//! `flotilla demo`.

use crate::harness::{Fleet, Sandbox};

#[test]
fn the_demo_divides_a_deployment_by_weight_keeps_a_users_changes_and_stops_a_bad_image() {
    let sandbox = Sandbox::exclusive();
    let first = sandbox.flotilla("demo").succeeds();
    first.says("CLUSTER REPLICAS READY member1 3 3 member2 2 2 member3 1 1").says("pods are simulated");
    assert!(!format!("{}{}", first.stdout, first.stderr).contains('\x1b'), "only a terminal gets escape codes");

    let fleet = Fleet::running_in(sandbox);
    assert_eq!([1, 2, 3].map(|number| fleet.member(number).list("Pod").len()), [3, 2, 1]);

    fleet.plane.patch("Deployment", "nginx", "{spec: {replicas: 12}}");
    fleet.plane.expect("Deployment", "nginx", "{status: {readyReplicas: 12}}");
    fleet.flotilla("demo").succeeds().says("member1 6 6 member2 4 4 member3 2 2");

    first.says("set image deployment/nginx nginx=fake/nginx").says("rollout status nginx --watch");
    fleet.plane.patch(
        "Deployment",
        "nginx",
        "{spec: {template: {spec: {containers: [{name: nginx, image: fake/nginx}]}}}}",
    );
    let stopped = fleet.flotilla("rollout status nginx --watch").fails("Release 2 has halted: on member1");
    stopped.says("✗ member1 release 2 Failed").says("· member2 release 1 Pending · member3 release 1 Pending");
}
