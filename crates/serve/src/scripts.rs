//! The part of a customization's admission that needs the Lua compiler, and the other customizations.

use flotilla_api::{config::ResourceInterpreterCustomization as Customization, resources::CUSTOMIZATION};
use flotilla_plan::{admit::Findings, typed};
use flotilla_runtime::{ApiError, Client, Selection};
use serde_json::Value;

use crate::hooks::Hook;

/// Every stored customization, if `hook` validates one. They are read afresh, since the last may be a moment old.
pub(crate) async fn stored(client: &Client, hook: Hook) -> Result<Option<Vec<Customization>>, ApiError> {
    if !matches!(hook, Hook::Validate(kind) if kind.resource == &CUSTOMIZATION) {
        return Ok(None);
    }
    let all: Vec<Value> = client.api(&CUSTOMIZATION, "").list(&Selection::all()).await?;
    Ok(Some(all.iter().filter_map(read).collect()))
}

pub(crate) fn check(object: &Value, old: Option<&Value>, stored: &[Customization], findings: &mut Findings) {
    // One that cannot be read has been refused already.
    let Some(new) = read(object) else { return };
    let found = flotilla_lua::findings(&new, old.and_then(read).as_ref(), stored);
    findings.problems.extend(found.problems);
    findings.warnings.extend(found.warnings);
}

fn read(object: &Value) -> Option<Customization> {
    typed(object).ok()
}
