//! The log and the spans of the commands that run as servers.

use std::io::{self, IsTerminal};

use anyhow::Result;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_subscriber::{EnvFilter, Layer, filter::LevelFilter, fmt, layer::SubscriberExt, util::SubscriberInitExt};

use crate::traces;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Exports the last spans when it is dropped.
#[must_use]
pub struct Logging(Option<SdkTracerProvider>);

impl Drop for Logging {
    fn drop(&mut self) {
        self.0.iter().for_each(|provider| drop(provider.shutdown()));
    }
}

pub fn start(format: LogFormat) -> Result<Logging> {
    start_with(format, EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy())
}

/// With every detail of our own crates, whatever RUST_LOG says.
pub fn start_debugging(format: LogFormat) -> Result<Logging> {
    start_with(format, EnvFilter::new("info,flotilla=debug"))
}

fn start_with(format: LogFormat, filter: EnvFilter) -> Result<Logging> {
    let log = fmt::layer().with_writer(io::stderr);
    let log = match format {
        LogFormat::Text => log.with_ansi(io::stderr().is_terminal()).boxed(),
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).boxed(),
    };
    let provider = traces::provider()?;
    let spans = provider.as_ref().map(|it| tracing_opentelemetry::layer().with_tracer(it.tracer("flotilla")));
    let spans = spans.map(|spans| spans.with_filter(LevelFilter::INFO));
    tracing_subscriber::registry().with(log.with_filter(filter)).with(spans).init();
    Ok(Logging(provider))
}
