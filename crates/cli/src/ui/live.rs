//! Keeps one picture of the fleet, and streams to each page what changes in it.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use anyhow::Result;
use axum::{body::Body, extract::State, response::IntoResponse};
use flotilla_insight::{
    board::Row,
    forecast::Subject,
    load::{Board, Picture},
};
use futures::stream;
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::App;
use crate::rollout::print;

/// The least time between two pictures. One that takes longer to make is followed by as long a pause.
const PAUSE: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(2);
/// The page takes a longer silence for a lost connection.
const HEARTBEAT: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub struct Scene {
    pub is_confined: bool,
    /// Each is sent whole when it changes.
    parts: BTreeMap<&'static str, Value>,
    rows: Arc<BTreeMap<String, Row>>,
}

pub async fn keep(app: &App, namespace: String, publisher: watch::Sender<Arc<Scene>>) {
    let publish = |scene: Result<Scene>| {
        publisher.send_modify(|shown| match scene {
            Ok(scene) => *shown = scene.into(),
            Err(error) => drop(Arc::make_mut(shown).parts.insert("failure", format!("{error:#}").into())),
        });
    };
    let mut board = loop {
        match Board::start(&app.plane, namespace.clone()).await {
            Ok(board) => break board,
            Err(error) => publish(Err(error)),
        }
        sleep(RETRY).await;
    };
    loop {
        let began = Instant::now();
        publish(board.picture().await.map(|picture| Scene::of(app, &board, picture)));
        sleep(began.elapsed().clamp(PAUSE, RETRY)).await;
        board.changed().await;
    }
}

pub async fn stream(State(app): State<Arc<App>>) -> impl IntoResponse {
    let mut scenes = app.scene.clone();
    scenes.mark_changed();
    let lines = stream::unfold((scenes, Arc::<Scene>::default()), |(mut scenes, sent)| async move {
        timeout(HEARTBEAT, scenes.changed()).await.unwrap_or(Ok(())).ok()?;
        let scene = scenes.borrow_and_update().clone();
        Some((Ok::<_, Infallible>(format!("{}\n", scene.news_since(&sent))), (scenes, scene)))
    });
    ([(http::header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines))
}

impl Scene {
    fn of(app: &App, board: &Board, Picture { mut report, rows, policies, rollouts }: Picture) -> Self {
        let session = json!({
            "server": app.plane.server(), "readOnly": app.read_only, "isConfined": board.is_confined(),
            "namespace": Some(board.namespace()).filter(|it| !it.is_empty()), "usualNamespace": app.plane.default_namespace(),
        });
        // The rows tell more.
        report.overview.workloads.clear();
        let mut fleet = json!(report);
        for (index, cluster) in report.overview.clusters.iter().enumerate() {
            let shares = cluster.capacity.iter().filter_map(|(resource, usage)| Some((resource, usage.share()?)));
            fleet["clusters"][index]["load"] = json!(BTreeMap::from_iter(shares));
        }
        let rollouts = rollouts.iter().map(|policy| {
            let stages = print::stages(policy).into_iter().map(|(name, gates)| json!({"name": name, "gates": gates}));
            let mut rollout = print::report(policy);
            rollout["stages"] = stages.collect();
            rollout
        });
        let key = |Subject { group, kind, namespace, name }: &Subject| format!("{namespace} {name} {kind}.{group}");
        Self {
            is_confined: board.is_confined(),
            parts: [
                ("session", session),
                ("failure", Value::Null),
                ("fleet", fleet),
                ("policies", json!(policies)),
                ("rollouts", rollouts.collect()),
            ]
            .into(),
            rows: Arc::new(rows.into_iter().map(|row| (key(&row.object), row)).collect()),
        }
    }

    /// The session never changes, so it comes once, with all the rows.
    fn news_since(&self, sent: &Self) -> Value {
        let mut news =
            json!(BTreeMap::from_iter(self.parts.iter().filter(|(name, part)| sent.parts.get(*name) != Some(part))));
        let changed =
            self.rows.iter().filter(|(key, row)| sent.rows.get(*key) != Some(row)).map(|(key, row)| (key, Some(row)));
        let gone = sent.rows.keys().filter(|key| !self.rows.contains_key(*key)).map(|key| (key, None));
        let rows = BTreeMap::from_iter(changed.chain(gone));
        if !rows.is_empty() {
            news["rows"] = json!(rows);
        }
        news
    }
}
