//! The operator and its chart. The operator always runs under the role that it prints, and no other.

mod bare;
mod chart;
mod nodes;
mod stage;

use std::fs;
use std::path::PathBuf;

use anyhow::ensure;
use flotilla_object::{ObjectExt, yaml};
use serde_json::Value;

use crate::harness::{Cluster, Host, Sandbox, eventually};

/// Every image is in a private registry, and only the three of Kubernetes and etcd exist.
const AIR_GAPPED: &str = "
apiVersion: operator.karmada.io/v1alpha1
kind: Karmada
metadata: {name: karmada}
spec:
  hostCluster: {networking: {dnsDomain: cluster.local}}
  components:
    etcd: {local: {imageRepository: registry.example/etcd, imageTag: 3.5.9-0}}
    karmadaAPIServer: {imageRepository: registry.example/kube-apiserver, imageTag: v1.29.4, serviceType: NodePort}
    kubeControllerManager: {imageRepository: registry.example/kube-controller-manager, imageTag: v1.29.4}
    karmadaControllerManager: {imageRepository: registry.example/karmada-controller-manager, imageTag: v1.7.0}
    karmadaScheduler: {imageRepository: registry.example/karmada-scheduler, imageTag: v1.7.0}
    karmadaWebhook: {imageRepository: registry.example/karmada-webhook, imageTag: v1.7.0}
    karmadaAggregatedAPIServer: {imageRepository: registry.example/karmada-aggregated-apiserver, imageTag: v1.7.0}
";
const NAMESPACE: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}";
const READY: &str = "{status: {conditions: [{type: Ready, status: 'True', reason: Completed}]}}";

fn manifests(arguments: &str) -> String {
    Sandbox::new().flotilla(&format!("operator manifests {arguments}")).succeeds().stdout
}

fn objects(text: &str) -> Vec<Value> {
    yaml::objects(text.as_bytes()).unwrap()
}

fn decoded(secret: &Value, key: &str) -> Vec<u8> {
    use base64::Engine;
    base64::engine::general_purpose::STANDARD.decode(secret.str_at(&["data", key])).unwrap()
}

/// Saves the kubeconfig that the Karmada's status names.
fn admin_kubeconfig(host: &Host, cluster: &Cluster, karmada: &str) -> PathBuf {
    let karmada = cluster.get("Karmada", karmada).unwrap();
    let secret = cluster.get("Secret", karmada.str_at(&["status", "secretRef", "name"])).unwrap();
    let file = host.path(&format!("{}.config", cluster.namespace));
    fs::write(&file, decoded(&secret, "karmada.config")).unwrap();
    file
}

#[test]
#[ignore = "needs root and FLOTILLA_TEST_HOST_PROGRAMS"]
fn an_air_gapped_control_plane_of_1_29_gets_ready_and_propagates() {
    let host = Host::shared();
    let cluster = &host.cluster;
    host.provide_etcd("registry.example/etcd:3.5.9-0");
    host.provide_kubernetes("1.29.4", "registry.example", "v1.29.4");
    cluster.apply(NAMESPACE);
    let bundle = manifests(&format!("--image {} --namespace {}", host.image(), cluster.namespace));
    fs::write(host.path("bundle.yaml"), bundle).unwrap();
    host.run("kubectl apply --filename bundle.yaml").succeeds();
    cluster.apply(AIR_GAPPED);
    host.flotilla("operator wait karmada --namespace $NS --timeout 4m").succeeds().says("is ready");

    let plane = host.join_and_propagate(&admin_kubeconfig(&host, cluster, "karmada"));
    assert_eq!(crate::harness::block_on(plane.client.version()).unwrap().minor(), 29);
    host.expect_no_restarts();

    host.add_volume("shelf");
    cluster.apply(
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: backups},
          spec: {storageClassName: shelf, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}",
    );
    cluster.patch("Karmada", "karmada", "{spec: {backup: {schedule: '@yearly', claimName: backups, keep: 1}}}");
    cluster.expect("CronJob", "karmada-backup", "{spec: {schedule: '@yearly'}}");
    let logs = ["older", "newer"].map(|job| {
        host.run(&format!("kubectl create job {job} --from cronjob/karmada-backup -n $NS")).succeeds();
        cluster.expect("Job", job, "{status: {succeeded: 1}}");
        host.run(&format!("kubectl logs job/{job} -n $NS")).succeeds().stdout
    });
    assert!(logs[0].contains("verified") && logs[1].contains("deleted karmada-"), "{logs:?}");
    eventually("the time of the backup", || {
        let status = cluster.check("Karmada", "karmada", READY)?["status"].take();
        ensure!(status["lastBackupAt"].is_string(), "{status}");
        Ok(())
    });

    cluster.patch("Karmada", "karmada", "{metadata: {annotations: {flotilla.io/purge: 'true'}}}");
    cluster.delete("Karmada", "karmada");
    cluster.expect_absent("Karmada", "karmada");
    let left = host.run("kubectl get all,secrets,configmaps -n $NS -l flotilla.io/installation -o name").succeeds();
    assert_eq!(left.stdout, "");
    assert!(cluster.get("PersistentVolumeClaim", "backups").is_some_and(|claim| !claim.is_terminating()));
    host.run("kubectl delete clusterrole,clusterrolebinding flotilla-operator:$NS").succeeds();
}

#[test]
fn the_operator_needs_its_image() {
    let sandbox = Sandbox::new();
    sandbox.flotilla("operator").fails("--image");
    sandbox.flotilla("operator manifests").fails("--image");
    sandbox.flotilla("operator manifests --image a --namespace Not_One").fails("lower-case");
}
