//! Bindings, Works and execution namespaces are only records.

use anyhow::ensure;
use flotilla_object::ObjectExt;

use super::{DEPLOYMENTS, mounting, placing, stage, stay};
use crate::harness::{Fleet, consistently, eventually};

pub fn deleting_every_record_deletes_no_copy(fleet: &Fleet) {
    let [plane, one, two] = stage(fleet, "records");
    plane.apply(&placing(&format!("{DEPLOYMENTS}}}, {{apiVersion: batch/v1, kind: Job"), "member1, member2"));
    plane.apply(&placing("apiVersion: v1, kind: Secret", "member1, member2").replace("name: all", "name: brief"));
    plane.apply("{apiVersion: v1, kind: Secret, metadata: {name: released}}");
    plane.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}");
    plane.apply(&mounting("web", "configMap: {name: conf}"));
    plane.apply(
        "{apiVersion: batch/v1, kind: Job, metadata: {name: once},
          spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: 'once:1'}]}}}}",
    );
    plane.expect_condition("Job", "once", "Complete", true, "");
    let objects = [("Deployment", "web"), ("ConfigMap", "conf"), ("Secret", "released"), ("Namespace", "records")];
    let copies = Vec::from_iter(
        [&one, &two].into_iter().flat_map(|at| objects.map(|(kind, name)| (at, at.expect(kind, name, "{}")))),
    );
    [&one, &two].iter().for_each(|member| member.delete("Job", "once"));
    plane.delete("PropagationPolicy", "brief");
    plane.expect_absent("PropagationPolicy", "brief");

    let deleted = ["web-deployment", "conf-configmap", "once-job"].map(|name| ("ResourceBinding", name));
    let deleted =
        deleted.into_iter().chain(["karmada-es-member1", "karmada-es-member2"].map(|name| ("Namespace", name)));
    let deleted = Vec::from_iter(deleted.map(|(kind, name)| plane.get(kind, name).unwrap()));
    deleted.iter().for_each(|record| plane.delete(record.kind(), record.name()));
    for record in &deleted {
        eventually("the record to be made again", || {
            ensure!(plane.check(record.kind(), record.name(), "{}")?.uid() != record.uid());
            Ok(())
        });
    }
    plane.patch("ConfigMap", "conf", "{data: {edit: one}}");
    for member in [&one, &two] {
        member.expect("ConfigMap", "conf", "{data: {edit: one}}");
        member.patch("Secret", "released", "{stringData: {drift: x}}");
        member.expect("Secret", "released", "{data: null}");
    }
    plane.expect_condition("ResourceBinding", "once-job", "FullyApplied", true, "");
    stay(1, &Vec::from_iter(copies.iter().map(|(member, copy)| (*member, copy))));
    consistently("the Job not running again", 1, || {
        ensure!(one.list("Job").is_empty() && two.list("Job").is_empty());
        Ok(())
    });
}

pub fn a_rejoin_takes_our_copies_back_and_a_work_written_by_hand_takes_its_own_along(fleet: &Fleet) {
    let (plane, one) = (fleet.plane.within("records"), fleet.member(1).within("records"));
    let copies = [one.get("Deployment", "web").unwrap(), one.get("ConfigMap", "conf").unwrap()];
    fleet.flotilla("unjoin member1 --cluster-context member1").succeeds();
    plane.patch("ConfigMap", "conf", "{data: {edit: two}}");
    fleet.flotilla("join member1 --cluster-context member1").succeeds();
    one.expect("ConfigMap", "conf", "{data: {edit: two}}");
    plane.expect_condition("ResourceBinding", "web-deployment", "FullyApplied", true, "");
    stay(1, &[(&one, &copies[0]), (&one, &copies[1])]);

    let works = plane.within("karmada-es-member1");
    works.apply(
        "{apiVersion: work.karmada.io/v1alpha1, kind: Work, metadata: {name: by-hand}, spec: {workload: {manifests: [
          {apiVersion: v1, kind: ConfigMap, metadata: {name: by-hand, namespace: records}}]}}}",
    );
    one.expect("ConfigMap", "by-hand", "{}");
    works.delete("Work", "by-hand");
    one.expect_absent("ConfigMap", "by-hand");
    works.expect_absent("Work", "by-hand");
}
