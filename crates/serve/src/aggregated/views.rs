//! What a user of one namespace may know of the fleet: answers to questions, and reads on members.
//!
//! The API server has checked their right to the view. That they may read each kind is checked here, on the control
//! plane, since members are read with the controllers' credentials.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use flotilla_insight::load::{Members as InView, Question, View};
use flotilla_object::{split_api_version, syntax};
use flotilla_plan::tenant;
use flotilla_runtime::Client;
use futures::FutureExt;
use http::Method;
use serde::Deserialize;
use tokio::{
    runtime::Handle,
    sync::{Mutex, Semaphore},
    time::{Instant, timeout},
};

use super::{
    answer::{self, Answer, Refusal},
    call::Call,
    members::{Authority, Members},
};

/// An answer takes a thread, and the memory of its namespace's objects.
const QUESTIONS_AT_ONCE: usize = 2;
const TURN_DEADLINE: Duration = Duration::from_secs(20);
const BODY_LIMIT_MIB: usize = 8;
/// How long a member is relied on to be in a namespace's view.
const MEMBERS_LIFE: Duration = Duration::from_secs(5);

pub(super) struct Views {
    client: Client,
    members: Arc<Members>,
    turns: Arc<Semaphore>,
    /// By namespace.
    known: Mutex<BTreeMap<String, (Instant, InView)>>,
}

#[derive(Deserialize)]
struct Asked {
    spec: Question,
}

impl Views {
    pub fn new(client: Client, members: Arc<Members>) -> Self {
        Self { client, members, turns: Semaphore::new(QUESTIONS_AT_ONCE).into(), known: Mutex::default() }
    }

    pub async fn answer(&self, namespace: &str, call: Call) -> Answer {
        if call.method != Method::POST {
            return Err(Refusal::new(405, "a view takes questions by POST, from commands such as `flotilla status`"));
        } else if call.body.len() > BODY_LIMIT_MIB << 20 {
            return Err(Refusal::new(413, format!("a question has {BODY_LIMIT_MIB} MiB at most; split the files")));
        }
        let view = self.view(namespace, &call)?;
        let turn = timeout(TURN_DEADLINE, self.turns.clone().acquire_owned()).await;
        let turn = turn.map_err(|_| Refusal::new(429, "too many questions are waiting; try again"))?;
        // A forecast computes for long without a pause, which must not hold up admission.
        let work = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            // The parser's own words might quote a Secret.
            let Asked { spec } = serde_json::from_slice(&call.body)
                .map_err(|_| Refusal::new(400, "this is no question that this version of Flotilla knows"))?;
            let answer = Handle::current().block_on(view.answer(spec));
            Ok(answer::json(&answer.map_err(|error| Refusal::new(422, format!("{error:#}")))?, &[]))
        });
        work.await.map_err(|error| Refusal::new(500, error))?
    }

    /// `call` has the path on the member.
    pub async fn read(&self, namespace: &str, cluster: &str, call: Call) -> Answer {
        let forbidden = |why: &str| Refusal::new(403, format!("with the rights of a namespace, {why}"));
        if call.method != Method::GET || call.upgrade.is_some() {
            return Err(forbidden("a member can only be read"));
        }
        let view = self.view(namespace, &call)?;
        if let Some(path) = tenant::readable(namespace, &call.steps()).map_err(|why| forbidden(&why))? {
            let verb = match path.name.as_str() {
                "" if call.is_set("watch") => "watch",
                "" => "list",
                _ => "get",
            };
            let resource = format!("{}/{}", path.plural, path.subresource);
            let (group, resource) = (split_api_version(&path.api_version).0, resource.trim_end_matches('/'));
            if !view.user.may(verb, [group, resource], namespace, &path.name).await? {
                return Err(forbidden(&format!("you may not {verb} {resource} in {namespace}, here or on a member")));
            }
        }
        if !self.includes(&view, cluster).await? {
            return Err(forbidden(&format!("only the clusters that {namespace} has objects on can be read")));
        }
        self.members.link(cluster, &Authority::Own).await?.relay(call).await
    }

    async fn includes(&self, view: &View, cluster: &str) -> anyhow::Result<bool> {
        let mut known = self.known.lock().await;
        known.retain(|_, (read, _)| read.elapsed() < MEMBERS_LIFE);
        if known.get(&view.namespace).is_some_and(|(_, members)| members.contains_key(cluster)) {
            return Ok(true);
        }
        let members = view.members().await?;
        let is_included = members.contains_key(cluster);
        known.insert(view.namespace.clone(), (Instant::now(), members));
        Ok(is_included)
    }

    fn view(&self, namespace: &str, call: &Call) -> Result<View, Refusal> {
        syntax::dns_label(namespace).map_err(|why| Refusal::new(400, format!("invalid namespace: {why}")))?;
        let members = self.members.clone();
        let reach = move |cluster: String| {
            let members = members.clone();
            async move { Some(members.connect(&cluster, false).await.ok()?.client) }.boxed()
        };
        let (own, user) = (self.client.clone(), self.client.acting_as(call.caller.on_plane()));
        Ok(View { own, user, namespace: namespace.into(), reach: Arc::new(reach) })
    }
}
