//! Applying one object on the server, so that this and `kubectl apply` can both be used on it.

use anyhow::Result;
use bytes::Bytes;
use flotilla_insight::forecast::merge::{self, LAST_APPLIED};
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_runtime::{Client, wait};
use http::Method;
use serde_json::{Value, json};

use crate::verbs::scope::{collection, escape, object_path};

/// The API server keeps the last-applied annotation current for this manager alone.
pub const KUBECTL: &str = "kubectl";

const CLIENT_SIDE: &str = "kubectl-client-side-apply";

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum DryRun {
    #[value(alias = "false")]
    None,
    #[value(alias = "true")]
    Client,
    Server,
}

impl DryRun {
    pub fn suffix(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Client => " (dry run)",
            Self::Server => " (server dry run)",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub plane: &'a Client,
    pub manager: &'a str,
    pub force: bool,
    /// Whether to leave the annotation by which a later `kubectl apply` knows what to remove.
    pub records: bool,
    pub dry_run: DryRun,
}

impl Writer<'_> {
    /// The object as it is stored, and a word for what became of it.
    pub async fn apply(&self, resource: &ApiResource, object: &Value) -> Result<(Value, &'static str)> {
        let api = self.plane.api(resource, object.namespace());
        let before: Option<Value> = api.get(object.name()).await?;
        if self.dry_run == DryRun::Client {
            return Ok((object.clone(), if before.is_some() { "configured" } else { "created" }));
        }
        let mut body = object.clone();
        // An exported object has these, and they would tie it to the server and the moment that it came from.
        for field in ["managedFields", "resourceVersion", "uid", "creationTimestamp", "generation"] {
            body.remove_at(&["metadata", field]);
        }
        body.remove_annotation(LAST_APPLIED);
        if self.records && self.manager == KUBECTL {
            // The server fills it in.
            body.set_annotation(LAST_APPLIED, "{}");
        }
        if self.dry_run == DryRun::None
            && let Some(before) = &before
            && let Some(owners) = inherited(before, self.manager)
        {
            let patch = json!({"metadata": {"uid": before.uid(), "managedFields": owners}});
            api.managed_by(crate::verbs::FIELD_MANAGER).merge_patch::<Value>(object.name(), &patch).await?;
        }
        let path = object_path(resource, object.namespace(), object.name())?;
        let forcing = format!("{path}?{}&force={}", self.options(self.manager), self.force);
        let answer =
            self.plane.send(Method::PATCH, &forcing, "application/apply-patch+yaml", serde_json::to_vec(&body)?);
        let answer = match answer.await {
            // Kubernetes takes a container that names a variable or a port twice, but cannot track who owns which.
            Err(error) if self.records && error.to_string().contains("duplicate entries for key") => {
                self.merge(resource, object).await?
            }
            answer => answer?,
        };
        let after: Value = serde_json::from_slice(&answer)?;
        let outcome = match before {
            None => "created",
            Some(before) if content(&before) == content(&after) => "unchanged",
            Some(_) => "configured",
        };
        Ok((after, outcome))
    }

    /// As a client-side `kubectl apply`.
    async fn merge(&self, resource: &ApiResource, object: &Value) -> Result<Bytes> {
        let (namespace, name) = (object.namespace(), object.name());
        wait::unopposed(name, || async {
            let live: Option<Value> = self.plane.api(resource, namespace).get(name).await?;
            let (method, path) = match live {
                Some(_) => (Method::PUT, object_path(resource, namespace, name)?),
                None => (Method::POST, collection(resource, namespace)),
            };
            let path = format!("{path}?{}", self.options(CLIENT_SIDE));
            let merged = serde_json::to_vec(&merge::apply(object, live.as_ref(), true))?;
            Ok(self.plane.send(method, &path, "application/json", merged).await?)
        })
        .await
    }

    fn options(&self, manager: &str) -> String {
        let dry_run = if self.dry_run == DryRun::Server { "&dryRun=All" } else { "" };
        format!("fieldManager={}&fieldValidation=Strict{dry_run}", escape(manager))
    }
}

/// Without what changes by itself between two reads.
fn content(object: &Value) -> Value {
    let mut object = object.clone();
    for path in [&["status"][..], &["metadata", "managedFields"], &["metadata", "resourceVersion"]] {
        object.remove_at(path);
    }
    object
}

/// The object's managers, with the fields of a client-side `kubectl apply` given to ours; `None` if it has none.
///
/// Otherwise a field that has been taken out of the file would stay, for that other manager's sake.
fn inherited(object: &Value, manager: &str) -> Option<Vec<Value>> {
    let mut owners = object.list_at(&["metadata", "managedFields"]).to_vec();
    let is = |it: &Value, name: &str, how: &str| {
        it["manager"] == name && it["operation"] == how && it["subresource"].is_null()
    };
    let mut earlier = owners.remove(owners.iter().position(|it| is(it, CLIENT_SIDE, "Update"))?);
    match owners.iter_mut().find(|it| is(it, manager, "Apply")) {
        Some(ours) if ours["apiVersion"] != earlier["apiVersion"] => return None,
        Some(ours) => unite(&mut ours["fieldsV1"], &earlier["fieldsV1"]),
        None => {
            earlier.set_at(&["manager"], manager);
            earlier.set_at(&["operation"], "Apply");
            owners.push(earlier);
        }
    }
    Some(owners)
}

fn unite(fields: &mut Value, more: &Value) {
    for (key, inner) in more.as_object().into_iter().flatten() {
        match fields.at_mut(&[key]) {
            Some(own) => unite(own, inner),
            None => fields.set_at(&[key], inner.clone()),
        }
    }
}
