//! Keeping etcd's database under its quota.
//!
//! The API server compacts every five minutes, which frees pages but never shrinks the file. Once the file reaches
//! the quota, etcd raises an alarm and takes no writes until somebody clears it, and the API server cannot compact.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use flotilla_object::ObjectExt;
use futures::future::join_all;
use serde_json::{Value, json};

use super::{Members, PATIENCE};
use crate::components::EtcdAccess;
use crate::external_etcd::Address;

/// etcd's own, in bytes.
pub const DEFAULT_QUOTA: u64 = 2 << 30;
/// How the report of a full etcd begins.
pub const FULL: &str = "etcd is full";

const MIB: u64 = 1 << 20;
/// Less free space than this is not worth a member's pause, unless the quota is near.
const WORTH_FREEING: u64 = 100 * MIB;
/// Between two defragmentations that can wait.
const REST: Duration = Duration::from_secs(60);
/// Defragmenting copies the whole database.
const COPY_PATIENCE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, Default)]
struct Database {
    size: u64,
    in_use: u64,
    revision: u64,
    is_leader: bool,
}

/// What the members that answer say.
#[derive(Debug, Default)]
struct Survey {
    databases: Vec<Database>,
    all_answer: bool,
    /// Those for lack of space. Any other is for a person to look into.
    alarms: Vec<Value>,
}

#[derive(Debug, PartialEq)]
enum Chore {
    /// Of the member at this index.
    Defragment(usize),
    /// Drop all history before this revision, and defragment every member.
    Squeeze(u64),
    Disarm,
}

pub struct Upkeep {
    etcd: EtcdAccess,
    quota: u64,
    /// The revision of the last squeeze. Another gains nothing until something has been deleted.
    squeezed: u64,
    defragmented: Option<Instant>,
}

impl Upkeep {
    pub fn new(etcd: EtcdAccess, quota: u64) -> Self {
        Self { etcd, quota, squeezed: 0, defragmented: None }
    }

    /// Does what is due, and tells each thing done. Gives the report if etcd is still full then.
    pub async fn round(&mut self, tell: &impl Fn(&str)) -> Result<Option<String>> {
        let members = Members::of(&self.etcd)?;
        let (mut answering, mut seen) = survey(&members).await?;
        // A squeeze may make room to disarm.
        for _ in 0..2 {
            let is_rested = self.defragmented.is_none_or(|time| time.elapsed() > REST);
            let (Some(chore), Some(first)) = (decide(&seen, self.quota, self.squeezed, is_rested), answering.first())
            else {
                break;
            };
            match chore {
                Chore::Defragment(index) => {
                    self.defragmented = Some(Instant::now());
                    defragment(&members, answering[index], tell).await?;
                }
                Chore::Squeeze(revision) => {
                    for member in &answering {
                        compact(&members, member, revision).await?;
                        defragment(&members, member, tell).await?;
                    }
                    self.squeezed = revision;
                }
                Chore::Disarm => {
                    for alarm in &seen.alarms {
                        let body = json!({"action": "DEACTIVATE", "alarm": "NOSPACE", "memberID": alarm["memberID"]});
                        members.post(first, "maintenance/alarm", body, PATIENCE).await?;
                    }
                    tell("etcd has room, and takes writes again");
                }
            }
            (answering, seen) = survey(&members).await?;
        }
        let largest = seen.databases.iter().map(|database| database.size).max().unwrap_or_default();
        Ok((!seen.alarms.is_empty())
            .then(|| format!("{FULL}: it holds {} MiB, and its quota is {} MiB", largest / MIB, self.quota / MIB)))
    }
}

fn decide(seen: &Survey, quota: u64, squeezed: u64, is_rested: bool) -> Option<Chore> {
    let Survey { databases, all_answer, alarms } = seen;
    if !alarms.is_empty() {
        // With less room, the next few writes would raise the alarm again.
        if databases.iter().all(|database| database.size < quota / 10 * 9) {
            return Some(Chore::Disarm);
        }
        return databases.iter().map(|it| it.revision).min().filter(|now| *now != squeezed).map(Chore::Squeeze);
    }
    let is_bloated = |database: &Database| {
        let free = database.size.saturating_sub(database.in_use);
        (free > WORTH_FREEING && free > database.in_use) || (database.size > quota / 10 * 8 && free > quota / 10)
    };
    // A member pauses while it is defragmented, so the others must be there.
    let bloated = databases.iter().enumerate().filter(|(_, database)| *all_answer && is_rested && is_bloated(database));
    bloated.min_by_key(|(_, database)| database.is_leader).map(|(index, _)| Chore::Defragment(index))
}

/// With the members that answer, in the order of its databases.
async fn survey(members: &Members) -> Result<(Vec<&Address>, Survey)> {
    let asked = members.all.iter().map(|member| members.post(member, "maintenance/status", json!({}), PATIENCE));
    let (mut answering, mut databases, mut failure) = (Vec::new(), Vec::new(), None);
    for (member, answer) in members.all.iter().zip(join_all(asked).await) {
        match answer {
            Ok(status) => {
                // The gateway writes 64-bit numbers as text.
                let number = |path: &[&str]| status.str_at(path).parse().unwrap_or_default();
                answering.push(member);
                databases.push(Database {
                    size: number(&["dbSize"]),
                    in_use: number(&["dbSizeInUse"]),
                    revision: number(&["header", "revision"]),
                    is_leader: status["leader"] == status["header"]["member_id"],
                });
            }
            Err(error) => failure = Some(error),
        }
    }
    let all_answer = failure.is_none();
    let Some(first) = answering.first() else { return Err(failure.context("etcd has no member")?) };
    let raised = members.post(first, "maintenance/alarm", json!({"action": "GET"}), PATIENCE).await?;
    let alarms = raised.list_at(&["alarms"]).iter().filter(|alarm| alarm["alarm"] == "NOSPACE").cloned().collect();
    Ok((answering, Survey { databases, all_answer, alarms }))
}

/// `physical` waits for this member to finish, also when it is told of a compaction for the second time.
async fn compact(members: &Members, member: &Address, revision: u64) -> Result<()> {
    let body = json!({"revision": revision.to_string(), "physical": true});
    match members.post(member, "kv/compaction", body, COPY_PATIENCE).await {
        Err(error) if !error.to_string().contains("has been compacted") => Err(error),
        _ => Ok(()),
    }
}

async fn defragment(members: &Members, member: &Address, tell: &impl Fn(&str)) -> Result<()> {
    members.post(member, "maintenance/defragment", json!({}), COPY_PATIENCE).await?;
    tell(&format!("defragmented etcd at {}", member.host));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chore_is_done_only_when_it_is_safe_and_gains_something() {
        use Chore::{Defragment, Disarm, Squeeze};
        // Sizes and use in MiB, of 2048. The first member leads, and all are at revision 7.
        type Case = (&'static [(u64, u64)], &'static str, Option<Chore>);
        let cases: [Case; 12] = [
            (&[(90, 1)], "", None),
            (&[(500, 300)], "", None),
            (&[(500, 200)], "", Some(Defragment(0))),
            (&[(1900, 1600)], "", Some(Defragment(0))),
            (&[(1900, 1850)], "", None),
            (&[(500, 200), (200, 200), (500, 200)], "", Some(Defragment(2))),
            (&[(500, 200), (500, 200)], "one is silent", None),
            (&[(500, 200)], "just done", None),
            (&[(2048, 2048)], "alarm, just done", Some(Squeeze(7))),
            (&[(2000, 2000)], "alarm, squeezed", None),
            (&[(900, 900), (2048, 900)], "alarm", Some(Squeeze(7))),
            (&[(900, 900), (900, 900)], "alarm, squeezed", Some(Disarm)),
        ];
        for (sizes, state, expected) in cases {
            let database = |(index, (size, in_use)): (usize, &(u64, u64))| Database {
                size: size * MIB,
                in_use: in_use * MIB,
                revision: 7,
                is_leader: index == 0,
            };
            let seen = Survey {
                databases: sizes.iter().enumerate().map(database).collect(),
                all_answer: !state.contains("silent"),
                alarms: Vec::from_iter(state.contains("alarm").then(|| json!({}))),
            };
            let squeezed = if state.contains("squeezed") { 7 } else { 0 };
            assert_eq!(decide(&seen, DEFAULT_QUOTA, squeezed, !state.contains("done")), expected, "{sizes:?} {state}");
        }
    }
}
