//! Brings one object on a member to its manifest, and reads back its state.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use flotilla_api::{
    binding::Health,
    work::{ManifestStatus, ResourceIdentifier, Work},
};
use flotilla_object::{ApiResource, Lean, ObjectExt};
use flotilla_plan::{
    apply::{
        self, Step, dropped,
        ownership::{self, Owner},
        retain,
    },
    inherit,
    interpret::Interpreter,
    pause::{restore, withheld},
    report::verdict,
};
use flotilla_runtime::{Api, ApiError, Key, Priority, discovery::Discovery};
use serde_json::Value;

use super::{
    brake::Pass,
    connection::Member,
    copies::{Copies, Sighting},
};

/// How often an object is read while its kind cannot be watched.
const POLL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Outcome {
    /// The state of our copy, if there is one.
    pub report: Option<ManifestStatus>,
    pub failure: Option<String>,
    /// The failure is the member's no, which asking again will not change.
    pub is_rejected: bool,
    /// A write was called for, and dispatching is suspended or the cluster is paused.
    pub withheld: bool,
    /// The write that waits for the end of a pause.
    pub paused: Option<String>,
    pub recheck: Option<Duration>,
    /// The fields that the member has left out.
    pub dropped: Vec<String>,
}

/// One manifest on its way to one member.
pub struct Applier<'a> {
    member: &'a Arc<Member>,
    pass: &'a Pass<'a>,
    key: &'a Key,
    priority: Priority,
    work: &'a Work,
    ordinal: usize,
    manifest: Value,
    /// Of the manifest, and of the script or webhook that says what is retained.
    digest: String,
    last: Option<&'a ManifestStatus>,
    /// The object on the member, as last seen.
    observed: Option<Value>,
    outcome: Outcome,
}

impl<'a> Applier<'a> {
    pub fn new(
        member: &'a Arc<Member>,
        pass: &'a Pass<'a>,
        key: &'a Key,
        priority: Priority,
        work: &'a Work,
        (ordinal, mut manifest): (usize, Value),
    ) -> Self {
        member.courier.mark(&mut manifest, work);
        let last = work.status.manifest_statuses.iter().find(|ManifestStatus { identifier: id, .. }| {
            (&*id.group, &*id.kind, &*id.namespace, &*id.name)
                == (manifest.group(), manifest.kind(), manifest.namespace(), manifest.name())
        });
        let digest = apply::applied_digest(&manifest, member.courier.interpreter.retention_digest(&manifest));
        let (observed, outcome) = Default::default();
        Self { member, pass, key, priority, work, ordinal, manifest, digest, last, observed, outcome }
    }

    /// An error is a write that lost a race, which is retried and not reported.
    pub async fn apply(mut self, discovery: &Discovery) -> Result<Outcome> {
        let (api_version, kind) = (self.manifest.api_version(), self.manifest.kind());
        let Some(served) = discovery.resolve(api_version, kind).filter(|served| served.stored) else {
            let failure = format!("the member does not serve {kind} in {api_version}; install its CRD there");
            return Ok(Outcome { failure: Some(failure), ..self.outcome });
        };
        let (resource, name) = (&served.resource, format!("{kind} {}", self.manifest.name()));
        let copies = self.member.copies(resource).context("the connection was closed")?;
        let api = self.member.client.api(resource, self.manifest.namespace());

        let mut converged = self.converge(&api, &copies, resource).await;
        if matches!(converged, Ok(Some(true))) {
            converged = self.offer_dropped(&api, &copies).await.map(|()| Some(true));
        }
        match converged {
            Ok(Some(step)) => self.reflect(resource, step).await,
            Ok(None) => self.outcome.report = self.last.cloned(),
            Err(error) if error.downcast_ref().is_some_and(ApiError::is_conflict) => return Err(error),
            Err(error) => {
                self.reflect(resource, false).await;
                // If the object could not even be read, what was known of it still stands.
                self.outcome.report = self.outcome.report.take().or_else(|| self.last.cloned());
                self.outcome.is_rejected = error.downcast_ref().is_some_and(ApiError::is_rejection);
                self.outcome.failure = Some(format!("cannot apply {name}: {error:#}"));
            }
        }
        Ok(self.outcome)
    }

    /// Whether the object is now as the manifest says; `None` if it has finished and gone.
    async fn converge(&mut self, api: &Api, copies: &Copies, resource: &ApiResource) -> Result<Option<bool>> {
        let name = self.manifest.name().to_owned();
        let namespace = if resource.namespaced { self.manifest.namespace() } else { "" };
        self.observed = match copies.find(&Key::new(namespace, &name), self.priority).await? {
            Sighting::Known(copy) => copy,
            Sighting::Unwatched => {
                self.outcome.recheck = Some(POLL);
                api.get(&name).await?
            }
        };
        let (member, meters) = (self.member, &self.member.courier.meters);
        let mut step = self.step().await?;
        if step == Step::Create && !self.is_suspended() && member.may_write(self.pass).await? {
            let created = api.create(&self.stamped(self.manifest.clone())).await;
            // One that got no answer may have been made all the same.
            if !created.as_ref().is_err_and(|error| error.code().is_some()) {
                member.count_later();
            }
            match meters.creates.count(&member.name, &self.manifest, created) {
                Ok(Lean(created)) => return Ok(Some(self.accept(copies, created))),
                // The member's own objects are not watched. One of that name fails a create in several ways.
                Err(error) if error.code().is_some() => {
                    self.observed = Some(api.get(&name).await.ok().flatten().ok_or(error)?);
                    step = self.step().await?;
                }
                Err(error) => return Err(error.into()),
            }
        }
        let is_write = matches!(step, Step::Create | Step::Update(_) | Step::Repair(_)) && !self.is_suspended();
        if is_write && !member.may_write(self.pass).await? {
            let is_newer = self.observed.as_ref().is_some_and(|copy| restore::is_newer(copy, self.work, 0));
            self.outcome.paused = withheld::describe(&self.manifest, &step, self.observed.as_ref(), is_newer);
            self.outcome.withheld = true;
            return Ok(Some(false));
        }
        let (update, is_repair) = match step {
            Step::Keep => return Ok(Some(true)),
            Step::Finished => return Ok(None),
            _ if self.is_suspended() => {
                self.outcome.withheld = true;
                return Ok(Some(false));
            }
            Step::Create => return Ok(Some(false)),
            Step::Blocked(why) => {
                self.outcome.is_rejected = self.observed.as_ref().is_some_and(|copy| !copy.is_terminating());
                self.outcome.failure = Some(why);
                return Ok(Some(false));
            }
            Step::Update(update) => (self.stamped(update), false),
            Step::Repair(update) => (self.stamped(update), true),
        };
        if is_repair && let Some(wait) = member.repairs.wait(self.key, Instant::now()) {
            let why = "something on the member keeps changing it back, so it is repaired less and less often";
            (self.outcome.failure, self.outcome.recheck) = (Some(why.into()), Some(wait));
            return Ok(Some(false));
        }
        let Lean(updated) = meters.updates.count(&member.name, &update, api.replace(&update).await)?;
        if self.observed.as_ref().is_some_and(|copy| restore::is_anothers(copy, self.work)) {
            member.count_later();
        }
        if is_repair && updated.resource_version() != update.resource_version() {
            tracing::info!(cluster = member.name, kind = update.kind(), key = %Key::of(&update), "undid an edit");
            member.repairs.count(self.key, Instant::now());
        }
        Ok(Some(self.accept(copies, updated)))
    }

    /// Notes the fields that the member has dropped, and from time to time tries whether it would take them now.
    async fn offer_dropped(&mut self, api: &Api, copies: &Copies) -> Result<()> {
        let Some(observed) = self.observed.as_ref().filter(|it| !dropped::fields(&self.manifest, it).is_empty()) else {
            return Ok(());
        };
        // What is left to the member on purpose has not been dropped.
        let interpreter = &*self.member.courier.interpreter;
        let permit = interpreter.copy_permit(&self.manifest).await;
        let Some(update) = retain::merge(interpreter, &self.manifest, observed)? else { return Ok(()) };
        drop(permit);
        self.outcome.dropped = dropped::fields(&update, observed);
        if self.outcome.dropped.is_empty() || self.is_suspended() || !self.member.may_write(self.pass).await? {
            return Ok(());
        }
        let (is_due, next) = self.member.offers.take_due(self.key, Instant::now());
        self.outcome.recheck = self.outcome.recheck.into_iter().chain([next]).min();
        // A member that knows a field by now may refuse to add it, and has the copy all the same.
        if is_due
            && let Ok(Lean(tried)) = api.clone().dry_run().replace(&update).await
            && dropped::fields(&update, &tried) != self.outcome.dropped
        {
            let meter = &self.member.courier.meters.updates;
            let Lean(updated) = meter.count(&self.member.name, &update, api.replace(&update).await)?;
            self.outcome.dropped = dropped::fields(&update, &updated);
            self.accept(copies, updated);
        }
        Ok(())
    }

    fn stamped(&self, mut object: Value) -> Value {
        restore::stamp(&mut object, self.work, self.member.brake.epoch());
        object
    }

    async fn step(&self) -> Result<Step> {
        self.member.check_copy(self.work, self.observed.as_ref()).await?;
        let interpreter = &*self.member.courier.interpreter;
        let _permit = interpreter.copy_permit(&self.manifest).await;
        let step = apply::step(interpreter, &self.manifest, &self.digest, self.observed.as_ref(), self.last)?;
        let is_karmadas =
            inherit::work::is_inherited(self.work) && self.last.is_none_or(|it| it.applied_digest.is_empty());
        let is_met = |copy: &Value| is_karmadas && inherit::work::is_met(interpreter, &self.manifest, copy);
        Ok(if matches!(step, Step::Update(_)) && self.observed.as_ref().is_some_and(is_met) {
            Step::Keep
        } else {
            step
        })
    }

    fn is_suspended(&self) -> bool {
        self.work.spec.suspend_dispatching == Some(true)
    }

    fn accept(&mut self, copies: &Copies, answer: Value) -> bool {
        copies.record(&answer);
        self.member.lane_of(self.key).into_iter().for_each(|lane| lane.wrote(self.key, answer.resource_version()));
        self.observed = Some(answer);
        true
    }

    /// Reports on our copy. The digests move only when the member has what the manifest says.
    async fn reflect(&mut self, resource: &ApiResource, converged: bool) {
        let Some(copy) = self.observed.as_ref().filter(|copy| ownership::owner(&self.manifest, copy) == Owner::Us)
        else {
            return;
        };
        let interpreter = &self.member.courier.interpreter;
        let _permit = interpreter.copy_permit(copy).await;
        let state = interpreter.reflect_status(copy).and_then(|status| Ok((status, interpreter.health(copy)?)));
        let (status, health) = state.unwrap_or_else(|error| {
            self.outcome.failure = Some(format!("cannot read its status: {error}"));
            (None, Health::Unknown)
        });
        let status = status.filter(|status| verdict::fits(status, &self.manifest));
        let (applied_digest, accepted_digest) = match self.last {
            _ if converged => (self.digest.clone(), retain::fingerprint(&self.manifest, copy)),
            Some(last) => (last.applied_digest.clone(), last.accepted_digest.clone()),
            None => Default::default(),
        };
        let identifier = ResourceIdentifier {
            ordinal: self.ordinal as i64,
            group: resource.group.to_string(),
            version: resource.version.to_string(),
            kind: resource.kind.to_string(),
            resource: resource.plural.to_string(),
            namespace: self.manifest.namespace().into(),
            name: self.manifest.name().into(),
        };
        self.outcome.report = Some(ManifestStatus { identifier, status, health, applied_digest, accepted_digest });
    }
}
