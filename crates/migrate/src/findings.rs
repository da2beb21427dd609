//! What a user should know before moving in either direction, from what was read.

use std::collections::BTreeSet;

use flotilla_api::{
    OLDEST_PLANE,
    cluster::SyncMode,
    crds,
    keys::{annotation, condition},
    names::{self, Identity},
    pause,
    work::Work,
};
use flotilla_insight::explain::takeover::AGENT_LACKS;
use flotilla_object::{Conditions, ObjectExt, Time};
use flotilla_plan::{claim::Claim, inherit, world::World};
use flotilla_runtime::ServerVersion;
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    /// It is not safe to go on. Otherwise this is only something that Flotilla does not do.
    pub blocks: bool,
    pub message: String,
}

impl Finding {
    pub(crate) fn note(message: impl Into<String>) -> Self {
        Self { blocks: false, message: message.into() }
    }

    pub(crate) fn obstacle(message: impl Into<String>) -> Self {
        Self { blocks: true, message: message.into() }
    }
}

/// What rules a takeover out. `registered` includes Karmada's CRDs.
pub fn of_server(version: &ServerVersion, registered: &[Value]) -> Vec<Finding> {
    let mut found = Vec::from_iter((1..OLDEST_PLANE).contains(&version.minor()).then(|| {
        Finding::obstacle(format!(
            "the API server is Kubernetes {version}, and Flotilla needs 1.{OLDEST_PLANE} or later; upgrade it first"
        ))
    }));
    for ours in crds::all() {
        let karmadas = registered.iter().filter(|it| it.name() == ours.name());
        let stored = karmadas.flat_map(|crd| crd.list_at(&["status", "storedVersions"])).filter_map(Value::as_str);
        for version in stored.filter(|it| ours.list_at(&["spec", "versions"]).iter().all(|ours| ours["name"] != *it)) {
            found.push(Finding::obstacle(format!(
                "{} may be stored as {version}, which Flotilla does not read; write each one anew, and take that \
                 version out of the CRD's status.storedVersions",
                ours.name()
            )));
        }
    }
    found
}

/// `services` are the MultiClusterIngresses, MultiClusterServices and ResourceRegistries.
pub fn of_estate(world: &World, services: &[Value]) -> Vec<Finding> {
    let mut found = Vec::new();
    for (name, cluster) in &world.clusters {
        if cluster.metadata.is_terminating() {
            found.push(Finding::obstacle(format!("the cluster {name} is being removed; let Karmada finish that")));
        }
        if cluster.spec.sync_mode == SyncMode::Pull {
            found.push(Finding::note(format!("Karmada's agent goes on working on {name}, but {AGENT_LACKS}")));
        }
    }
    if let Some(Work { metadata, .. }) = works(world).find(|work| work.metadata.is_terminating()) {
        let (namespace, name) = (&metadata.namespace, &metadata.name);
        found.push(Finding::note(format!(
            "Karmada is deleting Works, such as {namespace}/{name}; their copies may stay"
        )));
    }
    for object in services {
        let id = Identity::of(object);
        found.extend(match object.kind() {
            "MultiClusterIngress" => Some(Finding::note(format!("{id} is stored, but Flotilla does not act on it"))),
            "MultiClusterService" => Some(Finding::obstacle(format!(
                "the EndpointSlices of {id} are deleted and made anew, so calls across clusters may fail for some seconds"
            ))),
            _ => object.at(&["spec", "backendStore", "openSearch"]).map(|_| {
                Finding::note(format!("{id} is served from memory, since Flotilla does not write to OpenSearch"))
            }),
        });
    }
    found
}

/// What Karmada would change on members as soon as it starts. It renders every Work anew, and cannot be held back.
pub fn of_return(world: &World, rollouts: &[Value], prepared: Time) -> Vec<Finding> {
    let mut found = Vec::from_iter(rollouts.iter().map(|policy| {
        format!(
            "Karmada would send every cluster at once what {} holds back; finish and delete it",
            Identity::of(policy)
        )
    }));
    let policies = world.policies.values().filter(|it| it.spec.flotilla != Default::default());
    let policies = policies.map(|it| format!("the spec.flotilla of {}", Claim::of(it)));
    let overrides = world.overrides.values().filter(|it| it.spec.flotilla != Default::default());
    let policies =
        policies.chain(overrides.map(|it| format!("the spec.flotilla of the override {}", it.metadata.name)));
    let tenants = world.tenants.keys().map(|name| format!("the Tenant {name}"));
    found.extend(policies.chain(tenants).map(|own| format!("Karmada would act as if {own} were not there; remove it")));
    for (name, cluster) in &world.clusters {
        if pause::is_paused(cluster) {
            found.push(format!("{name} is paused, and Karmada would send all that waits; run `flotilla resume` first"));
        }
        // Only our agent records digests.
        let is_there = |work: &&Work| names::cluster_of(&work.metadata.namespace) == Some(name);
        let mut reports = works(world).filter(is_there).flat_map(|work| &work.status.manifest_statuses);
        if cluster.spec.sync_mode == SyncMode::Pull && reports.any(|report| !report.applied_digest.is_empty()) {
            found.push(format!(
                "Flotilla's agent on {name} does not work with Karmada; you will have to start Karmada's"
            ));
        }
    }
    for (id, binding) in &world.bindings {
        let is_evicted = !binding.spec.graceful_eviction_tasks.is_empty();
        if binding.status.conditions.is_true(condition::MOVING) && !is_evicted {
            found.push(format!("{id} is moving, and Karmada would not wait for its new copies; let it arrive"));
        }
        let differs = |work: &Work| {
            Some((names::cluster_of(&work.metadata.namespace)?.to_owned(), rendered_otherwise(work, prepared)?))
        };
        if let Some((cluster, why)) = world.works(id).iter().find_map(differs) {
            found.push(format!("Karmada would change {id} on {cluster}, since it {why}"));
        }
    }
    found.into_iter().map(Finding::obstacle).collect()
}

fn works(world: &World) -> impl Iterator<Item = &Work> {
    BTreeSet::from_iter(world.propagated()).into_iter().flat_map(|id| world.works(id))
}

fn rendered_otherwise(work: &Work, prepared: Time) -> Option<&'static str> {
    let (meta, manifest) = (&work.metadata, work.spec.workload.manifests.first()?);
    let applied =
        [annotation::APPLIED_OVERRIDES, annotation::APPLIED_CLUSTER_OVERRIDES].map(|key| meta.annotation(key));
    let entries =
        applied.into_iter().flatten().flat_map(|list| serde_json::from_str::<Vec<Value>>(list).unwrap_or_default());
    let overriders = Vec::from_iter(entries.map(|mut entry| entry["overriders"].take()));
    let uses =
        |name: &str| overriders.iter().flat_map(|it| it.list_at(&[name])).any(|it| it.get("predicate").is_none());
    let pod = manifest.at(&["spec", "template", "spec"]).unwrap_or(&manifest["spec"]);
    let init = pod.list_at(&["initContainers"]);
    let names_init = |name: &str| {
        let mut edits = overriders.iter().flat_map(|it| it.list_at(&[name]));
        edits.any(|edit| init.iter().any(|container| container["name"] == edit["containerName"]))
    };
    let is_beyond = ["CronJob", "ReplicationController", "PodTemplate"].contains(&manifest.kind());
    let is_aimed_at = |index: usize| {
        let mut edits = overriders.iter().flat_map(|it| it.list_at(&["imageOverrider"]));
        edits.any(|edit| edit.str_at(&["predicate", "path"]).ends_with(&format!("/initContainers/{index}/image")))
    };
    let reasons = [
        (
            uses("imageOverrider") && !(0..init.len()).all(is_aimed_at),
            "overrides no init container's image, unless an imageOverrider's predicate names it",
        ),
        (names_init("commandOverrider") || names_init("argsOverrider"), "overrides no init container's command"),
        (
            is_beyond && ["imageOverrider", "commandOverrider", "argsOverrider"].into_iter().any(uses),
            "overrides no container of that kind",
        ),
        (uses("fieldOverrider"), "rewrites the whole text that a field overrider edits"),
        // A copy that Karmada made has those ports already.
        (
            meta.annotation(annotation::ALLOCATED_PORTS).is_some() && meta.creation_timestamp > Some(prepared),
            "sends the control plane's node ports",
        ),
    ];
    reasons.into_iter().find(|(holds, _)| *holds && !inherit::work::is_inherited(work)).map(|(_, why)| why)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_old_server_or_an_old_stored_version_rules_a_takeover_out() {
        let bindings = |stored| json!({"metadata": {"name": "resourcebindings.work.karmada.io"}, "status": {"storedVersions": stored}});
        for (version, stored, expected) in [
            ("v1.28.0", &["v1alpha2"][..], 0),
            ("v1.27.9", &["v1alpha2"], 1),
            ("v1.31.3", &["v1alpha1", "v1alpha2"], 1),
        ] {
            assert_eq!(of_server(&ServerVersion(version.into()), &[bindings(stored)]).len(), expected, "{version}");
        }
    }

    #[test]
    fn what_karmada_would_render_otherwise_is_known_before_going_back() {
        let image = json!({"imageOverrider": [{"component": "Registry"}]});
        let aimed = json!({"imageOverrider": [{"predicate": {"path": "/spec/template/spec/containers/0/image"}}]});
        let both =
            json!({"imageOverrider": [{}, {"predicate": {"path": "/spec/template/spec/initContainers/0/image"}}]});
        let args = |name: &str| json!({"argsOverrider": [{"containerName": name}]});
        for (kind, init, overriders, is_inherited, expected) in [
            ("Deployment", true, &image, false, true),
            ("Deployment", true, &image, true, false),
            ("Deployment", false, &image, false, false),
            ("Deployment", true, &aimed, false, false),
            ("Deployment", true, &both, false, false),
            ("Deployment", true, &args("first"), false, true),
            ("Deployment", true, &args("app"), false, false),
            ("CronJob", false, &image, false, true),
        ] {
            let mut work = Work::default();
            let annotations = &mut work.metadata.annotations;
            annotations.insert(annotation::APPLIED_OVERRIDES.into(), json!([{"overriders": overriders}]).to_string());
            annotations.extend(is_inherited.then(|| (annotation::INHERITED.into(), "digest".into())));
            let pod = json!({"initContainers": Vec::from_iter(init.then(|| json!({"name": "first"})))});
            work.spec.workload.manifests = vec![json!({"kind": kind, "spec": {"template": {"spec": pod}}})];
            assert_eq!(rendered_otherwise(&work, Time::from_unix(0)).is_some(), expected, "{kind} {init} {overriders}");
        }
    }
}
