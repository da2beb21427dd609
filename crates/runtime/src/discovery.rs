//! Which kinds a server serves, kept current as CRDs and API services come and go.

mod fetch;

use std::{sync::Arc, time::Duration};

use flotilla_object::ApiResource;
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};

use self::fetch::Edition;
pub use self::fetch::fetch;
use crate::{ApiError, Client, Selection, Store, Task, builtin};

const PERIOD: Duration = Duration::from_secs(60);
/// Discovery trails the object that changes it, so it is read several times after a change.
const SETTLING: [Duration; 3] = [Duration::from_millis(200), Duration::from_secs(1), Duration::from_secs(5)];

/// Group versions; within a group, the preferred one comes first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Discovery(pub Vec<GroupVersion>);

#[derive(Clone, Debug, PartialEq)]
pub struct GroupVersion {
    pub api_version: String,
    /// Without subresources, in order of name.
    pub kinds: Vec<Served>,
    /// It did not answer, so its kinds are the last that were known, if any.
    pub failed: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Served {
    pub resource: ApiResource,
    /// It can be listed, watched and deleted, unlike a review or a metric.
    pub stored: bool,
    pub short_names: Vec<String>,
    pub verbs: Vec<String>,
    /// Words such as `all`, which stand for several kinds.
    pub categories: Vec<String>,
}

impl Discovery {
    pub fn resolve(&self, api_version: &str, kind: &str) -> Option<&Served> {
        let version = self.0.iter().find(|version| version.api_version == api_version)?;
        version.kinds.iter().find(|served| served.resource.kind == kind)
    }

    /// The versions in which a stored kind is served, the preferred one first.
    pub fn versions<'a>(&'a self, group: &'a str, kind: &'a str) -> impl Iterator<Item = &'a ApiResource> {
        self.stored().filter(move |resource| resource.kind == kind && resource.group == group)
    }

    /// The stored kind that kubectl would take a word for: a kind, plural or short name, and then `.GROUP` or not.
    pub fn named(&self, word: &str) -> Option<&ApiResource> {
        let word = word.to_lowercase();
        let (name, group) = word.split_once('.').map_or((word.as_str(), None), |(name, group)| (name, Some(group)));
        let is_meant = |Served { resource, short_names, stored, .. }: &&Served| {
            let is_called = resource.kind.eq_ignore_ascii_case(name) || resource.plural == name;
            *stored
                && (is_called || short_names.iter().any(|short| short == name))
                && group.is_none_or(|it| resource.group == it)
        };
        self.0.iter().flat_map(|version| &version.kinds).find(is_meant).map(|served| &served.resource)
    }

    pub fn stored(&self) -> impl Iterator<Item = &ApiResource> {
        self.0.iter().flat_map(|version| &version.kinds).filter(|served| served.stored).map(|served| &served.resource)
    }

    pub fn failed(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|version| version.failed).map(|version| version.api_version.as_str())
    }

    /// A group that does not answer has not gone away.
    fn filled_from(mut self, earlier: &Self) -> Self {
        for version in self.0.iter_mut().filter(|version| version.failed) {
            if let Some(known) = earlier.0.iter().find(|known| known.api_version == version.api_version) {
                version.kinds = known.kinds.clone();
            }
        }
        self
    }
}

/// Follows a server's discovery until it is dropped.
pub struct Follower {
    latest: watch::Receiver<Option<Arc<Discovery>>>,
    stale: Arc<Notify>,
    _tasks: Vec<Task>,
}

impl Follower {
    pub fn start(client: &Client) -> Self {
        let stale = Arc::new(Notify::new());
        let mut tasks = Vec::new();
        for resource in [&builtin::CUSTOM_RESOURCE_DEFINITION, &builtin::API_SERVICE] {
            let stale = stale.clone();
            let store = Store::<()>::new(move |_| stale.notify_one());
            tasks.push(crate::watch(client.api(resource, ""), Selection::all().metadata_only(), store));
        }
        let (sender, latest) = watch::channel(None);
        tasks.push(Task::spawn(follow(client.clone(), sender, stale.clone())));
        Self { latest, stale, _tasks: tasks }
    }

    /// `None` until the server has answered once.
    pub fn latest(&self) -> Option<Arc<Discovery>> {
        self.latest.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Option<Arc<Discovery>>> {
        self.latest.clone()
    }

    pub fn refresh(&self) {
        self.stale.notify_one();
    }
}

type Latest = watch::Sender<Option<Arc<Discovery>>>;

async fn follow(client: Client, latest: Latest, stale: Arc<Notify>) {
    let (mut pauses, mut edition) = ([].iter(), Edition::default());
    loop {
        if let Err(error) = update(&client, &latest, &mut edition).await {
            tracing::debug!(server = client.server(), %error, "cannot read discovery");
            pauses = SETTLING[2..].iter();
        }
        if timeout(pauses.next().copied().unwrap_or(PERIOD), stale.notified()).await.is_ok() {
            sleep(SETTLING[0]).await;
            pauses = SETTLING.iter();
        }
    }
}

async fn update(client: &Client, latest: &Latest, edition: &mut Edition) -> Result<(), ApiError> {
    if edition.stands(client).await {
        return Ok(());
    }
    let found;
    (found, *edition) = fetch::with_edition(client).await?;
    latest.send_if_modified(|held| {
        let found = found.filled_from(held.as_deref().unwrap_or(&Discovery::default()));
        let differs = held.as_deref() != Some(&found);
        if differs {
            *held = Some(Arc::new(found));
        }
        differs
    });
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_that_fails_keeps_its_kinds_and_one_that_leaves_does_not() {
        let apps = |kinds, failed| GroupVersion { api_version: "apps/v1".into(), kinds, failed };
        let (resource, [short_names, verbs, categories]) = (builtin::DEPLOYMENT.clone(), Default::default());
        let served = Served { resource, stored: true, short_names, verbs, categories };
        let earlier = Discovery(vec![apps(vec![served], false)]);
        let failing = Discovery(vec![apps(Vec::new(), true)]).filled_from(&earlier);
        assert!(failing.resolve("apps/v1", "Deployment").is_some());
        assert_eq!(failing.failed().collect::<Vec<_>>(), ["apps/v1"]);
        assert_eq!(Discovery::default().filled_from(&earlier).versions("apps", "Deployment").count(), 0);
    }
}
