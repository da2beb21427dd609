//! Reconciles a FederatedHPA: asks the members of its target, scales the template, and says why.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use flotilla_api::{
    autoscaling::FederatedHpa,
    binding::TargetCluster,
    cluster::{ClusterSpec, SyncMode},
    resources::FEDERATED_HPA,
};
use flotilla_object::ObjectExt;
use flotilla_plan::scale::autoscale::{self, Decision, History, Obstacle, Report, Survey};
use flotilla_runtime::{Event, Key, Priority, clock};
use futures::future::join_all;
use serde::Deserialize;

use super::{
    Context, Request,
    target::{Target, binding_of},
};
use crate::member::{Reader, Usage};

const PERIOD: Duration = Duration::from_secs(15);
/// For a member that has not been probed yet, as after a start.
const CONNECTING: Duration = Duration::from_secs(10);

pub async fn reconcile(cx: Arc<Context>, key: Key) -> Result<()> {
    let scaling = &cx.scaling;
    let known = scaling.histories.lock().remove(&key);
    let Some(request) = scaling.hpas.get(&key) else { return Ok(()) };
    scaling.hpas.queue.add_after(key.clone(), Priority::Fresh, PERIOD);
    let (uid, target) = (request.0.uid().to_owned(), request.target());
    let mut history = known.filter(|it| (&it.0, &it.1) == (&uid, &target)).map(|it| it.2).unwrap_or_default();
    let result = cx.meters.autoscaling.time(step(&cx, &request, &mut history)).await;
    scaling.histories.lock().insert(key, (uid, target, history));
    result
}

async fn step(cx: &Context, request: &Request, history: &mut History) -> Result<()> {
    let hpa = FederatedHpa::deserialize(&request.0)?;
    let decision = match read_target(cx, request, &hpa).await {
        Ok(target) => steer(cx, request, &hpa, &target, history).await?,
        Err(obstacle) => {
            history.forget();
            Decision::without_target(&hpa, &obstacle, clock::now())
        }
    };
    let status = decision.into_status(&hpa.status);
    if status == hpa.status {
        return Ok(());
    }
    let api = cx.client.api(&FEDERATED_HPA, &hpa.metadata.namespace);
    let updated = FederatedHpa { status, ..hpa.clone() };
    cx.scaling.hpas.store.record(api.replace_status(&updated).await?);
    for (reason, message) in autoscale::new_failures(&hpa.status, &updated.status) {
        cx.events.record(&request.0, &Event::warning(event_reason(reason), message));
    }
    Ok(())
}

async fn read_target(cx: &Context, request: &Request, hpa: &FederatedHpa) -> Result<Target, Obstacle> {
    let rivals = cx.scaling.hpas.store.find(&request.target());
    if rivals.len() > 1 {
        let names = Vec::from_iter(rivals.iter().map(|rival| rival.0.name())).join(", ");
        let message = format!("The FederatedHPAs {names} have the same target; delete all but one");
        return Err(Obstacle::new("AmbiguousSelector", message));
    }
    let target = Target::read(&cx.client, &cx.served, &hpa.metadata.namespace, &hpa.spec.scale_target_ref).await;
    target.map_err(|error| Obstacle::new("FailedGetScale", format!("Cannot read the target's scale: {error}")))
}

async fn steer(
    cx: &Context,
    request: &Request,
    hpa: &FederatedHpa,
    target: &Target,
    history: &mut History,
) -> Result<Decision> {
    let survey = match binding_of(&cx.bindings, &request.target())? {
        None => Err(Obstacle::new("FailedGetBinding", "No policy propagates the target")),
        Some(binding) if binding.spec.clusters.is_empty() => {
            Err(Obstacle::new("FailedGetTargetClusters", "The target is not placed on any cluster"))
        }
        Some(binding) => {
            // Members are read with our own rights, and a binding may have been edited by hand.
            let fence = cx.tenants.require(&hpa.metadata.namespace)?;
            let is_barred = |name: &str| cx.clusters.get(&Key::new("", name)).is_some_and(|it| !fence.allows(&it.0));
            let asked = binding.spec.clusters.iter().filter(|it| target.replicas > 0 && !is_barred(&it.name));
            let reports = join_all(asked.map(|cluster| report(cx, hpa, target, cluster))).await;
            Ok(Survey { divided: flotilla_plan::claim::bind::is_divided(&binding.spec), reports })
        }
    };
    let survey = survey.as_ref().map_err(Obstacle::clone);
    let mut decision = autoscale::decide(hpa, target.replicas, survey, history, clock::now());
    let desired = decision.status.desired_replicas;
    if desired != target.replicas {
        match target.scale(desired).await {
            Ok(()) => {
                decision.scaled(history);
                let message = format!("Scaled from {} to {desired}: {}", target.replicas, decision.cause);
                cx.events.record(&request.0, &Event::normal("SuccessfulRescale", message));
            }
            Err(error) if error.is_conflict() => return Err(error.into()),
            Err(error) => decision.failed_to_scale(&error.to_string()),
        }
    }
    Ok(decision)
}

async fn report(cx: &Context, hpa: &FederatedHpa, target: &Target, cluster: &TargetCluster) -> Report {
    let member = flotilla_runtime::wait::until("a connection", CONNECTING, || async {
        let member = cx.members.get(&cluster.name).filter(|member| member.probe().is_some());
        member.ok_or_else(|| anyhow::anyhow!("it is not connected"))
    });
    let cached = cx.clusters.get(&Key::new("", &cluster.name));
    let seen = match cached.as_ref().map(|cached| &cached.0.spec).filter(|spec| spec.sync_mode == SyncMode::Pull) {
        Some(spec) => read_pull_member(cx, spec, hpa, target).await.unwrap_or_else(|it| Err(format!("{it:#}"))),
        None => match member.await {
            Ok(member) => member.usage(hpa, &target.resource).await,
            Err(error) => Err(error.root_cause().to_string()),
        },
    };
    let (pods, answers) = seen.unwrap_or_else(|why| (Vec::new(), vec![Err(why); hpa.spec.metrics.len()]));
    Report { cluster: cluster.name.clone(), share: cluster.replicas, pods, answers }
}

async fn read_pull_member(cx: &Context, spec: &ClusterSpec, hpa: &FederatedHpa, target: &Target) -> Result<Usage> {
    let client = crate::cluster::visit(&cx.client, spec).await?.with_deadline(CONNECTING);
    let discovery = flotilla_runtime::discovery::fetch(&client).await?;
    Ok(Reader { client: &client, discovery: &discovery }.usage(hpa, &target.resource).await)
}

/// Events go by the reasons that Kubernetes's autoscaler gives them.
fn event_reason(condition_reason: &str) -> &'static str {
    match condition_reason {
        "FailedGetScale" => "FailedGetScale",
        "FailedUpdateScale" => "FailedRescale",
        "AmbiguousSelector" => "AmbiguousSelector",
        _ => "FailedComputeMetricsReplicas",
    }
}
