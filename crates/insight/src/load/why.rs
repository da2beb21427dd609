//! Reads all that is stored about one object, and what its members say of it.

use anyhow::{Context, Result};
use flotilla_api::{binding::Binding, names::Identity, resources};
use flotilla_object::ObjectExt;
use flotilla_plan::{
    claim::{bind, content},
    rollout::record,
};
use flotilla_runtime::{Client, Selection, builtin};
use serde_json::Value;

use super::stored::{Named, Stored, identify, list, templates};
use crate::{
    dossier::{Dossier, dossier},
    explain::{Clues, Explanation, explain, explain_cluster},
};

impl Stored {
    pub async fn why(&mut self, object: &Named) -> Result<Explanation> {
        Ok(self.tell(object).await?.1)
    }

    pub async fn dossier(&mut self, object: &Named) -> Result<Dossier> {
        let (template, story) = self.tell(object).await?;
        Ok(dossier(&self.world, &template, story))
    }

    /// The template, which is null for a Cluster, and its story.
    async fn tell(&mut self, object: &Named) -> Result<(Value, Explanation)> {
        let (client, name) = (&self.client.clone(), object.name.as_str());
        let (resource, id) = identify(&self.served, object, &self.namespace)?;

        if (&resource.group, &resource.kind) == (&resources::CLUSTER.group, &resources::CLUSTER.kind) {
            let cluster = self.world.clusters.get(name).with_context(|| format!("there is no cluster {name}"))?;
            return Ok((Value::Null, explain_cluster(cluster)));
        }

        // It travels in the version that its policy names.
        let binding = self.world.bindings.get(&id).cloned();
        let bound = binding.as_ref().and_then(|it| self.served.resolve(&it.spec.resource.api_version, &id.kind));
        let template = templates(client, bound.map_or(&resource, |bound| &bound.resource), &id).await?;
        let template = template
            .into_iter()
            .find(|it| it.name() == name)
            .with_context(|| format!("the control plane has no {id}; check the name and the namespace"))?;
        let works = list(client, &resources::WORK, "", works_of(&id, binding.as_deref()));
        let (works, warning) = tokio::try_join!(works, latest_warning(client, &template))?;
        self.put(works)?;
        self.read_rollouts(&record::selector_for(&id), content::is_secret_kind(&id)).await?;
        self.read_definitions(&[id]).await?;
        if binding.is_none() && self.view.is_none() {
            // A policy in the wrong namespace is a near miss, for a user who may see it.
            self.put(list(client, &resources::POLICY, "", Selection::all()).await.unwrap_or_default())?;
        }

        let mut clues = Clues { warning, ..Clues::default() };
        let mut story = explain(&self.world, &template, &clues);
        clues.symptoms = self.read_symptoms(&story.ailing, &template).await;
        if self.read_room(&story.estimated).await || !clues.symptoms.is_empty() {
            story = explain(&self.world, &template, &clues);
        }
        Ok((template, Explanation { unknown: self.unknown.clone(), ..story }))
    }
}

pub(super) fn works_of(id: &Identity, binding: Option<&Binding>) -> Selection {
    let by_id = |binding: &Binding| {
        let key = bind::id_label(binding);
        Some(Selection::labels(format!("{key}={}", binding.metadata.label(key)?)))
    };
    // A Namespace also has Works that no binding made.
    let binding = binding.filter(|_| !flotilla_plan::claim::skip::is_namespace(id));
    binding.and_then(by_id).unwrap_or_else(|| Selection::named(&flotilla_api::names::work(id)))
}

async fn latest_warning(client: &Client, template: &Value) -> Result<Option<String>> {
    let namespace = if template.namespace().is_empty() { "default" } else { template.namespace() };
    let own = Selection::fields(format!("involvedObject.uid={},type=Warning", template.uid()));
    let events: Vec<Value> = list(client, &builtin::EVENT, namespace, own).await?;
    Ok(events
        .iter()
        .max_by_key(|event| event.str_at(&["lastTimestamp"]))
        .map(|event| event.str_at(&["message"]).into()))
}
