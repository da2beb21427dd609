//! Everything that can be known to stop an installation, found before anything is created.
//!
//! `survey` reads the host, and `judge` decides from that alone. What the user may not read is not held against
//! the installation: only the rights that a reconcile itself needs are required.

mod judge;
mod survey;
mod versions;

use flotilla_install::encryption::KEY_FILE;
use flotilla_install::external_etcd::{Target, User};
use flotilla_install::findings::Findings;
use flotilla_install::pki;
use flotilla_runtime::Client;
use time::OffsetDateTime;

use super::{Etcd, Installation, Stored, encryption, names};

#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// What the host has under the same name.
    pub stored: Option<&'a Stored>,
    pub connect_to_etcd: bool,
}

/// Changes nothing. Without a client, it checks what needs no host.
pub async fn run(client: Option<&Client>, wanted: &Installation, options: Options<'_>) -> Findings {
    let stored = options.stored.map(|stored| &stored.installation);
    let mut findings = request(wanted, options.stored, OffsetDateTime::now_utc());
    let is_sound = super::problems(wanted).is_empty();
    let host = async {
        let mut findings = Findings::default();
        if let Some(client) = client
            && let Some(host) = findings.keep(survey::host(client, wanted, stored.is_some(), is_sound).await)
        {
            findings.merge(judge::host(wanted, stored, &host));
            if options.stored.is_none_or(|stored| !stored.started) {
                judge::room_for_members(wanted, &host, &mut findings);
            }
        }
        findings
    };
    let (host, etcd) = tokio::join!(host, external_etcd(client, wanted, options));
    findings.merge(host);
    findings.merge(etcd);
    findings
}

/// What is wrong whatever the host.
fn request(wanted: &Installation, stored: Option<&Stored>, now: OffsetDateTime) -> Findings {
    let problems = match &wanted.etcd {
        // The check of that etcd finds the same, and says more.
        Etcd::External(etcd) if etcd.tls.is_some() => super::check::problems_beside_etcd(wanted),
        _ => super::problems(wanted),
    };
    let mut findings = Findings { problems, notes: Vec::new() };
    findings.problems.extend(stored.into_iter().flat_map(|stored| super::conflicts(stored, wanted)));
    findings.notes.extend(stored.filter(|it| it.started).and_then(|stored| encryption::advice(stored, wanted)));
    if let Some(own) = &wanted.certificates.authority {
        findings.keep(pki::OwnAuthority::new(own.certificate.as_bytes(), own.key.as_bytes(), now));
    }
    let unobserved = stored.filter(|stored| stored.started && !stored.removed && stored.settled.ran.is_empty());
    versions::check(wanted, unobserved.map(|stored| &stored.installation), &mut findings);
    findings
}

async fn external_etcd(client: Option<&Client>, wanted: &Installation, options: Options<'_>) -> Findings {
    let Etcd::External(etcd) = &wanted.etcd else { return Findings::default() };
    let Some(tls) = &etcd.tls else { return Findings::default() };
    let target = Target {
        servers: &etcd.servers,
        prefix: &etcd.prefix,
        authority: &tls.authority,
        certificate: &tls.certificate,
        key: &tls.key,
    };
    if !options.connect_to_etcd {
        return target.check(User::Pod, OffsetDateTime::now_utc());
    }
    let is_new = options.stored.is_none_or(|stored| !stored.started);
    let (mut findings, needed) = tokio::join!(target.examine(User::Pod, is_new), target.encryption_key(User::Pod));
    if let Some((client, needed)) = client.zip(needed).filter(|_| !wanted.has_own_encryption())
        && super::encryption_key_name(client, wanted).await.is_ok_and(|name| name.as_ref() != Some(&needed))
    {
        findings.problem(format!(
            "the Secrets and Works under that prefix in etcd are encrypted with the key {needed}; restore the Secret \
             {} that has it as plane.{KEY_FILE}, or use another --external-etcd-key-prefix",
            names::vault(&wanted.name)
        ));
    }
    findings
}

#[cfg(test)]
mod tests;
