//! What is found out about a copy that is left as it is, and about one that has been repaired.

use anyhow::Result;
use flotilla_api::{keys::label, work::Repair};
use flotilla_object::{Lean, ObjectExt, digest};
use flotilla_plan::apply::{
    self,
    drift::{self, Restraint, fields},
    retain,
};
use flotilla_runtime::{Api, FIELD_MANAGER};
use serde_json::Value;

use super::{Applier, POLL};

/// A Work's status must stay small.
const MOST_FIELDS: usize = 10;

impl Applier<'_> {
    /// Notes how the member differs. Whether it turns out to have what the manifest says.
    pub(super) async fn compare(&mut self, api: &Api, restraint: Restraint) -> Result<bool> {
        // A reported change was made after the member had accepted the manifest, so that verdict stands.
        self.outcome.withheld = restraint != Restraint::Reported;
        if self.observed.as_ref().is_none_or(|it| it.label(label::MANAGED) != Some("true")) {
            self.outcome.recheck = Some(POLL);
        }
        let fields = match &self.observed {
            Some(copy) => self.differing(api, copy).await?,
            None => Vec::new(),
        };
        self.outcome.drift = drift::describe(&self.manifest, self.observed.as_ref(), &fields);
        Ok(restraint == Restraint::Reported && self.outcome.drift.is_none())
    }

    async fn differing(&self, api: &Api, copy: &Value) -> Result<Vec<String>> {
        let (comparisons, ignored) = (&self.member.comparisons, self.ignored());
        let basis = digest(&(&self.digest, ignored, retain::fingerprint(&self.manifest, copy)));
        if let Some(fields) = comparisons.recall(self.key, &basis) {
            return Ok(fields);
        }
        let interpreter = &*self.member.courier.interpreter;
        let permit = interpreter.copy_permit(&self.manifest).await;
        let Some(update) = apply::update(interpreter, &self.manifest, copy, ignored)? else { return Ok(Vec::new()) };
        drop(permit);
        // Only the member knows which of the fields that the update lacks are its defaults.
        let fields = match api.clone().dry_run().replace(&update).await {
            Ok(Lean(tried)) => fields::differing(&tried, copy, true),
            Err(error) if error.is_conflict() || error.code().is_none() => return Err(error.into()),
            // It would refuse the update, so something differs, if only a field that cannot be removed.
            Err(_) => match fields::differing(&update, copy, false) {
                none if none.is_empty() => fields::differing(&update, copy, true),
                fields => fields,
            },
        };
        comparisons.note(self.key, basis, fields.clone());
        Ok(fields)
    }

    /// `before` is the copy as it was read for this, with its `managedFields`.
    pub(super) fn note_repair(&mut self, before: &Value, after: &Value) {
        let mut fields = fields::differing(after, before, true);
        let managers = fields::managers(before, &fields, FIELD_MANAGER);
        fields.truncate(MOST_FIELDS);
        self.outcome.repair = (!fields.is_empty()).then_some(Repair { count: 1, fields, managers });
    }
}
