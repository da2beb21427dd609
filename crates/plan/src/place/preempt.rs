//! Which replicas of lower priority make way for a workload that fits nowhere, and what each side notes of that.
//!
//! A binding has one writer. So the preemptor only notes on its own binding what it asks of others, and each of those
//! moves in its own pass. What is asked is the share that may stay, so asking twice moves nothing twice.

use std::{cmp::Reverse, collections::BTreeMap};

use flotilla_api::{
    binding::Binding,
    keys::annotation::{MADE_WAY, PREEMPTING},
    names::Identity,
};
use flotilla_object::{ObjectExt, Quantity, ResourceList, Time};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::claim::notes;

/// Of the preemptor, for which room is made in one go.
const MOST_UNITS: usize = 200;
/// Enough replicas of a workload to show how much each one frees.
const MANY: i32 = 1000;

/// A PriorityClass.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Class {
    pub priority: i32,
    pub may_preempt: bool,
}

impl Class {
    pub fn of(class: &Value) -> Self {
        let priority = class.int_at(&["value"]).and_then(|value| value.try_into().ok()).unwrap_or_default();
        Self { priority, may_preempt: class["preemptionPolicy"] != "Never" }
    }
}

/// What a preemptor has asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Preemption {
    /// A digest of what it needed. Under another, it starts afresh.
    pub basis: String,
    /// How often it has asked for that.
    pub rounds: u8,
    pub takes: Vec<Take>,
    /// Since when nothing that it asked for is still moving.
    pub moved_at: Option<Time>,
    /// Since when it asks for nothing any more.
    pub ended_at: Option<Time>,
}

/// Replicas that leave one cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Take {
    /// The workload on the other side.
    pub workload: Identity,
    pub cluster: String,
    pub replicas: i32,
    /// How many may stay.
    pub keep: i32,
}

/// What a workload has given up, and when. Each take names the preemptor.
pub type Losses = Vec<(Time, Take)>;

impl Preemption {
    pub fn on(binding: &Binding) -> Self {
        notes::read(&binding.metadata, PREEMPTING)
    }

    /// What it still asks for.
    pub fn open(&self) -> &[Take] {
        if self.ended_at.is_none() { &self.takes } else { &[] }
    }
}

pub fn losses(binding: &Binding) -> Losses {
    notes::read(&binding.metadata, MADE_WAY)
}

/// Replicas that have somewhere else to go.
#[derive(Clone, Debug)]
pub struct Offer {
    pub workload: Identity,
    pub cluster: String,
    pub share: i32,
    pub movable: i32,
    /// They can only go together.
    pub is_whole: bool,
    pub priority: i32,
    /// Of one replica.
    pub request: ResourceList,
}

/// By cluster, a number of the preemptor's replicas.
pub type Units<'a> = BTreeMap<&'a str, i32>;

pub struct Chooser<'a> {
    pub offers: &'a [Offer],
    /// How many more of the preemptor's replicas fit in a cluster where this much is freed.
    pub gain: &'a dyn Fn(&str, &ResourceList) -> i32,
    /// If it can be placed with so many more fitting, how many of those it would use.
    pub fits: &'a dyn Fn(&Units<'a>) -> Option<Units<'a>>,
}

/// How many replicas of each offer.
type Picks<'a> = Vec<(&'a Offer, i32)>;

impl<'a> Chooser<'a> {
    /// As few replicas as it can find that make room, and among as few those of the lowest priority.
    pub fn choose(&self) -> Option<Vec<Take>> {
        let mut units = Units::from_iter(self.offers.iter().map(|offer| (offer.cluster.as_str(), 0)));
        // By cluster, how many more replicas must go for one more to fit.
        let price = |cluster, units| {
            let cost = |units| self.cheapest(cluster, units).map(|picks| cost(&picks).0);
            Some(cost(units + 1)? - cost(units)?)
        };
        let mut prices = BTreeMap::from_iter(units.keys().map(|cluster| (*cluster, price(*cluster, 0))));
        let mut steps = 0..MOST_UNITS;
        let spread = loop {
            steps.next()?;
            let (_, cluster) = prices.iter().filter_map(|(cluster, price)| Some(((*price)?, *cluster))).min()?;
            let count = units.entry(cluster).or_default();
            *count += 1;
            prices.insert(cluster, price(cluster, *count));
            if let Some(used) = (self.fits)(&units) {
                break used;
            }
        };
        // One large replica may free enough by itself, though another cluster was cheaper at the start.
        let all = spread.values().sum();
        let alone = units.keys().filter_map(|cluster| (self.fits)(&Units::from([(*cluster, all)])));
        let picks = |used: Units<'a>| {
            used.into_iter().map(|(cluster, units)| self.cheapest(cluster, units)).collect::<Option<Vec<_>>>()
        };
        let best =
            alone.chain([spread]).filter_map(picks).map(|picks| picks.concat()).min_by_key(|picks| cost(picks))?;
        let take = |(offer, replicas): (&Offer, i32)| Take {
            workload: offer.workload.clone(),
            cluster: offer.cluster.clone(),
            replicas,
            keep: offer.share - replicas,
        };
        Some(Vec::from_iter(best.into_iter().map(take))).filter(|takes| !takes.is_empty())
    }

    /// What must leave one cluster for so many more to fit there.
    fn cheapest(&self, cluster: &str, units: i32) -> Option<Picks<'a>> {
        let is_enough = |picks: &[(&Offer, i32)]| (self.gain)(cluster, &freed(picks)) >= units;
        let mut own = Vec::from_iter(self.offers.iter().filter(|offer| offer.cluster == cluster));
        own.sort_by_cached_key(|offer| (Reverse((self.gain)(cluster, &freed(&[(offer, MANY)]))), offer.priority));
        let fewest = |offers: &[&'a Offer]| {
            let mut picks = Vec::from_iter(offers.iter().map(|offer| (*offer, offer.movable)));
            is_enough(&picks).then_some(())?;
            // Those that free the least are spared first.
            for index in (0..picks.len()).rev() {
                let (offer, mut low, mut high) = (picks[index].0, 0, picks[index].1);
                while low < high {
                    picks[index].1 = if offer.is_whole { 0 } else { low + (high - low) / 2 };
                    match is_enough(&picks) {
                        true => high = picks[index].1,
                        false => low = if offer.is_whole { high } else { picks[index].1 + 1 },
                    }
                }
                picks[index].1 = high;
            }
            picks.retain(|(_, replicas)| *replicas > 0);
            Some(picks)
        };
        own.chunks(1).chain([&own[..]]).filter_map(fewest).min_by_key(|picks| cost(picks))
    }
}

fn cost(picks: &[(&Offer, i32)]) -> (i64, Option<i32>) {
    (picks.iter().map(|(_, replicas)| i64::from(*replicas)).sum(), picks.iter().map(|(offer, _)| offer.priority).max())
}

fn freed(picks: &[(&Offer, i32)]) -> ResourceList {
    let mut freed = ResourceList::new();
    for (offer, replicas) in picks {
        let amounts = offer.request.iter().map(|(name, amount)| (name.as_str(), *amount));
        for (name, amount) in amounts.chain([("pods", Quantity::from_units(1))]) {
            *freed.entry(name.into()).or_default() += amount.times((*replicas).into());
        }
    }
    freed
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each offer is a name, a cluster, the replicas, the CPUs of each and a priority. The preemptor lacks room for
    /// `lacking` replicas of 2 CPUs.
    fn taken(offers: &[(&str, &str, i32, i64, i32)], lacking: i32, in_one_cluster: bool) -> String {
        let offer = |&(name, cluster, share, cpu, priority): &(&str, &str, i32, i64, i32)| Offer {
            workload: Identity::new("", "", "", name),
            cluster: cluster.into(),
            share,
            movable: share,
            is_whole: name == "whole",
            priority,
            request: [("cpu".into(), Quantity::from_units(cpu))].into(),
        };
        let offers = Vec::from_iter(offers.iter().map(offer));
        let gain = |_: &str, freed: &ResourceList| freed.get("cpu").map_or(0, |cpu| (cpu.units() / 2) as i32);
        let fits = |units: &Units<'_>| {
            let all = offers.iter().map(|it| it.cluster.as_str()).filter_map(|name| Some((name, *units.get(name)?)));
            let used = Units::from_iter(all.filter(|(_, count)| !in_one_cluster || *count >= lacking));
            (used.values().sum::<i32>() >= lacking).then_some(used)
        };
        let takes = Chooser { offers: &offers, gain: &gain, fits: &fits }.choose().unwrap_or_default();
        Vec::from_iter(takes.iter().map(|it| format!("{}:{}", it.workload.name, it.replicas))).join(" ")
    }

    #[test]
    fn the_fewest_replicas_go_and_then_the_lowest_in_priority() {
        assert_eq!(taken(&[("small", "a", 8, 1, 0), ("large", "a", 2, 2, 5)], 1, false), "large:1");
        assert_eq!(taken(&[("high", "a", 2, 4, 5), ("low", "a", 2, 2, 0)], 1, false), "low:1");
        assert_eq!(taken(&[("small", "a", 8, 1, 0), ("large", "a", 1, 4, 0)], 3, false), "large:1 small:2");
        assert_eq!(taken(&[("two", "a", 4, 2, 0), ("eight", "b", 1, 8, 0)], 4, false), "eight:1");
        assert_eq!(taken(&[("one", "a", 1, 2, 0), ("other", "b", 1, 2, 0)], 2, false), "one:1 other:1");
        assert_eq!(taken(&[("one", "a", 1, 2, 0), ("other", "b", 4, 1, 0)], 2, true), "other:4");
        assert_eq!(taken(&[("whole", "a", 3, 2, 0)], 1, false), "whole:3");
        assert_eq!(taken(&[("small", "a", 3, 1, 0)], 2, false), "", "nothing moves unless that is enough");
    }
}
