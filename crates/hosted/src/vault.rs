//! The one Secret that holds all of an installation's keys. No pod mounts it; each gets a copy of what it needs.

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flotilla_install::encryption::{KEY_FILE, Key, Mode};
use flotilla_install::pki::{self, Bundle, Expiry, kubeconfig, sets};
use flotilla_object::{ObjectExt, yaml};
use flotilla_runtime::Client;
use flotilla_runtime::builtin::SECRET;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};
use time::OffsetDateTime;

use super::names::{API_PORT, KUBECONFIG_KEY};
use super::objects::Objects;
use super::{Etcd, EtcdTls, Installation, Part, Refusal, check, names};

const PLANE: &str = "plane";
const ETCD: &str = "etcd";
const EXTERNAL: &str = "external-etcd";
const CONTEXT: &str = "karmada-apiserver";

/// Files under names such as `plane.ca.crt`.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Vault(Bundle);

/// The authority, certificate and key with which the API server reaches etcd.
pub(super) fn etcd_files(etcd: &Etcd) -> [String; 3] {
    files_of(if matches!(etcd, Etcd::Local(_)) { ETCD } else { EXTERNAL })
}

fn files_of(bundle: &str) -> [String; 3] {
    ["ca.crt", "client.crt", "client.key"].map(|file| format!("{bundle}.{file}"))
}

impl Vault {
    pub fn read(secret: Option<&Value>) -> Self {
        let files = secret.into_iter().flat_map(|secret| secret.strings_at(&["data"]));
        Self(files.map(|(file, content)| (file.to_owned(), decode(content))).collect())
    }

    pub fn object(&self, installation: &Installation) -> Value {
        let data = self.0.iter().map(|(file, text)| (file.clone(), ByteString(text.clone().into()))).collect();
        json!(Secret {
            metadata: installation.lasting(&names::vault(&installation.name)),
            data: Some(data),
            ..Default::default()
        })
    }

    /// Takes in the credentials for an external etcd, if the request brings any.
    pub fn with_external(mut self, installation: &Installation) -> Self {
        let texts = match &installation.etcd {
            Etcd::External(external) => external.tls.clone().map(|tls| [tls.authority, tls.certificate, tls.key]),
            Etcd::Local(_) => Some(Default::default()),
        };
        self.0.extend(files_of(EXTERNAL).into_iter().zip(texts.into_iter().flatten()));
        self.0.retain(|file, text| !file.starts_with(EXTERNAL) || !text.is_empty());
        self
    }

    /// Issues what is missing or due. `addresses` are those at which the host exposes the API server.
    pub fn refreshed(mut self, wanted: &Installation, addresses: &[String], now: OffsetDateTime) -> Result<Self> {
        let loopback = ["localhost", "127.0.0.1"].map(String::from);
        let inside = ["kubernetes", "kubernetes.default", "kubernetes.default.svc"].map(String::from);
        let (services, sans) = (wanted.service_hosts(Part::ApiServer), &wanted.certificates.sans);
        let hosts = unique(&[&services, &loopback, &inside, sans, addresses]);
        let own = wanted.certificates.authority.as_ref();
        let own = own.map(|own| pki::OwnAuthority::new(own.certificate.as_bytes(), own.key.as_bytes(), now));
        let plane = sets::plane("karmada", &hosts, &wanted.service_hosts(Part::Flotilla)).signed_by(own.transpose()?);
        let etcd = wanted.local_etcd().map(|etcd| {
            let members: Vec<_> = wanted.members().iter().map(|member| wanted.member_host(member)).collect();
            (ETCD, sets::etcd("etcd", &unique(&[&members, &wanted.service_hosts(Part::Etcd), &loopback, &etcd.sans])))
        });
        for (bundle, set) in etcd.into_iter().chain([(PLANE, plane)]) {
            let changes = pki::refresh(&set.valid_for(wanted.certificates.validity), &self.bundle(bundle), now);
            let place = || format!("in the Secret {}, among the files {bundle}.*", names::vault(&wanted.name));
            self.0
                .extend(changes.with_context(place)?.into_iter().map(|(file, pem)| (format!("{bundle}.{file}"), pem)));
        }
        Ok(self)
    }

    /// Makes the encryption key if there is none. The caller has seen that no data needs an earlier one.
    pub fn provide_encryption_key(&mut self) -> Result<Key> {
        let key = self.encryption_key()?.map_or_else(Key::generate, Ok)?;
        self.0.entry(format!("{PLANE}.{KEY_FILE}")).or_insert_with(|| key.text());
        Ok(key)
    }

    pub fn encryption_key(&self) -> Result<Option<Key>> {
        self.plane_file(KEY_FILE).map(|text| Key::parse(text)).transpose()
    }

    /// With nothing but the encryption key; `None` if there is none.
    pub fn encryption_key_alone(&self) -> Option<Self> {
        Some(Self([(format!("{PLANE}.{KEY_FILE}"), self.plane_file(KEY_FILE)?.clone())].into()))
    }

    /// What it holds, in words.
    pub fn contents(&self) -> &'static str {
        match self.encryption_key_alone() {
            None => "the certificate authorities",
            Some(alone) if alone == *self => "the encryption key",
            Some(_) => "the certificate authorities and the encryption key",
        }
    }

    pub fn file(&self, name: &str) -> Option<&String> {
        self.0.get(name)
    }

    pub fn plane_file(&self, name: &str) -> Option<&String> {
        self.file(&format!("{PLANE}.{name}"))
    }

    /// What the pods of `part` find in `file`; empty before it is issued.
    pub fn mounted(&self, wanted: &Installation, part: Part, file: &str) -> String {
        if let Some(leaf) = file.strip_suffix(".kubeconfig") {
            return self.kubeconfig(&format!("https://{}:{API_PORT}", wanted.service_host(Part::ApiServer)), leaf);
        }
        if let Some(mode) = Mode::ALL.into_iter().find(|mode| mode.file() == file) {
            return self.encryption_key().ok().flatten().map(|key| key.configuration(mode)).unwrap_or_default();
        }
        let bundle = if part == Part::Etcd { ETCD } else { PLANE };
        self.file(file).or(self.file(&format!("{bundle}.{file}"))).cloned().unwrap_or_default()
    }

    pub fn admin(&self, server: &str) -> String {
        self.kubeconfig(server, sets::ADMIN)
    }

    /// Of the certificates that are in use.
    pub fn expiries(&self, wanted: &Installation) -> Vec<Expiry> {
        let etcd = if wanted.local_etcd().is_some() { ETCD } else { EXTERNAL };
        let mut all = [PLANE, etcd].map(|bundle| pki::expiries(&self.bundle(bundle)));
        if etcd == EXTERNAL {
            all[1].iter_mut().for_each(|expiry| expiry.renews = None);
        }
        all.concat()
    }

    fn kubeconfig(&self, server: &str, leaf: &str) -> String {
        let document = kubeconfig::new(CONTEXT, server, &self.bundle(PLANE), leaf).ok();
        document.and_then(|document| yaml::to_string(&document).ok()).unwrap_or_default()
    }

    fn bundle(&self, name: &str) -> Bundle {
        let start = format!("{name}.");
        self.0.iter().filter_map(|(file, pem)| Some((file.strip_prefix(&start)?.to_owned(), pem.clone()))).collect()
    }
}

/// Has the next reconcile issue every leaf certificate anew, and carry it to the pods. Keys and authorities stay.
pub async fn renew(client: &Client, installation: &Installation) -> Result<()> {
    // Otherwise the certificates would be gone, and the next reconcile refused.
    let problems = check::problems(installation);
    ensure!(problems.is_empty(), Refusal(problems));
    let mut objects = Objects::read(client, installation).await?;
    let name = names::vault(&installation.name);
    let mut vault =
        Vault::read(Some(objects.get(&SECRET, &name).with_context(|| format!("there is no Secret {name}"))?));
    for bundle in [PLANE, ETCD] {
        for leaf in pki::expiries(&vault.bundle(bundle)).into_iter().filter(|expiry| !expiry.authority) {
            vault.0.remove(&format!("{bundle}.{}", pki::certificate_file(&leaf.name)));
        }
    }
    objects.save(&vault.object(installation)).await
}

/// Every certificate and no key, under names such as `plane/server.crt`.
pub async fn certificates(client: &Client, namespace: &str, name: &str) -> Result<Bundle> {
    let vault = Vault::read(Some(&secret(client, namespace, &names::vault(name)).await?));
    let public = vault.0.into_iter().filter(|(file, _)| file.ends_with(".crt"));
    Ok(public.map(|(file, pem)| (file.replacen('.', "/", 1), pem)).collect())
}

/// The credentials for an external etcd that the host has; `None` if it has no keys at all.
pub async fn etcd_tls(client: &Client, namespace: &str, name: &str) -> Result<Option<EtcdTls>> {
    let found = client.api(&SECRET, namespace).get::<Value>(&names::vault(name)).await?;
    Ok(found.map(|secret| {
        let mut vault = Vault::read(Some(&secret));
        let [authority, certificate, key] = files_of(EXTERNAL).map(|file| vault.0.remove(&file).unwrap_or_default());
        EtcdTls { authority, certificate, key }
    }))
}

/// The name of the encryption key that the host has, if it has a sound one.
pub async fn encryption_key_name(client: &Client, installation: &Installation) -> Result<Option<String>> {
    let found = client.api(&SECRET, &installation.namespace).get::<Value>(&names::vault(&installation.name)).await?;
    Ok(Vault::read(found.as_ref()).encryption_key().ok().flatten().map(|key| key.name()))
}

/// The admin's kubeconfig, in YAML.
pub async fn admin_kubeconfig(client: &Client, namespace: &str, name: &str) -> Result<String> {
    let secret = secret(client, namespace, &names::admin_secret(name)).await?;
    let text = decode(secret.str_at(&["data", KUBECONFIG_KEY]));
    ensure!(!text.is_empty(), "the Secret {} has no {KUBECONFIG_KEY}", secret.name());
    Ok(text)
}

async fn secret(client: &Client, namespace: &str, name: &str) -> Result<Value> {
    client.api(&SECRET, namespace).get(name).await?.with_context(|| format!("there is no Secret {namespace}/{name}"))
}

fn decode(content: &str) -> String {
    String::from_utf8_lossy(&STANDARD.decode(content).unwrap_or_default()).into()
}

fn unique(lists: &[&[String]]) -> Vec<String> {
    let mut all = lists.concat();
    all.sort();
    all.dedup();
    all
}
