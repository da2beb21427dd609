//! What a member itself says about a copy that is not healthy.

use flotilla_object::ObjectExt;
use serde_json::Value;

/// A container waits for these as a matter of course.
const ROUTINE: [&str; 3] = ["", "ContainerCreating", "PodInitializing"];
/// Events that are no warnings, and still say what a claim or a balancer waits for.
const WAITS: [&str; 4] = ["EnsuringLoadBalancer", "ExternalProvisioning", "FailedBinding", "WaitForFirstConsumer"];

#[derive(Clone, Debug, PartialEq)]
pub struct Symptom {
    pub text: String,
    pub advice: String,
}

impl Symptom {
    /// From the copy's pods on `cluster`, or else from its events there.
    pub fn of(cluster: &str, pods: &[Value], events: &[Value]) -> Option<Self> {
        let mut pods = pods.iter().filter(|pod| !pod.is_terminating());
        pods.find_map(|pod| Self::of_pod(cluster, pod)).or_else(|| {
            let telling = events.iter().filter(|it| it["type"] == "Warning" || WAITS.contains(&it.str_at(&["reason"])));
            let latest = telling.max_by_key(|it| it.str_at(&["lastTimestamp"]).max(it.str_at(&["eventTime"])))?;
            let advice = match latest.str_at(&["reason"]) {
                "WaitForFirstConsumer" => format!("nothing; it binds when a pod on {cluster} uses it."),
                _ => format!("remove that cause on {cluster}."),
            };
            Some(Self { text: said(latest), advice })
        })
    }

    fn of_pod(cluster: &str, pod: &Value) -> Option<Self> {
        let (name, namespace) = (pod.name(), pod.namespace());
        let is_unplaced = |it: &&Value| it["type"] == "PodScheduled" && it["status"] == "False";
        if let Some(unplaced) = pod.list_at(&["status", "conditions"]).iter().find(is_unplaced) {
            let advice = format!("give {cluster} a node or a volume that suits it, or ask for less.");
            return Some(Self { text: format!("pod {name}: {}", said(unplaced)), advice });
        }
        let lists = ["initContainerStatuses", "containerStatuses"].map(|list| pod.list_at(&["status", list]));
        let mut waits = lists.into_iter().flatten().filter_map(|it| Some((it, it.at(&["state", "waiting"])?)));
        let (container, wait) = waits.find(|(_, wait)| !ROUTINE.contains(&wait.str_at(&["reason"])))?;
        let container = container.str_at(&["name"]);
        let advice = match wait.str_at(&["reason"]) {
            "CrashLoopBackOff" => {
                format!("read `flotilla logs {name} -n {namespace} -C {cluster} -c {container} --previous`.")
            }
            reason if reason.contains("Image") => format!("correct the image, or give {cluster} access to it."),
            _ => format!("correct the container, or send what it names to {cluster} too."),
        };
        Some(Self { text: format!("pod {name}, container {container}: {}", said(wait)), advice })
    }
}

fn said(by: &Value) -> String {
    let parts = ["reason", "message"].map(|field| by.str_at(&[field]));
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(": ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample::parse;

    #[test]
    fn the_first_pod_with_a_cause_speaks_or_else_the_latest_event_that_tells_of_one() {
        let waiting =
            |reason: &str| format!("{{containerStatuses: [{{name: app, state: {{waiting: {{reason: {reason}}}}}}}]}}");
        let unplaced = "{conditions: [{type: PodScheduled, status: 'False', message: full}]}";
        let events = "[{type: Warning, reason: Old, lastTimestamp: '1'}, {reason: FailedBinding, lastTimestamp: '2'},
            {type: Normal, reason: Scaled, lastTimestamp: '3'}]";
        for (status, events, expected) in [
            (&*waiting("ErrImagePull"), events, Some(("pod p, container app: ErrImagePull", "correct the image"))),
            (
                &waiting("CrashLoopBackOff"),
                "[]",
                Some(("pod p, container app: CrashLoopBackOff", "read `flotilla logs p")),
            ),
            (unplaced, "[]", Some(("pod p: full", "give east a node"))),
            (&waiting("ContainerCreating"), events, Some(("FailedBinding", "remove that cause"))),
            ("{}", "[{type: Normal, reason: Scaled}]", None),
        ] {
            let pod = parse(&format!("{{metadata: {{name: p}}, status: {status}}}"));
            let found = Symptom::of("east", &[pod], parse(events).list_at(&[]));
            assert_eq!(found.as_ref().map(|it| &*it.text), expected.map(|it| it.0));
            assert!(
                found.zip(expected).is_none_or(|(found, (_, advice))| found.advice.starts_with(advice)),
                "{status}"
            );
        }
    }
}
