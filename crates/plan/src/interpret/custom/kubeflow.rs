//! Kubeflow's training jobs and notebooks.

use flotilla_object::ObjectExt;
use serde_json::{Value, json};

use super::parts::Part;
use super::phases::{Mood::*, Phases, Shown};
use super::status::{self, Status};
use super::{Custom, PLAIN, SUSPEND, Size, is_set};
use crate::apply::retain::entries;
use crate::interpret::dependencies::{Needs, SECRET, walk};
use crate::interpret::reports::count;

const HELD: &[&str] = &["spec", "runPolicy", "suspend"];

const JOB: Custom = Custom {
    kinds: &["JAXJob", "MXJob", "PaddleJob", "PyTorchJob", "TFJob", "XGBoostJob"],
    versions: &["v1"],
    size: Size::Components(roles),
    pods: &["spec.*.*.template.spec"],
    switches: &[HELD],
    retain: |desired, observed| stay_suspended(desired, observed, HELD),
    status: Status {
        sums: &["replicaStatuses.*.active", "replicaStatuses.*.failed", "replicaStatuses.*.succeeded"],
        phases: Some(Phases {
            shown: Shown::Conditions,
            order: &[
                ("Failed", Failed),
                ("Restarting", Unready),
                ("Created", Waiting),
                ("Running", Good),
                ("Suspended", Good),
                ("Succeeded", Done),
            ],
            times: [Some("startTime"), Some("completionTime")],
        }),
        required: || json!({"replicaStatuses": {}}),
        ..status::PLAIN
    },
    ..PLAIN
};

pub(super) const KINDS: &[Custom] = &[
    JOB,
    Custom { kinds: &["MPIJob"], versions: &["v2beta1", "v1"], ..JOB },
    Custom {
        kinds: &["Notebook"],
        versions: &["v1", "v1beta1", "v1alpha1"],
        size: Size::One,
        pods: &["spec.template.spec"],
        status: Status {
            sums: &["readyReplicas"],
            // A notebook is stopped by its user, or when it has been idle.
            settled: |notebook, status| {
                count(status, "readyReplicas") > 0 || notebook.annotation("kubeflow-resource-stopped").is_some()
            },
            required: || json!({"conditions": [], "containerState": {}, "readyReplicas": 0}),
            ..status::PLAIN
        },
        ..PLAIN
    },
];

pub(super) const TRAINER: &[Custom] = &[Custom {
    kinds: &["TrainJob"],
    versions: &["v1alpha1"],
    size: Size::Components(nodes),
    pods: &["spec.runtimePatches.trainingRuntimeSpec.template.spec.replicatedJobs.template.spec.template.spec"],
    needs: train_job_needs,
    switches: &[SUSPEND],
    retain: |desired, observed| stay_suspended(desired, observed, SUSPEND),
    status: Status {
        // No condition says that it is running.
        phases: Some(Phases {
            shown: Shown::Conditions,
            order: &[("Failed", Failed), ("", Good), ("Suspended", Good), ("Complete", Done)],
            times: [None, None],
        }),
        ..status::PLAIN
    },
}];

/// The CRDs fill in `suspend: false`, so that is not the author's word against a member's queue.
fn stay_suspended(desired: &mut Value, observed: &Value, path: &[&str]) {
    if is_set(observed, path) && !entries::is_ours(observed, path, &Value::Bool(true)) {
        desired.set_at(path, true);
    }
}

/// Each kind keeps its roles in a map of its own name, such as `tfReplicaSpecs`.
fn roles(job: &Value) -> Vec<Part> {
    let fields = job.at(&["spec"]).and_then(Value::as_object).into_iter().flatten();
    let maps = fields.filter(|(field, _)| field.ends_with("ReplicaSpecs")).filter_map(|(_, roles)| roles.as_object());
    let part = |(name, role): (&String, &Value)| {
        Part::templated(&name.to_lowercase(), role.int_at(&["replicas"]).unwrap_or(1), role)
    };
    maps.flatten().map(part).collect()
}

/// The rest of the pod is in a runtime on the member, which we do not see.
fn nodes(job: &Value) -> Vec<Part> {
    let pod = json!({"containers": [{"resources": job.at(&["spec", "trainer", "resourcesPerNode"])}]});
    vec![Part::new("node", job.int_at(&["spec", "trainer", "numNodes"]).unwrap_or(1), pod)]
}

fn train_job_needs(job: &Value, needs: &mut Needs) {
    needs.references(job, &[(SECRET, "spec.initializer.*.secretRef.name")]);
    for path in ["spec.trainer", "spec.initializer.*"] {
        walk(job, path).into_iter().for_each(|container| needs.container(container));
    }
    if job.str_at(&["spec", "runtimeRef", "kind"]) == "TrainingRuntime" {
        needs.add(job.api_version(), "TrainingRuntime", job.str_at(&["spec", "runtimeRef", "name"]));
    }
}
