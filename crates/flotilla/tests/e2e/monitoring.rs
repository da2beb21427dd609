//! What a running control plane shows of its own work: metrics, and spans for a collector.

use std::fs;
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use axum::{Router, body::Bytes, routing::post};
use flotilla_object::ObjectExt;
use serde_json::Value;
use tokio::net::TcpListener;

use crate::harness::manifests::{deployment, policy};
use crate::harness::{Fleet, Sandbox, block_on, eventually};

/// The address of a collector, and all that it has been sent.
fn collector() -> (String, Arc<Mutex<Vec<u8>>>) {
    let received = Arc::<Mutex<Vec<u8>>>::default();
    let kept = received.clone();
    let routes = Router::new().route("/v1/traces", post(async move |body: Bytes| kept.lock().unwrap().extend(body)));
    let address = block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, routes).into_future());
        address
    });
    (format!("http://{address}"), received)
}

/// Protobuf for an attribute whose value is a string. Both must be short.
fn attribute(key: &str, value: &str) -> Vec<u8> {
    let field = |tag: u8, content: &[u8]| [&[tag, content.len() as u8], content].concat();
    [field(0x0a, key.as_bytes()), field(0x12, &field(0x0a, value.as_bytes()))].concat()
}

pub fn page(fleet: &Fleet) -> Result<String> {
    let state: Value = serde_json::from_slice(&fs::read(fleet.file("flotilla-state.json"))?)?;
    let port = state.int_at(&["ports", "flotilla-status"]).unwrap();
    let agent = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
    Ok(agent.get(format!("http://127.0.0.1:{port}/metrics")).call()?.body_mut().read_to_string()?)
}

pub fn require_metrics(fleet: &Fleet, series: &[&str]) -> Result<()> {
    let page = page(fleet)?;
    for wanted in series {
        let value = page.lines().find_map(|line| line.strip_prefix(wanted)?.trim().parse::<f64>().ok());
        ensure!(value > Some(0.0), "{wanted} is {value:?}");
    }
    Ok(())
}

#[test]
fn a_delivery_and_an_outage_show_in_the_metrics_and_each_reconcile_is_a_span() {
    let ((address, received), sandbox) = (collector(), Sandbox::exclusive());
    let up = sandbox.flotilla("up --members 1 --bare-members").env("OTEL_EXPORTER_OTLP_ENDPOINT", address);
    up.env("OTEL_BSP_SCHEDULE_DELAY", "100").env("NO_PROXY", "127.0.0.1").succeeds();
    let fleet = Fleet::running_in(sandbox);
    fleet.plane.apply(&policy(""));
    fleet.plane.apply(&deployment("web", 1, "web"));
    fleet.member(1).expect("Deployment", "web", "{spec: {replicas: 1}}");
    fleet.plane.patch("Deployment", "web", "{spec: {replicas: 2}}");

    let delivered = [
        "workqueue_adds_total{name=\"templates\"}",
        "workqueue_queue_duration_seconds_count{name=\"members\"}",
        "workqueue_work_duration_seconds_sum{name=\"reports\"}",
        "member_request_duration_seconds_count{member_cluster=\"member1\"}",
        "template_delivery_duration_seconds_sum{member_cluster=\"member1\"}",
    ];
    eventually("the delivery's metrics", || require_metrics(&fleet, &delivered));
    let fields = [
        ("service.name", "flotilla"),
        ("queue", "templates"),
        ("key", "Deployment.apps default/web"),
        ("cluster", "member1"),
        ("cause", "change"),
        ("cause", "report"),
    ];
    for (key, value) in fields {
        let wanted = attribute(key, value);
        eventually(&format!("a span with {key}={value}"), || {
            ensure!(received.lock().unwrap().windows(wanted.len()).any(|part| part == wanted));
            Ok(())
        });
    }

    fleet.kill("member1");
    let failed = ["member_request_errors_total{member_cluster=\"member1\",code=\"none\"}"];
    eventually("the outage's metrics", || require_metrics(&fleet, &failed));
}

#[test]
fn export_by_grpc_is_refused_by_name() {
    let sandbox = Sandbox::new();
    let operator = sandbox.flotilla("m3db operator").env("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1");
    operator.env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc").fails("set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf");
}
