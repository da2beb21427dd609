//! The Helm chart.

use std::time::Instant;
use std::{fs, thread};

use flotilla_object::{ObjectExt, Time};
use flotilla_runtime::clock;
use serde_json::json;

use super::{READY, admin_kubeconfig, objects};
use crate::harness::chart::expect_generated;
use crate::harness::{Cluster, Host};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/flotilla");

#[test]
fn the_charts_crd_and_roles_are_those_that_the_binary_prints() {
    expect_generated(CHART, "karmadas", "operator manifests", "helm");
}

#[test]
#[ignore = "needs root and FLOTILLA_TEST_HOST_PROGRAMS"]
fn values_without_meaning_are_refused_by_name_and_text_stays_text() {
    let host = Host::shared();
    for helm in ["helm", "helm3"] {
        let template = |values: &str| host.run(&format!("{helm} template a {CHART} {values}"));
        template("").fails("set image");
        for (value, name) in [
            ("cfssl.image.tag=a", "cfssl"),
            ("installMode=component", "installMode"),
            ("installMode=agent", "agent.clusterName"),
            ("installMode=agent,agent.clusterName=a", "agent.kubeconfig.server"),
            ("agent.clusterName=a", "needs installMode agent"),
            ("webhook.image.tag=a", "image"),
            ("certs.auto.rsaSize=3072", "rsaSize"),
            ("apiServer.image.tag=v1.27.9", "needs Kubernetes 1.28 or later"),
            ("backup.schedule=@daily", "needs backup.claimName"),
            ("backup.claimName=a", "needs backup.schedule"),
            ("etcd.mode=external", "etcd.external.servers"),
        ] {
            template(&format!("--set image=a,{value}")).fails(name);
        }
        template("--set image=a,apiServer.image.tag=v1.28.0,etcd.internal.image.tag=3.5.9-0").succeeds();
        let agent = template("--set image=a,installMode=agent,agent.clusterName=a,agent.kubeconfig.existingSecret=s");
        let kinds = Vec::from_iter(objects(&agent.succeeds().stdout).iter().map(|it| it.kind().to_owned()));
        assert_eq!(kinds, ["ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Deployment"]);
        let text = "two\nlines: {{ .Release }} \"# on";
        let values = json!({"image": "a", "apiServer": {"extraCommandArgs": {"a": text}, "maxRequestsInflight": 1_000_000},
                "etcd": {"internal": {"extraCommandArgs": {"quota-backend-bytes": 8_000_000_000_u64}}},
                "backup": {"schedule": "0 3 * * *", "claimName": "backups"}});
        fs::write(host.path("values.json"), values.to_string()).unwrap();
        let karmada = objects(&template("-f values.json -s templates/karmada.yaml").succeeds().stdout).remove(0);
        let flags = &karmada["spec"]["components"]["karmadaAPIServer"]["extraArgs"];
        assert_eq!(*flags, json!({"a": text, "max-requests-inflight": "1000000"}));
        assert_eq!(karmada["spec"]["backup"], json!({"schedule": "0 3 * * *", "claimName": "backups", "keep": 7}));
        // Neither replicas nor storage, so that the operator chooses them.
        let etcd = json!({"imageRepository": "registry.k8s.io/etcd", "volumeData": {}, "extraArgs": {"quota-backend-bytes": "8000000000"}});
        assert_eq!(karmada["spec"]["components"]["etcd"]["local"], etcd);
    }
}

/// One release of the name `demo`.
struct Release<'a> {
    host: &'a Host,
    helm: &'a str,
    cluster: Cluster,
}

impl Release<'_> {
    #[track_caller]
    fn helm(&self, arguments: &str) {
        self.host.run(&format!("{} {arguments} --namespace {}", self.helm, self.cluster.namespace)).succeeds();
    }

    fn install(&self, values: &str) {
        let values = format!("image={},purgeOnUninstall=true,{values}", self.host.image());
        self.helm(&format!("install demo {CHART} --create-namespace --wait --set {values}"));
        self.cluster.check("Karmada", "demo-karmada", READY).unwrap();
        self.helm("test demo");
    }

    fn upgrade_and_uninstall(&self) {
        self.helm(&format!("upgrade demo {CHART} --wait --reuse-values --set image=localhost/flotilla:next"));
        self.cluster.check("Karmada", "demo-karmada", "{status: {karmadaVersion: next}}").unwrap();
        self.host.expect_no_restarts();
        self.helm("uninstall demo --wait");
        assert!(self.cluster.list("Karmada").is_empty() && self.cluster.list("Lease").is_empty());
        let pods = self.cluster.list("Pod");
        let left: Vec<_> = pods.iter().filter(|pod| pod.label("flotilla.io/installation").is_some()).collect();
        assert!(left.is_empty(), "{left:?}");
    }

    fn expiry(&self) -> Time {
        self.cluster
            .get("Karmada", "demo-karmada")
            .unwrap()
            .str_at(&["status", "certificatesExpireAt"])
            .parse()
            .unwrap()
    }

    /// Sees one change after another reach the member, until the present certificates have expired.
    fn propagate_past_expiry(&self) {
        let (first, kubeconfig) = (self.expiry(), || admin_kubeconfig(self.host, &self.cluster, "demo-karmada"));
        let mut used = fs::read(kubeconfig()).unwrap();
        let mut plane = self.host.join_and_propagate(&kubeconfig());
        let member = self.cluster.within(&plane.namespace);
        while clock::now() < first.plus_seconds(10) {
            let file = kubeconfig();
            if fs::read(&file).unwrap() != used {
                (used, plane) = (fs::read(&file).unwrap(), self.host.connect(&file).within(&member.namespace));
            }
            let (began, change) =
                (Instant::now(), format!("{{metadata: {{labels: {{at: '{}'}}}}}}", clock::now().unix()));
            plane.patch("Deployment", "web", &change);
            member.expect("Deployment", "web", &change);
            assert!(began.elapsed().as_secs() < 30, "a change took {:?}", began.elapsed());
            // This paces the writes; nothing is waited for.
            thread::sleep(std::time::Duration::from_secs(1));
        }
        assert!(self.expiry() > first);
    }
}

/// The second release, on Helm 3, comes and goes while the first one's certificates run out.
#[test]
#[ignore = "needs root and FLOTILLA_TEST_HOST_PROGRAMS"]
fn helm_installs_into_any_namespace_twice_and_propagation_outlasts_the_certificates() {
    let host = Host::shared();
    host.provide_flotilla("localhost/flotilla:next");
    let first = Release { host: &host, helm: "helm", cluster: host.cluster.clone() };
    let second = Release { host: &host, helm: "helm3", cluster: host.another_namespace() };
    first.install("apiServer.serviceType=NodePort,certs.auto.expiry=2m");
    thread::scope(|scope| {
        scope.spawn(|| first.propagate_past_expiry());
        second.install("apiServer.serviceType=ClusterIP");
        second.upgrade_and_uninstall();
    });
    first.upgrade_and_uninstall();
}
