//! A member's own Cluster, read afresh: a cache cannot tell whether the control plane has gone back.

use anyhow::{Context, Result};
use flotilla_api::{cluster::Cluster, resources};
use flotilla_runtime::wait;

use super::connection::Member;

impl Member {
    pub(super) async fn read_cluster(&self) -> Result<Cluster> {
        let _permit = self.courier.pacing.requests.acquire().await?;
        let found: Option<Cluster> = self.courier.client.api(&resources::CLUSTER, "").get(&self.name).await?;
        let uid = self.brake.state.lock().uid.clone();
        found.filter(|it| Some(&it.metadata.uid) == uid.as_ref()).context("its Cluster has gone")
    }

    /// Edits the status of the Cluster as it is stored now, and gives the result.
    pub(super) async fn edit_cluster(&self, edit: impl Fn(&mut Cluster) -> Result<()>) -> Result<Cluster> {
        wait::unopposed("its Cluster", || async {
            let stored = self.read_cluster().await?;
            let mut edited = stored.clone();
            edit(&mut edited)?;
            if edited == stored {
                return Ok(stored);
            }
            let _permit = self.courier.pacing.requests.acquire().await?;
            Ok(self.courier.client.api(&resources::CLUSTER, "").replace_status(&edited).await?)
        })
        .await
    }
}
