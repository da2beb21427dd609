//! Lists and their pages: member after member, each as it was when the first page was read.

use std::collections::BTreeMap;

use flotilla_object::ObjectExt;
use flotilla_plan::cluster::search::{Cursor, Position};
use serde_json::{Value, json};

use super::super::answer::{self, Answer, Refusal};
use super::super::call::{Call, pair};
use super::{Gathered, Union, query};

impl Union {
    pub(super) async fn list(&self, call: &Call) -> Answer {
        let limit = call.parameter("limit").map_or(Ok(0), |limit| limit.parse::<usize>());
        let limit = limit.map_err(|_| Refusal::new(400, "limit must be a whole number"))?;
        let (Cursor { position, cluster: first, mut token }, mut pages, warnings) = self.begin(call, limit).await?;
        let (mut list, mut items, mut next) = (Value::Null, Vec::new(), None);
        let mut room = if limit == 0 { usize::MAX } else { limit };
        for (cluster, version) in position.0.range(first..) {
            let cursor = |token| Some(Cursor { position: position.clone(), cluster: cluster.clone(), token });
            let mut page = match pages.remove(cluster) {
                Some(page) if page.list_at(&[entries(&page)]).len() <= room => page,
                _ if room == 0 => {
                    next = cursor(String::new());
                    break;
                }
                _ => self.page(call, cluster, version, &std::mem::take(&mut token), limit.min(room)).await.map_err(
                    |why| {
                        Refusal::new(
                            410,
                            format!(
                                "the list cannot go on in the cluster {cluster}, so start it again: {}",
                                why.message
                            ),
                        )
                    },
                )?,
            };
            let Value::Array(found) = page.remove_at(&[entries(&page)]).unwrap_or(json!([])) else { continue };
            room = room.saturating_sub(found.len());
            items.extend(found.into_iter().filter_map(|item| self.marked(item, entries(&page), cluster)));
            let rest = page.str_at(&["metadata", "continue"]).to_owned();
            if list.is_null() {
                list = page;
            }
            if !rest.is_empty() {
                next = cursor(rest);
                break;
            }
        }
        if list.is_null() {
            list = json!({"apiVersion": self.path.api_version, "kind": format!("{}List", self.kind)});
        }
        list["metadata"] = json!({"resourceVersion": position.text()});
        next.into_iter().for_each(|next| list["metadata"]["continue"] = next.text().into());
        list.set_at(&[entries(&list)], items);
        Ok(answer::json(&list, &warnings))
    }

    /// Where the page begins. For a first one, all members are read at once, since it must tell the version of each.
    async fn begin(
        &self,
        call: &Call,
        limit: usize,
    ) -> Result<(Cursor, BTreeMap<String, Value>, Vec<String>), Refusal> {
        if let Some(token) = call.parameter("continue").filter(|token| !token.is_empty()) {
            let cursor =
                Cursor::read(&token).ok_or_else(|| Refusal::new(400, "the continue token is not one of this API's"))?;
            if !cursor.position.0.keys().all(|cluster| self.scope.contains_key(cluster)) {
                return Err(Refusal::new(410, "the clusters have changed since the list began, so start it again"));
            }
            return Ok((cursor, BTreeMap::new(), Vec::new()));
        }
        // The latest state serves for any other resourceVersion, which asks only for nothing older.
        let exact = match call.parameter("resourceVersionMatch").is_some_and(|rule| rule == "Exact") {
            true => call.parameter("resourceVersion").and_then(|text| Position::read(&text)),
            false => Some(Position::default()),
        };
        let exact = &exact.ok_or_else(|| Refusal::new(410, "the resourceVersion is not one of this API's"))?;
        let first = |cluster: String| async move {
            self.page(call, &cluster, exact.0.get(&cluster).map_or("", String::as_str), "", limit).await
        };
        let gathered = Gathered::from(self.clusters(), first).await.any()?;
        let versions = gathered.found.iter().map(|(cluster, page)| (cluster.clone(), page.resource_version().into()));
        let (cursor, warnings) =
            (Cursor { position: Position(versions.collect()), ..Cursor::default() }, gathered.warnings());
        Ok((cursor, gathered.found.into_iter().collect(), warnings))
    }

    async fn page(
        &self,
        call: &Call,
        cluster: &str,
        version: &str,
        token: &str,
        limit: usize,
    ) -> Result<Value, Refusal> {
        let from = match (token, version) {
            ("", "") => String::new(),
            ("", version) => pair("resourceVersion", version) + "resourceVersionMatch=Exact&",
            (token, _) => pair("continue", token),
        };
        let target = format!("{}?{}{from}limit={limit}", self.path.whole(), query(call));
        self.members.read(cluster, &self.reader, &target, call.json_forms()).await
    }

    fn marked(&self, mut entry: Value, of: &str, cluster: &str) -> Option<Value> {
        let object = if of == "rows" { entry.at_mut(&["object"])? } else { &mut entry };
        let position = Position::of(cluster, object.resource_version());
        self.mark(object, cluster, &position).then_some(entry)
    }
}

fn entries(list: &Value) -> &'static str {
    if list.kind() == "Table" { "rows" } else { "items" }
}
