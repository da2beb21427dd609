//! The flags of `serve` that decisions depend on, as the leader publishes them in a ConfigMap.

use flotilla_api::keys::{label, namespace};
use flotilla_object::ObjectExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::claim::skip::{self, SkipError, Skips};

/// In the system namespace.
pub const NAME: &str = "flotilla-settings";
const KEY: &str = "settings.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    pub skipped_apis: String,
    pub skipped_namespaces: Vec<String>,
    pub enforce_quota: bool,
    /// The id that the control plane marks its copies with.
    pub plane: String,
}

impl Default for Settings {
    fn default() -> Self {
        let skipped_namespaces = vec![skip::DEFAULT_NAMESPACES.into()];
        Self { skipped_apis: String::new(), skipped_namespaces, enforce_quota: false, plane: String::new() }
    }
}

impl Settings {
    pub fn read(config_map: &Value) -> Option<Self> {
        serde_json::from_str(config_map.str_at(&["data", KEY])).ok()
    }

    pub fn config_map(&self) -> Value {
        json!({
            "metadata": {"namespace": namespace::SYSTEM, "name": NAME, "labels": {label::SYSTEM: "true"}},
            "data": {KEY: json!(self).to_string()},
        })
    }

    pub fn skips(&self) -> Result<Skips, SkipError> {
        Skips::new(&self.skipped_apis, &self.skipped_namespaces)
    }
}
