//! What the keeper's process does, round after round.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use flotilla_install::external_etcd::own::Upkeep;
use flotilla_runtime::{Client, Listener, Metrics, clock, status};
use tokio::sync::watch;
use tokio::time::sleep;

use super::renewal::renew_due;

const PAUSE: Duration = Duration::from_secs(10);
/// How many seconds the certificates may go unread, since an installer may change them.
const RENEWAL_PERIOD: i64 = 60;
const PAUSE_IN_TROUBLE: Duration = Duration::from_secs(2);

/// Goes on until the future is dropped. `renew` names the installation, in the namespace of this pod's account.
///
/// It is ready while nothing is wrong. Otherwise the last thing told is what is wrong, etcd first.
pub async fn keep(
    mut upkeep: Option<Upkeep>,
    renew: Option<&str>,
    listen: SocketAddr,
    tell: impl Fn(&str),
) -> Result<()> {
    let (obstacle, shown) = watch::channel(Some("starting".to_owned()));
    let router = status::router(move || shown.borrow().clone(), &Metrics::default());
    let _listener = Listener::start(listen, None, router).await?;
    let host = match renew {
        Some(name) => Some((Client::connect(None, None).await?, name)),
        None => None,
    };
    let last = RefCell::new(String::new());
    let tell = |line: &str| {
        if last.replace(line.into()) != line {
            tell(line);
        }
    };
    let mut next_renewal = clock::now();
    loop {
        let mut troubles = Vec::new();
        if let Some(upkeep) = &mut upkeep {
            troubles.extend(upkeep.round(&tell).await.unwrap_or_else(|error| Some(format!("{error:#}"))));
        }
        if let Some((client, name)) = host.as_ref().filter(|_| next_renewal <= clock::now()) {
            match renew_due(client, client.default_namespace(), name).await {
                Ok((changes, due)) => {
                    changes.iter().for_each(|change| tell(&format!("for new certificates, {change}")));
                    let latest = clock::now().plus_seconds(RENEWAL_PERIOD);
                    next_renewal = due.map_or(latest, |due| due.min(latest));
                }
                Err(error) => troubles.push(format!("cannot renew the certificates: {error:#}")),
            }
        }
        let trouble = (!troubles.is_empty()).then(|| troubles.join("; "));
        let pause = if trouble.is_some() { PAUSE_IN_TROUBLE } else { PAUSE };
        if obstacle.send_replace(trouble.clone()).is_some() || trouble.is_some() {
            tell(trouble.as_deref().unwrap_or("all is well"));
        }
        sleep(pause).await;
    }
}
