//! What its own status port says of `flotilla serve`.

use std::ops::Deref;

use anyhow::Result;
use flotilla_runtime::{Client, Endpoint, wait};

use crate::fleet::PATIENCE;
use crate::process::Process;

/// It derefs to its process.
pub struct Serve {
    pub process: Process,
    pub status: Client,
}

impl Serve {
    pub fn at(process: Process, status_port: i64) -> Result<Self> {
        let endpoint = Endpoint { url: format!("http://127.0.0.1:{status_port}"), ..Endpoint::default() };
        Ok(Self { process, status: endpoint.connect()? })
    }

    pub async fn ready(&self) -> Result<()> {
        wait::until("readiness", PATIENCE, async || Ok(self.status.get("/readyz", "*/*").await?)).await.map(drop)
    }

    /// The sum of a metric's series; `None` if it has none.
    pub async fn metric(&self, name: &str) -> Result<Option<f64>> {
        let page = self.status.get("/metrics", "*/*").await?;
        Ok(series(str::from_utf8(&page)?, name).map(|(_, value)| value).reduce(|a, b| a + b))
    }
}

impl Deref for Serve {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

/// The labels and the value of each of a metric's series.
pub fn series<'a>(page: &'a str, name: &'a str) -> impl Iterator<Item = (&'a str, f64)> {
    page.lines().filter_map(move |line| {
        let (labels, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
        let labels = if labels.is_empty() { labels } else { labels.strip_prefix('{')?.strip_suffix('}')? };
        Some((labels, value.parse().ok()?))
    })
}
