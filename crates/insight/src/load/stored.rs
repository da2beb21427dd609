//! Reads a control plane into a world, for `plan` and `why`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use flotilla_api::{
    keys::{label, namespace},
    names::Identity,
    resources,
};
use flotilla_object::{ApiResource, ObjectExt, nesting};
use flotilla_plan::{
    settings::{self, Settings},
    world::World,
};
use flotilla_runtime::{
    Client, Selection, builtin, clock,
    discovery::{self, Discovery},
    stamp,
};
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::View;
use crate::forecast::Consulted;

pub const REQUESTS_AT_ONCE: usize = 16;
/// With more names than this wanted of a kind and a namespace, one list is quicker.
const FEW: usize = 16;

/// So many values of a label fit in a URL.
const IDS_AT_ONCE: usize = 100;

static PRIORITY_CLASS: ApiResource =
    ApiResource::cluster_scoped("scheduling.k8s.io", "v1", "PriorityClass", "priorityclasses");

/// An object as a user would type it: the kind may be a short name, and may end in a group.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Named {
    pub kind: String,
    pub name: String,
}

pub struct Stored {
    pub client: Client,
    /// Empty for all.
    pub namespace: String,
    /// Set if it is read on behalf of a user who has fewer rights than the client.
    pub view: Option<View>,
    pub served: Discovery,
    pub world: World,
    /// What could not be read, and what follows from that.
    pub unknown: BTreeSet<String>,
    /// What has been read, or tried.
    pub(super) tried: Consulted,
}

impl Stored {
    /// All but templates and Works. With a `namespace`, that of other namespaces is left out.
    pub async fn read(client: &Client, namespace: &str) -> Result<Self> {
        Self::read_with(client, namespace, &resources::CLUSTER, None).await
    }

    /// With Clusters in this version, and with these settings in place of the published ones.
    pub async fn read_with(
        client: &Client,
        namespace: &str,
        clusters: &ApiResource,
        given: Option<Settings>,
    ) -> Result<Self> {
        let needed = [
            clusters,
            &resources::POLICY,
            &resources::CLUSTER_POLICY,
            &resources::OVERRIDE_POLICY,
            &resources::CLUSTER_OVERRIDE_POLICY,
            &resources::BINDING,
            &resources::CLUSTER_BINDING,
        ];
        let served = discovery::fetch(client).await?;
        ensure_plane(client, &served)?;
        let needed = try_join_all(needed.map(|kind| list(client, kind, namespace, Selection::all()))).await?;
        let (settings, mut unknown) = (if given.is_some() { given } else { settings(client).await }, BTreeSet::new());
        if settings.is_none() {
            let name = format!("{}/{}", namespace::SYSTEM, settings::NAME);
            unknown
                .insert(format!("the ConfigMap {name} cannot be read, so `serve` is taken to have its default flags"));
        }
        let run = |script: &str, question: &flotilla_plan::interpret::customization::Question, now| {
            // What a script prints may hold a Secret.
            flotilla_lua::ask(script, question, flotilla_lua::World { now, print: |_| {} })
        };
        let mut world = World::new(&settings.unwrap_or_default(), run, clock::now())?;
        for it in served.stored() {
            world.served.entry((it.group.to_string(), it.kind.to_string())).or_default().push(it.api_version());
            world.unscoped.extend((!it.namespaced).then(|| (it.group.to_string(), it.kind.to_string())));
        }
        let tried = Consulted::default();
        let mut this =
            Self { client: client.clone(), namespace: namespace.into(), view: None, served, world, unknown, tried };
        this.put(needed.into_iter().flatten())?;

        // Few users have any of these, and some may not read them.
        let optional = [
            &resources::QUOTA,
            &resources::TENANT,
            &resources::MULTI_CLUSTER_SERVICE,
            &resources::CUSTOMIZATION,
            &resources::INTERPRETER_WEBHOOKS,
            &PRIORITY_CLASS,
        ];
        let is_served = |kind: &&ApiResource| this.served.resolve(&kind.api_version(), &kind.kind).is_some();
        let lists = optional.into_iter().filter(is_served).map(|kind| list(client, kind, namespace, Selection::all()));
        for found in futures::future::join_all(lists).await {
            match found {
                Ok(objects) => this.put(objects)?,
                Err(error) => _ = this.unknown.insert(format!("{error:#}; they are taken to be absent")),
            }
        }
        if this.world.tenants.values().any(|tenant| tenant.spec.namespace_selector.is_some()) {
            this.read_templates(&[Identity::new("v1", "Namespace", "", namespace)].into()).await?;
        }
        Ok(this)
    }

    pub fn put(&mut self, objects: impl IntoIterator<Item = Value>) -> Result<()> {
        objects.into_iter().try_for_each(|object| {
            let id = Identity::of(&object);
            self.world.put(object).with_context(|| format!("cannot read {id}"))
        })
    }

    /// Those of the namespace's bindings and quotas, or all.
    pub async fn read_works(&mut self) -> Result<()> {
        let ids = Vec::from_iter(self.world.bindings.values().filter_map(|it| it.metadata.label(label::BINDING_ID)));
        let bound = ids.chunks(IDS_AT_ONCE).map(|ids| format!("{} in ({})", label::BINDING_ID, ids.join(",")));
        let selectors = match self.namespace.as_str() {
            "" => vec![String::new()],
            namespace => bound.chain([format!("{}={namespace}", label::QUOTA_NAMESPACE)]).collect(),
        };
        for selector in selectors {
            self.put(list(&self.client, &resources::WORK, "", Selection::labels(selector)).await?)?;
        }
        Ok(())
    }

    /// A forecast tells what it looked for, and what is read for it may lead it further.
    pub async fn foresee<T>(&mut self, trial: impl Fn(&World) -> serde_json::Result<(T, Consulted)>) -> Result<T> {
        loop {
            let (result, consulted) = trial(&self.world).context("cannot read an object")?;
            if !self.read_templates(&consulted.templates).await? && !self.read_members(&consulted).await {
                return Ok(result);
            }
        }
    }

    /// Reads, in every version, the templates that the patterns cover. Whether any had not been tried before.
    pub async fn read_templates(&mut self, patterns: &BTreeSet<Identity>) -> Result<bool> {
        let within = |id: &Identity, namespace: &str| Identity {
            namespace: namespace.into(),
            name: String::new(),
            ..id.clone()
        };
        let mut groups = BTreeMap::<Identity, Vec<Identity>>::new();
        for id in patterns {
            if ![id, &within(id, &id.namespace), &within(id, "")].iter().any(|it| self.tried.templates.contains(it)) {
                groups.entry(within(id, &id.namespace)).or_default().push(id.clone());
            }
        }
        let is_many = |ids: &[Identity]| ids.len() > FEW || ids.iter().any(|id| id.name.is_empty());
        let wanted = groups.into_iter().flat_map(|(whole, ids)| if is_many(&ids) { vec![whole] } else { ids });
        let wanted: Vec<Identity> = wanted.collect();
        let (client, served) = (&self.client, &self.served);
        let reads = wanted
            .iter()
            .flat_map(|id| served.versions(&id.group, &id.kind).map(move |kind| templates(client, kind, id)));
        let found: Vec<Vec<Value>> = stream::iter(reads).buffer_unordered(REQUESTS_AT_ONCE).try_collect().await?;
        // The control plane's own kinds are there already, and nothing else of them is a template.
        self.put(found.into_iter().flatten().filter(|object| !object.group().ends_with(".karmada.io")))?;
        self.tried.templates.extend(wanted.iter().cloned());
        self.read_definitions(&wanted).await?;
        Ok(!wanted.is_empty())
    }

    /// Reads the CRDs of the custom kinds among some objects, for their scale subresources.
    pub async fn read_definitions(&mut self, objects: &[Identity]) -> Result<()> {
        let definition = &builtin::CUSTOM_RESOURCE_DEFINITION;
        let kinds = BTreeSet::from_iter(objects.iter().map(|id| (&id.group, &id.kind)));
        for (group, kind) in kinds.iter().filter(|(group, _)| group.contains('.') && !group.ends_with(".karmada.io")) {
            let Some(resource) = self.served.versions(group, kind).next() else { continue };
            let name = format!("{}.{group}", resource.plural);
            if self.tried.templates.insert(Identity::new(&definition.api_version(), &definition.kind, "", &name)) {
                match self.client.api(definition, "").get::<Value>(&name).await {
                    Ok(found) => self.put(found)?,
                    Err(error) => {
                        self.unknown.insert(format!("{error}; {kind} is taken to have no scale subresource"));
                    }
                }
            }
        }
        Ok(())
    }
}

/// `namespace` counts only if the kind has one.
pub fn identify(served: &Discovery, Named { kind, name }: &Named, namespace: &str) -> Result<(ApiResource, Identity)> {
    let unknown = || format!("the control plane has no kind {kind:?}; see `kubectl api-resources`");
    let resource = served.named(kind).with_context(unknown)?;
    let namespace = if resource.namespaced { namespace } else { "" };
    Ok((resource.clone(), Identity::new(&resource.api_version(), &resource.kind, namespace, name)))
}

pub fn ensure_plane(client: &Client, served: &Discovery) -> Result<()> {
    let binding = served.resolve(&resources::BINDING.api_version(), &resources::BINDING.kind);
    let server = client.server();
    binding
        .map(drop)
        .with_context(|| format!("{server} is not a control plane; name one with --kubeconfig or --karmada-context"))
}

/// `None` if they are not published, or the user may not read them.
pub async fn settings(client: &Client) -> Option<Settings> {
    Settings::read(&client.api(&builtin::CONFIG_MAP, namespace::SYSTEM).get(settings::NAME).await.ok()??)
}

pub async fn list(client: &Client, kind: &ApiResource, namespace: &str, which: Selection) -> Result<Vec<Value>> {
    client.api(kind, namespace).list(&which).await.with_context(|| format!("cannot list {}", kind.plural))
}

/// The templates that a pattern covers, read as the controllers read them.
pub async fn templates(client: &Client, kind: &ApiResource, pattern: &Identity) -> Result<Vec<Value>> {
    let (api, name) = (client.api(kind, &pattern.namespace), pattern.name.as_str());
    let read = |json: &str| serde_json::from_str(&nesting::clipped(json)).map(|object| stamp(kind, object));
    let found = match name {
        "" => api.list_by(&Selection::all(), read).await,
        // No object has such a name, though a selector or a reference may.
        "." | ".." => Ok(Vec::new()),
        _ if name.contains('/') || kind.namespaced && pattern.namespace.is_empty() => {
            api.list_by(&Selection::named(name), read).await
        }
        _ => {
            let found = api.get::<Box<RawValue>>(name).await;
            found.and_then(|found| found.iter().map(|json| Ok(read(json.get())?)).collect())
        }
    };
    found.with_context(|| format!("cannot read {}", kind.plural))
}
