//! The interpreter that the reconcilers use. For each operation the first of these that handles it answers:
//! a customization's script, a webhook, the built-in rules, the CRD's scale subresource.
//!
//! Scripts and webhooks block the pass that asks them. `permits` bounds how many passes that can be, `recent` keeps a
//! failure from being paid for again and again, and `hook` stops calling a webhook that is down.

mod chain;
mod hook;
mod permits;
mod recent;
mod sources;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use flotilla_api::names::Identity;
use flotilla_lua::World;
use flotilla_object::{ObjectExt, digest};
use flotilla_plan::interpret::{
    InterpretError, Result,
    customization::{self, Answer, Operation, Question},
};
use flotilla_runtime::{Backoff, Client, Priority, Queue, clock};
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;

pub use self::sources::{Affected, Sources};
use self::{
    permits::{Permit, Permits},
    recent::Recent,
    sources::Source,
};

/// A script that failed will mostly fail again, unless the machine was too busy for it.
const SCRIPT_BACKOFF: Backoff = Backoff::new(Duration::from_secs(5), Duration::from_secs(600));
const WEBHOOK_BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));
const LONGEST_MESSAGE: usize = 700;

pub struct LiveInterpreter {
    pub sources: Sources,
    client: Client,
    templates: Arc<Queue<Identity>>,
    permits: Arc<Permits>,
    recent: Recent,
}

impl LiveInterpreter {
    /// A template goes back on `templates` when a permit is free, and when its failure is due another try.
    pub fn new(client: Client, sources: Sources, templates: Arc<Queue<Identity>>) -> Arc<Self> {
        let queue = templates.clone();
        let permits = Permits::new(move |template, priority| queue.add(template, priority));
        Arc::new(Self { sources, client, templates, permits, recent: Recent::default() })
    }

    /// To be held for a pass over a template. `None` means that the pass must wait, and will be queued again.
    pub fn template_permit(&self, template: &Identity, priority: Priority) -> Option<Permit> {
        let may_block = self.sources.handle_kind(&template.group, &template.kind, |it| !it.is_about_a_copy());
        self.permits.take(template, priority, may_block)
    }

    /// To be held while asking about a member's copy, and never while waiting for the member.
    pub async fn copy_permit(&self, manifest: &Value) -> Option<OwnedSemaphorePermit> {
        let (group, kind) = (manifest.group(), manifest.kind());
        if !self.sources.handle_kind(group, kind, Operation::is_about_a_copy) {
            return None;
        }
        self.permits.for_copies(group, kind).acquire_owned().await.ok()
    }

    /// Changes with the script or the webhook that says what is retained of a copy; `None` if there is neither.
    pub fn retention_digest(&self, manifest: &Value) -> Option<String> {
        self.sources.find(Operation::Retain, manifest).map(|source| source.digest())
    }

    fn consult(&self, source: &Source, question: &Question) -> Result<Option<Answer>> {
        let (input, now) = (digest(&(source.digest(), question)), Instant::now());
        let is_down = || source.hook().and_then(|hook| hook.outage(question.object, now));
        let (message, wait) = match self.recent.failure(&input, now).or_else(is_down) {
            Some(known) => known,
            None => match self.call(source, question) {
                Ok(answer) => return Ok(answer),
                Err(message) => {
                    let backoff = if source.hook().is_some() { WEBHOOK_BACKOFF } else { SCRIPT_BACKOFF };
                    (message.clone(), self.recent.fail(input, message, backoff, Instant::now()))
                }
            },
        };
        // A Work that fails is tried again by its own queue, but a template that is held is not.
        if !question.operation.is_about_a_copy() {
            self.templates.add_after(Identity::of(question.object), Priority::Replay, wait);
        }
        let who = source.hook().map(|hook| format!("{} by the webhook {}: ", question.operation.name(), hook.id));
        Err(InterpretError(who.unwrap_or_default().chars().chain(message.chars()).take(LONGEST_MESSAGE).collect()))
    }

    fn call(&self, source: &Source, question: &Question) -> std::result::Result<Option<Answer>, String> {
        let scripts = match source {
            Source::Webhook(hook) => return hook.ask(&self.client, question).map(Some),
            Source::Scripts(scripts) => scripts,
        };
        // What a script prints may hold a Secret.
        let (world, function) = (World { now: clock::now(), print: |_| {} }, question.operation.function());
        let answers = scripts.iter().map(|(name, script)| {
            flotilla_lua::ask(script, question, world)
                .map_err(|error| format!("{function} of the customization {name}: {error}"))
        });
        answers.collect::<std::result::Result<_, _>>().map(customization::merge)
    }
}
