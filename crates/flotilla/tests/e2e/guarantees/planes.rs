//! Two control planes that send the same names to one member.

use super::{placing, stay};
use crate::harness::Fleet;

/// The member is `first`'s `member1`, which `second` has joined too.
pub fn another_planes_copy_is_a_conflict_and_is_never_deleted(first: &Fleet, second: &Fleet) {
    let [owner, rival, member] = [&first.plane, &second.plane, &first.member(1)].map(|it| it.within("contested"));
    let settings = |by: &str| {
        format!(
            "{{apiVersion: v1, kind: Namespace, metadata: {{name: $NS}}}}\n---\n{}\n---\n\
             {{apiVersion: v1, kind: ConfigMap, metadata: {{name: settings}}, data: {{by: {by}}}}}",
            placing("apiVersion: v1, kind: ConfigMap, name: settings", "member1")
        )
    };
    owner.apply(&settings("owner"));
    let copy = member.expect("ConfigMap", "settings", "{data: {by: owner}}");
    rival.apply(&settings("rival"));
    rival.expect_condition("ResourceBinding", "settings-configmap", "FullyApplied", false, "another control plane");

    rival.delete("Namespace", "contested");
    rival.expect_absent("Namespace", "contested");
    let namespace = member.get("Namespace", "contested").unwrap();
    stay(2, &[(&member, &copy), (&member, &namespace)]);
    member.check("ConfigMap", "settings", "{data: {by: owner}}").unwrap();
    owner.delete("ConfigMap", "settings");
    member.expect_absent("ConfigMap", "settings");
}
