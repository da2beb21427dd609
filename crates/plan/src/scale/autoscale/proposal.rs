//! The replicas that one metric asks for, from the members that answered for it.

use flotilla_api::autoscaling::{
    ContainerResourceMetricStatus, FederatedHpaSpec, MetricSpec, MetricStatus, MetricTarget, MetricValueStatus,
    NamedMetricStatus, ObjectMetricStatus, ResourceMetricStatus,
};
use flotilla_object::{ObjectExt, Quantity, Time};
use serde_json::Value;

use super::{
    Report, Survey, pace,
    pods::{self, Usage},
    wire::{self, Samples},
};

const TOLERANCE: f64 = 0.1;
/// Keeps a rounding error from costing a replica.
const EPSILON: f64 = 1e-9;

pub struct Question<'a> {
    pub spec: &'a FederatedHpaSpec,
    pub survey: &'a Survey,
    /// Of the metric, in the spec and in each report's answers.
    pub index: usize,
    pub current: i32,
    pub now: Time,
}

type Proposal = Result<(i32, MetricValueStatus), String>;

/// One pod's part in a metric.
struct Load {
    usage: Usage,
    /// What it would use if it were on target.
    allowance: f64,
    request: f64,
}

impl<'a> Question<'a> {
    /// The clusters that did not answer, and why.
    pub fn silent(&self) -> Vec<(&'a str, &'a str)> {
        let why = |report: &'a Report| Some(report.answers.get(self.index)?.as_ref().err()?.as_str());
        self.survey.reports.iter().filter_map(|report| Some((report.cluster.as_str(), why(report)?))).collect()
    }

    pub fn propose(&self, metric: &MetricSpec) -> Result<(i32, MetricStatus), String> {
        if self.answers().next().is_none() {
            return Err("no cluster answers for it".into());
        }
        let mut status = MetricStatus { type_: metric.type_.clone(), ..MetricStatus::default() };
        let (replicas, current);
        if let Some(source) = &metric.resource {
            (replicas, current) = self.by_resource(&source.name, None, &source.target)?;
            status.resource = Some(ResourceMetricStatus { name: source.name.clone(), current });
        } else if let Some(source) = &metric.container_resource {
            (replicas, current) = self.by_resource(&source.name, Some(&source.container), &source.target)?;
            let (name, container) = (source.name.clone(), source.container.clone());
            status.container_resource = Some(ContainerResourceMetricStatus { name, container, current });
        } else if let Some(source) = &metric.pods {
            let target = source.target.average_value.ok_or("its target needs an averageValue")?;
            (replicas, current) = self.by_pods(wire::pod_values, false, |_| Ok((target.as_f64(), 0.0)))?;
            status.pods = Some(NamedMetricStatus { metric: source.metric.clone(), current });
        } else if let Some(source) = &metric.object {
            (replicas, current) = self.by_total(&source.target, false)?;
            let (described_object, metric) = (source.described_object.clone(), source.metric.clone());
            status.object = Some(ObjectMetricStatus { described_object, metric, current });
        } else {
            let source = metric.external.as_ref().ok_or("it names no source")?;
            (replicas, current) = self.by_total(&source.target, true)?;
            status.external = Some(NamedMetricStatus { metric: source.metric.clone(), current });
        }
        Ok((replicas, status))
    }

    fn answers(&self) -> impl Iterator<Item = (&'a Report, &'a Value)> {
        self.survey.reports.iter().filter_map(|report| Some((report, report.answers.get(self.index)?.as_ref().ok()?)))
    }

    fn by_resource(&self, resource: &str, container: Option<&str>, target: &MetricTarget) -> Proposal {
        let percent =
            target.average_utilization.filter(|_| target.type_ == "Utilization" || target.average_value.is_none());
        let allowance = |pod: &Value| match (percent, target.average_value) {
            (Some(percent), _) => {
                let request = pods::request(pod, resource, container)?.as_f64();
                Ok((request * f64::from(percent) / 100.0, request))
            }
            (None, Some(average)) => Ok((average.as_f64(), 0.0)),
            (None, None) => Err("its target needs an averageUtilization or an averageValue".into()),
        };
        self.by_pods(|answer| wire::pod_usage(answer, resource, container), resource == "cpu", allowance)
    }

    /// `allowance` gives a pod's [`Load::allowance`] and [`Load::request`].
    fn by_pods(
        &self,
        samples: impl Fn(&Value) -> Samples,
        is_cpu: bool,
        allowance: impl Fn(&Value) -> Result<(f64, f64), String>,
    ) -> Proposal {
        let mut loads = Vec::new();
        for (report, answer) in self.answers() {
            let samples = samples(answer);
            for pod in &report.pods {
                let Some(usage) = pods::usage(pod, samples.get(pod.name()), is_cpu, self.now) else { continue };
                let (allowance, request) = allowance(pod)?;
                loads.push(Load { usage, allowance, request });
            }
        }
        let measured = loads.iter().filter_map(|load| match load.usage {
            Usage::Measured(amount) => Some((amount, load)),
            Usage::Unready | Usage::Missing => None,
        });
        let (count, used) = measured.clone().fold((0, Quantity::default()), |(n, sum), (it, _)| (n + 1, sum + it));
        let (allowed, requested) = measured.fold((0.0, 0.0), |(a, r), (_, it)| (a + it.allowance, r + it.request));
        if allowed <= 0.0 {
            return Err(if count == 0 { "no ready pod reports it" } else { "the pods request none of it" }.into());
        }
        let reading = MetricValueStatus {
            average_value: Some(Quantity::from_millis(used.millis() / count)),
            average_utilization: (requested > 0.0).then(|| (used.as_f64() * 100.0 / requested + EPSILON) as i32),
            value: None,
        };

        // Pods without a usable reading are assumed to speak against the change.
        let up = used.as_f64() > allowed;
        let assumed = loads.iter().filter_map(|load| match load.usage {
            Usage::Measured(amount) => Some((amount.as_f64(), load.allowance)),
            Usage::Unready | Usage::Missing if up => Some((0.0, load.allowance)),
            Usage::Missing => Some((load.allowance.max(load.request), load.allowance)),
            Usage::Unready => None,
        });
        let (pods, used, allowed) = assumed.fold((0.0, 0.0, 0.0), |(n, u, a), it| (n + 1.0, u + it.0, a + it.1));
        let ratio = used / allowed;
        Ok((if (ratio > 1.0) == up { self.replicas(ratio, pods, self.coverage()) } else { self.current }, reading))
    }

    /// An object's metric is summed over the members. One from `outside` is the same thing seen from each of them.
    fn by_total(&self, target: &MetricTarget, outside: bool) -> Proposal {
        let totals = self.answers().map(|(_, answer)| wire::total(answer).ok_or("a cluster has no value for it"));
        let totals = totals.collect::<Result<Vec<_>, _>>()?.into_iter();
        let total = totals.reduce(|a, b| if outside { a.max(b) } else { a + b }).unwrap_or_default();
        if let Some(value) = target.value.filter(|_| target.type_ == "Value" || target.average_value.is_none()) {
            let ready = self.answers().flat_map(|(report, _)| &report.pods).filter(|pod| pods::is_ready(pod)).count();
            if ready == 0 {
                return Err("no pod is ready".into());
            }
            let replicas = self.replicas(total.as_f64() / value.as_f64(), ready as f64, self.coverage());
            return Ok((replicas, MetricValueStatus { value: Some(total), ..MetricValueStatus::default() }));
        }
        let average = target.average_value.ok_or("its target needs a value or an averageValue")?;
        let whole = (if self.survey.divided { 1.0 } else { self.survey.reports.len() as f64 }, 0);
        let (copies, unseen) = if outside { whole } else { self.coverage() };
        let pods = f64::from(self.current.saturating_sub(unseen).max(1)) * copies;
        let each = Some(Quantity::from_millis((total.as_f64() * 1000.0 / pods).round() as i64));
        let replicas = self.replicas(total.as_f64() / pods / average.as_f64(), pods, (copies, unseen));
        Ok((replicas, MetricValueStatus { average_value: each, ..MetricValueStatus::default() }))
    }

    /// How many pods the answering clusters run for each replica of the template, and the replicas that are elsewhere.
    fn coverage(&self) -> (f64, i32) {
        if !self.survey.divided {
            return (self.answers().count() as f64, 0);
        }
        let silent = self.survey.reports.iter().filter(|report| !matches!(report.answers.get(self.index), Some(Ok(_))));
        (1.0, silent.fold(0, |sum, report| sum.saturating_add(report.share)))
    }

    /// The template's replicas that would bring `pods`, which are at `ratio` times their target, onto it.
    fn replicas(&self, ratio: f64, pods: f64, (copies, unseen): (f64, i32)) -> i32 {
        let up = ratio > 1.0;
        let tolerance =
            pace::rules(self.spec, up).and_then(|rules| rules.tolerance).map_or(TOLERANCE, Quantity::as_f64);
        let needed = ((ratio * pods / copies - EPSILON).ceil().max(0.0) as i32).saturating_add(unseen);
        // The pods may be fewer or more than the replicas, as in a rollout. That must not turn the direction.
        match up {
            _ if !ratio.is_finite() || (ratio - 1.0).abs() <= tolerance + EPSILON => self.current,
            true => needed.max(self.current),
            false => needed.min(self.current),
        }
    }
}
