//! Moves among faults, while replicas are slow to become ready: no move lowers the ready count.
//!
//! The members run no controllers, so a replica is ready only when it is made so here. Between two such steps the
//! count can only fall, which is why reading the members one after another cannot raise a false alarm.

use std::time::Duration;

use anyhow::{Result, ensure};
use flotilla_object::ObjectExt;
use serde_json::{Value, json};

use super::Faults;
use super::model::{Dice, Model};
use crate::harness::{Cluster, block_on, eventually, within};

pub(super) fn run(
    faults: &mut Faults,
    plane: &Cluster,
    members: &[Cluster],
    model: &mut Model,
    dice: &mut Dice,
    steps: u32,
) {
    ripen_all(plane, members);
    for _ in 0..steps {
        match dice.below(10) {
            0..3 => faults.send(plane, &model.move_(dice)),
            3..5 => faults.strike(dice),
            _ if faults.members_answer() => ripen(dice.pick(members), 1 + dice.below(6) as i64),
            _ => faults.mend(),
        }
        if faults.members_answer() {
            check(members, model);
        }
    }
    faults.mend();
}

/// Makes replicas ready one at a time, until nothing moves and `arrived` succeeds.
pub(super) fn finish<T>(plane: &Cluster, members: &[Cluster], model: &Model, arrived: impl Fn() -> Result<T>) -> T {
    // It takes a round for each replica, and on a busy machine a round takes seconds.
    within(Duration::from_secs(360), "every move to end", || {
        members.iter().for_each(|member| ripen(member, 1));
        check(members, model);
        at_rest(plane)?;
        arrived()
    })
}

fn ripen_all(plane: &Cluster, members: &[Cluster]) {
    eventually("every copy to be reported ready", || {
        members.iter().for_each(|member| ripen(member, i64::MAX));
        at_rest(plane)
    });
}

/// Every binding of a Deployment speaks of its present state, has only healthy copies, and moves nothing.
fn at_rest(plane: &Cluster) -> Result<()> {
    let policies = plane.list("PropagationPolicy");
    for binding in plane.list("ResourceBinding").iter().filter(|it| it["spec"]["resource"]["kind"] == "Deployment") {
        let is_placed = policies.iter().any(|policy| {
            Some(policy.name()) == binding.annotation("propagationpolicy.karmada.io/name")
                && policy["spec"]["placement"]["clusterAffinity"] == binding["spec"]["placement"]["clusterAffinity"]
        });
        let (status, name) = (&binding["status"], binding.name());
        ensure!(is_placed && status["schedulerObservedGeneration"] == binding.generation(), "{name} lags");
        ensure!(status.list_at(&["aggregatedStatus"]).iter().all(|it| it["health"] == "Healthy"), "{name}: {status}");
        ensure!(status.list_at(&["conditions"]).iter().all(|it| it["type"] != "Moving"), "{name}: {status}");
    }
    Ok(())
}

fn ready(copy: &Value) -> i64 {
    copy.int_at(&["status", "readyReplicas"]).unwrap_or(0).min(copy.int_at(&["spec", "replicas"]).unwrap())
}

/// Plays the Deployment controller, and makes `more` replicas of each copy ready.
fn ripen(member: &Cluster, more: i64) {
    for copy in member.list("Deployment") {
        let wanted = copy.int_at(&["spec", "replicas"]).unwrap();
        let ready = ready(&copy).saturating_add(more).min(wanted);
        let status = json!({
            "observedGeneration": copy.generation(), "replicas": wanted, "updatedReplicas": wanted,
            "readyReplicas": ready, "availableReplicas": ready,
        });
        if copy["status"] != status {
            let patch = json!({"metadata": {"resourceVersion": copy.resource_version()}, "status": status});
            let answer = block_on(member.api("Deployment").merge_patch_status::<Value>(copy.name(), &patch));
            assert!(answer.as_ref().err().is_none_or(|it| it.is_conflict() || it.is_not_found()), "{answer:?}");
        }
    }
}

fn check(members: &[Cluster], model: &Model) {
    let copies = Vec::from_iter(members.iter().flat_map(|member| member.list("Deployment")));
    for (name, wanted) in model.replicas() {
        let counts = Vec::from_iter(copies.iter().filter(|copy| copy.name() == name).map(ready));
        assert!(counts.iter().sum::<i64>() >= wanted, "{name} has {counts:?} of {wanted} replicas ready");
    }
}
