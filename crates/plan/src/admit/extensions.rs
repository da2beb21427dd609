//! Rules of what Flotilla adds to a policy, a binding and a Work.

use flotilla_api::policy::Drift;

use super::{Findings, findings::each};
use crate::apply::drift::ignored;

const MOST_IGNORED: usize = 100;

pub(super) fn drift(drift: &Drift, findings: &mut Findings) {
    let list = "spec.flotilla.drift.ignoreFields";
    if drift.ignore_fields.len() > MOST_IGNORED {
        return findings.refuse(list, format!("may have at most {MOST_IGNORED} entries; use * or a shorter path"));
    }
    each(list, &drift.ignore_fields).for_each(|(at, path)| findings.check(at, ignored::check(path)));
}
