//! Counts repairs by what was changed and by whom. Both are other people's text, so the series are limited.

use std::collections::HashSet;

use flotilla_api::work::Repair;
use flotilla_runtime::Metrics;
use parking_lot::Mutex;

use super::{Counters, Labels};

const MOST_SERIES: usize = 1000;

pub struct Repairs {
    counters: Counters,
    series: Mutex<HashSet<Labels>>,
}

impl Repairs {
    pub(super) fn register(metrics: &Metrics) -> Self {
        let help = "Changes on members that were undone, by field and by the field manager that had made them";
        Self {
            counters: metrics.register("flotilla_drift_repairs", help, Counters::default()),
            series: Mutex::default(),
        }
    }

    pub fn count(&self, cluster: &str, kind: &str, repair: &Repair, times: u32) {
        // The encoder writes a label's value as it is.
        let plain =
            |text: &str| text.chars().filter(|it| !it.is_control() && !"\"\\".contains(*it)).take(200).collect();
        let labels = |field: &str, manager: &str| -> Labels {
            let labels = [("member_cluster", cluster), ("kind", kind), ("field", field), ("manager", manager)];
            labels.map(|(name, value)| (name, plain(value))).into()
        };
        let (manager, mut series) = (repair.managers.join(","), self.series.lock());
        for field in repair.fields.iter().map(String::as_str).chain(repair.fields.is_empty().then_some("/")) {
            let own = labels(field, &manager);
            let is_counted = series.contains(&own) || series.len() < MOST_SERIES && series.insert(own.clone());
            self.counters.get_or_create(&if is_counted { own } else { labels("other", "other") }).inc_by(times.into());
        }
    }
}
