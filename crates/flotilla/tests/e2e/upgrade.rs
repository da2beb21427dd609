//! Today's `up` on a directory that the last release made, while its members run workloads.

use std::collections::BTreeMap;
use std::fs;

use anyhow::ensure;
use flotilla_api::names::Identity;
use flotilla_object::ObjectExt;
use serde_json::Value;

use crate::harness::{Cluster, Fleet, Sandbox, at_rest, consistently};

const WORKLOADS: &str = "
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: divided}
spec:
  propagateDeps: true
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment, name: web}]
  placement:
    replicaScheduling:
      replicaSchedulingType: Divided
      replicaDivisionPreference: Weighted
      weightPreference: {staticWeightList: [{targetCluster: {clusterNames: [member1, member2]}, weight: 1}]}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: everywhere}
spec:
  resourceSelectors: [{apiVersion: apps/v1, kind: StatefulSet}, {apiVersion: batch/v1, kind: Job}]
  placement: {}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: lazy}
spec:
  activationPreference: Lazy
  resourceSelectors: [{apiVersion: v1, kind: Secret, name: sleeper}]
  placement: {clusterAffinity: {clusterNames: [member1]}}
---
{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {a: first}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: first}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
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
      containers: [{name: app, image: 'web:1'}]
      volumes:
      - {name: token, secret: {secretName: token}}
      - {name: at-rest, secret: {secretName: at-rest}}
      - {name: settings, configMap: {name: settings}}
      - {name: data, persistentVolumeClaim: {claimName: data}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: 'db:1'}]}}
  volumeClaimTemplates:
  - {metadata: {name: disk}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: once, image: 'once:1'}]}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: sleeper}, stringData: {a: first}}";

/// `second`, in base64.
const SECOND: &str = "{data: {a: c2Vjb25k}}";

/// The UID of each copy, and of all that the copies have made. A pod that was restarted would have another.
fn identities(member: &Cluster) -> BTreeMap<String, String> {
    let kinds =
        ["Deployment", "ReplicaSet", "StatefulSet", "Job", "Pod", "Secret", "ConfigMap", "PersistentVolumeClaim"];
    let entry = |object: Value| (Identity::of(&object).to_string(), object.uid().to_owned());
    kinds.into_iter().flat_map(|kind| member.list(kind)).filter(|it| !it.is_terminating()).map(entry).collect()
}

#[test]
#[ignore = "needs FLOTILLA_TEST_RELEASED, the binary that scripts/build-last-release.sh makes"]
fn a_directory_of_the_last_release_is_upgraded_and_encrypted_and_its_members_notice_nothing() {
    let sandbox = Sandbox::exclusive();
    sandbox.released("up --members 2").succeeds();
    let fleet = Fleet::running_in(sandbox);
    let (plane, members) = (&fleet.plane, [1, 2].map(|number| fleet.member(number)));
    at_rest::store(plane);
    plane.apply(WORKLOADS);
    for member in &members {
        member.expect("Deployment", "web", "{spec: {replicas: 2}, status: {readyReplicas: 2}}");
        member.expect("StatefulSet", "db", "{status: {readyReplicas: 1}}");
        member.expect("Job", "once", "{status: {succeeded: 1}}");
        for (kind, name) in
            [("Secret", "token"), ("Secret", "at-rest"), ("ConfigMap", "settings"), ("PersistentVolumeClaim", "data")]
        {
            member.expect(kind, name, "{}");
        }
    }
    plane.expect_condition("Job", "once", "Complete", true, "");
    members[0].expect("Secret", "sleeper", "{}");
    plane.patch("PropagationPolicy", "lazy", "{spec: {placement: {clusterAffinity: {clusterNames: [member2]}}}}");
    let before = members.each_ref().map(identities);
    let undisturbed = |seconds| {
        consistently("the members' objects staying the same ones", seconds, || {
            let now = members.each_ref().map(identities);
            ensure!(now == before, "{before:#?} became {now:#?}");
            Ok(())
        });
    };
    undisturbed(1);
    let database = fleet.file("data/etcd/member/snap/db");
    assert_eq!(at_rest::exposed(&database), ["Secret", "Work", "propagated Secret"]);

    // Nothing listens on port 1, so the first run ends with some Secrets rewritten and others not.
    plane.apply(
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: down},
          webhooks: [{name: down.example.com, clientConfig: {url: 'https://127.0.0.1:1'}, sideEffects: None,
            admissionReviewVersions: [v1], matchConditions: [{name: one, expression: request.name == 'at-rest'}],
            rules: [{apiGroups: [''], apiVersions: [v1], operations: [UPDATE], resources: [secrets]}]}]}",
    );
    let version = |name| plane.get("Secret", name).unwrap().resource_version().to_owned();
    let in_the_clear = version("token");
    fleet.flotilla("up").fails("default/at-rest: Internal error occurred: failed calling webhook");
    let encrypted = version("token");
    assert_ne!(encrypted, in_the_clear);
    plane.delete("ValidatingWebhookConfiguration", "down");
    assert!(fleet.flotilla("up").succeeds().stderr.contains("encryption at rest"));
    assert_eq!(version("token"), encrypted, "what is encrypted is not written again");
    assert_eq!(at_rest::exposed(&database), [""; 0]);
    at_rest::expect_readable(plane);

    // Once edits have gone through, the controllers have had their chance to disturb the rest.
    plane.patch("Secret", "token", SECOND);
    plane.patch("ConfigMap", "settings", "{data: {a: second}}");
    plane.patch("Deployment", "web", "{metadata: {labels: {edited: later}}}");
    for member in &members {
        member.expect("Secret", "token", SECOND);
        member.expect("ConfigMap", "settings", "{data: {a: second}}");
        member.expect("Deployment", "web", "{metadata: {labels: {edited: later}}, spec: {replicas: 2}}");
    }
    undisturbed(3);
    let maker = plane.get("Namespace", "kube-system").unwrap();
    let mark = format!("{{metadata: {{annotations: {{flotilla.io/control-plane: {}}}}}}}", maker.uid());
    members.iter().for_each(|member| drop(member.expect("StatefulSet", "db", &mark)));
    assert!(members[1].get("Secret", "sleeper").is_none(), "the lazy policy has woken");

    let settled = || (fleet.pids(), fs::read(fleet.file("pki/plane/encryption.key")).unwrap());
    let first = settled();
    assert!(!fleet.flotilla("up").succeeds().stderr.contains("encryption at rest"));
    assert!(settled() == first, "another run restarted something, or changed the key");
    fleet.released("up").fails("upgrade flotilla");

    plane.patch("Secret", "sleeper", SECOND);
    members[1].expect("Secret", "sleeper", SECOND);
    members[0].expect_absent("Secret", "sleeper");
}
