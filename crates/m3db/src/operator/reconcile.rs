//! One reconcile of a cluster: observe, decide and take a step, until the decision is to wait.

use std::sync::Arc;

use anyhow::Result;
use flotilla_object::ObjectExt;
use flotilla_runtime::builtin::STATEFUL_SET;
use flotilla_runtime::{ApiError, Client, Deletion, FIELD_MANAGER, Fence, Key, Recorder, clock};
use http::Method;
use serde_json::{Value, json};
use tracing::{debug, info, warn};

use super::metrics::Meters;
use super::observe::observe;
use crate::call::Call;
use crate::coordinator::Coordinator;
use crate::resource::{M3DB_CLUSTER, PODS_BOOTSTRAPPING};
use crate::status;
use crate::steps::{self, Attempt, Decision, Failure, Observed, State, Step, Verb, Write};

/// Ends a reconcile whose steps somebody else keeps undoing.
const MAX_STEPS: usize = 64;

pub(super) struct Operator {
    pub client: Client,
    pub fence: Option<Fence>,
    pub proxy: Option<String>,
    pub meters: Arc<Meters>,
    pub events: Recorder,
}

impl Drop for Operator {
    fn drop(&mut self) {
        self.meters.forget_all();
    }
}

impl Operator {
    /// The state that the cluster is left in; `None` if it is gone.
    pub async fn reconcile(&self, key: &Key) -> Result<Option<State>> {
        let (mut attempts, mut last) = (Vec::new(), String::new());
        for _ in 0..MAX_STEPS {
            let Some((mut stored, mut observed)) = observe(&self.client, key).await? else { return Ok(None) };
            observed.attempts = attempts;
            let mut coordinator = Coordinator::new(&observed.cluster, self.proxy.as_deref());
            let decision = self.decide(&mut observed, &mut coordinator).await?;
            debug!(cluster = %key, reason = decision.reason, "{}", decision.message);
            // A step that is asked for again at once has had no effect.
            let Some(step) = decision.step.as_ref().filter(|_| decision.message != last) else {
                self.report(&mut stored, &mut observed, &decision).await?;
                return Ok(Some(decision.state));
            };
            let is_joining = matches!(step, Step::Call(Call::Add(_) | Call::Replace(_)));
            if is_joining && !observed.cluster.status.holds(PODS_BOOTSTRAPPING) {
                self.report(&mut stored, &mut observed, &decision).await?;
            }
            let failure = self.execute(key, step, &coordinator).await?.err();
            self.meters.count_step(decision.reason, failure.is_none());
            match &failure {
                Some(failure) if !decision.is_optional => {
                    let failed = decision.failed(failure);
                    self.report(&mut stored, &mut observed, &failed).await?;
                    return Ok(Some(failed.state));
                }
                None if !decision.is_quiet => {
                    info!(cluster = %key, "{}", decision.message);
                    self.events.record(&stored, &status::event_of_step(&decision));
                    self.report(&mut stored, &mut observed, &decision).await?;
                }
                _ => {}
            }
            attempts = observed.attempts;
            attempts.extend(decision.is_optional.then(|| Attempt { message: decision.message.clone(), failure }));
            last = decision.message;
        }
        Ok(Some(State::Yellow))
    }

    /// Answers the decider's questions until it has decided.
    async fn decide(&self, observed: &mut Observed, coordinator: &mut Coordinator) -> Result<Decision> {
        loop {
            let decision = steps::next(observed);
            match &decision.step {
                Some(Step::Consult) => observed.m3 = Some(coordinator.read().await),
                Some(Step::Rehearse(sets)) => observed.rehearsal = Some(self.rehearse(sets).await?),
                _ => return Ok(decision),
            }
        }
    }

    /// Gives the server's objection, if it has one.
    async fn rehearse(&self, sets: &[Value]) -> Result<Result<(), String>> {
        for set in sets {
            match self.send_set(Method::POST, "?dryRun=All&", set).await {
                Err(error) if is_lasting(&error) => return Ok(Err(error.to_string())),
                other => drop(other?),
            }
        }
        Ok(Ok(()))
    }

    /// Strictly, since the CRD lets any field of a container or a volume through. `rest` ends where a parameter begins.
    async fn send_set(&self, method: Method, rest: &str, set: &Value) -> Result<Value, ApiError> {
        let sets = format!("/apis/apps/v1/namespaces/{}/statefulsets", set.namespace());
        let path = format!("{sets}{rest}fieldValidation=Strict&fieldManager={FIELD_MANAGER}");
        Ok(serde_json::from_slice(&self.client.send(method, &path, "application/json", set.to_string().into()).await?)?)
    }

    /// The outer error is for a lost race or a lost lease, which are nothing to tell the user.
    async fn execute(&self, key: &Key, step: &Step, coordinator: &Coordinator) -> Result<Result<(), Failure>> {
        match step {
            Step::Call(_) if self.fence.as_ref().is_some_and(|fence| !fence.is_open()) => Err(ApiError::Fenced.into()),
            Step::Call(call) => Ok(coordinator.call(call).await),
            Step::Write(writes) => match self.write(&key.namespace, writes).await {
                Err(error) if error.is_conflict() || error.is_not_found() => Err(error.into()),
                other => Ok(other.map_err(|error| Failure {
                    code: error.code(),
                    is_lasting: is_lasting(&error),
                    message: error.to_string(),
                })),
            },
            Step::Consult | Step::Rehearse(_) => Ok(Ok(())),
        }
    }

    async fn write(&self, namespace: &str, writes: &[Write]) -> Result<(), ApiError> {
        for Write { resource, verb, object } in writes {
            let api = self.client.api(resource, namespace);
            let is_set = resource.kind == STATEFUL_SET.kind;
            let _: Value = match verb {
                Verb::Create if is_set => self.send_set(Method::POST, "?", object).await?,
                Verb::Replace if is_set => self.send_set(Method::PUT, &format!("/{}?", object.name()), object).await?,
                Verb::Create => api.create(object).await?,
                Verb::Replace => api.replace(object).await?,
                Verb::ReplaceStatus => api.replace_status(object).await?,
                Verb::Patch => api.merge_patch(object.name(), object).await?,
                Verb::Delete => api.delete(object.name(), Deletion::of(object.uid())).await?.unwrap_or_default(),
            };
        }
        Ok(())
    }

    async fn report(&self, stored: &mut Value, observed: &mut Observed, decision: &Decision) -> Result<()> {
        let next = status::next(observed, decision, clock::now());
        if next == observed.cluster.status {
            return Ok(());
        }
        stored["status"] = json!(next);
        *stored = self.client.api(&M3DB_CLUSTER, stored.namespace()).replace_status(stored).await?;
        for event in status::events(&observed.cluster.status, &next, decision) {
            if event.warning {
                warn!(cluster = %Key::of(stored), "{}", event.message);
            }
            self.events.record(stored, &event);
        }
        observed.cluster.status = next;
        Ok(())
    }
}

fn is_lasting(error: &ApiError) -> bool {
    matches!(error.code(), Some(400 | 403 | 422))
}
