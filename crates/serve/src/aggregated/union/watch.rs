//! One watch over several members. It ends with 410, on which clients list again, rather than ever skip a change.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::IntoResponse;
use flotilla_object::ObjectExt;
use flotilla_plan::cluster::search::Position;
use futures::{StreamExt, future, stream};
use http::header;
use serde_json::Value;
use tokio::time::sleep;

use super::super::answer::{self, Answer, JSON, Refusal};
use super::super::call::{Call, pair};
use super::{Gathered, Union, query};

const CHECK_PERIOD: Duration = Duration::from_secs(1);
/// Missing members are tried at every so many checks.
const RETRY_EVERY: u32 = 5;
const LONGEST_SECONDS: u64 = 3600;

/// A member's event; `None` when the watch has come to a regular end.
type Step = Option<Result<(String, Value), Refusal>>;

fn lost(why: impl std::fmt::Display) -> Refusal {
    Refusal::new(410, format!("the watch cannot go on, so list again: {why}"))
}

impl Union {
    pub(super) async fn watch(self, call: Call) -> Answer {
        if call.parameter("sendInitialEvents").is_some() {
            return Err(Refusal::new(
                422,
                "sendInitialEvents is not supported over several clusters; list, then watch",
            ));
        }
        let (body, warnings) = match Arc::new(self).follow(call).await {
            Ok(followed) => followed,
            // As an event, which is where clients look for it.
            Err(refusal) if refusal.code == 410 => (answer::event_body(stream::iter([Err(refusal)])), Vec::new()),
            Err(refusal) => return Err(refusal),
        };
        Ok(answer::warned(([(header::CONTENT_TYPE, JSON)], body).into_response(), &warnings))
    }

    async fn follow(self: Arc<Self>, call: Call) -> Result<(Body, Vec<String>), Refusal> {
        let from = call.parameter("resourceVersion").filter(|version| !matches!(version.as_str(), "" | "0"));
        let from =
            from.map(|text| Position::read(&text).ok_or_else(|| lost("the resourceVersion is not one of this API's")));
        let (from, this, asked) = (&from.transpose()?, &self, &call);
        let open = |cluster: String| async move {
            this.open(asked, &cluster, from.as_ref().and_then(|from| from.0.get(&cluster)).map_or("", String::as_str))
                .await
        };
        let opened = Gathered::from(self.clusters(), open).await;
        if let Some(from) = from {
            let reached = Vec::from_iter(opened.found.iter().map(|(cluster, _)| cluster));
            if !from.0.keys().eq(reached) {
                return Err(lost(
                    ["other clusters answer now than then".into()]
                        .into_iter()
                        .chain(opened.warnings())
                        .collect::<Vec<_>>()
                        .join("; "),
                ));
            }
        }
        let opened = opened.any()?;
        let (warnings, absent) =
            (opened.warnings(), Vec::from_iter(opened.failed.into_iter().map(|(cluster, _)| cluster)));

        let mut sources = Vec::new();
        for (cluster, body) in opened.found {
            let step = move |event: Result<Value, Refusal>| -> Step {
                Some(match event {
                    Ok(event) if event["type"] != "ERROR" => Ok((cluster.clone(), event)),
                    Ok(event) => Err(lost(format!("{cluster}: {}", event.str_at(&["object", "message"])))),
                    Err(refusal) => Err(lost(format!("{cluster}: {}", refusal.message))),
                })
            };
            sources.push(answer::events(body).map(step).chain(stream::iter([None])).boxed());
        }
        sources.push(stream::once(self.clone().supervise(call, absent)).boxed());

        // Each event carries every member's version, so that the client can resume from it.
        let mut position = from.clone().unwrap_or_default();
        let mut advance = move |(cluster, mut event): (String, Value)| {
            let is_bookmark = event["type"] == "BOOKMARK";
            let object = event.at_mut(&["object"])?;
            position.0.insert(cluster.clone(), object.resource_version().into());
            (self.mark(object, &cluster, &position) || is_bookmark).then_some(event)
        };
        let steps = stream::select_all(sources).scan((), |(), step| future::ready(step));
        Ok((
            answer::event_body(steps.filter_map(move |step| future::ready(step.map(&mut advance).transpose()))),
            warnings,
        ))
    }

    async fn open(&self, call: &Call, cluster: &str, version: &str) -> Result<Body, Refusal> {
        // With no version at all, an API server on etcd 3.4 waits in vain for its cache, and ends the watch.
        let version = if version.is_empty() { "0" } else { version };
        let more = call.parameters(&["allowWatchBookmarks"]) + &pair("resourceVersion", version);
        let target = format!("{}?{}{more}watch=true", self.path.whole(), query(call));
        self.members.open(cluster, &self.reader, &target, call.json_forms()).await
    }

    /// Ends when the time is up, or when the members that answer are no longer those that are followed.
    async fn supervise(self: Arc<Self>, call: Call, absent: Vec<String>) -> Step {
        let change = async {
            for round in 1.. {
                sleep(CHECK_PERIOD).await;
                if (self.current_scope)() != self.scope {
                    break;
                }
                for cluster in self.scope.keys() {
                    match self.members.outage(cluster) {
                        Some(why) if !absent.contains(cluster) => return format!("{cluster}: {why}"),
                        None if absent.contains(cluster)
                            && round % RETRY_EVERY == 0
                            && self.open(&call, cluster, "").await.is_ok() =>
                        {
                            return format!("{cluster} is back");
                        }
                        _ => {}
                    }
                }
            }
            "the selected clusters have changed".into()
        };
        let seconds =
            call.parameter("timeoutSeconds").and_then(|text| text.parse().ok()).filter(|seconds| *seconds > 0);
        let life = Duration::from_secs(seconds.unwrap_or(LONGEST_SECONDS).min(LONGEST_SECONDS));
        tokio::time::timeout(life, change).await.ok().map(|why| Err(lost(why)))
    }
}
