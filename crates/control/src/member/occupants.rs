//! Reads what a Namespace or a CRD holds on a member.

use std::collections::HashMap;

use anyhow::{Context, Result};
use flotilla_api::keys::{annotation, label};
use flotilla_object::{ApiResource, ObjectExt, split_api_version};
use flotilla_plan::apply::removal::{
    Cause,
    occupants::{self, Occupant, Standing, Verdict},
};
use flotilla_runtime::{
    Selection,
    discovery::{self, Discovery},
};
use futures::{StreamExt, stream};
use serde_json::Value;

use super::{connection::Member, copies::work_of};

const LISTS_AT_ONCE: usize = 4;
/// An object with a longer line of owners, or with a circle of them, counts as the member's own.
const MOST_OWNERS: usize = 16;

/// The deletion has been waiting for `seconds`.
pub async fn judge(member: &Member, container: &Value, cause: Cause, seconds: i64) -> Result<Verdict> {
    match look(member, container, cause, seconds).await? {
        // This is final, and a copy of ours that went during the look has lost its Work, and seems the member's own.
        Verdict::Kept(_) => look(member, container, cause, seconds).await,
        verdict => Ok(verdict),
    }
}

async fn look(member: &Member, container: &Value, cause: Cause, seconds: i64) -> Result<Verdict> {
    // A kind that came a moment ago can hold objects already.
    let served = discovery::fetch(&member.client).await.context("cannot tell what it holds")?;
    let (kinds, mut unlisted) = kinds(&served, container);
    let namespace = if container.kind() == "Namespace" { container.name() } else { "" };
    let list = |kind: ApiResource| async move {
        (member.client.api(&kind, namespace).list::<Value>(&Selection::all().metadata_only()).await, kind)
    };
    let (mut lists, mut objects) = (stream::iter(kinds).map(list).buffered(LISTS_AT_ONCE), Vec::new());
    while let Some((listed, kind)) = lists.next().await {
        match listed {
            Ok(listed) => objects.extend(listed),
            Err(error) if error.is_not_found() => {}
            // A member that has stopped answering is waited for.
            Err(error) if error.code().is_none() => return Err(error).context("cannot tell what it holds"),
            Err(error) => unlisted.push(format!("cannot list its {}: {error}", kind.plural)),
        }
    }
    let known = objects.iter().map(|object| (object.uid().to_owned(), Some(object.clone()))).collect();
    let (mut lineage, mut found) = (Lineage { member, served: &served, known }, Vec::new());
    for object in objects {
        found.push(Occupant { standing: standing(member, &object), root: lineage.root(&object).await?, object });
    }
    Ok(occupants::judge(cause, &found, &unlisted, seconds))
}

/// The kinds to list, and what is known not to be listable.
fn kinds(served: &Discovery, container: &Value) -> (Vec<ApiResource>, Vec<String>) {
    if container.kind() == "Namespace" {
        // Metrics are often unavailable, and store nothing.
        let silent = served.failed().filter(|api_version| !api_version.contains("metrics.k8s.io/"));
        let is_preferred = |kind: &&ApiResource| served.versions(&kind.group, &kind.kind).next() == Some(kind);
        let kinds = served.stored().filter(|kind| kind.namespaced && kind.kind != "Event").filter(is_preferred);
        return (kinds.cloned().collect(), silent.map(|api| format!("the API {api} does not answer")).collect());
    }
    // Discovery trails the definition, so that is asked.
    let (spec, names) = (&container["spec"], &container["spec"]["names"]);
    let mut versions = spec.list_at(&["versions"]).iter().filter(|version| version["served"] == true);
    let Some(version) = versions.clone().find(|version| version["storage"] == true).or(versions.next()) else {
        return (Vec::new(), vec!["it serves no version in which its objects could be listed".into()]);
    };
    let [group, version, kind, plural] = [(spec, "group"), (version, "name"), (names, "kind"), (names, "plural")]
        .map(|(it, key)| it.str_at(&[key]).to_owned().into());
    (vec![ApiResource { group, version, kind, plural, namespaced: spec["scope"] == "Namespaced" }], Vec::new())
}

fn standing(member: &Member, object: &Value) -> Standing {
    let is_marked = object.label(label::MANAGED) == Some("true")
        && object.annotation(annotation::PLANE).is_none_or(|plane| plane == member.courier.plane);
    let key = work_of(object);
    match member.courier.works.get(&key).filter(|_| is_marked && key.namespace == member.namespace()) {
        None => Standing::Foreign,
        Some(work) if work.withdrawn => Standing::Going,
        Some(_) => Standing::Wanted,
    }
}

struct Lineage<'a> {
    member: &'a Member,
    served: &'a Discovery,
    /// By UID; `None` for an owner that has gone.
    known: HashMap<String, Option<Value>>,
}

impl Lineage<'_> {
    /// One owner that is the member's own is enough to make the object so.
    async fn root(&mut self, object: &Value) -> Result<Option<Standing>> {
        let (mut pending, mut root) = (vec![object.clone()], None);
        for _ in 0..MOST_OWNERS {
            let Some(object) = pending.pop() else { return Ok(root) };
            let owners = object.list_at(&["metadata", "ownerReferences"]);
            match standing(self.member, &object) {
                _ if object.is_terminating() => {}
                Standing::Foreign if owners.is_empty() => break,
                Standing::Foreign => {
                    for owner in owners {
                        pending.extend(self.owner(owner, object.namespace()).await?);
                    }
                }
                ours => root = Some(ours),
            }
        }
        Ok(Some(Standing::Foreign))
    }

    async fn owner(&mut self, reference: &Value, namespace: &str) -> Result<Option<Value>> {
        let uid = reference.str_at(&["uid"]);
        if let Some(known) = self.known.get(uid) {
            return Ok(known.clone());
        }
        let group = split_api_version(reference.api_version()).0;
        let found = match self.served.versions(group, reference.kind()).next() {
            Some(kind) => self.member.client.api(kind, namespace).get::<Value>(reference.str_at(&["name"])).await?,
            // The garbage collector cannot tell either, and keeps what such an owner has.
            None => Some(serde_json::json!({"metadata": {"uid": uid}})),
        };
        Ok(self.known.entry(uid.into()).or_insert(found.filter(|owner| owner.uid() == uid)).clone())
    }
}
