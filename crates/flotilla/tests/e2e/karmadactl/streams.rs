//! `logs`, `exec` and `attach`, which need pods that really run. They go straight to the host's API server.

use crate::harness::Host;

const PODS: &str = r#"
{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {
  metadata: {labels: {app: web}},
  spec: {terminationGracePeriodSeconds: 0, hostNetwork: true, containers: [
    {name: app, image: $IMAGE, stdin: true, command: [sh, -c, 'seq 20; while read line; do echo "got $line"; done']},
    {name: clock, image: $IMAGE, command: [sh, -c, 'for n in $(seq 3000); do echo tick; sleep 0.2; done']}]}}}}
"#;

#[test]
#[ignore = "needs root and FLOTILLA_TEST_HOST_PROGRAMS"]
fn logs_exec_and_attach_carry_bytes_and_exit_codes() {
    let host = Host::shared();
    host.cluster.apply(&PODS.replace("$IMAGE", Host::BUSYBOX));
    host.cluster.expect("Deployment", "web", "{status: {readyReplicas: 1}}");
    let shell = |script: &str| {
        let flotilla = format!("{} -s karmada -n {}", env!("CARGO_BIN_EXE_flotilla"), host.cluster.namespace);
        host.run("busybox timeout 60 busybox sh -c").arg(script.replace("flotilla", &flotilla)).succeeds().stdout
    };

    assert_eq!(shell("flotilla logs deploy/web --tail 2 --since 1h"), "19\n20\n");
    let both = shell("flotilla logs -l app=web --all-containers --prefix");
    assert!(both.matches("/app] ").count() == 10 && both.contains("/clock] tick\n"), "{both}");
    assert_eq!(shell("flotilla logs deploy/web -c clock -f --tail 0 | head -n 3"), "tick\ntick\ntick\n");

    assert_eq!(
        shell("flotilla exec deploy/web -- sh -c 'echo \"$0\"; echo no >&2; exit 7' 'a&b=c'; echo $?"),
        "a&b=c\n7\n"
    );
    assert_eq!(shell("seq 200000 | flotilla exec -i deploy/web -- cat | wc -l").trim(), "200000");
    assert_eq!(shell("flotilla exec deploy/web -- /absent; echo $?"), "1\n");

    // The first line that comes back closes the pipe, and the second finds it closed.
    let attached =
        shell("for n in $(seq 200); do echo hello; sleep 0.2; done | flotilla attach -i deploy/web | head -n 1");
    assert_eq!(attached, "got hello\n");
}
