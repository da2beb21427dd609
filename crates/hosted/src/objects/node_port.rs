//! Writing a Service that asks for a certain NodePort, so that an interruption does not lose the port.
//!
//! A host reserves the port before it stores the Service. If the client goes away in between, a create gives the port
//! back. An apply keeps it from everybody until the host's repair loop frees it, up to ten minutes later. So such a
//! Service is created, and only its later changes are applied.

use anyhow::Result;
use flotilla_object::ObjectExt;
use flotilla_runtime::FIELD_MANAGER;
use flotilla_runtime::builtin::SERVICE;
use serde_json::{Value, json};

use super::{Objects, marked, written};

impl Objects<'_> {
    pub(super) async fn create_service(&mut self, wanted: &Value) -> Result<()> {
        let (api, service) = (self.api(&SERVICE), marked(wanted));
        // A create would drop a field that the host does not know, where an apply refuses it.
        written(api.clone().dry_run().apply::<Value>(&service).await, "create", wanted)?;
        self.remember(written(api.create(&service).await, "create", wanted)?);
        Ok(())
    }

    /// An apply removes a field that it no longer names only if an apply has set it.
    pub(super) async fn count_creation_as_applied(&self, service: &Value) -> Result<()> {
        let Some(managers) = as_applied(service) else { return Ok(()) };
        let patch = json!({"metadata": {"resourceVersion": service.resource_version(), "managedFields": managers}});
        written(self.api(&SERVICE).merge_patch::<Value>(service.name(), &patch).await, "update", service).map(drop)
    }
}

/// The Service's managers, with our create turned into an apply; `None` if it has been applied already.
fn as_applied(service: &Value) -> Option<Vec<Value>> {
    let mut managers = service.list_at(&["metadata", "managedFields"]).to_vec();
    let is_ours = |entry: &Value, operation: &str| entry["manager"] == FIELD_MANAGER && entry["operation"] == operation;
    if managers.iter().any(|entry| is_ours(entry, "Apply")) {
        return None;
    }
    managers.iter_mut().find(|entry| is_ours(entry, "Update"))?.set_at(&["operation"], "Apply");
    Some(managers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_creation_becomes_an_apply_and_only_once() {
        let managers = |entries: &[(&str, &str)]| {
            Vec::from_iter(
                entries.iter().map(|(manager, operation)| json!({"manager": manager, "operation": operation})),
            )
        };
        let (created, applied, edited) = ((FIELD_MANAGER, "Update"), (FIELD_MANAGER, "Apply"), ("kubectl", "Update"));
        for (before, after) in [
            (&[edited, created][..], Some(&[edited, applied][..])),
            (&[created, applied], None),
            (&[applied], None),
            (&[edited], None),
            (&[], None),
        ] {
            let service = json!({"metadata": {"managedFields": managers(before)}});
            assert_eq!(as_applied(&service), after.map(managers), "{before:?}");
        }
    }
}
