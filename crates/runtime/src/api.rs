//! The verbs on one kind of object.

use bytes::Bytes;
use flotilla_object::{ApiResource, ObjectExt, ObjectMeta};
use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json, value::RawValue};

use crate::{
    ApiError, Client,
    body::{Body, decode, encode, stamp},
    client::JSON,
};

/// Names our writes in `managedFields` and in admission requests.
pub const FIELD_MANAGER: &str = "flotilla";

const MERGE: &str = "application/merge-patch+json";
const APPLY: &str = "application/apply-patch+yaml";
const PAGE_SIZE: usize = 500;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

type Result<T> = std::result::Result<T, ApiError>;

/// Which objects to list or watch, and how much of them.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub labels: String,
    pub fields: String,
    pub metadata_only: bool,
}

impl Selection {
    pub fn all() -> Self {
        Self::default()
    }

    pub fn labels(selector: impl Into<String>) -> Self {
        Self { labels: selector.into(), ..Self::default() }
    }

    pub fn fields(selector: impl Into<String>) -> Self {
        Self { fields: selector.into(), ..Self::default() }
    }

    pub fn named(name: &str) -> Self {
        let escaped = name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
        Self::fields(format!("metadata.name={escaped}"))
    }

    pub fn metadata_only(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    pub(crate) fn query(&self) -> String {
        format!("labelSelector={}&fieldSelector={}", escape(&self.labels), escape(&self.fields))
    }

    /// The Accept header; `suffix` is `List` for a list and empty for a watch.
    pub(crate) fn accept(&self, suffix: &str) -> String {
        match self.metadata_only {
            true => format!("{JSON};as=PartialObjectMetadata{suffix};g=meta.k8s.io;v=v1,{JSON}"),
            false => JSON.to_owned(),
        }
    }
}

/// A deletion of the object with this UID and no later one of its name.
#[derive(Clone, Copy, Debug)]
pub struct Deletion<'a> {
    pub uid: &'a str,
    pub resource_version: Option<&'a str>,
    pub manner: Manner,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Manner {
    #[default]
    Background,
    /// The object stays until what it owns has gone.
    Foreground,
    /// For an object that is being deleted already: it ends the grace period, and leaves the rest as it was asked for.
    WithoutGrace,
}

impl<'a> Deletion<'a> {
    pub fn of(uid: &'a str) -> Self {
        Self { uid, resource_version: None, manner: Manner::Background }
    }

    /// Only if nothing has changed since the decision to delete was made.
    pub fn unchanged(uid: &'a str, resource_version: &'a str) -> Self {
        Self { resource_version: Some(resource_version), ..Self::of(uid) }
    }
}

/// Items stay unparsed, so that one which cannot be decoded does not fail the rest.
#[derive(Deserialize)]
pub(crate) struct Page<'a> {
    #[serde(default)]
    pub metadata: PageMeta,
    #[serde(borrow)]
    pub items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PageMeta {
    pub resource_version: String,
    #[serde(rename = "continue")]
    pub next: String,
}

/// Bodies may be of any serde type; `apiVersion` and `kind` are filled in.
#[derive(Clone)]
pub struct Api {
    pub(crate) client: Client,
    pub(crate) resource: ApiResource,
    pub(crate) path: String,
    dry_run: bool,
    manager: &'static str,
}

impl Api {
    pub(crate) fn new(client: Client, resource: &ApiResource, namespace: &str) -> Self {
        let mut path = match &*resource.group {
            "" => format!("/api/{}", escape(&resource.version)),
            group => format!("/apis/{}/{}", escape(group), escape(&resource.version)),
        };
        if resource.namespaced && !namespace.is_empty() {
            path += &format!("/namespaces/{}", escape(namespace));
        }
        path += &format!("/{}", escape(&resource.plural));
        Self { client, resource: resource.clone(), path, dry_run: false, manager: FIELD_MANAGER }
    }

    /// Writes are checked by the server, admission included, and not stored.
    pub fn dry_run(self) -> Self {
        Self { dry_run: true, ..self }
    }

    /// Writes under another name than [`FIELD_MANAGER`], whose writes some webhooks let by unseen.
    pub fn managed_by(self, manager: &'static str) -> Self {
        Self { manager, ..self }
    }

    pub async fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        missing_as_none(self.client.get_json(&self.object_path(name, "")?).await)
    }

    /// As [`Self::get`], but a kind that is not served is an error, so `None` proves that the object is gone.
    pub async fn get_served<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        match self.client.get_json(&self.object_path(name, "")?).await {
            Err(ApiError::Refused { code: 404, message, .. }) if message.ends_with("\" not found") => Ok(None),
            other => other.map(Some),
        }
    }

    /// Reads a subresource, such as `scale`.
    pub async fn get_at<T: DeserializeOwned>(&self, name: &str, subresource: &str) -> Result<T> {
        self.client.get_json(&self.object_path(name, subresource)?).await
    }

    pub async fn list<T: DeserializeOwned>(&self, selection: &Selection) -> Result<Vec<T>> {
        self.list_by(selection, |json| serde_json::from_value(stamp(&self.resource, serde_json::from_str(json)?))).await
    }

    /// `read` gets each item's JSON, which may lack its `apiVersion` and `kind`.
    pub async fn list_by<T>(
        &self,
        selection: &Selection,
        read: impl Fn(&str) -> serde_json::Result<T>,
    ) -> Result<Vec<T>> {
        let (mut found, mut next) = (Vec::new(), String::new());
        loop {
            let bytes = self.page(selection, &next).await?;
            let page: Page = decode(&bytes)?;
            for item in page.items.iter().flatten() {
                found.push(read(item.get())?);
            }
            next = page.metadata.next;
            if next.is_empty() {
                return Ok(found);
            }
        }
    }

    pub async fn create<T: DeserializeOwned>(&self, object: &impl Serialize) -> Result<T> {
        self.write(Method::POST, &self.path, JSON, Body::new(&self.resource, object)?.json).await
    }

    /// A POST to a subresource, such as a pod's `binding`. The body is sent as it is.
    pub async fn create_at<T: DeserializeOwned>(&self, name: &str, subresource: &str, body: &Value) -> Result<T> {
        self.write(Method::POST, &self.object_path(name, subresource)?, JSON, encode(body)?).await
    }

    /// A whole-object update, which must carry the resourceVersion that it was based on.
    pub async fn replace<T: DeserializeOwned>(&self, object: &impl Serialize) -> Result<T> {
        self.put(Body::new(&self.resource, object)?, "").await
    }

    pub async fn replace_status<T: DeserializeOwned>(&self, object: &impl Serialize) -> Result<T> {
        self.put(Body::new(&self.resource, object)?, "status").await
    }

    /// A patch that holds `metadata.resourceVersion` is conditional on it.
    pub async fn merge_patch<T: DeserializeOwned>(&self, name: &str, patch: &Value) -> Result<T> {
        self.write(Method::PATCH, &self.object_path(name, "")?, MERGE, encode(patch)?).await
    }

    pub async fn merge_patch_status<T: DeserializeOwned>(&self, name: &str, patch: &Value) -> Result<T> {
        self.merge_patch_at(name, "status", patch).await
    }

    pub async fn merge_patch_at<T: DeserializeOwned>(&self, name: &str, subresource: &str, patch: &Value) -> Result<T> {
        self.write(Method::PATCH, &self.object_path(name, subresource)?, MERGE, encode(patch)?).await
    }

    /// Server-side apply, taking over the fields that others hold.
    pub async fn apply<T: DeserializeOwned>(&self, object: &impl Serialize) -> Result<T> {
        let Body { json, meta } = Body::new(&self.resource, object)?;
        self.write(Method::PATCH, &self.object_path(meta.name(), "")?, APPLY, json).await
    }

    /// Gives the server's answer, or `None` if the object was gone already.
    pub async fn delete(&self, name: &str, deletion: Deletion<'_>) -> Result<Option<Value>> {
        let (policy, grace) = match deletion.manner {
            Manner::Background => (Some("Background"), None),
            Manner::Foreground => (Some("Foreground"), None),
            Manner::WithoutGrace => (None, Some(0)),
        };
        let options = json!({
            "propagationPolicy": policy,
            "gracePeriodSeconds": grace,
            "preconditions": {"uid": deletion.uid, "resourceVersion": deletion.resource_version},
            // Options in the query are ignored when there is a body.
            "dryRun": self.dry_run.then_some(["All"]),
        });
        missing_as_none(self.write(Method::DELETE, &self.object_path(name, "")?, JSON, encode(&options)?).await)
    }

    /// Reads the object, and deletes that very one if it is `chosen`. `None` if nothing was deleted.
    pub async fn delete_if(&self, name: &str, chosen: impl FnOnce(&Value) -> bool) -> Result<Option<Value>> {
        match self.get(name).await?.filter(chosen) {
            Some(live) => self.delete(name, Deletion::of(live.uid())).await,
            None => Ok(None),
        }
    }

    /// Takes our finalizer off an object, if it is there and the object is still as `meta` has it.
    pub async fn drop_finalizer(&self, meta: &ObjectMeta, finalizer: &str) -> Result<()> {
        if !meta.has_finalizer(finalizer) {
            return Ok(());
        }
        let others: Vec<&String> = meta.finalizers.iter().filter(|held| *held != finalizer).collect();
        let patch = json!({"metadata": {"resourceVersion": meta.resource_version, "finalizers": others}});
        missing_as_none(self.merge_patch::<IgnoredAny>(&meta.name, &patch).await).map(drop)
    }

    /// Streaming lists would be lighter, but fail on etcd 3.4 and before Kubernetes 1.32.
    pub(crate) async fn page(&self, selection: &Selection, next: &str) -> Result<Bytes> {
        let path = format!("{}?limit={PAGE_SIZE}&continue={}&{}", self.path, escape(next), selection.query());
        self.client.patient().get(&path, &selection.accept("List")).await
    }

    /// These names would address the collection or its parent, whatever the escaping.
    fn object_path(&self, name: &str, subresource: &str) -> Result<String> {
        if matches!(name, "" | "." | "..") || name.contains('/') {
            return Err(ApiError::Malformed(format!("{name:?} is not a name that a {} can have", self.resource.kind)));
        }
        let joint = if subresource.is_empty() { "" } else { "/" };
        Ok(format!("{}/{}{joint}{subresource}", self.path, escape(name)))
    }

    async fn put<T: DeserializeOwned>(&self, Body { json, meta }: Body, subresource: &str) -> Result<T> {
        if meta.resource_version().is_empty() {
            return Err(ApiError::Malformed(format!("an update of {:?} needs its resourceVersion", meta.name())));
        }
        self.write(Method::PUT, &self.object_path(meta.name(), subresource)?, JSON, json).await
    }

    async fn write<T: DeserializeOwned>(&self, method: Method, path: &str, content: &str, body: Vec<u8>) -> Result<T> {
        let force = if content == APPLY { "&force=true" } else { "" };
        let dry_run = if self.dry_run { "&dryRun=All" } else { "" };
        let path = format!("{path}?fieldManager={}{force}{dry_run}", escape(self.manager));
        decode(&self.client.send(method, &path, content, body).await?)
    }
}

pub(crate) fn escape(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, ESCAPED)
}

fn missing_as_none<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}
