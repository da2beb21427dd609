//! Puts a question with the user's own rights if they reach far enough, and else to the [view](super::View) of a namespace.

use std::time::Duration;

use anyhow::{Result, ensure};
use flotilla_api::{
    keys::namespace::SYSTEM,
    resources::{BINDING, CLUSTER, VIEW, WORK},
    rollout::RolloutPolicy,
};
use flotilla_object::ApiResource;
use flotilla_runtime::{Client, builtin::CONFIG_MAP};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    Manner, Members, Named, Question, Report, rollouts,
    stored::Stored,
    view::{self, MOST_OBJECTS},
    watches::Watches,
};
use crate::{comparison::Comparison, dossier::Dossier, explain::Explanation, forecast::Forecast, releases::Difference};

/// Between two questions of a status that is kept up to date.
const POLL: Duration = Duration::from_secs(3);

/// The view of one namespace, from the user's side.
pub struct Remote {
    client: Client,
    namespace: String,
}

impl Remote {
    /// `None` if the user may list all the `needed` kinds, each in its namespace, or has no view to turn to.
    /// An empty `namespace` is the context's.
    async fn unless(client: &Client, needed: &[(&ApiResource, &str)], namespace: &str) -> Result<Option<Self>> {
        for (kind, within) in needed {
            if !client.may_list(kind, within).await? {
                return Self::of(client, namespace).await;
            }
        }
        Ok(None)
    }

    async fn of(client: &Client, namespace: &str) -> Result<Option<Self>> {
        let namespace = if namespace.is_empty() { client.default_namespace() } else { namespace };
        let has_view = client.may("create", [&VIEW.group, &VIEW.plural], namespace, "").await?;
        Ok(has_view.then(|| Self { client: client.with_deadline(view::DEADLINE * 2), namespace: namespace.into() }))
    }

    pub(super) async fn ask<T: DeserializeOwned>(&self, question: Question) -> Result<T> {
        Ok(self.client.api(&VIEW, &self.namespace).create(&json!({"spec": question})).await?)
    }
}

pub async fn why(client: &Client, object: Named, namespace: &str) -> Result<Explanation> {
    let Some(remote) = Remote::unless(client, &[(&CLUSTER, ""), (&WORK, "")], namespace).await? else {
        return Stored::read(client, namespace).await?.why(&object).await;
    };
    let (story, unknown) = remote.ask(Question::Why(object)).await?;
    Ok(Explanation { unknown, ..story })
}

pub async fn dossier(client: &Client, object: Named, namespace: &str) -> Result<Dossier> {
    match Remote::unless(client, &[(&CLUSTER, ""), (&WORK, "")], namespace).await? {
        Some(remote) => remote.ask(Question::Dossier(object)).await,
        None => Stored::read(client, namespace).await?.dossier(&object).await,
    }
}

/// What applying `objects` would do. Those that name no namespace are taken to be in `namespace`, or else the client's.
pub async fn what_if(
    client: &Client,
    objects: Vec<Value>,
    namespace: Option<&str>,
    manner: Manner,
) -> Result<Forecast> {
    let first = objects.iter().find_map(|object| object["metadata"]["namespace"].as_str());
    let Some(remote) = Remote::unless(client, &[(&WORK, "")], namespace.or(first).unwrap_or_default()).await? else {
        return Stored::read(client, "").await?.what_if(objects, namespace, &manner).await;
    };
    ensure!(objects.len() <= MOST_OBJECTS, "with your rights a plan takes {MOST_OBJECTS} objects; split the files");
    let is_home = namespace.is_some() || remote.namespace == client.default_namespace();
    let is_placed = |object: &Value| object["metadata"]["namespace"].is_string();
    ensure!(is_home || objects.iter().all(is_placed), "with your rights a plan is for one namespace; name it with -n");
    remote.ask(Question::Plan { objects, manner }).await
}

/// The copies of one object, or of a namespace's. An empty `namespace` stands for all that the user may see.
pub async fn compare(client: &Client, object: Option<Named>, namespace: &str) -> Result<Comparison> {
    match Remote::unless(client, &[(&WORK, "")], namespace).await? {
        Some(remote) => remote.ask(Question::Diff { object }).await,
        None => Stored::read(client, namespace).await?.compare(object.as_ref()).await,
    }
}

pub async fn release_diff(client: &Client, policy: &RolloutPolicy, from: i64, to: i64) -> Result<Vec<Difference>> {
    let namespace = &policy.metadata.namespace;
    let may_read = client.may("get", ["", &CONFIG_MAP.plural], SYSTEM, "").await?;
    match Remote::of(client, namespace).await?.filter(|_| !may_read && !namespace.is_empty()) {
        Some(remote) => remote.ask(Question::Releases { policy: policy.metadata.name.clone(), from, to }).await,
        None => rollouts::release_diff(client, policy, from, to).await,
    }
}

/// The members that the user may read this namespace on through its view; `None` if they have no such view.
pub async fn members_in_view(client: &Client, namespace: &str) -> Result<Option<Members>> {
    match Remote::of(client, namespace).await? {
        Some(remote) => remote.ask(Question::Members).await,
        None => Ok(None),
    }
}

/// What leads to a member's API, for reads in one namespace. Both names are DNS labels.
pub fn view_path(namespace: &str, cluster: &str) -> String {
    format!("/apis/{}/namespaces/{namespace}/{}/{cluster}/proxy", VIEW.api_version(), VIEW.plural)
}

/// A source of reports.
pub enum Status {
    Watched(Box<Watches>),
    Asked(Remote),
}

impl Status {
    /// An empty `namespace` stands for all that the user may see.
    pub async fn start(client: &Client, namespace: String) -> Result<Self> {
        Ok(match Remote::unless(client, &[(&CLUSTER, ""), (&BINDING, &namespace)], &namespace).await? {
            Some(remote) => Self::Asked(remote),
            None => Self::Watched(Watches::start(client, namespace).await?.into()),
        })
    }

    /// The namespace at which the user's rights end, if they do.
    pub fn confinement(&self) -> Option<&str> {
        if let Self::Asked(remote) = self { Some(&remote.namespace) } else { None }
    }

    pub async fn report(&mut self) -> Result<Report> {
        match self {
            Self::Watched(watches) => Ok(watches.report().await),
            Self::Asked(remote) => remote.ask(Question::Status).await,
        }
    }

    pub async fn changed(&self) {
        match self {
            Self::Watched(watches) => watches.changed().await,
            Self::Asked(_) => tokio::time::sleep(POLL).await,
        }
    }
}
