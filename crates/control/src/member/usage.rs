//! Reads a workload's pods and their metrics from a member, for a FederatedHPA. Nothing is watched or kept.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use flotilla_api::autoscaling::FederatedHpa;
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_plan::scale::autoscale::wire::{self, CUSTOM_APIS, Scope};
use flotilla_runtime::{Client, Selection, builtin::POD, discovery::Discovery};
use futures::future::{join, join_all};
use serde_json::Value;

use super::connection::Member;

const DEADLINE: Duration = Duration::from_secs(5);

/// The pods of an autoscaler's target, and the answer for each of its metrics.
pub type Usage = Result<(Vec<Value>, Vec<Result<Value, String>>), String>;

impl Member {
    pub async fn usage(&self, hpa: &FederatedHpa, kind: &ApiResource) -> Usage {
        if !self.is_reachable() {
            return Err("it cannot be reached".into());
        }
        Reader { client: &self.client, discovery: &self.discovery.latest().unwrap_or_default() }.usage(hpa, kind).await
    }
}

/// A way to read a member. The control plane may have one to a pull member, to which it delivers nothing.
pub struct Reader<'a> {
    pub client: &'a Client,
    pub discovery: &'a Discovery,
}

impl Reader<'_> {
    pub async fn usage(&self, hpa: &FederatedHpa, kind: &ApiResource) -> Usage {
        let (client, namespace) = (self.client.with_deadline(DEADLINE), &hpa.metadata.namespace);
        // The copy's selector, since an override may change it and a custom resource has it in its status.
        let scale = client.api(kind, namespace).get_at::<Value>(&hpa.spec.scale_target_ref.name, "scale").await;
        let scale = scale.map_err(|error| format!("cannot read its copy's scale: {error}"))?;
        let selector = scale.str_at(&["status", "selector"]);
        if selector.is_empty() {
            return Err("its copy's scale has no selector for the pods".into());
        }
        let paths = self.metric_paths(hpa, selector);
        let client = &client;
        let ask = |path: String| async move {
            let answer = client.get_json::<Value>(&path).await;
            let api = path.split('/').nth(2).unwrap_or_default();
            let answer = answer.map_err(|error| format!("{api}: {error}"));
            (path, answer)
        };
        let distinct: BTreeSet<String> = paths.iter().flatten().cloned().collect();
        let (api, selection) = (client.api(&POD, namespace), Selection::labels(selector));
        let (pods, answers) = join(api.list(&selection), join_all(distinct.into_iter().map(ask))).await;
        let answers = BTreeMap::from_iter(answers);
        let answers = paths.into_iter().map(|path| answers.get(&path?).cloned().unwrap_or(Ok(Value::Null)));
        Ok((pods.map_err(|error| format!("cannot list its pods: {error}"))?, answers.collect()))
    }

    fn metric_paths(&self, hpa: &FederatedHpa, pod_selector: &str) -> Vec<Result<String, String>> {
        let discovery = self.discovery;
        let is_served = |api: &&str| discovery.0.iter().any(|served| served.api_version == *api);
        let scope = Scope {
            namespace: &hpa.metadata.namespace,
            pod_selector,
            custom_api: CUSTOM_APIS.into_iter().find(is_served).unwrap_or(CUSTOM_APIS[0]),
            resolve: &|api_version, kind| {
                let api_version = if api_version.is_empty() { "v1" } else { api_version };
                discovery.resolve(api_version, kind).map(|served| served.resource.clone())
            },
        };
        hpa.spec.metrics.iter().map(|metric| wire::path(metric, &scope)).collect()
    }
}
