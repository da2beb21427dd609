//! Writes the status of propagation and override policies, once for each burst of changes.

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use flotilla_api::{
    names::Identity,
    overrides::OverridePolicy,
    policy::{OverrideStatus, Policy},
};
use flotilla_plan::{render::overrides, report::policy};
use flotilla_runtime::{Key, Priority, Queue, Task, clock};
use parking_lot::Mutex;

use super::Context;
use crate::cache::{Lookup, PolicyIndex, WorkIndex};

const WORKERS: usize = 4;
/// A status is written when nothing has changed for this long,
const CALM: Duration = Duration::from_millis(250);
/// or when it has waited this long.
const PATIENCE: Duration = Duration::from_secs(10);
/// An edited policy must not be called ready for what it held before the edit.
const PATIENCE_AFTER_EDIT: Duration = Duration::from_secs(60);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    /// By its id, which is what its templates bear.
    Policy(String),
    Override(Key),
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Policy(id) => write!(f, "the policy with the id {id}"),
            Self::Override(key) => write!(f, "the override {key}"),
        }
    }
}

pub struct Statuses {
    queue: Arc<Queue<Subject>>,
    /// The first and the last change that no status tells of yet.
    due: Mutex<HashMap<Subject, (Instant, Instant)>>,
}

impl Statuses {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { queue: Queue::new("policy-statuses"), due: Mutex::default() })
    }

    pub fn touch(&self, subject: Subject) {
        let (now, mut due) = (Instant::now(), self.due.lock());
        if let Some((_, last)) = due.get_mut(&subject) {
            return *last = now;
        }
        due.insert(subject.clone(), (now, now));
        self.queue.add_after(subject, Priority::Replay, CALM);
    }

    pub fn run(cx: Arc<Context>) -> Task {
        cx.statuses.queue.clone().run(WORKERS, move |subject, _| reconcile(cx.clone(), subject))
    }
}

fn must_wait(cx: &Context, subject: &Subject, patience: Duration) -> bool {
    let (is_loading, is_busy) = (cx.templates.is_loading(), cx.template_queue.backlog() > 0);
    let mut due = cx.statuses.due.lock();
    let (first, last) = *due.entry(subject.clone()).or_insert_with(|| (Instant::now(), Instant::now()));
    let waits = is_loading || (first.elapsed() < patience && (is_busy || last.elapsed() < CALM));
    match waits {
        true => {
            cx.statuses.queue.add_after(subject.clone(), Priority::Replay, if is_busy { CALM * 2 } else { CALM / 2 })
        }
        false => drop(due.remove(subject)),
    }
    waits
}

async fn reconcile(cx: Arc<Context>, subject: Subject) -> Result<()> {
    match &subject {
        Subject::Policy(id) => {
            let found =
                cx.policies.find(&PolicyIndex::Id(id.clone())).pop().filter(|it| !it.0.metadata.is_terminating());
            let is_edited =
                found.as_ref().is_some_and(|it| it.0.status.observed_generation != it.0.metadata.generation);
            let waits = must_wait(&cx, &subject, if is_edited { PATIENCE_AFTER_EDIT } else { PATIENCE });
            match found.filter(|_| !waits) {
                Some(cached) => of_policy(&cx, id, &cached.0).await,
                None => Ok(()),
            }
        }
        Subject::Override(key) => {
            let waits = must_wait(&cx, &subject, PATIENCE);
            match cx.overrides.store(&key.namespace).get(key).filter(|_| !waits) {
                Some(cached) => {
                    let scopes = cached.patterns().into_iter().map(Into::into);
                    of_override(&cx, &cached.0, scopes.flat_map(|scope| cx.templates.covered_by(&scope)).collect())
                        .await
                }
                None => Ok(()),
            }
        }
    }
}

async fn of_policy(cx: &Context, id: &String, stored: &Policy) -> Result<()> {
    let held = cx.templates.claimed_by(id);
    let is_ready = |template: &&Identity| cx.bindings.of(template).is_some_and(|binding| binding.is_ready);
    let unready = Vec::from_iter(held.iter().filter(|template| !is_ready(template)).cloned());
    let first = unready.first().and_then(|template| cx.bindings.of(template)).map(|it| it.parse()).transpose()?;
    let status = policy::status(stored, held.len(), &unready, first.as_ref(), clock::now());
    if status != stored.status {
        let namespace = &stored.metadata.namespace;
        let api = cx.client.api(cx.policies.resource(namespace), namespace);
        cx.policies.store(namespace).record(api.replace_status(&Policy { status, ..stored.clone() }).await?);
    }
    Ok(())
}

async fn of_override(cx: &Context, stored: &OverridePolicy, covered: BTreeSet<Identity>) -> Result<()> {
    let is_settled_by_name =
        stored.spec.resource_selectors.iter().all(|it| it.label_selector.is_none() && !it.is_wildcard());
    let is_selected = |id: &&Identity| match is_settled_by_name {
        _ if !cx.works.has(&WorkIndex::Template((*id).clone())) => false,
        true => true,
        false => match cx.templates.lookup(id) {
            Ok(Lookup::Found(views)) => {
                views.iter().any(|it| overrides::selects(stored, &it.object, &cx.served.versions(id)))
            }
            _ => false,
        },
    };
    let matched = covered.iter().filter(is_selected).count() as i64;
    let status = OverrideStatus { observed_generation: stored.metadata.generation, matched };
    if status != stored.status {
        let namespace = &stored.metadata.namespace;
        let api = cx.client.api(cx.overrides.resource(namespace), namespace);
        cx.overrides.store(namespace).record(api.replace_status(&OverridePolicy { status, ..stored.clone() }).await?);
    }
    Ok(())
}
