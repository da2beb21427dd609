//! The other control planes that a member serves, as their accounts on it tell.

use std::collections::BTreeSet;

use anyhow::Result;
use flotilla_api::accounts::Mark;
use flotilla_api::keys::{annotation, label};
use flotilla_api::names::IMPERSONATOR;
use flotilla_object::ObjectExt;
use flotilla_runtime::builtin::{SECRET, SERVICE_ACCOUNT};
use flotilla_runtime::{Client, Selection};
use serde_json::Value;

use super::{Member, plane_id, pull};

/// How the member belongs to control planes other than `plane`, to which it is joined as `name`.
pub async fn other_planes(plane: &Client, member: &Member, name: &str) -> Result<BTreeSet<String>> {
    let made = Selection::labels(format!("{}=true", label::SYSTEM)).metadata_only();
    let mut traces: Vec<Value> = member.client.api(&SERVICE_ACCOUNT, "").list(&made).await?;
    // An agent that runs outside its cluster has no account there.
    let kubeconfigs = Selection { fields: Selection::named(pull::SECRET_NAME).fields, ..made };
    traces.extend(member.client.api(&SECRET, "").list::<Value>(&kubeconfigs).await?);
    Ok(describe(&plane_id(plane).await?, name, &traces))
}

fn describe(plane_id: &str, name: &str, traces: &[Value]) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for trace in traces.iter().filter(|trace| !trace.is_terminating() && !super::journal::is_revoked(trace)) {
        for Mark { key, cluster } in Mark::all_on(trace).filter(|it| it.key != Mark::new(plane_id, &it.cluster).key) {
            found.insert(match trace.annotation(annotation::PLANE) {
                _ if key == pull::mark(&cluster).key => format!("as {cluster}, in pull mode"),
                Some(other) => format!("as {cluster}, to the one whose namespace kube-system has the UID {other}"),
                None => format!("as {cluster}"),
            });
        }
        // karmadactl leaves no mark. Under our own name, it is this control plane's past.
        let unmarked = trace.name().strip_prefix("karmada-").filter(|_| Mark::all_on(trace).next().is_none());
        if unmarked.is_some_and(|rest| rest != name && rest != "kubeconfig") && trace.name() != IMPERSONATOR {
            found.insert(format!("by the account {}/{}", trace.namespace(), trace.name()));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_another_planes_accounts_count() {
        for (account, mark, plane, expected) in [
            ("karmada-east-1", Some(("ours", "east")), Some("ours"), ""),
            ("karmada-old-1", Some(("ours", "old")), Some("ours"), ""),
            (
                "karmada-east-2",
                Some(("b", "east")),
                Some("b"),
                "as east, to the one whose namespace kube-system has the UID b",
            ),
            ("karmada-impersonator", Some(("b", "west")), None, "as west"),
            ("karmada-agent-sa", Some(("pull", "west")), None, "as west, in pull mode"),
            ("karmada-west", None, None, "by the account ns/karmada-west"),
            ("karmada-east", None, None, ""),
            ("karmada-impersonator", None, None, ""),
        ] {
            let mut trace = json!({"metadata": {"namespace": "ns", "name": account}});
            mark.into_iter().for_each(|(plane, name)| trace.set_annotation(&Mark::new(plane, name).key, name));
            plane.into_iter().for_each(|plane| trace.set_annotation(annotation::PLANE, plane));
            assert_eq!(String::from_iter(describe("ours", "east", &[trace])), expected, "{account}");
        }
    }
}
