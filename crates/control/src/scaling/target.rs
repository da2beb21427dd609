//! The workload that an autoscaler names, read and written through its scale subresource.

use flotilla_api::{autoscaling::CrossVersionObjectReference, binding::Binding, names::Identity};
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_runtime::{Api, ApiError, Client};
use serde_json::{Value, json};

use crate::{
    cache::{BindingIndex, CachedBinding, Twins},
    served::Served,
};

pub struct Target {
    pub resource: ApiResource,
    pub replicas: i32,
    api: Api,
    scale: Value,
}

impl Target {
    pub async fn read(
        client: &Client,
        served: &Served,
        namespace: &str,
        named: &CrossVersionObjectReference,
    ) -> Result<Self, ApiError> {
        let CrossVersionObjectReference { api_version, kind, name } = named;
        let discovery = served.discovery.latest().unwrap_or_default();
        let served = discovery.resolve(api_version, kind).filter(|served| served.resource.namespaced);
        let resource = served.map(|served| served.resource.clone()).ok_or_else(|| {
            ApiError::Malformed(format!("the apiVersion {api_version:?} has no namespaced kind {kind}"))
        })?;
        let api = client.api(&resource, namespace);
        let scale: Value = api.get_at(name, "scale").await?;
        let replicas = scale.int_at(&["spec", "replicas"]).and_then(|count| count.try_into().ok()).unwrap_or(0);
        Ok(Self { resource, replicas, api, scale })
    }

    /// Reads it again, and fails with a conflict if another has scaled it. Its status may change all the time.
    pub async fn scale(&self, replicas: i32) -> Result<(), ApiError> {
        let latest: Value = self.api.get_at(self.scale.name(), "scale").await?;
        let is_same = (latest.uid(), latest.at(&["spec"])) == (self.scale.uid(), self.scale.at(&["spec"]));
        let version = if is_same { &latest } else { &self.scale }.resource_version();
        let patch = json!({"metadata": {"resourceVersion": version}, "spec": {"replicas": replicas}});
        self.api.merge_patch_at::<Value>(self.scale.name(), "scale", &patch).await.map(drop)
    }
}

/// The binding that a template's pass acts on.
pub fn binding_of(bindings: &Twins<CachedBinding>, template: &Identity) -> anyhow::Result<Option<Binding>> {
    let cached = bindings.store(&template.namespace).find(&BindingIndex::Template(template.clone()));
    let bindings = cached.iter().map(|cached| cached.parse()).collect::<anyhow::Result<Vec<_>>>()?;
    let own = bindings.into_iter().filter(|binding| binding.metadata.namespace == template.namespace);
    Ok(own.min_by_key(|binding| binding.metadata.creation_timestamp))
}
