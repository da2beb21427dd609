//! The process's Prometheus registry.

use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric, text},
    metrics::gauge::ConstGauge,
    registry::{Metric, Registry},
};
use tokio::runtime::Handle;

#[derive(Clone, Default)]
pub struct Metrics(Arc<Mutex<Registry>>);

impl Metrics {
    pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

    /// Gives the metric back, to be updated. A counter's name gets `_total` appended.
    pub fn register<M: Metric + Clone>(&self, name: &str, help: &str, metric: M) -> M {
        self.0.lock().register(name, help, metric.clone());
        metric
    }

    /// Counts the tasks of the runtime that calls this.
    pub fn with_tasks(self) -> Self {
        self.0.lock().register_collector(Box::new(Tasks(Handle::current())));
        self
    }

    pub fn encode(&self) -> String {
        let mut page = String::new();
        // Writing to a string cannot fail.
        let _ = text::encode(&mut page, &self.0.lock());
        page
    }
}

#[derive(Debug)]
struct Tasks(Handle);

impl Collector for Tasks {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        let alive = ConstGauge::new(self.0.metrics().num_alive_tasks() as i64);
        let help = "Watches, connections, workers and other tasks that are running";
        alive.encode(encoder.encode_descriptor("flotilla_tasks", help, None, alive.metric_type())?)
    }
}
