//! `flotilla demo`.

mod tour;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use flotilla_api::binding::Binding;
use flotilla_api::keys::condition;
use flotilla_api::names::{self, Identity};
use flotilla_api::resources::{BINDING, POLICY, ROLLOUT_POLICY};
use flotilla_api::rollout::RolloutPolicy;
use flotilla_install::progress::{Progress, Step};
use flotilla_local::{self as local, PLANE, Running};
use flotilla_object::{ApiResource, Conditions, ObjectExt, yaml};
use flotilla_runtime::builtin::DEPLOYMENT;
use flotilla_runtime::{Client, wait};
use serde_json::Value;

use crate::terminal::{Steps, say, shell_word, table};
use crate::up;

const MANIFESTS: &str = include_str!("demo.yaml");
const NAMESPACE: &str = "default";
const NAME: &str = "nginx";
const MEMBERS: u8 = 3;
const TIMEOUT: Duration = Duration::from_secs(90);

/// Start a control plane with three members, and spread a Deployment over them
///
/// It does what `flotilla up --members 3` does, creates the Deployment nginx and a policy that divides its
/// replicas 3:2:1, and shows where they run. A RolloutPolicy sends each edit to member1 first.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  flotilla demo
  flotilla demo --tour
  flotilla demo --dir ./demo --foreground")]
pub struct Args {
    /// Add a few applications, a drifted copy and a rollout that awaits approval, to look at in `flotilla ui`
    #[arg(long)]
    tour: bool,
    #[command(flatten)]
    up: up::Args,
}

pub async fn run(Args { mut up, tour }: Args) -> Result<()> {
    let members = *up.members.get_or_insert(MEMBERS);
    ensure!(
        members >= MEMBERS,
        "the demo needs {MEMBERS} members or more; for fewer, use `flotilla up --members {members}`"
    );
    let steps = Steps::terse();
    let running = up.start(&steps).await?;
    let plane = local::connect(&running.dir, PLANE).await?;

    let step = Step::begin(&steps, format!("Deployment {NAME}"));
    let [policy, deployment, rollout] = &yaml::objects(MANIFESTS.as_bytes())?[..] else { bail!("the demo is damaged") };
    create(&plane, &POLICY, policy, &steps).await?;
    create(&plane, &DEPLOYMENT, deployment, &steps).await?;
    let rows = running
        .unless_interrupted(wait::until("nginx to run", TIMEOUT, || replicas_by_member(&plane, &running)))
        .await?;
    // It comes last, and so takes what runs as its first release.
    create(&plane, &ROLLOUT_POLICY, rollout, &steps).await?;
    running.unless_interrupted(wait::until("the first release", TIMEOUT, || has_release(&plane))).await?;
    step.done("propagated");
    if tour {
        let step = Step::begin(&steps, "The tour");
        running.unless_interrupted(tour::stage(&plane, &running)).await?;
        step.done("set up in the namespaces shop and payments");
    }

    say(up::summary(&running));
    say(format_args!("\nThe PropagationPolicy {NAME} divides the Deployment {NAME} by weight:\n{}", table(&rows)));
    let commands = [
        format!("get deployment {NAME}"),
        format!("scale deployment {NAME} --replicas 12"),
        "get resourcebindings".into(),
        "--context member1 get pods".into(),
    ];
    let kubectl = up::offer(&running, &commands);
    let flotilla = std::env::args().next().unwrap_or_else(|| "flotilla".into());
    let flotilla = shell_word(Path::new(&flotilla));
    say(format_args!(
        "\nSend a bad image, see it stop at member1, and put it right:
  {kubectl} set image deployment/{NAME} {NAME}=fake/nginx
  {flotilla} rollout status {NAME} --watch
  {kubectl} set image deployment/{NAME} {NAME}=nginx:1.27

See it all in a browser:
  {flotilla} ui"
    ));
    up.finish(&running, &steps).await
}

/// An object that is there already may be the user's own, or hold the user's changes.
async fn create(plane: &Client, resource: &ApiResource, object: &Value, steps: &Steps) -> Result<()> {
    match plane.api(resource, NAMESPACE).create::<Value>(object).await {
        Err(error) if error.is_already_exists() => {
            steps.note(&format!("keeping the {} {NAME} that is there", resource.kind))
        }
        other => drop(other.with_context(|| format!("cannot create the {} {NAME}", resource.kind))?),
    }
    Ok(())
}

async fn has_release(plane: &Client) -> Result<()> {
    let policy = plane.api(&ROLLOUT_POLICY, NAMESPACE).get::<RolloutPolicy>(NAME).await?.context("it was deleted")?;
    ensure!(policy.status.release > 0, "there is none yet");
    Ok(())
}

/// A row for each cluster, as the members themselves report it, once every replica is ready.
async fn replicas_by_member(plane: &Client, running: &Running) -> Result<Vec<String>> {
    let template: Value = plane.api(&DEPLOYMENT, NAMESPACE).get(NAME).await?.context("it was deleted")?;
    let binding = plane.api(&BINDING, NAMESPACE).get::<Binding>(&names::binding(&Identity::of(&template))).await?;
    let binding = binding.context("no policy has claimed it")?;
    // An earlier run's rollout may be keeping an edit from some clusters for good.
    let is_staged = has_release(plane).await.is_ok();
    for type_ in [Some(condition::SCHEDULED), (!is_staged).then_some(condition::FULLY_APPLIED)].into_iter().flatten() {
        match binding.status.conditions.of_type(type_) {
            Some(said) if said.is_true() => {}
            said => bail!("it is not {type_}. {}", said.map_or("", |said| &said.message)),
        }
    }
    let ready = |deployment: &Value| deployment.int_at(&["status", "readyReplicas"]).unwrap_or(0);
    let placed: i64 = binding.spec.clusters.iter().map(|target| i64::from(target.replicas)).sum();
    ensure!(running.bare_members || ready(&template) == placed, "{} of {placed} replicas are ready", ready(&template));

    let mut rows = vec!["  CLUSTER\tREPLICAS\tREADY".to_owned()];
    for target in &binding.spec.clusters {
        let mut shown = "-".to_owned();
        if running.members.contains(&target.name) {
            let member = local::connect(&running.dir, &target.name).await?;
            shown = ready(&member.api(&DEPLOYMENT, NAMESPACE).get(NAME).await?.unwrap_or_default()).to_string();
        }
        rows.push(format!("  {}\t{}\t{shown}", target.name, target.replicas));
    }
    Ok(rows)
}
