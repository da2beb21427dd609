//! Brings one object on a member to its manifest, and reads back its state.

mod drift;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use flotilla_api::{
    binding::Health,
    policy::DriftMode,
    work::{ManifestStatus, Repair, ResourceIdentifier, Work},
};
use flotilla_object::{ApiResource, Lean, ObjectExt};
use flotilla_plan::{
    apply::{
        self, Step,
        drift::{hold, is_observed, restraint, was_applied},
        dropped,
        ownership::{self, Owner},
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

/// How often an object is read while it cannot be watched.
const POLL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Outcome {
    /// The state of our copy, if there is one.
    pub report: Option<ManifestStatus>,
    pub failure: Option<String>,
    /// The failure is the member's no, which asking again will not change.
    pub is_rejected: bool,
    /// A write was called for, and is suspended, paused, held or only observed.
    pub withheld: bool,
    /// The write that waits for the end of a pause.
    pub paused: Option<String>,
    pub recheck: Option<Duration>,
    /// The fields that the member has left out.
    pub dropped: Vec<String>,
    /// How the member differs, where that is left as it is.
    pub drift: Option<String>,
    /// Why the copy is held.
    pub hold: Option<String>,
    pub repair: Option<Repair>,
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
        let digest = apply::wanted_digest(work, &manifest, member.courier.interpreter.retention_digest(&manifest));
        let (observed, outcome) = Default::default();
        Self { member, pass, key, priority, work, ordinal, manifest, digest, last, observed, outcome }
    }

    /// An error is a write that lost a race, which is retried and not reported.
    pub async fn apply(mut self, discovery: &Discovery) -> Result<Outcome> {
        let (api_version, kind) = (self.manifest.api_version(), self.manifest.kind());
        let Some(served) = discovery.resolve(api_version, kind).filter(|served| served.stored) else {
            let failure = format!("the member does not serve {kind} in {api_version}; install its CRD there");
            self.outcome.drift = is_observed(self.work).then(|| failure.clone());
            return Ok(Outcome { failure: Some(failure), ..self.outcome });
        };
        let (resource, name) = (&served.resource, format!("{kind} {}", self.manifest.name()));
        let copies = self.member.copies(resource).context("the connection was closed")?;
        let api = self.member.client.api(resource, self.manifest.namespace());

        let mut converged = self.converge(&api, &copies, resource).await;
        if matches!(converged, Ok(Some(true))) {
            converged = self.offer_dropped(&api, &copies).await.map(|()| Some(true));
        }
        self.outcome.hold = self.observed.as_ref().and_then(hold);
        match converged {
            Ok(Some(_)) if self.observed.is_none() && self.outcome.drift.is_some() && !self.outcome.withheld => {
                // The digests must last, or the copy that somebody has deleted would be made again.
                let missing = |last| ManifestStatus { status: None, health: Health::Unhealthy, ..last };
                self.outcome.report = self.last.cloned().map(missing);
            }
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
        let was_applied = was_applied(self.last, &self.digest);
        let is_compared =
            is_observed(self.work) || was_applied && self.work.spec.flotilla.drift.mode == DriftMode::Report;
        if self.observed.is_none() && is_compared {
            self.observed = api.get(&name).await?;
        }
        let mut step = self.step().await?;
        if step == Step::Create && !is_compared && !self.is_suspended() && member.may_write(self.pass).await? {
            let created = api.create(&self.stamped(self.manifest.clone())).await;
            // One that got no answer may have been made all the same.
            if !created.as_ref().is_err_and(|error| error.code().is_some()) {
                member.count_later();
            }
            match meters.creates.count(&member.name, &self.manifest, created) {
                Ok(Lean(created)) => {
                    self.outcome.repair = was_applied.then(|| Repair { count: 1, ..Repair::default() });
                    return Ok(Some(self.accept(copies, created)));
                }
                // The member's own objects are not watched. One of that name fails a create in several ways.
                Err(error) if error.code().is_some() => {
                    self.observed = Some(api.get(&name).await.ok().flatten().ok_or(error)?);
                    step = self.step().await?;
                }
                Err(error) => return Err(error.into()),
            }
        }
        if let Some(restraint) = restraint(self.work, &step, self.observed.as_ref(), was_applied) {
            return self.compare(api, restraint).await.map(Some);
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
        let drifted: Option<Value> = if is_repair { api.get(&name).await? } else { None };
        let Lean(updated) = meters.updates.count(&member.name, &update, api.replace(&update).await)?;
        drifted.iter().for_each(|before| self.note_repair(before, &updated));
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
        let Some(update) = apply::update(interpreter, &self.manifest, observed, self.ignored())? else { return Ok(()) };
        drop(permit);
        self.outcome.dropped = dropped::fields(&update, observed);
        let is_left_alone = self.is_suspended() || is_observed(self.work) || hold(observed).is_some();
        if self.outcome.dropped.is_empty() || is_left_alone || !self.member.may_write(self.pass).await? {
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
        let step =
            apply::step(interpreter, &self.manifest, &self.digest, self.observed.as_ref(), self.last, self.ignored())?;
        let is_karmadas =
            inherit::work::is_inherited(self.work) && self.last.is_none_or(|it| it.applied_digest.is_empty());
        let is_met = |copy: &Value| is_karmadas && inherit::work::is_met(interpreter, &self.manifest, copy);
        Ok(if matches!(step, Step::Update(_)) && self.observed.as_ref().is_some_and(is_met) {
            Step::Keep
        } else {
            step
        })
    }

    fn ignored(&self) -> &[String] {
        &self.work.spec.flotilla.drift.ignore_fields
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
            _ if converged => (self.digest.clone(), apply::accepted_digest(&self.manifest, copy, self.ignored())),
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
