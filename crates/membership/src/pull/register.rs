//! `register`: every check first, then the certificate and the agent, all of which are taken back if one fails.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_api::agent;
use flotilla_api::names::Identity;
use flotilla_api::resources::CLUSTER;
use flotilla_install::progress::Progress;
use flotilla_object::{ObjectExt, syntax, yaml};
use flotilla_runtime::{Client, Deletion, wait};
use serde_json::{Value, json};

use super::credential::{self, Stored};
use super::deployment::{self, AGENT, SECRET_NAME, Workload};
use super::trust::{Discovery, Trusted};
use crate::journal::Journal;
use crate::objects::{self, Object};
use crate::{DEFAULT_NAMESPACE, Member, check_names};

const RIGHTS_WAIT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Register {
    pub name: String,
    pub discovery: Discovery,
    /// On the member.
    pub namespace: String,
    pub certificate_seconds: i64,
    /// `None` if the caller runs the agent itself.
    pub workload: Option<Workload>,
    pub dry_run: bool,
}

pub enum Registered {
    New(Stored),
    /// The member had a credential that works, and keeps it.
    Kept(Stored),
    /// A dry run, with the member's objects that are missing.
    WouldCreate(Vec<Identity>),
}

/// Makes `member` a pull member. It can be run again, after success and after failure.
pub async fn register(member: &Member, request: &Register, progress: &dyn Progress) -> Result<Registered> {
    let name = &request.name;
    check_names(name, DEFAULT_NAMESPACE)?;
    objects::check_unreserved(name)?;
    syntax::dns_label(&request.namespace).map_err(|problem| anyhow!("invalid --namespace: {problem}"))?;
    request.discovery.check()?;
    let id = member.supported_id().await.context("cannot use the member")?;
    let missing = check(member, request).await?;
    let trusted = request.discovery.run(progress).await?;
    ensure!(
        member.client.server() != trusted.client.server(),
        "that is the control plane itself; name the member with --kubeconfig or --context"
    );
    let working = working_credential(member, request, &trusted).await?;
    if request.dry_run {
        return Ok(Registered::WouldCreate(missing));
    }

    let (mut journal, mut issued) = (Journal::new(super::mark(name)), None);
    let attempt = async {
        // What the member may refuse comes before the name is claimed.
        journal.ensure(&member.client, &objects::namespace(&request.namespace)).await?;
        if let Some(workload) = &request.workload {
            for object in deployment::account(&request.namespace) {
                journal.ensure(&member.client, &object).await?;
            }
            let object = deployment::deployment(&request.namespace, AGENT, name, workload);
            object
                .api(&member.client)
                .dry_run()
                .apply::<Value>(&object.body)
                .await
                .context("the member refuses the agent")?;
        }
        let credential = match &working {
            Some(working) => working,
            None => issued.insert(obtain(&trusted, request, &id).await?),
        };
        await_rights(credential, name).await?;
        install(member, request, credential, &mut journal).await
    };
    let Err(error) = attempt.await else {
        return working.map(Registered::Kept).or(issued.map(Registered::New)).context("no credential was issued");
    };
    let mut left = journal.undo().await;
    if let Some(issued) = issued {
        left.extend(give_back(&issued, name).await.err().map(|error| format!("the Cluster {name} ({error:#})")));
    }
    match left.join(", ") {
        left if left.is_empty() => bail!("{error:#}\nAll that this attempt made has been removed."),
        left => bail!("{error:#}\nThis could not be taken back, and `flotilla unregister` will see to it: {left}"),
    }
}

fn desired(request: &Register) -> Vec<Object> {
    let namespace = &request.namespace;
    let mut objects = vec![objects::namespace(namespace), deployment::secret(namespace)];
    if let Some(workload) = &request.workload {
        objects.extend(deployment::account(namespace));
        objects.push(deployment::deployment(namespace, AGENT, &request.name, workload));
    }
    objects
}

/// Refuses whatever stands in the way on the member, and returns the objects that are missing.
async fn check(member: &Member, request: &Register) -> Result<Vec<Identity>> {
    let (mark, mut missing) = (super::mark(&request.name), Vec::new());
    for object in desired(request) {
        let identity = object.identity();
        match object.api(&member.client).get::<Value>(&identity.name).await? {
            None => missing.push(identity),
            Some(live) if mark.is_on(&live) || identity.kind == "Namespace" => {}
            Some(live) => match mark.other_on(&live) {
                Some(other) => {
                    bail!("the member has an agent as {other}; unregister that, or choose another --namespace")
                }
                None => bail!("the member already has a {identity}; remove it, or choose another --namespace"),
            },
        }
    }
    Ok(missing)
}

/// The credential of an earlier run, aimed at the endpoint of this one.
async fn working_credential(member: &Member, request: &Register, trusted: &Trusted) -> Result<Option<Stored>> {
    let Some(stored) = credential::stored(member, &request.namespace).await? else { return Ok(None) };
    let document = yaml::documents(stored.text.as_bytes())?.into_iter().next().unwrap_or_default();
    let aimed = kubeconfig(trusted, &document["users"][0]["user"]).await?;
    if let Some(cluster) = aimed.cluster(&request.name).await? {
        ensure!(
            !cluster.is_terminating(),
            "{0} is being removed; finish that with `flotilla unregister {0}`",
            request.name
        );
        return Ok(Some(aimed));
    }
    if aimed.config.root_cert != stored.config.root_cert
        && stored.cluster(&request.name).await.is_ok_and(|it| it.is_some())
    {
        bail!("the member's agent serves another control plane; unregister it, or choose another --namespace");
    }
    Ok(None)
}

async fn obtain(trusted: &Trusted, request: &Register, id: &str) -> Result<Stored> {
    let key = flotilla_install::pki::key::generate()?;
    let user = agent::registered_user(&request.name, key.public_key_raw());
    kubeconfig(
        trusted,
        &credential::request(&trusted.client, &user, &key, request.certificate_seconds, Some(id)).await?,
    )
    .await
}

async fn kubeconfig(trusted: &Trusted, user: &Value) -> Result<Stored> {
    const PLANE: &str = "karmada-apiserver";
    let cluster =
        json!({"server": trusted.server, "certificate-authority-data": BASE64_STANDARD.encode(&trusted.authority)});
    let document = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": PLANE,
        "clusters": [{"name": PLANE, "cluster": cluster}],
        "users": [{"name": AGENT, "user": user}],
        "contexts": [{"name": PLANE, "context": {"cluster": PLANE, "user": AGENT}}],
    });
    Stored::read(yaml::to_string(&document)?).await
}

async fn await_rights(credential: &Stored, name: &str) -> Result<()> {
    let granted = || async {
        credential.cluster(name).await?.context("it may not read its Cluster; see the log of `flotilla serve`")
    };
    wait::until("the agent's rights", RIGHTS_WAIT, granted).await.map(drop)
}

async fn install(member: &Member, request: &Register, credential: &Stored, journal: &mut Journal) -> Result<()> {
    let mut secret = deployment::secret(&request.namespace);
    secret.body["data"] = json!({SECRET_NAME: BASE64_STANDARD.encode(&credential.text)});
    let mut objects = vec![(secret, "data")];
    if let Some(workload) = &request.workload {
        let mut agent = deployment::deployment(&request.namespace, AGENT, &request.name, workload);
        // A running agent follows its certificate, but neither another Cluster nor another address.
        let identity = flotilla_object::digest(&(&credential.holder.user, &request.discovery.endpoint));
        agent.body.set_at(&["spec", "template", "metadata", "annotations", "flotilla.io/registration"], identity);
        objects.push((agent, "spec"));
    }
    for (object, field) in objects {
        match object.api(&member.client).get::<Value>(object.body.name()).await?.filter(|it| !it.is_terminating()) {
            Some(live) => journal.amend(&member.client, &object, live, json!({field: object.body[field]})).await?,
            None => journal.ensure(&member.client, &object).await?,
        };
    }
    Ok(())
}

/// Deletes the Cluster, unless it was there before this registration.
async fn give_back(credential: &Stored, name: &str) -> Result<()> {
    let cluster = credential.cluster(name).await?.context("the agent has no rights to it")?;
    if cluster.annotation(agent::REQUEST).is_some() {
        Client::new(&credential.config)?.api(&CLUSTER, "").delete(name, Deletion::of(cluster.uid())).await?;
    }
    Ok(())
}
