//! The Secrets that a Karmada refers to, and the copy of a remote control plane's kubeconfig.

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flotilla_api::operator::{Karmada, SHARED_WITH, SecretReference};
use flotilla_object::ObjectExt;
use flotilla_runtime::builtin::SECRET;
use flotilla_runtime::{Client, Deletion, Selection, manifest};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use crate::{Etcd, EtcdTls, Installation, OwnAuthority};

/// The label of a copy: the name of its installation.
const COPY_OF: &str = "flotilla.io/kubeconfig-of";

pub(super) struct Secret {
    /// Names the field and the Secret, for errors.
    pub title: String,
    object: Value,
}

impl Secret {
    pub async fn read(client: &Client, karmada: &Karmada, field: &str, reference: &SecretReference) -> Result<Self> {
        let own = karmada.metadata.namespace.as_str();
        let namespace = if reference.namespace.is_empty() { own } else { &reference.namespace };
        let title = format!("{field}: the Secret {namespace}/{}", reference.name);
        let found = client.api(&SECRET, namespace).get::<Value>(&reference.name).await;
        match found.with_context(|| format!("{title} cannot be read"))? {
            Some(object) if namespace == own || is_shared_with(&object, own) => Ok(Self { title, object }),
            None if namespace == own => bail!("{title} does not exist; create it"),
            // Otherwise whoever may write a Karmada could have the operator hand over any namespace's keys.
            _ => bail!("{title} does not exist, or lacks the annotation {SHARED_WITH}={own}"),
        }
    }

    /// Empty if there is no such key.
    pub fn text(&self, key: &str) -> Result<String> {
        let bytes = STANDARD.decode(self.object.str_at(&["data", key])).unwrap_or_default();
        String::from_utf8(bytes).ok().with_context(|| format!("{} holds no text under {key}", self.title))
    }

    pub fn required(&self, key: &str) -> Result<String> {
        let text = self.text(key)?;
        ensure!(!text.is_empty(), "{} has no key {key}", self.title);
        Ok(text)
    }
}

fn is_shared_with(secret: &Value, namespace: &str) -> bool {
    secret.annotation(SHARED_WITH).unwrap_or_default().split(',').any(|named| named.trim() == namespace)
}

/// Puts the user's own authority and etcd credentials into `installation`. Says whether there are any.
pub(super) async fn fill(client: &Client, karmada: &Karmada, installation: &mut Installation) -> Result<bool> {
    let authority = karmada.spec.custom_certificate.api_server_ca_cert.as_ref();
    if let Some(reference) = authority {
        let secret = Secret::read(client, karmada, "spec.customCertificate.apiServerCACert", reference).await?;
        installation.certificates.authority =
            Some(OwnAuthority { certificate: secret.required("tls.crt")?, key: secret.required("tls.key")? });
    }
    let given = karmada.spec.components.as_ref().and_then(|components| components.etcd.external.as_ref());
    if let (Some(given), Etcd::External(etcd)) = (given, &mut installation.etcd) {
        let mut tls = EtcdTls::default();
        if !given.secret_ref.name.is_empty() {
            let field = "spec.components.etcd.external.secretRef";
            let secret = Secret::read(client, karmada, field, &given.secret_ref).await?;
            tls.authority = secret.required("ca.crt")?;
            (tls.certificate, tls.key) = (secret.text("tls.crt")?, secret.text("tls.key")?);
        }
        etcd.tls = Some(tls);
    }
    Ok(authority.is_some() || given.is_some())
}

/// Keeps a copy of the host's Secret `name` beside the Karmada.
pub(super) async fn copy(host: &Client, home: &Client, installation: &Installation, name: &str) -> Result<()> {
    let Some(original) = host.api(&SECRET, &installation.namespace).get::<Value>(name).await? else { return Ok(()) };
    let api = home.api(&SECRET, &installation.namespace);
    match api.get::<Value>(name).await? {
        Some(present) if present["data"] == original["data"] => return Ok(()),
        Some(present) if present.label(COPY_OF).is_none() => {
            bail!("the Secret {name}, which is to hold the kubeconfig, is somebody else's; delete or rename it")
        }
        _ => {}
    }
    let metadata =
        ObjectMeta { labels: Some(manifest::string_map(&[(COPY_OF, &installation.name)])), ..manifest::named(name) };
    let copy = core::Secret { metadata, data: serde_json::from_value(original["data"].clone())?, ..Default::default() };
    api.apply::<Value>(&copy).await.with_context(|| format!("cannot write the Secret {name}"))?;
    Ok(())
}

pub(super) async fn delete_copy(home: &Client, installation: &Installation) -> Result<()> {
    let api = home.api(&SECRET, &installation.namespace);
    let copies = Selection::labels(format!("{COPY_OF}={}", installation.name)).metadata_only();
    for copy in api.list::<Value>(&copies).await? {
        api.delete(copy.name(), Deletion::of(copy.uid())).await?;
    }
    Ok(())
}
