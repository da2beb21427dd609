//! Faults of processes, servers and members.

mod disk;
mod etcd;
mod gateway;
mod misbehaviour;
mod outages;
mod random;
pub mod relay;
mod writes;

use crate::harness::manifests::{deployment, policy_on};
use crate::harness::{Cluster, Fleet};

/// The control plane and both members in a new namespace, where `web` runs on both.
fn stage(fleet: &Fleet, namespace: &str) -> [Cluster; 3] {
    let [plane, one, two] = [fleet.plane.clone(), fleet.member(1), fleet.member(2)].map(|it| it.within(namespace));
    plane.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}");
    plane.apply(&policy_on("member1, member2"));
    plane.apply(&deployment("web", 1, "web:1"));
    plane.expect_condition("ResourceBinding", "web-deployment", "FullyApplied", true, "");
    [plane, one, two]
}
