//! Which requests for an agent's certificate are granted.

use flotilla_api::{
    agent::{self, BOUND_TOKEN_GROUP, GROUP, REGISTRATION_SECONDS},
    cluster::{Cluster, SyncMode},
};

use super::rights;

const USAGES: [&str; 3] = ["client auth", "digital signature", "key encipherment"];
const LONGEST_ID: usize = 128;

/// A CertificateSigningRequest for the signer of client certificates.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub uid: String,
    pub requester: String,
    pub groups: Vec<String>,
    pub usages: Vec<String>,
    pub common_names: Vec<String>,
    pub organizations: Vec<String>,
    /// Whether it asks for more than that subject, such as alternative names.
    pub asks_more: bool,
    pub public_key: Vec<u8>,
    pub cluster_id: String,
    pub age_seconds: i64,
}

#[derive(Debug, PartialEq)]
pub enum Grant<'a> {
    /// The user has its rights already.
    Certificate,
    /// Creating the Cluster claims the name, so it comes before the certificate.
    NewCluster { name: &'a str, user: &'a str },
    /// The user takes the place of the Cluster's earlier one.
    Replacement { cluster: &'a Cluster, user: &'a str },
}

impl Request {
    /// Any other request is left to administrators.
    pub fn is_ours(&self) -> bool {
        agent::is_agent(&self.requester)
            || self.is_from_token() && self.common_names.iter().any(|name| agent::is_agent(name))
    }

    pub fn is_from_token(&self) -> bool {
        self.token_id().is_some()
    }

    pub fn token_id(&self) -> Option<&str> {
        self.requester.strip_prefix("system:bootstrap:")
    }
}

/// `may_register` is whether RBAC lets the requester register clusters. An error is the reason for a denial.
pub fn decide<'a>(request: &'a Request, may_register: bool, clusters: &'a [Cluster]) -> Result<Grant<'a>, String> {
    let ([user], false) = (&request.common_names[..], request.asks_more || request.organizations != [GROUP]) else {
        return Err(format!("an agent's certificate has one common name, the organization {GROUP}, and no other name"));
    };
    if !request.usages.iter().all(|usage| USAGES.contains(&&**usage)) || !request.usages.contains(&USAGES[0].into()) {
        return Err("an agent's certificate is for client authentication alone".into());
    }
    let name = agent::cluster_of(user).ok_or("the common name is not that of a cluster's agent")?;
    let present = clusters.iter().find(|cluster| cluster.metadata.name == name);
    if request.is_from_token() {
        if !may_register {
            return Err(format!("the token may not register clusters; it needs the group {}", agent::TOKEN_GROUP));
        }
        return register(request, user, name, present, clusters);
    }
    if *user != request.requester {
        return Err("an agent can renew only its own certificate".into());
    }
    match present.filter(|cluster| is_open(cluster) && rights::users(cluster).contains(user)) {
        Some(_) => Ok(Grant::Certificate),
        None => Err(format!("the requester is no longer the agent of {name}; register the cluster again")),
    }
}

fn register<'a>(
    request: &Request,
    user: &'a str,
    name: &'a str,
    present: Option<&'a Cluster>,
    clusters: &[Cluster],
) -> Result<Grant<'a>, String> {
    let id = &request.cluster_id;
    if user != agent::registered_user(name, &request.public_key) || id.is_empty() || id.len() > LONGEST_ID {
        return Err("a first certificate is issued only to `flotilla register`".into());
    }
    let bound: Vec<&str> = request.groups.iter().filter_map(|group| group.strip_prefix(BOUND_TOKEN_GROUP)).collect();
    if !bound.is_empty() && !bound.contains(&name) {
        return Err(format!("the token is for the cluster {} alone", bound.join(", ")));
    }
    if present.is_some_and(|cluster| cluster.metadata.annotation(agent::REQUEST) == Some(&request.uid)) {
        return Ok(Grant::Certificate);
    }
    if request.age_seconds > REGISTRATION_SECONDS {
        return Err(format!("the request is over {REGISTRATION_SECONDS} s old; run `flotilla register` again"));
    }
    if let Some(twin) = clusters.iter().find(|cluster| cluster.spec.id == *id && cluster.metadata.name != name) {
        return Err(format!("this cluster is a member already, as {}; remove that one first", twin.metadata.name));
    }
    match present {
        None => Ok(Grant::NewCluster { name, user }),
        Some(_) if bound.is_empty() => Err(format!(
            "the name {name} is taken; choose another or, if this is that cluster and it has lost its certificate, \
             use a token from `flotilla token create --cluster-name {name}`"
        )),
        Some(cluster) if !is_open(cluster) => Err(format!("{name} is in push mode or being removed; unjoin it first")),
        Some(cluster) if !["", id].contains(&&*cluster.spec.id) => {
            Err(format!("the name {name} is taken by another cluster; choose another, or unregister that one"))
        }
        Some(cluster) => Ok(Grant::Replacement { cluster, user }),
    }
}

fn is_open(cluster: &Cluster) -> bool {
    cluster.spec.sync_mode == SyncMode::Pull && !cluster.metadata.is_terminating()
}
