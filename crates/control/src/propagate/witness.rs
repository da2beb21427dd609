//! Keeps the ReplicaSet that [Helm 3 waits for](flotilla_plan::report::helm).

use anyhow::Result;
use flotilla_object::ObjectExt;
use flotilla_plan::report::helm;
use flotilla_runtime::builtin::REPLICA_SET;
use serde_json::Value;

use super::executor::Executor;

impl Executor<'_> {
    pub(super) async fn keep_witness(&self) -> Result<()> {
        let Some(wanted) = helm::witness(&self.template.object) else { return Ok(()) };
        let api = self.cx.client.api(&REPLICA_SET, &self.id.namespace);
        let mut set: Value = match api.get::<Value>(wanted.name()).await? {
            None => api.create(&wanted).await?,
            Some(set) if set["spec"]["template"] == wanted["spec"]["template"] => set,
            Some(mut set) => {
                set.set_at(&["spec"], wanted["spec"].clone());
                api.replace(&set).await?
            }
        };
        let mut status = wanted["status"].clone();
        status.set_at(&["observedGeneration"], set.generation());
        if ["replicas", "observedGeneration"].iter().any(|field| set["status"][field] != status[field]) {
            set.set_at(&["status"], status);
            api.replace_status::<Value>(&set).await?;
        }
        Ok(())
    }
}
