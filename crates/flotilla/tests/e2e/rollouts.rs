//! Staged rollouts on real servers. The decisions have their own tests, and a simulation.

mod access;
mod commands;
mod extensions;
mod faults;
mod kinds;
mod policies;

use anyhow::{Result, ensure};
use flotilla_object::ObjectExt;
use serde_json::Value;

use crate::harness::manifests::{deployment, policy};
use crate::harness::{Cluster, Fleet, consistently, eventually};

const POLICY: &str = "RolloutPolicy";
const CANARY: &str = "{name: canary, clusters: {clusterNames: [member1]}}";
const GATED: &str = "stages: [{name: canary, clusters: {clusterNames: [member1]}}, {name: fleet, approval: Manual}]";

/// One namespace, on the control plane and the three members.
struct Shop {
    plane: Cluster,
    members: [Cluster; 3],
}

impl Shop {
    /// With the Deployment `web` ready on every member, at `web:1`.
    fn open(fleet: &Fleet, namespace: &str) -> Self {
        let plane = fleet.plane.within(namespace);
        plane.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}");
        plane.apply(&policy("propagateDeps: true, placement: {}"));
        plane.apply(&deployment("web", 1, "web:1"));
        plane.expect_ready("web", &[1, 1, 1]);
        Self { members: [1, 2, 3].map(|number| fleet.member(number).within(namespace)), plane }
    }

    fn shared() -> (Fleet, Self) {
        let fleet = Fleet::shared();
        let shop = Self::open(&fleet, &fleet.plane.namespace);
        (fleet, shop)
    }

    /// Creates the policy `r` with these fields, and waits for its first release.
    #[track_caller]
    fn stage(&self, fields: &str) {
        self.restage(fields);
        self.expect("phase: Complete, release: 1");
    }

    fn restage(&self, fields: &str) {
        self.plane.apply(&format!(
            "{{apiVersion: flotilla.io/v1alpha1, kind: RolloutPolicy, metadata: {{name: r}},
              spec: {{settleSeconds: 1, {fields}}}}}"
        ));
    }

    #[track_caller]
    fn expect(&self, status: &str) -> Value {
        self.plane.expect(POLICY, "r", &format!("{{status: {{{status}}}}}"))
    }

    #[track_caller]
    fn expect_saying(&self, text: &str) {
        self.plane.expect_condition(POLICY, "r", "Ready", false, text);
    }

    fn set_image(&self, image: &str) {
        let spec = format!("{{template: {{spec: {{containers: [{{name: app, image: '{image}'}}]}}}}}}");
        self.plane.patch("Deployment", "web", &format!("{{spec: {spec}}}"));
    }

    /// Makes one release of these edits, however slowly the server takes them.
    #[track_caller]
    fn at_once(&self, edits: impl FnOnce()) {
        let settle = |seconds: u8| self.plane.patch(POLICY, "r", &format!("{{spec: {{settleSeconds: {seconds}}}}}"));
        self.expect(&format!("observedGeneration: {}", settle(60).generation()));
        edits();
        settle(3);
    }

    /// Creates an action, and requires it to be done.
    #[track_caller]
    fn act(&self, name: &str, fields: &str) {
        self.plane.apply(&action(name, fields));
        let answered = eventually("an answer", || {
            let action = self.plane.check("RolloutAction", name, "{}")?;
            ensure!(action["status"]["result"].is_string());
            Ok(action)
        });
        assert_eq!(answered["status"]["result"], "Done", "{}", answered["status"]);
    }

    /// Whether the members, in order, have `web` at these space-separated images.
    fn have(&self, images: &str) -> Result<()> {
        let image = |member: &Cluster| {
            let copy = member.get("Deployment", "web").unwrap_or_default();
            copy.pointer("/spec/template/spec/containers/0/image").and_then(Value::as_str).unwrap_or("none").to_owned()
        };
        let wanted = Vec::from_iter(images.split(' '));
        let found =
            self.members.iter().zip(&wanted).map(|(it, wanted)| if *wanted == "?" { "?".into() } else { image(it) });
        let found = Vec::from_iter(found);
        ensure!(found == wanted, "they have {found:?}");
        Ok(())
    }

    #[track_caller]
    fn come_to(&self, images: &str) {
        eventually(images, || self.have(images));
    }

    #[track_caller]
    fn stay_at(&self, images: &str) {
        self.come_to(images);
        consistently(images, 2, || self.have(images));
    }

    /// What is stored for the policy in `karmada-system`.
    fn records(&self, kind: &str) -> Vec<Value> {
        let policy = format!("{}/r", self.plane.namespace);
        let all = self.plane.within("karmada-system").list(kind).into_iter();
        all.filter(|it| it.annotation("flotilla.io/rollout-policy") == Some(&policy)).collect()
    }
}

fn action(name: &str, fields: &str) -> String {
    format!(
        "{{apiVersion: flotilla.io/v1alpha1, kind: RolloutAction, metadata: {{name: {name}}}, spec: {{policy: r, {fields}}}}}"
    )
}
