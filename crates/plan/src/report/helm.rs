//! The ReplicaSet by which Helm 3 learns that a Deployment has rolled out.
//!
//! Its `--wait` reads no count of the Deployment, but looks for a ReplicaSet of the present pod template with enough
//! ready pods. The control plane makes none by itself. This one asks for no pods, and is never propagated.

use flotilla_api::keys::label;
use flotilla_object::{ObjectExt, OwnerReference, digest};
use serde_json::{Value, json};

/// For a Deployment of a Helm release whose status says that every cluster has rolled out its present spec.
pub fn witness(deployment: &Value) -> Option<Value> {
    let is_finished = |it: &Value| it["type"] == "Progressing" && it["reason"] == "NewReplicaSetAvailable";
    let is_due = (deployment.group(), deployment.kind()) == ("apps", "Deployment")
        && deployment.annotation("meta.helm.sh/release-name").is_some()
        && deployment.int_at(&["status", "observedGeneration"]) == Some(deployment.generation())
        && deployment.list_at(&["status", "conditions"]).iter().any(is_finished);
    let spec = deployment.at(&["spec"]).filter(|_| is_due)?;
    let stem = deployment.name().get(..200).unwrap_or(deployment.name()).trim_end_matches(['.', '-']);
    let mut set = json!({
        "metadata": {
            "name": format!("{stem}-{}", digest(&deployment.uid())),
            "labels": spec.at(&["template", "metadata", "labels"]),
            "ownerReferences": [OwnerReference::controller(deployment)],
        },
        "spec": {"replicas": 0, "selector": spec["selector"], "template": spec["template"]},
        "status": {"replicas": spec["replicas"], "readyReplicas": spec["replicas"]},
    });
    set.set_label(label::SYSTEM, "true");
    Some(set)
}

pub fn is_witness(object: &Value) -> bool {
    (object.group(), object.kind()) == ("apps", "ReplicaSet") && object.label(label::SYSTEM).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{claim::skip::Skips, sample::parse};

    #[test]
    fn only_a_releases_finished_rollout_has_a_witness_and_that_stays_here() {
        let text = "{apiVersion: apps/v1, kind: Deployment,
            metadata: {name: web, generation: 2, annotations: {meta.helm.sh/release-name: shop}},
            spec: {replicas: 3, template: {metadata: {labels: {app: web}}}},
            status: {observedGeneration: 2, conditions: [{type: Progressing, reason: NewReplicaSetAvailable}]}}";
        let mut set = witness(&parse(text)).unwrap();
        assert_eq!([&set["spec"]["replicas"], &set["status"]["readyReplicas"]], [0, 3]);
        (set["apiVersion"], set["kind"]) = ("apps/v1".into(), "ReplicaSet".into());
        assert!(set.label("app") == Some("web") && Skips::new("", &[]).unwrap().object(&set));
        for (from, to) in [("generation: 2", "generation: 3"), ("NewReplicaSet", "Old"), ("helm.sh", "example.com")] {
            assert_eq!(witness(&parse(&text.replace(from, to))), None, "{to}");
        }
    }
}
