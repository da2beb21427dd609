//! `flotilla ui`: serves the page in `web/src` on loopback, and answers it with the user's own rights.
//!
//! ```text
//! watches -> live::keep -> one stream to each page
//! the page's questions -> details, actions -> what `why`, `plan`, `drain` and `rollout` call
//! ```

mod actions;
mod activity;
mod assets;
mod details;
mod guard;
mod live;
mod reply;

use std::{
    io::Write,
    net::SocketAddr,
    process::{Command, Stdio},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use axum::{
    Router,
    extract::DefaultBodyLimit,
    middleware,
    routing::{get, post},
};
use flotilla_runtime::{Client, shutdown};
use tempfile::NamedTempFile;
use tokio::{net::TcpListener, sync::watch};

use self::{guard::Guard, live::Scene};
use crate::{
    plane::PlaneFlags,
    terminal::{aside, say, warn},
    verbs::scope::namespace_name,
};

const BODY_LIMIT_MIB: usize = 8;

/// See the whole fleet in a browser
///
/// It serves the page on loopback until you stop it, and acts with your kubeconfig. Keep the address that it prints to
/// yourself, since its token gives your rights.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  flotilla ui
  flotilla ui -n shop --read-only
  flotilla ui --no-open --listen 127.0.0.1:8080")]
pub struct Args {
    /// A loopback address and a port; port 0 is any that is free
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:0", value_parser = loopback)]
    listen: SocketAddr,
    /// Only print the address
    #[arg(long)]
    no_open: bool,
    /// Offer no action that changes anything
    #[arg(long)]
    read_only: bool,
    /// Only this namespace [default: all, or the context's if your rights end there]
    #[arg(short, long, value_parser = namespace_name)]
    namespace: Option<String>,
    #[command(flatten)]
    plane: PlaneFlags,
}

/// What every request has.
struct App {
    plane: Client,
    read_only: bool,
    scene: watch::Receiver<Arc<Scene>>,
}

fn loopback(text: &str) -> Result<SocketAddr> {
    let address: SocketAddr =
        text.replacen("localhost:", "127.0.0.1:", 1).parse().context("write it as 127.0.0.1:8080")?;
    ensure!(
        address.ip().is_loopback(),
        "the page acts with your rights, so it is served on loopback only; use `ssh -L`"
    );
    Ok(address)
}

pub async fn run(args: Args) -> Result<()> {
    let (plane, stopping) = (Client::new(&args.plane.config().await?)?, shutdown::on_signal()?);
    let listener = TcpListener::bind(args.listen).await;
    let listener =
        listener.with_context(|| format!("cannot listen on {}; choose another port with --listen", args.listen))?;
    let (guard, (publisher, scene)) = (Guard::new(listener.local_addr()?), watch::channel(Arc::default()));
    let address = guard.address();
    let app = Arc::new(App { plane, read_only: args.read_only, scene });
    let server = tokio::spawn(axum::serve(listener, router(app.clone(), guard)).into_future());

    say(&address);
    aside("Serving until Ctrl-C. Keep that address to yourself.");
    let opened = (!args.no_open).then(|| open(&address));
    opened
        .iter()
        .filter_map(|it| it.as_ref().err())
        .for_each(|error| warn(&format!("{error:#}; open the address yourself")));
    tokio::select! {
        () = live::keep(&app, args.namespace.unwrap_or_default(), publisher) => Ok(()),
        () = stopping.cancelled() => Ok(()),
        ended = server => Ok(ended??),
    }
}

fn router(app: Arc<App>, guard: Guard) -> Router {
    Router::new()
        .route("/api/live", get(live::stream))
        .route("/api/object", get(details::object))
        .route("/api/activity", get(activity::of_object))
        .route("/api/log", get(activity::log))
        .route("/api/cluster", get(details::cluster).post(actions::cluster))
        .route("/api/drain", get(details::drain))
        .route("/api/releases", get(details::releases))
        .route("/api/plan", post(details::plan))
        .route("/api/rollout", post(actions::rollout))
        .fallback(get(assets::serve))
        .layer(DefaultBodyLimit::max(BODY_LIMIT_MIB << 20))
        .layer(middleware::from_fn_with_state(Arc::new(guard), guard::check))
        .with_state(app)
}

/// Every user can read a command's arguments, so the browser is given a private file that leads to the address.
fn open(address: &str) -> Result<NamedTempFile> {
    let mut page = tempfile::Builder::new().prefix("flotilla-ui-").suffix(".html").tempfile()?;
    write!(page, "<!doctype html><meta http-equiv=refresh content=\"0; url={address}\">")?;
    let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let started =
        Command::new(opener).arg(page.path()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    started.with_context(|| format!("cannot start {opener}"))?;
    Ok(page)
}
