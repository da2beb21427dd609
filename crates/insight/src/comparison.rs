//! How the copies on members differ from their Works. Secrets are masked.

use std::collections::BTreeSet;

use flotilla_api::{names::Identity, work::Work};
use flotilla_plan::{
    apply::{
        drift::{self, fields},
        removal,
    },
    pause::withheld,
    render,
    report::verdict,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::forecast::{Subject, mask, shown};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Comparison {
    /// In order of object and cluster.
    pub copies: Vec<Compared>,
    pub warnings: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Likeness {
    Same,
    Differs,
    Unknown,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Compared {
    pub object: Subject,
    pub cluster: String,
    pub state: Likeness,
    pub message: Option<String>,
    /// Of a copy that differs and could be read: what the member has, and what it should have.
    pub live: Option<Value>,
    pub wanted: Option<Value>,
}

/// One Work, and its manifest as the member is given it.
pub struct Duty<'a> {
    pub cluster: &'a str,
    pub work: &'a Work,
    pub manifest: Value,
}

impl<'a> Duty<'a> {
    /// `None` if nothing is wanted of the member any more.
    pub fn of(work: &'a Work) -> Option<Self> {
        let is_wanted = !work.metadata.is_terminating() && !removal::is_left_behind(work);
        let manifest = render::stamped(work).next().filter(|_| is_wanted)?;
        Some(Self { cluster: flotilla_api::names::cluster_of(&work.metadata.namespace)?, work, manifest })
    }

    pub fn met(&self) -> Compared {
        self.told(Likeness::Same, None)
    }

    pub fn missing(&self) -> Compared {
        self.differing(drift::describe(&self.manifest, None, &[]), None, &self.manifest)
    }

    /// `wanted` is the copy after an update. Unless the member has tried that out, it lacks the member's defaults.
    pub fn against(&self, copy: &Value, wanted: &Value, was_tried: bool) -> Compared {
        let how = drift::describe(&self.manifest, Some(copy), &fields::differing(wanted, copy, was_tried));
        let doubt = if was_tried { "" } else { "; the member refused a dry run, so its defaults show as differences" };
        self.differing(how.map(|how| how + doubt), Some(copy), wanted)
    }

    /// Goes by the Work's status, for a member that cannot be read.
    pub fn as_reported(&self, is_ready: bool) -> Compared {
        let unseen = |why: &str| format!("{why}; the member cannot be read from here");
        match (drift::reported(self.work), verdict::attempt(self.work)) {
            _ if !is_ready => self.told(Likeness::Unknown, Some("the cluster is not ready".into())),
            (Some(how), _) | (None, Some((false, how))) => self.told(Likeness::Differs, Some(unseen(how))),
            (None, Some((true, _))) if self.restraint().is_none() => self.met(),
            _ => {
                self.told(Likeness::Unknown, Some(unseen(&self.restraint().unwrap_or("it is not applied yet".into()))))
            }
        }
    }

    fn differing(&self, how: Option<String>, copy: Option<&Value>, wanted: &Value) -> Compared {
        let Some(how) = how else { return self.met() };
        let (mut live, mut wanted) = (copy.map(shown), Some(shown(wanted)));
        mask::pair(live.as_mut(), wanted.as_mut());
        let message = [how].into_iter().chain(self.restraint()).collect::<Vec<_>>().join("; ");
        Compared { live, wanted, ..self.told(Likeness::Differs, Some(message)) }
    }

    /// Why nothing is written to the copy, if that is so.
    fn restraint(&self) -> Option<String> {
        let delivery = match (drift::held(self.work), withheld::of(self.work)) {
            _ if drift::is_observed(self.work) => verdict::Delivery::Observed,
            (Some(why), _) => verdict::Delivery::Held(why),
            (None, Some(write)) => verdict::Delivery::Paused(write),
            _ if self.work.spec.suspend_dispatching == Some(true) => verdict::Delivery::Suspended,
            _ => return None,
        };
        Some(delivery.to_string())
    }

    fn told(&self, state: Likeness, message: Option<String>) -> Compared {
        let (object, cluster) = ((&Identity::of(&self.manifest)).into(), self.cluster.into());
        Compared { object, cluster, state, message, live: None, wanted: None }
    }
}

impl Comparison {
    pub fn count(&self, state: Likeness) -> usize {
        self.copies.iter().filter(|copy| copy.state == state).count()
    }
}
