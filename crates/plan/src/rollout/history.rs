//! Which revision of each object is in which release.
//!
//! A release is not a list of its own. Each object has a timeline, with an entry for each release that changed it. So one
//! write can add an object to all releases, and a release that edits one object adds one entry.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::names::Identity;
use flotilla_object::{Time, is_default};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Listed", into = "Listed")]
pub struct History {
    /// When each was made.
    pub releases: BTreeMap<i64, Time>,
    pub objects: BTreeMap<Identity, Timeline>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Timeline {
    pub api_version: String,
    /// Other objects need it, so it is applied before them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub goes_first: bool,
    /// What it was scaled to when it was deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replicas: Option<i32>,
    /// In order of release.
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The first release that it holds for; 0 for how the object was found.
    pub since: i64,
    pub slot: Slot,
    /// When it was released. Of two policies that share a dependency, the later entry counts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub time: Time,
}

/// What a release says of one object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Slot {
    /// By its id.
    Revision(String),
    /// It is not on the cluster.
    Absent,
    /// Nothing: the policy does not cover it.
    Free,
}

impl Slot {
    pub fn revision(&self) -> Option<&str> {
        if let Self::Revision(id) = self { Some(id) } else { None }
    }
}

impl History {
    pub fn newest(&self) -> i64 {
        self.releases.last_key_value().map_or(0, |(number, _)| *number)
    }

    /// The objects that differ between two releases, with what each says of them.
    pub fn differences(&self, from: i64, to: i64) -> impl Iterator<Item = (&Identity, &Slot, &Slot)> {
        let both = self.objects.iter().map(move |(id, timeline)| (id, timeline.slot(from), timeline.slot(to)));
        both.filter(|(_, old, new)| old != new && **old != Slot::Free && **new != Slot::Free)
    }

    /// The ids of all revisions that a release has.
    pub fn revisions(&self) -> impl Iterator<Item = &str> {
        self.objects.values().flat_map(|timeline| &timeline.entries).filter_map(|entry| entry.slot.revision())
    }

    /// Forgets all other releases, and the objects that only those had.
    pub(super) fn keep(&mut self, releases: &BTreeSet<i64>) {
        self.releases.retain(|number, _| releases.contains(number));
        self.objects.retain(|_, timeline| {
            let used = BTreeSet::from_iter(releases.iter().filter_map(|it| Some(timeline.entry(*it)?.since)));
            timeline.entries.retain(|entry| used.contains(&entry.since));
            timeline.entries.iter().any(|entry| entry.slot.revision().is_some())
        });
    }
}

impl Timeline {
    /// Of an object that no release has a say on yet.
    pub(super) fn free(api_version: &str) -> Self {
        let entries = vec![Entry { since: 0, slot: Slot::Free, time: Time::default() }];
        Self { api_version: api_version.into(), goes_first: false, replicas: None, entries }
    }

    pub fn entry(&self, release: i64) -> Option<&Entry> {
        self.entries.iter().rfind(|entry| entry.since <= release)
    }

    pub fn slot(&self, release: i64) -> &Slot {
        self.entry(release).map_or(&Slot::Free, |entry| &entry.slot)
    }

    pub fn newest(&self) -> &Slot {
        self.slot(i64::MAX)
    }

    /// Has the releases that had no say on the object take it as it is found.
    pub(super) fn close(&mut self, found: &Slot) {
        for entry in self.entries.iter_mut().filter(|entry| entry.slot == Slot::Free) {
            (entry.slot, entry.time) = (found.clone(), Time::default());
        }
    }

    /// `entry` is of the newest release.
    pub(super) fn push(&mut self, entry: Entry) {
        self.entries.retain(|earlier| earlier.since < entry.since);
        self.entries.push(entry);
    }
}

/// As it is stored, since JSON has only text for keys.
#[derive(Serialize, Deserialize)]
struct Listed {
    releases: Vec<(i64, Time)>,
    /// Each with its kind, namespace and name.
    objects: Vec<([String; 3], Timeline)>,
}

impl From<Listed> for History {
    fn from(Listed { releases, objects }: Listed) -> Self {
        let identify = |([kind, namespace, name], timeline): ([String; 3], Timeline)| {
            (Identity::new(&timeline.api_version, &kind, &namespace, &name), timeline)
        };
        Self { releases: releases.into_iter().collect(), objects: objects.into_iter().map(identify).collect() }
    }
}

impl From<History> for Listed {
    fn from(History { releases, objects }: History) -> Self {
        let objects = objects.into_iter().map(|(id, timeline)| ([id.kind, id.namespace, id.name], timeline));
        Self { releases: releases.into_iter().collect(), objects: objects.collect() }
    }
}
