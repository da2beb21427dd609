//! The ConfigMap in which a member keeps a control plane's tally goes when the member leaves.

use flotilla_api::keys::label;
use flotilla_api::pause::{TALLY_NAMESPACE, tally_name};
use flotilla_object::ObjectExt;
use flotilla_runtime::builtin::CONFIG_MAP;
use flotilla_runtime::{Client, Deletion, Selection};
use serde_json::Value;

use super::Unjoin;

/// Without `plane`, that of whichever control plane knows the member by this name. One that stays does no harm.
pub(super) async fn remove(member: &Client, plane: Option<&str>, request: &Unjoin) {
    let (api, own) = (member.api(&CONFIG_MAP, TALLY_NAMESPACE), format!("{}={}", label::TALLY, request.name));
    let found: Vec<Value> = api.list(&Selection::labels(own)).await.unwrap_or_default();
    for tally in found.iter().filter(|it| !request.dry_run && plane.is_none_or(|id| it.name() == tally_name(id))) {
        let _ = api.delete(tally.name(), Deletion::of(tally.uid())).await;
    }
}
