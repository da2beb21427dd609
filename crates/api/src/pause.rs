//! How a Cluster shows that nothing is written to its member, and where a member keeps a control plane's tally.

use flotilla_object::Conditions;

use crate::{
    cluster::Cluster,
    keys::{annotation, condition},
};

/// Every cluster has it, and a managed one that guards `kube-system` leaves it open.
pub const TALLY_NAMESPACE: &str = "kube-public";

/// Of the ConfigMap, given the control plane's id.
pub fn tally_name(plane: &str) -> String {
    format!("flotilla-tally-{plane}")
}

pub fn is_paused(cluster: &Cluster) -> bool {
    is_asked(cluster) || is_restored(cluster)
}

pub fn is_asked(cluster: &Cluster) -> bool {
    cluster.metadata.annotation(annotation::PAUSED).is_some()
}

pub fn is_restored(cluster: &Cluster) -> bool {
    cluster.status.conditions.is_true(condition::RESTORED)
}

/// Such as `paused since TIME: REASON`; `None` unless it is paused.
pub fn describe(cluster: &Cluster) -> Option<String> {
    let restored = cluster.status.conditions.of_type(condition::RESTORED).filter(|it| it.is_true());
    let restored = restored.map(|it| format!("paused since {}: {}", it.last_transition_time, it.message));
    let asked = cluster.metadata.annotation(annotation::PAUSED).map(str::to_owned);
    restored.into_iter().chain(asked).reduce(|one, other| format!("{one}; also {other}"))
}

/// Whether whoever writes to the member has said that it has stopped for this very pause.
pub fn is_confirmed(cluster: &Cluster) -> bool {
    let confirmed = cluster.status.conditions.of_type(condition::PAUSED).filter(|it| it.is_true());
    confirmed.is_some_and(|it| Some(&it.message) == describe(cluster).as_ref())
}
