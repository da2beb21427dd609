//! The settings that say where the control plane keeps its objects.

use flotilla_hosted::{ETCD_HOST_PATH, Etcd, ExternalEtcd, Installation, Storage};
use flotilla_install::external_etcd::canonical_prefix;
use flotilla_install::findings::Findings;
use flotilla_object::{ObjectExt, Quantity};
use serde_json::json;

use super::catalog::{EXTERNAL_ETCD, LOCAL_ETCD};
use super::given::{Entry, Given};
use super::request::{Files, fresh, pem};

pub fn apply(given: &Given, installation: &mut Installation, files: Files, findings: &mut Findings) {
    let names = |entries: Vec<&Entry>| entries.iter().map(|entry| entry.origin.as_str()).collect::<Vec<_>>().join(", ");
    let servers = given.get("external-etcd-servers").map(Entry::list);
    // Once there is data, the preflight refuses either change.
    match (&servers, &installation.etcd) {
        (Some(servers), Etcd::Local(_)) if !servers.is_empty() => {
            installation.etcd = Etcd::External(ExternalEtcd::default())
        }
        (Some(servers), Etcd::External(_)) if servers.is_empty() => {
            installation.etcd = fresh(&installation.namespace).etcd
        }
        _ => {}
    }
    match &mut installation.etcd {
        Etcd::Local(local) => {
            let stray = names(given.under(EXTERNAL_ETCD));
            if !stray.is_empty() {
                findings.problem(format!("{stray} cannot be used without --external-etcd-servers"));
            }
            storage(given, &mut local.storage, findings);
        }
        Etcd::External(etcd) => {
            let stray = names(given.under(LOCAL_ETCD));
            if !stray.is_empty() {
                findings.problem(format!("{stray} cannot be used with an external etcd, since no etcd is deployed"));
            }
            etcd.servers = servers.unwrap_or_else(|| etcd.servers.clone());
            external(given, etcd, files, findings);
        }
    }
}

fn external(given: &Given, etcd: &mut ExternalEtcd, files: Files, findings: &mut Findings) {
    let prefix = given.text("external-etcd-key-prefix").map(canonical_prefix);
    if let Some(prefix) = prefix.filter(|prefix| *prefix != canonical_prefix(&etcd.prefix)) {
        etcd.prefix = prefix;
    }
    let mut tls = etcd.tls.take().unwrap_or_default();
    let mut all_read = true;
    for (key, text) in [
        ("external-etcd-ca-cert-path", &mut tls.authority),
        ("external-etcd-client-cert-path", &mut tls.certificate),
        ("external-etcd-client-key-path", &mut tls.key),
    ] {
        let Some(entry) = given.get(key) else { continue };
        let read = if entry.value == "" { Some(String::new()) } else { pem(entry, files, findings) };
        all_read &= read.is_some();
        *text = read.unwrap_or_default();
    }
    // Without one of its files, a check of the connection would only report that lack in other words.
    etcd.tls = all_read.then_some(tls);
}

fn storage(given: &Given, storage: &mut Storage, findings: &mut Findings) {
    if let Some(entry) =
        given.filled("etcd-storage-mode").filter(|entry| !entry.text().eq_ignore_ascii_case(mode(storage)))
    {
        let all = [
            Storage::HostPath { path: ETCD_HOST_PATH.into() },
            Storage::default_claim(),
            Storage::EmptyDir { source: json!({}) },
        ];
        let named = all.into_iter().find(|storage| entry.text().eq_ignore_ascii_case(mode(storage)));
        let Some(named) = entry.accept(named.ok_or("write hostPath, PVC or emptyDir"), findings) else { return };
        *storage = named;
    }
    let mode = mode(storage);
    for key in ["etcd-data", "etcd-pvc-size", "storage-classes-name"] {
        let Some(entry) = given.filled(key) else { continue };
        match (key, &mut *storage) {
            ("etcd-data", Storage::HostPath { path }) => *path = entry.text().trim_end_matches('/').into(),
            ("etcd-pvc-size", Storage::Claim { template }) => {
                let size = entry.text().parse::<Quantity>().ok().filter(|size| *size > Quantity::default());
                if let Some(size) = entry.accept(size.ok_or("write a size such as 5Gi"), findings) {
                    template.set_at(&["spec", "resources", "requests", "storage"], size.to_string());
                }
            }
            ("storage-classes-name", Storage::Claim { template }) => {
                template.set_at(&["spec", "storageClassName"], entry.text())
            }
            // Somebody who names a class and no mode expects a claim, and could not move the data there later.
            ("storage-classes-name", _) if given.filled("etcd-storage-mode").is_none() => {
                findings.problem(format!("{} needs --etcd-storage-mode PVC; the mode is {mode}", entry.origin));
            }
            _ => findings.note(format!("{} has no effect, since etcd's storage mode is {mode}", entry.origin)),
        }
    }
}

fn mode(storage: &Storage) -> &'static str {
    match storage {
        Storage::HostPath { .. } => "hostPath",
        Storage::Claim { .. } => "PVC",
        Storage::EmptyDir { .. } => "emptyDir",
    }
}
