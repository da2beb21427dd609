//! `backup` and `restore` on a host whose pods really run.

use std::fs;

use anyhow::ensure;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flotilla_install::encryption::WITHHELD;

use super::{LATER, pod_uids};
use crate::harness::{Host, at_rest, eventually};

const CLAIM: &str = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: backups},
  spec: {storageClassName: shelf, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";

/// As the operator schedules it.
const POD: &str = "
apiVersion: v1
kind: Pod
metadata: {name: $NAME}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  securityContext: {runAsUser: 65532, fsGroup: 65532}
  containers:
  - name: backup
    image: '$IMAGE'
    command: [flotilla, pod-task, backup, --directory=/backups, --keep=1, --vault=/vault, --record=/record]
    volumeMounts: [{name: backups, mountPath: /backups}, {name: vault, mountPath: /vault}, {name: record, mountPath: /record}]
  volumes:
  - {name: backups, persistentVolumeClaim: {claimName: backups}}
  - {name: vault, secret: {secretName: karmada-pki, defaultMode: 288}}
  - {name: record, configMap: {name: karmada-installation}}
";

#[test]
#[ignore = "needs root and FLOTILLA_TEST_HOST_PROGRAMS"]
fn a_control_plane_comes_back_after_a_purge_and_after_a_killed_restore() {
    let host = Host::shared();
    host.flotilla(&format!("init -n $NS -d . -p {} --image {}", host.free_node_port(), host.image())).succeeds();
    fs::rename(host.path("karmada-apiserver.config"), host.path("old.config")).unwrap();
    let plane = host.join_and_propagate(&host.path("old.config"));
    let member = host.cluster.within(&plane.namespace);
    let pods = pod_uids(&member);
    at_rest::store(&plane);
    host.flotilla("backup first -n $NS").succeeds().says("verified");

    plane.apply(LATER);
    host.add_volume("shelf");
    host.cluster.apply(CLAIM);
    let logs = ["older", "newer"].map(|name| {
        host.cluster.apply(&POD.replace("$NAME", name).replace("$IMAGE", host.image()));
        host.output_of(name)
    });
    assert!(logs.iter().all(|log| log.contains("verified")), "{logs:?}");
    assert!(!logs[0].contains("deleted") && logs[1].contains("deleted karmada-"), "{logs:?}");

    host.flotilla("deinit -n $NS -d . --purge --force").succeeds();
    let from_claim = "restore latest --claim backups -n $NS -d . --force";
    host.flotilla(from_claim).fails("--image");
    host.flotilla(from_claim).args("--image").arg(host.image()).succeeds().says("The control plane is ready");
    at_rest::expect_readable(&plane);
    plane.expect("ConfigMap", "later", "{}");

    host.flotilla("restore first -d .").fails("pass --force");
    let killed = host.flotilla("restore first -d . --force --save-to replaced").spawn(&host.path("killed.log"));
    eventually("the restore to begin", || {
        let vault = host.cluster.check("Secret", "karmada-pki", "{}")?;
        ensure!(vault["data"]["plane.encryption.key"] == STANDARD.encode(WITHHELD), "the key is still there");
        Ok(())
    });
    Host::kill(killed);
    host.flotilla("init -n $NS -d .").fails("a restore has not finished");
    host.flotilla("restore replaced --dry-run").succeeds();
    host.flotilla("restore first -d . --force").succeeds();
    at_rest::expect_readable(&plane);
    assert_eq!(plane.get("ConfigMap", "later"), None);

    plane.patch("Deployment", "web", "{metadata: {labels: {restored: twice}}}");
    member.expect("Deployment", "web", "{metadata: {labels: {restored: twice}}}");
    assert_eq!(pod_uids(&member), pods);
    host.flotilla("deinit -n $NS -d . --purge --force").succeeds();
}
