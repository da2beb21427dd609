use flotilla_object::{ApiResource, yaml};
use serde_json::json;

use super::*;

const NOW: i64 = 10_000;
const CPU: &str = "{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}";
const AT_ONCE: &str =
    "{scaleDown: {stabilizationWindowSeconds: 0}, scaleUp: {policies: [{type: Pods, value: 99, periodSeconds: 1}]}}";

fn hpa(metrics: &str, behavior: &str) -> FederatedHpa {
    let text = format!(
        "spec: {{scaleTargetRef: {{kind: Deployment, name: web}}, maxReplicas: 40, metrics: [{metrics}], behavior: {behavior}}}"
    );
    serde_json::from_value(yaml::documents(text.as_bytes()).unwrap().remove(0)).unwrap()
}

/// Clusters are parted by `|`. A pod requests 100m, and is written as its millicores, `?` without metrics, `P` pending,
/// `X` terminating or `W` just ready and busy. `!3` is a cluster with three replicas that does not answer.
fn survey(text: &str, divided: bool) -> Survey {
    let time = |ago: i64| Time::from_unix(NOW - ago);
    let report = |(number, text): (usize, &str)| {
        let cluster = format!("member{}", number + 1);
        if let Some(share) = text.trim().strip_prefix('!') {
            return Report { cluster, share: share.parse().unwrap(), pods: vec![], answers: vec![Err("down".into())] };
        }
        let (mut pods, mut items) = (Vec::new(), Vec::new());
        for (index, word) in text.split_whitespace().enumerate() {
            let since = time(if word == "W" { 10 } else { 1000 });
            let metadata = json!({"name": format!("web-{index}"), "deletionTimestamp": (word == "X").then_some(since)});
            pods.push(json!({
                "metadata": metadata,
                "spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "100m"}}}]},
                "status": {"phase": if word == "P" { "Pending" } else { "Running" }, "startTime": since,
                           "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": since}]},
            }));
            let containers = json!([{"name": "app", "usage": {"cpu": format!("{}m", word.parse().unwrap_or(900))}}]);
            let item =
                json!({"metadata": metadata, "timestamp": time(0), "window": "1m0.5s", "containers": containers});
            items.extend((word != "?").then_some(item));
        }
        Report { cluster, share: pods.len() as i32, pods, answers: vec![Ok(json!({"items": items}))] }
    };
    Survey { divided, reports: text.split('|').enumerate().map(report).collect() }
}

fn once(hpa: &FederatedHpa, current: i32, survey: &Survey) -> FederatedHpaStatus {
    decide(hpa, current, Ok(survey), &mut History::default(), Time::from_unix(NOW)).into_status(&hpa.status)
}

fn condition<'a>(status: &'a FederatedHpaStatus, type_: &str) -> &'a HpaCondition {
    status.conditions.iter().find(|condition| condition.type_ == type_).unwrap()
}

#[test]
fn replicas_follow_the_pods_that_can_be_believed() {
    for (pods, divided, current, desired) in [
        ("100 | 100", true, 2, 4),
        ("55 | 55", true, 2, 2),
        ("56 | 56", true, 2, 3),
        ("10 10 | 10 10", true, 4, 1),
        ("0 | 0", true, 2, 1),
        ("100 100 | 100 100", false, 2, 4),
        ("10 10 | ? 10", true, 4, 3),
        ("70 70 | ? ?", true, 4, 4),
        ("150 150 | P W", true, 4, 6),
        ("50 50 | W X", true, 3, 3),
        ("75 75", true, 8, 8),
        ("40 40 40 40", true, 2, 2),
        ("0 0 | !2", true, 4, 4),
        ("0 0 | !2", false, 2, 2),
        ("100 100 | !2", true, 4, 6),
        ("100 100 | !2", false, 2, 4),
        ("!2 | !2", true, 4, 4),
        ("? ?", true, 2, 2),
        ("9000 9000", true, 2, 40),
        ("!50", true, 50, 40),
        ("100", true, 0, 0),
    ] {
        let status = once(&hpa(CPU, AT_ONCE), current, &survey(pods, divided));
        assert_eq!(status.desired_replicas, desired, "{pods} from {current}: {status:?}");
    }
}

#[test]
fn the_status_explains_and_a_second_pass_changes_nothing() {
    let (mut hpa, survey) = (hpa(CPU, "null"), survey("20 30 | !2", true));
    let first = once(&hpa, 4, &survey);
    let reading = &first.current_metrics[0].resource.as_ref().unwrap().current;
    assert_eq!(json!(reading), json!({"averageValue": "25m", "averageUtilization": 25}));
    let silent = ("MemberNotAnswering", "No scaling down without member2: down");
    assert_eq!(Vec::from_iter(new_failures(&hpa.status, &first)), [silent]);
    hpa.status = first;
    let second = decide(&hpa, 4, Ok(&survey), &mut History::default(), Time::from_unix(NOW + 15));
    assert_eq!(second.into_status(&hpa.status), hpa.status);
    assert!(new_failures(&hpa.status, &hpa.status).is_empty());
}

#[test]
fn a_metric_that_fails_lets_the_others_scale_up_only() {
    let memory = "{type: Resource, resource: {name: memory, target: {type: Utilization, averageUtilization: 50}}}";
    let hpa = hpa(&format!("{CPU}, {memory}"), AT_ONCE);
    for (pods, desired, reason) in [("100 100", 4, "ValidMetricFound"), ("1 1", 2, "FailedGetResourceMetric")] {
        let mut survey = survey(pods, true);
        survey.reports[0].answers = vec![survey.reports[0].answers[0].clone(); 2];
        let status = once(&hpa, 2, &survey);
        assert_eq!((status.desired_replicas, &*condition(&status, ACTIVE).reason), (desired, reason));
    }
}

/// Runs passes of (seconds from the start, replicas that the load needs, replicas expected); a need of 0 is a restart.
fn simulate(behavior: &str, mut current: i32, passes: &[(i64, i32, i32)]) {
    let external = "{type: External, external: {metric: {name: queue}, target: {type: AverageValue, averageValue: 1}}}";
    let (mut hpa, mut history, mut survey) = (hpa(external, behavior), History::default(), survey("1", true));
    for &(seconds, need, expected) in passes {
        if need == 0 {
            history = History::default();
            continue;
        }
        survey.reports[0].answers = vec![Ok(json!({"items": [{"value": need}]}))];
        let mut decision = decide(&hpa, current, Ok(&survey), &mut history, Time::from_unix(NOW + seconds));
        if decision.status.desired_replicas != current {
            decision.scaled(&mut history);
        }
        hpa.status = decision.into_status(&hpa.status);
        current = hpa.status.desired_replicas;
        assert_eq!(current, expected, "{behavior} at {seconds} s");
    }
}

#[test]
fn windows_and_policies_set_the_pace_across_restarts() {
    simulate("null", 1, &[(0, 30, 5), (5, 30, 5), (15, 30, 10), (30, 30, 20), (45, 30, 30)]);
    simulate("null", 9, &[(0, 2, 9), (100, 5, 9), (299, 2, 9), (300, 2, 5), (400, 2, 2)]);
    simulate("null", 9, &[(0, 2, 9), (290, 0, 0), (295, 2, 9), (594, 2, 9), (595, 2, 2)]);
    simulate("{scaleUp: {stabilizationWindowSeconds: 60}}", 2, &[(0, 6, 2), (30, 4, 2), (60, 6, 4), (90, 6, 6)]);
    simulate("{scaleUp: {selectPolicy: Disabled}}", 2, &[(0, 6, 2)]);
    simulate("{scaleUp: {tolerance: 0.01}}", 20, &[(0, 21, 21)]);
    let down = |select| {
        let policies = "[{type: Pods, value: 2, periodSeconds: 60}, {type: Percent, value: 25, periodSeconds: 60}]";
        format!("{{scaleDown: {{stabilizationWindowSeconds: 0, selectPolicy: {select}, policies: {policies}}}}}")
    };
    simulate(&down("Max"), 20, &[(0, 1, 15), (30, 1, 15), (60, 1, 11)]);
    simulate(&down("Min"), 20, &[(0, 1, 18), (10, 0, 0), (20, 1, 18), (60, 1, 16)]);
}

#[test]
fn custom_and_external_metrics_on_the_wire() {
    let value = |name, value| json!({"describedObject": {"name": name}, "metric": {"name": "rps"}, "value": value});
    let custom = "/apis/custom.metrics.k8s.io/v1beta2/namespaces/shop";
    let series = "{matchLabels: {verb: GET}, matchExpressions: [{key: code, operator: NotIn, values: [a, b]}]}";
    let object = "describedObject: {apiVersion: networking.k8s.io/v1, kind: Ingress, name: door}, metric: {name: rps}";
    for (metric, path, items, desired) in [
        (
            format!("{{type: Pods, pods: {{metric: {{name: rps, selector: {series}}}, target: {{type: Value, averageValue: 700m}}}}}}"),
            format!("{custom}/pods/%2A/rps?labelSelector=app%3Dweb&metricLabelSelector=verb%3DGET%2Ccode%20notin%20%28a%2Cb%29"),
            json!([value("web-0", "2100m"), value("stranger", "99")]),
            6,
        ),
        (
            format!("{{type: Object, object: {{{object}, target: {{type: Value, value: 10}}}}}}"),
            format!("{custom}/ingresses.networking.k8s.io/door/rps?metricLabelSelector="),
            json!([value("door", "20")]),
            8,
        ),
        (
            "{type: External, external: {metric: {name: 'a|b?'}, target: {type: AverageValue, averageValue: 10}}}".into(),
            "/apis/external.metrics.k8s.io/v1beta1/namespaces/shop/a%7Cb%3F?labelSelector=".into(),
            json!([{"metricName": "a", "value": "20"}, {"metricName": "a", "value": "30"}]),
            5,
        ),
        (
            "{type: ContainerResource, containerResource: {name: cpu, container: app, target: {type: AverageValue, averageValue: 1}}}".into(),
            "/apis/metrics.k8s.io/v1beta1/namespaces/shop/pods?labelSelector=app%3Dweb".into(),
            json!([{"metadata": {"name": "web-0"}, "containers": [
                {"name": "app", "usage": {"cpu": "1500000000n"}}, {"name": "proxy", "usage": {"cpu": "9"}}]}]),
            3,
        ),
    ] {
        let (hpa, mut survey) = (hpa(&metric, AT_ONCE), survey("1 | 1", true));
        let resolve = |_: &str, _: &str| Some(ApiResource::namespaced("networking.k8s.io", "v1", "Ingress", "ingresses"));
        let scope = wire::Scope { namespace: "shop", pod_selector: "app=web", custom_api: wire::CUSTOM_APIS[0], resolve: &resolve };
        assert_eq!(wire::path(&hpa.spec.metrics[0], &scope), Ok(path));
        survey.reports.iter_mut().for_each(|report| report.answers = vec![Ok(json!({"items": items}))]);
        assert_eq!(once(&hpa, 2, &survey).desired_replicas, desired, "{metric}");
    }
    assert!(["..", "a/b", "a%2Fb", ""].iter().all(|name| wire::segment(name).is_err()));
}
