//! A Namespace goes from a member only when that loses nothing.

use flotilla_object::ObjectExt;

use super::{DEPLOYMENTS, placing, stage, stay};
use crate::harness::Fleet;
use crate::harness::manifests::deployment;

pub fn a_namespace_goes_only_where_nothing_would_be_lost(fleet: &Fleet) {
    let [plane, one, two] = stage(fleet, "team");
    plane.apply(&placing(&format!("{DEPLOYMENTS}}}, {{apiVersion: v1, kind: Service"), "member1, member2"));
    plane.apply(&deployment("web", 1, "web:1"));
    plane.apply(
        "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}",
    );
    plane.expect_ready("web", &[1, 1]);
    one.apply("{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: web-leader}}");

    // It has an owner, but that is the member's own and lives outside the namespace.
    two.apply("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: keeper}}");
    two.apply(&format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: issued, ownerReferences: [
          {{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, name: keeper, uid: {}}}]}}}}",
        two.get("ClusterRole", "keeper").unwrap().uid()
    ));
    let kept = [two.get("Secret", "issued").unwrap(), two.get("Namespace", "team").unwrap()];

    plane.delete("Namespace", "team");
    plane.expect_absent("Namespace", "team");
    fleet.plane.expect_event("team", "member2: Namespace team is not deleted, since it holds Secret issued");
    one.expect_absent("Namespace", "team");
    assert_eq!(two.get("Deployment", "web"), None);
    stay(1, &[(&two, &kept[0]), (&two, &kept[1])]);

    plane.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS, labels: {again: 'yes'}}}");
    two.expect("Namespace", "team", "{metadata: {labels: {again: 'yes'}}}");
}

pub fn a_namespace_that_is_no_longer_placed_waits_for_our_copies(fleet: &Fleet) {
    let (plane, two) = (fleet.plane.within("placed"), fleet.member(2).within("placed"));
    let place = |clusters| {
        let policy = placing("apiVersion: v1, kind: Namespace, name: placed", clusters);
        plane.apply(&policy.replace("PropagationPolicy", "ClusterPropagationPolicy"));
    };
    plane.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS, labels: {namespace.karmada.io/skip-auto-propagation: 'true'}}}");
    place("member1, member2");
    let namespace = two.expect("Namespace", "placed", "{}");
    plane.apply(&placing(DEPLOYMENTS, "member2"));
    plane.apply(&deployment("web", 1, "web:1"));
    let web = two.expect("Deployment", "web", "{}");

    place("member1");
    fleet.plane.expect_event("placed", "member2: Namespace placed stays while it holds Deployment web");
    fleet.flotilla("why namespace/placed").succeeds().says("holds Deployment web");
    stay(1, &[(&two, &namespace), (&two, &web)]);
    plane.delete("Deployment", "web");
    two.expect_absent("Namespace", "placed");
    plane.delete("ClusterPropagationPolicy", "all");
}
