//! Which objects a rebalance places afresh, and where that takes them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use flotilla_api::{binding::Binding, names::Identity};
use flotilla_object::Time;
use flotilla_plan::{
    claim::bind,
    interpret,
    place::{drain, failback},
    world::World,
};

use crate::forecast::{self, Consulted, Forecast, Subject};

#[derive(Clone, Debug)]
pub enum Choice {
    One(Identity),
    /// All that have been read.
    All,
    /// What a drain has moved off these clusters, which are taken to be uncordoned.
    Drained(BTreeSet<String>),
}

pub struct Rebalance {
    pub forecast: Forecast,
    /// The bindings to trigger, with those that workloads use first.
    pub due: Vec<Arc<Binding>>,
    /// What is left where it is, and why.
    pub spared: BTreeMap<Identity, String>,
}

impl Choice {
    /// The clusters that the binding is to go back to.
    pub fn homes(&self, binding: &Binding) -> BTreeSet<String> {
        let Self::Drained(clusters) = self else { return BTreeSet::new() };
        clusters.iter().filter(|name| failback::was_drained_from(binding, name)).cloned().collect()
    }

    fn includes(&self, id: &Identity, binding: &Binding) -> bool {
        match self {
            Self::One(one) => one == id,
            Self::All => binding.spec.placement.is_some(),
            Self::Drained(_) => !self.homes(binding).is_empty(),
        }
    }

    /// Why an object that nobody has named is not to move.
    fn spares(&self, world: &World, id: &Identity) -> Option<&'static str> {
        match self {
            Self::One(_) => None,
            _ if interpret::runs_once(id) => Some("it would lose what it has done; name it to move it"),
            Self::All if world.works(id).iter().any(drain::uses_data) => {
                Some("its data would not go with it; name it to move it")
            }
            _ => None,
        }
    }
}

/// Has the binding placed afresh. The time comes from its status, since this machine's clock may be off.
pub fn trigger(binding: &mut Binding, choice: &Choice, now: Time) -> Result<(), &'static str> {
    if !bind::is_ours_to_schedule(binding) || bind::is_scheduling_suspended(binding) {
        return Err("Flotilla does not schedule it now; `flotilla why` says why");
    }
    let (homes, now) = (choice.homes(binding), binding.status.last_scheduled_time.unwrap_or(now));
    failback::rebalance(binding, &homes, now).map_err(|_| "no policy of its own places it")
}

pub fn rebalance(world: &World, choice: &Choice) -> serde_json::Result<(Rebalance, Consulted)> {
    let (mut spared, mut triggered) = (BTreeMap::new(), BTreeMap::new());
    for (id, binding) in world.bindings.iter().filter(|(id, binding)| choice.includes(id, binding)) {
        let mut binding = Binding::clone(binding);
        match choice.spares(world, id).map_or_else(|| trigger(&mut binding, choice, world.now), Err) {
            Ok(()) => drop(triggered.insert(id.clone(), Arc::new(binding))),
            Err(why) => drop(spared.insert(id.clone(), why.into())),
        }
    }
    let (sequel, consulted) = forecast::sequel(world, |world| {
        let is_back = |name: &String| matches!(choice, Choice::Drained(clusters) if clusters.contains(name));
        for (_, cluster) in world.clusters.iter_mut().filter(|(name, _)| is_back(name)) {
            cluster.spec.taints = drain::uncordoned(&cluster.spec.taints);
        }
        world.bindings.extend(triggered.clone());
        triggered.keys().cloned().collect()
    })?;
    // Of many, only those are written to that would move, or of which that is not known.
    let in_doubt = BTreeSet::from_iter(sequel.forecast.unknown.iter().filter_map(|it| it.object.as_ref()));
    let is_due = |(id, binding): &(&Identity, &Arc<Binding>)| {
        let moves = sequel.world.bindings.get(id).is_some_and(|later| later.spec.clusters != binding.spec.clusters);
        !matches!(choice, Choice::All) || moves || in_doubt.contains(&Subject::from(*id))
    };
    let mut due = Vec::from_iter(triggered.iter().filter(is_due).filter_map(|(id, _)| world.bindings.get(id).cloned()));
    due.sort_by_key(|binding| drain::Role::of(binding) != drain::Role::Support);
    Ok((Rebalance { forecast: sequel.forecast, due, spared }, consulted))
}
