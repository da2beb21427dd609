//! `flotilla rollout`, and what other commands say of a rollout.

use std::fs;
use std::process::Command;

use serde_json::Value;

use super::{GATED, Shop};
use crate::harness::manifests::deployment;
use crate::harness::servers;

#[test]
fn a_canary_is_followed_approved_halted_and_taken_back_from_the_command_line() {
    let (fleet, shop) = Shop::shared();
    let namespace = &shop.plane.namespace;
    let run = |arguments: &str| fleet.flotilla(&format!("{arguments} -n {namespace}"));
    let json = |arguments: &str| {
        serde_json::from_str::<Value>(&run(&format!("{arguments} -o json")).succeeds().stdout).unwrap()
    };
    let kubectl = |timeout: &str| {
        let mut command = Command::new(servers()["kube-apiserver"].with_file_name("kubectl"));
        command.args(["rollout", "status", "deployment/web", "-n", namespace, "--timeout", timeout]);
        let output = command.env("KUBECONFIG", fleet.file("kubeconfig")).env("HOME", fleet.path("")).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    shop.stage(GATED);
    run("rollout status absent").fails("there is no RolloutPolicy");
    run("rollout status deployment/web").fails("use `kubectl rollout`");
    run("rollout approve r").fails("waits for no approval");
    run("rollout undo r").fails("no earlier release");

    let file = fleet.path(&format!("{namespace}.yaml"));
    fs::write(&file, deployment("web", 1, "web:2")).unwrap();
    let (_, planned) = run("plan --server-side --force-conflicts").arg("-f").arg(&file).outcome();
    planned.says("change on member1: waits for stage canary").says("member2, member3: waits for stage fleet");
    shop.set_image("web:2");
    shop.expect("phase: Waiting, stage: fleet");
    run("rollout status r")
        .succeeds()
        .says("✓ member1 release 2 Healthy")
        .says("fleet (needs an approval) · member2 release 1");
    run("rollout status r -w --timeout 1s").fails("waiting for an approval of stage fleet");
    run("rollout diff r").succeeds().says("From release 1 to 2").says("+ - image: web:2");
    run("why deployment/web")
        .succeeds()
        .says("waiting for an approval of stage fleet")
        .says("flotilla rollout approve r");
    assert!(kubectl("1s").contains("timed out"));
    run("rollout approve r --release 1").fails("the newest is 2");
    run("rollout approve r --stage none").fails("the stages are canary, fleet");
    assert_eq!(json("rollout approve r")["status"]["result"], "Done");
    assert!(kubectl("120s").contains("successfully rolled out"));
    shop.have("web:2 web:2 web:2").unwrap();
    run("rollout status r -w").succeeds().says("Complete");

    shop.restage(&format!("progressDeadlineSeconds: 2, {GATED}"));
    shop.set_image("fake/web:3");
    assert!(kubectl("120s").contains("exceeded its progress deadline"));
    run("rollout status r -w").fails("Release 3 has halted: on member1");
    shop.restage(GATED);
    run("rollout retry r").succeeds();
    assert_eq!(json("rollout status r")["phase"], "Progressing");
    run("rollout undo r").succeeds().says("returns to release 2");
    run("rollout status r -w").fails("was rolled back to 2");
    shop.have("web:2 web:2 web:2").unwrap();
    run("rollout history r")
        .succeeds()
        .says("2 (stable)")
        .says("RolledBack")
        .says(&format!("Deployment.apps {namespace}/web"));
    assert_eq!(json("rollout diff r --from 1")["objects"][0]["action"], "change");

    // It is the fix that is promoted, though that is no release yet.
    shop.plane.patch("RolloutPolicy", "r", "{spec: {settleSeconds: 5}}");
    shop.set_image("web:4");
    run("rollout promote r").succeeds().says("release 4 goes to every cluster");
    shop.come_to("web:4 web:4 web:4");
}
