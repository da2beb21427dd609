//! One state of a template, with the overrides that bear on it.
//!
//! How many and where are no part of it: its id leaves out the replicas and the marks of the propagation policy, and a copy
//! that is rendered from it gets today's.

use flotilla_api::{
    cluster::Cluster,
    keys::{annotation, label},
    names,
    overrides::OverridePolicy,
    work::Work,
};
use flotilla_object::{ObjectExt, digest, is_default};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    apply::retain,
    claim::{Claim, content, inert},
    interpret::{self, Interpreter},
    render::{self, overrides},
};

/// The labels that leave the replicas to members' autoscalers.
const SCALING: [&str; 2] = [label::RETAIN_REPLICAS, label::MARKED_FOR_HPA];
/// What is noted on a template, and sent nowhere.
const NOTES: [&str; 4] = [annotation::AWAITING_CHANGE, annotation::MEMBER_REPLICAS, annotation::SALT, annotation::SYNC];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub template: Value,
    #[serde(default, skip_serializing_if = "is_default")]
    pub overrides: Vec<OverridePolicy>,
    /// The template's, if it can be scaled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replicas: Option<i32>,
    /// Only for an object whose copies were found to differ from its template. They then stand in its place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub found: Vec<Found>,
    digest: String,
}

/// The manifest that some clusters were found to have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Found {
    pub clusters: Vec<String>,
    pub manifest: Value,
    is_overridden: bool,
    /// `None` also if an override has set them.
    replicas: Option<i32>,
}

/// What one cluster's copy is rendered from.
pub struct Source<'a> {
    pub template: Value,
    pub overrides: Vec<&'a OverridePolicy>,
}

impl Revision {
    /// `served` are the versions of its kind, `policies` all overrides that might apply, and `clusters` those that it may go to.
    pub fn of(
        interpreter: &dyn Interpreter,
        template: &Value,
        served: &[String],
        policies: &[&OverridePolicy],
        clusters: &[&Cluster],
    ) -> interpret::Result<Self> {
        let mut template = inert::as_written(template).into_owned();
        template.remove_at(&["status"]);
        template.remove_at(&["metadata", "resourceVersion"]);
        NOTES.into_iter().for_each(|key| template.remove_annotation(key));
        let overrides = overrides::bearing_on(&template, served, policies, clusters);
        let mut essence = render::as_sent(&template);
        copy_marks(&Value::Null, &mut essence);
        let replicas = unscale(interpreter, &mut essence)?;
        let digest = digest(&(template.uid(), essence, &overrides));
        Ok(Self { template, overrides, replicas, found: Vec::new(), digest })
    }

    /// The revision that leaves these Works as they are.
    pub fn as_found(&self, interpreter: &dyn Interpreter, works: &[&Work]) -> interpret::Result<Self> {
        let mut groups: Vec<(Value, Found)> = Vec::new();
        let mut works = works.to_vec();
        works.sort_by_key(|work| &work.metadata.namespace);
        for Work { metadata, spec, .. } in works {
            let Some((manifest, cluster)) = spec.workload.manifests.first().zip(names::cluster_of(&metadata.namespace))
            else {
                continue;
            };
            let records = [annotation::APPLIED_OVERRIDES, annotation::APPLIED_CLUSTER_OVERRIDES];
            let applied = Vec::from_iter(records.into_iter().filter_map(|key| metadata.annotation(key)));
            let mut manifest = manifest.clone();
            retain::release(&mut manifest);
            manifest.set_at(&["metadata", "uid"], self.template.uid());
            let mut essence = manifest.clone();
            let is_fixed = applied.iter().any(|rules| rules.contains("\"/spec/replicas\""));
            let replicas = if is_fixed { None } else { unscale(interpreter, &mut essence)? };
            let is_overridden = !applied.is_empty();
            match groups.iter_mut().find(|(known, it)| *known == essence && it.is_overridden == is_overridden) {
                Some((_, found)) => found.clusters.push(cluster.into()),
                None => {
                    groups.push((essence, Found { clusters: vec![cluster.into()], manifest, is_overridden, replicas }))
                }
            }
        }
        let digest = digest(&(Vec::from_iter(groups.iter().map(|it| (&it.0, &it.1.clusters))), &self.overrides));
        Ok(Self { found: groups.into_iter().map(|(_, found)| found).collect(), digest, ..self.clone() })
    }

    /// The same for the same content. `None` for a Secret while there is no salt.
    pub fn id(&self, salt: Option<&str>) -> Option<String> {
        match content::is_secret(&self.template) {
            true => salt.map(|salt| digest(&(salt, &self.digest))),
            false => Some(self.digest.clone()),
        }
    }

    /// With the replicas and the marks of `today`. `None` if nothing that was found will do for the cluster.
    pub fn source(
        &self,
        interpreter: &dyn Interpreter,
        cluster: &str,
        today: &Self,
    ) -> interpret::Result<Option<Source<'_>>> {
        let own = self.found.iter().find(|found| found.clusters.iter().any(|name| name == cluster));
        let (template, replicas) = match own.or_else(|| self.found.iter().find(|found| !found.is_overridden)) {
            Some(found) => (&found.manifest, found.replicas),
            None if self.found.is_empty() => (&self.template, self.replicas),
            None => return Ok(None),
        };
        let mut template = template.clone();
        copy_marks(&today.template, &mut template);
        if let Some((_, count)) = replicas.zip(today.replicas).filter(|(then, now)| then != now) {
            interpreter.revise_replicas(&mut template, count)?;
        }
        Ok(Some(Source { template, overrides: self.overrides.iter().filter(|_| own.is_none()).collect() }))
    }
}

/// A rendered manifest without its marks and its replicas.
pub fn gist(interpreter: &dyn Interpreter, manifest: &Value) -> interpret::Result<Value> {
    let mut gist = manifest.clone();
    retain::release(&mut gist);
    copy_marks(&Value::Null, &mut gist);
    unscale(interpreter, &mut gist).map(|_| gist)
}

/// Sets an object's replicas to 1, and gives what they were.
fn unscale(interpreter: &dyn Interpreter, object: &mut Value) -> interpret::Result<Option<i32>> {
    let replicas = interpreter.scale_of(object)?;
    replicas.map(|_| interpreter.revise_replicas(object, 1)).transpose()?;
    Ok(replicas)
}

fn copy_marks(from: &Value, to: &mut Value) {
    Claim::copy_marks(from, to);
    for key in SCALING {
        match from.label(key) {
            Some(value) => to.set_label(key, value),
            None => to.remove_label(key),
        }
    }
}
