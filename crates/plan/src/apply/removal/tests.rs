use flotilla_api::keys::label;
use flotilla_object::{OwnerReference, Time};
use serde_json::{from_value, json};

use super::{
    Cause::*,
    Fate::*,
    occupants::{
        Occupant,
        Standing::{self, *},
        Verdict, judge,
    },
    *,
};
use crate::{claim::bind, sample::*};

#[test]
fn only_a_request_for_that_very_object_deletes_data() {
    for (api_version, kind, asked, otherwise) in [
        ("v1", "PersistentVolumeClaim", Delete, Leave),
        ("v1", "PersistentVolume", Delete, Leave),
        ("snapshot.storage.k8s.io/v1", "VolumeSnapshot", Delete, Leave),
        ("v1", "Namespace", DeleteIfEmpty, DeleteIfEmpty),
        ("apiextensions.k8s.io/v1", "CustomResourceDefinition", DeleteIfEmpty, DeleteIfEmpty),
        ("apps/v1", "StatefulSet", Delete, DeleteSparingClaims),
        ("example.com/v1", "Database", Delete, DeleteSparingClaims),
        ("apps/v1", "Deployment", Delete, Delete),
    ] {
        let (object, mut work) = (Identity::new(api_version, kind, "shop", "a"), Work::default());
        let fates = |work: &Work| Cause::ALL.map(|cause| fate(cause, work, &object));
        assert_eq!(fates(&work), [asked, asked, asked, asked, otherwise, otherwise, otherwise], "{kind}");
        work.spec.preserve_resources_on_deletion = Some(true);
        let otherwise = if otherwise == Leave { Leave } else { Orphan };
        assert_eq!(fates(&work), [Orphan, Orphan, Orphan, Orphan, otherwise, otherwise, otherwise], "{kind}");
    }
}

#[test]
fn a_cause_counts_only_on_a_deleted_work_and_only_if_it_is_known() {
    for (stated, deleted, expected) in [("Moved", true, Some(Moved)), ("Moved", false, None), ("Whim", true, None)] {
        let mut work = Work::default();
        work.metadata.annotations.insert(annotation::REMOVAL.into(), stated.into());
        work.metadata.deletion_timestamp = deleted.then(Time::default);
        assert_eq!(Cause::on(&work), expected);
    }
}

fn occupant(kind: &str, metadata: &str, standing: Standing, root: Option<Standing>) -> Occupant {
    let version = if kind == "Lease" { "coordination.k8s.io/v1" } else { "v1" };
    let object = parse(&format!("{{apiVersion: {version}, kind: {kind}, metadata: {{{metadata}}}}}"));
    Occupant { object, standing, root }
}

#[test]
fn a_container_goes_only_if_nothing_in_it_would_be_lost() {
    let own = |kind, metadata| occupant(kind, metadata, Foreign, Some(Foreign));
    let ours = |standing| occupant("Service", "name: web", standing, Some(standing));
    let owned = |kind, root| occupant(kind, "name: web-0", Foreign, root);
    let furniture = vec![
        own("ServiceAccount", "name: default"),
        own("ConfigMap", "name: kube-root-ca.crt"),
        own("Secret", "name: default-token-x, annotations: {kubernetes.io/service-account.uid: u}"),
        own("Lease", "name: leader"),
        own("Secret", "name: going, deletionTimestamp: '2026-01-01T00:00:00Z'"),
        owned("Pod", None),
    ];
    let (occupied, kept) =
        (|what| Verdict::Occupied(format!("it holds {what}")), |what| Verdict::Kept(format!("it holds {what}")));
    for (cause, occupants, seconds, expected) in [
        (TemplateDeleted, furniture, 0, Verdict::Empty),
        (TemplateDeleted, vec![own("Secret", "name: mine")], 0, kept("Secret mine")),
        (TemplateDeleted, vec![own("Endpoints", "name: db")], 0, kept("Endpoints db")),
        (TemplateDeleted, vec![own("ServiceAccount", "name: builder")], 0, kept("ServiceAccount builder")),
        (Unjoined, vec![owned("Secret", Some(Foreign))], 0, kept("Secret web-0")),
        (Unjoined, vec![owned("Secret", Some(Wanted))], 0, Verdict::Empty),
        (Unjoined, vec![owned("PersistentVolumeClaim", None)], 0, occupied("PersistentVolumeClaim web-0")),
        (TemplateDeleted, vec![ours(Going), own("Secret", "name: mine")], 99, Verdict::Emptying),
        (TemplateDeleted, vec![ours(Wanted), own("Endpoints", "name: web")], 0, occupied("Service web")),
        (TemplateDeleted, vec![ours(Wanted)], 30, kept("Service web")),
        (Moved, vec![ours(Wanted)], 9999, occupied("Service web")),
    ] {
        assert_eq!(judge(cause, &occupants, &[], seconds), expected);
    }
    let unlisted = |seconds| judge(TemplateDeleted, &[], &["no".into()], seconds);
    assert!(matches!((unlisted(0), unlisted(30)), (Verdict::Occupied(_), Verdict::Kept(_))));
}

#[test]
fn a_deleted_binding_takes_its_copies_along_only_if_nothing_wants_them() {
    let template = &parse("{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop, uid: first}}");
    let mut placed = Binding::default();
    bind::point_at(&mut placed, template, "digest");
    placed.metadata.labels.insert(label::POLICY_ID.into(), "policy".into());
    let edited = |edit: &dyn Fn(&mut Binding)| {
        let mut binding = placed.clone();
        binding.metadata.labels.remove(label::POLICY_ID);
        edit(&mut binding);
        binding
    };
    let with = |key: &str, value: Value| {
        let mut template = template.clone();
        template["metadata"][key] = value;
        Some(template)
    };
    let (live, released) = (Some(template.clone()), edited(&|_| {}));
    for (binding, template, expected) in [
        (placed.clone(), live.clone(), None),
        (placed.clone(), None, Some(TemplateDeleted)),
        (placed.clone(), with("uid", json!("another")), Some(TemplateDeleted)),
        (placed.clone(), with("deletionTimestamp", json!("2026-01-01T00:00:00Z")), Some(TemplateDeleted)),
        (released.clone(), live.clone(), Some(Unneeded)),
        (released, with("labels", json!({label::DELETION_PROTECTED: "Always"})), None),
        (edited(&|it| it.spec.required_by.push(Default::default())), live, None),
        (edited(&|it| it.metadata.owner_references = Vec::<OwnerReference>::new()), None, Some(Unneeded)),
    ] {
        assert_eq!(records::ending(&binding, template.as_ref()), expected);
    }
}

#[test]
fn the_heir_of_a_work_knows_that_its_run_has_ended() {
    for (ended, inherits) in [("True", true), ("False", false)] {
        let report = json!({
            "identifier": {"ordinal": 0, "group": "batch", "version": "v1", "kind": "Job", "resource": "jobs", "name": "a"},
            "status": {"conditions": [{"type": "Complete", "status": ended}]},
        });
        let metadata = json!({"name": "w", "uid": "u", "deletionTimestamp": "2026-01-01T00:00:00Z"});
        let work: Work =
            from_value(json!({"metadata": metadata, "spec": {}, "status": {"manifestStatuses": [report]}})).unwrap();
        let heir = records::work_heir(&work);
        assert!(heir.metadata.uid.is_empty() && !heir.metadata.is_terminating());
        assert_eq!(records::inherited_report(&heir).is_some(), inherits);
    }
}
