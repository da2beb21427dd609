//! Carries out on a member what the cause on a withdrawn Work allows. Nothing else deletes a copy.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, bail};
use flotilla_api::{
    keys::{condition, finalizer, reason},
    names::Identity,
    work::Work,
};
use flotilla_object::{Condition, Conditions, ObjectExt, split_api_version};
use flotilla_plan::apply::{
    drift, ownership,
    removal::{self, Cause, Fate, occupants::Verdict},
    retain,
};
use flotilla_runtime::{ApiError, Deletion, Key, Manner, Priority, clock, discovery::Discovery};
use serde_json::Value;

use super::{brake::Pass, claims, connection::Member, copies::work_of, occupants};

/// What is in the way is looked at again after a quarter of the time that it has been, within these bounds.
const PAUSE_SECONDS: (i64, i64) = (1, 30);

struct Removal<'a> {
    member: &'a Member,
    pass: &'a Pass<'a>,
    discovery: &'a Discovery,
    key: &'a Key,
    work: &'a Work,
    cause: Cause,
    /// Since the Work was deleted.
    seconds: i64,
}

enum Progress {
    Done,
    /// It is to be tried again shortly, and why if that may last.
    Later(Option<String>),
    /// It is being deleted, and has these finalizers.
    Ending(String),
    Kept(String),
    Paused,
    Held(String),
}

pub async fn work(member: &Arc<Member>, pass: &Pass<'_>, discovery: &Discovery, key: &Key, work: &Work) -> Result<()> {
    // The control plane has the next word on a Work without a cause, and on one whose copy is kept.
    let is_open = work.metadata.has_finalizer(finalizer::WORK) && removal::obstacle(work).is_none_or(|it| !it.is_final);
    let Some(cause) = Cause::on(work).filter(|_| is_open) else { return Ok(()) };
    let seconds = work.metadata.deletion_timestamp.map_or(0, |time| clock::now().seconds_since(time));
    let removal = Removal { member, pass, discovery, key, work, cause, seconds };

    let mut manifests = Vec::from_iter(work.spec.workload.manifests.iter().rev());
    manifests.sort_by_key(|manifest| removal::is_container(&Identity::of(manifest)));
    let mut kept = Vec::new();
    let later = || {
        let pause = Duration::from_secs((seconds / 4).clamp(PAUSE_SECONDS.0, PAUSE_SECONDS.1).unsigned_abs());
        member.lane_of(key).into_iter().for_each(|lane| lane.add_after(key.clone(), Priority::Replay, pause));
        Ok(())
    };
    for manifest in manifests {
        let name = format!("{} {}", manifest.kind(), manifest.name());
        match removal.object(manifest).await {
            Ok(Progress::Done) => {}
            Ok(Progress::Kept(why)) => kept.push(format!("{name} is not deleted, since {why}")),
            Ok(Progress::Paused) => {
                removal.report(reason::PAUSED, format!("the cluster is paused, and {name} is to be removed"));
                return Ok(());
            }
            Ok(Progress::Held(why)) => {
                let message = format!("{name} is to be removed, and is held: {why}");
                removal.report_with(reason::APPLIED_FAILED, message, Some(why));
                return later();
            }
            Ok(Progress::Later(why)) => {
                why.iter().for_each(|why| removal.report(reason::STILL_OCCUPIED, format!("{name} stays while {why}")));
                return later();
            }
            Ok(Progress::Ending(finalizers)) => {
                removal.report(
                    reason::APPLIED_FAILED,
                    format!("{name} is being deleted, with the finalizers [{finalizers}]"),
                );
                return later();
            }
            Err(error) => {
                if !error.downcast_ref().is_some_and(ApiError::is_conflict) {
                    removal.report(reason::APPLIED_FAILED, format!("cannot remove {name}: {error:#}"));
                }
                return Err(error);
            }
        }
    }
    if !kept.is_empty() {
        removal.report(reason::KEPT_ON_MEMBER, kept.join("; "));
        return Ok(());
    }
    member.courier.release(work).await
}

impl Removal<'_> {
    async fn object(&self, manifest: &Value) -> Result<Progress> {
        let Self { member, discovery, work, cause, .. } = *self;
        let id = Identity::of(manifest);
        let Some(resource) = discovery.versions(&id.group, &id.kind).next() else {
            // A kind that is not served has no objects; a group that does not answer may have.
            if discovery.failed().any(|failed| split_api_version(failed).0 == id.group) {
                bail!("the member's API {} does not answer", manifest.api_version());
            }
            return Ok(Progress::Done);
        };
        let resource = discovery.resolve(manifest.api_version(), &id.kind).map_or(resource, |it| &it.resource);
        let api = member.client.api(resource, &id.namespace);
        let found = api.get_served::<Value>(&id.name).await?;
        let Some(mut copy) = found.filter(|copy| self.is_own(manifest, copy)) else { return Ok(Progress::Done) };

        let fate = removal::fate(cause, work, &id);
        if fate == Fate::Leave {
            return Ok(Progress::Done);
        }
        if let Some(why) = drift::hold(&copy).filter(|_| !copy.is_terminating()) {
            return Ok(Progress::Held(why));
        }
        if fate != Fate::Orphan && copy.is_terminating() {
            let finalizers = copy.list_at(&["metadata", "finalizers"]).iter().filter_map(Value::as_str);
            return Ok(if cause.is_awaited() {
                Progress::Ending(Vec::from_iter(finalizers).join(", "))
            } else {
                Progress::Done
            });
        }
        if fate == Fate::DeleteIfEmpty {
            match occupants::judge(member, &copy, cause, self.seconds).await? {
                Verdict::Empty => {}
                Verdict::Emptying => return Ok(Progress::Later(None)),
                Verdict::Occupied(why) => return Ok(Progress::Later(Some(why))),
                Verdict::Kept(why) => return Ok(Progress::Kept(why)),
            }
        }
        member.check_copy(work, Some(&copy)).await?;
        if member.may_write(self.pass).await? {
            member.count_deletion(self.key).await?;
        }
        // The member has just answered, so nothing long stands between this look and the deed.
        if !member.courier.is_withdrawn(work).await? {
            return Ok(Progress::Later(None));
        }
        if !member.may_write(self.pass).await? {
            return Ok(Progress::Paused);
        }
        let meters = &member.courier.meters;
        if fate == Fate::Orphan {
            retain::release(&mut copy);
            meters.updates.count(&member.name, manifest, api.replace::<Value>(&copy).await)?;
            return Ok(Progress::Done);
        }
        if fate == Fate::DeleteSparingClaims && !claims::cut_loose(&member.client, &api, &copy).await? {
            return Ok(Progress::Later(None));
        }
        let manner = if cause.is_awaited() { Manner::Foreground } else { Manner::Background };
        let deletion = Deletion { manner, ..Deletion::of(copy.uid()) };
        meters.deletes.count(&member.name, manifest, api.delete(&id.name, deletion).await)?;
        tracing::info!(cluster = member.name, object = %id, cause = cause.name(), "deleted a copy");
        Ok(if cause.is_awaited() { Progress::Later(None) } else { Progress::Done })
    }

    /// Another Work may have taken the copy over since.
    fn is_own(&self, manifest: &Value, copy: &Value) -> bool {
        let mut marked = manifest.clone();
        self.member.courier.mark(&mut marked, self.work);
        ownership::may_delete(&marked, copy) && [self.key, &Key::default()].contains(&&work_of(copy))
    }

    fn report(&self, reason: &str, message: String) {
        self.report_with(reason, message, None);
    }

    fn report_with(&self, reason: &str, message: String, hold: Option<String>) {
        let (condition, mut status) =
            (Condition::new(condition::APPLIED, false, reason, message), self.work.status.clone());
        status.conditions.set(condition.at_generation(self.work.metadata.generation), clock::now());
        match hold {
            Some(why) => status.conditions.set(Condition::new(condition::HELD, true, "Held", why), clock::now()),
            None => status.conditions.unset(condition::HELD),
        }
        self.member.courier.report(self.key, self.work, status);
    }
}
