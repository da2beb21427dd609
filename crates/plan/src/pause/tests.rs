use flotilla_api::{cluster::DeliveryRecord, work::Work};
use serde_json::from_value;

use super::{
    restore::{Differences, Evidence},
    *,
};
use crate::{apply::Step, sample::parse};

fn meta(name: &str) -> ObjectMeta {
    ObjectMeta { uid: format!("uid-of-{name}"), ..ObjectMeta::named("", name) }
}

/// Which of the clusters a, b and c are paused, after a trip through the ConfigMap.
fn paused(pauses: &Pauses) -> String {
    let stored = Pauses::read(Some(&pauses.config_map()));
    ["a", "b", "c"].into_iter().filter(|name| stored.mirror(&mut meta(name))).collect()
}

#[test]
fn a_cluster_is_paused_by_name_or_with_the_fleet_and_may_be_resumed_ahead_of_it() {
    let mut pauses = Pauses::read(None);
    for (command, expected) in
        [("+a", "a"), ("-b", "a"), ("+", "abc"), ("-a", "bc"), ("-b", "c"), ("+b", "bc"), ("+", "abc")]
    {
        match command.split_at(1) {
            ("+", name) => pauses.pause(&Vec::from_iter(name.chars().map(String::from)), "", Time::default()),
            (_, name) => pauses.resume(&meta(name)),
        }
        assert_eq!(paused(&pauses), expected, "{command}");
    }
    pauses.resume(&meta("a"));
    assert!(pauses.mirror(&mut ObjectMeta { uid: "joined-again".into(), ..meta("a") }));
    assert_eq!(paused(&Pauses::read(Some(&json!({"data": {KEY: "{\"flete\": {}}"}})))), "abc");
}

#[test]
fn a_pause_keeps_its_time_and_is_confirmed_only_by_who_has_stopped_for_it() {
    let (mut pauses, mut cluster) = (Pauses::default(), Cluster { metadata: meta("a"), ..Cluster::default() });
    let mut step = |pauses: &Pauses, has_stopped| {
        pauses.mirror(&mut cluster.metadata);
        confirm(&cluster.clone(), has_stopped, &mut cluster.status, Time::default());
        (describe(&cluster), is_confirmed(&cluster), cluster.status.conditions.len())
    };
    pauses.pause(&[], "drill", Time::from_unix(60));
    pauses.pause(&[], "", Time::from_unix(99));
    let state = Some("paused with the fleet since 1970-01-01T00:01:00Z: drill".to_owned());
    assert_eq!([step(&pauses, false), step(&pauses, true)], [(state.clone(), false, 0), (state, true, 1)]);
    pauses.pause(&["a".into()], "", Time::from_unix(99));
    assert!(!step(&pauses, false).1);
    assert_eq!(step(&Pauses::default(), true), (None, false, 0));
}

/// At generation 3, for the ConfigMap `a`, which it has reported on.
fn work() -> Work {
    let work = "{metadata: {uid: w, generation: 3},
        spec: {workload: {manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: a}}]}},
        status: {manifestStatuses: [{identifier: {ordinal: 0, version: v1, kind: ConfigMap, resource: c, name: a}}]}}";
    from_value(parse(work)).unwrap()
}

fn copy(name: &str, plane: &str, stamp: &str) -> Value {
    let marks = json!({annotation::PLANE: plane, annotation::WORK_NAMESPACE: "karmada-es-east", annotation::WRITTEN_FROM: stamp});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "shop", "name": name, "annotations": marks}})
}

#[test]
fn a_copy_is_newer_only_if_its_own_work_has_yet_to_reach_its_generation() {
    for (what, stamp, is_newer, needs_tally) in [
        ("as it was written, whatever has drifted or was not reported", "w/3/7", false, false),
        ("an update is on its way, or the member was restored", "w/2/7", false, false),
        ("written by Karmada, or before an upgrade", "", false, false),
        ("spoilt", "w/many/7", false, false),
        ("written from a Work that has been replaced", "other/9/7", false, true),
        ("written after the backup", "w/4/7", true, false),
        ("and after a later restore", "w/4/8", true, false),
        ("written before a restore that is known", "w/4/6", false, false),
    ] {
        let copy = copy("a", "p", stamp);
        assert_eq!(
            (restore::is_newer(&copy, &work(), 7), restore::is_anothers(&copy, &work())),
            (is_newer, needs_tally),
            "{what}"
        );
    }
    let mut stamped = json!({});
    restore::stamp(&mut stamped, &work(), 7);
    assert_eq!(stamped.annotation(annotation::WRITTEN_FROM), Some("w/3/7"));
}

#[test]
fn the_differences_are_what_was_changed_deleted_or_created_since() {
    let (same, mut unsent, mut owned) = (copy("a", "p", "w/3/0"), work(), copy("b", "p", ""));
    unsent.status.manifest_statuses.clear();
    owned["metadata"]["ownerReferences"] = json!([{"controller": true}]);
    for (what, work, copies, expected) in [
        ("nothing", work(), vec![same.clone()], (0, 0, 0)),
        ("an update", work(), vec![copy("a", "p", "w/4/0")], (1, 0, 0)),
        ("a new object of that name", work(), vec![copy("a", "p", "other/1/0")], (1, 0, 0)),
        ("a deletion", work(), vec![], (0, 1, 0)),
        ("a copy that was still to be made", unsent, vec![], (0, 0, 0)),
        ("a creation", work(), vec![same.clone(), copy("b", "p", "x/1/0")], (0, 0, 1)),
        ("another control plane's", work(), vec![same.clone(), copy("b", "other", "x/1/0")], (0, 0, 0)),
        ("what a copy's controller has made", work(), vec![same, owned], (0, 0, 0)),
    ] {
        let found = Differences::of("p", "east", &[work], &copies);
        assert_eq!((found.changed, found.deleted, found.strays.len()), expected, "{what}");
    }
}

#[test]
fn only_a_member_that_is_ahead_and_differs_is_paused() {
    for (what, stored, told, is_proven, deleted, expected) in [
        ("a restart, with drift", Some(5), 5, false, 1, (false, 5)),
        ("a crash between the two writes, or a restored member", Some(5), 4, false, 1, (false, 5)),
        ("an upgrade, or a takeover", None, 0, false, 1, (false, 0)),
        ("a member that has joined again", None, 9, false, 1, (false, 9)),
        ("a restore", Some(5), 9, false, 1, (true, 9)),
        ("a restore that has lost nothing", Some(5), 9, false, 0, (false, 9)),
        ("a restore that has lost only updates", Some(5), 5, true, 0, (true, 5)),
    ] {
        let (mut cluster, evidence) = (Cluster::default(), Evidence { tally: told, epoch: 0, is_proven });
        cluster.status.delivery = stored.map(|tally| DeliveryRecord { tally, ..Default::default() });
        let found = evidence.tells_of_restore(&cluster).then(|| Differences { deleted, ..Default::default() });
        evidence.record(&mut cluster, found.as_ref(), Time::from_unix(100));
        let record = cluster.status.delivery.clone().unwrap();
        assert_eq!((is_paused(&cluster), record.tally), expected, "{what}");
        assert_eq!(record.epoch, if expected.0 { 100 } else { 0 }, "{what}");
        assert!(!Evidence { is_proven: false, ..evidence }.tells_of_restore(&cluster), "{what}");
    }
}

#[test]
fn a_withheld_write_names_its_fields_and_quotes_none() {
    let object = |kind: &str, rest: &str| parse(&format!("{{kind: {kind}, metadata: {{name: a}}, {rest}}}"));
    for (kind, wanted, held, is_newer, expected) in [
        ("Job", "spec: {a: [{b: 1}], c: 1}", "spec: {a: [{b: 2, default: 1}], c: 1}", false, "updated (spec.a[0].b)"),
        ("Job", "spec: {a: [1]}", "spec: {a: [1, 2]}", true, "rolled back (spec.a)"),
        ("Job", "spec: {}", "spec: {default: 1}", false, "updated"),
        ("Secret", "data: {pin: old}", "data: {pin: new}", true, "rolled back (data)"),
        ("Job", "a: 1, b: 1, c: 1, d: 1, e: 1, f: 1, g: 1, h: 1", "", false, "updated (a, b, c, d, e, f, and 2 more)"),
    ] {
        let (wanted, held) = (object(kind, wanted), object(kind, held));
        let told = withheld::describe(&wanted, &Step::Update(wanted.clone()), Some(&held), is_newer);
        assert_eq!(told, Some(format!("{kind} a is to be {expected}")));
    }
}
