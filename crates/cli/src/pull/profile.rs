//! The flags that describe a pull member, which `register` passes on to the agent.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use flotilla_membership::DEFAULT_NAMESPACE;
use flotilla_membership::pull::{Profile, Report};
use flotilla_object::syntax;

const CREDENTIALS: &str = "KubeCredentials";
const IMPERSONATOR: &str = "KubeImpersonator";
const NONE: &str = "None";

#[derive(Debug, clap::Args)]
pub struct ProfileFlags {
    /// The member's API server, as the control plane reaches it [default: the kubeconfig's]
    #[arg(long, value_name = "URL")]
    cluster_api_endpoint: Option<String>,
    /// A proxy on the way from the control plane to that address
    #[arg(long, value_name = "URL")]
    proxy_server_address: Option<String>,
    /// Who hosts the member, for policies that spread by provider
    #[arg(long, value_name = "NAME")]
    cluster_provider: Option<String>,
    /// The member's region, for policies that spread by region
    #[arg(long, value_name = "NAME")]
    cluster_region: Option<String>,
    /// The member's zones, for policies that spread by zone
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    cluster_zones: Option<Vec<String>>,
    /// The member's credentials to upload: KubeImpersonator for the proxy, KubeCredentials for search and metrics
    #[arg(long, value_name = "KIND,...", value_delimiter = ',', default_value = NONE)]
    #[arg(value_parser = [CREDENTIALS, IMPERSONATOR, NONE])]
    report_secrets: Vec<String>,
    /// Only karmada-cluster, the one namespace in which an agent has Secrets
    #[arg(long, value_name = "NAME", default_value = DEFAULT_NAMESPACE, value_parser = [DEFAULT_NAMESPACE])]
    cluster_namespace: String,
}

impl ProfileFlags {
    /// An empty value counts as none, since Karmada's manifests pass every flag.
    pub fn profile(&self, name: &str, home: &str, silence: Duration) -> Result<Profile> {
        let given = |flag: &Option<String>| flag.clone().filter(|value| !value.is_empty());
        let reports = |kind: &str| self.report_secrets.iter().any(|asked| asked == kind);
        let report = Report { credentials: reports(CREDENTIALS), impersonator: reports(IMPERSONATOR) };
        ensure!(!reports(NONE) || report == Report::default(), "--report-secrets cannot have None beside another kind");
        let zones: Vec<String> = self.cluster_zones.iter().flatten().filter(|zone| !zone.is_empty()).cloned().collect();
        for value in zones.iter().chain(&self.cluster_provider).chain(&self.cluster_region) {
            syntax::label_value(value).map_err(|problem| anyhow!("invalid provider, region or zone: {problem}"))?;
        }
        let profile = Profile {
            name: name.into(),
            api_endpoint: given(&self.cluster_api_endpoint),
            proxy_url: given(&self.proxy_server_address),
            provider: given(&self.cluster_provider),
            region: given(&self.cluster_region),
            zones: Some(zones).filter(|zones| !zones.is_empty()),
            report,
            home: home.into(),
            silence,
        };
        for (flag, url, schemes) in [
            ("--cluster-api-endpoint", &profile.api_endpoint, &["https", "http"][..]),
            ("--proxy-server-address", &profile.proxy_url, &["http", "https", "socks5"]),
        ] {
            let is_url =
                |url: &str| url.split_once("://").is_some_and(|(it, rest)| schemes.contains(&it) && !rest.is_empty());
            ensure!(url.as_deref().is_none_or(is_url), "{flag} must be a URL of the scheme {}", schemes.join(" or "));
        }
        Ok(profile)
    }
}

/// The agent's flags that give this profile.
pub(super) fn flags(profile: &Profile) -> Vec<String> {
    let reported = [(profile.report.credentials, CREDENTIALS), (profile.report.impersonator, IMPERSONATOR)];
    let reported: Vec<&str> = reported.into_iter().filter_map(|(wanted, kind)| wanted.then_some(kind)).collect();
    let values = [
        ("cluster-api-endpoint", profile.api_endpoint.clone()),
        ("proxy-server-address", profile.proxy_url.clone()),
        ("cluster-provider", profile.provider.clone()),
        ("cluster-region", profile.region.clone()),
        ("cluster-zones", profile.zones.as_ref().map(|zones| zones.join(","))),
        ("report-secrets", Some(reported.join(",")).filter(|kinds| !kinds.is_empty())),
    ];
    values.into_iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value?))).collect()
}
