//! All that was seen of a control plane. A list that could not be read is `None`.

use std::collections::BTreeMap;

use flotilla_api::keys::annotation;
use flotilla_install::pki::Expiry;
use flotilla_object::{ObjectExt, Time};
use flotilla_runtime::ApiError;
use semver::Version;
use serde_json::Value;

use super::hooks::Trial;

#[derive(Clone, Default)]
pub struct Facts {
    pub(super) now: Time,
    pub(super) server: String,
    /// Why the API server cannot be used at all.
    pub(super) unusable: Option<ApiError>,
    pub(super) unready: bool,
    /// What could not be read, and why.
    pub(super) unread: Vec<(String, ApiError)>,
    pub(super) namespaces: Option<Vec<Value>>,
    pub(super) crds: Option<Vec<Value>>,
    pub(super) api_services: Option<Vec<Value>>,
    /// The mutating and the validating configurations.
    pub(super) webhooks: Option<Vec<Value>>,
    /// Each dry run, with the object as it would have been stored.
    pub(super) trials: Vec<(Trial, Result<Value, ApiError>)>,
    /// Each lease, and whether it is being renewed.
    pub(super) leases: Option<Vec<(Value, bool)>>,
    /// The leader's lease as the API server's cache has it, and a moment later as etcd has it.
    pub(super) lease_views: Option<[Value; 2]>,
    pub(super) clusters: Option<Vec<Value>>,
    /// What each member's Secret holds, by the member's name; `None` if there is no such Secret.
    pub(super) credentials: BTreeMap<String, Option<Credential>>,
    /// The objects that wait to be deleted.
    pub(super) terminating: Vec<Value>,
    /// Those of the connection to the API server.
    pub(super) certificates: Vec<Expiry>,
}

/// What may be told of a member's Secret.
#[derive(Clone, Default)]
pub(super) struct Credential {
    pub has_token: bool,
    pub token_expires: Option<Time>,
    pub authority: Option<Expiry>,
}

impl Facts {
    /// The newest version of Flotilla that has registered anything here.
    pub(super) fn flotilla(&self) -> Option<Version> {
        [&self.crds, &self.webhooks, &self.namespaces].into_iter().flatten().flatten().filter_map(registrar).max()
    }

    pub(super) fn is_ordinary_cluster(&self) -> bool {
        // The operator's own kind is on hosts.
        let is_ours =
            |crd: &Value| crd.name().ends_with(".karmada.io") && !crd.name().ends_with(".operator.karmada.io");
        let has_hooks = self
            .webhooks
            .iter()
            .flatten()
            .flat_map(|configuration| configuration.list_at(&["webhooks"]))
            .any(is_hook_of_ours);
        self.crds.as_ref().is_some_and(|crds| !crds.iter().any(is_ours)) && !has_hooks
    }

    /// The remedy for something that the control plane should have made, given how to make it on Karmada.
    pub(super) fn to_restore(&self, on_karmada: &str) -> String {
        match self.flotilla() {
            Some(_) => {
                "`flotilla serve` restores it within seconds; start that, or read in its log why it cannot".into()
            }
            None => on_karmada.into(),
        }
    }
}

fn is_hook_of_ours(hook: &Value) -> bool {
    hook.str_at(&["name"]).ends_with(".karmada.io")
}

/// The version of Flotilla that registered this object.
pub(super) fn registrar(object: &Value) -> Option<Version> {
    object.annotation(annotation::VERSION)?.parse().ok()
}

/// Null if the object has no such condition.
pub(super) fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    object.list_at(&["status", "conditions"]).iter().find(|found| found["type"] == kind).unwrap_or(&Value::Null)
}

pub(super) fn time_at(object: &Value, path: &[&str]) -> Option<Time> {
    object.str_at(path).parse().ok()
}
