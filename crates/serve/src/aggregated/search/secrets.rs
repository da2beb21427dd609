//! Search reads members with the controllers' credentials, so it must itself ask who may have their Secrets.

use flotilla_object::ObjectExt;
use flotilla_plan::cluster::search::ResourcePath;
use flotilla_runtime::Client;
use serde_json::json;

use super::super::answer::Refusal;
use super::super::call::Call;
use super::super::link::Link;

const REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";

/// Why the caller must not read what the path names: they could not read the same Secrets on the control plane.
///
/// Members are asked for exactly what `path` says, never for the path as it was sent, so no spelling gets by.
pub async fn refusal(plane: &Client, call: &Call, path: &ResourcePath) -> Result<Option<Refusal>, Refusal> {
    let Some(verb) = path.secret_verb(call.is_set("watch")) else { return Ok(None) };
    let asked = json!({"verb": verb, "resource": path.plural, "namespace": path.namespace, "name": path.name});
    let review = json!({"spec": {"resourceAttributes": asked}});
    // Asked as the caller, so that their groups and extras count as they do in any other request.
    let answer = Link::to_plane(plane, &call.caller).post(REVIEWS, &review).await?;
    if answer.at(&["status", "allowed"]) == Some(&true.into()) {
        return Ok(None);
    }
    let place = match &*path.namespace {
        "" => "in all namespaces".into(),
        namespace => format!("in the namespace {namespace:?}"),
    };
    let remedy = "a member's proxy goes by that member's own RBAC";
    let why = format!("search gives them only to those who may {verb} secrets {place} on the control plane");
    Ok(Some(Refusal::new(403, format!("secrets is forbidden: {why}; {remedy}"))))
}
