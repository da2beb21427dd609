//! Asks a member what an update would make of its copy.

use anyhow::Result;
use flotilla_object::ObjectExt;
use flotilla_plan::apply;
use flotilla_runtime::{Api, ApiError, wait};
use serde_json::Value;

use super::stored::Stored;

pub struct Trial {
    /// As it was read last, since its status may be written between a read and the dry run.
    pub copy: Value,
    pub updated: Value,
    /// Only the member knows which of the fields that an update lacks are its defaults, and it may refuse to say.
    pub has_defaults: bool,
}

impl Stored {
    /// `None` if the copy has gone meanwhile.
    pub(super) async fn try_update(
        &self,
        api: &Api,
        manifest: &Value,
        copy: Value,
        ignored: &[String],
    ) -> Result<Option<Trial>> {
        let attempt = |copy: Value| async move {
            let update = apply::update(&self.world.interpreter, manifest, &copy, ignored)?;
            let update = update.unwrap_or_else(|| copy.clone());
            match api.clone().dry_run().replace(&update).await {
                Ok(updated) => Ok(Trial { copy, updated, has_defaults: true }),
                Err(error) if error.is_conflict() || error.is_not_found() || error.code().is_none() => {
                    Err(error.into())
                }
                Err(_) => Ok(Trial { copy, updated: update, has_defaults: false }),
            }
        };
        wait::unopposed_on(api, manifest.name(), copy, attempt).await
    }
}

/// A member that hangs or fails is not asked again, so that it is waited for once.
pub fn silences(error: &anyhow::Error) -> bool {
    error.downcast_ref::<ApiError>().is_some_and(|error| !error.is_rejection())
}
