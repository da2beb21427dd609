//! Asking a server what a client may do.

use flotilla_object::ApiResource;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use serde_json::Value;

use crate::{ApiError, Client};

static ACCESS_REVIEW: ApiResource =
    ApiResource::cluster_scoped("authorization.k8s.io", "v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews");

impl Client {
    /// `resource` may name a subresource, as `pods/log` does. An empty `namespace` or `name` means any.
    pub async fn may(
        &self,
        verb: &str,
        [group, resource]: [&str; 2],
        namespace: &str,
        name: &str,
    ) -> Result<bool, ApiError> {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let [group, resource, subresource, verb, namespace, name] =
            [group, resource, subresource, verb, namespace, name].map(|text| Some(text.into()));
        let attributes =
            ResourceAttributes { group, resource, subresource, verb, namespace, name, ..Default::default() };
        let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), ..Default::default() };
        let review = SelfSubjectAccessReview { spec, ..Default::default() };
        let answer: Value = self.api(&ACCESS_REVIEW, "").create(&review).await?;
        Ok(answer["status"]["allowed"] == true)
    }

    pub async fn may_list(&self, kind: &ApiResource, namespace: &str) -> Result<bool, ApiError> {
        self.may("list", [&kind.group, &kind.plural], if kind.namespaced { namespace } else { "" }, "").await
    }
}
