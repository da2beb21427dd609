//! Exports spans by OTLP, when the standard `OTEL_*` variables name a collector.

use std::{env, time::Duration};

use anyhow::{Context, Result, ensure};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::{Resource, resource::EnvResourceDetector, trace::SdkTracerProvider};
use ureq::tls::{RootCerts, TlsConfig};

const PROTOCOL: &str = "http/protobuf";
const DEADLINE: Duration = Duration::from_secs(10);

/// `None` if no collector is named.
pub fn provider() -> Result<Option<SdkTracerProvider>> {
    let variable = |name: &str| env::var(format!("OTEL_{name}")).ok().filter(|value| !value.is_empty());
    let setting = |name| ["_TRACES", ""].iter().find_map(|it| variable(&format!("EXPORTER_OTLP{it}_{name}")));
    let is_disabled = variable("SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
        || variable("TRACES_EXPORTER").is_some_and(|value| value == "none");
    if is_disabled || setting("ENDPOINT").is_none() {
        return Ok(None);
    }
    let protocol = setting("PROTOCOL").unwrap_or_else(|| PROTOCOL.into());
    ensure!(
        protocol == PROTOCOL,
        "spans cannot be exported by {protocol:?}; set OTEL_EXPORTER_OTLP_PROTOCOL to {PROTOCOL}, and name the \
         collector's HTTP port, usually 4318"
    );
    let exporter = SpanExporter::builder().with_http().with_http_client(Collector::new()).build();
    let exporter = exporter.context("cannot export spans; check the OTEL_EXPORTER_OTLP variables")?;
    let resource =
        Resource::builder().with_service_name("flotilla").with_detector(Box::new(EnvResourceDetector::new()));
    let resource = variable("SERVICE_NAME").into_iter().fold(resource, |it, name| it.with_service_name(name));
    Ok(Some(SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(exporter).build()))
}

/// It blocks, on the exporter's own thread. The library's clients would bring a second HTTP and TLS stack.
#[derive(Debug)]
struct Collector(ureq::Agent);

impl Collector {
    fn new() -> Self {
        let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(flotilla_runtime::cryptography().into());
        let config = ureq::Agent::config_builder().tls_config(tls.root_certs(RootCerts::PlatformVerifier).build());
        Self(config.timeout_global(Some(DEADLINE)).http_status_as_error(false).build().into())
    }
}

#[async_trait::async_trait]
impl HttpClient for Collector {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (head, mut body) = self.0.run(request.map(Vec::from))?.into_parts();
        Ok(Response::from_parts(head, body.read_to_vec()?.into()))
    }
}
