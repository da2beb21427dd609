//! The ways in which other controllers ask for a pass over templates.

use std::{sync::Arc, time::Duration};

use flotilla_api::names::Identity;
use flotilla_runtime::{Priority, Queue};
use tokio::{sync::Notify, time::sleep};

use crate::cache::{BindingIndex, CachedBinding, Twins};

pub type TemplateQueue = Queue<Identity>;

/// Concurrency is bounded, and rate is not.
pub const WORKERS: usize = 16;
/// Lets the reports of several members share one write.
pub const REPORT_DELAY: Duration = Duration::from_millis(50);
/// A change that touches more templates than this does not go ahead of changes to single ones.
const FEW: usize = 64;

/// A report reads every copy, so the more there are, the more answers share one: 2 s of them for a thousand.
pub fn report_delay(copies: u32) -> Duration {
    REPORT_DELAY * (copies / 25).max(1)
}

pub fn add_all(queue: &TemplateQueue, templates: impl IntoIterator<Item = Identity>) {
    let templates: Vec<Identity> = templates.into_iter().collect();
    let priority = if templates.len() > FEW { Priority::Replay } else { Priority::Fresh };
    templates.into_iter().for_each(|template| queue.add(template, priority));
}

/// Has what stays on a drained cluster for its workloads' sake look again after `departures`, at most once a second.
pub async fn follow_departures(
    queue: Arc<TemplateQueue>,
    bindings: Arc<Twins<CachedBinding>>,
    departures: Arc<Notify>,
) {
    loop {
        departures.notified().await;
        add_all(&queue, bindings.find(&BindingIndex::Outlasting).iter().map(|binding| binding.template.clone()));
        sleep(Duration::from_secs(1)).await;
    }
}

/// Capacity has changed on some cluster.
pub fn add_unscheduled(queue: &TemplateQueue, bindings: &Twins<CachedBinding>) {
    for binding in bindings.find(&BindingIndex::Unscheduled) {
        queue.add(binding.template.clone(), Priority::Idle);
    }
}
