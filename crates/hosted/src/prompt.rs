//! A kubelet brings a changed Secret to a pod within about a minute, but at once if the pod changes too.

use anyhow::{Context, Result};
use flotilla_object::{ObjectExt, digest};
use flotilla_runtime::builtin::{POD, SECRET};
use serde_json::{Value, json};

use super::names::PART_LABEL;
use super::objects::Objects;
use super::{Installation, Part};

/// On a pod, the digest of the keys that it was last prompted to fetch.
const KEYS: &str = "flotilla.io/keys";

impl Objects<'_> {
    /// Annotates the pods that are older than their keys. The controller manager's are replaced instead.
    pub async fn prompt(&mut self, wanted: &Installation) -> Result<()> {
        for part in Part::WITH_KEYS.into_iter().filter(|part| *part != Part::Controllers) {
            self.prompt_part(wanted, part).await?;
        }
        Ok(())
    }

    async fn prompt_part(&mut self, wanted: &Installation, part: Part) -> Result<()> {
        let Some(secret) = self.get(&SECRET, &wanted.keys_name(part)) else { return Ok(()) };
        let times = secret.list_at(&["metadata", "managedFields"]).iter().map(|entry| entry.str_at(&["time"]));
        let (changed, keys) = (times.max().unwrap_or_default(), digest(&secret["data"]));
        let is_behind = |pod: &&Value| {
            pod.label(PART_LABEL) == Some(part.name())
                && created(secret) < changed
                && created(pod) <= changed
                && pod.annotation(KEYS) != Some(&keys)
                && !pod.is_terminating()
        };
        let pods: Vec<_> = self.of(&POD).filter(is_behind).map(|pod| pod.name().to_owned()).collect();
        for pod in pods {
            let patch = json!({"metadata": {"annotations": {KEYS: keys}}});
            match self.api(&POD).merge_patch::<Value>(&pod, &patch).await {
                Err(error) if error.is_not_found() => {}
                result => drop(result.with_context(|| format!("cannot annotate the pod {pod}"))?),
            }
            self.changes.push(("updated", format!("Pod {pod}")));
        }
        Ok(())
    }
}

/// The server writes all times alike, so they compare as text.
fn created(object: &Value) -> &str {
    object.str_at(&["metadata", "creationTimestamp"])
}
