//! The two decisions, on one template. [`simulation`](super::simulation) has the loop around them.

use flotilla_api::{
    keys::{condition, label},
    names::Identity,
    work::Work,
};
use flotilla_object::{Condition, ObjectExt, Time};
use serde_json::{Value, json};

use super::*;
use crate::{reason::Problem, sample::parse, settings::Settings, world::World};

const WEB: &str = "{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: shop, name: web, uid: w},
    spec: {replicas: 4, template: {spec: {containers: [{name: app, image: old}]}}}}";
const POLICY: &str = "{apiVersion: policy.karmada.io/v1alpha1, kind: PropagationPolicy,
    metadata: {namespace: shop, name: main, uid: p},
    spec: {resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}],
           placement: {replicaScheduling: {replicaSchedulingType: Divided}}}}";

struct Case {
    world: World,
    template: Value,
}

impl Case {
    /// The policy divides `web` between `east` and `west`.
    fn new(policy: &str) -> Self {
        let mut world = World::new(&Settings::default(), |_, _, _| Err("no script".into()), Time::default()).unwrap();
        for name in ["east", "west"] {
            let mut cluster = parse("{apiVersion: cluster.karmada.io/v1alpha1, kind: Cluster, spec: {syncMode: Push}}");
            cluster["metadata"] = json!({"name": name});
            cluster["status"] = json!({
                "apiEnablements": [{"groupVersion": "apps/v1", "resources": [{"name": "n", "kind": "Deployment"}]}],
                "conditions": [Condition::new(condition::READY, true, "R", "")],
            });
            world.put(cluster).unwrap();
        }
        world.put(parse(policy)).unwrap();
        Self { world, template: parse(WEB) }
    }

    fn advance(&self, pass: &mut Pass) -> Option<Agenda> {
        let id = Identity::of(&self.template);
        pass.advance(&self.world.scene(&id, None).snapshot(&self.template))
    }

    /// Carries a pass out, and names its steps.
    fn pass(&mut self) -> Vec<String> {
        let (mut pass, mut steps) = (Pass::default(), Vec::new());
        while let Some(agenda) = self.advance(&mut pass) {
            steps.extend((agenda.next == Next::Lock).then(|| "lock".into()));
            steps.extend(agenda.notices.iter().map(|notice| notice.reason().into()));
            steps.extend(agenda.writes.into_iter().map(|write| self.write(write)));
        }
        steps
    }

    /// As [`Self::pass`], up to the first agenda that would need other templates' records.
    fn early_pass(&mut self, has_priorities: bool) -> Vec<String> {
        let (mut pass, mut steps, id) = (Pass::default(), Vec::new(), Identity::of(&self.template));
        loop {
            let scene = self.world.scene(&id, None);
            let snapshot = scene.snapshot(&self.template);
            let agenda = pass.advance(&snapshot).filter(|agenda| snapshot.suffices_for(agenda, has_priorities));
            drop(scene);
            let Some(agenda) = agenda else { return steps };
            steps.extend(agenda.writes.into_iter().map(|write| self.write(write)));
        }
    }

    fn edit_records(&mut self, edit: fn(&mut Binding, &mut Work)) {
        let id = Identity::of(&self.template);
        let scene = self.world.scene(&id, None);
        let snapshot = scene.snapshot(&self.template);
        let (mut binding, mut work) = (snapshot.binding.unwrap().clone(), snapshot.works[0].clone());
        drop(scene);
        edit(&mut binding, &mut work);
        self.world.put_binding(binding);
        self.world.put_work(work);
    }

    fn write(&mut self, write: Write) -> String {
        let gist = |work: &Work| {
            let spec = &work.spec.workload.manifests[0]["spec"];
            format!("{}x{}", spec["replicas"], spec["template"]["spec"]["containers"][0]["image"].as_str().unwrap())
        };
        match write {
            Write::EditTemplate(edit, patch) => {
                json_patch::merge(&mut self.template, &patch);
                format!("{edit:?}")
            }
            Write::StoreBinding(binding) => {
                self.world.put_binding(*binding);
                "binding".into()
            }
            Write::StoreWorks(works) => {
                works.iter().for_each(|work| self.world.put_work(work.clone()));
                Vec::from_iter(works.iter().map(gist)).join(" ")
            }
            other => panic!("{other:?}"),
        }
    }

    fn edit(&mut self, from: &str, to: &str) {
        self.template = parse(&self.template.to_string().replace(from, to));
    }
}

#[test]
fn a_binding_goes_before_its_works_only_if_they_rest_on_it() {
    let mut case = Case::new(POLICY);
    assert_eq!(case.pass(), ["Claim", "binding", "2xold 2xold"]);
    assert_eq!(case.pass(), [""; 0]);
    case.edit("old", "new");
    assert_eq!(case.pass(), ["2xnew 2xnew", "binding"]);
    case.edit(":4", ":6");
    assert_eq!(case.pass(), ["binding", "3xnew 3xnew"]);
}

#[test]
fn a_binding_that_its_neighbours_depend_on_is_decided_and_stored_under_the_lock() {
    let mut case =
        Case::new(&POLICY.replace("placement: {", "placement: {workloadAffinity: {affinity: {groupByLabelKey: k}}, "));
    assert_eq!(case.pass(), ["Claim", "lock", "binding", "2xold 2xold"]);
    case.edit("old", "new");
    assert_eq!(case.pass(), ["lock", "binding", "2xnew 2xnew"]);
}

#[test]
fn a_hold_is_told_and_nothing_is_sent() {
    let mut case = Case::new(&POLICY.replace("placement:", "dependentOverrides: [site], placement:"));
    assert_eq!(case.pass(), ["Claim", "ApplyPolicyFailed"]);
}

#[test]
fn a_refused_work_is_that_clusters_problem_alone() {
    let (mut case, mut pass) = (Case::new(POLICY), Pass::default());
    case.pass();
    case.edit("old", "new");
    while case.advance(&mut pass).is_some() {}
    pass.refused("east", "too large".into());
    let agenda = case.advance(&mut pass).unwrap();
    assert_eq!(Vec::from_iter(agenda.writes.into_iter().map(|write| case.write(write))), ["2xnew", "binding"]);
    assert!(matches!(Vec::from_iter(&pass.works().problems)[..], [(name, Problem::NotStored(_))] if name == "east"));
}

#[test]
fn an_edit_that_does_not_stick_is_asked_for_once() {
    let (case, mut pass) = (Case::new(POLICY), Pass::default());
    let writes = std::iter::from_fn(|| case.advance(&mut pass)).flat_map(|agenda| agenda.writes).take(9);
    assert_eq!(writes.filter(|write| matches!(write, Write::EditTemplate(..))).count(), 1);
}

#[test]
fn a_template_is_created_edited_and_scaled_without_knowing_of_any_other() {
    let mut case = Case::new(POLICY);
    assert_eq!(case.early_pass(false), ["Claim", "binding", "2xold 2xold"]);
    case.edit("old", "new");
    assert_eq!(case.early_pass(true), ["2xnew 2xnew", "binding"]);
    case.edit(":4", ":6");
    assert_eq!(case.early_pass(true), [""; 0], "a binding of higher priority may wait for that capacity");
    assert_eq!(case.early_pass(false), ["binding", "3xnew 3xnew"]);
    assert_eq!(case.pass(), [""; 0], "the whole view has nothing to add");
    assert_eq!(Case::new(POLICY).early_pass(true), ["Claim"]);
}

#[test]
fn what_may_rest_on_other_templates_waits_for_the_whole_view() {
    type Arrange = fn(&mut Case);
    let cases: [(&str, Arrange); 9] = [
        ("a move", |it| {
            it.world
                .put(parse(&POLICY.replace("placement: {", "placement: {clusterAffinity: {clusterNames: [east]}, ")))
                .unwrap()
        }),
        ("neighbours", |it| {
            it.world
                .put(parse(
                    &POLICY.replace("placement: {", "placement: {workloadAffinity: {affinity: {groupByLabelKey: k}}, "),
                ))
                .unwrap()
        }),
        ("a new object of that name", |it| it.template["metadata"]["uid"] = "another".into()),
        ("a deleted template", |it| it.template["metadata"]["deletionTimestamp"] = json!(Time::default())),
        ("a deleted binding", |it| {
            it.edit_records(|binding, _| binding.metadata.deletion_timestamp = Some(Time::default()))
        }),
        ("a deleted Work", |it| it.edit_records(|_, work| work.metadata.deletion_timestamp = Some(Time::default()))),
        ("a dependency", |it| it.edit_records(|binding, _| binding.spec.required_by.push(Default::default()))),
        ("an eviction", |it| {
            it.edit_records(|binding, _| binding.spec.graceful_eviction_tasks.push(Default::default()))
        }),
        ("an autoscaler", |it| {
            it.edit_records(|_, work| work.spec.workload.manifests[0].set_label(label::RETAIN_REPLICAS, "true"))
        }),
    ];
    for (what, arrange) in cases {
        let mut case = Case::new(POLICY);
        case.pass();
        case.edit("old", "new");
        arrange(&mut case);
        assert_eq!(case.early_pass(false), [""; 0], "{what}");
    }
}

#[test]
fn a_workload_does_not_go_ahead_of_what_it_depends_on() {
    let mut case = Case::new(&POLICY.replace("placement:", "propagateDeps: true, placement:"));
    assert_eq!(case.early_pass(false), ["Claim", "binding", "2xold 2xold"]);
    case.edit(r#""image":"old""#, r#""image":"new","envFrom":[{"configMapRef":{"name":"settings"}}]"#);
    assert!(!case.early_pass(false).contains(&"2xnew 2xnew".to_owned()));
    assert!(case.pass().contains(&"2xnew 2xnew".to_owned()));
}

#[test]
fn a_binding_without_a_policy_names_its_owner_in_a_version_that_is_served() {
    let mut case = Case::new(POLICY);
    case.pass();
    case.edit("apps/v1", "apps/v2");
    case.pass();
    let id = Identity::of(&case.template);
    let scene = case.world.scene(&id, None);
    let snapshot = scene.snapshot(&case.template);
    let binding = snapshot.binding.unwrap();
    assert!(snapshot.policy.is_none());
    assert_eq!(binding.spec.resource.api_version, "apps/v1", "the copies stay as they are");
    assert_eq!(binding.metadata.owner_references[0].api_version, "apps/v2");
}
