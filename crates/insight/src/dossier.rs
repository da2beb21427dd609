//! What each cluster is given of one object, beside its story. Secrets are masked.

use std::collections::BTreeSet;

use flotilla_api::{
    keys::annotation,
    names::{self, Identity},
    work::Work,
};
use flotilla_object::ObjectExt;
use flotilla_plan::{render, world::World};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    explain::Explanation,
    forecast::{Subject, mask, shown},
};

#[derive(Debug, Serialize, Deserialize)]
pub struct Dossier {
    pub story: Explanation,
    /// Those that it names.
    pub dependencies: BTreeSet<Subject>,
    pub copies: Vec<Rendering>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Rendering {
    pub cluster: String,
    pub overrides: Vec<String>,
    /// The template, masked so as to show how the manifest differs from it.
    pub template: Value,
    pub manifest: Value,
}

/// The world needs the template's own Works.
pub fn dossier(world: &World, template: &Value, story: Explanation) -> Dossier {
    let id = Identity::of(template);
    let rendering = |work: &Work| {
        let (mut template, mut manifest) =
            (shown(&render::as_sent(template)), shown(work.spec.workload.manifests.first()?));
        mask::pair(Some(&mut template), Some(&mut manifest));
        let cluster = names::cluster_of(&work.metadata.namespace)?.into();
        Some(Rendering { cluster, overrides: overrides_of(work), template, manifest })
    };
    let mut copies = Vec::from_iter(world.works(&id).iter().filter_map(rendering));
    copies.sort_by(|a, b| a.cluster.cmp(&b.cluster));
    let named = world.needs_of(&id).iter().flat_map(|need| &need.dependencies).filter(|it| !it.name.is_empty());
    Dossier { story, dependencies: named.map(|it| Subject::from(&it.pattern())).collect(), copies }
}

/// The policies that have changed its manifest, in their order. Their values may be a Secret's, and are left out.
pub(crate) fn overrides_of(work: &Work) -> Vec<String> {
    let scopes = [(annotation::APPLIED_CLUSTER_OVERRIDES, "Cluster"), (annotation::APPLIED_OVERRIDES, "")];
    let mut names = Vec::new();
    for (key, scope) in scopes {
        let listed: Vec<Value> =
            work.metadata.annotation(key).and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
        names.extend(listed.iter().map(|entry| format!("{scope}OverridePolicy {}", entry.str_at(&["policyName"]))));
    }
    names.dedup();
    names
}
