//! Where a command looks: the control plane, members through its proxy, or both.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use flotilla_api::resources::CLUSTER;
use flotilla_insight::load;
use flotilla_object::{ApiResource, ObjectExt, syntax};
use flotilla_runtime::{ApiError, Client, Selection};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde_json::Value;

use crate::{duration, plane::PlaneFlags, terminal::warn};

/// What `--request-timeout 0` comes to.
const UNLIMITED: Duration = Duration::from_secs(365 * 24 * 3600);
/// A member that is not ready is still asked, since it may be back, or only its agent may be away.
const WHEN_DOWN: Duration = Duration::from_secs(2);
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Scope {
    Karmada,
    Members,
    All,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Where")]
pub struct ScopeFlags {
    /// The control plane (karmada), the members, or all
    #[arg(short = 's', long, value_name = "SCOPE", hide_possible_values = true)]
    pub operation_scope: Option<Scope>,
    /// Only these members; naming one is enough to look there
    #[arg(short = 'C', long, visible_alias = "cluster", value_name = "A,B", value_delimiter = ',')]
    pub clusters: Vec<String>,
    /// How long a cluster may take over one request; 0 for no limit
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = duration::parse)]
    request_timeout: Duration,
    #[command(flatten)]
    plane: PlaneFlags,
}

impl ScopeFlags {
    /// There is at least one. `usual` is the scope when no flag gives another, and `namespace` what `-n` gave.
    pub async fn sites(&self, usual: Scope, namespace: Option<&str>) -> Result<Vec<Site>> {
        let scope = effective(self.operation_scope, &self.clusters, usual)?;
        let deadline = if self.request_timeout.is_zero() { UNLIMITED } else { self.request_timeout.min(UNLIMITED) };
        let plane = connect(&self.plane).await?.with_deadline(deadline);
        let mut sites = Vec::new();
        if scope != Scope::Members {
            sites.push(Site::plane(&plane));
        }
        if scope != Scope::Karmada {
            let is_named = !self.clusters.is_empty();
            let namespace = namespace.filter(|name| !name.is_empty()).unwrap_or(plane.default_namespace());
            for Route { name, outage, path } in routes(&plane, &self.clusters, namespace).await? {
                let plane = plane.with_deadline(if outage.is_some() { deadline.min(WHEN_DOWN) } else { deadline });
                sites.push(Site { cluster: Some(name), client: plane.under(&path), is_named, outage });
            }
        }
        if sites.is_empty() {
            ensure!(plane.may_list(&CLUSTER, "").await?, "the namespace has nothing on any member; is -n right?");
            bail!("the control plane has no members; add one with `flotilla join`");
        }
        Ok(sites)
    }

    /// For a command that speaks of one cluster.
    pub async fn site(&self) -> Result<Site> {
        let is_one = match effective(self.operation_scope, &self.clusters, Scope::Karmada)? {
            Scope::Karmada => true,
            Scope::Members => self.clusters.len() == 1,
            Scope::All => false,
        };
        ensure!(
            is_one,
            "this command is about one cluster; name a member with --cluster, or none for the control plane"
        );
        self.sites(Scope::Karmada, None).await?.pop().context("there is no such cluster")
    }
}

pub fn effective(given: Option<Scope>, clusters: &[String], usual: Scope) -> Result<Scope> {
    Ok(match (given, clusters.is_empty()) {
        (Some(Scope::Karmada), false) => bail!("--operation-scope karmada looks at no member; drop it or --cluster"),
        (Some(scope), _) => scope,
        (None, false) => Scope::Members,
        (None, true) => usual,
    })
}

pub async fn connect(plane: &PlaneFlags) -> Result<Client> {
    Ok(Client::new(&plane.config().await?)?.warning_by(warn))
}

/// The members in `named`, each once, having checked that they exist; or all, if it is empty.
pub async fn members(plane: &Client, named: &[String]) -> Result<Vec<String>> {
    Ok(survey(plane, named).await?.into_iter().map(|(name, _)| name).collect())
}

/// The way to one member.
struct Route {
    name: String,
    outage: Option<String>,
    path: String,
}

/// A member is reached by its proxy if the user has the right to that, and else by the view of the namespace.
async fn routes(plane: &Client, named: &[String], namespace: &str) -> Result<Vec<Route>> {
    let may_proxy = async |name: &str| plane.may("get", [&CLUSTER.group, "clusters/proxy"], "", name).await;
    let in_view = if may_proxy("").await? { None } else { load::members_in_view(plane, namespace).await? };
    let members = match &in_view {
        Some(members) if named.is_empty() && !plane.may_list(&CLUSTER, "").await? => Vec::from_iter(members.clone()),
        _ => survey(plane, named).await?,
    };
    let mut routes = Vec::new();
    for (name, outage) in members {
        match &in_view {
            Some(members) if !may_proxy(&name).await? => {
                // Of one that is named and out of view, the server says why.
                let is_asked = !named.is_empty() || members.contains_key(&name);
                routes.extend(is_asked.then(|| Route { path: load::view_path(namespace, &name), name, outage }));
            }
            _ => routes.push(Route { path: proxy_path(&name), name, outage }),
        }
    }
    Ok(routes)
}

/// As [`members`], with why each is not ready, if it is known not to be.
async fn survey(plane: &Client, named: &[String]) -> Result<Vec<(String, Option<String>)>> {
    for name in named {
        syntax::dns_label(name).map_err(|problem| anyhow!("invalid cluster name: {problem}"))?;
    }
    let mut wanted: Vec<String> = Vec::new();
    named.iter().for_each(|name| wanted.extend((!wanted.contains(name)).then(|| name.clone())));
    let clusters = match plane.api(&CLUSTER, "").list::<Value>(&Selection::all()).await {
        Ok(clusters) => clusters,
        // A user may have rights to one cluster's proxy, and to no list.
        Err(error) if error.code() == Some(403) && !wanted.is_empty() => {
            return Ok(wanted.into_iter().map(|name| (name, None)).collect());
        }
        Err(error) if error.is_not_found() => {
            bail!("{} is not a control plane, since it serves no Clusters; choose one with --context", plane.server())
        }
        Err(error) => return Err(error).context("cannot list the members"),
    };
    let known = Vec::from_iter(clusters.iter().map(|cluster| cluster.name().to_owned()));
    let outage = |name: &str| {
        let conditions = clusters.iter().find(|it| it.name() == name)?.list_at(&["status", "conditions"]);
        let ready = conditions.iter().find(|it| it["type"] == "Ready" && it["status"] != "True")?;
        Some(ready.str_at(&["message"]).to_owned())
    };
    match wanted.iter().find(|name| !known.contains(name)) {
        Some(name) if known.is_empty() => bail!("there is no cluster {name:?}, nor any other; see `flotilla join`"),
        Some(name) => bail!("there is no cluster {name:?}; the members are {}", known.join(", ")),
        None => {
            Ok(if wanted.is_empty() { &known } else { &wanted }.iter().map(|it| (it.clone(), outage(it))).collect())
        }
    }
}

/// One API server that a command looks at.
#[derive(Clone)]
pub struct Site {
    /// `None` for the control plane.
    pub cluster: Option<String>,
    pub client: Client,
    /// The user named it, and so expects it to have what was asked for.
    pub is_named: bool,
    /// Why its Cluster is not ready, if it is not.
    pub outage: Option<String>,
}

impl Site {
    pub fn plane(plane: &Client) -> Self {
        Self { cluster: None, client: plane.clone(), is_named: false, outage: None }
    }

    pub fn member(plane: &Client, name: &str) -> Self {
        Self { cluster: Some(name.into()), client: plane.under(&proxy_path(name)), is_named: true, outage: None }
    }

    /// As the CLUSTER column has it. No member can have this name, because of the capital.
    pub fn name(&self) -> &str {
        self.cluster.as_deref().unwrap_or("Karmada")
    }

    pub fn blame(&self, error: impl Into<anyhow::Error>) -> anyhow::Error {
        let error = error.into();
        let Some(name) = &self.cluster else { return error };
        // The address in such an error is the control plane's, which only passes the request on.
        match (error.downcast_ref(), &self.outage) {
            (Some(ApiError::TimedOut { .. }), Some(why)) => anyhow!("cluster {name} is not ready: {why}"),
            (Some(ApiError::TimedOut { waited, .. }), None) => {
                anyhow!("cluster {name} did not answer within {} s", waited.as_secs())
            }
            _ => error.context(format!("cluster {name}")),
        }
    }
}

/// The one that was given, or else the context's.
pub fn namespace(given: Option<&str>, sites: &[Site]) -> String {
    let usual = sites.first().map_or("default", |site| site.client.default_namespace());
    given.filter(|name| !name.is_empty()).unwrap_or(usual).into()
}

/// For the value of `--namespace`.
pub fn namespace_name(text: &str) -> Result<String, String> {
    if text.is_empty() { Ok(String::new()) } else { syntax::dns_label(text).map(|()| text.into()) }
}

pub fn proxy_path(cluster: &str) -> String {
    format!("/apis/cluster.karmada.io/v1alpha1/clusters/{}/proxy", escape(cluster))
}

/// The path of a kind's objects; an empty namespace means all.
pub fn collection(resource: &ApiResource, namespace: &str) -> String {
    let root = if resource.group.is_empty() { "/api".into() } else { format!("/apis/{}", escape(&resource.group)) };
    let within = if resource.namespaced && !namespace.is_empty() {
        format!("/namespaces/{}", escape(namespace))
    } else {
        "".into()
    };
    format!("{root}/{}{within}/{}", escape(&resource.version), escape(&resource.plural))
}

pub fn object_path(resource: &ApiResource, namespace: &str, name: &str) -> Result<String> {
    // These would address the collection or its parent, whatever the escaping.
    ensure!(!matches!(name, "" | "." | "..") && !name.contains('/'), "{name:?} is not a name that an object can have");
    Ok(format!("{}/{}", collection(resource, namespace), escape(name)))
}

pub fn escape(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, ESCAPED)
}

#[cfg(test)]
mod tests {
    use flotilla_runtime::builtin::{NODE, POD};

    use super::*;

    #[test]
    fn a_name_stays_one_segment_of_the_path() {
        assert_eq!(object_path(&POD, "a", "b?c#d").unwrap(), "/api/v1/namespaces/a/pods/b%3Fc%23d");
        assert_eq!(object_path(&NODE, "a", "b").unwrap(), "/api/v1/nodes/b");
        assert!(["", "..", "a/b"].iter().all(|name| object_path(&POD, "a", name).is_err()));
        assert_eq!(proxy_path("east"), "/apis/cluster.karmada.io/v1alpha1/clusters/east/proxy");
    }
}
