//! What the API server does with our webhooks and CRDs in place.

use flotilla_object::ObjectExt;

use crate::harness::manifests::policy;
use crate::harness::{Fleet, block_on};

#[test]
fn a_policy_gets_its_defaults_and_a_refusal_names_every_problem() {
    let fleet = Fleet::shared();
    fleet.plane.apply(&policy("placement: {replicaScheduling: {}, spreadConstraints: [{maxGroups: 2}]}"));
    let defaults = "{spec: {resourceSelectors: [{namespace: $NS}], conflictResolution: Abort, placement: {
        replicaScheduling: {replicaDivisionPreference: Weighted}, spreadConstraints: [{minGroups: 1}]}}}";
    let stored = fleet.plane.check("PropagationPolicy", "all", defaults).unwrap();
    assert_eq!(stored.label("propagationpolicy.karmada.io/permanent-id").map(str::len), Some(36));

    let unsound = policy("preemption: Always, placement: {spreadConstraints: [{minGroups: 3, maxGroups: 2}]}");
    let refusal = format!("{:#}", fleet.plane.try_apply(&unsound).unwrap_err());
    assert!(refusal.contains("spec.resourceSelectors[0]") && refusal.contains("spreadConstraints[0]"), "{refusal}");
}

#[test]
fn a_protected_object_cannot_be_deleted_until_its_label_goes() {
    let fleet = Fleet::shared();
    let label = "resourcetemplate.karmada.io/deletion-protected";
    fleet.plane.apply(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: a, labels: {{{label}: Always}}}}}}"));
    let refusal = block_on(fleet.plane.api("Secret").delete_if("a", |_| true)).unwrap_err();
    assert!(refusal.to_string().contains(label), "{refusal}");
    fleet.plane.patch("Secret", "a", "{metadata: {labels: null}}");
    fleet.plane.delete("Secret", "a");
}

#[test]
fn a_deleted_crd_is_registered_again() {
    let (fleet, name) = (Fleet::shared(), "multiclusteringresses.networking.karmada.io");
    let first = fleet.plane.get("CustomResourceDefinition", name).unwrap();
    fleet.plane.delete("CustomResourceDefinition", name);
    crate::harness::eventually("a new CRD", || {
        anyhow::ensure!(fleet.plane.check("CustomResourceDefinition", name, "{}")?.uid() != first.uid());
        Ok(())
    });
}
