//! Reading from a host what the checks need. Its only writes are access reviews and dry runs.

use anyhow::{Context, Result};
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_runtime::builtin::{NAMESPACE, NODE, SECRET, SERVICE};
use flotilla_runtime::{Client, Selection};
use futures::future::{join_all, try_join_all};
use serde_json::Value;

use crate::rights::{STORAGE_CLASS, VOLUME};
use crate::{Installation, Right};

static PRIORITY_CLASS: ApiResource =
    ApiResource::cluster_scoped("scheduling.k8s.io", "v1", "PriorityClass", "priorityclasses");

/// A list is `None` if the user may not read it.
#[derive(Debug, Default)]
pub(super) struct Host {
    pub minor: u32,
    pub namespace: Option<Value>,
    /// Each needed right that is lacking, with the verbs that are.
    pub denied: Vec<(Right, Vec<&'static str>)>,
    pub nodes: Option<Vec<Value>>,
    /// Of every namespace.
    pub services: Option<Vec<Value>>,
    /// Of the installation's namespace, without their data.
    pub secrets: Option<Vec<Value>>,
    pub storage_classes: Option<Vec<Value>>,
    pub volumes: Option<Vec<Value>>,
    pub priority_classes: Option<Vec<Value>>,
    /// The objects that already have the name of one of ours.
    pub namesakes: Vec<Value>,
    /// Each manifest that fails the host's validation, and how.
    pub invalid: Vec<(String, String)>,
}

/// Manifests are tried only if the request `is_sound`, so that no fault is reported twice.
pub(super) async fn host(client: &Client, wanted: &Installation, exists: bool, is_sound: bool) -> Result<Host> {
    let minor = client.version().await.context("cannot use the host cluster")?.minor();
    let list =
        async |resource, namespace, selection: Selection| client.api(resource, namespace).list(&selection).await.ok();
    let has_claims = wanted.local_etcd().is_some_and(|etcd| matches!(etcd.storage, crate::Storage::Claim { .. }));
    let namespaces = client.api(&NAMESPACE, "");
    let (namespace, nodes, services, secrets, storage_classes, volumes, priority_classes) = tokio::join!(
        namespaces.get::<Value>(&wanted.namespace),
        list(&NODE, "", Selection::all()),
        list(&SERVICE, "", Selection::all()),
        list(&SECRET, &wanted.namespace, Selection::all().metadata_only()),
        list(&STORAGE_CLASS, "", Selection::all()),
        async { if has_claims { list(&VOLUME, "", Selection::all()).await } else { None } },
        list(&PRIORITY_CLASS, "", Selection::all()),
    );
    let must_make_namespace = matches!(namespace, Ok(None));
    let manifests: Vec<_> = crate::manifests(wanted, minor).into_iter().flat_map(|(_, objects)| objects).collect();
    let rights =
        super::judge::needed(crate::rights(wanted.manager, minor), wanted, &manifests, exists, must_make_namespace);
    let denied =
        try_join_all(rights.into_iter().map(|(right, verbs)| denied(client, &wanted.namespace, right, verbs))).await?;

    let namespaced = || manifests.iter().filter(|manifest| !manifest.namespace().is_empty());
    let namesakes = namespaced().map(async |manifest| {
        client.api(&resource_of(manifest), &wanted.namespace).get::<Value>(manifest.name()).await.ok().flatten()
    });
    let namesakes: Vec<_> = join_all(namesakes).await.into_iter().flatten().collect();
    // A namespace that is still to be made takes no dry run, and validation is the same in any other.
    let place = if must_make_namespace { "default" } else { &wanted.namespace };
    let trials = namespaced().filter(|_| is_sound).map(|manifest| try_out(client, manifest, place, &namesakes));
    let invalid = join_all(trials).await.into_iter().flatten().collect();
    Ok(Host {
        minor,
        namespace: namespace.ok().flatten(),
        denied: denied.into_iter().filter(|(_, verbs)| !verbs.is_empty()).collect(),
        nodes,
        services,
        secrets,
        storage_classes,
        volumes,
        priority_classes,
        namesakes,
        invalid,
    })
}

async fn denied(
    client: &Client,
    namespace: &str,
    right: Right,
    verbs: Vec<&'static str>,
) -> Result<(Right, Vec<&'static str>)> {
    // A request for a Namespace counts as one within it, so a Role there can allow it.
    let ask = async |verb: &'static str| {
        let within = right.namespaced || (right.resource == "namespaces" && verb != "create");
        let allowed = client.may(verb, [right.group, right.resource], if within { namespace } else { "" }, "");
        anyhow::Ok((!allowed.await.context("cannot ask the host for your rights")?).then_some(verb))
    };
    let verbs = try_join_all(verbs.into_iter().map(ask)).await?.into_iter().flatten().collect();
    Ok((right, verbs))
}

/// Why the host would refuse the manifest as a new object, if it would.
async fn try_out(client: &Client, manifest: &Value, namespace: &str, present: &[Value]) -> Option<(String, String)> {
    let mut trial = manifest.clone();
    trial.set_at(&["metadata", "namespace"], namespace);
    match manifest.kind() {
        // Under another name, since the executor has its own way to change what is immutable.
        "Deployment" | "StatefulSet" => trial.set_at(&["metadata", "name"], format!("{}-trial", manifest.name())),
        "Service" if present.iter().any(|object| object.kind() == "Service" && object.name() == manifest.name()) => {}
        "Service" => trial.set_at(&["metadata", "name"], format!("{}-trial", manifest.name())),
        _ => return None,
    }
    let error = client.api(&resource_of(manifest), namespace).dry_run().apply::<Value>(&trial).await.err()?;
    // An unknown field fails an apply with 500.
    let is_invalid = matches!(error.code(), Some(400 | 422)) || error.to_string().contains("typed patch object");
    let why = error.to_string().replace(trial.name(), manifest.name());
    is_invalid.then(|| (format!("{} {}", manifest.kind(), manifest.name()), why))
}

/// Every kind that we create has a regular plural.
pub(super) fn resource_of(manifest: &Value) -> ApiResource {
    let (group, version) = flotilla_object::split_api_version(manifest.api_version());
    ApiResource {
        group: group.to_owned().into(),
        version: version.to_owned().into(),
        kind: manifest.kind().to_owned().into(),
        plural: format!("{}s", manifest.kind().to_lowercase()).into(),
        namespaced: true,
    }
}
