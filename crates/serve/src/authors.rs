//! Checks that the author of an OverridePolicy could make its edits to a namespace's bounds themselves.

use flotilla_api::policy::ResourceSelector;
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_plan::tenant::{GUARDS, Guard};
use flotilla_runtime::{ApiError, Client};
use serde::Deserialize;
use serde_json::{Value, json};

static REVIEW: ApiResource =
    ApiResource::cluster_scoped("authorization.k8s.io", "v1", "SubjectAccessReview", "subjectaccessreviews");

/// `user` is an AdmissionReview's `userInfo`.
pub(crate) async fn refusal(
    client: &Client,
    user: &Value,
    policy: &Value,
    old: Option<&Value>,
) -> Result<Option<String>, ApiError> {
    let selectors = policy.list_at(&["spec", "resourceSelectors"]).iter();
    let selectors = Vec::from_iter(selectors.filter_map(|it| ResourceSelector::deserialize(it).ok()));
    let is_edited = old.is_none_or(|old| old.get("spec") != policy.get("spec"));
    for Guard { group, kind, verb, resource } in GUARDS.iter().filter(|it| is_edited && it.is_named_by(&selectors)) {
        let namespace = policy.namespace();
        let spec = json!({
            "user": user["username"], "groups": user["groups"], "uid": user["uid"], "extra": user["extra"],
            "resourceAttributes": {"verb": verb, "group": group, "resource": resource, "namespace": namespace},
        });
        let answer: Value = client.api(&REVIEW, "").create(&json!({"spec": spec})).await?;
        if answer["status"]["allowed"] != true {
            let right = format!("the right to {verb} {resource} in {namespace}");
            return Ok(Some(format!(
                "to override a {kind} takes {right}; ask an administrator, or select other kinds"
            )));
        }
    }
    Ok(None)
}
