//! The address at which the API server is told to call the webhooks.

use anyhow::{Context, Result, anyhow, ensure};
use axum::http::Uri;
use flotilla_object::syntax;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{ServiceReference, WebhookClientConfig};

#[derive(Clone, Debug, PartialEq)]
pub enum Advertised {
    Url(String),
    Service { namespace: String, name: String, port: u16 },
}

impl Advertised {
    /// Reads `https://HOST[:PORT]`.
    pub fn url(text: &str) -> Result<Self> {
        let text = text.trim_end_matches('/');
        let is_bare = |url: Uri| {
            let host = url.host().unwrap_or_default();
            let port = url.port_u16().map(|port| format!(":{port}")).unwrap_or_default();
            !host.is_empty() && text == format!("https://{host}{port}")
        };
        ensure!(text.parse().is_ok_and(is_bare), "write https://HOST[:PORT], with no user, path or query");
        Ok(Self::Url(text.into()))
    }

    /// Reads `NAMESPACE/NAME[:PORT]`.
    pub fn service(text: &str) -> Result<Self> {
        let (service, port) = text.split_once(':').unwrap_or((text, "443"));
        let (namespace, name) = service.split_once('/').context("write NAMESPACE/NAME[:PORT]")?;
        syntax::dns_label(namespace).and(syntax::dns_label(name)).map_err(|problem| anyhow!(problem))?;
        let port = port.parse().ok().filter(|port| *port > 0).context("the port must be from 1 to 65535")?;
        Ok(Self::Service { namespace: namespace.into(), name: name.into(), port })
    }

    pub(crate) fn client_config(&self, path: &str, ca_bundle: &str) -> WebhookClientConfig {
        let (url, service) = match self.clone() {
            Self::Url(url) => (Some(url + path), None),
            Self::Service { namespace, name, port } => {
                (None, Some(ServiceReference { namespace, name, port: Some(port.into()), path: Some(path.into()) }))
            }
        };
        WebhookClientConfig { ca_bundle: Some(ByteString(ca_bundle.into())), url, service }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_url_is_https_and_bare() {
        assert_eq!(
            Advertised::url("https://[::1]:8443/").unwrap().client_config("/a", "").url.unwrap(),
            "https://[::1]:8443/a"
        );
        for bad in ["", "http://a", "a:443", "https://", "https://u@a", "https://a/b", "https://a?b", "https://a:70000"]
        {
            assert!(Advertised::url(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_service_has_port_443_unless_it_says() {
        let service = |text| json!(Advertised::service(text).unwrap().client_config("/a", "").service);
        assert_eq!(service("ns/hooks"), json!({"namespace": "ns", "name": "hooks", "port": 443, "path": "/a"}));
        assert_eq!(service("ns/hooks:8443")["port"], 8443);
        for bad in ["hooks", "ns/", "ns/a/b", "ns/hooks:0", "ns/hooks:https"] {
            assert!(Advertised::service(bad).is_err(), "{bad}");
        }
    }
}
