//! Members that this process plays, each an HTTPS server on loopback. They are all alike, and run nothing.

mod answers;
mod objects;
mod writes;

use std::collections::VecDeque;
use std::fmt::Display;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result, bail};
use axum::{Router, routing::get};
use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_api::{keys::namespace, resources::CLUSTER};
use flotilla_runtime::{Client, Listener, builtin::SECRET, wait};
use rustls::ServerConfig;
use serde_json::{Value, json};
use tokio_rustls::TlsAcceptor;

use self::answers::{Own, World, answer, discovery};
pub use self::objects::facts;
use crate::fleet::{Fleet, PATIENCE};

#[derive(Clone, Copy)]
pub struct Size {
    pub nodes: usize,
    pub pods: usize,
}

pub struct Played {
    world: Arc<World>,
    certificate: String,
    tls: TlsAcceptor,
    /// The oldest first.
    servers: VecDeque<Server>,
}

struct Server {
    number: usize,
    own: Arc<Own>,
    listener: Listener,
}

pub fn name(number: impl Display) -> String {
    format!("played-{number}")
}

impl Played {
    /// They will claim to serve the APIs of `model`, a real server.
    pub async fn new(model: &Client, size: Size) -> Result<Self> {
        let world = Arc::new(World::new(model, size).await?);
        // The library's default is P-384, which takes ten times as long to verify as what clusters use.
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let certificate = rcgen::CertificateParams::new([Ipv4Addr::LOCALHOST.to_string()])?.self_signed(&key)?;
        let builder = ServerConfig::builder_with_provider(Arc::new(flotilla_runtime::cryptography()));
        let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
        let mut tls = builder.with_single_cert(vec![certificate.der().clone()], key.into())?;
        tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Self { world, certificate: certificate.pem(), tls: Arc::new(tls).into(), servers: VecDeque::new() })
    }

    /// Starts one more, and gives it a Cluster and a Secret as `flotilla join` would.
    pub async fn add(&mut self, fleet: &Fleet) -> Result<()> {
        let number = self.servers.back().map_or(0, |server| server.number + 1);
        let own = Arc::<Own>::default();
        let router = Router::new().route("/api", get(discovery)).route("/apis", get(discovery)).fallback(answer);
        let router = router.with_state((self.world.clone(), own.clone()));
        let listener = Listener::start((Ipv4Addr::LOCALHOST, 0).into(), Some(self.tls.clone()), router).await?;
        let address = listener.address;
        self.servers.push_back(Server { number, own, listener });

        let [token, authority] = ["any", &self.certificate].map(|text| BASE64_STANDARD.encode(text));
        let (metadata, reference) =
            (json!({"name": name(number)}), json!({"namespace": namespace::SYSTEM, "name": name(number)}));
        let secret = json!({"metadata": metadata, "data": {"token": token, "caBundle": authority}});
        fleet.plane.api(&SECRET, namespace::SYSTEM).create::<Value>(&secret).await?;
        let spec = json!({"syncMode": "Push", "apiEndpoint": format!("https://{address}"), "secretRef": reference});
        let clusters = fleet.plane.api(&CLUSTER, "").managed_by("benchmark");
        Ok(clusters.create::<Value>(&json!({"metadata": metadata, "spec": spec})).await.map(drop)?)
    }

    /// A new one joins, and the oldest leaves.
    pub async fn replace_oldest(&mut self, fleet: &Fleet) -> Result<()> {
        self.add(fleet).await?;
        let Server { number, listener, .. } = self.servers.pop_front().context("there is no member")?;
        let (name, clusters) = (name(number), fleet.plane.api(&CLUSTER, ""));
        clusters.delete_if(&name, |_| true).await?;
        let has_gone =
            async || clusters.get::<Value>(&name).await?.is_none().then_some(()).context("it is still there");
        wait::until("a member to leave", PATIENCE, has_gone).await?;
        fleet.plane.api(&SECRET, namespace::SYSTEM).delete_if(&name, |_| true).await?;
        listener.stop().await;
        Ok(())
    }

    pub fn numbers(&self) -> Vec<usize> {
        self.servers.iter().map(|server| server.number).collect()
    }

    /// Has the oldest pass or fail its probes.
    pub fn set_ready(&self, is_ready: bool) {
        self.servers.front().iter().for_each(|server| server.own.is_unready.store(!is_ready, Ordering::Relaxed));
    }

    /// On every member, a node's status is written with nothing new but the time.
    pub fn heartbeat(&self, number: usize) {
        self.world.announce(&self.world.nodes, "MODIFIED", number);
    }

    /// Every member gets a pod, which later lists do not hold.
    pub fn add_pod(&self, number: usize) {
        self.world.announce(&self.world.pods, "ADDED", number);
    }

    /// How many requests they have had together.
    pub fn requests(&self) -> usize {
        self.world.requests.load(Ordering::Relaxed)
    }

    /// How many objects have been created on them together.
    pub fn copies(&self) -> usize {
        self.world.created.load(Ordering::Relaxed)
    }

    /// Fails if they were asked what they cannot answer, since the figures would then be those of retries.
    pub fn check(&self) -> Result<()> {
        match self.world.unanswered.get() {
            Some(request) => bail!("the played members cannot answer {request}; teach them in played/answers.rs"),
            None => Ok(()),
        }
    }
}
