use serde_json::json;

use super::archive::{Record, Writer};
use super::*;
use crate::encryption::{Key, WITHHELD};

const KEY: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";

fn header() -> Header {
    let files = ["ca.crt", "ca.key", "service-account.key", "service-account.pub", "encryption.key"];
    Header::new(Kind::Local, "here".into(), json!({}), files.map(|file| (format!("plane/{file}"), KEY.into())).into())
}

fn sealed() -> String {
    format!("k8s:enc:secretbox:v1:{}:x", Key::parse(KEY).unwrap().name())
}

fn entry(key: &str, value: &str, revision: i64) -> Entry {
    Entry { key: key.into(), value: value.into(), revision, seconds_left: 0 }
}

fn file(header: &Header, entries: &[Entry]) -> Vec<u8> {
    let mut writer = Writer::begin(Vec::new(), header).unwrap();
    entries.iter().for_each(|it| writer.add(&Record { plane: Some(it.clone()), ..Record::default() }).unwrap());
    writer.end().unwrap()
}

fn refusal(bytes: &[u8]) -> String {
    format!("{:#}", Backup::read(bytes).err().expect("it was accepted"))
}

#[test]
fn no_cut_and_no_changed_byte_yields_other_contents() {
    let entries = [entry("secrets/a/b", &sealed(), 7), Entry { seconds_left: 60, ..entry("events/a/b", "\0\n", 3) }];
    let whole = file(&header(), &entries);
    assert!(Backup::read(&whole[..]).unwrap().plane == entries);
    for at in 0..whole.len() {
        let reason = refusal(&whole[..at]);
        assert!(["cut short", "not made by", "damaged"].iter().any(|it| reason.contains(it)), "{at}: {reason}");
        let mut changed = whole.clone();
        changed[at] ^= 0x10;
        // gzip has a few bytes that mean nothing, such as a time.
        if let Ok(read) = Backup::read(&changed[..]) {
            assert!(read.plane == entries && read.header.keys == header().keys, "{at}");
        }
    }
    assert!(refusal(&[&whole[..], b"x"].concat()).contains("damaged"));
}

#[test]
fn what_could_not_be_restored_is_refused() {
    let with = |name: &str, text: Option<&str>| {
        let mut header = header();
        header.keys.remove(name);
        header.keys.extend(text.map(|text| (name.to_owned(), text.to_owned())));
        file(&header, &[entry("secrets/a/b", &sealed(), 1)])
    };
    for (bytes, reason) in [
        (b"flotilla backup 2\nanything".to_vec(), "in format 2; upgrade flotilla"),
        (b"apiVersion: v1\n".to_vec(), "not made by `flotilla backup`"),
        (file(&header(), &[]), "no objects"),
        (with("plane/ca.key", None), "ca.key is missing"),
        (with("plane/encryption.key", None), "not among the control plane's keys"),
        (with("plane/encryption.key", Some(&Key::generate().unwrap().text())), "not among the control plane's keys"),
        (with("plane/encryption.key", Some(WITHHELD)), "a restore has not finished"),
        (with("../kubeconfig", Some("x")), "no name for a key"),
        (with("plane/../../x", Some("x")), "no name for a key"),
    ] {
        let said = refusal(&bytes);
        assert!(said.contains(reason) && !said.contains(KEY), "{reason}: {said}");
    }
}

#[test]
fn keys_are_loaded_in_the_order_of_their_changes_and_within_etcds_limits() {
    let sizes = |entries: &[Entry]| Vec::from_iter(load::batches(entries).iter().map(Vec::len));
    let mixed = [entry("z", "", 1), entry("policy.karmada.io/p", "", 3), entry("b", "", 2), entry("a", "", 4)];
    assert_eq!(Vec::from_iter(load::batches(&mixed).concat().iter().map(|it| it.revision)), [1, 2, 3, 4]);
    assert_eq!(sizes(&mixed), [2, 1, 1]);
    assert_eq!(sizes(&vec![entry("a", "", 1); 250]), [100, 100, 50]);
    assert_eq!(sizes(&[1024, 200, 200, 200].map(|kib| entry("a", &"x".repeat(kib << 10), 1))), [1, 2, 1]);
}

#[test]
fn only_the_backups_own_control_plane_or_an_unused_one_is_replaced() {
    let (own, ours) = (identity(&header().keys).unwrap(), sealed());
    let (crd, cluster) = (("apiextensions.k8s.io/x", ""), ("cluster.karmada.io/clusters/a", ""));
    let theirs = ("secrets/a/b", "k8s:enc:secretbox:v1:flotilla-0a:x");
    let nested = [("b/namespaces/kube-system", ""), ("b/ranges/servicenodeports", "")];
    for (keys, installed, expected) in [
        (&[][..], None, Ok(false)),
        (&[("namespaces/kube-system", ""), ("ranges/servicenodeports", "")], None, Ok(false)),
        (&[crd, cluster], Some(&*own), Ok(true)),
        (&[crd, theirs], Some("other"), Ok(true)),
        (&[crd, cluster], Some("other"), Err("another control plane")),
        (&[crd, cluster, ("secrets/a/b", &ours)], None, Ok(true)),
        (&[crd, theirs], None, Err("another control plane")),
        (&[("minions/node", "")], None, Err("another control plane")),
        (&[("!restore/unfinished", ""), crd, theirs], None, Ok(false)),
        (&nested, Some(&own), Err("in b/ under this prefix")),
    ] {
        let mut occupant = Occupant::default();
        keys.iter().for_each(|(key, value)| occupant.see(key, value.as_bytes()));
        match (occupant.judge(&header(), installed), expected) {
            (Ok(found), Ok(expected)) => assert_eq!(found, expected, "{keys:?}"),
            (Err(error), Err(reason)) => assert!(error.to_string().contains(reason), "{error}"),
            (found, _) => panic!("{keys:?}: {found:?}"),
        }
    }
}

#[test]
fn a_shelf_keeps_each_control_planes_newest_backups() {
    let named = |day: i64, identity| shelf::name("my-karmada", flotilla_object::Time::from_unix(day * 86400), identity);
    assert_eq!(named(1, "a"), "my-karmada-19700102T000000Z-a.backup");
    let names = [named(3, "a"), named(1, "a"), named(2, "a"), "notes-1-a.backup".into(), named(0, "b")];
    assert_eq!(shelf::surplus(&names, &names[0], 2), [&names[1]]);
    assert_eq!(shelf::surplus(&names, &names[1], 1), [&names[2], &names[0]]);
    assert!(shelf::surplus(&names, &names[0], 3).is_empty() && shelf::surplus(&names, &names[4], 1).is_empty());

    assert_eq!(shelf::choose(&names[..4], "latest").unwrap(), &names[0]);
    assert_eq!(shelf::choose(&names, &names[3]).unwrap(), &names[3]);
    for (names, wanted, reason) in
        [(&names[..], "latest", "of 2 control planes"), (&names, "../x", &names[2]), (&[], "latest", "no backups")]
    {
        assert!(shelf::choose(names, wanted).unwrap_err().to_string().contains(reason), "{reason}");
    }
}
