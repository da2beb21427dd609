//! Counts the objects of one collection that reach the members, from watches whose events are not parsed.

use std::io::BufRead;

use anyhow::{Context, Result, bail};
use flotilla_object::ObjectExt;
use flotilla_runtime::{Client, Task};
use http_body_util::BodyExt;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::fleet::{Fleet, PATIENCE};

const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

#[derive(Default)]
struct Tally {
    created: usize,
    updated: usize,
    failure: Option<String>,
}

pub struct Arrivals {
    members: Vec<(watch::Receiver<Tally>, Task)>,
}

impl Arrivals {
    /// Counts the copies in `path`, which must not have any yet.
    pub fn watch(fleet: &Fleet, path: &'static str) -> Self {
        Self::of(&fleet.members, path, "karmada.io/managed")
    }

    /// As [`Self::watch`], for the objects that `selector` matches by label.
    pub fn of(members: &[Client], path: &'static str, selector: &'static str) -> Self {
        let members = members.iter().cloned().map(|member| {
            let (sender, tally) = watch::channel(Tally::default());
            let task = Task::spawn(async move {
                let failure = follow(&member, path, selector, &sender).await.err().map(|error| format!("{error:#}"));
                sender.send_modify(|tally| tally.failure = failure);
            });
            (tally, task)
        });
        Self { members: members.collect() }
    }

    /// Waits until every member has had this many objects.
    pub async fn created(&self, count: usize) -> Result<()> {
        self.reach(|_| count, |tally| tally.created).await
    }

    /// Waits until every member has had one more update than when this was called.
    pub fn next_update(&self) -> impl Future<Output = Result<()>> {
        let before = Vec::from_iter(self.members.iter().map(|(tally, _)| tally.borrow().updated));
        self.reach(move |member| before[member] + 1, |tally| tally.updated)
    }

    /// The most updates that any member has had.
    pub fn updates(&self) -> usize {
        self.members.iter().map(|(tally, _)| tally.borrow().updated).max().unwrap_or_default()
    }

    async fn reach(&self, goal: impl Fn(usize) -> usize, read: fn(&Tally) -> usize) -> Result<()> {
        for (member, (tally, _)) in self.members.iter().enumerate() {
            let (mut tally, count) = (tally.clone(), goal(member));
            loop {
                let seen = match &*tally.borrow_and_update() {
                    Tally { failure: Some(why), .. } => bail!("cannot watch a member: {why}"),
                    tally => read(tally),
                };
                if seen >= count {
                    break;
                }
                timeout(PATIENCE, tally.changed())
                    .await
                    .with_context(|| format!("only {seen} of {count} arrived"))??;
            }
        }
        Ok(())
    }
}

async fn follow(member: &Client, path: &str, selector: &str, tally: &watch::Sender<Tally>) -> Result<()> {
    let mut position = "0".to_owned();
    loop {
        let path = format!("{path}?watch=true&labelSelector={selector}&resourceVersion={position}");
        let (mut body, mut line, mut last) = (member.stream(&path, METADATA).await?, Vec::new(), Vec::new());
        while let Some(frame) = body.frame().await {
            let data = frame?.into_data().unwrap_or_default();
            let mut rest = &data[..];
            while rest.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
                match &line {
                    line if line.starts_with(br#"{"type":"ADDED""#) => tally.send_modify(|it| it.created += 1),
                    line if line.starts_with(br#"{"type":"MODIFIED""#) => tally.send_modify(|it| it.updated += 1),
                    line => bail!("an unexpected event: {}", String::from_utf8_lossy(line)),
                }
                last = std::mem::take(&mut line);
            }
        }
        // A server ends a watch that is old or has fallen behind.
        if !last.is_empty() {
            position = serde_json::from_slice::<Value>(&last)?["object"].resource_version().to_owned();
        }
    }
}
