//! Whether a workload is ready, and what holds it up if it is not.

use flotilla_object::ObjectExt;
use flotilla_runtime::builtin::{DEPLOYMENT, EVENT, POD};
use flotilla_runtime::{Selection, clock};
use serde_json::{Value, json};

use super::objects::{Objects, is_denial};
use super::pod::TEMPLATE;
use super::rights::CLAIM;
use super::stall::{self, Log, Verdict};
use super::{Stall, State};

const LOG_LINES: usize = 8;
const LONGEST_LINE: usize = 400;

impl Objects<'_> {
    /// Whether every replica runs the present template, and answers.
    pub fn is_rolled_out(&self, workload: &Value) -> bool {
        let count = |field| workload.int_at(&["status", field]).unwrap_or_default();
        let replicas = workload.int_at(&["spec", "replicas"]).unwrap_or_default();
        let counts_agree = match workload.kind() == DEPLOYMENT.kind {
            true => ["replicas", "updatedReplicas", "availableReplicas"].map(count) == [replicas; 3],
            false => replicas == 1,
        };
        let ready = self.pods_of(workload).into_iter().filter(|pod| is_ready(pod)).count();
        count("observedGeneration") >= workload.generation() && counts_agree && i64::try_from(ready) == Ok(replicas)
    }

    /// `None` if nothing does.
    pub async fn obstacle(&self, workload: &Value) -> Option<State> {
        if self.is_rolled_out(workload) {
            return None;
        }
        let pods = self.pods_of(workload);
        let mut states = Vec::new();
        for pod in pods.iter().filter(|pod| !is_ready(pod)) {
            states.push(self.state_of(pod).await);
        }
        let has_failed = workload.list_at(&["status", "conditions"]).iter().any(|it| it["type"] == "ReplicaFailure");
        let is_barren = workload.kind() != DEPLOYMENT.kind
            && self.get(&POD, &format!("{}-0", workload.name())).is_none()
            && stall::age(workload, clock::now()) > stall::SCHEDULING;
        if states.is_empty() && (has_failed || is_barren) {
            states.extend(self.refusal(workload).await);
        }
        Some(worst(states).unwrap_or_else(|| State::Waiting(format!("the pods of {}", workload.name()))))
    }

    /// Of a pod that is not ready, or has not finished.
    pub async fn state_of(&self, pod: &Value) -> State {
        let now = clock::now();
        let is_slow = pod["status"]["phase"] == "Pending" && stall::age(pod, now) > stall::SCHEDULING;
        let events = if is_slow { self.events(pod).await } else { Vec::new() };
        match stall::diagnose(pod, &events, now) {
            Verdict::Waiting(what) => State::Waiting(what),
            Verdict::Stalled { reason, cause, log } => {
                let log = match log {
                    Some(log) => self.last_lines(pod, &log).await,
                    None => Vec::new(),
                };
                State::Stalled(Stall { pod: Some(pod.name().into()), reason, cause, log })
            }
        }
    }

    /// Those of its pods that are meant to stay.
    pub fn pods_of(&self, workload: &Value) -> Vec<&Value> {
        let spec = &workload["spec"];
        let is_kept = spec["updateStrategy"]["type"] == "OnDelete";
        let stays = |pod: &&Value| {
            spec.strings_at(&["selector", "matchLabels"]).all(|(key, value)| pod.label(key) == Some(value))
                && (is_kept || pod.annotation(TEMPLATE) == spec["template"].annotation(TEMPLATE))
                && !pod.is_terminating()
                && !matches!(pod.str_at(&["status", "phase"]), "Failed" | "Succeeded")
        };
        self.of(&POD).filter(stays).collect()
    }

    /// Asks by a dry run, because what a controller once reported stays long after its cause is gone.
    async fn refusal(&self, workload: &Value) -> Option<State> {
        let mut pod = workload["spec"]["template"].clone();
        pod.set_at(&["metadata", "name"], json!(format!("{}-trial", workload.name())));
        let error = self.api(&POD).dry_run().create::<Value>(&pod).await.err().filter(is_denial)?;
        let text = error.to_string();
        let why = text.split_once("is forbidden: ").map_or(text.as_str(), |(_, why)| why);
        Some(refused(format!("the host refuses the pods of {}: {why}", workload.name())))
    }

    /// A diagnosis does without them if they cannot be read.
    async fn events(&self, pod: &Value) -> Vec<Value> {
        let volumes = pod.list_at(&["spec", "volumes"]).iter();
        let claims = volumes.filter_map(|it| self.get(&CLAIM, it.str_at(&["persistentVolumeClaim", "claimName"])));
        let uids: Vec<_> = claims.chain([pod]).map(|object| object.uid().to_owned()).collect();
        let mut events = Vec::new();
        for uid in uids {
            let about = Selection::fields(format!("involvedObject.uid={uid}"));
            events.extend(self.api(&EVENT).list::<Value>(&about).await.unwrap_or_default());
        }
        events
    }

    pub async fn last_lines(&self, pod: &Value, Log { container, previous }: &Log) -> Vec<String> {
        let path = format!("/api/v1/namespaces/{}/pods/{}/log", pod.namespace(), pod.name());
        let query = format!("container={container}&previous={previous}&tailLines={LOG_LINES}&limitBytes=65536");
        let text = match self.client.get(&format!("{path}?{query}"), "*/*").await {
            Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            Err(error) => format!("(its log cannot be read: {error})"),
        };
        let printable = |line: &str| line.chars().filter(|c| !c.is_control()).take(LONGEST_LINE).collect::<String>();
        text.lines().map(printable).filter(|line| !line.trim().is_empty()).collect()
    }
}

/// The first stall, or else the first state.
pub(super) fn worst(states: Vec<State>) -> Option<State> {
    states.into_iter().min_by_key(|state| !matches!(state, State::Stalled(_)))
}

pub(super) fn refused(cause: String) -> State {
    State::Stalled(Stall { pod: None, reason: "Refused", cause, log: Vec::new() })
}

/// Of a pod or a node.
pub(super) fn is_ready(object: &Value) -> bool {
    object.list_at(&["status", "conditions"]).iter().any(|it| it["type"] == "Ready" && it["status"] == "True")
}
