use std::{net::TcpListener, time::Duration};

use anyhow::bail;
use flotilla_plan::interpret::Dependency;
use flotilla_runtime::{Endpoint, Queue, builtin};
use tokio::{sync::mpsc, time::timeout};

use super::*;
use crate::cache::Matters;

/// With an API server that never answers.
fn passes() -> (Arc<Passes>, TcpListener) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = Endpoint { url: server.local_addr().unwrap().to_string(), insecure: true, ..Endpoint::default() };
    let queue = Queue::new("templates");
    let templates = Templates::new(endpoint.connect().unwrap(), queue.clone(), |_| ());
    (Passes::new(templates, queue, Arc::default()), server)
}

fn web() -> Identity {
    Identity::new("apps/v1", "Deployment", "shop", "web")
}

#[tokio::test]
async fn a_dependency_is_awaited_until_its_kind_is_listed_or_is_not_to_be_watched() {
    let (passes, _server) = passes();
    let (api_version, kind, namespace, name) = ("v1".into(), "ConfigMap".into(), "shop".into(), "menu".into());
    let needs = vec![Dependency { api_version, kind, namespace, name, label_selector: None }];
    passes.post(&web(), vec![("policy".into(), Sighting { needs, ..Sighting::default() })]);
    let to_watch = || BTreeSet::from([builtin::CONFIG_MAP.clone()]);
    passes.follow_up(to_watch);
    assert!(passes.are_awaited(), "its watch has yet to start");

    let everything: Matters = Arc::new(|_| true);
    passes.templates.follow(&to_watch(), |_| true, &everything);
    passes.follow_up(to_watch);
    assert!(passes.are_awaited(), "its list has yet to come");

    passes.follow_up(BTreeSet::new);
    assert!(passes.begin(&Identity::new("v1", "ConfigMap", "shop", "menu")).is_some());
    assert!(!passes.are_awaited());
}

#[tokio::test]
async fn a_pass_that_fails_is_awaited_until_it_is_stuck() {
    let (passes, _server) = passes();
    let (tell, mut told) = mpsc::unbounded_channel();
    passes.ask_for([web()].into());
    let _workers = passes.queue.clone().run(1, move |id, _| {
        passes.begin(&id).into_iter().for_each(|running| running.fail(&id));
        tell.send(passes.are_awaited()).unwrap();
        async { bail!("no") }
    });
    for is_awaited in [true, true, true, true, true, false] {
        assert_eq!(timeout(Duration::from_secs(60), told.recv()).await, Ok(Some(is_awaited)));
    }
}
