//! Has the server work out each object as it would be stored, by a dry run of what `kubectl apply` would send.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, bail, ensure};
use flotilla_api::names::Identity;
use flotilla_object::{ApiResource, ObjectExt, split_api_version};
use flotilla_runtime::{ApiError, Client, builtin, discovery::Discovery};
use futures::{StreamExt, stream};
use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::stored::{REQUESTS_AT_ONCE, Stored};
use crate::{
    forecast::{Action, Change, Unknown, mask, merge},
    one_line,
};

/// Where an object is tried whose own namespace is yet to be made. Every server has these, and keeps little in them.
const STAND_INS: [&str; 2] = ["default", "kube-public"];
/// The controllers write statuses, which may come between a read and its dry run.
const ATTEMPTS: usize = 5;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manner {
    pub server_side: bool,
    pub force: bool,
    pub manager: Option<String>,
}

pub struct Rehearsal {
    pub changes: Vec<Change>,
    pub unknown: Vec<Unknown>,
}

struct Item {
    object: Value,
    resource: ApiResource,
    /// Otherwise its CRD is among the files.
    is_served: bool,
}

impl Rehearsal {
    /// Fails with every refusal, as `kubectl apply` would meet them.
    pub async fn run(stored: &Stored, objects: Vec<Value>, namespace: Option<&str>, manner: &Manner) -> Result<Self> {
        let (view, served) = (stored.view.as_ref(), &stored.served);
        let client = view.map_or(&stored.client, |view| &view.user);
        let is = |kind: &'static ApiResource| move |it: &&Value| (it.group(), it.kind()) == (&kind.group, &kind.kind);
        let definitions = Vec::from_iter(objects.iter().filter(is(&builtin::CUSTOM_RESOURCE_DEFINITION)).cloned());
        let (mut items, mut places) = (Vec::new(), BTreeMap::new());
        for object in objects {
            let (id, home) = (Identity::of(&object), stored.namespace.as_str());
            let abroad = || format!("{id} is not of the namespace {home}, at which your rights end; plan without it");
            ensure!(view.is_none() || ["", home].contains(&object.namespace()), abroad());
            let item = Item::new(object, served, &definitions, namespace, client.default_namespace())?;
            ensure!(view.is_none() || item.resource.namespaced, abroad());
            // Of an object that is given twice, the last version is the one that stays.
            match *places.entry(Identity::of(&item.object)).or_insert(items.len()) {
                place if place < items.len() => items[place] = item,
                _ => items.push(item),
            }
        }
        let namespaces = items.iter().map(|item| &item.object).filter(is(&builtin::NAMESPACE)).map(Value::name);
        let namespaces = BTreeSet::from_iter(namespaces);
        let runs = items.iter().map(async |item| {
            let writer = match view {
                Some(view) if !item.may_apply(client).await? => &view.own,
                _ => client,
            };
            item.rehearse([client, writer], manner, namespaces.contains(item.object.namespace())).await
        });
        let results: Vec<_> = stream::iter(runs).buffered(REQUESTS_AT_ONCE).collect().await;

        let (mut this, mut refusals) = (Self { changes: Vec::new(), unknown: Vec::new() }, Vec::new());
        for (item, result) in items.iter().zip(results) {
            let id = Identity::of(&item.object);
            match result {
                Ok((change, doubt)) => {
                    this.unknown.extend(doubt.map(|it| Unknown { object: Some((&id).into()), message: it.into() }));
                    this.changes.push(change);
                }
                Err(error) => refusals.push(one_line(&format!("{id}: {error:#}"))),
            }
        }
        ensure!(refusals.is_empty(), "the files cannot be applied:\n  {}", refusals.join("\n  "));
        let edited = this.changes.iter().filter(|change| change.action() == Action::Change).map(|change| &change.after);
        for definition in edited.filter(is(&builtin::CUSTOM_RESOURCE_DEFINITION)) {
            let message = "objects of its kind are checked and given defaults by the schema that it has now".into();
            this.unknown.push(Unknown { object: Some((&Identity::of(definition)).into()), message });
        }
        Ok(this)
    }
}

impl Item {
    fn new(
        mut object: Value,
        served: &Discovery,
        definitions: &[Value],
        given: Option<&str>,
        usual: &str,
    ) -> Result<Self> {
        let (api_version, kind) = (object.api_version(), object.kind());
        let known = served.resolve(api_version, kind).filter(|it| it.stored).map(|it| it.resource.clone());
        let is_served = known.is_some();
        let resource = known.or_else(|| definitions.iter().find_map(|it| defined(it, api_version, kind)));
        let resource = resource.with_context(|| {
            format!(
                "the control plane has no kind {kind:?} in {api_version:?}; correct that, or add its CRD to the files"
            )
        })?;
        let (id, own) = (Identity::of(&object), object.namespace().to_owned());
        match (resource.namespaced, own.as_str(), given) {
            (false, ..) => drop(object.remove_at(&["metadata", "namespace"])),
            (true, "", _) => object.set_at(&["metadata", "namespace"], given.unwrap_or(usual)),
            (true, own, Some(given)) if own != given => bail!("{id} is not in the namespace {given:?}; leave -n out"),
            _ => {}
        }
        Ok(Self { object, resource, is_served })
    }

    async fn may_apply(&self, client: &Client) -> Result<bool, ApiError> {
        client.may("create", [&self.resource.group, &self.resource.plural], self.object.namespace(), "").await
    }

    /// The change, and why it may not be exact. A user who may only read has the dry run made by another `writer`.
    async fn rehearse(
        &self,
        [client, writer]: [&Client; 2],
        manner: &Manner,
        with_namespace: bool,
    ) -> Result<(Change, Option<&'static str>)> {
        if !self.is_served {
            return Ok(self.as_written("its CRD is new, so it is neither checked nor given defaults"));
        }
        let (api, mut attempt) = (client.api(&self.resource, self.object.namespace()), 0);
        loop {
            let before: Option<Value> = api.get(self.object.name()).await?;
            let hide = |error: ApiError| {
                let message = mask::message(error.to_string(), &self.object);
                anyhow!(before.iter().fold(message, mask::message))
            };
            attempt += 1;
            match self.dry_run(writer, manner, &self.object, before.as_ref()).await {
                Ok(after) => return Ok((Change { before, after: with_uid(after) }, None)),
                Err(error) if error.is_conflict() && attempt < ATTEMPTS => {}
                Err(error) if error.is_not_found() && with_namespace => {
                    return self.elsewhere(client, manner).await.map_err(hide);
                }
                Err(error) => return Err(hide(error)),
            }
        }
    }

    async fn elsewhere(&self, client: &Client, manner: &Manner) -> Result<(Change, Option<&'static str>), ApiError> {
        let home = self.object.namespace();
        for stand_in in STAND_INS {
            if !matches!(client.api(&self.resource, stand_in).get::<Value>(self.object.name()).await, Ok(None)) {
                continue;
            }
            match self.dry_run(client, manner, &moved(self.object.clone(), stand_in), None).await {
                Ok(after) => return Ok((Change { before: None, after: with_uid(moved(after, home)) }, None)),
                // It may be the stand-in that the user, or a quota, does not allow.
                Err(error) if error.code() == Some(403) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(self.as_written("its namespace is new, so it is neither checked nor given defaults"))
    }

    fn as_written(&self, why: &'static str) -> (Change, Option<&'static str>) {
        (Change { before: None, after: with_uid(merge::apply(&self.object, None, false)) }, Some(why))
    }

    async fn dry_run(
        &self,
        client: &Client,
        manner: &Manner,
        file: &Value,
        live: Option<&Value>,
    ) -> Result<Value, ApiError> {
        let ApiResource { group, plural, namespaced, .. } = &self.resource;
        let escape = |text: &str| utf8_percent_encode(text, ESCAPED).to_string();
        let root = if group.is_empty() { "api" } else { "apis" };
        let scope = if *namespaced { format!("/namespaces/{}", escape(file.namespace())) } else { String::new() };
        let all = format!("/{root}/{}{scope}/{plural}", self.resource.api_version());
        let one = format!("{all}/{}", escape(file.name()));

        let is_built_in = !group.contains('.') || group.ends_with(".k8s.io") && !group.starts_with("gateway.");
        let usual = if manner.server_side { "kubectl" } else { "kubectl-client-side-apply" };
        let manager = escape(manner.manager.as_deref().unwrap_or(usual));
        let query = format!("dryRun=All&fieldValidation=Strict&fieldManager={manager}");
        let (method, path, content, body) = match live {
            _ if manner.server_side => {
                (Method::PATCH, format!("{one}?{query}&force={}", manner.force), "apply-patch+yaml", file.clone())
            }
            Some(_) => (Method::PUT, format!("{one}?{query}"), "json", merge::apply(file, live, is_built_in)),
            None => (Method::POST, format!("{all}?{query}"), "json", merge::apply(file, None, is_built_in)),
        };
        let answer = client.send(method, &path, &format!("application/{content}"), serde_json::to_vec(&body)?).await?;
        Ok(serde_json::from_slice(&answer)?)
    }
}

fn defined(definition: &Value, api_version: &str, kind: &str) -> Option<ApiResource> {
    let ((group, version), spec) = (split_api_version(api_version), &definition["spec"]);
    let has_version = spec.list_at(&["versions"]).iter().any(|it| it["name"] == version);
    (has_version && spec["group"] == group && spec["names"]["kind"] == kind).then(|| {
        let [group, version, kind, plural] =
            [group, version, kind, spec.str_at(&["names", "plural"])].map(|text| text.to_owned().into());
        ApiResource { group, version, kind, plural, namespaced: spec["scope"] != "Cluster" }
    })
}

/// A policy's selectors must name its own namespace, so they move with it.
fn moved(mut object: Value, namespace: &str) -> Value {
    let (home, is_policy) =
        (object.namespace().to_owned(), matches!(object.group(), "policy.karmada.io" | "flotilla.io"));
    let selectors = object.at_mut(&["spec", "resourceSelectors"]).filter(|_| is_policy).and_then(Value::as_array_mut);
    selectors
        .into_iter()
        .flatten()
        .filter(|it| it["namespace"] == home)
        .for_each(|it| it.set_at(&["namespace"], namespace));
    object.set_at(&["metadata", "namespace"], namespace);
    object
}

/// A new object's UID breaks ties. One made from its name keeps two runs of a plan alike.
fn with_uid(mut object: Value) -> Value {
    if object.resource_version().is_empty() {
        let uid = Identity::of(&object).to_string();
        object.set_at(&["metadata", "uid"], uid);
    }
    object
}
