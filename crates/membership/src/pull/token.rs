//! Kubernetes's bootstrap tokens, with which a cluster asks for its agent's certificate.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_api::agent::{self, Allowance, BOUND_TOKEN_GROUP, MAX_CLUSTERS, TOKEN_GROUP};
use flotilla_object::{ObjectExt, Time};
use flotilla_runtime::builtin::SECRET;
use flotilla_runtime::{Client, Selection, clock, manifest};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use ring::rand::{SecureRandom, SystemRandom};
use serde_json::Value;

use crate::{DEFAULT_NAMESPACE, check_names, plane_id};

pub const USAGES: [&str; 2] = ["signing", "authentication"];
const TYPE: &str = "bootstrap.kubernetes.io/token";
const ALPHABET: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyz";
const GROUP_PREFIX: &str = "system:bootstrappers:";
const LONGEST_LIFE: Duration = Duration::from_secs(100 * 365 * 86_400);

/// `ID.SECRET`. Its `Debug` form has the id alone.
#[derive(Clone)]
pub struct Token {
    pub id: String,
    secret: String,
}

impl Token {
    fn random() -> Result<Self> {
        let mut text = String::new();
        while text.len() < 22 {
            let mut byte = [0];
            SystemRandom::new().fill(&mut byte).map_err(|_| anyhow!("the system gives no random numbers"))?;
            // Values beyond the alphabet are drawn again, so that every letter is as likely.
            text.extend(ALPHABET.get(usize::from(byte[0] % 64)).map(|letter| char::from(*letter)));
        }
        Ok(Self { secret: text.split_off(6), id: text })
    }

    pub fn whole(&self) -> String {
        format!("{}.{}", self.id, self.secret)
    }

    pub(super) fn secret(&self) -> &str {
        &self.secret
    }
}

impl FromStr for Token {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parts = text.trim().split_once('.').filter(|(id, secret)| is_word(id, 6) && is_word(secret, 16));
        let (id, secret) = parts.context("a token is 6 lower-case letters or digits, a dot, and 16 more")?;
        Ok(Self { id: id.into(), secret: secret.into() })
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.id)
    }
}

fn is_word(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| ALPHABET.contains(&byte))
}

/// What a token is good for.
#[derive(Clone, Debug)]
pub struct Terms {
    /// Zero for ever.
    pub ttl: Duration,
    pub usages: Vec<String>,
    pub groups: Vec<String>,
    pub description: String,
    /// The one cluster that it can register, even if that is registered already.
    pub cluster: Option<String>,
    /// How many clusters it admits; zero for any number.
    pub max_clusters: u16,
}

impl Terms {
    pub fn lasting(ttl: Duration) -> Self {
        let (usages, groups) = (USAGES.map(Into::into).into(), vec![TOKEN_GROUP.into()]);
        Self { ttl, usages, groups, description: String::new(), cluster: None, max_clusters: 1 }
    }
}

pub struct Listed {
    pub token: Token,
    pub expires: Option<Time>,
    pub usages: Vec<&'static str>,
    pub description: String,
    pub groups: String,
    pub allowance: Allowance,
}

pub async fn create(plane: &Client, terms: &Terms) -> Result<Token> {
    ensure!(terms.ttl <= LONGEST_LIFE, "--ttl is at most 100 years; 0 makes a token that never expires");
    for group in &terms.groups {
        let is_legal = |rest: &str| {
            (1..=256).contains(&rest.len())
                && rest.bytes().all(|byte| ALPHABET.contains(&byte) || b":-".contains(&byte))
                && !rest.ends_with([':', '-'])
        };
        let rule = "then lower-case letters, digits, ':' and '-'";
        ensure!(
            group.strip_prefix(GROUP_PREFIX).is_some_and(is_legal),
            "the group {group:?} must be {GROUP_PREFIX}, {rule}"
        );
    }
    terms.cluster.iter().try_for_each(|cluster| check_names(cluster, DEFAULT_NAMESPACE))?;
    plane_id(plane).await?;

    let (token, bound) = (Token::random()?, terms.cluster.iter().map(|name| format!("{BOUND_TOKEN_GROUP}{name}")));
    let groups: Vec<String> = terms.groups.iter().cloned().chain(bound).collect();
    let mut data = manifest::string_map(&[
        ("token-id", &token.id),
        ("token-secret", &token.secret),
        ("description", &terms.description),
        ("auth-extra-groups", &groups.join(",")),
    ]);
    if !terms.ttl.is_zero() {
        data.insert("expiration".into(), clock::now().plus_seconds(terms.ttl.as_secs().try_into()?).to_string());
    }
    data.extend(terms.usages.iter().map(|usage| (format!("usage-bootstrap-{usage}"), "true".into())));
    let (namespace, name) = agent::token_secret(&token.id);
    let annotations = manifest::string_map(&[(MAX_CLUSTERS, &terms.max_clusters.to_string())]);
    let metadata = ObjectMeta { annotations: Some(annotations), ..manifest::named(&name) };
    let secret = Secret { metadata, type_: Some(TYPE.into()), string_data: Some(data), ..Default::default() };
    plane.api(&SECRET, namespace).create::<Value>(&secret).await.context("cannot store the token")?;
    Ok(token)
}

/// Secrets that hold no valid token are left out, as the API server leaves them out.
pub async fn list(plane: &Client) -> Result<Vec<Listed>> {
    plane_id(plane).await?;
    let (namespace, _) = agent::token_secret("");
    let found: Vec<Value> = plane.api(&SECRET, namespace).list(&Selection::fields(format!("type={TYPE}"))).await?;
    let read = |secret: &Value| {
        let entry = |key: &str| {
            String::from_utf8_lossy(&BASE64_STANDARD.decode(secret.str_at(&["data", key])).unwrap_or_default())
                .into_owned()
        };
        Some(Listed {
            token: format!("{}.{}", entry("token-id"), entry("token-secret")).parse().ok()?,
            expires: entry("expiration").parse().ok(),
            usages: USAGES.into_iter().filter(|usage| entry(&format!("usage-bootstrap-{usage}")) == "true").collect(),
            description: entry("description"),
            groups: entry("auth-extra-groups"),
            allowance: Allowance::of(secret),
        })
    };
    Ok(found.iter().filter_map(read).collect())
}

/// The id in a whole token, or an id by itself.
pub fn id_of(text: &str) -> Result<String> {
    if is_word(text, 6) { Ok(text.into()) } else { Ok(text.parse::<Token>().context("give a token or its id")?.id) }
}

pub async fn delete(plane: &Client, id: &str) -> Result<()> {
    let (namespace, name) = agent::token_secret(id);
    let deleted = plane.api(&SECRET, namespace).delete_if(&name, |_| true).await?;
    deleted.map(drop).with_context(|| format!("there is no token {id}; `flotilla token list` shows those there are"))
}
