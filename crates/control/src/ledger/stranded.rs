//! Queues the workloads that have had unschedulable pods for too long. Their own passes move the replicas.

use std::{sync::Arc, time::Duration};

use flotilla_runtime::Priority;
use tokio::time::sleep;

use super::Context;
use crate::cache::BindingIndex;

/// A look reads only an index in memory. It is repeated because room can appear on any cluster.
const PERIOD: Duration = Duration::from_secs(5);

pub async fn look_out(cx: Arc<Context>, threshold: Duration) {
    loop {
        sleep(PERIOD).await;
        for workload in cx.members.all().iter().flat_map(|member| member.room().overdue_workloads(threshold)) {
            if cx.bindings.store(&workload.namespace).has(&BindingIndex::Template(workload.clone())) {
                cx.template_queue.add(workload, Priority::Idle);
            }
        }
    }
}
