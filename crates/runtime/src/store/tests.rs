use parking_lot::Mutex;
use serde_json::json;

use super::*;

struct Colour(String);

impl Stored for Colour {
    type Index = String;

    fn decode(object: Value) -> anyhow::Result<Self> {
        Ok(Self(serde_json::from_value(object["colour"].clone())?))
    }

    fn indexes(&self) -> Vec<String> {
        vec![self.0.clone()]
    }
}

fn object(name: &str, revision: u64, colour: impl Into<Value>) -> Value {
    json!({"metadata": {"name": name, "resourceVersion": revision.to_string()}, "colour": colour.into()})
}

fn watched(store: &Store<Colour>, name: &str, revision: u64, colour: impl Into<Value>) {
    let colour = colour.into();
    let sum = colour.to_string().bytes().map(u64::from).sum();
    if store.wants(&Key::new("", name), revision, sum) {
        store.put(Key::new("", name), revision, Source::Watch(sum), || Colour::decode(object(name, revision, colour)));
    }
}

/// A store, and the changes that it reports, as `name:colour` or `name:-`.
fn logged() -> (Arc<Store<Colour>>, Arc<Mutex<Vec<String>>>) {
    let log = Arc::new(Mutex::new(Vec::new()));
    let sink = log.clone();
    let handler = move |change: Change<Colour>| {
        sink.lock().push(format!("{}:{}", change.key, change.new.map_or("-", |colour| &colour.0)));
    };
    (Store::new(handler), log)
}

#[test]
fn a_lagging_watch_neither_undoes_nor_repeats_our_write() {
    let (store, log) = logged();
    store.record(object("a", 5, "new"));
    watched(&store, "a", 3, "old");
    store.remove(&Key::new("", "a"), 4);
    watched(&store, "a", 5, "new");
    watched(&store, "a", 6, "later");
    assert_eq!(*log.lock(), ["a:new", "a:later"]);
    assert!(store.has(&"later".into()) && !store.has(&"new".into()));
}

#[test]
fn a_late_answer_does_not_bring_back_a_deleted_object() {
    let (store, log) = logged();
    watched(&store, "a", 5, "red");
    store.remove(&Key::new("", "a"), 6);
    store.record(object("a", 5, "red"));
    assert_eq!(*log.lock(), ["a:red", "a:-"]);
}

#[test]
fn after_a_restore_the_list_overrules_our_last_write_and_a_revision_that_was_given_twice() {
    let (store, log) = logged();
    watched(&store, "reused", 5, "lost");
    store.record(object("written", 9, "lost"));
    store.record(object("created", 10, "lost"));
    log.lock().clear();
    store.begin_list();
    watched(&store, "reused", 5, "other");
    watched(&store, "written", 3, "old");
    store.end_list(6);
    store.record(object("written", 7, "new"));
    assert_eq!(*log.lock(), ["reused:other", "written:old", "created:-", "written:new"]);
}

#[test]
fn a_relist_reports_deletions_and_spares_what_is_newer_or_undecodable() {
    let (store, log) = logged();
    for name in ["gone", "same", "broken", "restored"] {
        watched(&store, name, 5, "red");
    }
    log.lock().clear();
    store.begin_list();
    watched(&store, "same", 5, "red");
    watched(&store, "broken", 6, 1);
    watched(&store, "restored", 2, "blue");
    store.record(object("fresh", 11, "red"));
    assert!(!store.is_synced());
    store.end_list(10);
    assert!(store.is_synced());
    assert_eq!(*log.lock(), ["restored:blue", "fresh:red", "gone:-"]);
    assert_eq!(store.find(&"red".into()).len(), 3);
}

#[test]
fn an_answer_that_overtakes_the_list_on_its_object_is_not_taken_for_deleted() {
    for comes_while_decoding in [false, true] {
        let ((store, log), key) = (logged(), Key::new("", "a"));
        store.begin_list();
        assert!(store.wants(&key, 5, 0));
        if !comes_while_decoding {
            store.record(object("a", 5, "red"));
        }
        store.put(key, 5, Source::Watch(0), || {
            store.record(object("a", 5, "red"));
            Colour::decode(object("a", 5, "red"))
        });
        store.end_list(7);
        assert_eq!(*log.lock(), ["a:red"], "{comes_while_decoding}");
    }
}
