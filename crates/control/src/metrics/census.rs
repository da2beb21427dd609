//! The gauges of what `flotilla status` lists.

use std::collections::BTreeMap;

use flotilla_runtime::Metrics;
use parking_lot::Mutex;
use prometheus_client::metrics::{family::Family, gauge::Gauge};

use super::Labels;

/// In the order of [`GAUGES`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Count {
    Objects,
    Problems,
    Replicas,
    ReadyReplicas,
    LeftBehind,
    IdlePolicies,
    Unselected,
    Copies,
    HeldCopies,
}

/// Each with its first label. Prometheus gives `namespace` to the pod that it scrapes.
const GAUGES: [(&str, &str, &str); 9] = [
    ("flotilla_objects", "object_namespace", "Objects that have a binding"),
    ("flotilla_object_problems", "object_namespace", "Objects that need attention, by state"),
    ("flotilla_workload_replicas", "object_namespace", "Replicas that the members report"),
    ("flotilla_workload_ready_replicas", "object_namespace", "Ready replicas that the members report"),
    ("flotilla_left_behind_copies", "object_namespace", "Claims and volumes that stayed on a former target"),
    ("flotilla_idle_policies", "object_namespace", "Propagation and override policies that match nothing"),
    ("flotilla_unselected_objects", "object_namespace", "Objects that no policy selects"),
    ("flotilla_copies", "member_cluster", "Copies of objects that the cluster is given"),
    ("flotilla_held_copies", "member_cluster", "Copies that have the annotation flotilla.io/hold"),
];

/// By gauge, the value of its first label, and its `state` if it has one.
pub type Counts = BTreeMap<(Count, String, &'static str), i64>;

pub struct Census {
    gauges: [Family<Labels, Gauge>; GAUGES.len()],
    shown: Mutex<Counts>,
}

impl Census {
    pub(super) fn register(metrics: &Metrics) -> Self {
        Self {
            gauges: GAUGES.map(|(name, _, help)| metrics.register(name, help, Family::default())),
            shown: Mutex::default(),
        }
    }

    /// A series that `counts` lack ends.
    pub fn show(&self, counts: Counts) {
        let series = |(count, first, state): &(Count, String, &'static str)| {
            let state = (!state.is_empty()).then(|| ("state", (*state).to_owned()));
            let labels = [(GAUGES[*count as usize].1, first.clone())].into_iter().chain(state);
            (&self.gauges[*count as usize], Labels::from_iter(labels))
        };
        let mut shown = self.shown.lock();
        for (gauge, labels) in shown.keys().filter(|key| !counts.contains_key(*key)).map(series) {
            gauge.remove(&labels);
        }
        for ((gauge, labels), value) in counts.iter().map(|(key, value)| (series(key), value)) {
            gauge.get_or_create(&labels).set(*value);
        }
        *shown = counts;
    }
}
