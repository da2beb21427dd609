//! Taking over a control plane as Karmada leaves it, and giving it back.

mod karmada;

use std::collections::BTreeMap;

use anyhow::ensure;
use flotilla_api::names::Identity;
use flotilla_object::ObjectExt;
use serde_json::{Value, json};

use crate::harness::{Cluster, Fleet, eventually};

const KINDS: [&str; 5] = ["Deployment", "Job", "Service", "ConfigMap", "Secret"];
const ESTATE: &str = "
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: all}
spec:
  propagateDeps: true
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}, {apiVersion: batch/v1, kind: Job}, {apiVersion: v1, kind: Service, name: web}]
  placement: {replicaScheduling: {replicaSchedulingType: Divided, replicaDivisionPreference: Weighted}}
---
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata: {name: mirror}
spec:
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}]
  overrideRules: [{overriders: {imageOverrider: [{component: Registry, operator: replace, value: mirror.example}]}}]
---
{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {a: hunter2}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: first}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: NodePort, ports: [{port: 80}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 4
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      initContainers: [{name: first, image: 'first:1'}]
      containers: [{name: app, image: 'web:1', envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: token}}]}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec: {parallelism: 2, completions: 2, template: {spec: {restartPolicy: Never, containers: [{name: once, image: 'once:1'}]}}}";
const INIT_IMAGE: &str = "/spec/template/spec/initContainers/0/image";

/// All but the status of each copy and pod, so that any write shows.
fn holdings(member: &Cluster) -> BTreeMap<String, Value> {
    let entry = |mut object: Value| {
        for path in [&["status"][..], &["metadata", "resourceVersion"], &["metadata", "managedFields"]] {
            object.remove_at(path);
        }
        (Identity::of(&object).to_string(), object)
    };
    KINDS.into_iter().chain(["Pod"]).flat_map(|kind| member.list(kind)).map(entry).collect()
}

/// The revision of everything that a takeover writes.
fn revisions(plane: &Cluster) -> Vec<String> {
    let kinds = ["CustomResourceDefinition", "MutatingWebhookConfiguration", "Work", "ResourceBinding", "Secret"];
    let objects = kinds.into_iter().flat_map(|kind| plane.within("").list(kind));
    objects.map(|it| format!("{} {}", it.name(), it.resource_version())).collect()
}

fn await_rolled_out(members: &[Cluster], init_image: &str) {
    for member in members {
        eventually("two pods of this revision, and no others", || {
            let pods = Vec::from_iter(member.list("Pod").into_iter().filter(|pod| pod.label("app").is_some()));
            ensure!(pods.len() == 2 && pods.iter().all(|pod| pod["spec"]["initContainers"][0]["image"] == init_image));
            member.check("Deployment", "web", "{status: {replicas: 2, updatedReplicas: 2, readyReplicas: 2}}")
        });
    }
}

#[test]
fn karmadas_state_is_taken_over_with_no_write_to_a_member_and_is_given_back() {
    let fleet = Fleet::private("--members 2");
    let (plane, members) = (&fleet.plane, [1, 2].map(|number| fleet.member(number)));
    plane.apply(ESTATE);
    plane.expect("Job", "once", "{status: {succeeded: 2}}");
    plane.expect_ready("web", &[2, 2]);
    for name in ["web-service", "token-secret", "settings-configmap"] {
        plane.expect("ResourceBinding", name, "{status: {aggregatedStatus: [{applied: true}, {applied: true}]}}");
    }
    let spare_init =
        |object: &mut Value| object.pointer_mut(INIT_IMAGE).into_iter().for_each(|it| *it = json!("first:1"));
    karmada::leave_behind(&fleet, &members, &KINDS, spare_init);
    await_rolled_out(&members, "first:1");
    let (held, stored) = (members.each_ref().map(holdings), revisions(plane));

    fleet.flotilla("up").fails("flotilla migrate prepare");
    let host = members[0].within("host");
    karmada::deploy(&host);
    let migrate = |arguments: &str| fleet.flotilla(&format!("migrate {arguments} --host-context member1 -n host"));
    let report = migrate("check").succeeds();
    report.says("--plugins=*,-ClusterLocality");
    report.says("waits for the object's next change").says("mirror.example/first:1").says("Nothing would change");
    assert!(!report.stdout.contains("hunter2"), "{}", report.stdout);
    assert_eq!(revisions(plane), stored);

    fleet.flotilla("migrate prepare").succeeds().says("Clusters: 2");
    // The host only plays pods, so `up` stands in for the Deployment. The first run is killed while it waits for that.
    let mut first = migrate("--image flotilla:1").spawn(&fleet.path("migrate.log"));
    let started = host.expect("Deployment", "karmada-flotilla", "{}");
    first.kill().and_then(|()| first.wait()).unwrap();
    let pod = &started["spec"]["template"]["spec"];
    assert!(
        pod["containers"][0].list_at(&["args"]).contains(&json!("--skipped-propagating-apis=example.com")),
        "{pod}"
    );
    assert_eq!(pod["volumes"][0]["secret"]["secretName"], "karmada-config");
    for (name, replicas) in [("karmada-controller-manager", 0), ("karmada-scheduler", 0), ("second-scheduler", 1)] {
        host.check("Deployment", name, &format!("{{spec: {{replicas: {replicas}}}}}")).unwrap();
    }
    karmada::lose_cluster(plane, "member2");
    fleet.flotilla("up").succeeds();
    migrate("--image flotilla:1").succeeds().says("Flotilla runs the control plane");
    eventually("a report of ours on every Work", || {
        let is_ours = |work: &Value| work["status"]["manifestStatuses"][0]["appliedDigest"].is_string();
        let is_passed =
            |work: &Value| !work.annotation("flotilla.io/inherited").unwrap_or_default().starts_with("template-");
        ensure!(plane.within("").list("Work").iter().all(|work| is_ours(work) && is_passed(work)));
        Ok(())
    });
    assert_eq!(members.each_ref().map(holdings), held);
    let owner = json!({"metadata": {"ownerReferences": [{"uid": plane.expect("Cluster", "member2", "{}").uid()}]}});
    plane.within("karmada-cluster").expect("Secret", "member2", &owner.to_string());
    plane.expect(
        "CustomResourceDefinition",
        "resourcebindings.work.karmada.io",
        "{spec: {conversion: {strategy: None}}}",
    );
    plane.expect("ResourceBinding", "web-deployment", "{metadata: {finalizers: [karmada.io/binding-controller]}}");
    fleet.flotilla("why deployment/web").succeeds().says(INIT_IMAGE);
    fleet.flotilla("migrate prepare").fails("Flotilla's already");

    // One object's edit brings no other's difference.
    plane.patch("ConfigMap", "settings", "{data: {a: second}}");
    for member in &members {
        member.expect("ConfigMap", "settings", "{data: {a: second}}");
        assert_eq!(member.get("Deployment", "web").unwrap().pointer(INIT_IMAGE).unwrap(), "first:1");
    }
    plane.patch("Deployment", "web", "{spec: {template: {metadata: {labels: {edited: 'yes'}}}}}");
    await_rolled_out(&members, "mirror.example/first:1");

    // Its Works are ours from the start, and lack the marks that Karmada needs in them.
    plane.apply("{apiVersion: v1, kind: Namespace, metadata: {name: later}}");
    for member in &members {
        member.expect("Namespace", "later", "{metadata: {labels: {karmada.io/managed: 'true'}}}");
    }

    fleet.flotilla("migrate --back").fails("overrides no init container's image");
    fleet.flotilla("migrate --back --force").fails("still running");
    fleet.kill("flotilla");
    plane.within("karmada-system").delete("Lease", "karmada-controller-manager");
    let held = members.each_ref().map(holdings);
    fleet.flotilla("migrate --back --force").succeeds();
    assert_eq!(members.each_ref().map(holdings), held);
    let dead = json!({"clientConfig": {"url": karmada::DEAD}});
    plane.expect("MutatingWebhookConfiguration", "mutating-config", &json!({"webhooks": [dead, dead]}).to_string());
    let converted = json!({"spec": {"conversion": {"webhook": dead}}}).to_string();
    plane.expect("CustomResourceDefinition", "resourcebindings.work.karmada.io", &converted);
    for record in ["Work", "ResourceBinding"].into_iter().flat_map(|kind| plane.within("").list(kind)) {
        assert!(record.annotations().all(|(key, _)| !key.starts_with("flotilla.io/")), "{record}");
    }
    for work in plane.within("").list("Work") {
        assert_eq!(work["spec"]["workload"]["manifests"][0].label("karmada.io/managed"), Some("true"), "{work}");
    }
    fleet.flotilla("up").fails("flotilla migrate prepare");

    // It would go on to wait for Karmada's webhook.
    let mut back = migrate("--back").spawn(&fleet.path("back.log"));
    host.expect("Deployment", "karmada-controller-manager", "{spec: {replicas: 2}}");
    host.expect("Deployment", "karmada-scheduler", "{spec: {replicas: 1}}");
    back.kill().and_then(|()| back.wait()).unwrap();
    assert_eq!([host.get("Deployment", "karmada-flotilla"), host.get("Secret", "karmada-flotilla")], [None, None]);
}
