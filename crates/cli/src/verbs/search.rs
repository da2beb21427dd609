//! Reading the same objects from several clusters at once. One that fails hides none of the others.

mod watch;

use anyhow::{Error, Result, anyhow, ensure};
use flotilla_object::{ApiResource, ObjectExt};
use flotilla_runtime::{ApiError, Selection, discovery, discovery::Discovery};
use futures::{StreamExt, stream};
use serde_json::Value;

pub use self::watch::follow;
use super::scope::{Site, collection, escape, object_path};
use super::wanted::{self, Wanted};

/// How many clusters are asked at a time.
pub const AT_ONCE: usize = 64;
const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io,application/json";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Shape {
    #[default]
    Objects,
    /// The server's columns, with each object's metadata.
    Table,
    TableAndObjects,
}

/// What a name is taken for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Naming {
    #[default]
    Exact,
    /// The start of names, if no object has it whole.
    OrPrefix,
    /// A filter on a list, which gives a version to watch from, and may match nothing yet.
    Filter,
}

#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Empty for all.
    pub namespace: String,
    pub selection: Selection,
    pub shape: Shape,
    pub naming: Naming,
    pub chunk_size: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Row {
    pub cells: Vec<Value>,
    pub object: Value,
}

/// The objects of one kind from one cluster.
#[derive(Clone)]
pub struct Batch {
    pub site: Site,
    pub resource: ApiResource,
    pub query: Query,
    /// A table's column definitions; none if the server gave plain objects.
    pub columns: Vec<Value>,
    pub rows: Vec<Row>,
    pub version: String,
}

#[derive(Default)]
pub struct Found {
    /// In the order asked for, and then by cluster.
    pub batches: Vec<Batch>,
    pub faults: Vec<Error>,
    /// Named objects that are nowhere, or not in a cluster that was named.
    pub absent: Vec<Error>,
}

enum Miss {
    Kind,
    Object(ApiError),
    Failure(Error),
}

impl From<ApiError> for Miss {
    fn from(error: ApiError) -> Self {
        Self::Failure(error.into())
    }
}

pub async fn search(sites: &[Site], wanted: &[Wanted], query: &Query) -> Found {
    let ask = async |site| {
        let site: &Site = site;
        let served = discovery::fetch(&site.client).await.map_err(|error| site.blame(error))?;
        let reads = wanted.iter().map(|wanted| read(site, &served, wanted, query));
        Ok((site, stream::iter(reads).buffered(8).collect::<Vec<_>>().await.into_iter()))
    };
    let (mut found, mut answers) = (Found::default(), Vec::new());
    for answer in stream::iter(sites).map(ask).buffered(AT_ONCE).collect::<Vec<Result<_>>>().await {
        answer.map(|answer| answers.push(answer)).unwrap_or_else(|fault| found.faults.push(fault));
    }
    for wanted in wanted {
        let results = answers.iter_mut().filter_map(|(site, results)| Some((*site, results.next()?)));
        found.take(wanted, results.collect());
    }
    found
}

impl Found {
    fn take(&mut self, wanted: &Wanted, results: Vec<(&Site, Result<Vec<Batch>, Miss>)>) {
        let is_anywhere = results.iter().any(|(_, result)| result.is_ok());
        let is_known = results.iter().any(|(_, result)| !matches!(result, Err(Miss::Kind)));
        for (site, result) in results {
            match result {
                Ok(batches) => self.batches.extend(batches),
                Err(Miss::Failure(error)) => self.faults.push(site.blame(error)),
                Err(Miss::Object(error)) if site.is_named || !is_anywhere => self.absent.push(site.blame(error)),
                Err(Miss::Kind) if site.is_named || !is_known => {
                    let kind = &wanted.kind;
                    self.faults.push(site.blame(anyhow!("there is no type {kind:?}; see `flotilla api-resources`")));
                }
                Err(_) => {}
            }
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = (&Batch, &Row)> {
        self.batches.iter().flat_map(|batch| batch.rows.iter().map(move |row| (batch, row)))
    }

    pub fn all_faults(self) -> Vec<Error> {
        self.faults.into_iter().chain(self.absent).collect()
    }

    /// What to say of an empty result.
    pub fn nothing(&self, namespace: &str) -> String {
        match !namespace.is_empty() && self.batches.iter().all(|batch| batch.resource.namespaced) {
            true => format!("No resources found in {namespace} namespace."),
            false => "No resources found".into(),
        }
    }
}

async fn read(site: &Site, served: &Discovery, wanted: &Wanted, query: &Query) -> Result<Vec<Batch>, Miss> {
    let (mut batches, mut miss) = (Vec::new(), Miss::Kind);
    for resource in wanted::resolve(served, &wanted.kind) {
        let namespace = wanted.namespace.clone().unwrap_or_else(|| query.namespace.clone());
        let mut batch = Batch::new(site, resource, Query { namespace, ..query.clone() });
        match &wanted.name {
            None => batch.list().await?,
            Some(name) if query.naming == Naming::Filter => {
                batch.query.selection = Selection::named(name);
                batch.list().await?;
            }
            Some(name) => {
                let path = batch.path_of(name).map_err(Miss::Failure)?;
                match batch.fetch(&path).await {
                    Ok(answer) => batch.absorb(answer),
                    Err(error) if error.is_not_found() => {
                        if query.naming == Naming::OrPrefix && batch.list().await.is_ok() {
                            batch.rows.retain(|row| row.object.name().starts_with(name));
                        }
                        if batch.rows.is_empty() {
                            miss = Miss::Object(error);
                            continue;
                        }
                    }
                    Err(error) => return Err(error.into()),
                }
            }
        }
        batches.push(batch);
    }
    if batches.is_empty() { Err(miss) } else { Ok(batches) }
}

impl Batch {
    pub fn new(site: &Site, resource: &ApiResource, query: Query) -> Self {
        let (site, resource) = (site.clone(), resource.clone());
        Self { site, resource, query, columns: Vec::new(), rows: Vec::new(), version: String::new() }
    }

    /// Replaces the rows, unless it fails.
    pub async fn list(&mut self) -> Result<(), ApiError> {
        let (mut fresh, mut next) = (Self::new(&self.site, &self.resource, self.query.clone()), String::new());
        loop {
            let path = format!("{}&limit={}&continue={}", self.list_path(), self.query.chunk_size, escape(&next));
            let page = self.fetch(&path).await?;
            next = page.str_at(&["metadata", "continue"]).into();
            fresh.absorb(page);
            if next.is_empty() {
                *self = fresh;
                return Ok(());
            }
        }
    }

    pub fn list_path(&self) -> String {
        let Query { namespace, selection: Selection { labels, fields, .. }, .. } = &self.query;
        let path = collection(&self.resource, namespace);
        format!("{path}?labelSelector={}&fieldSelector={}&{}", escape(labels), escape(fields), self.inclusion())
    }

    pub fn accept(&self) -> &'static str {
        if self.query.shape == Shape::Objects { "application/json" } else { TABLE }
    }

    /// The rows in a table, a list or one object.
    pub fn rows_in(&self, mut answer: Value) -> Vec<Row> {
        let is_list = answer.kind().ends_with("List") && answer.kind() != self.resource.kind;
        let mut items =
            |field| if let Some(Value::Array(items)) = answer.remove_at(&[field]) { items } else { Vec::new() };
        let row = |cells, mut object: Value| {
            // The items of a list of a built-in kind come without these.
            object.set_at(&["apiVersion"], self.resource.api_version());
            object.set_at(&["kind"], &*self.resource.kind);
            Row { cells, object }
        };
        if is_list {
            return items("items").into_iter().map(|object| row(Vec::new(), object)).collect();
        } else if !is_table(&answer) {
            return vec![row(Vec::new(), answer)];
        }
        let rows = answer.list_at(&["rows"]).iter();
        rows.map(|it| row(it.list_at(&["cells"]).to_vec(), it["object"].clone())).collect()
    }

    fn absorb(&mut self, answer: Value) {
        if is_table(&answer) && self.columns.is_empty() {
            self.columns = answer.list_at(&["columnDefinitions"]).to_vec();
        }
        self.version = answer.resource_version().into();
        self.rows.extend(self.rows_in(answer));
    }

    fn path_of(&self, name: &str) -> Result<String> {
        let is_placed = !self.resource.namespaced || !self.query.namespace.is_empty();
        ensure!(
            is_placed,
            "a name needs a namespace; in place of -A give -n, or --field-selector metadata.name={name}"
        );
        Ok(format!("{}?{}", object_path(&self.resource, &self.query.namespace, name)?, self.inclusion()))
    }

    fn inclusion(&self) -> &'static str {
        if self.query.shape == Shape::TableAndObjects { "includeObject=Object" } else { "" }
    }

    async fn fetch(&self, path: &str) -> Result<Value, ApiError> {
        Ok(serde_json::from_slice(&self.site.client.get(path, self.accept()).await?)?)
    }
}

fn is_table(answer: &Value) -> bool {
    answer.kind() == "Table" && answer.group() == "meta.k8s.io"
}
