//! A member's own Cluster, read afresh: a cache cannot tell whether the control plane has gone back.

use anyhow::{Context, Result, bail};
use flotilla_api::{cluster::Cluster, resources};

use super::connection::Member;

const ATTEMPTS: usize = 8;

impl Member {
    pub(super) async fn read_cluster(&self) -> Result<Cluster> {
        let _permit = self.courier.pacing.requests.acquire().await?;
        let found: Option<Cluster> = self.courier.client.api(&resources::CLUSTER, "").get(&self.name).await?;
        let uid = self.brake.state.lock().uid.clone();
        found.filter(|it| Some(&it.metadata.uid) == uid.as_ref()).context("its Cluster has gone")
    }

    /// Edits the status of the Cluster as it is stored now, and gives the result.
    pub(super) async fn edit_cluster(&self, edit: impl Fn(&mut Cluster) -> Result<()>) -> Result<Cluster> {
        for _ in 0..ATTEMPTS {
            let stored = self.read_cluster().await?;
            let mut edited = stored.clone();
            edit(&mut edited)?;
            if edited == stored {
                return Ok(stored);
            }
            let _permit = self.courier.pacing.requests.acquire().await?;
            match self.courier.client.api(&resources::CLUSTER, "").replace_status(&edited).await {
                Err(error) if error.is_conflict() => {}
                answer => return Ok(answer?),
            }
        }
        bail!("its Cluster keeps changing")
    }
}
