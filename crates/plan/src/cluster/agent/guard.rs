//! What an agent may write into its own Cluster and Works.
//!
//! The control plane trusts both: it follows a Cluster's references to Secrets, places by its labels, and sends a
//! cluster whatever its Works say they depend on.

use flotilla_api::{
    accounts, agent,
    keys::{annotation, namespace},
};
use flotilla_object::ObjectExt;
use serde_json::{Value, json};

const REFERENCES: [&str; 2] = ["secretRef", "impersonatorSecretRef"];
/// Where the control plane takes the credentials of those references.
const ADDRESS: [&str; 3] = ["apiEndpoint", "proxyURL", "insecureSkipTLSVerification"];
const LOCATION: [&str; 3] = ["provider", "region", "zones"];

/// Why `user` must not create or update this object of the `kind`, if it is an agent and must not.
pub fn refusal(user: &str, kind: &str, object: &Value, old: Option<&Value>) -> Option<String> {
    match kind {
        _ if !agent::is_agent(user) => None,
        "Cluster" if agent::cluster_of(user) != Some(object.name()) => {
            Some(format!("{user} is not the agent of {}", object.name()))
        }
        "Cluster" => cluster(object, old.unwrap_or(&json!({"spec": {"syncMode": "Pull"}}))),
        "Work" => work(object, old),
        _ => None,
    }
}

fn cluster(new: &Value, old: &Value) -> Option<String> {
    let differs = |field: &&str| new["spec"][*field] != old["spec"][*field];
    let is_open = |field: &str| match field {
        "id" => old.str_at(&["spec", "id"]).is_empty(),
        // Admission fills them in.
        "resourceModels" => old.uid().is_empty(),
        _ => REFERENCES.iter().chain(&ADDRESS).chain(&LOCATION).any(|open| *open == field),
    };
    let fields = [new, old].into_iter().filter_map(|it| it["spec"].as_object()).flat_map(|spec| spec.keys());
    if let Some(field) = fields.map(String::as_str).filter(differs).find(|field| !is_open(field)) {
        return Some(format!("an agent cannot change spec.{field} of its Cluster; an administrator can"));
    }
    let [new_meta, old_meta] = [new, old].map(|cluster| {
        let mut cluster = json!({"metadata": cluster["metadata"]});
        cluster.remove_annotation(annotation::DELETE_WORKLOADS);
        cluster.remove_annotation(accounts::SUFFIX);
        cluster["metadata"].take()
    });
    let guarded = ["labels", "annotations", "finalizers", "ownerReferences"];
    if let Some(field) = guarded.into_iter().find(|field| new_meta[field] != old_meta[field]) {
        return Some(format!("an agent cannot change the {field} of its Cluster; an administrator can"));
    }

    let moves = ADDRESS.iter().any(differs);
    for (field, name) in REFERENCES.into_iter().zip(agent::secrets(new.name())) {
        let reference = &new["spec"][field];
        let is_own = reference.is_null() || *reference == json!({"namespace": namespace::CLUSTER, "name": name});
        if !is_own && (moves || differs(&field)) {
            let own = format!("{}/{name}", namespace::CLUSTER);
            return Some(format!(
                "an agent can set spec.{field}, and the address it is used at, only for the Secret {own}"
            ));
        }
    }
    (moves && !new["spec"]["proxyHeader"].is_null())
        .then(|| "an agent cannot change the address of a Cluster that has spec.proxyHeader".into())
}

fn work(new: &Value, old: Option<&Value>) -> Option<String> {
    let lets_go = old.is_some_and(|old| old.is_terminating() && intent(new) == intent(old));
    (!lets_go).then(|| "an agent can write only a Work's status, and take the finalizer off a deleted one".into())
}

/// All of a Work that the control plane acts on.
fn intent(work: &Value) -> [&Value; 4] {
    let meta = &work["metadata"];
    [&work["spec"], &meta["labels"], &meta["annotations"], &meta["ownerReferences"]]
}
