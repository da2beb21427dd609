//! What the dry runs say of the webhooks.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::keys::label;
use flotilla_api::resources::{BINDING, POLICY};
use flotilla_object::ObjectExt;
use flotilla_runtime::ApiError;

use super::facts::{Facts, registrar};
use super::hooks::{self, Hook, Trial};
use super::{Notes, some_of};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Failure {
    NotServed,
    Untrusted,
    Unreachable,
}

#[derive(Default)]
struct Outage {
    names: BTreeSet<String>,
    holders: BTreeSet<String>,
    kinds: BTreeSet<String>,
    cause: String,
}

pub(super) fn judge(facts: &Facts, notes: &mut Notes) {
    // A server that is down takes all its hooks with it, and that is one fault.
    let mut outages = BTreeMap::<(Failure, String), Outage>::new();
    for (trial, outcome) in &facts.trials {
        match outcome {
            Err(error) => match blame(facts, trial, error) {
                Some((failure, suspects, cause)) => {
                    let address =
                        |hook: &Hook| if failure == Failure::NotServed { hook.url() } else { origin(&hook.url()) };
                    let addresses = BTreeSet::from_iter(suspects.iter().map(address));
                    let outage = outages.entry((failure, Vec::from_iter(addresses).join(" or "))).or_default();
                    outage.names.extend(suspects.iter().map(|hook| hook.name().into()));
                    outage.holders.extend(suspects.iter().map(|hook| hook.holder()));
                    outage.kinds.insert(trial.resource.kind.to_string());
                    outage.cause = cause;
                }
                None if [&POLICY, &BINDING].contains(&&trial.resource) => refusal(trial, error, notes),
                None => {}
            },
            Ok(stored) if trial.resource == POLICY && stored.label(label::POLICY_ID).is_none() => notes.fault(
                "policies are stored without admission: no mutating webhook gives them their id",
                facts.to_restore("apply the webhook configurations of the release that is running"),
            ),
            Ok(_) => {}
        }
    }
    for ((failure, address), Outage { names, holders, kinds, cause }) in outages {
        let [names, holders, kinds] = [names, holders, kinds].map(Vec::from_iter);
        let edit = format!("`kubectl edit {}`", holders.join(" "));
        let (state, remedy) = match failure {
            Failure::NotServed => (
                "is not served",
                format!("run the release of its server that has this path, or take the webhook out with {edit}"),
            ),
            Failure::Untrusted => (
                "has a certificate that the API server refuses",
                format!("renew that certificate, or correct the caBundle with {edit}"),
            ),
            Failure::Unreachable => (
                "is unreachable",
                format!(
                    "start its server and let the API server reach it; if it is gone for good, take the webhook out with {edit}"
                ),
            ),
        };
        let subject = if names.len() == 1 { "the webhook" } else { "the server of the webhooks" };
        let (names, kinds) = (some_of(&names), some_of(&kinds));
        notes.fault(format!("{subject} {names} at {address} {state}, so no {kinds} can be written: {cause}"), remedy);
    }
}

/// The hooks that no dry run is known to have reached.
pub(super) fn untried(facts: &Facts) -> Vec<String> {
    let is_tried = |hook: &Hook| {
        let mut outcomes = facts.trials.iter().filter(|(trial, _)| hook.sees(trial, facts)).map(|(_, outcome)| outcome);
        outcomes.any(|outcome| match outcome {
            Ok(_) => true,
            Err(error) if error.to_string().contains(&format!("webhook {:?}", hook.name())) => true,
            // The schema is checked between the two rounds of webhooks.
            Err(error) => hook.is_mutating() && error.code() == Some(422),
        })
    };
    let untried = hooks::all(facts).filter(|hook| !hook.fails_closed() || !is_tried(hook));
    untried.map(|hook| format!("{} in {}", hook.name(), hook.holder())).collect()
}

/// How a call failed, the hooks that it may have been to, and the API server's words for it.
fn blame<'a>(facts: &'a Facts, trial: &Trial, error: &ApiError) -> Option<(Failure, Vec<Hook<'a>>, String)> {
    let (message, mut suspects) =
        (error.to_string(), Vec::from_iter(hooks::all(facts).filter(|hook| hook.sees(trial, facts))));
    if matches!(error, ApiError::TimedOut { .. }) {
        return (!suspects.is_empty()).then_some((Failure::Unreachable, suspects, message));
    }
    let (name, cause) = message.split_once("failed calling webhook \"")?.1.split_once("\": ")?;
    let cause = cause.trim_start_matches("failed to call webhook: ");
    let failure = match cause {
        _ if cause.contains("could not find the requested resource") => Failure::NotServed,
        _ if cause.contains("x509:") || cause.contains("root certificates") => Failure::Untrusted,
        _ => Failure::Unreachable,
    };
    // A name is unique only within one configuration.
    suspects.retain(|hook| hook.name() == name);
    let mut prefer = |likelier: &dyn Fn(&Hook) -> bool| {
        if suspects.iter().any(likelier) {
            suspects.retain(likelier);
        }
    };
    prefer(&|hook| cause.contains(&format!("\"{}?", hook.url())));
    // `flotilla serve` registers only what it routes.
    prefer(&|hook| failure == Failure::NotServed && registrar(hook.configuration).is_none());
    let cause =
        cause.split_once("?timeout=").and_then(|(_, rest)| rest.split_once("\": ")).map_or(cause, |(_, rest)| rest);
    (!suspects.is_empty()).then(|| (failure, suspects, cause.into()))
}

/// A sound policy or binding was turned down, though no call is known to have failed.
fn refusal(trial: &Trial, error: &ApiError, notes: &mut Notes) {
    let (kind, message) = (&trial.resource.kind, error.to_string());
    if message.contains("cannot create resource") {
        let remedy = "use an administrator's kubeconfig; a dry run needs the right to create";
        notes.warn(format!("admission of a {kind} was not examined: {message}"), remedy);
    } else if !error.is_not_found() {
        let remedy = "nothing propagates until this passes; correct or remove what the message names";
        notes.fault(format!("the dry run of a sound {kind} fails: {message}"), remedy);
    }
}

fn origin(url: &str) -> String {
    url.split('/').take(3).collect::<Vec<_>>().join("/")
}
