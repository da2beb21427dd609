//! Claims stay where they are.

use anyhow::ensure;
use flotilla_object::ObjectExt;
use serde_json::{Value, json};

use super::{DEPLOYMENTS, mounting, placing, stage, stay};
use crate::harness::{Fleet, eventually};

const CLAIM: &str = "PersistentVolumeClaim";
const SIZE: &str = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";

pub fn a_claim_is_left_behind_listed_and_taken_up_again(fleet: &Fleet) {
    let [plane, one, two] = stage(fleet, "claims");
    plane.apply(&format!("{{apiVersion: v1, kind: {CLAIM}, metadata: {{name: data}}, {SIZE}}}"));
    plane.apply(&placing(DEPLOYMENTS, "member2"));
    plane.apply(&mounting("db", "persistentVolumeClaim: {claimName: data}"));
    let first = two.expect(CLAIM, "data", "{}");
    plane.expect_condition("ResourceBinding", "data-persistentvolumeclaim", "FullyApplied", true, "");

    std::fs::write(fleet.path("move.yaml"), placing(DEPLOYMENTS, "member1")).unwrap();
    fleet.flotilla("plan -n claims -f move.yaml").outcome().1.says("leave on member2");
    plane.apply(&placing(DEPLOYMENTS, "member1"));
    let second = one.expect(CLAIM, "data", "{}");
    two.expect_absent("Deployment", "db");
    plane.expect_condition("ResourceBinding", "data-persistentvolumeclaim", "FullyApplied", true, "left behind");
    for command in ["status", "why pvc/data -n claims", "why deployment/db -n claims"] {
        fleet
            .flotilla(command)
            .succeeds()
            .says("flotilla delete persistentvolumeclaim/data -n claims --cluster member2");
    }

    plane.apply(&placing(DEPLOYMENTS, "member2"));
    one.expect_absent("Deployment", "db");
    plane.patch(CLAIM, "data", "{metadata: {labels: {edit: one}}}");
    two.expect(CLAIM, "data", "{metadata: {labels: {edit: one}}}");
    plane.delete("Deployment", "db");
    let left_on = |clusters: &str| format!("{{metadata: {{annotations: {{flotilla.io/left-behind: '{clusters}'}}}}}}");
    plane.expect("ResourceBinding", "data-persistentvolumeclaim", &left_on("member1,member2"));
    plane.expect_condition("ResourceBinding", "data-persistentvolumeclaim", "FullyApplied", true, "member2 is left");
    stay(1, &[(&two, &first), (&one, &second)]);

    one.delete(CLAIM, "data");
    plane.expect("ResourceBinding", "data-persistentvolumeclaim", &left_on("member2"));
    assert_eq!(one.get(CLAIM, "data"), None);
    plane.delete(CLAIM, "data");
    two.expect_absent(CLAIM, "data");
    plane.expect_absent("ResourceBinding", "data-persistentvolumeclaim");
}

pub fn a_stateful_sets_claims_outlive_its_moves(fleet: &Fleet) {
    let [plane, one, two] = stage(fleet, "stateful");
    let divided = |clusters| {
        let whole = placing("apiVersion: apps/v1, kind: StatefulSet", clusters);
        plane
            .apply(&whole.replace("placement: {", "placement: {replicaScheduling: {replicaSchedulingType: Divided}, "));
    };
    // A pod runs only once its claim is bound.
    for (member, number) in [&one, &two].into_iter().flat_map(|member| [(member, 0), (member, 1)]) {
        member.apply(&format!(
            "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: disk-{number}}}, spec: {{storageClassName: db,
              accessModes: [ReadWriteOnce], capacity: {{storage: 1Gi}}, csi: {{driver: disks.example, volumeHandle: d{number}}}}}}}"
        ));
    }
    divided("member2");
    plane.apply(&format!(
        "{{apiVersion: apps/v1, kind: StatefulSet, metadata: {{name: db}}, spec: {{replicas: 2,
          persistentVolumeClaimRetentionPolicy: {{whenDeleted: Delete, whenScaled: Delete}},
          selector: {{matchLabels: {{app: db}}}}, volumeClaimTemplates: [{{metadata: {{name: v}}, {}}}],
          template: {{metadata: {{labels: {{app: db}}}}, spec: {{containers: [{{name: app, image: 'db:1'}}]}}}}}}}}",
        SIZE.replace("spec: {", "spec: {storageClassName: db, ")
    ));
    plane.expect("StatefulSet", "db", "{status: {readyReplicas: 2}}");
    let owned = json!({"metadata": {"ownerReferences": [{"kind": "StatefulSet"}]}}).to_string();
    let claims: [Value; 2] = ["v-db-0", "v-db-1"].map(|name| two.expect(CLAIM, name, &owned));

    divided("member1, member2");
    two.expect_absent("Pod", "db-1");
    two.expect(
        "StatefulSet",
        "db",
        "{spec: {replicas: 1, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}}}",
    );
    divided("member1");
    two.expect_absent("StatefulSet", "db");
    two.expect_absent("Pod", "db-0");
    stay(2, &[(&two, &claims[0]), (&two, &claims[1])]);

    // Its policy still counts when the set itself is deleted.
    ["v-db-0", "v-db-1"].iter().for_each(|name| drop(one.expect(CLAIM, name, &owned)));
    plane.delete("StatefulSet", "db");
    eventually("the claims to go with their set", || {
        ensure!(one.list(CLAIM).iter().all(Value::is_terminating));
        Ok(())
    });
}
