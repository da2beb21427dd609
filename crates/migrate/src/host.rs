//! A whole migration, in either direction, of a Karmada that runs in pods. Its API server and etcd stay as they are.

mod flotilla;
mod karmada;

use std::time::Duration;

use anyhow::{Result, ensure};
use flotilla_api::resources::{self, CLUSTER};
use flotilla_insight::load::Estate;
use flotilla_install::progress::{Progress, Step};
use flotilla_runtime::{Client, wait};

use self::flotilla::Flotilla;
pub use self::karmada::Karmada;
use crate::{
    Check, back,
    flags::AGGREGATED,
    presence::{self, Standing},
    record::Phase,
};

pub struct Move<'a> {
    pub plane: &'a Client,
    pub karmada: &'a Karmada,
    /// For each step.
    pub patience: Duration,
    pub progress: &'a dyn Progress,
}

impl Move<'_> {
    /// With the flags that Karmada's programs have.
    pub async fn check(&self) -> Result<Check> {
        self.karmada.require_leads(self.plane).await?;
        let mut translation = self.karmada.translate();
        translation.findings.extend(self.karmada.operators().await?);
        crate::check(self.plane, translation.settings, translation.findings).await
    }

    /// Whether an earlier run has begun to stop Karmada, so that this one only has to finish.
    pub async fn has_begun(&self) -> Result<bool> {
        Ok(match presence::standing(self.plane).await? {
            Standing::Migrating(Phase::Prepared) => self.karmada.is_stopping(),
            Standing::Migrating(Phase::TakingOver | Phase::Done) => true,
            _ => false,
        })
    }

    /// `checked` is `None` if it [has begun](Self::has_begun). Gives the copies that differ from what the check saw.
    pub async fn forward(&self, image: &str, checked: Option<&Check>) -> Result<Vec<String>> {
        let Self { plane, karmada, patience, progress } = *self;
        let flotilla = Flotilla(karmada);
        let step = Step::begin(progress, "Trying the image");
        flotilla.try_image(image, patience).await?;
        step.done("it runs");
        if checked.is_some() {
            let step = Step::begin(progress, "Saving what only Karmada can read");
            step.done(crate::prepare(plane).await?.to_string());
        }
        let step = Step::begin(progress, "Stopping Karmada");
        karmada.stop(patience).await?;
        step.done("stopped");

        let step = Step::begin(progress, "Starting Flotilla");
        flotilla.start(image, &karmada.translate().arguments, patience).await?;
        let log = format!("see `kubectl -n {} logs deployment/{}` on the host", karmada.namespace, flotilla.name());
        wait::until("the takeover", patience, async || {
            let is_done = presence::standing(plane).await? == Standing::Migrating(Phase::Done);
            ensure!(is_done && presence::admits(plane).await, "{log}");
            Ok(())
        })
        .await?;
        step.done("it has taken over");

        let step = Step::begin(progress, "Comparing the members");
        let changed = wait::until("Flotilla to report on every copy", patience, || self.verify(checked)).await?;
        step.done(if changed.is_empty() { "every copy is looked after" } else { "some copies have changed" });
        Ok(changed)
    }

    pub async fn back(&self) -> Result<()> {
        let Self { plane, karmada, patience, progress } = *self;
        let step = Step::begin(progress, "Stopping Flotilla");
        Flotilla(karmada).remove(patience).await?;
        step.done("stopped");
        let step = Step::begin(progress, "Putting Karmada's registrations and Clusters back");
        back::begin(plane).await?;
        karmada.start(|program| AGGREGATED.contains(&program), patience).await?;
        back::finish(plane, patience).await?;
        step.done("they are back");

        let step = Step::begin(progress, "Starting Karmada");
        // Its controllers exit while they cannot read Clusters.
        let clusters = plane.api(&resources::published(&CLUSTER), "");
        let everything = flotilla_runtime::Selection::all();
        wait::until("Karmada's Clusters", patience, async || {
            Ok(clusters.list::<serde_json::Value>(&everything).await?)
        })
        .await?;
        karmada.start(|_| true, patience).await?;
        wait::until("Karmada's webhook", patience, async || {
            ensure!(presence::admits(plane).await, "it does not answer");
            Ok(())
        })
        .await?;
        step.done("it runs");
        Ok(())
    }

    async fn verify(&self, checked: Option<&Check>) -> Result<Vec<String>> {
        let mut estate = Estate::read(self.plane, &CLUSTER, self.karmada.translate().settings).await?;
        let waiting = estate.unreported();
        ensure!(waiting == 0, "{waiting} are left; `flotilla status` says why");
        estate.read_copies().await;
        let now = estate.fingerprints();
        let before = checked.iter().flat_map(|check| &check.fingerprints);
        let changed = before.filter(|(copy, before)| now.get(*copy) != Some(before));
        Ok(changed.map(|((object, cluster), _)| format!("{object} on {cluster}")).collect())
    }
}
