//! The metrics APIs of all members as one, read with the controllers' credentials when they are asked for.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use flotilla_api::keys::annotation::QUERIED_FROM;
use flotilla_object::{ObjectExt, Quantity};
use flotilla_plan::cluster::search::ResourcePath;
use flotilla_runtime::Task;
use http::{HeaderValue, Method};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::answer::{self, Answer, JSON, Refusal};
use super::call::Call;
use super::members::{Authority, Members};
use super::union::Gathered;

const RESOURCE_METRICS: &str = "metrics.k8s.io/v1beta1";
pub(super) const APIS: [&str; 4] = [
    RESOURCE_METRICS,
    "custom.metrics.k8s.io/v1beta1",
    "custom.metrics.k8s.io/v1beta2",
    "external.metrics.k8s.io/v1beta1",
];
const SURVEY_PERIOD: Duration = Duration::from_secs(20);

/// The custom and external metrics that one member lists, by API.
type Offer = BTreeMap<&'static str, Vec<Value>>;

pub(super) struct MemberMetrics {
    members: Arc<Members>,
    /// By cluster; `None` before the first survey.
    offers: Mutex<Option<BTreeMap<String, Offer>>>,
}

impl MemberMetrics {
    pub fn new(members: Arc<Members>) -> Arc<Self> {
        Arc::new(Self { members, offers: Mutex::default() })
    }

    /// Learns which members have custom or external metrics. One that does not answer keeps what it had.
    pub fn start(self: &Arc<Self>) -> Task {
        let this = self.clone();
        Task::spawn(async move {
            this.members.clusters.synced().await;
            loop {
                let names = this.members.names();
                let found = Gathered::from(names.clone(), |cluster| this.survey(cluster)).await.found;
                {
                    let mut offers = this.offers.lock();
                    let offers = offers.get_or_insert_default();
                    offers.retain(|cluster, _| names.contains(cluster));
                    offers.extend(found);
                }
                tokio::time::sleep(SURVEY_PERIOD).await;
            }
        })
    }

    /// kubectl complains at every command of an API that lists nothing, so such a one is not registered.
    pub fn is_offered(&self, api: &str) -> Option<bool> {
        let is_known = api == RESOURCE_METRICS || self.offers.lock().is_some();
        is_known.then(|| !self.resources(api).is_empty())
    }

    pub fn resources(&self, api: &str) -> Vec<Value> {
        if api == RESOURCE_METRICS {
            let entry = |(name, kind, namespaced)| json!({"name": name, "singularName": "", "namespaced": namespaced, "kind": kind, "verbs": ["get", "list"]});
            return [("nodes", "NodeMetrics", false), ("pods", "PodMetrics", true)].map(entry).into();
        }
        let offers = self.offers.lock();
        let listed = offers.iter().flat_map(BTreeMap::values).filter_map(|offer| offer.get(api)).flatten();
        BTreeMap::from_iter(listed.map(|entry| (entry.str_at(&["name"]), entry))).into_values().cloned().collect()
    }

    pub async fn serve(&self, api: &str, call: Call) -> Answer {
        if call.method != Method::GET || call.is_set("watch") || call.upgrade.is_some() {
            return Err(Refusal::new(405, "metrics can only be got and listed"));
        }
        self.members.loaded().await?;
        let target =
            format!("{}?{}", call.path(), call.parameters(&["labelSelector", "fieldSelector", "metricLabelSelector"]));
        let path = ResourcePath::parse(&call.steps()).filter(|path| !path.old_watch);
        let kind = path.as_ref().and_then(|path| match (api, path.plural.as_str()) {
            (RESOURCE_METRICS, "nodes") => Some("NodeMetricsList"),
            (RESOURCE_METRICS, "pods") => Some("PodMetricsList"),
            (RESOURCE_METRICS, _) => None,
            _ if api.starts_with("external.") => Some("ExternalMetricValueList"),
            _ => Some("MetricValueList"),
        });
        let (path, kind) =
            path.zip(kind).ok_or_else(|| Refusal::new(404, format!("there are no metrics at {}", call.path())))?;
        let mut gathered = Gathered::from(self.members.names(), |cluster| self.read(cluster, &target)).await;

        if api == RESOURCE_METRICS && !path.name.is_empty() {
            let (cluster, mut object, warnings) = gathered.only(&path.plural, &path.name)?;
            object.set_annotation(QUERIED_FROM, &cluster);
            return Ok(answer::json(&object, &warnings));
        }
        gathered = gathered.any()?;
        // A custom metric is on the members that run its subject, and the others are not missing for that.
        gathered.failed.retain(|(_, refusal)| api == RESOURCE_METRICS || refusal.code != 404);
        let mut items = Vec::new();
        for (cluster, list) in &gathered.found {
            for mut item in list.list_at(&["items"]).iter().cloned() {
                if api == RESOURCE_METRICS {
                    item.set_annotation(QUERIED_FROM, cluster);
                }
                items.push(item);
            }
        }
        let items = if kind == "MetricValueList" { summed(items) } else { items };
        Ok(answer::json(
            &json!({"apiVersion": api, "kind": kind, "metadata": {}, "items": items}),
            &gathered.warnings(),
        ))
    }

    async fn survey(&self, cluster: String) -> Result<Offer, Refusal> {
        let groups = self.read(cluster.clone(), "/apis").await?;
        let versions =
            Vec::from_iter(groups.list_at(&["groups"]).iter().flat_map(|group| group.list_at(&["versions"])));
        let mut offer = Offer::new();
        for api in APIS {
            if api != RESOURCE_METRICS && versions.iter().any(|version| version["groupVersion"] == api) {
                offer.insert(
                    api,
                    self.read(cluster.clone(), &format!("/apis/{api}")).await?.list_at(&["resources"]).to_vec(),
                );
            }
        }
        Ok(offer)
    }

    async fn read(&self, cluster: String, target: &str) -> Result<Value, Refusal> {
        self.members.read(&cluster, &Authority::Own, target, HeaderValue::from_static(JSON)).await
    }
}

/// An object that several members have a copy of gets the sum of their values.
fn summed(values: Vec<Value>) -> Vec<Value> {
    let mut sums = BTreeMap::<[String; 2], Value>::new();
    for value in values {
        let subject = ["namespace", "name"].map(|part| value.str_at(&["describedObject", part]).to_owned());
        let amount = |value: &Value| Quantity::from_json(&value["value"]).unwrap_or_default();
        sums.entry(subject)
            .and_modify(|sum| sum.set_at(&["value"], (amount(sum) + amount(&value)).to_string()))
            .or_insert(value);
    }
    sums.into_values().collect()
}
