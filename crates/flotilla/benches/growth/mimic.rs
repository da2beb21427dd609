//! The writes that Karmada's API calls for before a copy can be sent, made with no control plane.
//!
//! The benchmark repeats what Flotilla has stored for the first Deployment. Nothing decides or admits, and no status is
//! written. Without admission the records keep their `managedFields`, so this is an estimate and not a bound.

use std::time::Instant;

use anyhow::{Context, Result};
use flotilla_api::{names, resources};
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_runtime::{Client, Selection, builtin};
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use rustix::process::Signal;
use serde_json::{Value, json, value::RawValue};

use crate::Options;
use crate::deployments::Stage;
use crate::load::WRITERS;
use crate::manifests::NAMESPACE;

const FIRST: &str = "app-0";
const HOOKS: [&str; 2] = [
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/mutating-config",
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/validating-config",
];

/// An object that was made for the first Deployment, as it was before its server had it.
struct Record<'a> {
    server: &'a Client,
    resource: &'a ApiResource,
    namespace: String,
    json: String,
}

/// The seconds until `count` Deployments are on three members.
pub async fn delivery(options: &Options, count: usize) -> Result<f64> {
    let Stage { fleet, arrivals, deployment } = Stage::set(options).await?;
    fleet.serve.signal(Signal::KILL)?;
    for path in HOOKS {
        fleet.plane.send(Method::DELETE, path, "application/json", Vec::new()).await?;
    }
    let templates = fleet.plane.api(&builtin::DEPLOYMENT, NAMESPACE);
    let first: Value = templates.get(FIRST).await?.context("the first Deployment is missing")?;
    let mut claim = json!({"metadata": {"labels": first["metadata"]["labels"]}});
    claim.set_at(&["metadata", "annotations"], first["metadata"]["annotations"].clone());
    claim.remove_label("app");

    let mut records = vec![Record::read(&fleet.plane, &resources::BINDING, NAMESPACE).await?];
    for (name, member) in fleet.names.iter().zip(&fleet.members) {
        records.push(Record::read(&fleet.plane, &resources::WORK, &names::execution_namespace(name)).await?);
        records.push(Record::read(member, &builtin::DEPLOYMENT, NAMESPACE).await?);
    }

    let deliver = async |number| {
        let body = deployment.body.fill(&[number, 0]);
        fleet.plane.send(Method::POST, deployment.path, "application/json", body).await?;
        let template: Value = templates.merge_patch(&format!("app-{number}"), &claim).await?;
        for Record { server, resource, namespace, json } in &records {
            // The garbage collector would delete a binding whose owner does not exist.
            let json = json.replace(FIRST, template.name()).replace(first.uid(), template.uid());
            let object = RawValue::from_string(json)?;
            server.api(resource, namespace).create::<Box<RawValue>>(&object).await?;
        }
        anyhow::Ok(())
    };
    let started = Instant::now();
    stream::iter(1..=count).map(deliver).buffer_unordered(WRITERS).try_collect::<()>().await?;
    arrivals.created(count + 1).await?;
    Ok(started.elapsed().as_secs_f64())
}

impl<'a> Record<'a> {
    async fn read(server: &'a Client, resource: &'a ApiResource, namespace: &str) -> Result<Self> {
        let all: Vec<Value> = server.api(resource, namespace).list(&Selection::all()).await?;
        let object = all.into_iter().find(|object| object.name().starts_with(FIRST));
        let mut object = object.with_context(|| format!("{namespace} has no {} for {FIRST}", resource.kind))?;
        object.remove_at(&["status"]);
        for field in ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"] {
            object.remove_at(&["metadata", field]);
        }
        Ok(Self { server, resource, namespace: namespace.into(), json: object.to_string() })
    }
}
