//! Certificates that have expired, or soon will.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use flotilla_install::pki::Expiry;
use flotilla_object::{ObjectExt, Time};
use serde_json::Value;

use super::{Facts, Notes, hooks, some_of};

pub(super) const CLIENT: &str = "the kubeconfig's client certificate";
pub(super) const KUBECONFIG_AUTHORITY: &str = "the kubeconfig's CA";
pub(super) const SERVER: &str = "the API server's certificate";

pub(super) const NOTICE_SECONDS: i64 = 30 * 24 * 3600;

pub(super) fn judge(facts: &Facts, notes: &mut Notes) {
    let renew = match facts.flotilla().is_some() || facts.crds.is_none() {
        true => "run `flotilla certs renew` where the control plane was installed",
        false => "issue a new one from the control plane's CA, and restart what uses it",
    };
    for certificate in &facts.certificates {
        let remedy = if certificate.authority {
            "have the CA renewed with the same key, and hand out the new certificate"
        } else {
            renew
        };
        weigh(&certificate.name, certificate, facts.now, remedy, notes);
    }

    let mut bundles = BTreeMap::<&str, Vec<String>>::new();
    let hooks = hooks::all(facts).map(|hook| (hook.holder(), &hook.entry["clientConfig"]));
    let services =
        facts.api_services.iter().flatten().map(|found| (format!("apiservice/{}", found.name()), &found["spec"]));
    for (holder, target) in hooks.chain(services) {
        bundles.entry(Value::str_at(target, &["caBundle"])).or_default().push(holder);
    }
    for (bundle, mut holders) in bundles {
        holders.dedup();
        if let Some(authority) = BASE64_STANDARD.decode(bundle).ok().and_then(|pem| Expiry::last("", &pem)) {
            let remedy = "renew that CA and the server's certificate, and put the new CA in the caBundle";
            weigh(&format!("the caBundle of {}", some_of(&holders)), &authority, facts.now, remedy, notes);
        }
    }
}

/// A certificate that is made to last only days is no fault, until it has passed the time for its renewal.
pub(super) fn weigh(what: &str, certificate: &Expiry, now: Time, remedy: &str, notes: &mut Notes) {
    let (expires, left) = (certificate.expires, certificate.expires.seconds_since(now));
    if left <= 0 {
        notes.fault(format!("{what} expired at {expires}"), remedy);
    } else if left < NOTICE_SECONDS.min(expires.seconds_since(certificate.issued) / 5) {
        notes.fault(format!("{what} expires at {expires}, and has not been renewed"), remedy);
    } else if left < NOTICE_SECONDS {
        notes.warn(format!("{what} expires at {expires}"), format!("unless something renews it, {remedy}"));
    }
}
