//! What the holders of `view`, `edit` and `admin` in a namespace can do, and what they cannot.

use std::{fs, path::PathBuf};

use anyhow::ensure;
use flotilla_local::PLANE;
use flotilla_object::{ObjectExt, yaml};
use flotilla_runtime::Selection;
use http::Method;
use serde_json::{Value, json};

use super::{everything, on, secret, with_image};
use crate::harness::manifests::deployment;
use crate::harness::{Cluster, Fleet, Run, block_on, consistently, eventually};

const BINDING: &str = "ResourceBinding";

struct User<'a> {
    fleet: &'a Fleet,
    plane: Cluster,
    kubeconfig: PathBuf,
}

impl<'a> User<'a> {
    /// Has this one of Kubernetes's roles in the test's namespace, which is also their context's.
    fn with(fleet: &'a Fleet, role: &str) -> Self {
        let namespace = &fleet.plane.namespace;
        let (name, kubeconfig) = (format!("{namespace}-{role}"), fleet.path(&format!("{namespace}-{role}.kubeconfig")));
        fleet.plane.apply(&format!(
            "{{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {{name: {role}}},
              roleRef: {{kind: ClusterRole, name: {role}}}, subjects: [{{kind: User, name: {name}}}]}}"
        ));
        let mut config = yaml::documents(&fs::read(fleet.file("kubeconfig")).unwrap()).unwrap().remove(0);
        config["users"].as_array_mut().unwrap().iter_mut().for_each(|it| it["user"]["as"] = json!(name));
        config["contexts"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|it| it["context"]["namespace"] = json!(namespace));
        fs::write(&kubeconfig, config.to_string()).unwrap();
        let plane = Cluster::connect(&kubeconfig, PLANE).within(namespace);
        eventually("the role", || Ok(block_on(plane.api(BINDING).list::<Value>(&Selection::all()))?));
        Self { fleet, plane, kubeconfig }
    }

    fn run(&self, words: &str) -> Run {
        self.fleet.flotilla(words).env("KUBECONFIG", &self.kubeconfig)
    }

    fn plan(&self, documents: &str) -> Run {
        let file = self.kubeconfig.with_extension("yaml");
        fs::write(&file, documents).unwrap();
        self.run("plan -f").arg(file)
    }

    #[track_caller]
    fn is_refused(&self, documents: &str, reason: &str) {
        let refusal = format!("{:#}", self.plane.try_apply(documents).unwrap_err());
        assert!(refusal.contains(reason), "{refusal}");
    }
}

fn tenant(fleet: &Fleet, clusters: &str) {
    fleet.plane.apply(&format!(
        "{{apiVersion: flotilla.io/v1alpha1, kind: Tenant, metadata: {{name: $NS}},
          spec: {{namespaces: [$NS], clusters: {{clusterNames: [{clusters}]}}}}}}"
    ));
}

fn overriding(selectors: &str, path: &str, value: &str) -> String {
    format!(
        "{{apiVersion: policy.karmada.io/v1alpha1, kind: OverridePolicy, metadata: {{name: own}}, spec: {{
          resourceSelectors: [{selectors}], overrideRules: [{{overriders: {{
            labelsOverrider: [{{operator: add, value: {{seen: 'yes'}}}}],
            plaintext: [{{operator: add, path: {path}, value: {value}}}]}}}}]}}}}"
    )
}

#[test]
fn a_team_works_with_the_rights_of_its_namespace_alone() {
    let (fleet, neighbour) = (Fleet::shared(), Fleet::shared());
    neighbour.plane.apply(&[everything(""), deployment("theirs", 1, "fake/theirs")].join("\n---\n"));
    tenant(&fleet, "member1, member2");
    let [viewer, editor, admin] = ["view", "edit", "admin"].map(|role| User::with(&fleet, role));
    let selectors = "[{apiVersion: apps/v1, kind: Deployment}, {apiVersion: v1, kind: Secret}]";
    let policy = |fields: &str| everything(fields).replace("[{apiVersion: '*', kind: '*'}]", selectors);
    let reporting = policy("flotilla: {drift: {mode: Report}}");
    editor.plane.apply(&[reporting, deployment("web", 1, "web:1"), secret("db", "hunter1")].join("\n---\n"));
    fleet.plane.expect("PropagationPolicy", "all", "{status: {matched: 2, ready: 2}}");
    viewer.is_refused(&policy(""), "forbidden");

    for user in [&viewer, &admin] {
        user.run("why deploy/web").succeeds().says("It belongs to the Tenant").says("where it should be");
        user.run("why deploy/theirs").args(&format!("-n {}", neighbour.plane.namespace)).fails("forbidden");
        user.run("why cluster/member3").fails("you may not read");
        user.run("status").succeeds().says("member2").hides("member3").hides("theirs");
        user.run("get pods -s members").succeeds().says("member1").says("member2").hides("member3");
        user.run("get pods -C member3").fails("only the clusters that");
        user.run("get pods -A -C member1").fails("only objects of the namespace");
        user.run("get nodes -C member1").fails("only objects of the namespace");
        user.run("get secrets -C member1").fails("Secrets cannot be read").hides("aHVudGV");
        user.run("events").succeeds().says("member1 Normal ScalingReplicaSet");
        user.run("diff").exits(0);
        user.plan(&deployment("web", 1, "web:2")).exits(1).says("~ change on member1, member2");
        user.plan("{apiVersion: v1, kind: Namespace, metadata: {name: other}}").exits(2).hides("On the control plane");
    }
    // Simulated nodes keep no logs, so the member's own answer shows that the request has got there.
    viewer.run("logs deploy/web -C member1").fails("cluster member1: pod/web-").hides("rights of a namespace");
    admin.run("exec deploy/web -C member1 -- true").exits(1);
    viewer.run("why secret/db").fails("you may not read");
    viewer.plan(&policy(&on("member1"))).exits(1).says("may not list are left out").hides("Secret");
    admin.plan(&policy(&on("member1"))).exits(1).says("Secret").hides("aHVudGV");
    fleet.plane.check("Deployment", "web", &with_image("web:1")).unwrap();

    fleet.member(2).patch("Deployment", "web", &with_image("web:fix"));
    fleet.plane.expect_condition(BINDING, "web-deployment", "Drifted", true, "member2");
    viewer.run("diff deploy/web").exits(1).says("image: web:fix");
    viewer.run("sync deploy/web").fails("forbidden");
    editor.run("sync deploy/web").succeeds();

    let staged = "{apiVersion: flotilla.io/v1alpha1, kind: RolloutPolicy, metadata: {name: r},
        spec: {settleSeconds: 1, stages: [{name: all, approval: Manual}]}}";
    editor.is_refused(staged, "forbidden");
    admin.plane.apply(staged);
    fleet.plane.expect("RolloutPolicy", "r", "{status: {phase: Complete, release: 1}}");
    editor.plane.apply(&deployment("web", 1, "web:2"));
    fleet.plane.expect("RolloutPolicy", "r", "{status: {phase: Waiting, release: 2}}");
    viewer.run("rollout status r").succeeds();
    viewer.run("rollout diff r").succeeds().says("image: web:2");
    editor.run("rollout approve r").fails("forbidden");
    admin.run("rollout approve r").succeeds();
    fleet.member(2).expect("Deployment", "web", &with_image("web:2"));
}

#[test]
fn a_view_serves_no_write_and_nothing_beyond_its_namespace() {
    let fleet = Fleet::shared();
    let (admin, namespace) = (User::with(&fleet, "admin"), &fleet.plane.namespace);
    admin.plane.apply(&[everything(&on("member1")), deployment("web", 1, "web:1")].join("\n---\n"));
    fleet.plane.expect_ready("web", &[1]);
    let root = "/apis/cluster.karmada.io/v1alpha1";
    let view = |within: &str, path: &str| format!("{root}/namespaces/{within}/flotillaviews/member1/proxy/{path}");
    let here = |path: &str| view(namespace, &format!("api/v1/namespaces/{namespace}/{path}"));
    let code = |method, path: &str| {
        let answer = block_on(admin.plane.client.send(method, path, "application/json", Vec::new()));
        answer.map_or_else(|error| error.code().unwrap(), |_| 200)
    };
    assert_eq!(code(Method::GET, &here("pods")), 200);
    assert_eq!(code(Method::DELETE, &here("pods")), 403);
    for path in [
        here("secrets"),
        here("%73ecrets"),
        here("pods/a/exec"),
        here("services/a/proxy"),
        view(namespace, "api/v1/namespaces/kube-system/pods"),
        view(namespace, "metrics"),
        view("kube-system", "api/v1/namespaces/kube-system/pods"),
        format!("{root}/clusters/member1"),
        format!("{root}/clusters/member1/proxy/api/v1/namespaces/{namespace}/pods"),
        "/apis/work.karmada.io/v1alpha1/namespaces/karmada-es-member1/works".into(),
        "/api/v1/namespaces/karmada-cluster/secrets".into(),
        format!("{root}/clusters/*/proxy/api/v1/namespaces/{namespace}/pods"),
        format!("/apis/search.karmada.io/v1alpha1/search/cache/api/v1/namespaces/{namespace}/pods"),
        format!("/apis/search.karmada.io/v1alpha1/proxying/karmada/proxy/api/v1/namespaces/{namespace}/pods"),
    ] {
        assert_eq!(code(Method::GET, &path), 403, "{path}");
    }
}

#[test]
fn nothing_that_a_tenant_writes_reaches_another_cluster_or_lifts_its_bounds() {
    let fleet = Fleet::shared();
    let (plane, inside, outside) = (&fleet.plane, fleet.member(1), fleet.member(3));
    tenant(&fleet, "member1");
    outside.expect_absent("Namespace", &plane.namespace);
    plane.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: cap}, spec: {hard: {pods: '5'}}}");
    let admin = User::with(&fleet, "admin");
    admin.plane.apply(&[everything(&on("member1, member3")), deployment("web", 1, "web:1")].join("\n---\n"));
    plane.expect(BINDING, "web-deployment", "{spec: {clusters: [{name: member1}]}}");
    inside.expect("ResourceQuota", "cap", "{}");

    let binding = "{apiVersion: work.karmada.io/v1alpha2, kind: ResourceBinding, metadata: {name: web-deployment},
        spec: {clusters: [{name: member3}]}}";
    admin.is_refused(binding, "forbidden");
    admin.is_refused("{apiVersion: flotilla.io/v1alpha1, kind: Tenant, metadata: {name: $NS}}", "forbidden");
    for (version, kind) in [("v1", "ResourceQuota"), ("rbac.authorization.k8s.io/v1", "RoleBinding")] {
        admin.is_refused(
            &overriding(&format!("{{apiVersion: {version}, kind: {kind}}}"), "/spec", "{}"),
            "takes the right",
        );
    }
    admin.plane.apply(&overriding("", "/spec/hard", "{pods: '500'}"));
    inside.expect("ResourceQuota", "cap", "{metadata: {labels: {seen: 'yes'}}, spec: {hard: {pods: '5'}}}");
    admin.plane.apply(&overriding("{apiVersion: apps/v1, kind: Deployment}", "/metadata/namespace", "kube-system"));
    plane.expect_condition(BINDING, "web-deployment", "FullyApplied", false, "must keep its template's");
    admin.plane.delete("OverridePolicy", "own");

    let neighbour = Fleet::shared();
    neighbour.plane.apply(&[everything(&on("member3")), deployment("theirs", 1, "web:1")].join("\n---\n"));
    let elsewhere = format!("kind: '*', namespace: {}", neighbour.plane.namespace);
    admin.is_refused(&everything("").replace("kind: '*'", &elsewhere), "namespace");
    admin
        .is_refused("{apiVersion: flotilla.io/v1alpha1, kind: ClusterRolloutAction, metadata: {name: a}}", "forbidden");
    admin.is_refused(
        "{apiVersion: apps.karmada.io/v1alpha1, kind: WorkloadRebalancer, metadata: {name: a}}",
        "forbidden",
    );
    admin.plane.apply(
        "{apiVersion: autoscaling.karmada.io/v1alpha1, kind: FederatedHPA, metadata: {name: h},
          spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: theirs}, minReplicas: 3, maxReplicas: 4}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}
---
{apiVersion: networking.karmada.io/v1alpha1, kind: MultiClusterService, metadata: {name: web},
 spec: {types: [CrossCluster], providerClusters: [{name: member1}], consumerClusters: [{name: member3}]}}",
    );
    plane.expect_condition("FederatedHPA", "h", "AbleToScale", false, "theirs");
    inside.expect("Service", "web", "{}");
    neighbour.plane.check("Deployment", "theirs", "{spec: {replicas: 1}}").unwrap();

    // Nor does what the platform's own staff write by mistake.
    plane.patch(BINDING, "web-deployment", "{spec: {suspension: {scheduling: true}, clusters: [{name: member3}]}}");
    plane.apply(
        "{apiVersion: policy.karmada.io/v1alpha1, kind: FederatedResourceQuota, metadata: {name: q},
          spec: {overall: {cpu: 9}, staticAssignments: [{clusterName: member1, hard: {cpu: 4}}, {clusterName: member3, hard: {cpu: 4}}]}}",
    );
    inside.expect("ResourceQuota", "q", "{}");
    consistently("the fence", 2, || {
        let works = plane.within("karmada-es-member3").list("Work");
        let mut manifests = works.iter().flat_map(|work| work.list_at(&["spec", "workload", "manifests"]));
        ensure!(manifests.all(|it| ![it.namespace(), it.name()].contains(&&*plane.namespace)));
        Ok(())
    });
}

#[test]
fn narrowing_a_tenant_moves_its_workloads_and_then_its_namespace() {
    let fleet = Fleet::shared();
    let (plane, one, two) = (&fleet.plane, fleet.member(1), fleet.member(2));
    tenant(&fleet, "member1, member2");
    let halves =
        "placement: {replicaScheduling: {replicaSchedulingType: Divided, replicaDivisionPreference: Weighted}}";
    plane.apply(&[everything(halves), deployment("web", 2, "web:1")].join("\n---\n"));
    plane.expect_ready("web", &[1, 1]);

    tenant(&fleet, "member2");
    one.expect_absent("Deployment", "web");
    two.check("Deployment", "web", "{status: {readyReplicas: 2}}").unwrap();
    one.expect_absent("Namespace", &plane.namespace);
}
