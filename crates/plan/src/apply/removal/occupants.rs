//! Whether anything would be lost with a Namespace or a CRD on a member, since deleting either deletes all that is in it.

use flotilla_api::{keys::label, names::Identity};
use flotilla_object::ObjectExt;
use serde_json::Value;

use super::{Cause, holds_data};
use crate::apply::drift;

/// How long a deletion that was asked for waits for what may only be lagging: a copy's Work, or a list that fails.
pub const PATIENCE_SECONDS: i64 = 30;
const MOST_NAMED: usize = 5;

/// How the control plane stands to an object on the member.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// No Work of ours holds it.
    Foreign,
    Wanted,
    /// Its Work is withdrawn.
    Going,
}

/// An object in the container, with what is known of the first object up its owners that is ours or has no owner.
pub struct Occupant {
    /// Its metadata is enough.
    pub object: Value,
    pub standing: Standing,
    /// `None` if its owners are gone or going, so that the garbage collector takes it.
    pub root: Option<Standing>,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Empty,
    /// Only our copies are in it, which are being removed.
    Emptying,
    /// What is in it may yet go.
    Occupied(String),
    Kept(String),
}

/// `unlisted` has the reason for each kind that could not be listed. The deletion has been waiting for `seconds`.
pub fn judge(cause: Cause, occupants: &[Occupant], unlisted: &[String], seconds: i64) -> Verdict {
    let (mut foreign, mut wanted, mut is_emptying) = (Vec::new(), Vec::new(), false);
    for Occupant { object, standing, root } in occupants {
        let is_data = holds_data(&Identity::of(object));
        let name = || format!("{} {}", object.kind(), object.name());
        match (standing, root) {
            _ if object.is_terminating() => {}
            (Standing::Going | Standing::Wanted, _) if drift::hold(object).is_some() => {
                wanted.push(format!("the held {}", name()));
            }
            (Standing::Going, _) => is_emptying = true,
            (Standing::Wanted, _) if object.label(label::DELETION_PROTECTED).is_some() => {
                wanted.push(format!("the protected {}", name()));
            }
            (Standing::Wanted, _) => wanted.push(name()),
            _ if is_furniture(object, occupants) => {}
            (_, Some(Standing::Foreign)) => foreign.push(name()),
            // Data is never written off: it goes with its owner, or it is cut loose and counts.
            _ if is_data => wanted.push(name()),
            _ => {}
        }
    }
    let is_patient = seconds < PATIENCE_SECONDS;
    match (foreign.as_slice(), wanted.as_slice(), unlisted) {
        // What one of our copies has caused may go with it, so it is judged when they have gone.
        _ if is_emptying => Verdict::Emptying,
        ([], [], []) => Verdict::Empty,
        (_, [_, ..], _) if is_patient || !cause.is_request() => {
            Verdict::Occupied(format!("it holds {}", some_of(&[wanted, foreign].concat())))
        }
        ([], [], _) if is_patient => Verdict::Occupied(format!("what it holds is not known: {}", some_of(unlisted))),
        ([], [], _) => Verdict::Kept(format!("what it holds is not known: {}", some_of(unlisted))),
        _ => Verdict::Kept(format!("it holds {}", some_of(&[foreign, wanted].concat()))),
    }
}

/// Put there unasked by Kubernetes or a distribution of it, or by a running pod for the time being.
fn is_furniture(object: &Value, all: &[Occupant]) -> bool {
    let is_lock = object.annotation("control-plane.alpha.kubernetes.io/leader").is_some();
    let is_openshift = || all.iter().any(|it| it.object.name() == "openshift-service-ca.crt");
    match (object.group(), object.kind(), object.name()) {
        ("" | "events.k8s.io", "Event", _) | ("coordination.k8s.io", "Lease", _) => true,
        ("", "ServiceAccount", "default") => true,
        ("", "ConfigMap", "kube-root-ca.crt" | "openshift-service-ca.crt" | "istio-ca-root-cert") => true,
        ("", "ServiceAccount", "builder" | "deployer") => is_openshift(),
        (_, "RoleBinding", "system:deployers" | "system:image-builders" | "system:image-pullers") => is_openshift(),
        ("", "ConfigMap", _) => is_lock,
        // These count through their account or Service, with which they go.
        ("", "Secret", _) => object.annotation("kubernetes.io/service-account.uid").is_some(),
        ("", "Endpoints", name) => {
            is_lock
                || object.label("endpoints.kubernetes.io/managed-by").is_some()
                || object.annotation("endpoints.kubernetes.io/last-change-trigger-time").is_some()
                || all.iter().any(|it| (it.object.kind(), it.object.name()) == ("Service", name))
        }
        _ => false,
    }
}

fn some_of(names: &[String]) -> String {
    let shown = names[..names.len().min(MOST_NAMED)].join(", ");
    match names.len().saturating_sub(MOST_NAMED) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
