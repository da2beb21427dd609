//! What the operator shows at `/metrics`. The two counters of events are m3db-operator's.

use flotilla_runtime::{Key, Metrics};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

use crate::steps::State;

type Labelled<M, const N: usize> = Family<[(&'static str, String); N], M>;

pub(super) struct Meters {
    pub leading: Gauge,
    pub enqueued: Counter,
    pub dequeued: Counter,
    steps: Labelled<Counter, 2>,
    states: Labelled<Gauge, 3>,
}

impl Meters {
    pub fn register(metrics: &Metrics, environment: &str) -> Self {
        let counter = |name, help| {
            let family: Labelled<Counter, 1> = metrics.register(name, help, Family::default());
            family.get_or_create(&[("environment", environment.into())]).clone()
        };
        Self {
            leading: metrics.register("leader_election_master_status", "1 on the replica that leads", Gauge::default()),
            enqueued: counter("m3db_operator_enqueued_event", "Changes that asked for a reconcile"),
            dequeued: counter("m3db_operator_dequeued_event", "Reconciles of a cluster"),
            steps: metrics.register("m3db_operator_steps", "Steps taken, by reason and result", Family::default()),
            states: metrics.register("m3db_operator_cluster_state", "1 for a cluster's state", Family::default()),
        }
    }

    pub fn count_step(&self, reason: &str, succeeded: bool) {
        let result = if succeeded { "success" } else { "error" };
        self.steps.get_or_create(&[("reason", reason.into()), ("result", result.into())]).inc();
    }

    /// `None` for a cluster that is gone.
    pub fn show(&self, key: &Key, current: Option<State>) {
        for state in [State::Red, State::Yellow, State::Green] {
            let labels = [("namespace", &*key.namespace), ("name", &key.name), ("state", state.name())];
            let labels = labels.map(|(label, value)| (label, value.to_owned()));
            match current {
                Some(current) => _ = self.states.get_or_create(&labels).set((state == current).into()),
                None => _ = self.states.remove(&labels),
            }
        }
    }

    /// Only the leader knows what is current.
    pub fn forget_all(&self) {
        self.states.clear();
    }
}
