//! Approves or denies the certificate requests of tokens and agents.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_api::{
    agent::{self, CERTIFICATE_REQUEST, REGISTRATION_SECONDS, SIGNER},
    cluster::{Cluster, SyncMode},
    resources::CLUSTER,
};
use flotilla_object::{ApiResource, ObjectExt, Time};
use flotilla_plan::cluster::agent::{
    allowance,
    approval::{self, Grant, Request},
    rights::REGISTER,
};
use flotilla_runtime::{Change, Client, Deletion, Key, Priority, Queue, Selection, Store, Task, builtin, clock, watch};
use serde_json::{Value, json};
use x509_parser::{certification_request::X509CertificationRequest, pem::parse_x509_pem, prelude::FromDer};

use crate::cache::CachedCluster;

static ACCESS_REVIEW: ApiResource =
    ApiResource::cluster_scoped("authorization.k8s.io", "v1", "SubjectAccessReview", "subjectaccessreviews");
const SIGNING_CHECK: Duration = Duration::from_secs(5);

pub struct Context {
    pub client: Client,
    pub clusters: Arc<Store<CachedCluster>>,
}

pub fn start(cx: &Arc<Context>) -> [Task; 2] {
    let (cx, queue) = (cx.clone(), Queue::<Key>::new("certificates"));
    let requests = Store::new({
        let queue = queue.clone();
        move |change: Change<Value>| queue.add(change.key.clone(), Priority::Fresh)
    });
    let selection = Selection::fields(format!("spec.signerName={SIGNER}"));
    let watching = watch(cx.client.api(&CERTIFICATE_REQUEST, ""), selection, requests.clone());
    let later = queue.clone();
    // One worker, so that one cluster cannot be let in under two names at once.
    let working = queue.run(1, move |key, _| {
        let (cx, object, later) = (cx.clone(), requests.get(&key), later.clone());
        async move {
            if let Some(object) = object
                && reconcile(&cx, &object).await?
            {
                later.add_after(key, Priority::Replay, SIGNING_CHECK);
            }
            Ok(())
        }
    });
    [watching, working]
}

/// Whether the request needs another look.
async fn reconcile(cx: &Context, object: &Value) -> Result<bool> {
    let conditions = object.list_at(&["status", "conditions"]);
    let has = |verdict: &str| conditions.iter().any(|condition| condition["type"] == verdict);
    let is_open = !has("Denied") && object.str_at(&["status", "certificate"]).is_empty();
    let Some(request) = read(object).filter(|request| is_open && request.is_ours()) else { return Ok(false) };
    if has("Approved") {
        return await_signer(cx, &request).await;
    }
    let may_register = request.is_from_token() && may_register(cx, &request).await?;
    let clusters: Vec<Cluster> = cx.client.api(&CLUSTER, "").list(&Selection::all()).await?;
    let mut decision = approval::decide(&request, may_register, &clusters);
    if matches!(decision, Ok(Grant::NewCluster { .. } | Grant::Replacement { .. })) {
        decision = spend_token(cx, &request).await?.and(decision);
    }
    let (verdict, reason, message) = match decision {
        Ok(grant) => match prepare(cx, &request, grant).await {
            Ok(()) => ("Approved", "AutoApproved", "It is for the requester's own cluster".into()),
            Err(error) if matches!(error.code(), Some(400 | 403 | 422)) => ("Denied", "Refused", error.to_string()),
            Err(error) => return Err(error.into()),
        },
        Err(why) => ("Denied", "Refused", why),
    };
    tracing::info!(request = object.name(), requester = request.requester, verdict, why = message, "agent certificate");
    let condition = json!({"type": verdict, "status": "True", "reason": reason, "message": message});
    // With the resourceVersion, the verdict cannot fall on another request of this name.
    let patch =
        json!({"metadata": {"resourceVersion": object.resource_version()}, "status": {"conditions": [condition]}});
    cx.client.api(&CERTIFICATE_REQUEST, "").merge_patch_at::<Value>(object.name(), "approval", &patch).await?;
    Ok(false)
}

/// Counts the cluster against its token, or gives the reason to deny it.
///
/// It comes before the Cluster and is conditional, so neither a crash nor a second leader lets one too many in.
async fn spend_token(cx: &Context, request: &Request) -> Result<Result<(), String>> {
    let (namespace, name) = agent::token_secret(request.token_id().unwrap_or_default());
    let api = cx.client.api(&builtin::SECRET, namespace);
    let token: Option<Value> = api.get(&name).await?;
    let verdict = allowance::admit(request, token.as_ref());
    if let (Ok(Some(admitted)), Some(token)) = (&verdict, &token) {
        let metadata = json!({"resourceVersion": token.resource_version(), "annotations": {agent::ADMITTED: admitted}});
        api.merge_patch::<Value>(&name, &json!({"metadata": metadata})).await?;
    }
    Ok(verdict.map(drop))
}

async fn prepare(cx: &Context, request: &Request, grant: Grant<'_>) -> Result<(), flotilla_runtime::ApiError> {
    let api = cx.client.api(&CLUSTER, "");
    match grant {
        Grant::Certificate => Ok(()),
        Grant::NewCluster { name, user } => {
            let metadata = json!({"name": name, "annotations": {agent::USER: user, agent::REQUEST: request.uid}});
            let spec = json!({"syncMode": SyncMode::Pull, "id": request.cluster_id});
            api.create::<Value>(&json!({"metadata": metadata, "spec": spec})).await.map(drop)
        }
        Grant::Replacement { cluster: Cluster { metadata, .. }, user } => {
            let annotations = json!({agent::USER: user, agent::REQUEST: null});
            let patch = json!({
                "metadata": {"resourceVersion": metadata.resource_version, "annotations": annotations},
                "spec": {"id": request.cluster_id},
            });
            api.merge_patch::<Value>(&metadata.name, &patch).await.map(drop)
        }
    }
}

/// Gives a name back if the certificate for it never comes, since whoever asked cannot.
async fn await_signer(cx: &Context, request: &Request) -> Result<bool> {
    if request.age_seconds <= REGISTRATION_SECONDS {
        return Ok(true);
    }
    for cached in cx.clusters.all() {
        let Cluster { metadata, status, .. } = &cached.0;
        if metadata.annotation(agent::REQUEST) == Some(&request.uid) && status.kubernetes_version.is_empty() {
            tracing::warn!(cluster = metadata.name, "dropping a registration whose certificate was never signed");
            cx.client.api(&CLUSTER, "").delete(&metadata.name, Deletion::of(&metadata.uid)).await?;
        }
    }
    Ok(false)
}

async fn may_register(cx: &Context, request: &Request) -> Result<bool> {
    let kind = &CERTIFICATE_REQUEST;
    let asked = json!({"verb": "create", "group": kind.group, "resource": kind.plural, "subresource": REGISTER});
    let review = json!({"spec": {"user": request.requester, "groups": request.groups, "resourceAttributes": asked}});
    Ok(cx.client.api(&ACCESS_REVIEW, "").create::<Value>(&review).await?["status"]["allowed"] == true)
}

/// The API server has checked that the key signed the request.
fn read(object: &Value) -> Option<Request> {
    let text = BASE64_STANDARD.decode(object.str_at(&["spec", "request"])).ok()?;
    // Two parsers might not agree on which of several blocks counts, so only one is allowed.
    let blocks = String::from_utf8_lossy(&text).matches("-----BEGIN").count();
    let (_, block) = parse_x509_pem(&text).ok()?;
    let info = X509CertificationRequest::from_der(&block.contents).ok()?.1.certification_request_info;
    let common_names: Vec<String> =
        info.subject.iter_common_name().flat_map(|it| it.as_str()).map(Into::into).collect();
    let organizations: Vec<String> =
        info.subject.iter_organization().flat_map(|it| it.as_str()).map(Into::into).collect();
    let strings = |field| object.list_at(&["spec", field]).iter().map(|it| it.str_at(&[]).to_owned()).collect();
    let created: Time = object.str_at(&["metadata", "creationTimestamp"]).parse().ok()?;
    Some(Request {
        uid: object.uid().into(),
        requester: object.str_at(&["spec", "username"]).into(),
        groups: strings("groups"),
        usages: strings("usages"),
        asks_more: blocks != 1
            || !info.attributes().is_empty()
            || info.subject.iter_attributes().count() != common_names.len() + organizations.len(),
        public_key: info.subject_pki.subject_public_key.data.to_vec(),
        cluster_id: object.annotation(agent::CLUSTER_ID).unwrap_or_default().into(),
        age_seconds: clock::now().seconds_since(created),
        common_names,
        organizations,
    })
}
