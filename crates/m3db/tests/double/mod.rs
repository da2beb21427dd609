//! A strict stand-in for M3: a coordinator's API, and the nodes behind it. It does no I/O, so that the decider's
//! simulation can call it and the end-to-end tests can serve it.

mod disks;
mod nodes;
mod placement;
mod wire;

use std::collections::{BTreeMap, BTreeSet};

use flotilla_object::ObjectExt;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use self::placement::Placement;

type Answer<T = Value> = Result<T, (u16, String)>;

#[derive(Clone, Default)]
pub struct M3 {
    pub placement: Option<Placement>,
    pub namespaces: BTreeMap<String, Value>,
    /// Each change that was made, as `METHOD PATH`.
    pub changes: Vec<String>,
    /// Each request that a careful client would not have sent.
    pub blunders: Vec<String>,
    /// No shard moves meanwhile.
    pub is_paused: bool,
    /// Changes under this path fail.
    pub failing: Option<&'static str>,
    /// The namespaces that the nodes have heard of.
    opened: BTreeSet<String>,
    /// The UIDs of the pods that have been Ready.
    started: BTreeSet<String>,
    /// The namespaces that each running node has, by its pod's UID. Only a restart takes one away.
    held: BTreeMap<String, BTreeSet<String>>,
    /// The UIDs of the pods whose watches are on revisions that etcd no longer has.
    deaf: BTreeSet<String>,
    disks: disks::Disks,
}

fn refuse<T>(code: u16, why: &str) -> Answer<T> {
    Err((code, why.into()))
}

impl M3 {
    /// `path` is under `/api/v1/services/m3db`.
    pub fn answer(&mut self, method: &str, path: &str, zone: &str, body: &Value) -> (u16, Value) {
        let (request, is_change) = (format!("{method} {path}"), method != "GET");
        if is_change && self.failing.is_some_and(|prefix| path.starts_with(prefix)) {
            return (500, json!({"status": "error", "error": "etcd is unwell"}));
        }
        match self.route(method, path, zone, body) {
            Ok(answer) => {
                self.changes.extend(is_change.then_some(request));
                (200, answer)
            }
            Err((code, why)) => {
                let is_routine = why == "placement does not exist" || why.starts_with("could not find db session");
                self.blunders.extend((!is_routine).then(|| format!("{request}: {why}")));
                (code, json!({"status": "error", "error": why}))
            }
        }
    }

    fn route(&mut self, method: &str, path: &str, zone: &str, body: &Value) -> Answer {
        let body = wire::request(method, path, body).map_err(|why| (400, why))?;
        let name = body.str_at(&["name"]);
        match (method, path) {
            ("GET", "/placement") => {
                self.placement.as_ref().map_or(refuse(404, "placement does not exist"), |it| Ok(it.to_json()))
            }
            ("POST", "/placement/init") if self.placement.is_some() => refuse(409, "key already has a value"),
            ("POST", "/placement/init") => Ok(self.placement.insert(Placement::new(&body, zone)?).to_json()),
            ("POST", "/placement/set") if body["confirm"] != true => refuse(400, "this is only a dry run"),
            ("POST", "/placement/set") => Ok(self.placement.insert(Placement::read(&body["placement"])?).to_json()),
            ("POST", "/placement" | "/placement/remove") => {
                let mut next = self.placement.clone().ok_or((500, "key not found".into()))?;
                next.change(path, &body, zone)?;
                Ok(self.placement.insert(next).to_json())
            }
            ("DELETE", "/placement") => deleted(self.placement.take(), "key not found"),
            ("GET", "/namespace") => Ok(self.registry()),
            ("POST", "/namespace") if self.namespaces.contains_key(name) => {
                refuse(409, "namespace with the same ID already exists")
            }
            ("POST", "/namespace") => {
                let options = wire::stored(&body["options"], self.namespaces.values()).map_err(|why| (400, why))?;
                self.namespaces.insert(name.into(), options);
                Ok(self.registry())
            }
            ("POST", "/namespace/ready") => {
                let options = self.namespaces.get_mut(name).ok_or((400, format!("namespace {name} not found")))?;
                if !self.opened.contains(name) || options.list_at(&["aggregationOptions", "aggregations"]).is_empty() {
                    return refuse(400, &format!("could not find db session for namespace: {name}"));
                }
                options["stagingState"]["status"] = "READY".into();
                Ok(json!({"ready": true}))
            }
            ("DELETE", _) if path.starts_with("/namespace/") => {
                let name = percent_decode_str(&path["/namespace/".len()..]).decode_utf8_lossy();
                deleted(self.namespaces.remove(&*name), "unable to find a namespace with specified name")
            }
            _ => refuse(404, "there is no such route"),
        }
    }

    /// Gives M3 an empty etcd, whose revisions start again.
    pub fn wipe_etcd(&mut self) {
        (self.placement, self.namespaces) = Default::default();
        self.deaf.extend(self.held.keys().cloned());
    }

    /// Whether any running node has the namespace.
    pub fn holds(&self, namespace: &str) -> bool {
        self.held.values().any(|names| names.contains(namespace))
    }

    fn registry(&self) -> Value {
        json!({"registry": {"namespaces": self.namespaces}})
    }

    /// Whether a sample that is sent now would be stored.
    pub fn takes_writes(&self) -> bool {
        let ready = self.namespaces.values().filter(|options| options["stagingState"]["status"] == "READY");
        let aggregations = ready.flat_map(|it| it.list_at(&["aggregationOptions", "aggregations"]));
        aggregations.filter(|it| it["aggregated"] == false).count() == 1
    }

    /// The pod of each instance, sorted.
    pub fn placed(&self) -> Vec<&str> {
        let mut pods: Vec<&str> = self.instances().map(|(_, instance)| instance.pod()).collect();
        pods.sort_unstable();
        pods
    }

    fn instances(&self) -> impl Iterator<Item = (&String, &placement::Instance)> {
        self.placement.iter().flat_map(|placement| &placement.instances)
    }
}

fn deleted<T>(removed: Option<T>, otherwise: &str) -> Answer {
    removed.map_or(refuse(404, otherwise), |_| Ok(json!({"deleted": true})))
}
