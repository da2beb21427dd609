//! Random edits mixed with kills, freezes and dropped connections.
//!
//! `FLOTILLA_FAULT_SEEDS` chooses a seed or a range, and `FLOTILLA_FAULT_STEPS` the length of each run:
//!
//! ```sh
//! FLOTILLA_FAULT_SEEDS=1-20 cargo test --workspace --test e2e faults::random -- --nocapture
//! ```
//!
//! With an even seed, a member is also out for long enough to count as not ready.

mod keepsakes;
mod model;
mod moves;

use std::collections::BTreeSet;
use std::env;

use anyhow::{Context, Result, ensure};
use flotilla_object::ObjectExt;
use serde_json::{Value, json};

use self::keepsakes::Keepsakes;
use self::model::{Dice, Edit, MEMBERS, Model, Shares};
use super::relay::Relay;
use super::writes;
use crate::harness::{Cluster, Fleet, block_on, eventually};

#[test]
fn after_random_edits_and_faults_the_members_equal_the_stored_state() {
    let seeds = env::var("FLOTILLA_FAULT_SEEDS").unwrap_or("2".into());
    let (first, last) = seeds.split_once('-').unwrap_or((&seeds, &seeds));
    let steps = env::var("FLOTILLA_FAULT_STEPS").map_or(60, |steps| steps.parse().unwrap());
    let fleet = Fleet::private("--members 3 --bare-members");
    let relays = ports(&fleet).map(Relay::to);
    for seed in first.parse::<u64>().unwrap()..=last.parse().unwrap() {
        eprintln!("FLOTILLA_FAULT_SEEDS={seed} FLOTILLA_FAULT_STEPS={steps}");
        run(&fleet, &relays, seed, steps);
    }
}

/// Those of the members' API servers.
fn ports(fleet: &Fleet) -> [u16; 3] {
    [1, 2, 3].map(|number| fleet.member(number).client.server().rsplit(':').next().unwrap().parse().unwrap())
}

/// Makes the control plane reach its members at these ports.
fn route(fleet: &Fleet, ports: impl IntoIterator<Item = u16>) {
    for (member, port) in MEMBERS.into_iter().zip(ports) {
        let endpoint = json!({"spec": {"apiEndpoint": format!("https://127.0.0.1:{port}")}});
        send(&fleet.plane, &Edit::Cluster(member, endpoint));
    }
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    Start,
    Edits,
    Moves,
}

/// What is wrong with a fleet at present.
struct Faults<'a> {
    fleet: &'a Fleet,
    relays: &'a [Relay],
    frozen: BTreeSet<&'static str>,
    killed: bool,
}

impl Faults<'_> {
    /// Cuts connections, freezes, kills or mends.
    fn strike(&mut self, dice: &mut Dice) {
        let (roll, process) = (dice.below(24), *dice.pick(&[MEMBERS[0], MEMBERS[1], MEMBERS[2], "flotilla"]));
        match roll {
            0..8 => dice.pick(self.relays).cut(),
            8..14 if !self.killed => {
                eprintln!("  freezing {process}");
                self.fleet.freeze(process, true);
                self.frozen.insert(process);
            }
            14..19 => {
                self.mend();
                let victim = *dice.pick(&["flotilla", "flotilla", "flotilla", process, "etcd", "kube-apiserver"]);
                eprintln!("  killing {victim}");
                self.fleet.kill(victim);
                self.killed = true;
                if victim == "etcd" || victim == "kube-apiserver" {
                    self.mend();
                }
            }
            _ => self.mend(),
        }
    }

    /// Freezes a member until it counts as not ready, and leaves it so.
    fn lose(&mut self, member: &'static str) {
        self.mend();
        eprintln!("  losing {member}");
        self.fleet.freeze(member, true);
        self.frozen.insert(member);
        self.fleet.plane.expect_condition("Cluster", member, "Ready", false, "");
    }

    fn mend(&mut self) {
        std::mem::take(&mut self.frozen).into_iter().for_each(|process| self.fleet.freeze(process, false));
        if std::mem::take(&mut self.killed) {
            // This also gives the members their own addresses back.
            self.fleet.flotilla("up").succeeds();
            route(self.fleet, self.relays.iter().map(|relay| relay.port));
        }
    }

    /// Policies and Clusters pass through Flotilla; templates can be edited behind its back.
    fn send(&mut self, plane: &Cluster, edit: &Edit) {
        if edit.needs_admission() && (self.frozen.contains("flotilla") || self.killed) {
            self.mend();
        }
        eprintln!("  {}", edit.summary());
        send(plane, edit);
    }

    fn members_answer(&self) -> bool {
        !self.killed && MEMBERS.iter().all(|member| !self.frozen.contains(member))
    }
}

fn run(fleet: &Fleet, relays: &[Relay], seed: u64, steps: u32) {
    let servers: Vec<Cluster> = writes::servers(fleet, 3).iter().map(|it| it.within(&format!("seed-{seed}"))).collect();
    let (plane, members) = (&servers[0], &servers[1..]);
    let (mut dice, mut model) = (Dice(seed), Model::default());
    route(fleet, relays.iter().map(|relay| relay.port));
    plane.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}");
    model.start(&mut dice).iter().for_each(|edit| send(plane, edit));
    let mut ready = ready_since(plane);
    settle(plane, members, &mut model, &mut ready, Phase::Start);
    let mut keepsakes = Keepsakes::lay(members);

    let mut faults = Faults { fleet, relays, frozen: BTreeSet::new(), killed: false };
    for _ in 0..steps {
        match dice.below(100) {
            0..76 => faults.send(plane, &model.edit(&mut dice)),
            _ => faults.strike(&mut dice),
        }
        if faults.members_answer() {
            keepsakes.check(members);
        }
    }
    if seed.is_multiple_of(2) {
        faults.lose(dice.pick::<&str>(&MEMBERS));
        (0..steps / 4).for_each(|_| faults.send(plane, &model.edit(&mut dice)));
    }
    faults.mend();
    settle(plane, members, &mut model, &mut ready, Phase::Edits);
    moves::run(&mut faults, plane, members, &mut model, &mut dice, steps / 2);
    settle(plane, members, &mut model, &mut ready, Phase::Moves);
    keepsakes.check(members);

    // Otherwise `up` would do so, and that is a write.
    route(fleet, ports(fleet));
    let before = writes::when_quiet(&servers);
    writes::restart(fleet, 3);
    writes::expect_none(&before, 3, || writes::count(&servers));

    model.undo_cluster_edits().iter().for_each(|edit| send(plane, edit));
    plane.delete("Namespace", &plane.namespace);
    plane.expect_absent("Namespace", &plane.namespace);
    keepsakes.outlast_the_namespace(plane, members);
}

/// An edit is repeated until it is taken, since a server may still be recovering.
fn send(plane: &Cluster, edit: &Edit) {
    eventually("an edit to be taken", || match edit {
        Edit::Apply(object) => plane.try_apply(&object.to_string()),
        Edit::Delete(kind, name) => Ok(block_on(plane.api(kind).delete_if(name, |_| true)).map(drop)?),
        Edit::DeleteWork(name, member) => {
            let works = plane.within(&format!("karmada-es-{member}"));
            let is_meant = |work: &Value| {
                let binding =
                    ["namespace", "name"].map(|key| work.annotation(&format!("resourcebinding.karmada.io/{key}")));
                binding == [Some(&*plane.namespace), Some(name)]
            };
            let listed: Vec<Value> = block_on(works.api("Work").list(&Default::default()))?;
            let Some(work) = listed.iter().find(|work| is_meant(work)) else { return Ok(()) };
            Ok(block_on(works.api("Work").delete_if(work.name(), |_| true)).map(drop)?)
        }
        Edit::Cluster(name, patch) => Ok(block_on(plane.api("Cluster").merge_patch::<Value>(name, patch)).map(drop)?),
    });
}

/// Waits until every member is ready, and gives the times since which they are.
fn ready_since(plane: &Cluster) -> [Value; 3] {
    MEMBERS.map(|member| {
        eventually("the members to be ready", || {
            let cluster = plane.check("Cluster", member, "{spec: {taints: null}}")?;
            let conditions = cluster.list_at(&["status", "conditions"]);
            let ready = conditions.iter().find(|it| it["type"] == "Ready" && it["status"] == "True");
            Ok(ready.context("it is not ready")?["lastTransitionTime"].clone())
        })
    })
}

/// Each member's Deployments, if they are what the model calls for.
fn copies_as_stored(plane: &Cluster, members: &[Cluster], model: &Model, shares: &Shares) -> Result<Vec<Vec<Value>>> {
    let copies: Vec<Vec<Value>> = members.iter().map(|member| member.list("Deployment")).collect();
    model.check(&copies, shares)?;
    members.iter().zip(&copies).try_for_each(|(member, copies)| has_mounted_claims(member, copies))?;
    no_leftovers(plane, &copies)?;
    Ok(copies)
}

/// A claim may arrive later than a copy that mounts it.
fn has_mounted_claims(member: &Cluster, copies: &[Value]) -> Result<()> {
    let claims = member.list("PersistentVolumeClaim");
    for copy in copies {
        let mounted = &copy["spec"]["template"]["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"];
        ensure!(claims.iter().any(|claim| mounted == claim.name()), "{} lacks its claim {mounted}", copy.name());
    }
    Ok(())
}

/// Waits until each member has exactly the share that is bound to it, and then an even one. Only after an outage,
/// which `ready` tells of, may it take a rebalancer to get from the first to the second.
fn settle(plane: &Cluster, members: &[Cluster], model: &mut Model, ready: &mut [Value; 3], phase: Phase) {
    let wait = |model: &Model, shares: &dyn Fn() -> Shares| {
        let arrived = || copies_as_stored(plane, members, model, &shares());
        match phase {
            Phase::Moves => moves::finish(plane, members, model, arrived),
            _ => eventually("the members to equal the stored state", arrived),
        }
    };
    ready_since(plane);
    wait(model, &|| Shares::Bound(plane.list("ResourceBinding")));
    if std::mem::replace(ready, ready_since(plane)) != *ready {
        eprintln!("  a member was not ready for a time");
        let name = format!("{}-{phase:?}", plane.namespace).to_lowercase();
        model.rebalance(&name, &plane.namespace).iter().for_each(|edit| send(plane, edit));
    }
    let copies = wait(model, &|| Shares::Even);
    model.check_and_note_uids(&copies);
}

/// One applied binding for each template, one Work for each copy, and nothing that waits for a finalizer.
fn no_leftovers(plane: &Cluster, copies: &[Vec<Value>]) -> Result<()> {
    let (mut bindings, templates) = (plane.list("ResourceBinding"), plane.list("Deployment"));
    let of_claims = Vec::from_iter(bindings.extract_if(.., |it| it["spec"]["resource"]["kind"] != "Deployment"));
    ensure!(bindings.len() == templates.len(), "{} bindings for {} templates", bindings.len(), templates.len());
    for binding in &bindings {
        let conditions = binding.list_at(&["status", "conditions"]);
        ensure!(!conditions.is_empty() && conditions.iter().all(|it| it["status"] == "True"), "{binding}");
    }
    let mut works = plane.within("").list("Work");
    works.retain(|work| work.annotation("resourcebinding.karmada.io/namespace") == Some(&plane.namespace));
    let held = works.iter().filter(|work| work["spec"]["workload"]["manifests"][0]["kind"] == "Deployment").count();
    ensure!(held == copies.iter().flatten().count(), "{held} Works");
    let stuck = works
        .into_iter()
        .chain(bindings)
        .chain(of_claims)
        .chain(plane.list("PropagationPolicy"))
        .find(Value::is_terminating);
    ensure!(stuck.is_none(), "{stuck:?} is still being deleted");
    Ok(())
}
