//! A member that is away while its copies are given up, and wanted again.

use anyhow::ensure;
use flotilla_object::ObjectExt;

use super::{DEPLOYMENTS, placing, stage, stay};
use crate::harness::manifests::deployment;
use crate::harness::{Fleet, eventually};

pub fn a_deletion_that_waits_for_a_frozen_member_is_called_off(fleet: &Fleet) {
    // A pull member is away when its agent is.
    for (number, process, other) in [(1, "member1", 2), (2, "member2-agent", 1)] {
        let namespace = format!("frozen-{number}");
        let [plane, ..] = stage(fleet, &namespace);
        let [away, present] = [number, other].map(|it| fleet.member(it).within(&namespace));
        let works = plane.within(&format!("karmada-es-member{number}"));
        let withdrawn = |count: usize| {
            eventually(&format!("{count} deletions to wait"), || {
                let mut own = works.list("Work");
                own.retain(|work| work.annotation("resourcebinding.karmada.io/namespace") == Some(&namespace));
                let waiting = own.iter().filter(|work| work.annotation("flotilla.io/removal").is_some()).count();
                ensure!((own.len(), waiting) == (3, count), "{waiting} of {}", own.len());
                Ok(())
            });
        };
        let narrow = placing(&format!("{DEPLOYMENTS}, name: moved"), &format!("member{other}"))
            .replace("name: all", "name: narrow");
        let names = ["moved", "recreated", "deleted"];
        plane.apply(&placing(DEPLOYMENTS, "member1, member2"));
        names.iter().for_each(|name| plane.apply(&deployment(name, 1, "app:1")));
        names.iter().for_each(|name| plane.expect_ready(name, &[1, 1]));
        let copies = names.map(|name| away.get("Deployment", name).unwrap());

        fleet.freeze(process, true);
        plane.apply(&narrow.replace("propagateDeps", "preemption: Always, priority: 1, propagateDeps"));
        names[1..].iter().for_each(|name| plane.delete("Deployment", name));
        withdrawn(3);
        present.expect_absent("Deployment", "recreated");
        plane.delete("PropagationPolicy", "narrow");
        plane.apply(&deployment("recreated", 1, "app:1"));
        present.expect("Deployment", "recreated", "{}");
        withdrawn(1);
        fleet.freeze(process, false);

        away.expect_absent("Deployment", "deleted");
        names[..2].iter().for_each(|name| plane.expect_ready(name, &[1, 1]));
        stay(1, &[(&away, &copies[0]), (&away, &copies[1])]);
        names[..2].iter().for_each(|name| plane.delete("Deployment", name));
    }
}
