//! Rollout policies, and the actions on them.

use flotilla_api::{
    keys::annotation::REQUESTED_BY,
    policy::ClusterAffinity,
    rollout::{
        Action, DEFAULT_DEADLINE_SECONDS, DEFAULT_HISTORY_LIMIT, DEFAULT_SETTLE_SECONDS, LONGEST_SETTLE_SECONDS, REST,
        RolloutAction, RolloutPolicy, Stage,
    },
};
use flotilla_object::{ObjectExt, syntax};
use serde_json::{Value, json};

use super::{Findings, Write, fill, findings::each, placement, policy};
use crate::scale::cron::{Expression, time_zone};
use crate::typed;

const LONGEST_HISTORY: i32 = 50;

pub(super) fn defaults(object: &mut Value, write: &Write) {
    policy::default_selector_namespaces(object, write);
    fill(object, "spec", json!({}));
    let Some(spec) = object.at_mut(&["spec"]) else { return };
    fill(spec, "progressDeadlineSeconds", DEFAULT_DEADLINE_SECONDS);
    fill(spec, "onFailure", "Halt");
    fill(spec, "settleSeconds", DEFAULT_SETTLE_SECONDS);
    fill(spec, "historyLimit", DEFAULT_HISTORY_LIMIT);
}

pub(super) fn rules(object: &Value, _: Option<&Value>, findings: &mut Findings) {
    let Some(RolloutPolicy { metadata, spec, .. }) = findings.read(object) else { return };
    policy::selectors(&spec.resource_selectors, &metadata.namespace, findings);
    findings.unique("spec.stages", spec.stages.iter().map(|stage| &stage.name));
    let takes_all = spec.stages.iter().position(|stage| stage.clusters == ClusterAffinity::default());
    for (index, (at, stage)) in each("spec.stages", &spec.stages).enumerate() {
        stage_rules(&at, stage, findings);
        if let Some(earlier) = takes_all.filter(|earlier| *earlier < index) {
            let why = format!("can have no cluster, since spec.stages[{earlier}] takes all; give that one `clusters`");
            findings.warn(&at, why);
        }
        if stage.name == REST && takes_all.is_none_or(|first| first > index) {
            findings.refuse(format!("{at}.name"), "is that of the clusters in no stage; choose another name");
        }
    }
    findings.at_least("spec.progressDeadlineSeconds", spec.progress_deadline_seconds.unwrap_or(1), 1);
    findings.within("spec.settleSeconds", spec.settle_seconds.unwrap_or(0), 0..=LONGEST_SETTLE_SECONDS);
    findings.within("spec.historyLimit", spec.history_limit.unwrap_or(1), 1..=LONGEST_HISTORY);
}

fn stage_rules(at: &str, stage: &Stage, findings: &mut Findings) {
    findings.check(format!("{at}.name"), syntax::dns_label(&stage.name));
    placement::affinity(&format!("{at}.clusters"), &stage.clusters, findings);
    findings.at_least(format!("{at}.soakSeconds"), stage.soak_seconds, 0);
    findings.at_least(format!("{at}.maxSkipped"), stage.max_skipped, 0);
    if stage.concurrency(1).is_none() {
        findings.refuse(format!("{at}.maxConcurrent"), "must be a number from 1, or a percentage from 1% to 100%");
    }
    for (at, window) in each(format!("{at}.windows"), &stage.windows) {
        findings.check(format!("{at}.schedule"), window.schedule.parse::<Expression>().map(drop));
        findings.check(format!("{at}.timeZone"), time_zone(&window.time_zone).map(drop));
        findings.at_least(format!("{at}.durationSeconds"), window.duration_seconds, 1);
    }
}

/// Why a policy must not be deleted, unless its namespace is.
pub fn deletion_refusal(object: &Value) -> Option<String> {
    let policy = typed::<RolloutPolicy>(object).ok().filter(|it| it.status.is_stopped())?;
    let (title, release) = (policy.title(), policy.status.release);
    let state = if policy.status.is_rolled_back() { "was rolled back" } else { "has halted" };
    Some(format!(
        "release {release} of {title} {state}, and deleting the policy would send it to every cluster; first correct \
         the objects, or run `flotilla rollout promote` if that is what you want"
    ))
}

/// Whatever the request says, the action bears the name of the user who created it.
pub(super) fn action_defaults(action: &mut Value, write: &Write) {
    let creator = write.old.map_or(Some(write.user), |old| old.annotation(REQUESTED_BY));
    creator.into_iter().for_each(|user| action.set_annotation(REQUESTED_BY, user));
}

pub(super) fn action_rules(object: &Value, old: Option<&Value>, findings: &mut Findings) {
    let Some(RolloutAction { spec, .. }) = findings.read(object) else { return };
    findings.check("spec.policy", syntax::dns_subdomain(&spec.policy));
    findings.at_least("spec.release", spec.release.unwrap_or(1), 1);
    if spec.action == Action::Approve {
        findings.require("spec.stage", &spec.stage);
        if spec.release.is_none() {
            findings
                .refuse("spec.release", "is required, since an approval is of one release; see the policy's status");
        }
    } else if !spec.stage.is_empty() {
        findings.refuse("spec.stage", "goes only with action: Approve");
    }
    if old.is_some_and(|old| old["spec"] != object["spec"]) {
        findings.refuse("spec", "cannot be changed; create another action");
    }
}

/// Why `user` must not write this action. Another webhook may have edited it after ours, and a write to its status
/// passes no defaults.
pub fn forgery(user: &str, action: &Value, old: Option<&Value>) -> Option<String> {
    let creator = old.map_or(Some(user), |old| old.annotation(REQUESTED_BY));
    let reported = action.at(&["status", "by"]).and_then(Value::as_str).filter(|_| old.is_some());
    (action.annotation(REQUESTED_BY) != creator || reported.is_some_and(|by| Some(by) != creator))
        .then(|| format!("{REQUESTED_BY} and status.by name the user who created the action, and cannot be set"))
}
