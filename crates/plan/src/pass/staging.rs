//! What the rollouts that cover a template give each cluster.

use std::{cell::RefCell, collections::BTreeMap, sync::Arc};

use flotilla_api::{binding::Binding, rollout::Step, work::Work};
use flotilla_object::{ObjectExt, Time};

use super::{Life, Snapshot};
use crate::{
    apply::removal::Cause,
    claim::skip,
    interpret::{self, InterpretError},
    reason::Behind,
    rollout::{Cover, Entry, Revision, Slot, Timeline},
};

/// What one cluster's copy is to be.
#[derive(Clone)]
pub(super) enum Given {
    /// The template as it now is.
    Latest,
    Earlier(Arc<Revision>),
    /// What it is. There is none to make, or what to make it from is lost.
    Unchanged,
    /// With whether that is because its template was deleted, rather than not there yet.
    Nothing {
        is_deletion: bool,
    },
}

/// What the cluster's release calls for, and its step has not come to.
#[derive(Clone)]
pub(super) enum Later {
    Update(Given),
    Removal,
}

#[derive(Clone)]
pub(super) struct Ruling {
    pub given: Given,
    pub later: Option<Later>,
    /// Among policies, one that has the object wins over one that has not, and the later release over the earlier.
    rank: (bool, Time),
}

pub(super) struct Staging<'a> {
    snapshot: Snapshot<'a>,
    /// Of the template as it now is. While it cannot be interpreted, every copy stays as it is.
    pub latest: Result<Arc<Revision>, InterpretError>,
    /// What runs, if a policy covers it that has it in no release.
    pub found: Option<Arc<Revision>>,
    /// The covers that have a say.
    pub active: Vec<&'a Cover>,
    loaded: RefCell<BTreeMap<String, Option<Arc<Revision>>>>,
}

impl<'a> Snapshot<'a> {
    /// `None` if every cluster gets the template as it now is.
    pub(super) fn staging(&self, binding: Option<&Binding>) -> Option<Staging<'a>> {
        let active = Vec::from_iter(self.covers.iter().filter(|it| it.is_covered() || it.rollout.holds(self.id)));
        active.first()?;
        let served = if self.overrides.is_empty() { Vec::new() } else { self.around.served() };
        let mut latest =
            Revision::of(self.around.interpreter(), self.template, &served, self.overrides, &self.allowed())
                .map(Arc::new);
        let mut found = None;
        let open = Vec::from_iter(active.iter().copied().filter(|it| it.is_covered() && it.rollout.is_open(self.id)));
        if let Some(revision) = latest.clone().ok().filter(|_| !open.is_empty()) {
            match self.find(&revision, binding, &open) {
                Ok(running) => found = running,
                Err(error) => latest = Err(error),
            }
        }
        Some(Staging { snapshot: *self, latest, found, active, loaded: RefCell::default() })
    }

    /// What runs is taken from the Works, since the template may have been edited a moment after the policy was made.
    fn find(
        &self,
        latest: &Arc<Revision>,
        binding: Option<&Binding>,
        open: &[&Cover],
    ) -> interpret::Result<Option<Arc<Revision>>> {
        let works = Vec::from_iter(self.works.iter().filter(|work| Cause::on(work).is_none()));
        if works.is_empty() {
            // What was applied just before the policy may have its dependencies still on their way.
            let created = self.template.str_at(&["metadata", "creationTimestamp"]).parse::<Time>().ok();
            let is_older = |it: &&Cover| created.is_some() && created <= it.rollout.policy.metadata.creation_timestamp;
            let is_due = self.needs.iter().any(|need| need.includes(self.template)) && open.iter().any(is_older);
            return Ok((is_due || skip::is_namespace(self.id)).then(|| latest.clone()));
        }
        for work in works.iter().filter(|_| !interpret::runs_once(self.id)) {
            if !self.is_rendered_from(work, self.template, self.overrides, binding)? {
                return latest.as_found(self.around.interpreter(), &works).map(|found| Some(found.into()));
            }
        }
        Ok(Some(latest.clone()))
    }
}

impl Staging<'_> {
    pub fn rule(&self, cluster: &str) -> Ruling {
        let rulings = self.active.iter().filter_map(|cover| self.ruling_of(cover, cluster));
        let best = rulings.max_by_key(|it| (it.rank, matches!(it.given, Given::Latest), it.later.is_some()));
        best.unwrap_or_else(|| Ruling::at_once(self.latest_if_any(), Time::default()))
    }

    /// `None` if the policy has no say on this cluster.
    pub fn ruling_of(&self, cover: &Cover, cluster: &str) -> Option<Ruling> {
        let Snapshot { id, .. } = self.snapshot;
        if self.latest.is_err() {
            return Some(Ruling::at_once(Given::Unchanged, Time::default()));
        }
        let (timeline, standing) = (cover.rollout.timeline(id), cover.rollout.standing(cluster));
        let entry = |release| timeline.and_then(|timeline| timeline.entry(release));
        let (now, before) = (entry(standing.release), entry(standing.previous));
        let stay = |later| {
            let revision = before.and_then(|before| before.slot.revision());
            let given = revision.map_or(Given::Unchanged, |revision| self.given(cover, revision));
            Ruling {
                given,
                later: Some(later),
                rank: (revision.is_some(), before.map(|it| it.time).unwrap_or_default()),
            }
        };
        Some(match now {
            Some(Entry { slot: Slot::Revision(revision), time, .. }) => {
                let is_queued = standing.step == Some(Step::Dependencies)
                    && !timeline.is_some_and(|timeline: &Timeline| timeline.goes_first)
                    && before.is_some_and(|before| before.slot.revision() != Some(revision));
                let given = self.given(cover, revision);
                if is_queued { stay(Later::Update(given)) } else { Ruling::at_once(given, *time) }
            }
            // Other policies' objects may be waiting for it.
            Some(Entry { slot: Slot::Absent, .. }) if skip::is_namespace(id) => return None,
            Some(Entry { slot: Slot::Absent, since, .. }) => {
                let has_copy = self.snapshot.work_in(cluster).is_some_and(|work| Cause::on(work).is_none());
                match standing.step.is_some() && has_copy {
                    true => stay(Later::Removal),
                    false => Ruling::nothing(*since > 0 && !cover.rollout.policy.status.is_rolled_back()),
                }
            }
            _ if !cover.is_covered() => return None,
            _ => match (&self.found, &self.latest) {
                (Some(found), Ok(latest)) if Arc::ptr_eq(found, latest) => {
                    Ruling::at_once(Given::Latest, Time::default())
                }
                (Some(found), _) => Ruling::at_once(Given::Earlier(found.clone()), Time::default()),
                (None, _) => Ruling::nothing(false),
            },
        })
    }

    /// The UID of the template that the cluster's copy is to be made from, if it is to be made.
    pub fn uid_of<'g>(&'g self, given: &'g Given) -> Option<&'g str> {
        match given {
            Given::Latest => Some(self.snapshot.template.uid()),
            Given::Earlier(revision) => Some(revision.template.uid()),
            Given::Unchanged | Given::Nothing { .. } => None,
        }
    }

    pub fn latest_id(&self, cover: &Cover) -> Option<String> {
        self.latest.as_ref().ok()?.id(cover.rollout.salt.as_deref())
    }

    pub fn is_rolled_back(&self) -> bool {
        self.active.iter().any(|cover| cover.rollout.policy.status.is_rolled_back())
    }

    pub fn title(&self) -> String {
        let chief = self.active.iter().min_by_key(|cover| !cover.is_selected);
        chief.map(|cover| cover.rollout.policy.title()).unwrap_or_default()
    }

    /// Of these clusters, those that have a copy of something other than the template as it now is.
    pub fn behind<'n>(&self, clusters: impl Iterator<Item = &'n str>) -> Option<Behind> {
        let has_work = |name: &&str| self.snapshot.work_in(name).is_some_and(|work: &Work| Cause::on(work).is_none());
        let lagging = clusters.filter(has_work).filter(|name| !matches!(self.rule(name).given, Given::Latest));
        let clusters = Vec::from_iter(lagging.map(str::to_owned));
        (!clusters.is_empty()).then(|| Behind { policy: self.title(), clusters })
    }

    /// Why the template as it now is goes no further.
    pub fn stoppage(&self) -> Option<String> {
        self.active.iter().find_map(|cover| {
            let newest = cover.rollout.timeline(self.snapshot.id)?.newest().revision()?;
            cover.rollout.stoppage(self.snapshot.id).filter(|_| self.latest_id(cover).as_deref() == Some(newest))
        })
    }

    fn given(&self, cover: &Cover, revision: &str) -> Given {
        if self.snapshot.life == Life::Stored && self.latest_id(cover).as_deref() == Some(revision) {
            return Given::Latest;
        }
        let mut loaded = self.loaded.borrow_mut();
        let load = || self.snapshot.around.revision(&cover.rollout, revision);
        loaded.entry(revision.into()).or_insert_with(load).clone().map_or(Given::Unchanged, Given::Earlier)
    }

    fn latest_if_any(&self) -> Given {
        if self.snapshot.life == Life::Stored { Given::Latest } else { Given::Nothing { is_deletion: true } }
    }
}

impl Ruling {
    fn at_once(given: Given, time: Time) -> Self {
        Self { given, later: None, rank: (true, time) }
    }

    fn nothing(is_deletion: bool) -> Self {
        Self { given: Given::Nothing { is_deletion }, later: None, rank: (false, Time::default()) }
    }
}
