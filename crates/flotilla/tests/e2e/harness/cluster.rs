//! One API server, as a test uses it.

use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use flotilla_object::{ObjectExt, yaml};
use flotilla_runtime::discovery::{self, Discovery};
use flotilla_runtime::{Api, Client, Selection};
use serde_json::{Value, json};

use super::{block_on, eventually, pattern};

/// Kinds are named as in `Deployment` or `Widget.example.com`. In YAML, `$NS` stands for the namespace.
#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
    /// For objects that name no other.
    pub namespace: String,
    served: Arc<Mutex<Discovery>>,
}

impl Cluster {
    pub fn connect(kubeconfig: &Path, context: &str) -> Self {
        let client = block_on(Client::connect(Some(kubeconfig), Some(context))).unwrap();
        Self { client, namespace: "default".into(), served: Arc::default() }
    }

    /// The same server with another namespace; an empty one lists all.
    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    /// Server-side applies every document.
    #[track_caller]
    pub fn apply(&self, documents: &str) {
        if let Err(error) = self.try_apply(documents) {
            panic!("{error:#}");
        }
    }

    pub fn try_apply(&self, documents: &str) -> Result<()> {
        for object in yaml::objects(documents.replace("$NS", &self.namespace).as_bytes())? {
            let namespace = Some(object.namespace()).filter(|named| !named.is_empty()).unwrap_or(&self.namespace);
            let api = self.within(namespace).api(&format!("{}.{}", object.kind(), object.group()));
            block_on(api.apply::<Value>(&object)).with_context(|| format!("{} {}", object.kind(), object.name()))?;
        }
        Ok(())
    }

    /// Applies a merge patch.
    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: &str) -> Value {
        block_on(self.api(kind).merge_patch(name, &self.parse(patch))).unwrap()
    }

    #[track_caller]
    pub fn delete(&self, kind: &str, name: &str) {
        block_on(self.api(kind).delete_if(name, |_| true)).unwrap().expect("nothing to delete");
    }

    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Option<Value> {
        block_on(self.api(kind).get(name)).unwrap()
    }

    #[track_caller]
    pub fn list(&self, kind: &str) -> Vec<Value> {
        block_on(self.api(kind).list(&Selection::all())).unwrap()
    }

    /// The object, if it matches now: a map matches any superset, `null` absence, and a list item by item.
    pub fn check(&self, kind: &str, name: &str, pattern: &str) -> Result<Value> {
        let object = block_on(self.api(kind).get(name))?.context("it does not exist")?;
        pattern::check(&self.parse(pattern), &object, "")?;
        Ok(object)
    }

    /// Waits until the object matches, as in [`Self::check`].
    #[track_caller]
    pub fn expect(&self, kind: &str, name: &str, pattern: &str) -> Value {
        eventually(&format!("{kind} {name}"), || self.check(kind, name, pattern))
    }

    /// Waits until a Deployment's binding reports these ready replicas, one count for each of its clusters.
    #[track_caller]
    pub fn expect_ready(&self, deployment: &str, counts: &[i64]) {
        let items = Vec::from_iter(counts.iter().map(|count| json!({"status": {"availableReplicas": count}})));
        let pattern = json!({"status": {"aggregatedStatus": items}}).to_string();
        self.expect("ResourceBinding", &format!("{deployment}-deployment"), &pattern);
    }

    #[track_caller]
    pub fn expect_absent(&self, kind: &str, name: &str) {
        eventually(&format!("{kind} {name} to go"), || {
            let object: Option<Value> = block_on(self.api(kind).get(name))?;
            ensure!(object.is_none(), "it is still there: {}", object.unwrap_or_default());
            Ok(())
        });
    }

    /// Waits for a condition with this status, whose message holds `text`.
    #[track_caller]
    pub fn expect_condition(&self, kind: &str, name: &str, condition: &str, status: bool, text: &str) {
        eventually(&format!("{condition} on {kind} {name}"), || {
            let object = self.check(kind, name, "{}")?;
            let conditions = object.list_at(&["status", "conditions"]);
            let found = conditions.iter().find(|found| found["type"] == condition).context("it has none")?;
            ensure!((found["status"] == "True") == status && found.str_at(&["message"]).contains(text), "{found}");
            Ok(())
        });
    }

    /// Waits for an event about the object of this name, whose message holds `text`.
    #[track_caller]
    pub fn expect_event(&self, name: &str, text: &str) {
        eventually(&format!("an event on {name} about {text:?}"), || {
            let events = self.list("Event.");
            let own = events.iter().filter(|event| event["involvedObject"]["name"] == name);
            let messages: Vec<&str> = own.map(|event| event.str_at(&["message"])).collect();
            ensure!(messages.iter().any(|message| message.contains(text)), "there are only {messages:?}");
            Ok(())
        });
    }

    /// For the verbs that have no shorthand here. It waits for a kind whose CRD is new.
    #[track_caller]
    pub fn api(&self, kind: &str) -> Api {
        let (kind, group) = kind.split_once('.').map_or((kind, None), |(kind, group)| (kind, Some(group)));
        let find = || {
            let served = self.served.lock().unwrap();
            served.stored().find(|known| known.kind == kind && group.is_none_or(|group| known.group == group)).cloned()
        };
        let resource = eventually(&format!("the kind {kind}"), || {
            if find().is_none() {
                *self.served.lock().unwrap() = block_on(discovery::fetch(&self.client))?;
            }
            find().context("it is not served")
        });
        self.client.api(&resource, &self.namespace)
    }

    fn parse(&self, text: &str) -> Value {
        yaml::documents(text.replace("$NS", &self.namespace).as_bytes()).unwrap().pop().unwrap_or_else(|| json!({}))
    }
}
