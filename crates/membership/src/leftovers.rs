//! Removing what a join made, and accounting for all that stays.

use std::fmt;

use anyhow::{Context, Result};
use flotilla_api::names::Identity;
use flotilla_object::ObjectExt;
use flotilla_runtime::{Client, Deletion, Selection, discovery};
use serde_json::{Value, json};

use super::Mark;
use super::objects::{Object, TOKEN_OWNER};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Member,
    Plane,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Member { "member" } else { "control plane" })
    }
}

/// An object that an unjoin leaves.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Left {
    pub place: Place,
    pub why: String,
    pub object: Identity,
}

/// Takes one join's objects off one server.
pub struct Sweep<'a> {
    client: &'a Client,
    place: Place,
    mark: &'a Mark,
    dry_run: bool,
    pub removed: Vec<Identity>,
    pub left: Vec<Left>,
    /// Whether any object bore the mark, removed or not.
    pub met_mark: bool,
    expected: Vec<Identity>,
}

impl<'a> Sweep<'a> {
    pub(super) fn new(client: &'a Client, place: Place, mark: &'a Mark, dry_run: bool) -> Self {
        Self {
            client,
            place,
            mark,
            dry_run,
            removed: Vec::new(),
            left: Vec::new(),
            met_mark: false,
            expected: Vec::new(),
        }
    }

    /// These were there a moment ago, and count as removed if they are gone.
    pub fn expecting(self, expected: Vec<Identity>) -> Self {
        Self { expected, ..self }
    }

    /// As [`Self::remove`], but with no word of an object that is only another's.
    pub async fn remove_if_marked(&mut self, object: &Object) -> Result<()> {
        match object.api(self.client).get::<Value>(object.body.name()).await? {
            Some(live) if !self.mark.is_on(&live) => Ok(()),
            _ => self.remove(object).await,
        }
    }

    /// Deletes the object if this join made it, and no other join needs it.
    pub async fn remove(&mut self, object: &Object) -> Result<()> {
        let (api, identity) = (object.api(self.client), object.identity());
        let api = if self.dry_run { api.dry_run() } else { api };
        let Some(live) = api.get::<Value>(&identity.name).await?.filter(|live| !live.is_terminating()) else {
            self.removed.extend(self.expected.contains(&identity).then_some(identity));
            return Ok(());
        };
        self.met_mark |= self.mark.is_on(&live);
        let is_cluster = |owner: &Value| owner.kind() == "Cluster" && owner["name"] == self.mark.cluster;
        let why = match self.mark.other_on(&live) {
            // Whoever made it, the garbage collector is about to take it.
            _ if self.place == Place::Plane
                && live.list_at(&["metadata", "ownerReferences"]).iter().any(is_cluster) =>
            {
                None
            }
            Some(other) => {
                Some(format!("also used by a join as {other}, to another control plane or under another name"))
            }
            None if !self.mark.is_on(&live) => Some("not created by `flotilla join` or `register`".into()),
            None if identity.kind == "Namespace" => self.occupant(&identity.name).await,
            None => None,
        };
        let Some(why) = why else {
            api.delete(&identity.name, Deletion::of(live.uid()))
                .await
                .with_context(|| format!("cannot delete {identity}"))?;
            self.removed.push(identity);
            return Ok(());
        };
        if self.mark.is_on(&live) && self.mark.other_on(&live).is_some() {
            api.merge_patch::<Value>(&identity.name, &json!({"metadata": {"annotations": {&self.mark.key: null}}}))
                .await?;
        }
        self.left.push(Left { place: self.place, why, object: identity });
        Ok(())
    }

    /// Why the namespace cannot be taken for empty. What cannot be listed may hold anything.
    async fn occupant(&self, namespace: &str) -> Option<String> {
        let search = async {
            let served = discovery::fetch(self.client).await?;
            if let Some(failed) = served.failed().next() {
                return Ok(Some(format!("it may hold objects of {failed}, which does not answer")));
            }
            for resource in served.stored().filter(|resource| resource.namespaced && resource.kind != "Event") {
                let objects: Vec<Value> =
                    self.client.api(resource, namespace).list(&Selection::all().metadata_only()).await?;
                if let Some(object) = objects.iter().find(|object| !self.is_furniture(object)) {
                    return Ok(Some(format!("it holds other objects, such as {}", Identity::of(object))));
                }
            }
            anyhow::Ok(None)
        };
        search.await.unwrap_or_else(|error| Some(format!("its contents cannot be listed: {error:#}")))
    }

    /// Whether Kubernetes puts the object into every namespace, or it goes with what has been removed.
    fn is_furniture(&self, object: &Value) -> bool {
        let goes = |kind: &str, name: &str| {
            matches!((kind, name), ("ServiceAccount", "default") | ("ConfigMap", "kube-root-ca.crt"))
                || self.removed.iter().any(|gone| gone.kind == kind && gone.name == name)
        };
        let owner = object.annotation(TOKEN_OWNER).filter(|_| object.kind() == "Secret");
        object.group().is_empty()
            && (goes(object.kind(), object.name()) || owner.is_some_and(|name| goes("ServiceAccount", name)))
    }
}
