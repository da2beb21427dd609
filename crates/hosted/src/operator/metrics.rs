//! What the operator shows at `/metrics`.

use flotilla_api::keys::condition::READY;
use flotilla_api::operator::KarmadaStatus;
use flotilla_object::Conditions;
use flotilla_runtime::{Key, Metrics};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

type ByKarmada = Family<[(&'static str, String); 2], Gauge>;

pub(super) struct Meters {
    pub leading: Gauge,
    reconciles: Family<[(&'static str, &'static str); 1], Counter>,
    ready: ByKarmada,
    expiry: ByKarmada,
}

impl Meters {
    pub fn register(metrics: &Metrics) -> Self {
        Self {
            leading: metrics.register("leader_election_master_status", "1 on the replica that leads", Gauge::default()),
            reconciles: metrics.register("flotilla_operator_passes", "Reconciles of a Karmada", Family::default()),
            ready: metrics.register("flotilla_operator_ready", "1 for a Karmada that is Ready", Family::default()),
            expiry: metrics.register(
                "flotilla_operator_certificate_expiry_timestamp_seconds",
                "When the first certificate of a Karmada expires",
                Family::default(),
            ),
        }
    }

    pub fn count_reconcile(&self, succeeded: bool) {
        self.reconciles.get_or_create(&[("result", if succeeded { "success" } else { "error" })]).inc();
    }

    /// `None` for a Karmada that is no longer ours.
    pub fn show(&self, key: &Key, status: Option<&KarmadaStatus>) {
        let labels = [("namespace", key.namespace.clone()), ("name", key.name.clone())];
        let ready = status.map(|status| status.conditions.is_true(READY).into());
        let expiry = status.and_then(|status| Some(status.certificates_expire_at?.unix()));
        for (family, value) in [(&self.ready, ready), (&self.expiry, expiry)] {
            match value {
                Some(value) => _ = family.get_or_create(&labels).set(value),
                None => _ = family.remove(&labels),
            }
        }
    }

    /// Only the leader knows what is current.
    pub fn forget_all(&self) {
        self.ready.clear();
        self.expiry.clear();
    }
}
