//! What a promotion would create. It only reads, and refuses whatever would change the running object.

use anyhow::{Context, Result, anyhow, bail, ensure};
use flotilla_api::config::{ResourceInterpreterCustomization, ResourceInterpreterWebhookConfiguration};
use flotilla_api::{
    cluster::Cluster,
    keys::{annotation, label},
    names::Identity,
    overrides::OverridePolicy,
    policy::Policy,
    resources,
};
use flotilla_lua::World;
use flotilla_object::{ApiResource, ObjectExt, Taint};
use flotilla_plan::claim::{
    promote,
    skip::{self, Skips},
};
use flotilla_plan::interpret::customization::{self, Answer, Operation, Question, webhook};
use flotilla_plan::interpret::{Builtin, Dependency, Interpreter};
use flotilla_runtime::{Client, Selection, builtin::NAMESPACE, clock, discovery, discovery::Discovery};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::commit::Piece;
use crate::terminal::warn;
use crate::verbs::scope::Site;
use crate::verbs::search::{Query, search};
use crate::verbs::wanted::Wanted;

static AUTOSCALER: ApiResource =
    ApiResource::namespaced("autoscaling", "v1", "HorizontalPodAutoscaler", "horizontalpodautoscalers");

pub struct Request<'a> {
    pub wanted: &'a [Wanted],
    pub namespace: &'a str,
    pub dependencies: bool,
    pub makes_policy: bool,
    pub policy_name: Option<&'a str>,
}

pub struct Survey<'a> {
    plane: &'a Client,
    member: &'a Site,
    cluster: &'a Cluster,
    request: Request<'a>,
    served: Discovery,
    skips: Skips,
    policies: Vec<Policy>,
    overrides: Vec<OverridePolicy>,
}

impl<'a> Survey<'a> {
    pub async fn start(
        plane: &'a Client,
        member: &'a Site,
        cluster: &'a Cluster,
        request: Request<'a>,
    ) -> Result<Self> {
        let mut policies = list(plane, &resources::CLUSTER_POLICY, "").await?;
        policies.extend(list(plane, &resources::POLICY, request.namespace).await?);
        let mut overrides = list(plane, &resources::CLUSTER_OVERRIDE_POLICY, "").await?;
        overrides.extend(list(plane, &resources::OVERRIDE_POLICY, request.namespace).await?);
        let (served, skips) = (discovery::fetch(plane).await?, Skips::new("", &[skip::DEFAULT_NAMESPACES.into()])?);
        Ok(Self { plane, member, cluster, request, served, skips, policies, overrides })
    }

    /// In the order of creation. The template is last, so nothing on the member changes until all else is there.
    pub async fn pieces(&self) -> Result<(Identity, Vec<Piece>)> {
        let query = Query { namespace: self.request.namespace.into(), ..Query::default() };
        let found = search(std::slice::from_ref(self.member), self.request.wanted, &query).await;
        let Some(object) = found.rows().next().map(|(_, row)| row.object.clone()) else {
            return Err(found.all_faults().pop().unwrap_or_else(|| anyhow!("the member has no such object")));
        };
        let id = Identity::of(&object);
        let pieces = self.pieces_of(&object, &id).await.with_context(|| format!("cannot promote {id}"))?;
        Ok((id, pieces))
    }

    async fn pieces_of(&self, object: &Value, id: &Identity) -> Result<Vec<Piece>> {
        if self.stored(object).await?.is_some() {
            let is_settled = object.label(label::MANAGED).is_some() || skip::is_namespace(id);
            ensure!(is_settled, "the control plane has its own; see `flotilla why {}/{}`", id.kind, id.name);
            return Ok(Vec::new());
        } else if let Some(obstacle) = promote::obstacle(object, &self.skips) {
            bail!(obstacle);
        }
        let (namespace, cluster) = (&id.namespace, &self.cluster.metadata.name);
        let mut autoscalers = Vec::new();
        if !namespace.is_empty() {
            // Without the right to look, the dry run will tell.
            let is_missing = matches!(self.plane.api(&NAMESPACE, "").get::<Value>(namespace).await, Ok(None));
            ensure!(!is_missing, "first run `flotilla promote namespace {namespace} -C {cluster}`");
        }
        if !namespace.is_empty() && object.at(&["spec", "replicas"]).is_some() {
            autoscalers = list(&self.member.client, &AUTOSCALER, namespace).await?;
        }
        let template = self.piece(promote::template(object, &autoscalers))?;
        let mut pieces = Vec::from_iter(self.policy(&template.object).await?);
        if self.request.dependencies {
            for dependency in self.references(&template.object).await? {
                for piece in self.dependency(&dependency).await? {
                    let id = Identity::of(&piece.object);
                    if pieces.iter().chain([&template]).all(|other| Identity::of(&other.object) != id) {
                        pieces.push(piece);
                    }
                }
            }
        }
        if let Some(taint) = self.cluster.spec.taints.iter().find(|taint| Taint::repels(taint, &[])) {
            warn(&format!("{cluster} has the taint {taint}; the object is taken over when that is gone or tolerated"));
        }
        pieces.push(template);
        Ok(pieces)
    }

    /// `None` if none is wanted, or an interrupted run has made it.
    async fn policy(&self, template: &Value) -> Result<Option<Piece>> {
        if skip::is_namespace(&Identity::of(template)) {
            ensure!(self.request.policy_name.is_none(), "a namespace needs no policy; drop --policy-name");
            return Ok(None);
        } else if !self.request.makes_policy {
            if let Some(other) = promote::selecting(template, &self.policies).next() {
                warn(&format!("the policy {} selects it, and will decide where it runs", other.metadata.name));
            }
            return Ok(None);
        }
        let cluster = &self.cluster.metadata.name;
        let mut policy = promote::adopting_policy(template, cluster, self.request.dependencies, &self.policies);
        if let Some(name) = self.request.policy_name {
            policy.set_at(&["metadata", "name"], name);
        }
        let Some(stored) = self.stored(&policy).await? else {
            return Ok(Some(Piece { resource: self.kind(&policy)?, object: policy, travels_at_once: false }));
        };
        let is_same = |path: &[&str]| stored["spec"].at(path).filter(|it| **it != false) == policy["spec"].at(path);
        let terms = [&["resourceSelectors"][..], &["placement", "clusterAffinity"], &["propagateDeps"]];
        let is_ours = terms.into_iter().all(is_same) && is_same(&["preserveResourcesOnDeletion"]);
        ensure!(is_ours, "there is another policy called {}; choose a name with --policy-name", policy.name());
        Ok(None)
    }

    async fn references(&self, template: &Value) -> Result<Vec<Dependency>> {
        let operation = Operation::Dependencies;
        let scripted: Vec<ResourceInterpreterCustomization> = list(self.plane, &resources::CUSTOMIZATION, "").await?;
        let (question, world) = (Question::new(operation, template), World { now: clock::now(), print: |_| () });
        let answers = customization::scripts(&scripted, operation, template).into_iter().map(|(name, script)| {
            flotilla_lua::ask(script, &question, world).map_err(|error| anyhow!("the customization {name}: {error}"))
        });
        if let Some(Answer::Dependencies(found)) = customization::merge(answers.collect::<Result<_>>()?) {
            return Ok(found);
        }
        let hooked: Vec<ResourceInterpreterWebhookConfiguration> =
            list(self.plane, &resources::INTERPRETER_WEBHOOKS, "").await?;
        if let Some(hook) =
            hooked.iter().flat_map(|it| &it.webhooks).find(|it| webhook::handles(it, operation, template))
        {
            bail!("only the webhook {} knows its dependencies; drop --dependencies, and promote each", hook.name);
        }
        Ok(Builtin.dependencies(template)?)
    }

    async fn dependency(&self, dependency: &Dependency) -> Result<Vec<Piece>> {
        let Dependency { api_version, kind, namespace, name, label_selector } = dependency;
        let resource = self.kind(&serde_json::json!({"apiVersion": api_version, "kind": kind}))?;
        let namespace = if namespace.is_empty() { self.request.namespace } else { namespace };
        let which = if name.is_empty() { Selection::all() } else { Selection::named(name) };
        let listed = self.member.client.api(&resource, namespace).list::<Value>(&which).await;
        let mut objects = listed.map_err(|error| self.member.blame(error))?;
        objects.retain(|it| !name.is_empty() || label_selector.as_ref().is_some_and(|rule| rule.matches_object(it)));
        if objects.is_empty() && !name.is_empty() {
            warn(&format!("it refers to {kind} {name}, which the member does not have"));
        }
        let mut pieces = Vec::new();
        for object in &objects {
            let id = Identity::of(object);
            match (self.stored(object).await?, promote::obstacle(object, &self.skips)) {
                (Some(_), _) if object.label(label::MANAGED).is_some() => {}
                (Some(stored), _) => {
                    let remedy = "which would replace the member's; make them the same first";
                    ensure!(promote::is_alike(&stored, object), "the control plane has another {id}, {remedy}");
                    self.check_overrides(&stored)?;
                }
                (None, Some(obstacle)) => warn(&format!("{id} stays the member's: {obstacle}")),
                (None, None) => {
                    let mut piece = self.piece(promote::template(object, &[]))?;
                    if piece.travels_at_once {
                        // With it, that policy would overwrite what other members have under this name.
                        piece.object.remove_annotation(annotation::CONFLICT_RESOLUTION);
                        warn(&format!("another policy selects {id}, and decides where it goes and what it replaces"));
                    }
                    pieces.push(piece);
                }
            }
        }
        Ok(pieces)
    }

    fn check_overrides(&self, template: &Value) -> Result<()> {
        let Some(policy) = promote::disturbance(template, &self.overrides, self.cluster) else { return Ok(()) };
        bail!("the override policy {policy} would change {} on the member; narrow it first", Identity::of(template))
    }

    fn piece(&self, template: Value) -> Result<Piece> {
        self.check_overrides(&template)?;
        let travels_at_once = promote::selecting(&template, &self.policies).next().is_some();
        Ok(Piece { resource: self.kind(&template)?, object: template, travels_at_once })
    }

    fn kind(&self, object: &Value) -> Result<ApiResource> {
        let (api_version, kind) = (object.api_version(), object.kind());
        let served = self.served.resolve(api_version, kind).map(|served| served.resource.clone());
        served.with_context(|| {
            format!(
                "the control plane has no {kind} in {api_version}; add its CRD, or name a version as KIND.VERSION.GROUP"
            )
        })
    }

    async fn stored(&self, object: &Value) -> Result<Option<Value>> {
        Ok(self.plane.api(&self.kind(object)?, object.namespace()).get(object.name()).await?)
    }
}

async fn list<T: DeserializeOwned>(client: &Client, kind: &ApiResource, namespace: &str) -> Result<Vec<T>> {
    client.api(kind, namespace).list(&Selection::all()).await.with_context(|| format!("cannot list {}", kind.plural))
}
