//! Renewing the certificates that are due, and nothing else.
//!
//! The installer may be of another version than this pod, so only the contents of files that exist are changed.

use anyhow::{Context, Result};
use flotilla_install::encryption::Mode;
use flotilla_install::pki::sets::CONTROLLER_MANAGER;
use flotilla_object::{ObjectExt, Time};
use flotilla_runtime::builtin::{DEPLOYMENT, POD, SECRET};
use flotilla_runtime::{Client, clock};
use serde_json::{Map, Value, json};
use time::OffsetDateTime;

use crate::desired::Desired;
use crate::objects::Objects;
use crate::pod::TEMPLATE;
use crate::servers::READ_ONCE;
use crate::vault::Vault;
use crate::{Part, address, names};

/// Gives what it wrote, and when the next certificate is due.
///
/// It may be killed anywhere, since each call brings the copies up to the vault.
pub(super) async fn renew_due(client: &Client, namespace: &str, name: &str) -> Result<(Vec<String>, Option<Time>)> {
    let Some(record) = crate::load(client, namespace, name).await?.filter(|record| !record.removed) else {
        return Ok(Default::default());
    };
    let (wanted, mut vault) = (&record.installation, Vault::default());
    let mut objects = Objects::unread(client, wanted);
    let service = Desired::new(&record, &vault).api_service();
    objects.claim(&[vault.object(wanted), service.clone()]).await?;
    let place = names::vault(name);
    vault = Vault::read(Some(objects.get(&SECRET, &place).with_context(|| format!("the Secret {place} is gone"))?));
    // A restore or `certs renew` is at work, and will see to the rest.
    if vault.encryption_key().is_err() || vault.plane_file(&format!("{CONTROLLER_MANAGER}.crt")).is_none() {
        return Ok(Default::default());
    }
    let service = objects.like(&service).with_context(|| format!("the Service {} is gone", service.name()))?;
    let address = address::of(wanted, service, record.settled.advertised_address.as_deref());
    let due = |vault: &Vault| vault.expiries(wanted).iter().filter_map(|expiry| expiry.renews).min();
    if due(&vault).is_some_and(|time| time <= clock::now()) {
        vault = vault.refreshed(wanted, &address.hosts, OffsetDateTime::now_utc())?;
        objects.save(&vault.object(wanted)).await?;
    }

    let desired = Desired { server: &address.url, ..Desired::new(&record, &vault) };
    let (copies, controllers) = (desired.secrets(), desired.controllers());
    objects.claim(&[&copies[..], std::slice::from_ref(&controllers)].concat()).await?;
    for copy in &copies {
        let Some(live) = objects.like(copy) else { continue };
        let is_stale = |(file, content): &(&str, &str)| {
            let is_configuration = Mode::ALL.iter().any(|mode| mode.file() == *file);
            !is_configuration && !content.is_empty() && live["data"][file].as_str().is_some_and(|it| it != *content)
        };
        let files = copy.strings_at(&["data"]).filter(is_stale);
        let data: Map<_, _> = files.map(|(file, content)| (file.into(), content.into())).collect();
        if !data.is_empty() {
            objects.patch(&SECRET, copy.name(), json!({"data": data})).await?;
        }
    }
    if !objects.changes.is_empty() {
        objects.read_kind(&POD).await?;
        objects.prompt(wanted).await?;
    }
    let mark = |deployment: &Value, key| json!(deployment["spec"]["template"].annotation(key));
    if objects.like(&controllers).is_some_and(|live| mark(live, READ_ONCE) != mark(&controllers, READ_ONCE)) {
        let annotations = json!({READ_ONCE: mark(&controllers, READ_ONCE), TEMPLATE: mark(&controllers, TEMPLATE)});
        let patch = json!({"spec": {"template": {"metadata": {"annotations": annotations}}}});
        objects.patch(&DEPLOYMENT, &wanted.object_name(Part::Controllers), patch).await?;
    }
    Ok((objects.changes.iter().map(|(verb, object)| format!("{verb} {object}")).collect(), due(&vault)))
}
