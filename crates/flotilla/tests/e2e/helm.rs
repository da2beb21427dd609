//! An add-on's chart is installed on the control plane with Helm 3 and 4, and leaves that working.

use std::env;
use std::path::Path;
use std::process::Command;

use flotilla_object::yaml;
use serde_json::Value;

use crate::examples::first_example;
use crate::harness::manifests::policy;
use crate::harness::{Fleet, block_on, eventually};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/helm/add-on");
const WEB_CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/helm/web");
const HOOKS: &str = "ValidatingWebhookConfiguration";
const API: &str = "v1.add-on.example.com";
const LEADS_TO_US: &str = "{spec: {service: {name: flotilla-apis}}, status: {conditions: [{status: 'True'}]}}";

#[test]
#[ignore = "needs Helm 3 and 4, from FLOTILLA_TEST_HOST_PROGRAMS"]
fn a_chart_installs_upgrades_and_uninstalls_and_does_not_govern_the_control_plane() {
    let programs = Path::new(&env::var_os("FLOTILLA_TEST_HOST_PROGRAMS").unwrap()).join("bin");
    let fleet = Fleet::private("--members 2 --all-features");
    let (plane, member) = (&fleet.plane, fleet.member(2));
    plane.apply(&first_example("gitops"));
    for program in ["helm3", "helm"] {
        let helm = |arguments: &str| {
            let mut command = Command::new(programs.join(program));
            command.args(arguments.split(' ')).args(["--wait", "--timeout", "90s", "--namespace", "default"]);
            let output =
                command.env("KUBECONFIG", fleet.file("kubeconfig")).env("HOME", fleet.path("")).output().unwrap();
            assert!(output.status.success(), "{program} {arguments}: {}", String::from_utf8_lossy(&output.stderr));
        };
        let arrives = |port: u16, hooks: usize| {
            let hook = format!("{{matchConditions: null, clientConfig: {{service: {{port: {port}}}}}}}");
            member.expect(HOOKS, "add-on", &format!("{{webhooks: [{}]}}", vec![hook; hooks].join(", ")));
            member.expect(
                "APIService",
                API,
                &format!("{{spec: {{insecureSkipTLSVerify: true, service: {{port: {port}}}}}}}"),
            );
            plane.expect("APIService", API, LEADS_TO_US);
            let ingress = "{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: gate},
                spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}}";
            eventually("the control plane to take an Ingress", || plane.try_apply(ingress));
            plane.delete("Ingress", "gate");
        };
        helm(&format!("install add-on {CHART}"));
        arrives(443, 2);
        member.within("kube-system").expect("Role", "add-on", "{}");

        helm(&format!("upgrade add-on {CHART} --set tag=2,port=8443,extraHook=false"));
        member
            .check("Deployment", "add-on", "{spec: {template: {spec: {containers: [{image: 'add-on:2'}]}}}}")
            .unwrap();
        arrives(8443, 1);

        plane.apply("{apiVersion: v1, kind: Namespace, metadata: {name: brief}}");
        plane.delete("Namespace", "brief");
        plane.expect_absent("Namespace", "brief");

        helm("uninstall add-on");
        for (kind, name) in [("Deployment", "add-on"), (HOOKS, "add-on"), ("APIService", API)] {
            member.expect_absent(kind, name);
        }
    }
    an_upgrade_waits_for_the_last_cluster_and_fails_when_its_rollout_halts(&fleet, &programs);
    the_metrics_addon_keeps_serving_under_a_template_of_its_name(&fleet);
    a_catch_all_webhook_stops_neither_the_lease_nor_a_work(&fleet);
}

fn an_upgrade_waits_for_the_last_cluster_and_fails_when_its_rollout_halts(fleet: &Fleet, programs: &Path) {
    for program in ["helm3", "helm"] {
        let (plane, last) = (fleet.plane.within(program), fleet.member(2).within(program));
        let upgrade = |image: &str, timeout: &str| {
            let mut command = Command::new(programs.join(program));
            command.args([
                "upgrade",
                "--install",
                "web",
                WEB_CHART,
                "--wait",
                "--timeout",
                timeout,
                "--namespace",
                program,
            ]);
            command.arg(format!("--set=image={image}")).env("KUBECONFIG", fleet.file("kubeconfig"));
            let output = command.env("HOME", fleet.path("")).output().unwrap();
            output.status.success().then_some(()).ok_or(String::from_utf8(output.stderr).unwrap())
        };
        let has = |image: &str| {
            let spec = format!("{{template: {{spec: {{containers: [{{image: '{image}'}}]}}}}}}");
            last.check(
                "Deployment",
                "web",
                &format!("{{spec: {spec}, status: {{updatedReplicas: 1, readyReplicas: 1}}}}"),
            )
            .unwrap()
        };
        plane.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}");
        plane.apply(&policy("placement: {}"));
        plane.apply(
            "{apiVersion: flotilla.io/v1alpha1, kind: RolloutPolicy, metadata: {name: r}, spec: {settleSeconds: 0,
              stages: [{name: canary, clusters: {clusterNames: [member1]}, soakSeconds: 3}]}}",
        );
        plane.expect("RolloutPolicy", "r", "{status: {phase: Complete}}");
        for image in ["web:1", "web:2"] {
            assert_eq!(upgrade(image, "90s"), Ok(()), "{program}");
            has(image);
        }
        plane.expect("RolloutPolicy", "r", "{status: {phase: Complete}}");
        plane.patch("RolloutPolicy", "r", "{spec: {progressDeadlineSeconds: 1}}");
        assert!(upgrade("fake/web:3", "12s").is_err_and(|said| said.contains("UPGRADE FAILED")), "{program}");
        plane.expect("RolloutPolicy", "r", "{status: {phase: Halted}}");
        has("web:2");
    }
}

fn the_metrics_addon_keeps_serving_under_a_template_of_its_name(fleet: &Fleet) {
    const METRICS: &str = "v1beta1.metrics.k8s.io";
    let (plane, member) = (&fleet.plane, fleet.member(2));
    let serves = || {
        plane.expect("APIService", METRICS, LEADS_TO_US);
        eventually("metrics", || Ok(block_on(plane.client.get("/apis/metrics.k8s.io/v1beta1/nodes", "*/*"))?));
    };
    serves();
    let spec = "{group: metrics.k8s.io, version: v1beta1, groupPriorityMinimum: 100, versionPriority: 100,
        insecureSkipTLSVerify: true, service: {namespace: default, name: absent}}";
    let kind = "apiVersion: apiregistration.k8s.io/v1, kind: APIService";
    plane.apply(&format!(
        "{{apiVersion: policy.karmada.io/v1alpha1, kind: ClusterPropagationPolicy, metadata: {{name: metrics}}, spec: {{
          resourceSelectors: [{{{kind}, name: {METRICS}}}], placement: {{clusterAffinity: {{clusterNames: [member2]}}}}}}}}"
    ));
    member.delete("APIService", METRICS);
    let template =
        yaml::objects(format!("{{{kind}, metadata: {{name: {METRICS}}}, spec: {spec}}}").as_bytes()).unwrap();
    block_on(plane.api("APIService").managed_by("a-tool").apply::<Value>(&template[0])).unwrap();
    member.expect(
        "APIService",
        METRICS,
        &format!("{{metadata: {{labels: {{flotilla.io/registered: null}}}}, spec: {spec}}}"),
    );
    serves();
    plane.delete("APIService", METRICS);
    member.expect_absent("APIService", METRICS);
    serves();
}

fn a_catch_all_webhook_stops_neither_the_lease_nor_a_work(fleet: &Fleet) {
    let plane = &fleet.plane;
    plane.apply(
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: engine},
          webhooks: [{name: all.example.com, admissionReviewVersions: [v1], sideEffects: None,
            clientConfig: {service: {namespace: default, name: absent}},
            objectSelector: {matchExpressions: [{key: exempt, operator: DoesNotExist}]},
            rules: [{apiGroups: ['*'], apiVersions: ['*'], resources: ['*/*'], operations: ['*']}]}]}",
    );
    plane.expect(HOOKS, "engine", "{webhooks: [{matchConditions: [{}]}]}");
    let mut attempt = 0;
    eventually("the webhook to act on what is not ours", || {
        attempt += 1;
        let refused =
            plane.try_apply(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: try-{attempt}}}}}"));
        refused.err().map(drop).ok_or(anyhow::anyhow!("it was taken"))
    });
    let leases = plane.within("karmada-system");
    let renewed = || leases.get("Lease", "karmada-controller-manager").unwrap()["spec"]["renewTime"].clone();
    let before = renewed();
    eventually("the lease to be renewed", || (renewed() != before).then_some(()).ok_or(anyhow::anyhow!("not yet")));
    plane.apply("{apiVersion: v1, kind: Namespace, metadata: {name: still-sent, labels: {exempt: 'yes'}}}");
    fleet.member(1).expect("Namespace", "still-sent", "{}");
}
