//! An etcd that somebody else runs: whether a control plane can keep its objects there.
//!
//! The checks only read. They connect as the API server will, so that a wrong CA is named before anything exists.
//! [`drop_history`] uses the same connection, but only ever on an installation's own etcd.

mod call;
mod contents;
pub mod own;

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use time::OffsetDateTime;

use self::call::{Caller, Failure};
pub use self::contents::drop_history;
use crate::backup;
use crate::encryption::UNFINISHED;
use crate::findings::Findings;

/// Where kube-apiserver keeps its keys unless told otherwise.
pub const DEFAULT_PREFIX: &str = "/registry";

const OLDEST: (u32, u32) = (3, 4);

/// The way into an etcd. Credentials are PEM text, and empty if there are none. Not `Debug`, since it holds a key.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub servers: &'a [String],
    pub prefix: &'a str,
    pub authority: &'a str,
    pub certificate: &'a str,
    pub key: &'a str,
}

/// Where the API server will run, as seen from this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    /// On this machine, so it reaches what we reach.
    Local,
    /// In a pod, which may resolve and reach addresses that we cannot.
    Pod,
}

/// One member's client URL.
#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    pub tls: bool,
    /// Without the brackets of an IPv6 address.
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        ensure!(!url.contains('@'), "an etcd URL cannot hold a user or password; use a client certificate");
        let form = || format!("the etcd server {url:?} must be written as https://HOST:PORT or http://HOST:PORT");
        let uri: http::Uri = url.parse().ok().with_context(form)?;
        let plain = matches!(uri.scheme_str(), Some("http" | "https")) && uri.path() == "/" && uri.query().is_none();
        let host =
            uri.host().filter(|host| plain && !host.is_empty() && !host.contains([',', ';'])).with_context(form)?;
        let port = uri.port_u16().filter(|port| *port != 0).with_context(form)?;
        Ok(Self { tls: uri.scheme_str() == Some("https"), host: host.trim_matches(['[', ']']).into(), port })
    }

    fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
    }
}

/// A key prefix as the API server uses it, so that two spellings of one prefix compare equal.
pub fn canonical_prefix(prefix: &str) -> String {
    match prefix {
        "" => DEFAULT_PREFIX.into(),
        _ => format!("/{}", prefix.split('/').filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")),
    }
}

impl Target<'_> {
    /// What can be judged without a connection.
    pub fn check(&self, user: User, now: OffsetDateTime) -> Findings {
        self.prepare(user, now).0
    }

    /// Also asks each member for its version. With `is_new`, what already lies under the prefix is reported.
    pub async fn examine(&self, user: User, is_new: bool) -> Findings {
        let (mut findings, caller, addresses) = self.prepare(user, OffsetDateTime::now_utc());
        let Some(caller) = caller else { return findings };
        let answers = join_all(addresses.iter().map(|(_, address)| caller.version(address))).await;
        let answering = addresses.iter().zip(&answers).find(|(_, answer)| answer.is_ok());
        if let Some(((_, address), _)) = answering.filter(|_| is_new) {
            let prefix = canonical_prefix(self.prefix);
            let holds = async |kind| caller.holds(address, &format!("{}/{kind}", prefix.trim_end_matches('/'))).await;
            if holds(backup::LOADING).await {
                findings.problem(format!("etcd has only part of the objects under {prefix}: {UNFINISHED}"));
            } else if holds("minions").await {
                findings.problem(format!(
                    "a Kubernetes cluster with nodes keeps its objects under {prefix} in that etcd; \
                     choose another --external-etcd-key-prefix"
                ));
            } else if holds("namespaces").await {
                findings.note(format!(
                    "etcd already holds objects under {prefix}, and this control plane will take them as its own"
                ));
            }
        }
        findings.merge(judge(&addresses.iter().map(|(url, _)| *url).zip(answers).collect::<Vec<_>>(), user));
        findings
    }

    /// The API server's side of a TLS connection.
    pub(crate) fn tls(&self) -> Result<rustls::ClientConfig> {
        let mut findings = Findings::default();
        let caller = Caller::new(self, OffsetDateTime::now_utc(), &mut findings);
        ensure!(findings.problems.is_empty(), findings.problems.join("; "));
        Ok(caller.context("cannot set TLS up")?.tls())
    }

    fn prepare(&self, user: User, now: OffsetDateTime) -> (Findings, Option<Caller>, Vec<(&str, Address)>) {
        let mut findings = Findings::default();
        if self.servers.is_empty() {
            findings.problem("an external etcd needs at least one server");
        }
        let parsed = self.servers.iter().filter_map(|url| Some((url.as_str(), findings.keep(Address::parse(url))?)));
        let mut addresses: Vec<_> = parsed.collect();
        for (url, _) in addresses.extract_if(.., |(_, address)| user == User::Pod && address.is_loopback()) {
            findings
                .problem(format!("in the API server's pod, {url} is that pod itself; give an address that pods reach"));
        }
        let schemes: BTreeSet<_> = addresses.iter().map(|(_, address)| address.tls).collect();
        if schemes.len() > 1 {
            findings.problem("the etcd servers mix http:// and https://; use one of them");
        } else if schemes.contains(&false) && !(self.authority.is_empty() && self.certificate.is_empty()) {
            findings.problem("certificates were given for etcd, but its servers are http://; use https://");
        } else if schemes.contains(&false) {
            findings.note("the connection to etcd is not encrypted, and it will carry your Secrets");
        }
        if self.prefix.split('/').any(|part| part == "." || part == "..") || self.prefix.contains(char::is_control) {
            findings.problem(format!("the key prefix {:?} cannot hold '.', '..' or a control character", self.prefix));
        }
        let caller = Caller::new(self, now, &mut findings);
        (findings, caller, addresses)
    }
}

/// What the members' answers mean for the installation.
fn judge(answers: &[(&str, Result<String, Failure>)], user: User) -> Findings {
    let mut findings = Findings::default();
    let mut silent = Vec::new();
    for (url, answer) in answers {
        match answer {
            Ok(version) => {
                let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
                if (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) < OLDEST {
                    findings.problem(format!("etcd at {url} is version {version}; upgrade it to 3.4 or later"));
                }
            }
            Err(Failure::Wrong(why)) => findings.problem(format!("etcd at {url} {why}")),
            Err(Failure::Unclear(why)) => findings.note(format!("etcd at {url} was not checked: {why}")),
            Err(Failure::Closed) => silent.push(format!("{url} (connection refused)")),
            Err(Failure::Unreachable(why)) => silent.push(format!("{url} ({why})")),
        }
    }
    let (count, list) = (silent.len(), silent.join(", "));
    // A refusal shows that the address is reachable from here, and that nothing listens there.
    let all_closed = answers.iter().all(|(_, answer)| *answer == Err(Failure::Closed));
    match count {
        0 => {}
        _ if count < answers.len() => {
            findings.note(format!("{count} of {} etcd servers did not answer: {list}", answers.len()));
        }
        _ if user == User::Local || all_closed => {
            findings.problem(format!("no etcd server answers: {list}; start etcd, or correct its address"));
        }
        _ => findings
            .note(format!("etcd was not checked, since only the cluster's pods may be able to reach it: {list}")),
    }
    findings
}

#[cfg(test)]
mod tests;
