//! Who a request is from. Only the API server's front proxy is believed, since any client can send a header.

use std::sync::Arc;

use anyhow::{Context, Result};
use flotilla_object::ObjectExt;
use flotilla_runtime::{Client, Key, PeerCertificates, Selection, Store, Stored, Task, builtin, cryptography, watch};
use http::{HeaderMap, HeaderName, HeaderValue};
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, UnixTime, pem::PemObject};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, RootCertStore, SignatureScheme};
use serde_json::Value;

const NAMESPACE: &str = "kube-system";
const PUBLISHED_AS: &str = "extension-apiserver-authentication";
const EXTRA: &str = "impersonate-extra-";

/// A user whom the API server has authenticated, and authorized for the request's path.
#[derive(Clone)]
pub(crate) struct Caller {
    user: HeaderValue,
    groups: Vec<HeaderValue>,
    /// The UID and the extras, which mean something only on the control plane.
    details: HeaderMap,
}

impl Caller {
    /// The headers that act as this user on the control plane.
    pub fn on_plane(&self) -> HeaderMap {
        let mut headers = self.on_member(|_| true);
        headers.extend(self.details.clone());
        headers
    }

    /// The headers that act as this user, in the groups that `passes`.
    pub fn on_member(&self, passes: impl Fn(&str) -> bool) -> HeaderMap {
        let groups = self.groups.iter().filter(|group| str::from_utf8(group.as_bytes()).is_ok_and(&passes));
        let named = [("impersonate-user", &self.user)].into_iter().chain(groups.map(|it| ("impersonate-group", it)));
        named.map(|(name, value)| (HeaderName::from_static(name), value.clone())).collect()
    }
}

/// The front proxy's authority, names and headers, as the API server publishes them.
pub(crate) struct Trust {
    /// `None` if the API server has no front proxy.
    authority: Option<Arc<dyn ClientCertVerifier>>,
    /// The common names that it may have; empty for any.
    names: Vec<String>,
    user_headers: Vec<String>,
    group_headers: Vec<String>,
    uid_headers: Vec<String>,
    extra_prefixes: Vec<String>,
}

impl Stored for Trust {
    type Index = ();

    fn decode(published: Value) -> Result<Self> {
        let entry = |key: &str| published.str_at(&["data", &format!("requestheader-{key}")]);
        let list =
            |key| serde_json::from_str::<Vec<String>>(Some(entry(key)).filter(|it| !it.is_empty()).unwrap_or("[]"));
        let headers = |key| list(key).map(|names| names.iter().map(|name| name.to_lowercase()).collect());
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(entry("client-ca-file").as_bytes()).flatten());
        Ok(Self {
            authority: WebPkiClientVerifier::builder_with_provider(roots.into(), cryptography().into()).build().ok(),
            names: list("allowed-names")?,
            user_headers: headers("username-headers")?,
            group_headers: headers("group-headers")?,
            uid_headers: headers("uid-headers")?,
            extra_prefixes: headers("extra-headers-prefix")?,
        })
    }
}

impl Trust {
    pub fn has_front_proxy(&self) -> bool {
        self.authority.is_some() && !self.user_headers.is_empty()
    }

    /// Takes the identity out of `headers`, if the front proxy sent them.
    pub fn identify(&self, peer: &PeerCertificates, headers: &mut HeaderMap) -> Option<Caller> {
        let (leaf, chain) = peer.0.split_first()?;
        self.authority.as_ref()?.verify_client_cert(leaf, chain, UnixTime::now()).ok()?;
        let (_, leaf) = x509_parser::parse_x509_certificate(leaf).ok()?;
        let name = leaf.subject().iter_common_name().last().and_then(|name| name.as_str().ok());
        if !self.names.is_empty() && !self.names.iter().any(|allowed| Some(allowed.as_str()) == name) {
            return None;
        }
        let (mut user, mut groups, mut details) = (None, Vec::new(), HeaderMap::new());
        for (name, value) in &std::mem::take(headers) {
            let is_among = |names: &[String]| names.iter().any(|listed| listed == name.as_str());
            if is_among(&self.user_headers) {
                user = user.or(Some(value.clone()).filter(|user| !user.is_empty()));
            } else if is_among(&self.group_headers) {
                groups.push(value.clone());
            } else if is_among(&self.uid_headers) {
                details.insert("impersonate-uid", value.clone());
            } else if let Some(key) = self.extra_prefixes.iter().find_map(|prefix| name.as_str().strip_prefix(prefix)) {
                details.append(HeaderName::try_from(format!("{EXTRA}{key}")).ok()?, value.clone());
            } else {
                headers.append(name, value.clone());
            }
        }
        Some(Caller { user: user?, groups, details })
    }
}

/// Follows what the API server publishes, so that a new authority needs no restart.
pub(crate) struct FrontProxy {
    store: Arc<Store<Trust>>,
    _watch: Task,
}

impl FrontProxy {
    pub fn follow(client: &Client) -> Self {
        let (store, api) = (Store::new(|_| ()), client.api(&builtin::CONFIG_MAP, NAMESPACE));
        Self { _watch: watch(api, Selection::named(PUBLISHED_AS), store.clone()), store }
    }

    pub async fn trust(&self) -> Result<Arc<Trust>> {
        crate::aggregated::loaded(&self.store, PUBLISHED_AS).await?;
        let found = self.store.get(&Key::new(NAMESPACE, PUBLISHED_AS));
        found.with_context(|| format!("the API server has not published the ConfigMap {NAMESPACE}/{PUBLISHED_AS}"))
    }
}

/// Asks a TLS client for a certificate, and requires only that it holds the key.
///
/// The issuer is judged for each request, by [`Trust`]: admission calls may come with any certificate or none.
#[derive(Debug)]
pub(crate) struct AnyHolder(WebPkiSupportedAlgorithms);

impl Default for AnyHolder {
    fn default() -> Self {
        Self(cryptography().signature_verification_algorithms)
    }
}

type Verdict<T> = Result<T, rustls::Error>;

impl ClientCertVerifier for AnyHolder {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(&self, _: &CertificateDer, _: &[CertificateDer], _: UnixTime) -> Verdict<ClientCertVerified> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        holder: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls12_signature(message, holder, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        holder: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls13_signature(message, holder, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
    use serde_json::json;

    use super::*;

    fn authority() -> CertifiedIssuer<'static, KeyPair> {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
    }

    fn holder(name: &str, until: i32, issuer: &CertifiedIssuer<KeyPair>) -> PeerCertificates {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.not_after = rcgen::date_time_ymd(until, 1, 1);
        PeerCertificates([params.signed_by(&KeyPair::generate().unwrap(), issuer).unwrap().der().clone()].into())
    }

    #[test]
    fn only_a_current_certificate_of_the_right_issuer_and_name_speaks_for_a_user() {
        let (ours, theirs) = (authority(), authority());
        let trust = Trust::decode(json!({"data": {
            "requestheader-client-ca-file": ours.pem(),
            "requestheader-allowed-names": r#"["front"]"#,
            "requestheader-username-headers": r#"["X-Who"]"#,
            "requestheader-group-headers": r#"["X-Team"]"#,
            "requestheader-extra-headers-prefix": r#"["X-More-"]"#,
        }}));
        let sent = [("x-who", "ann"), ("x-team", "a"), ("x-team", "b"), ("x-more-k", "v"), ("accept", "*/*")];
        let sent: HeaderMap =
            sent.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        let (trust, mut left) = (trust.unwrap(), sent.clone());
        let caller = trust.identify(&holder("front", 2200, &ours), &mut left).unwrap();
        assert_eq!(Vec::from_iter(left.keys()), ["accept"]);
        assert_eq!(Vec::from_iter(caller.on_member(|group| group == "b").values()), ["ann", "b"]);
        assert_eq!(caller.on_plane()["impersonate-extra-k"], "v");

        let others = [holder("front", 2200, &theirs), holder("other", 2200, &ours), holder("front", 2001, &ours)];
        for peer in others.into_iter().chain([PeerCertificates::default()]) {
            assert!(trust.identify(&peer, &mut sent.clone()).is_none());
        }
        assert!(trust.identify(&holder("front", 2200, &ours), &mut HeaderMap::new()).is_none());
        assert!(!Trust::decode(json!({})).unwrap().has_front_proxy());
    }
}
