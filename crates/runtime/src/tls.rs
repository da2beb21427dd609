//! The cryptography of TLS, and the settings of a connection to an API server.

use std::{
    fs,
    sync::{Arc, Once},
};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_object::ObjectExt;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use kube::{Config, client::ConfigExt};
use rustls::{
    ClientConfig,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use serde_json::Value;

pub(crate) fn connector<C>(config: &Config, inner: C) -> Result<HttpsConnector<C>> {
    let mut builder = HttpsConnectorBuilder::new().with_tls_config(settings(config)?).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let name = name.try_into().context("the TLS server name is not a host name")?;
        builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    Ok(builder.enable_http1().wrap_connector(inner))
}

/// The client's own certificate is put in here, because rustls would refuse one of X.509 version 1, as MicroK8s makes
/// them. Judging it is the server's business.
pub(crate) fn settings(config: &Config) -> Result<ClientConfig> {
    // kube builds on the process's provider, which can be set only once.
    static PROVIDED: Once = Once::new();
    PROVIDED.call_once(|| drop(cryptography().install_default()));
    let user = serde_json::to_value(&config.auth_info)?;
    let (Some(chain), Some(key), None) =
        (pem(&user, "client-certificate")?, pem(&user, "client-key")?, &config.auth_info.exec)
    else {
        return Ok(config.rustls_client_config()?);
    };
    let mut anonymous = config.clone();
    anonymous.auth_info = Default::default();
    let mut settings = anonymous.rustls_client_config()?;

    let chain = Vec::from_iter(CertificateDer::pem_slice_iter(&chain).flatten());
    let leaf = chain.first().and_then(|leaf| x509_parser::parse_x509_certificate(leaf).ok());
    let (_, leaf) = leaf.context("the client certificate is not a certificate in PEM")?;
    let key = PrivateKeyDer::from_pem_slice(&key).ok().context("the client key is not a private key in PEM")?;
    let key = settings.crypto_provider().key_provider.load_private_key(key)?;
    ensure!(
        key.public_key().is_none_or(|public| *public == *leaf.public_key().raw),
        "the client key is not that of the client certificate"
    );
    settings.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)));
    Ok(settings)
}

/// What every TLS client and server of Flotilla's is built on.
///
/// Left to itself, rustls offers a key on P-384 first, which makes a handshake several times as costly for both ends.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is the provider that we build")]
pub fn cryptography() -> CryptoProvider {
    let kx_groups = vec![ring::kx_group::X25519, ring::kx_group::SECP256R1, ring::kx_group::SECP384R1];
    CryptoProvider { kx_groups, ..ring::default_provider() }
}

/// What a kubeconfig's user holds inline, or else in a file.
fn pem(user: &Value, field: &str) -> Result<Option<Vec<u8>>> {
    Ok(match (user.str_at(&[&format!("{field}-data")]), user.str_at(&[field])) {
        ("", "") => None,
        ("", path) => Some(fs::read(path).with_context(|| format!("cannot read the {field} {path}"))?),
        (data, _) => Some(BASE64_STANDARD.decode(data).ok().with_context(|| format!("{field}-data is not base64"))?),
    })
}

#[cfg(test)]
mod tests {
    use rustls::NamedGroup;

    use super::*;

    #[test]
    fn the_cheapest_key_exchange_is_offered_first_and_none_is_left_out() {
        let mut config = Config::new("https://127.0.0.1".parse().unwrap());
        config.accept_invalid_certs = true;
        let offered = Vec::from_iter(settings(&config).unwrap().crypto_provider().kx_groups.iter().map(|it| it.name()));
        assert_eq!((offered[0], offered.len()), (NamedGroup::X25519, ring::ALL_KX_GROUPS.len()));
    }
}
