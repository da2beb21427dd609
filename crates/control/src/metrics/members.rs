//! The meters of what is sent to members. A member's series end when it leaves, so they cannot pile up.

use std::{collections::HashMap, sync::Arc};

use flotilla_object::ObjectExt;
use flotilla_runtime::{ApiError, Exchange};
use parking_lot::Mutex;
use serde_json::Value;

use super::{Counters, Histograms, Labels, outcome};

const MEMBER: &str = "member_cluster";

/// Counters that have a member's name among their labels.
#[derive(Clone)]
pub struct MemberCounters {
    family: Counters,
    /// By member. A family cannot be searched.
    series: Arc<Mutex<HashMap<String, Vec<Labels>>>>,
}

impl MemberCounters {
    pub fn new(family: Counters) -> Self {
        Self { family, series: Arc::default() }
    }

    /// Counts a write of `object`, and gives its result back.
    pub fn count<T, E>(&self, cluster: &str, object: &Value, result: Result<T, E>) -> Result<T, E> {
        let labels = [("apiversion", object.api_version()), ("kind", object.kind()), (MEMBER, cluster)];
        let labels = labels.into_iter().map(|(key, value)| (key, value.to_owned())).chain([outcome(&result)]);
        self.add(cluster, labels.collect());
        result
    }

    fn add(&self, cluster: &str, labels: Labels) {
        if self.family.get_or_create(&labels).inc() == 0 {
            self.series.lock().entry(cluster.into()).or_default().push(labels);
        }
    }

    pub fn forget(&self, cluster: &str) {
        let series = self.series.lock().remove(cluster);
        for labels in series.iter().flatten() {
            self.family.remove(labels);
        }
    }
}

#[derive(Clone)]
pub struct MemberRequests {
    pub(super) durations: Histograms,
    pub(super) errors: MemberCounters,
}

impl MemberRequests {
    /// For the client of one member.
    pub fn observer(&self, cluster: &str) -> impl Fn(Exchange) + use<> {
        let (Self { durations, errors }, cluster) = (self.clone(), cluster.to_owned());
        let labels = vec![(MEMBER, cluster.clone())];
        move |Exchange { took, error }| {
            took.into_iter().for_each(|took| durations.get_or_create(&labels).observe(took.as_secs_f64()));
            // Other refusals, such as 404 and 409, are answers about one object from a member that works.
            let code = match error.map(ApiError::code) {
                Some(Some(code @ (401 | 403 | 429 | 500..))) => code.to_string(),
                Some(None) => "none".into(),
                _ => return,
            };
            errors.add(&cluster, [&labels[..], &[("code", code)]].concat());
        }
    }
}

#[cfg(test)]
mod tests {
    use flotilla_runtime::Metrics;
    use serde_json::json;

    use super::*;
    use crate::metrics::Meters;

    #[test]
    fn a_member_that_has_left_has_no_series() {
        let metrics = Metrics::default();
        let meters = Meters::register(&metrics);
        for cluster in ["east", "west"] {
            let _ = meters.creates.count(cluster, &json!({"kind": "Pod"}), Ok::<(), ()>(()));
            let _ = meters.deletes.count(cluster, &json!({"kind": "Pod"}), Err::<(), ()>(()));
            meters.requests.observer(cluster)(Exchange {
                took: Some(Default::default()),
                error: Some(&ApiError::Fenced),
            });
        }
        let lines = |cluster: &str| metrics.encode().matches(&format!("\"{cluster}\"")).count();
        let before = lines("west");
        meters.cluster("east", None);
        assert_eq!((lines("east"), lines("west"), before > 4), (0, before, true));
    }
}
