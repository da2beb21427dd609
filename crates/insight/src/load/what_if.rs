//! Reads what a forecast for some files needs.

use anyhow::Result;
use flotilla_api::{keys::label, names::Identity};
use serde_json::Value;

use super::{
    rehearsal::{Manner, Rehearsal},
    stored::Stored,
};
use crate::forecast::{Forecast, Unknown, forecast};

impl Stored {
    pub async fn what_if(&mut self, objects: Vec<Value>, namespace: Option<&str>, manner: &Manner) -> Result<Forecast> {
        let rehearsal = Rehearsal::run(self, objects, namespace, manner).await?;
        self.read_works().await?;
        self.read_rollouts(label::ROLLOUT, true).await?;
        self.put(rehearsal.changes.iter().filter_map(|change| change.before.clone()))?;
        self.read_definitions(&Vec::from_iter(rehearsal.changes.iter().map(|it| Identity::of(&it.after)))).await?;

        let mut forecast = self.foresee(|world| forecast(world, &rehearsal.changes)).await?;
        forecast.unknown.extend(rehearsal.unknown);
        forecast.unknown.extend(self.doubts());
        Ok(forecast)
    }

    pub fn doubts(&self) -> impl Iterator<Item = Unknown> {
        self.unknown.iter().map(|message| Unknown { object: None, message: message.clone() })
    }
}
