//! What needs attention about one object, as its binding's status records it. `status` lists this, and metrics count it.

use flotilla_api::{
    binding::{Binding, Health},
    keys::{condition, reason},
};
use flotilla_object::{Conditions, ObjectExt};
use serde::{Deserialize, Serialize};

use super::verdict;
use crate::claim::bind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Trouble {
    Unscheduled,
    Unapplied,
    Unhealthy,
    /// A member has dropped some of its fields.
    Incomplete,
    /// No policy selects it any more.
    Released,
    Drifted,
    Held,
}

impl Trouble {
    /// As in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unscheduled => "unscheduled",
            Self::Unapplied => "unapplied",
            Self::Unhealthy => "unhealthy",
            Self::Incomplete => "incomplete",
            Self::Released => "released",
            Self::Drifted => "drifted",
            Self::Held => "held",
        }
    }
}

pub fn all(binding: &Binding) -> impl Iterator<Item = (Trouble, String)> {
    let (conditions, is_placed) = (&binding.status.conditions, !bind::targets(binding).is_empty());
    let failed = |type_| {
        let failed = conditions.of_type(type_).filter(|it| !it.is_true() && it.reason != reason::LEFT_ALONE);
        failed.map(|it| it.message.clone())
    };
    let told = |type_| conditions.of_type(type_).filter(|it| it.is_true()).map(|it| it.message.clone());
    let unreported = || conditions.is_empty().then(|| "nothing is reported of it yet".to_owned());
    let is_released = bind::is_released(binding);
    let unapplied = failed(condition::FULLY_APPLIED).or_else(unreported);
    let (unscheduled, unapplied) = match (failed(condition::SCHEDULED).filter(|_| !is_released), is_placed) {
        (unscheduled, true) => (unscheduled, unapplied),
        (unscheduled, false) => (unscheduled.or(unapplied), None),
    };
    let ailing = binding.status.aggregated_status.iter().filter(|item| item.health == Health::Unhealthy).map(|item| {
        let ailment = item.status.as_ref().and_then(verdict::ailment);
        format!("{}: {}", item.cluster_name, ailment.as_deref().unwrap_or("not healthy"))
    });
    let released =
        (is_released && is_placed).then(|| "no policy selects it any more, so edits are not passed on".into());
    let found = [
        (Trouble::Unscheduled, unscheduled),
        (Trouble::Unapplied, unapplied),
        (Trouble::Unhealthy, ailing.reduce(|all, next| format!("{all}; {next}"))),
        (Trouble::Incomplete, told(condition::FIELDS_DROPPED)),
        (Trouble::Released, released),
        (Trouble::Drifted, told(condition::DRIFTED)),
        (Trouble::Held, told(condition::HELD)),
    ];
    // Only a hold keeps a deleted object's copy until somebody acts.
    let counts = |state| state == Trouble::Held || !binding.metadata.is_terminating();
    found.into_iter().filter_map(move |(state, message)| Some((state, message.filter(|_| counts(state))?)))
}

/// A field of its copies' statuses, such as `replicas`, summed; `None` if no copy reports it.
pub fn total(binding: &Binding, field: &str) -> Option<i64> {
    let items = binding.status.aggregated_status.iter();
    items.filter_map(|it| it.status.as_ref()?.int_at(&[field])).reduce(i64::saturating_add)
}
