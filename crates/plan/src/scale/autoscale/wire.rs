//! What to ask a member's resource, custom and external metrics APIs, and how to read their answers.

use std::collections::BTreeMap;

use flotilla_api::autoscaling::{MetricIdentifier, MetricSpec};
use flotilla_object::{ApiResource, ObjectExt, Quantity, Requirement, Time};
use jiff::SignedDuration;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

/// The versions of the custom metrics API, the preferred one first. They agree in all that is read here.
pub const CUSTOM_APIS: [&str; 2] = ["custom.metrics.k8s.io/v1beta2", "custom.metrics.k8s.io/v1beta1"];
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// Where a workload's pods are on one member, and what that member serves.
pub struct Scope<'a> {
    pub namespace: &'a str,
    pub pod_selector: &'a str,
    /// One of [`CUSTOM_APIS`].
    pub custom_api: &'a str,
    /// The resource of an `apiVersion` and a kind.
    pub resolve: &'a dyn Fn(&str, &str) -> Option<ApiResource>,
}

pub(super) struct Sample {
    pub value: Quantity,
    /// The start of the time that it covers.
    pub began: Option<Time>,
}

/// By the name of the pod.
pub(super) type Samples = BTreeMap<String, Sample>;

/// The path and query to GET.
pub fn path(metric: &MetricSpec, scope: &Scope) -> Result<String, String> {
    let (namespace, pods) = (segment(scope.namespace)?, escape(scope.pod_selector));
    let custom = format!("/apis/{}/namespaces/{namespace}", scope.custom_api);
    let named = |metric: &MetricIdentifier| Ok::<_, String>((segment(&metric.name)?, escape(&selector(metric))));
    if let Some(source) = &metric.pods {
        let (name, series) = named(&source.metric)?;
        Ok(format!("{custom}/pods/%2A/{name}?labelSelector={pods}&metricLabelSelector={series}"))
    } else if let Some(source) = &metric.object {
        let ((name, series), object) = (named(&source.metric)?, &source.described_object);
        let resource = (scope.resolve)(&object.api_version, &object.kind);
        let resource = resource.ok_or_else(|| format!("it serves no {} {}", object.api_version, object.kind))?;
        let subject = match (&*resource.group, &*resource.plural) {
            // Always the autoscaler's own, so that it cannot read another's.
            ("", "namespaces") => "metrics".into(),
            ("", plural) => format!("{}/{}", escape(plural), segment(&object.name)?),
            (group, plural) => format!("{}.{}/{}", escape(plural), escape(group), segment(&object.name)?),
        };
        Ok(format!("{custom}/{subject}/{name}?metricLabelSelector={series}"))
    } else if let Some(source) = &metric.external {
        let (name, series) = named(&source.metric)?;
        Ok(format!("/apis/external.metrics.k8s.io/v1beta1/namespaces/{namespace}/{name}?labelSelector={series}"))
    } else {
        Ok(format!("/apis/metrics.k8s.io/v1beta1/namespaces/{namespace}/pods?labelSelector={pods}"))
    }
}

/// Names a metric for people.
pub(super) fn describe(metric: &MetricSpec) -> String {
    let names = [
        metric.resource.as_ref().map(|it| format!("the pods' {}", it.name)),
        metric.container_resource.as_ref().map(|it| format!("the {} of the container {}", it.name, it.container)),
        metric.pods.as_ref().map(|it| format!("the pods' {}", it.metric.name)),
        metric.object.as_ref().map(|it| format!("the {} of {}", it.metric.name, it.described_object.name)),
        metric.external.as_ref().map(|it| format!("the external {}", it.metric.name)),
    ];
    names.into_iter().flatten().next().unwrap_or_default()
}

/// Reads a `PodMetricsList`. A pod has no sample unless every container that is asked for has one.
pub(super) fn pod_usage(list: &Value, resource: &str, container: Option<&str>) -> Samples {
    let sample = |item: &Value| {
        let asked = item.list_at(&["containers"]).iter().filter(|it| container.is_none_or(|name| it["name"] == name));
        let value = sum(asked.map(|it| it.at(&["usage", resource])))?;
        let window = item.str_at(&["window"]).parse::<SignedDuration>().unwrap_or_default().as_secs();
        let ended = item.str_at(&["timestamp"]).parse::<Time>().ok();
        Some((
            item.name().into(),
            Sample { value, began: ended.map(|time| time.plus_seconds(window.saturating_neg())) },
        ))
    };
    list.list_at(&["items"]).iter().filter_map(sample).collect()
}

/// Reads a `MetricValueList` of pods.
pub(super) fn pod_values(list: &Value) -> Samples {
    let sample = |item: &Value| {
        let value = Quantity::from_json(item.at(&["value"])?).ok()?;
        Some((item.str_at(&["describedObject", "name"]).into(), Sample { value, began: None }))
    };
    list.list_at(&["items"]).iter().filter_map(sample).collect()
}

/// Sums the series of a `MetricValueList` or an `ExternalMetricValueList`.
pub(super) fn total(list: &Value) -> Option<Quantity> {
    sum(list.list_at(&["items"]).iter().map(|item| item.at(&["value"])))
}

/// `None` if there is no amount, or one that cannot be read.
fn sum<'a>(amounts: impl Iterator<Item = Option<&'a Value>>) -> Option<Quantity> {
    amounts.map(|amount| Quantity::from_json(amount?).ok()).reduce(|a, b| Some(a? + b?))?
}

fn selector(metric: &MetricIdentifier) -> String {
    let Some(selector) = &metric.selector else { return String::new() };
    let term = |Requirement { key, operator, values }: &Requirement| match operator.as_str() {
        "Exists" => key.clone(),
        "DoesNotExist" => format!("!{key}"),
        _ => format!("{key} {} ({})", operator.to_lowercase(), values.join(",")),
    };
    let labels = selector.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
    Vec::from_iter(labels.chain(selector.match_expressions.iter().map(term))).join(",")
}

/// A user's name as one step of a path. A server decodes an escaped slash before it routes.
pub(crate) fn segment(name: &str) -> Result<String, String> {
    match name {
        "" | "." | ".." => Err(format!("{name:?} is not a name")),
        _ if name.contains(['/', '%']) => Err(format!("{name:?} must hold neither / nor %")),
        _ => Ok(escape(name)),
    }
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}
