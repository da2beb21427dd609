//! How two releases of a rollout differ.

use flotilla_api::names::Identity;
use flotilla_object::ObjectExt;
use flotilla_plan::{claim::content, render, rollout::Revision};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::forecast::{Action, Subject, mask, shown};

const WIDE: &str = "ClusterOverridePolicy";

/// What becomes of one object. Secrets are masked.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub object: Subject,
    pub action: Action,
    /// The template, with the overrides that bear on it under `overrides`. `None` also if it cannot be read.
    pub before: Option<Value>,
    pub after: Option<Value>,
}

impl Difference {
    /// Each side is `None` if that release lacks the object, and `Some(None)` if its revision cannot be read.
    pub fn of(object: &Identity, before: Option<Option<Revision>>, after: Option<Option<Revision>>) -> Self {
        let action = match (&before, &after) {
            (None, _) => Action::Create,
            (_, None) => Action::Delete,
            _ => Action::Change,
        };
        let is_known = [&before, &after].into_iter().flatten().all(Option::is_some);
        let [mut before, mut after] =
            [before, after].map(|it| it.flatten().filter(|_| is_known).map(|it| content(&it)));
        mask::pair(before.as_mut(), after.as_mut());
        Self { object: object.into(), action, before, after }
    }

    /// Leaves what a user of the object's namespace may see. A cluster-wide override also speaks of other namespaces.
    pub fn confine(&mut self, is_readable: bool) {
        for side in [&mut self.before, &mut self.after] {
            side.take_if(|_| !is_readable);
            let overrides = side.as_mut().and_then(|it| it.at_mut(&["overrides"])?.as_object_mut());
            let wide = overrides.into_iter().flatten().filter(|(title, _)| title.starts_with(WIDE));
            wide.for_each(|(_, spec)| *spec = json!("***"));
        }
    }
}

fn content(revision: &Revision) -> Value {
    let template = revision.found.first().map_or(&revision.template, |found| &found.manifest);
    let mut content = shown(&render::as_sent(template));
    // Scaling is in no release.
    if revision.replicas.is_some() {
        content.remove_at(&["spec", "replicas"]);
    }
    for policy in revision.overrides.iter().filter(|_| revision.found.is_empty()) {
        let scope = if policy.metadata.namespace.is_empty() { WIDE } else { "OverridePolicy" };
        let mut spec = json!(policy.spec);
        if content::is_secret(template) {
            spec = json!("***");
        } else if !policy.pinned.is_empty() {
            spec["variables"] = json!(policy.pinned);
        }
        content.set_at(&["overrides", &format!("{scope} {}", policy.metadata.name)], spec);
    }
    content
}
