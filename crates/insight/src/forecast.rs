//! What applying some objects would do on each cluster.
//!
//! The objects go into a copy of the [`World`] one by one, and the controllers' own steps are taken until nothing
//! changes. A member is taken to accept what it is sent, and to bring it up healthy.

mod compare;
mod execute;
#[cfg(test)]
mod extensions;
#[cfg(test)]
mod inherited;
pub mod mask;
mod member;
pub mod merge;
#[cfg(test)]
mod passes;
mod staged;
#[cfg(test)]
mod tests;
mod trial;

use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::names::{Identity, fnv1a};
use flotilla_object::ObjectExt;
use flotilla_plan::world::World;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::trial::Trial;
pub(crate) use self::{compare::shown, trial::Note};

/// One object of the files.
#[derive(Clone)]
pub struct Change {
    pub before: Option<Value>,
    /// As the control plane would store it.
    pub after: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Create,
    Change,
    Delete,
    /// The object stays on the member, and is no longer managed.
    Orphan,
    /// The object stays on a member that is no longer a target, with its data or with what it holds, and is still ours.
    Leave,
    /// The member is not given the change for now.
    Withhold,
    /// Only on the control plane.
    Keep,
}

/// An object's identity, as every JSON report gives it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Subject {
    pub group: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    pub control_plane: Vec<Written>,
    pub objects: Vec<Outcome>,
    pub unknown: Vec<Unknown>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Written {
    pub object: Subject,
    pub action: Action,
}

/// What becomes of one template.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub object: Subject,
    pub policy: Shift,
    /// Such as `east:2,west:1`.
    pub placement: Shift,
    /// Whether one cluster loses a copy or replicas while another gains.
    pub moves: bool,
    pub copies: Vec<Effect>,
    pub notes: Vec<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Shift {
    pub before: Option<String>,
    pub after: Option<String>,
}

/// What becomes of its copy on one cluster. The manifests are without our marks, and Secrets are masked.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    pub cluster: String,
    pub action: Action,
    pub reason: Option<String>,
    /// The stage of a rollout that it waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Unknown {
    pub object: Option<Subject>,
    pub message: String,
}

/// What a forecast looked for in its world. It is complete once all of this has been put there, or cannot be had.
#[derive(Clone, Debug, Default)]
pub struct Consulted {
    /// Patterns, in which an empty namespace or name stands for any.
    pub templates: BTreeSet<Identity>,
    /// The clusters whose nodes count.
    pub room: BTreeSet<String>,
    /// Objects on members: the cluster, the `apiVersion` and the object.
    pub objects: BTreeSet<(String, String, Identity)>,
}

pub fn forecast(world: &World, changes: &[Change]) -> serde_json::Result<(Forecast, Consulted)> {
    let written = |change: &Change| Written { object: (&Identity::of(&change.after)).into(), action: change.action() };
    let control_plane = changes.iter().map(written).collect();
    let mut main = Trial::run(world, changes, true)?;
    let objects = main.compare(changes);

    // What depends on chance is found by letting chance fall the other way.
    let mut rivals = Vec::new();
    if changes.iter().filter(|change| change.action() != Action::Keep).count() > 1 {
        let why = "the result differs if the controllers see these files all at once; apply them in separate steps";
        rivals.push((Trial::run(world, changes, false)?, why));
    }
    if changes.iter().any(|change| change.before.is_none()) {
        let why = "which of the tied clusters gets an odd replica depends on the UID that a new object is given";
        rivals.push((Trial::run(world, &Vec::from_iter(changes.iter().map(other_uid)), true)?, why));
    }
    for (mut rival, why) in rivals {
        let others = rival.compare(changes);
        for object in differing(&objects, &others).chain(differing(&others, &objects)) {
            main.unknown.insert(Unknown { object: Some(object.clone()), message: why.into() });
        }
        main.consulted.extend(rival.consulted);
    }
    let objects = main.add_staged(changes, objects)?;
    Ok((Forecast { control_plane, objects, unknown: main.unknown.into_iter().collect() }, main.consulted))
}

/// What controllers that start on this world would do.
pub fn start(world: &World) -> serde_json::Result<(Forecast, Consulted)> {
    let mut trial = Trial::run(world, &[], true)?;
    trial.pass_over_all();
    let objects = trial.compare(&[]);
    Ok((Forecast { objects, unknown: trial.unknown.into_iter().collect(), ..Forecast::default() }, trial.consulted))
}

/// Where the controllers would take a world.
pub(crate) struct Sequel {
    pub forecast: Forecast,
    pub world: World,
    /// What each template's last pass waits for, or fails at.
    pub notes: BTreeMap<Identity, Vec<Note>>,
}

/// `edit` changes the control plane's own objects, and gives the templates that this bears on.
pub(crate) fn sequel(
    world: &World,
    edit: impl FnOnce(&mut World) -> Vec<Identity>,
) -> serde_json::Result<(Sequel, Consulted)> {
    let mut trial = Trial::run(world, &[], true)?;
    edit(&mut trial.world).into_iter().for_each(|id| trial.wake(id));
    trial.settle();
    let notes = trial.traces.iter().map(|(id, it)| (id.clone(), it.notes.clone())).collect();
    let objects = trial.compare(&[]);
    let forecast = Forecast { objects, unknown: trial.unknown.into_iter().collect(), ..Forecast::default() };
    Ok((Sequel { forecast, world: trial.world, notes }, trial.consulted))
}

/// The world as the controllers would leave it.
#[cfg(test)]
pub(crate) fn settled(world: &World, changes: &[Change]) -> serde_json::Result<World> {
    Ok(Trial::run(world, changes, true)?.world)
}

/// Both are in the order of their objects.
fn differing<'a>(these: &'a [Outcome], those: &'a [Outcome]) -> impl Iterator<Item = &'a Subject> {
    let differs = |this: &&Outcome| match those.binary_search_by_key(&&this.object, |that| &that.object) {
        Ok(index) => those[index].copies != this.copies,
        Err(_) => !this.copies.is_empty(),
    };
    these.iter().filter(differs).map(|this| &this.object)
}

/// The scheduler breaks ties by whether a hash of the UID is odd.
fn other_uid(change: &Change) -> Change {
    let (mut change, uid) = (change.clone(), change.after.uid());
    let others = ["0", "1"].map(|digit| format!("{uid}{digit}"));
    let other = others.into_iter().find(|other| fnv1a(other) % 2 != fnv1a(uid) % 2);
    if let (None, Some(other)) = (&change.before, other) {
        change.after.set_at(&["metadata", "uid"], other);
    }
    change
}

impl Consulted {
    fn extend(&mut self, more: Self) {
        self.templates.extend(more.templates);
        self.room.extend(more.room);
        self.objects.extend(more.objects);
    }
}

impl Change {
    pub fn action(&self) -> Action {
        match &self.before {
            None => Action::Create,
            Some(before) if merge::content(before) == merge::content(&self.after) => Action::Keep,
            Some(_) => Action::Change,
        }
    }
}

impl Forecast {
    /// Whether anything would change, on the control plane or on a member.
    pub fn differs(&self) -> bool {
        self.control_plane.iter().any(|it| it.action != Action::Keep)
            || self.objects.iter().any(|it| !it.copies.is_empty())
    }
}

impl From<&Identity> for Subject {
    fn from(id: &Identity) -> Self {
        let Identity { group, kind, namespace, name } = id.clone();
        Self { group, kind, namespace, name }
    }
}

impl std::fmt::Display for Subject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}
