//! Examining a control plane, Flotilla's or Karmada's, through its API server alone.
//!
//! ```text
//! gather (reads and dry runs) -> Facts -> judge (pure) -> Diagnosis
//! ```

mod access;
mod certificates;
mod definitions;
mod deletions;
mod facts;
mod gather;
mod hooks;
mod members;
mod restores;
mod specimen;
mod system;
mod webhooks;

use serde::Serialize;

pub use self::facts::Facts;
pub use self::gather::gather;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    pub server: String,
    /// `Flotilla VERSION` or `Karmada`; `None` if that cannot be told.
    pub product: Option<String>,
    /// Whether there is no fault.
    pub healthy: bool,
    /// Faults first.
    pub findings: Vec<Finding>,
    /// The webhooks of which no dry run can tell.
    pub untried_webhooks: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub severity: Severity,
    /// Which check found it, such as `webhooks`.
    pub check: &'static str,
    pub problem: String,
    pub remedy: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Fault,
    /// It may become a fault, or may be one for all that can be seen from here.
    Warning,
}

type Check = fn(&Facts, &mut Notes);

const CHECKS: [(&str, Check); 11] = [
    ("access", access::judge),
    ("namespaces", system::namespaces),
    ("crds", definitions::judge),
    ("apiservices", system::api_services),
    ("webhooks", webhooks::judge),
    ("leader", system::leaders),
    ("watches", restores::watch_cache),
    ("certificates", certificates::judge),
    ("members", members::judge),
    ("pauses", restores::pauses),
    ("finalizers", deletions::judge),
];

/// What could not be read is reported as such, and nothing is concluded from its absence.
pub fn judge(facts: &Facts) -> Diagnosis {
    let mut notes = Notes::default();
    // On an ordinary cluster, all the rest would only repeat that it is one.
    for (name, check) in CHECKS.into_iter().take(if facts.is_ordinary_cluster() { 1 } else { CHECKS.len() }) {
        notes.check = name;
        check(facts, &mut notes);
    }
    notes.findings.sort_by_key(|finding| finding.severity);
    let karmada = (facts.crds.is_some() && !facts.is_ordinary_cluster()).then(|| "Karmada".into());
    Diagnosis {
        server: facts.server.clone(),
        product: facts.flotilla().map(|version| format!("Flotilla {version}")).or(karmada),
        healthy: notes.findings.iter().all(|finding| finding.severity != Severity::Fault),
        findings: notes.findings,
        untried_webhooks: webhooks::untried(facts),
    }
}

#[derive(Default)]
struct Notes {
    check: &'static str,
    findings: Vec<Finding>,
}

impl Notes {
    fn add(&mut self, severity: Severity, problem: impl Into<String>, remedy: impl Into<String>) {
        self.findings.push(Finding { severity, check: self.check, problem: problem.into(), remedy: remedy.into() });
    }

    fn fault(&mut self, problem: impl Into<String>, remedy: impl Into<String>) {
        self.add(Severity::Fault, problem, remedy);
    }

    fn warn(&mut self, problem: impl Into<String>, remedy: impl Into<String>) {
        self.add(Severity::Warning, problem, remedy);
    }
}

/// The first few, and a count of the rest.
fn some_of(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 5;
    let shown = names.iter().take(SHOWN).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    if names.len() > SHOWN { format!("{shown} and {} more", names.len() - SHOWN) } else { shown }
}

#[cfg(test)]
mod tests;
