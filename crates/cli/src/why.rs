//! `flotilla why`: reads all that is stored about one object, and prints its story.

use anyhow::{Context, Result, bail};
use flotilla_api::{binding::Binding, names::Identity, resources};
use flotilla_object::ObjectExt;
use flotilla_plan::{
    claim::bind,
    explain::{Explanation, explain, explain_cluster},
};
use flotilla_runtime::{Client, Selection, builtin};
use serde_json::Value;

use crate::{
    output::Format,
    plan::stored::{Stored, list, templates},
    plane::PlaneFlags,
    status::style::one_line,
    terminal::say,
};

/// Say where an object went and why, or what is holding it up
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  flotilla why deployment/web -n shop
  flotilla why clusterrole/reader -o json")]
pub struct Args {
    /// The object on the control plane; KIND may be a short name, and may end in .GROUP
    #[arg(value_name = "KIND/NAME")]
    object: String,
    /// Its name, if that is not given after a slash
    name: Option<String>,
    /// Its namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The form of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    plane: PlaneFlags,
}

pub async fn run(args: Args) -> Result<()> {
    let (kind, name) = match (args.object.split_once('/'), &args.name) {
        (Some(parts), None) => parts,
        (None, Some(name)) => (args.object.as_str(), name.as_str()),
        (None, None) => bail!("{:?} is not KIND/NAME; write it as in deployment/web", args.object),
        (Some(_), Some(_)) => bail!("give one object, as in deployment/web"),
    };
    let client = Client::new(&args.plane.config().await?)?;
    let namespace = args.namespace.as_deref().filter(|it| !it.is_empty()).unwrap_or(client.default_namespace());
    let mut stored = Stored::read(&client, namespace).await?;
    let resource = stored.served.named(kind).cloned();
    let resource =
        resource.with_context(|| format!("the control plane has no kind {kind:?}; see `kubectl api-resources`"))?;
    let id =
        Identity::new(&resource.api_version(), &resource.kind, if resource.namespaced { namespace } else { "" }, name);

    if (&resource.group, &resource.kind) == (&resources::CLUSTER.group, &resources::CLUSTER.kind) {
        let cluster = stored.world.clusters.get(name).with_context(|| format!("there is no cluster {name}"))?;
        return print(&explain_cluster(cluster), args.output);
    }

    // It travels in the version that its policy names.
    let binding = stored.world.bindings.get(&id).cloned();
    let bound = binding.as_ref().and_then(|it| stored.served.resolve(&it.spec.resource.api_version, &id.kind));
    let template = templates(&client, bound.map_or(&resource, |bound| &bound.resource), &id).await?;
    let template = template
        .into_iter()
        .find(|it| it.name() == name)
        .with_context(|| format!("the control plane has no {id}; check the name and the namespace"))?;
    let works = list(&client, &resources::WORK, "", works_of(&id, binding.as_deref()));
    let (works, warning) = tokio::try_join!(works, latest_warning(&client, &template))?;
    stored.put(works)?;
    stored.read_definitions(&[id]).await?;
    if binding.is_none() {
        // A policy in the wrong namespace is a near miss, for a user who may see it.
        stored.put(list(&client, &resources::POLICY, "", Selection::all()).await.unwrap_or_default())?;
    }

    let mut story = explain(&stored.world, &template, warning.as_deref());
    if stored.read_room(&story.estimated).await | stored.read_symptoms(&story.ailing, &template).await {
        story = explain(&stored.world, &template, warning.as_deref());
    }
    stored.unknown.iter().for_each(|it| eprintln!("warning: {}", one_line(it)));
    print(&story, args.output)
}

fn print(story: &Explanation, format: Format) -> Result<()> {
    say(match format {
        Format::Json => serde_json::to_string_pretty(story)?,
        Format::Text => story.to_string(),
    });
    Ok(())
}

fn works_of(id: &Identity, binding: Option<&Binding>) -> Selection {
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
