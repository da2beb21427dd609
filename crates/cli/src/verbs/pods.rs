//! Finding the pods and containers that `logs`, `exec` and `attach` are about.

use std::cmp::Reverse;
use std::time::Duration;

use anyhow::{Context, Error, Result, bail, ensure};
use flotilla_object::{LabelSelector, ObjectExt, Time};
use flotilla_runtime::{Selection, builtin::POD, wait};
use futures::future::join_all;
use serde_json::Value;

use super::scope::{Site, object_path};
use super::search::{Query, search};
use super::wanted::{self, Wanted};
use crate::terminal::aside;

const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

pub struct Pod {
    pub site: Site,
    pub object: Value,
}

pub struct Hunt<'a> {
    /// A pod's name, or TYPE/NAME; with none, the selector chooses.
    pub target: Option<&'a str>,
    pub selector: &'a str,
    pub namespace: String,
    /// Every pod of a workload, and not the best on each cluster.
    pub all_pods: bool,
    /// How long a workload may be without a pod.
    pub patience: Duration,
}

impl Hunt<'_> {
    /// The pods, and the faults of clusters that could not tell.
    pub async fn find(&self, sites: &[Site]) -> Result<(Vec<Pod>, Vec<Error>)> {
        let wanted = match self.target {
            Some(target) if target.contains('/') => wanted::parse(&[target.into()])?,
            Some(name) => wanted::parse(&["pods".into(), name.into()])?,
            None => vec![Wanted { kind: "pods".into(), name: None, namespace: None }],
        };
        let selection = Selection::labels(self.selector);
        let query = Query { namespace: self.namespace.clone(), selection, chunk_size: 500, ..Query::default() };
        let found = search(sites, &wanted, &query).await;
        let owners: Vec<_> = found.rows().map(|(batch, row)| (&batch.site, &row.object)).collect();
        // Only a lone workload is waited for. Among several, one may have no replicas, and rightly no pod.
        let patience = if owners.len() == 1 { self.patience } else { Duration::ZERO };
        let lists = join_all(owners.iter().map(|(site, owner)| self.pods_of(site, owner, patience))).await;
        let (mut pods, mut faults) = (Vec::new(), Vec::new());
        for ((site, _), list) in owners.iter().zip(lists) {
            match list {
                Ok(list) => pods.extend(list.into_iter().map(|object| Pod { site: (*site).clone(), object })),
                Err(error) => faults.push(site.blame(error)),
            }
        }
        faults.extend(found.all_faults());
        Ok((pods, faults))
    }

    async fn pods_of(&self, site: &Site, owner: &Value, patience: Duration) -> Result<Vec<Value>> {
        if (owner.api_version(), owner.kind()) == ("v1", "Pod") {
            return Ok(vec![owner.clone()]);
        }
        let (api, own) = (site.client.api(&POD, owner.namespace()), Selection::labels(selector_of(owner)?));
        let mut pods: Vec<Value> = api.list(&own).await?;
        if pods.is_empty() && !patience.is_zero() {
            let some = async || Some(api.list(&own).await?).filter(|pods| !pods.is_empty()).context("it has none");
            pods = wait::until(&format!("a pod of {} {}", owner.kind(), owner.name()), patience, some).await?;
        }
        if !self.all_pods {
            pods.sort_by_cached_key(|pod| Reverse(fitness(pod)));
            pods.truncate(1);
        }
        Ok(pods)
    }
}

/// For a pod or a node.
pub fn is_ready(object: &Value) -> bool {
    object.list_at(&["status", "conditions"]).iter().any(|it| it["type"] == "Ready" && it["status"] == "True")
}

/// A pod that runs, is ready and has been there longest has most to tell.
fn fitness(pod: &Value) -> impl Ord + use<> {
    let made = pod.str_at(&["metadata", "creationTimestamp"]).parse::<Time>().ok();
    let phase = pod.str_at(&["status", "phase"]);
    (phase == "Running", !pod.is_terminating(), is_ready(pod), phase != "Pending", Reverse(made))
}

/// A Service has a plain map where a workload has a label selector.
pub fn selector_of(owner: &Value) -> Result<String> {
    let given = owner.at(&["spec", "selector"]).cloned().unwrap_or_default();
    let selector: LabelSelector = match serde_json::from_value(given.clone()) {
        Ok(match_labels) => LabelSelector { match_labels, ..LabelSelector::default() },
        Err(_) => serde_json::from_value(given).unwrap_or_default(),
    };
    let equalities = selector.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
    let others = selector.match_expressions.iter().map(|it| match it.operator.as_str() {
        "Exists" => it.key.clone(),
        "DoesNotExist" => format!("!{}", it.key),
        operator => format!("{} {} ({})", it.key, operator.to_lowercase(), it.values.join(",")),
    });
    let text = equalities.chain(others).collect::<Vec<_>>().join(",");
    ensure!(!text.is_empty(), "{} {} selects no pods; name a pod, a workload or a Service", owner.kind(), owner.name());
    Ok(text)
}

impl Pod {
    pub fn path(&self, subresource: &str) -> Result<String> {
        Ok(format!("{}/{subresource}", object_path(&POD, self.object.namespace(), self.object.name())?))
    }

    /// The ordinary ones first.
    pub fn containers(&self) -> impl Iterator<Item = &Value> {
        ["containers", "initContainers", "ephemeralContainers"]
            .into_iter()
            .flat_map(|it| self.object.list_at(&["spec", it]))
    }

    /// The one that is named, or else the pod's default, or else the first.
    pub fn container(&self, named: Option<&str>, quiet: bool) -> Result<&Value> {
        let find = |name: &str| self.containers().find(|it| it["name"] == name);
        let names = self.containers().map(|it| it.str_at(&["name"])).collect::<Vec<_>>().join(", ");
        match (named, self.object.annotation(DEFAULT_CONTAINER).and_then(find), self.containers().next()) {
            (Some(name), ..) => find(name)
                .with_context(|| format!("pod {} has no container {name:?}; it has {names}", self.object.name())),
            (None, Some(default), _) => Ok(default),
            (None, None, Some(first)) => {
                if !quiet && self.containers().count() > 1 {
                    aside(format!("Using the container {}; -c chooses among {names}", first.str_at(&["name"])));
                }
                Ok(first)
            }
            (None, None, None) => bail!("pod {} has no containers", self.object.name()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_selector_of_either_shape_becomes_a_query_and_an_empty_one_does_not() {
        let of = |selector: Value| selector_of(&json!({"spec": {"selector": selector}})).ok();
        assert_eq!(of(json!({"a": "1", "b": "2"})).unwrap(), "a=1,b=2");
        let rules =
            json!([{"key": "b", "operator": "NotIn", "values": ["x", "y"]}, {"key": "c", "operator": "DoesNotExist"}]);
        assert_eq!(of(json!({"matchLabels": {"a": "1"}, "matchExpressions": rules})).unwrap(), "a=1,b notin (x,y),!c");
        assert_eq!([of(json!({})), of(Value::Null)], [None, None]);
    }
}
