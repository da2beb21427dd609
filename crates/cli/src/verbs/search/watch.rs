//! A stream of changes for each cluster, which is taken up again when it breaks.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use flotilla_object::ObjectExt;
use flotilla_runtime::ApiError;
use flotilla_runtime::lines::{LINE_LIMIT, lines};
use futures::TryStreamExt;
use futures::future::join_all;
use serde_json::Value;
use tokio::sync::mpsc::{self, Sender};

use super::{Batch, Row};
use crate::terminal::{report_error, warn};
use crate::verbs::scope::escape;

const PAUSE: Duration = Duration::from_secs(1);

/// The index of a batch, the type of the event, and the object.
type Change = (usize, String, Row);

/// Ends only when no cluster can be watched any more, or `show` fails.
pub async fn follow(batches: &[Batch], mut show: impl FnMut(&str, &Batch, &Row) -> Result<()>) -> Result<()> {
    let (sender, mut changes) = mpsc::channel::<Change>(64);
    let watches = batches.iter().enumerate().map(|(index, batch)| Watch::new(index, batch, sender.clone()).keep_up());
    let watches = join_all(watches);
    drop(sender);
    let printing = async {
        while let Some((index, event, row)) = changes.recv().await {
            show(&event, &batches[index], &row)?;
        }
        anyhow::Ok(())
    };
    tokio::try_join!(printing, async { Ok(watches.await) })?;
    Ok(())
}

struct Watch {
    index: usize,
    batch: Batch,
    /// What was last shown of each object, by UID, so that a new list can be told as changes.
    shown: BTreeMap<String, Row>,
    changes: Sender<Change>,
    is_broken: bool,
}

impl Watch {
    fn new(index: usize, batch: &Batch, changes: Sender<Change>) -> Self {
        let shown = batch.rows.iter().map(|row| (row.object.uid().to_owned(), row.clone())).collect();
        Self { index, batch: batch.clone(), shown, changes, is_broken: false }
    }

    async fn keep_up(mut self) {
        loop {
            if let Err(error) = self.follow().await {
                let code = error.downcast_ref::<ApiError>().and_then(ApiError::code);
                let error = self.batch.site.blame(error);
                match code {
                    Some(400 | 401 | 403 | 404 | 405) => return report_error(&error),
                    Some(410) => self.batch.version.clear(),
                    _ if !std::mem::replace(&mut self.is_broken, true) => warn(&format!("{error:#}; trying again")),
                    _ => {}
                }
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn follow(&mut self) -> Result<()> {
        if self.batch.version.is_empty() {
            self.catch_up().await?;
        }
        let path = format!("{}&watch=true&resourceVersion={}", self.batch.list_path(), escape(&self.batch.version));
        let mut events = lines(self.batch.site.client.stream(&path, self.batch.accept()).await?, LINE_LIMIT);
        self.is_broken = false;
        while let Some(line) = events.try_next().await? {
            let mut event: Value = serde_json::from_str(&line)?;
            let object = event.remove_at(&["object"]).unwrap_or_default();
            if event["type"] == "ERROR" {
                self.batch.version.clear();
                if object["code"] == 410 {
                    return Ok(());
                }
                bail!("{}", object.str_at(&["message"]));
            }
            for row in self.batch.rows_in(object) {
                self.batch.version = row.object.resource_version().into();
                self.tell(event.str_at(&["type"]), row).await;
            }
        }
        Ok(())
    }

    /// The server no longer has the changes since our version, so they are found by comparing lists.
    async fn catch_up(&mut self) -> Result<()> {
        self.batch.list().await?;
        let mut gone = self.shown.clone();
        for row in std::mem::take(&mut self.batch.rows) {
            match gone.remove(row.object.uid()) {
                None => self.tell("ADDED", row).await,
                Some(old) if old.object.resource_version() == row.object.resource_version() => {}
                Some(_) => self.tell("MODIFIED", row).await,
            }
        }
        for row in gone.into_values() {
            self.tell("DELETED", row).await;
        }
        Ok(())
    }

    async fn tell(&mut self, event: &str, row: Row) {
        let uid = row.object.uid().to_owned();
        if event == "DELETED" {
            self.shown.remove(&uid)
        } else {
            self.shown.insert(uid, row.clone())
        };
        // The printer stops only by ending the command.
        let _ = self.changes.send((self.index, event.into(), row)).await;
    }
}
