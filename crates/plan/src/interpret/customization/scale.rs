//! The replicas of a custom resource that nothing else interprets, from its CRD's scale subresource.

use flotilla_api::binding::AggregatedStatusItem;
use flotilla_object::ObjectExt;
use serde_json::{Value, json};

use crate::interpret::{Builtin, InterpretError, Interpreter, Parts, Replicas, Result};

/// The paths of one version's scale subresource, such as `.spec.replicas`.
#[derive(Clone, Debug, PartialEq)]
pub struct Scale {
    spec: String,
    status: String,
    selector: String,
}

impl Scale {
    /// `version` is an item of a CRD's `spec.versions`.
    pub fn of(version: &Value) -> Option<Self> {
        let scale = version.at(&["subresources", "scale"])?;
        let [spec, status, selector] =
            ["specReplicasPath", "statusReplicasPath", "labelSelectorPath"].map(|path| scale.str_at(&[path]).into());
        Some(Self { spec, status, selector })
    }

    /// `None` if the object leaves the number to its controller.
    pub fn replicas(&self, template: &Value) -> Result<Option<Replicas>> {
        let Some(given) = template.at(&steps(&self.spec)) else { return Ok(None) };
        let count = given.as_i64().and_then(|count| i32::try_from(count).ok()).filter(|count| *count >= 0);
        let count = count.ok_or_else(|| {
            InterpretError(format!("{} is not a replica count; give a number from 0 to {}", self.spec, i32::MAX))
        })?;
        // Most such kinds keep a pod template where a Deployment does. One that keeps something else there needs nothing.
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": template.at(&["spec", "template", "spec"])});
        let requirements = Builtin.replicas(&pod).ok().flatten().and_then(|pod| pod.requirements);
        Ok(Some(Replicas { count, requirements: Some(requirements.unwrap_or_default()) }))
    }

    pub fn revise(&self, manifest: &mut Value, count: i32) {
        manifest.set_at(&steps(&self.spec), count);
    }

    /// Puts the sum of the members' replicas, or of whole copies the fewest, and their pod selector, in a template's status.
    pub fn aggregate(&self, status: &mut Value, items: &[AggregatedStatusItem], parts: Parts) {
        let reports = || items.iter().filter_map(|item| item.status.as_ref());
        if let ["status", path @ ..] = &steps(&self.status)[..] {
            let fold = if parts == Parts::Shares { i64::saturating_add } else { i64::min };
            let sum = reports().filter_map(|report| report.int_at(path)).reduce(fold);
            if let Some(sum) = sum.or(status.at(path).map(|_| 0)) {
                status.set_at(path, sum);
            }
        }
        if let ["status", path @ ..] = &steps(&self.selector)[..]
            && let Some(selector) = reports().find_map(|report| report.at(path))
        {
            status.set_at(path, selector.clone());
        }
    }
}

fn steps(path: &str) -> Vec<&str> {
    path.trim_start_matches('.').split('.').collect()
}
