//! Karmada's Deployments on a host cluster, however they were installed. They are known by their commands.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use flotilla_api::keys::namespace;
use flotilla_object::ObjectExt;
use flotilla_runtime::{
    Client, Selection,
    builtin::{DEPLOYMENT, LEASE, POD},
    wait,
};
use serde_json::{Value, json};

use crate::{
    Finding,
    flags::{self, CONTROLLER_MANAGER, Program, Translation},
    list,
    presence::CONTROLLERS_LEASE,
};

/// On a Deployment that was scaled down: how many replicas it had.
const REPLICAS: &str = "flotilla.io/replicas-before-migration";
const CONTAINERS: &[&str] = &["spec", "template", "spec", "containers"];

pub struct Karmada {
    pub host: Client,
    pub namespace: String,
    /// What its Deployments' names start with.
    pub name: String,
    parts: Vec<(Program, Value)>,
}

impl Karmada {
    pub async fn find(host: &Client, namespace: &str, name: Option<&str>) -> Result<Self> {
        let deployments = list(host, &DEPLOYMENT, namespace, Selection::all()).await?;
        let mut parts =
            Vec::from_iter(deployments.into_iter().filter_map(|it| Some((Program::of(&command(&it))?, it))));
        let managers = parts.iter().filter(|(program, _)| program.name == CONTROLLER_MANAGER);
        let names =
            Vec::from_iter(managers.map(|(_, it)| it.name().trim_end_matches("-controller-manager").to_owned()));
        let name = match (name, names.as_slice()) {
            (_, []) => bail!("the namespace {namespace} of {} runs no Karmada; name its own with -n", host.server()),
            (None, [only]) => only.clone(),
            (Some(name), _) if names.iter().any(|known| known == name) => name.into(),
            _ => bail!("the namespace {namespace} runs {}; choose with --name", names.join(" and ")),
        };
        // One installation's name may be the start of another's.
        let owner = |it: &Value| {
            names.iter().filter(|name| it.name().starts_with(&format!("{name}-"))).max_by_key(|it| it.len())
        };
        parts.retain(|(_, deployment)| names.len() == 1 || owner(deployment) == Some(&name));
        Ok(Self { host: host.clone(), namespace: namespace.into(), name, parts })
    }

    pub fn translate(&self) -> Translation {
        let has_run = |it: &Value| it.annotation(REPLICAS).is_some() || it.int_at(&["spec", "replicas"]) != Some(0);
        flags::translate(&Vec::from_iter(self.parts.iter().filter(|(_, it)| has_run(it)).map(|(program, _)| program)))
    }

    /// The controller manager, and its pod's spec.
    pub fn manager(&self) -> Result<(&Program, &Value)> {
        let found = self.parts.iter().find(|(program, _)| program.name == CONTROLLER_MANAGER);
        found.map(|(program, it)| (program, &it["spec"]["template"]["spec"])).context("it has no controller manager")
    }

    pub fn is_stopping(&self) -> bool {
        self.parts.iter().any(|(_, deployment)| deployment.annotation(REPLICAS).is_some())
    }

    /// Karmada's operator would start what is stopped here, when it restarts or its object is edited.
    pub async fn operators(&self) -> Result<Vec<Finding>> {
        let is_operated =
            |(_, it): &(Program, Value)| it.label("app.kubernetes.io/managed-by") == Some("karmada-operator");
        if !self.parts.iter().any(is_operated) {
            return Ok(Vec::new());
        }
        let runs = |it: &&Value| {
            it.int_at(&["spec", "replicas"]) != Some(0)
                && command(it).first().is_some_and(|it| it.ends_with("karmada-operator"))
        };
        let stop = |it: &Value| {
            let command = format!("kubectl -n {} scale deployment/{} --replicas=0", it.namespace(), it.name());
            Finding::obstacle(format!(
                "Karmada's operator would start Karmada again; first run `{command}` on the host"
            ))
        };
        Ok(list(&self.host, &DEPLOYMENT, "", Selection::all()).await?.iter().filter(runs).map(stop).collect())
    }

    /// Refuses a control plane whose leader runs somewhere else.
    pub async fn require_leads(&self, plane: &Client) -> Result<()> {
        let lease: Value = plane.api(&LEASE, namespace::SYSTEM).get(CONTROLLERS_LEASE).await?.unwrap_or_default();
        let Some((pod, _)) = lease.str_at(&["spec", "holderIdentity"]).split_once('_') else { return Ok(()) };
        ensure!(
            self.host.api(&POD, &self.namespace).get::<Value>(pod).await?.is_some(),
            "{} is led by {pod}, which is no pod in the namespace {} of {}; check --kubeconfig, --host-kubeconfig and -n",
            plane.server(),
            self.namespace,
            self.host.server()
        );
        Ok(())
    }

    /// Scales every part to nothing, and waits for the pods to go.
    pub async fn stop(&self, patience: Duration) -> Result<()> {
        for (_, deployment) in &self.parts {
            let stop = |it: &mut Value| {
                if let Some(replicas) = it.int_at(&["spec", "replicas"]).filter(|replicas| *replicas > 0) {
                    it.set_annotation(REPLICAS, &replicas.to_string());
                    it.set_at(&["spec", "replicas"], 0);
                }
            };
            crate::edit(&self.host, &DEPLOYMENT, deployment.clone(), stop).await?;
        }
        for (_, deployment) in &self.parts {
            await_no_pods(&self.host, deployment, patience).await?;
        }
        Ok(())
    }

    /// Scales the chosen parts to what they had, and waits until they are available.
    pub async fn start(&self, chosen: impl Fn(&str) -> bool, patience: Duration) -> Result<()> {
        let api = self.host.api(&DEPLOYMENT, &self.namespace);
        let parts = Vec::from_iter(self.parts.iter().filter(|(program, _)| chosen(program.name)).map(|(_, it)| it));
        for (deployment, had) in parts.iter().filter_map(|it| Some((it, it.annotation(REPLICAS)?.parse::<u32>().ok()?)))
        {
            let patch = json!({"metadata": {"annotations": {REPLICAS: null}}, "spec": {"replicas": had}});
            api.merge_patch::<Value>(deployment.name(), &patch).await?;
        }
        for deployment in parts {
            await_available(&self.host, &self.namespace, deployment.name(), patience).await?;
        }
        Ok(())
    }
}

fn command(deployment: &Value) -> Vec<&str> {
    let container = deployment.list_at(CONTAINERS).first().into_iter();
    let words = container.flat_map(|it| it.list_at(&["command"]).iter().chain(it.list_at(&["args"])));
    words.filter_map(Value::as_str).collect()
}

pub async fn await_no_pods(host: &Client, deployment: &Value, patience: Duration) -> Result<()> {
    let labels =
        deployment.strings_at(&["spec", "selector", "matchLabels"]).map(|(key, value)| format!("{key}={value}"));
    let selector = Vec::from_iter(labels).join(",");
    wait::until(&format!("the pods of {} to go", deployment.name()), patience, async || {
        let pods = list(host, &POD, deployment.namespace(), Selection::labels(&selector)).await?;
        let is_own = |pod: &&Value| pod.name().starts_with(deployment.name()) && pod["status"]["phase"] != "Failed";
        pods.iter().find(is_own).map_or(Ok(()), |pod| bail!("{} is still there", pod.name()))
    })
    .await
}

pub async fn await_available(host: &Client, namespace: &str, name: &str, patience: Duration) -> Result<()> {
    wait::until(&format!("{name} to be available"), patience, async || {
        let live: Value = host.api(&DEPLOYMENT, namespace).get(name).await?.unwrap_or_default();
        let available = live.int_at(&["status", "availableReplicas"]).unwrap_or(0);
        let is_up = live.int_at(&["spec", "replicas"]).is_some_and(|wanted| available >= wanted.min(1));
        ensure!(is_up, "see `kubectl -n {namespace} logs deployment/{name}` on the host");
        Ok(())
    })
    .await
}
