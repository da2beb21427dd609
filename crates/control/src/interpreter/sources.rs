//! The caches of customizations, webhook configurations and CRDs, and what a change to each reinterprets.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use flotilla_api::{
    config::{ResourceInterpreterCustomization, ResourceInterpreterWebhookConfiguration},
    resources,
};
use flotilla_object::{ObjectExt, digest, split_api_version};
use flotilla_plan::{
    interpret::customization::{self, Operation, scale::Scale, webhook},
    typed,
};
use flotilla_runtime::{Change, Client, Selection, Store, Stored, Task, builtin, watch};
use serde_json::Value;

use super::hook::Hook;

/// A group and a kind.
type Named = (String, String);

/// Whether a change bears on a group and a kind.
pub type Affected<'a> = &'a dyn Fn(&str, &str) -> bool;

/// Who answers one operation for one kind.
pub enum Source {
    /// Customizations' names, and their scripts.
    Scripts(Vec<(String, String)>),
    Webhook(Arc<Hook>),
}

impl Source {
    pub fn digest(&self) -> String {
        match self {
            Self::Scripts(scripts) => digest(scripts),
            Self::Webhook(hook) => hook.digest.clone(),
        }
    }

    pub fn hook(&self) -> Option<&Hook> {
        if let Self::Webhook(hook) = self { Some(hook) } else { None }
    }
}

struct CachedCustomization(ResourceInterpreterCustomization);

impl Stored for CachedCustomization {
    type Index = Named;

    fn decode(object: Value) -> Result<Self> {
        Ok(Self(typed(&object)?))
    }

    fn indexes(&self) -> Vec<Named> {
        let target = &self.0.spec.target;
        vec![(split_api_version(&target.api_version).0.into(), target.kind.clone())]
    }
}

struct CachedHooks(Vec<Arc<Hook>>);

impl Stored for CachedHooks {
    type Index = ();

    fn decode(object: Value) -> Result<Self> {
        let ResourceInterpreterWebhookConfiguration { metadata, webhooks } = typed(&object)?;
        Ok(Self(webhooks.into_iter().map(|hook| Hook::new(&metadata.name, hook)).collect()))
    }
}

/// The subresources of one version of a custom kind.
#[derive(Clone, PartialEq)]
pub struct Version {
    pub scale: Option<Scale>,
    has_status: bool,
}

struct CachedDefinition {
    named: Named,
    versions: BTreeMap<String, Version>,
}

impl Stored for CachedDefinition {
    type Index = Named;

    fn decode(object: Value) -> Result<Self> {
        let versions = object.list_at(&["spec", "versions"]).iter().map(|version| {
            let has_status = version.at(&["subresources", "status"]).is_some();
            (version.str_at(&["name"]).into(), Version { scale: Scale::of(version), has_status })
        });
        // A CRD that asks for a kind which another has is not served.
        let named =
            (object.str_at(&["spec", "group"]).into(), object.str_at(&["status", "acceptedNames", "kind"]).into());
        Ok(Self { named, versions: versions.collect() })
    }

    fn indexes(&self) -> Vec<Named> {
        vec![self.named.clone()]
    }
}

pub struct Sources {
    customizations: Arc<Store<CachedCustomization>>,
    hooks: Arc<Store<CachedHooks>>,
    definitions: Arc<Store<CachedDefinition>>,
}

impl Sources {
    /// `reinterpret` is told which kinds a change bears on.
    pub fn new(reinterpret: impl Fn(Affected) + Send + Sync + 'static) -> Self {
        let reinterpret = Arc::new(reinterpret);
        let is_among = |named: &[Named], group: &str, kind: &str| named.iter().any(|it| it.0 == group && it.1 == kind);
        let [a, b, c] = std::array::from_fn(|_| reinterpret.clone());
        Self {
            customizations: Store::new(move |change: Change<CachedCustomization>| {
                if !change.replay && change.old.map(|old| &old.0.spec) != change.new.map(|new| &new.0.spec) {
                    let named: Vec<_> = change.both().flat_map(Stored::indexes).collect();
                    a(&|group, kind| is_among(&named, group, kind));
                }
            }),
            hooks: Store::new(move |change: Change<CachedHooks>| {
                if !change.replay {
                    b(&|group, kind| change.both().any(|hooks| hooks.handle_kind(group, kind, |_| true)));
                }
            }),
            definitions: Store::new(move |change: Change<CachedDefinition>| {
                let scales = change.both().any(|it| it.versions.values().any(|version| version.scale.is_some()));
                let [old, new] = [change.old, change.new].map(|it| it.map(|it| (&it.named, &it.versions)));
                if !change.replay && scales && old != new {
                    let named: Vec<_> = change.both().flat_map(Stored::indexes).collect();
                    c(&|group, kind| is_among(&named, group, kind));
                }
            }),
        }
    }

    pub fn watch(&self, client: &Client) -> [Task; 3] {
        let [customizations, hooks] = self.watch_interpreters(client);
        let definitions = client.api(&builtin::CUSTOM_RESOURCE_DEFINITION, "");
        [customizations, hooks, watch(definitions, Selection::all(), self.definitions.clone())]
    }

    /// Enough for questions about a member's copies, which no CRD answers.
    pub fn watch_interpreters(&self, client: &Client) -> [Task; 2] {
        [
            watch(client.api(&resources::CUSTOMIZATION, ""), Selection::all(), self.customizations.clone()),
            watch(client.api(&resources::INTERPRETER_WEBHOOKS, ""), Selection::all(), self.hooks.clone()),
        ]
    }

    pub async fn synced(&self) {
        self.interpreters_synced().await;
        self.definitions.synced().await;
    }

    pub async fn interpreters_synced(&self) {
        self.customizations.synced().await;
        self.hooks.synced().await;
    }

    /// Whether it is of a custom kind whose status is written with the rest of the object.
    pub fn lacks_status_subresource(&self, object: &Value) -> bool {
        self.version(object).is_some_and(|version| !version.has_status)
    }

    /// Of several webhooks, the first by the names of its configuration and itself.
    pub(super) fn find(&self, operation: Operation, object: &Value) -> Option<Source> {
        let customizations = self.customizations.find(&(object.group().into(), object.kind().into()));
        let scripts = customization::scripts(customizations.iter().map(|cached| &cached.0), operation, object);
        if !scripts.is_empty() {
            return Some(Source::Scripts(scripts.into_iter().map(|(name, it)| (name.into(), it.into())).collect()));
        }
        let configurations = self.hooks.all();
        let hooks = configurations.iter().flat_map(|cached| &cached.0);
        let first = hooks.filter(|hook| webhook::handles(&hook.spec, operation, object)).min_by_key(|hook| &hook.id);
        first.cloned().map(Source::Webhook)
    }

    /// Whether a script or a webhook handles any of the `wanted` operations, in any version of a kind.
    pub(super) fn handle_kind(&self, group: &str, kind: &str, wanted: fn(Operation) -> bool) -> bool {
        let is_scripted = |cached: &Arc<CachedCustomization>| {
            Operation::ALL.into_iter().any(|it| wanted(it) && it.script(&cached.0.spec.customizations).is_some())
        };
        self.customizations.find(&(group.into(), kind.into())).iter().any(is_scripted)
            || self.hooks.all().iter().any(|hooks| hooks.handle_kind(group, kind, wanted))
    }

    pub(super) fn version(&self, object: &Value) -> Option<Version> {
        let (group, version) = split_api_version(object.api_version());
        self.definitions.find(&(group.into(), object.kind().into())).first()?.versions.get(version).cloned()
    }
}

impl CachedHooks {
    fn handle_kind(&self, group: &str, kind: &str, wanted: fn(Operation) -> bool) -> bool {
        let mut operations = Operation::ALL.into_iter().filter(|operation| wanted(*operation));
        operations.any(|operation| self.0.iter().any(|hook| webhook::handles_kind(&hook.spec, operation, group, kind)))
    }
}
