//! The edits of a fault run, and what they call for, worked out without Flotilla's code.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use flotilla_object::ObjectExt;
use serde_json::{Value, json};

pub const MEMBERS: [&str; 3] = ["member1", "member2", "member3"];
const TEMPLATES: u64 = 12;
/// Each is mounted by several templates, and is never deleted.
const CLAIMS: u64 = 4;
/// Each has a policy of its name. The last divides its replicas evenly, and the others duplicate them.
const GROUPS: [&str; 3] = ["red", "green", "divided"];

/// SplitMix64.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) % bound
    }

    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len() as u64) as usize]
    }
}

pub enum Edit {
    Apply(Value),
    Delete(&'static str, String),
    /// That of a binding, in a member's execution namespace.
    DeleteWork(String, &'static str),
    Cluster(&'static str, Value),
}

impl Edit {
    /// The seed gives the rest.
    pub fn summary(&self) -> String {
        match self {
            Self::Apply(object) => format!("applying {}", object.name()),
            Self::Delete(_, name) => format!("deleting {name}"),
            Self::DeleteWork(name, member) => format!("deleting the Work of {name} on {member}"),
            Self::Cluster(name, _) => format!("labelling {name}"),
        }
    }

    pub fn needs_admission(&self) -> bool {
        match self {
            Self::Apply(object) => object.kind() != "Deployment",
            Self::Delete(kind, _) => *kind == "OverridePolicy",
            Self::DeleteWork(..) => false,
            Self::Cluster(..) => true,
        }
    }
}

struct Template {
    group: &'static str,
    replicas: i64,
    tag: u64,
}

#[derive(Default)]
pub struct Model {
    templates: BTreeMap<String, Template>,
    placements: BTreeMap<&'static str, BTreeSet<&'static str>>,
    /// The `minReadySeconds` that an override gives to the copies on clusters labelled `cold`.
    overridden: Option<i64>,
    cold: BTreeSet<&'static str>,
    /// The copies that have been called for without a break since they were seen.
    uids: BTreeMap<(String, &'static str), String>,
}

/// How many of a divided template's replicas each member is to have.
pub enum Shares {
    Even,
    /// As these bindings say. Replicas that were divided while a member was not ready stay where they went.
    Bound(Vec<Value>),
}

impl Model {
    pub fn start(&mut self, dice: &mut Dice) -> Vec<Edit> {
        let mut edits = Vec::from(GROUPS.map(|group| self.place(group, dice)));
        edits.extend((0..CLAIMS).map(|number| {
            Edit::Apply(json!({
                "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": format!("data-{number}")},
                "spec": {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}},
            }))
        }));
        edits.extend((0..TEMPLATES).map(|number| self.write(format!("app-{number}"), dice)));
        edits
    }

    pub fn edit(&mut self, dice: &mut Dice) -> Edit {
        let name = format!("app-{}", dice.below(TEMPLATES));
        let edit = match dice.below(24) {
            0..12 => self.write(name, dice),
            12..14 => {
                self.templates.remove(&name);
                Edit::Delete("Deployment", name)
            }
            14..16 => self.move_(dice),
            20 => Edit::Delete("ResourceBinding", format!("{name}-deployment")),
            21 => Edit::Delete("ResourceBinding", format!("data-{}-persistentvolumeclaim", dice.below(CLAIMS))),
            22 => Edit::DeleteWork(format!("{name}-deployment"), dice.pick::<&str>(&MEMBERS)),
            23 => Edit::DeleteWork(
                format!("data-{}-persistentvolumeclaim", dice.below(CLAIMS)),
                dice.pick::<&str>(&MEMBERS),
            ),
            16..18 => self.override_(dice),
            _ => {
                let member = *dice.pick(&MEMBERS);
                let is_cold = !self.cold.remove(member) && self.cold.insert(member);
                Edit::Cluster(member, json!({"metadata": {"labels": {"cold": is_cold.then_some("yes")}}}))
            }
        };
        self.forget_the_unwanted();
        edit
    }

    /// Gives one group other clusters.
    pub fn move_(&mut self, dice: &mut Dice) -> Edit {
        let edit = self.place(dice.pick::<&str>(&GROUPS), dice);
        self.forget_the_unwanted();
        edit
    }

    /// What each template asks for.
    pub fn replicas(&self) -> impl Iterator<Item = (&str, i64)> {
        self.templates.iter().map(|(name, it)| (name.as_str(), it.replicas))
    }

    fn forget_the_unwanted(&mut self) {
        let (templates, placements) = (&self.templates, &self.placements);
        self.uids
            .retain(|(name, member), _| templates.get(name).is_some_and(|it| placements[it.group].contains(member)));
    }

    /// Asks for every divided template to be divided anew. A member whose share was none meanwhile gets a new copy.
    pub fn rebalance(&mut self, name: &str, namespace: &str) -> Option<Edit> {
        self.uids.retain(|(name, _), _| self.templates[name].group != "divided");
        let divided = self.templates.iter().filter(|(_, it)| it.group == "divided");
        let workloads = Vec::from_iter(divided.map(
            |(name, _)| json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": namespace, "name": name}),
        ));
        workloads.first()?;
        Some(Edit::Apply(json!({
            "apiVersion": "apps.karmada.io/v1alpha1", "kind": "WorkloadRebalancer", "metadata": {"name": name},
            "spec": {"workloads": workloads},
        })))
    }

    pub fn undo_cluster_edits(&self) -> Vec<Edit> {
        self.cold.iter().map(|member| Edit::Cluster(member, json!({"metadata": {"labels": {"cold": null}}}))).collect()
    }

    /// `copies` has each member's Deployments.
    pub fn check(&self, copies: &[Vec<Value>], shares: &Shares) -> Result<()> {
        for (name, template) in self.templates.iter().filter(|(_, it)| it.group == "divided") {
            let sum: i64 = copies.iter().filter_map(|copies| replicas(copies, name)).sum();
            ensure!(sum == template.replicas, "{name} has {sum} replicas, and should have {}", template.replicas);
        }
        for (member, copies) in MEMBERS.iter().zip(copies) {
            let placed = self.templates.iter().filter(|(_, it)| self.placements[it.group].contains(member));
            let expected = Vec::from_iter(placed.filter_map(|(name, it)| self.expected(name, it, member, shares)));
            let seen = |it: &Value| {
                let (spec, image) = (&it["spec"], &it["spec"]["template"]["spec"]["containers"][0]["image"]);
                json!([it.name(), spec["replicas"], image, spec["minReadySeconds"]])
            };
            let found: Vec<Value> = copies.iter().map(seen).collect();
            ensure!(found == expected, "{member} has\n{}\nand should have\n{}", json!(found), json!(expected));
        }
        Ok(())
    }

    pub fn check_and_note_uids(&mut self, copies: &[Vec<Value>]) {
        for (member, copy) in MEMBERS.into_iter().zip(copies).flat_map(|(at, all)| all.iter().map(move |it| (at, it))) {
            let earlier = self.uids.insert((copy.name().into(), member), copy.uid().into());
            assert!(earlier.is_none_or(|uid| uid == copy.uid()), "{} on {member} was made anew", copy.name());
        }
    }

    fn expected(&self, name: &str, template: &Template, member: &str, shares: &Shares) -> Option<Value> {
        let share = match (template.group, shares) {
            ("divided", Shares::Bound(bindings)) => {
                let binding = bindings.iter().find(|it| it.name() == format!("{name}-deployment"))?;
                binding.list_at(&["spec", "clusters"]).iter().find(|it| it["name"] == member)?["replicas"].as_i64()?
            }
            ("divided", Shares::Even) => template.replicas / self.placements[template.group].len() as i64,
            _ => template.replicas,
        };
        let overridden = self.overridden.filter(|_| self.cold.contains(member));
        Some(json!([name, share, format!("app:{}", template.tag), overridden]))
    }

    fn write(&mut self, name: String, dice: &mut Dice) -> Edit {
        let kept = self.templates.get(&name).map(|it| it.group).filter(|_| dice.below(5) > 0);
        // Any number of members divides a multiple of six evenly.
        let (group, replicas, tag) =
            (kept.unwrap_or(*dice.pick(&GROUPS)), 6 * (1 + dice.below(3) as i64), dice.below(9));
        self.templates.insert(name.clone(), Template { group, replicas, tag });
        Edit::Apply(json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "labels": {"group": group}},
            "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {
                    "containers": [{"name": "app", "image": format!("app:{tag}")}],
                    "volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": format!("data-{}", tag % CLAIMS)}}],
                },
            }},
        }))
    }

    fn place(&mut self, group: &'static str, dice: &mut Dice) -> Edit {
        let mask = 1 + dice.below(7);
        let members: BTreeSet<_> = (0..3).filter(|bit| mask >> bit & 1 == 1).map(|bit| MEMBERS[bit]).collect();
        let mut placement = json!({"clusterAffinity": {"clusterNames": members}});
        if group == "divided" {
            placement["replicaScheduling"] = json!({"replicaSchedulingType": "Divided"});
        }
        self.placements.insert(group, members);
        let selector =
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "labelSelector": {"matchLabels": {"group": group}}});
        Edit::Apply(json!({
            "apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy", "metadata": {"name": group},
            "spec": {"resourceSelectors": [selector], "placement": placement, "propagateDeps": true},
        }))
    }

    fn override_(&mut self, dice: &mut Dice) -> Edit {
        self.overridden = Some(dice.below(4) as i64).filter(|seconds| *seconds > 0);
        let Some(seconds) = self.overridden else { return Edit::Delete("OverridePolicy", "cold".into()) };
        Edit::Apply(json!({
            "apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": "cold"},
            "spec": {"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}], "overrideRules": [{
                "targetCluster": {"labelSelector": {"matchLabels": {"cold": "yes"}}},
                "overriders": {"plaintext": [{"operator": "add", "path": "/spec/minReadySeconds", "value": seconds}]},
            }]},
        }))
    }
}

fn replicas(copies: &[Value], name: &str) -> Option<i64> {
    copies.iter().find(|copy| copy.name() == name)?["spec"]["replicas"].as_i64()
}
