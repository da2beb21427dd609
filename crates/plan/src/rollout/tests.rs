//! The decision, on one object whose passes are played. The [simulation](crate::pass) has the real ones around it.

use flotilla_api::{
    cluster::Cluster,
    keys::condition,
    rollout::{ActionResult, ClusterState, RolloutAction},
};
use flotilla_object::{Condition, Conditions, ObjectExt, Time};
use serde_json::{Value, from_value, json};

use super::{record::Record, *};
use crate::{interpret::Builtin, sample::parse};

const WEB: &str = "{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: shop, name: web, uid: w},
    spec: {replicas: 4, template: {spec: {containers: [{name: app, image: v1}]}}}}";

fn revision(template: &Value) -> Arc<Revision> {
    Revision::of(&Builtin, template, &[], &[], &[]).unwrap().into()
}

fn rollout(spec: &str) -> Rollout {
    let policy =
        parse(&format!("{{metadata: {{namespace: shop, name: r, uid: u}}, spec: {{settleSeconds: 0, {spec}}}}}"));
    Rollout::new(Arc::new(from_value(policy).unwrap()), None, Some("salt".into()))
}

/// `web` on the clusters a, b, c and d.
struct Case {
    now: i64,
    rollout: Rollout,
    template: Value,
    /// By cluster, how its copy is once it has left release 1, and its generation. Any other is pending.
    states: BTreeMap<char, (State, i64)>,
    away: &'static str,
    actions: Vec<RolloutAction>,
    stored: BTreeSet<String>,
}

impl Case {
    /// Release 2 has just been made.
    fn new(spec: &str) -> Self {
        let (states, actions, stored) = Default::default();
        let mut case = Self { now: 0, rollout: rollout(spec), template: parse(WEB), states, away: "", actions, stored };
        assert_eq!(case.after(0), "Complete 1H 1H 1H 1H");
        case.edit("v2");
        case.after(0);
        case.after(1);
        case
    }

    fn edit(&mut self, image: &str) {
        self.template = parse(&WEB.replace("image: v1", &format!("image: {image}")));
    }

    fn set(&mut self, clusters: &str, state: State) -> String {
        clusters.chars().for_each(|name| self.states.entry(name).or_insert((State::Done, 0)).0 = state.clone());
        self.after(0)
    }

    fn act(&mut self, spec: &str) -> String {
        let uid = self.actions.len().to_string();
        self.actions
            .push(from_value(parse(&format!("{{metadata: {{uid: '{uid}'}}, spec: {{policy: r, {spec}}}}}"))).unwrap());
        self.after(0)
    }

    fn message(&self) -> &str {
        &self.rollout.policy.status.conditions.of_type(condition::READY).unwrap().message
    }

    /// The phase, and each cluster's release and the initial of its state, once nothing more is written.
    fn after(&mut self, seconds: i64) -> String {
        self.now += seconds;
        assert!((0..10).any(|_| !self.step()), "it goes on writing");
        let status = &self.rollout.policy.status;
        let letter = |state| if state == ClusterState::Unreachable { '?' } else { format!("{state:?}").remove(0) };
        let clusters = status.clusters.iter().map(|it| format!(" {}{}", it.release, letter(it.state)));
        format!("{:?}{}", status.phase.unwrap(), String::from_iter(clusters))
    }

    fn sightings(&self) -> Sightings {
        let (id, latest) = (Identity::of(&self.template), revision(&self.template));
        let wished = latest.id(None).unwrap();
        let copy = |name: char| {
            let (state, generation) = match self.rollout.standing(&name.to_string()).release {
                ..=1 => (State::Done, 0),
                _ => self.states.get(&name).cloned().unwrap_or((State::Pending("silent".into()), 0)),
            };
            (name.to_string(), Copy { state, generation, brings: Vec::new() })
        };
        let sighting = Sighting {
            api_version: "apps/v1".into(),
            found: self.rollout.is_open(&id).then(|| wished.clone()),
            offered: vec![(wished.clone(), latest)],
            copies: "abcd".chars().map(copy).collect(),
            ..Sighting::of_absent(&self.rollout, &id, Wish::Have(wished))
        };
        [(id, sighting.into())].into()
    }

    fn decide(&self, sightings: &Sightings) -> Decision {
        let cluster = |name: char| {
            let ready = Condition::new(condition::READY, !self.away.contains(name), "R", "");
            from_value(
                json!({"metadata": {"name": name}, "spec": {"syncMode": "Push"}, "status": {"conditions": [ready]}}),
            )
            .unwrap()
        };
        let clusters: Vec<Cluster> = "abcd".chars().map(cluster).collect();
        decide(&Facts {
            now: Time::from_unix(self.now),
            rollout: &self.rollout,
            sightings,
            actions: &Vec::from_iter(&self.actions),
            clusters: &Vec::from_iter(&clusters),
            stored: &self.stored,
            is_busy: false,
            refusal: None,
        })
    }

    fn step(&mut self) -> bool {
        let Decision { revisions, history, status, answers, .. } = self.decide(&self.sightings());
        let has_written = history.is_some() || status.is_some() || !answers.is_empty();
        self.stored.extend(revisions.into_iter().map(|(id, _)| id));
        for answer in answers {
            let index: usize = answer.metadata.uid.parse().unwrap();
            self.actions[index] = answer;
        }
        let Rollout { policy, history: stored, salt, .. } = &self.rollout;
        let policy = RolloutPolicy { status: status.unwrap_or(policy.status.clone()), ..RolloutPolicy::clone(policy) };
        self.rollout = Rollout::new(policy.into(), history.map(Arc::new).or(stored.clone()), salt.clone());
        has_written
    }
}

fn sick() -> State {
    sick_since(0)
}

fn sick_since(second: i64) -> State {
    State::Unhealthy { why: "sick".into(), since: Time::from_unix(second) }
}

const SOAKING: &str = "stages: [{name: canary, clusters: {clusterNames: [a]}, soakSeconds: 100}]";

#[test]
fn clusters_start_in_order_of_name_as_many_at_once_as_their_stage_allows() {
    for (stage, first, next) in [
        ("", "2U 1P 1P 1P", "2H 2U 1P 1P"),
        ("maxConcurrent: 3", "2U 2U 2U 1P", "2H 2U 2U 2U"),
        ("maxConcurrent: 74%", "2U 2U 1P 1P", "2H 2U 2U 1P"),
        ("maxConcurrent: 1%", "2U 1P 1P 1P", "2H 2U 1P 1P"),
        ("clusters: {clusterNames: [a, c]}, maxConcurrent: 9", "2U 1P 2U 1P", "2H 1P 2U 1P"),
    ] {
        let mut case = Case::new(&format!("stages: [{{name: s, {stage}}}]"));
        assert_eq!([case.after(0), case.set("a", State::Done)], [first, next].map(|it| format!("Progressing {it}")));
        assert_eq!(case.set("bcd", State::Done), "Complete 2H 2H 2H 2H");
    }
}

#[test]
fn each_sort_of_trouble_fails_a_cluster_after_its_own_time() {
    let refused = |is_rejected| State::Refused { why: "no".into(), since: Time::default(), is_rejected };
    for (state, seconds) in [
        (sick(), Some(31)),
        (sick_since(21), Some(51)),
        (sick_since(500), Some(121)),
        (State::Pending("silent".into()), Some(91)),
        (refused(true), Some(6)),
        (refused(false), Some(91)),
        (State::Broken("bad override".into()), Some(0)),
        (State::Held("suspended".into()), None),
    ] {
        let mut case = Case::new("progressDeadlineSeconds: 30");
        case.set("a", state.clone());
        let failed_after = (0..200).find(|second| case.after(i64::from(*second > 0)).starts_with("Halted 2F 1P"));
        assert_eq!(failed_after, seconds, "{state:?}");
    }
}

#[test]
fn a_soak_fails_on_a_fault_but_not_on_scaling_that_comes_right() {
    let mut case = Case::new(SOAKING);
    assert_eq!(case.set("a", State::Done), "Waiting 2H 1P 1P 1P");
    case.after(50);
    case.states.insert('a', (sick(), 1));
    assert_eq!([case.after(0), case.after(51)], ["Progressing 2H 1P 1P 1P"; 2]);
    assert_eq!(case.set("a", State::Done), "Progressing 2H 2U 1P 1P");

    // Its soak is over, so it only keeps further clusters from starting.
    case.set("a", sick());
    assert_eq!(case.set("b", State::Done), "Waiting 2H 2H 1P 1P");

    let mut case = Case::new(SOAKING);
    case.set("a", State::Done);
    assert_eq!(case.set("a", sick()), "Halted 2F 1P 1P 1P");
    assert_eq!(case.set("a", State::Done), "Halted 2F 1P 1P 1P");
    assert_eq!([case.act("action: Retry"), case.after(100)], ["Waiting 2H 1P 1P 1P"; 2]);
    assert_eq!(case.after(1), "Progressing 2H 2U 1P 1P");
}

#[test]
fn the_clocks_of_a_cluster_that_is_out_of_reach_stand_still() {
    for (state, left, end) in [(State::Done, 61, "Progressing 2H 2U"), (sick(), 561, "Halted 2F 1P")] {
        let mut case = Case::new(SOAKING);
        case.set("a", state);
        case.away = "a";
        assert_eq!([case.after(40), case.after(1000)], ["Waiting 2? 1P 1P 1P"; 2]);
        case.away = "";
        case.after(0);
        assert!(!case.after(left - 1).starts_with(end) && case.after(1).starts_with(end), "{end}");
    }
}

#[test]
fn as_many_clusters_as_the_stage_allows_are_left_for_later_and_then_catch_up() {
    let mut case = Case::new("stages: [{name: s, maxSkipped: 1}]");
    case.away = "bc";
    assert_eq!(case.set("abcd", State::Done), "Waiting 2H 1? 1? 1P");
    case.away = "b";
    assert_eq!(case.after(0), "Complete 2H 1? 2H 2H");
    assert!(case.message().ends_with("left for later: b"));
    case.away = "";
    assert_eq!(case.after(0), "Complete 2H 2H 2H 2H");
}

#[test]
fn a_cluster_starts_only_within_a_window_in_its_zone() {
    let mut case =
        Case::new("stages: [{name: s, windows: [{schedule: '0 9 * * *', durationSeconds: 60, timeZone: Asia/Tokyo}]}]");
    // That is midnight in UTC.
    assert_eq!(case.after(58), "Progressing 2U 1P 1P 1P");
    case.now += 1;
    assert_eq!(case.set("a", State::Done), "Waiting 2H 1P 1P 1P");
    assert_eq!(case.decide(&case.sightings()).wake, Some(Time::from_unix(86_400)));
    assert_eq!([case.after(86_339), case.after(1)], ["Waiting 2H 1P 1P 1P", "Progressing 2H 2U 1P 1P"]);
}

#[test]
fn an_approval_is_for_one_release_and_a_revert_needs_none() {
    let mut case = Case::new("stages: [{name: s, approval: Manual}]");
    assert_eq!(case.act("action: Approve, stage: s, release: 3"), "Waiting 1P 1P 1P 1P");
    assert_eq!(case.act("action: Approve, stage: s, release: 2"), "Progressing 2U 1P 1P 1P");
    let results = Vec::from_iter(case.actions.iter().map(|action| action.status.result.unwrap()));
    assert_eq!(results, [ActionResult::Refused, ActionResult::Done]);
    case.edit("v3");
    case.after(0);
    assert_eq!(case.after(1), "Waiting 2P 1P 1P 1P");
    case.edit("v1");
    case.after(0);
    assert_eq!(case.after(1), "Progressing 4U 4U 4U 4U");
}

#[test]
fn a_stream_of_edits_waits_a_minute_at_most() {
    let mut case = Case::new("");
    let released_after = (1..100).find(|second| {
        case.edit(&format!("edit-{second}"));
        case.after(1);
        case.rollout.policy.status.release == 3
    });
    assert_eq!(released_after, Some(61));
}

#[test]
fn a_release_that_was_rolled_back_stays_so_until_it_is_retried() {
    let mut case = Case::new("onFailure: Rollback");
    assert_eq!([case.set("a", State::Broken("bad".into())), case.after(9999)], ["RolledBack 1H 1H 1H 1H"; 2]);
    case.set("a", sick());
    assert_eq!(case.act("action: Retry"), "Progressing 2U 1P 1P 1P");
    assert_eq!(case.act("action: Pause"), "Paused 2U 1P 1P 1P");
    assert_eq!(case.act("action: Promote"), "Progressing 2U 2U 2U 2U");
    assert_eq!(case.act("action: Rollback, release: 2"), "Progressing 2U 2U 2U 2U");
}

#[test]
fn too_many_objects_make_no_release_and_say_so() {
    let case = Case::new("");
    let (id, sighting) = case.sightings().pop_first().unwrap();
    let named = |number: usize| (Identity { name: number.to_string(), ..id.clone() }, sighting.clone());
    let decision = case.decide(&(0..=MOST_OBJECTS).map(named).collect());
    let stalled = decision.status.unwrap().conditions.of_type(condition::STALLED).unwrap().clone();
    assert!(decision.history.is_none() && stalled.is_true() && stalled.message.contains("at most 3000"), "{stalled:?}");
}

#[test]
fn only_what_reaches_a_member_unscaled_makes_another_revision() {
    let id = |patch: Value| {
        let mut template = parse(WEB);
        json_patch::merge(&mut template, &patch);
        revision(&template).id(None)
    };
    let annotated = |key: &str| json!({"metadata": {"annotations": {key: "x"}}});
    for (patch, is_same) in [
        (json!({"spec": {"replicas": 9}, "status": {"replicas": 1}, "metadata": {"generation": 7}}), true),
        (annotated("kubectl.kubernetes.io/last-applied-configuration"), true),
        (annotated("propagationpolicy.karmada.io/name"), true),
        (annotated("anything.karmada.io/else"), false),
        (annotated("work.karmada.io/conflict-resolution"), false),
        (json!({"metadata": {"uid": "anew"}}), false),
    ] {
        assert_eq!(id(patch.clone()) == id(json!({})), is_same, "{patch}");
    }
}

#[test]
fn the_longest_history_of_the_most_objects_can_be_stored_and_reads_back() {
    let timeline = |object: usize| {
        let entry =
            |since| Entry { since, slot: Slot::Revision(digest(&(object, since))), time: Time::from_unix(since) };
        Timeline {
            api_version: "apps/v1".into(),
            goes_first: false,
            replicas: None,
            entries: (0..11).map(entry).collect(),
        }
    };
    let objects =
        (0..MOST_OBJECTS).map(|it| (Identity::new("apps/v1", "Deployment", "shop", &digest(&it)), timeline(it)));
    let history = History { releases: [(1, Time::default())].into(), objects: objects.collect() };
    let stored = record::of_history(&rollout("").policy, &history).unwrap();
    assert_eq!(Record::read(&stored).unwrap().unpack::<History>().unwrap(), history);
}

#[test]
fn an_object_belongs_to_the_closest_policy_unless_another_has_it() {
    let policy = |namespace: &str, name: &str, selector: &str| {
        let selectors =
            if selector.is_empty() { String::new() } else { format!("{{apiVersion: apps/v1, {selector}}}") };
        let metadata = format!("{{namespace: '{namespace}', name: {name}, uid: {name}}}");
        let policy = parse(&format!("{{metadata: {metadata}, spec: {{resourceSelectors: [{selectors}]}}}}"));
        Arc::new(Rollout::new(Arc::new(from_value(policy).unwrap()), None, None))
    };
    let (template, holder) =
        (parse(WEB), Arc::new(Case::new("resourceSelectors: [{apiVersion: v1, kind: Secret}]").rollout));
    let (kind, named) = ("kind: Deployment", "kind: Deployment, name: web");
    for (rollouts, expected) in [
        (vec![policy("", "wide", named), policy("shop", "all", ""), policy("other", "a", named)], "all selects"),
        (vec![policy("shop", "all", ""), policy("shop", "b", kind), policy("shop", "c", kind)], "b selects"),
        (vec![policy("shop", "b", kind), policy("shop", "c", named)], "c selects"),
        (vec![policy("shop", "c", named), holder], "r has"),
    ] {
        let covers = covers(&Identity::of(&template), Some(&template), &[], &[], &rollouts, &Board::default());
        let told = covers.iter().map(|it| {
            format!("{} {}", it.rollout.policy.metadata.name, if it.is_selected { "selects" } else { "has" })
        });
        assert_eq!(String::from_iter(told), expected, "{}", template.name());
    }
}
