//! A control plane as it was read at one moment, in which the controllers' steps can be taken and nothing is written.

mod scene;
mod scripted;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use flotilla_api::{
    binding::Binding,
    cluster::Cluster,
    keys::label,
    names::Identity,
    overrides::OverridePolicy,
    policy::{Policy, ResourceSelector},
    quota::FederatedResourceQuota,
    resources,
    rollout::RolloutPolicy,
    tenant::Tenant,
    work::Work,
};
use flotilla_object::{ObjectExt, Time};
use serde_json::Value;

pub use self::{
    scene::{Member, Scene},
    scripted::{Runner, Scripted},
};
use crate::{
    claim::{
        Choice,
        dependencies::Need,
        skip::{SkipError, Skips},
        wildcard,
    },
    pass,
    place::{preempt::Class, quota},
    rollout::{
        self, Board, Cover, Revision, Rollout,
        record::{self, Record, RecordError},
    },
    services,
    settings::Settings,
    tenant::Fence,
    typed,
};

/// A namespace, empty for none, and a name.
type Named<T> = BTreeMap<(String, String), Arc<T>>;

/// It holds what was [put](Self::put) in it, which may be a part of what is stored. A clone is cheap.
#[derive(Clone)]
pub struct World {
    pub now: Time,
    pub skips: Skips,
    pub enforces_quota: bool,
    /// The control plane's id; empty if that is not known.
    pub plane: String,
    pub interpreter: Scripted,
    /// By group and kind, the versions that are served.
    pub served: BTreeMap<(String, String), Vec<String>>,
    /// Those of them whose objects have no namespace.
    pub unscoped: BTreeSet<(String, String)>,
    pub clusters: BTreeMap<String, Cluster>,
    /// What could be read of the members themselves.
    pub members: BTreeMap<String, Member>,
    pub policies: Named<Policy>,
    pub overrides: Named<OverridePolicy>,
    pub quotas: Named<FederatedResourceQuota>,
    pub tenants: BTreeMap<String, Arc<Tenant>>,
    pub classes: BTreeMap<String, Class>,
    pub rollouts: Named<Rollout>,
    /// By the UID of their policy, and their id.
    pub revisions: Named<Revision>,
    pub board: Board,
    /// Each in one version or more.
    pub templates: BTreeMap<Identity, Vec<Arc<Value>>>,
    /// By template.
    pub bindings: BTreeMap<Identity, Arc<Binding>>,
    /// By template, or by the quota that they were made for.
    works: BTreeMap<Identity, Arc<Vec<Work>>>,
    /// What each template's Works need beside them.
    needs: BTreeMap<Identity, Arc<Vec<Need>>>,
}

impl World {
    pub fn new(settings: &Settings, run: Runner, now: Time) -> Result<Self, SkipError> {
        Ok(Self {
            now,
            skips: settings.skips()?,
            enforces_quota: settings.enforce_quota,
            plane: settings.plane.clone(),
            interpreter: Scripted::new(run, now),
            served: BTreeMap::new(),
            unscoped: BTreeSet::new(),
            clusters: BTreeMap::new(),
            members: BTreeMap::new(),
            policies: Named::new(),
            overrides: Named::new(),
            quotas: Named::new(),
            tenants: BTreeMap::new(),
            classes: BTreeMap::new(),
            rollouts: Named::new(),
            revisions: Named::new(),
            board: Board::default(),
            templates: BTreeMap::new(),
            bindings: BTreeMap::new(),
            works: BTreeMap::new(),
            needs: BTreeMap::new(),
        })
    }

    /// Takes in an object of any kind, in place of the one of its name.
    pub fn put(&mut self, object: Value) -> serde_json::Result<()> {
        let id = Identity::of(&object);
        let key = (id.namespace.clone(), id.name.clone());
        match (id.group.as_str(), id.kind.as_str()) {
            ("cluster.karmada.io", "Cluster") => drop(self.clusters.insert(id.name, typed(&object)?)),
            ("policy.karmada.io", "PropagationPolicy" | "ClusterPropagationPolicy") => {
                self.policies.insert(key, typed::<Policy>(&object)?.into());
            }
            ("policy.karmada.io", "OverridePolicy" | "ClusterOverridePolicy") => {
                self.overrides.insert(key, typed::<OverridePolicy>(&object)?.into());
            }
            ("policy.karmada.io", "FederatedResourceQuota") => {
                self.quotas.insert(key, typed::<FederatedResourceQuota>(&object)?.into());
            }
            ("networking.karmada.io", "MultiClusterService") => {
                // No stored policy can have this name.
                let key = (id.namespace, format!("service/{}", id.name));
                match services::policy(&typed(&object)?) {
                    Some(policy) => self.policies.insert(key, policy.into()),
                    None => self.policies.remove(&key),
                };
            }
            ("work.karmada.io", "ResourceBinding" | "ClusterResourceBinding") => {
                self.put_binding(typed(&object)?);
            }
            ("work.karmada.io", "Work") => self.put_work(typed(&object)?),
            ("flotilla.io", "RolloutPolicy" | "ClusterRolloutPolicy") => {
                let (history, salt) = self.rollouts.get(&key).map(|it| (it.history.clone(), it.salt.clone())).unzip();
                let policy = typed::<RolloutPolicy>(&object)?.into();
                self.rollouts.insert(key, Rollout::new(policy, history.flatten(), salt.flatten()).into());
            }
            ("flotilla.io", "Tenant") => drop(self.tenants.insert(id.name, typed::<Tenant>(&object)?.into())),
            ("config.karmada.io", _) => self.interpreter.put(&object)?,
            (group, kind) => {
                if (group, kind) == ("scheduling.k8s.io", "PriorityClass") {
                    self.classes.insert(id.name.clone(), Class::of(&object));
                }
                self.interpreter.put(&object)?;
                let views = self.templates.entry(id).or_default();
                views.retain(|view| view.api_version() != object.api_version());
                views.push(object.into());
            }
        }
        Ok(())
    }

    /// Takes in what is stored for a rollout policy, after that policy.
    pub fn put_record(&mut self, record: &Record) -> Result<(), RecordError> {
        let Some(rollout) = self.rollouts.get_mut(&record.policy).filter(|it| it.uid() == record.policy_uid) else {
            return Ok(());
        };
        let (policy, history, salt) = (rollout.policy.clone(), rollout.history.clone(), rollout.salt.clone());
        match record.part.as_str() {
            record::HISTORY => *rollout = Rollout::new(policy, Some(Arc::new(record.unpack()?)), salt).into(),
            record::SALT => *rollout = Rollout::new(policy, history, Some(record.unpack()?)).into(),
            id => drop(self.revisions.insert((record.policy_uid.clone(), id.into()), Arc::new(record.unpack()?))),
        }
        Ok(())
    }

    /// `template` is `None` once it is deleted.
    pub fn covers(&self, id: &Identity, template: Option<&Value>) -> Vec<Cover> {
        let rollouts = self.rollouts.values().filter(|it| !it.policy.metadata.is_terminating()).cloned();
        let is_needed = |needs: &[Need]| template.is_some_and(|it| needs.iter().any(|need| need.includes(it)));
        let parents = self.needs.iter().filter(|(_, needs)| !self.rollouts.is_empty() && is_needed(needs));
        let parents = Vec::from_iter(parents.map(|(parent, _)| parent));
        rollout::covers(id, template, self.versions(id), &parents, &Vec::from_iter(rollouts), &self.board)
    }

    /// A Tenant's selector sees the Namespace only if that has been put.
    pub fn fence(&self, namespace: &str) -> Fence {
        let labels =
            self.template(&Identity::new("v1", "Namespace", "", namespace)).into_iter().flat_map(|it| it.labels());
        Fence::of(
            self.tenants.values().cloned(),
            namespace,
            &labels.map(|(key, value)| (key.into(), value.into())).collect(),
        )
    }

    /// A template's binding is the oldest in its own namespace.
    pub fn put_binding(&mut self, binding: Binding) {
        let (id, meta) = (Identity::from(&binding.spec.resource), &binding.metadata);
        let is_surplus = self.bindings.get(&id).is_some_and(|held| {
            held.metadata.name != meta.name && held.metadata.creation_timestamp <= meta.creation_timestamp
        });
        if meta.namespace == id.namespace && !is_surplus {
            self.bindings.insert(id, binding.into());
        }
    }

    /// A Work that was written by hand belongs to nothing, and is left out.
    pub fn put_work(&mut self, work: Work) {
        let meta = &work.metadata;
        let is_rendered = [label::BINDING_ID, label::CLUSTER_BINDING_ID].iter().any(|key| meta.label(key).is_some())
            || meta.owner_references.iter().any(|owner| owner.kind == "Namespace");
        let id = match (quota::owner(meta), work.spec.workload.manifests.first()) {
            (Some((namespace, name)), _) => {
                Identity::new(&resources::QUOTA.api_version(), &resources::QUOTA.kind, namespace, name)
            }
            (None, Some(manifest)) if is_rendered => Identity::of(manifest),
            _ => return,
        };
        self.edit_works(&id, |works| {
            works.retain(|held| held.metadata.namespace != work.metadata.namespace);
            works.push(work);
        });
    }

    pub fn works(&self, template: &Identity) -> &[Work] {
        self.works.get(template).map_or(&[], |works| works)
    }

    pub fn edit_works(&mut self, template: &Identity, edit: impl FnOnce(&mut Vec<Work>)) {
        let works = Arc::make_mut(self.works.entry(template.clone()).or_default());
        edit(works);
        match Vec::from_iter(works.iter().filter_map(Need::of)) {
            needs if needs.is_empty() => self.needs.remove(template),
            needs => self.needs.insert(template.clone(), needs.into()),
        };
    }

    /// The templates that have a binding or a Work.
    pub fn propagated(&self) -> impl Iterator<Item = &Identity> {
        self.bindings.keys().chain(self.works.keys())
    }

    /// The Works of the templates of a namespace, or with an empty one of all, that have this group and kind.
    pub fn works_of_kind(&self, group: &str, kind: &str, namespace: &str) -> impl Iterator<Item = &Work> {
        let first =
            Identity { group: group.into(), kind: kind.into(), namespace: namespace.into(), name: String::new() };
        let is_within =
            move |id: &Identity| id.group == group && id.kind == kind && ["", &id.namespace].contains(&namespace);
        self.works.range(first..).take_while(move |(id, _)| is_within(id)).flat_map(|(_, works)| works.iter())
    }

    /// What a template's own Works need.
    pub fn needs_of(&self, template: &Identity) -> &[Need] {
        self.needs.get(template).map_or(&[], |needs| needs)
    }

    /// The needs of other templates' Works that may include this one.
    pub fn needs_for(&self, template: &Identity) -> Vec<&Need> {
        let may_include = |need: &&Need| {
            need.dependencies
                .iter()
                .any(|it| it.kind == template.kind && (it.name.is_empty() || it.name == template.name))
        };
        let others = self.needs.iter().filter(|(id, _)| *id != template);
        others.flat_map(|(_, needs)| needs.iter()).filter(may_include).collect()
    }

    /// The template in the version that it travels in, if that was put, or else in any.
    pub fn template(&self, id: &Identity) -> Option<&Arc<Value>> {
        let (views, bound) = (self.templates.get(id)?, self.bindings.get(id));
        let is_bound = |view: &&Arc<Value>| bound.is_some_and(|it| it.spec.resource.api_version == view.api_version());
        let is_allowed = |view: &&Arc<Value>| !self.skips.kind(view.api_version(), view.kind());
        views.iter().find(is_bound).or_else(|| views.iter().find(is_allowed)).or(views.first())
    }

    pub fn versions(&self, id: &Identity) -> &[String] {
        self.served.get(&(id.group.clone(), id.kind.clone())).map_or(&[], Vec::as_slice)
    }

    pub fn choose(&self, template: &Value) -> Option<Choice<'_>> {
        let id = Identity::of(template);
        let is_near = |it: &ResourceSelector| {
            it.is_wildcard() || it.kind == id.kind && (it.name.is_empty() || it.name == id.name)
        };
        let near = self.policies.values().map(|it| &**it).filter(|it| it.spec.resource_selectors.iter().any(is_near));
        let binding = self.bindings.get(&id).map(|it| &**it);
        pass::choose(template, self.versions(&id), &self.skips, binding, &Vec::from_iter(near))
    }

    /// The kinds that a selector of a policy in `namespace` may select, each with the namespace and name that it asks for.
    pub fn patterns(&self, selector: &ResourceSelector, namespace: &str) -> Vec<Identity> {
        let pattern = selector.pattern(namespace);
        if !selector.is_wildcard() {
            return vec![pattern];
        }
        let is_taken = |(key @ (group, kind), versions): &(&(String, String), &Vec<String>)| {
            wildcard::may_take(group, kind)
                && versions.iter().any(|version| !self.skips.kind(version, kind))
                && (!self.unscoped.contains(*key) || wildcard::reaches_beyond_namespaces(selector))
        };
        let kinds = self.served.iter().filter(is_taken);
        kinds
            .map(|((group, kind), _)| Identity { group: group.clone(), kind: kind.clone(), ..pattern.clone() })
            .collect()
    }

    /// The override policies that may apply to a template.
    pub fn overrides_for(&self, template: &Identity) -> Vec<&OverridePolicy> {
        let in_scope = |it: &&OverridePolicy| ["", &template.namespace].contains(&it.metadata.namespace.as_str());
        self.overrides.values().map(|it| &**it).filter(in_scope).collect()
    }
}
