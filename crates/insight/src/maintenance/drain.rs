//! What has yet to leave a cluster that is drained, and why the rest stays.

use std::{collections::BTreeMap, iter::successors};

use flotilla_api::{
    binding::Binding,
    cluster::Cluster,
    keys::condition,
    names::{self, Identity},
    pause,
    work::Work,
};
use flotilla_object::Conditions;
use flotilla_plan::{
    apply::{drift, removal},
    claim::bind,
    place::drain::{self, Role},
    reason::Wait,
    render,
    report::{trouble, verdict::Delivery},
    world::World,
};

use crate::forecast::{self, Consulted, Forecast, Note, Sequel};

const LONGEST_CHAIN: usize = 16;

pub struct Drain {
    pub forecast: Forecast,
    /// The drain has been asked for already.
    pub has_begun: bool,
    pub objects: BTreeMap<Identity, Standing>,
}

impl Drain {
    /// What does not leave, and why.
    pub fn staying(&self) -> impl Iterator<Item = (&Identity, &str)> {
        self.objects.iter().filter_map(|(id, standing)| match standing {
            Standing::Running(why) | Standing::Staying(why) => Some((id, why.as_str())),
            Standing::Leaving(_) => None,
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    /// With what it waits for now, if that is known.
    Leaving(Option<String>),
    /// It goes on running pods there, for this reason.
    Running(String),
    /// It stays for this reason, and runs no pods or has been replaced elsewhere.
    Staying(String),
}

/// Whether the Work stands for a copy that a drain has yet to deal with.
pub fn is_in_service(work: &Work) -> bool {
    !removal::is_left_behind(work) && !render::is_done(work)
}

pub fn drain(world: &World, name: &str, leave_data: bool) -> serde_json::Result<(Drain, Consulted)> {
    let is_there = |id: &&Identity| !removal::is_container(id) && work_on(world, id, name).is_some_and(is_in_service);
    let present = Vec::from_iter(world.bindings.keys().filter(is_there).cloned());
    let (sequel, consulted) = forecast::sequel(world, |world| {
        let cluster = world.clusters.get_mut(name).into_iter();
        cluster.for_each(|it| it.spec.taints = drain::drained(&it.spec.taints, leave_data));
        present.clone()
    })?;
    let case = |id| {
        let (binding, work) = (world.bindings.get(id)?, work_on(world, id, name)?);
        Some((id, Case { id, binding, work, cluster: sequel.world.clusters.get(name)?, sequel: &sequel }))
    };
    let cases = BTreeMap::from_iter(present.iter().filter_map(case));
    let standing = |case: &Case| {
        // What stays for the sake of another leaves if that does. A circle of dependencies has no end.
        let last = successors(Some(case), |it| cases.get(it.kept_for()?)).take(LONGEST_CHAIN).last();
        if last.is_some_and(Case::is_leaving) { case.leaving() } else { case.staying() }
    };
    let objects = cases.values().map(|case| (case.id.clone(), standing(case))).collect();
    let has_begun = world.clusters.get(name).is_some_and(drain::is_draining);
    Ok((Drain { forecast: sequel.forecast, has_begun, objects }, consulted))
}

fn work_on<'a>(world: &'a World, id: &Identity, cluster: &str) -> Option<&'a Work> {
    world.works(id).iter().find(|work| names::cluster_of(&work.metadata.namespace) == Some(cluster))
}

/// One object on the cluster.
struct Case<'a> {
    id: &'a Identity,
    /// These two as they are stored.
    binding: &'a Binding,
    work: &'a Work,
    /// With the drain's taints.
    cluster: &'a Cluster,
    sequel: &'a Sequel,
}

impl Case<'_> {
    fn name(&self) -> &str {
        &self.cluster.metadata.name
    }

    /// Whether the controllers would have dealt with its copy, if no member kept them waiting.
    fn is_removed(&self) -> bool {
        !work_on(&self.sequel.world, self.id, self.name()).is_some_and(is_in_service)
    }

    fn is_evicting(&self, binding: &Binding) -> bool {
        binding.spec.graceful_eviction_tasks.iter().any(|task| task.from_cluster == self.name())
    }

    /// It runs elsewhere by now, and its old copy cannot be reached.
    fn is_stranded(&self) -> bool {
        !self.cluster.status.conditions.is_true(condition::READY)
            && !bind::targets(self.binding).contains(&self.name())
            && !self.is_evicting(self.binding)
    }

    fn is_leaving(&self) -> bool {
        let awaits_replacement = self.sequel.world.bindings.get(self.id).is_some_and(|later| self.is_evicting(later));
        let is_free = drift::held(self.work).is_none() && !pause::is_paused(self.cluster) && !self.is_stranded();
        is_free && (self.is_removed() || awaits_replacement)
    }

    /// The object that needs this one there.
    fn kept_for(&self) -> Option<&Identity> {
        let user = self.notes().find_map(|note| match note {
            Note::Wait(Wait::InUse { user, .. }) => Some(user),
            _ => None,
        });
        user.or_else(|| self.parent()).filter(|_| !self.is_removed())
    }

    fn parent(&self) -> Option<&Identity> {
        let bindings = &self.sequel.world.bindings;
        let mut parents = bindings.get(self.id)?.spec.required_by.iter();
        let parent = parents.find(|parent| parent.clusters.iter().any(|it| it.name == self.name()))?;
        let is_meant = |it: &Binding| it.metadata.name == parent.name && it.metadata.namespace == parent.namespace;
        bindings.iter().find(|(_, it)| is_meant(it)).map(|(id, _)| id)
    }

    fn notes(&self) -> impl Iterator<Item = &Note> {
        self.sequel.notes.get(self.id).into_iter().flatten()
    }

    /// What its last pass would say.
    fn told(&self) -> Option<String> {
        let doubts = self.sequel.forecast.unknown.iter().filter(|it| it.object == Some(self.id.into()));
        self.notes().map(Note::text).chain(doubts.map(|it| it.message.clone())).reduce(|all, next| all + "; " + &next)
    }

    fn leaving(&self) -> Standing {
        Standing::Leaving(trouble::all(self.binding).next().map(|(_, message)| message).or_else(|| self.told()))
    }

    fn staying(&self) -> Standing {
        let (name, taints) = (self.name(), || self.cluster.spec.taints.iter().filter(|taint| drain::is_drain(taint)));
        let mut tolerations = self.binding.spec.placement.iter().flat_map(|it| &it.cluster_tolerations);
        let is_tolerated = tolerations.any(|it| taints().any(|taint| it.tolerates(taint)));
        let why = match (drift::held(self.work), self.parent()) {
            (Some(why), _) => Delivery::Held(why).to_string(),
            _ if self.is_stranded() => {
                return Standing::Staying(format!("it has moved, and is removed when {name} is ready again"));
            }
            (None, Some(parent)) => format!("{parent} needs it"),
            _ if taints().any(|taint| drain::spares(taint, self.work)) => {
                "its data is there, and would not go with it; --leave-data moves it all the same".into()
            }
            _ if is_tolerated => "its policy tolerates the drain".into(),
            _ if pause::is_paused(self.cluster) => format!("nothing is removed from {name} while that is paused"),
            _ => self.told().unwrap_or("`flotilla why` says what keeps it".into()),
        };
        if Role::of(self.binding) == Role::Support { Standing::Staying(why) } else { Standing::Running(why) }
    }
}
