use super::*;
use crate::operator::convert::tests::options;
use crate::operator::follow::verdict;
use crate::{Stage, Stall};

/// A report in which the stages before `at` are ready.
fn stepped(at: usize, state: State) -> Outcome {
    let state_of = |index: usize| match index.cmp(&at) {
        std::cmp::Ordering::Less => State::Ready("up".into()),
        std::cmp::Ordering::Equal => state.clone(),
        std::cmp::Ordering::Greater => State::Pending,
    };
    let stages = Stage::ALL.into_iter().enumerate().map(|(index, stage)| (stage, state_of(index))).collect();
    Outcome::Stepped(Report { stages, admin_secret: "admin".into(), ..Report::default() }.into())
}

fn ready() -> Outcome {
    stepped(Stage::ALL.len(), State::Pending)
}

fn stalled(line: &str) -> Outcome {
    let stall =
        Stall { pod: Some("etcd-0".into()), reason: "CrashLoop", cause: "it exits".into(), log: vec![line.into()] };
    stepped(1, State::Stalled(stall))
}

fn reconcile(karmada: &mut Karmada, outcome: &Outcome, now: i64) -> Vec<&'static str> {
    let status = next(karmada, outcome, &options(), Time::from_unix(now));
    let events = events(karmada, &status, outcome);
    karmada.status = status;
    events.iter().map(|event| event.reason).collect()
}

#[test]
fn each_change_of_state_is_one_event_and_a_repeat_changes_nothing() {
    let life: [(Outcome, &str, &[&str]); 10] = [
        (Outcome::Failed("spec.a: no".into()), FAILED, &[FAILED]),
        (stepped(1, State::Waiting("a pod".into())), PROGRESSING, &[PROGRESSING]),
        (stepped(1, State::Waiting("a probe".into())), PROGRESSING, &[]),
        (stalled("at 1"), FAILED, &[FAILED]),
        (stalled("at 2"), FAILED, &[]),
        (stepped(2, State::Waiting("a pod".into())), PROGRESSING, &[PROGRESSING]),
        (ready(), COMPLETED, &[COMPLETED]),
        (Outcome::Suspended, COMPLETED, &[SUSPENDED]),
        (ready(), COMPLETED, &["Resumed"]),
        (Outcome::Removing("a pod".into()), PROGRESSING, &[PROGRESSING]),
    ];
    let mut karmada = Karmada::default();
    for (index, (outcome, reason, expected)) in life.iter().enumerate() {
        assert_eq!(reconcile(&mut karmada, outcome, 1), *expected, "step {index}");
        let condition = karmada.status.conditions.of_type(READY).unwrap();
        assert_eq!((condition.reason.as_str(), condition.is_true()), (*reason, *reason == COMPLETED), "step {index}");
        assert_eq!(karmada.status.secret_ref.is_some(), index >= 6, "step {index}");
        let settled = karmada.clone();
        assert_eq!((reconcile(&mut karmada, outcome, 2), &karmada), (vec![], &settled), "step {index}");
    }
}

#[test]
fn a_stall_names_its_stage_pod_and_cause() {
    let mut karmada = Karmada::default();
    reconcile(&mut karmada, &stalled("no space left"), 1);
    assert_eq!(karmada.status.conditions[0].message, "etcd: pod etcd-0: it exits\n  | no space left");
    let states: Vec<_> = karmada.status.stages.iter().take(3).map(|stage| stage.state).collect();
    assert_eq!(states, [StageState::Ready, StageState::Stalled, StageState::Pending]);
}

#[test]
fn ready_counts_only_for_the_spec_and_image_that_it_speaks_of() {
    let mut karmada = Karmada::default();
    reconcile(&mut karmada, &ready(), 1);
    assert!(verdict(&karmada, Some(&options().image)).is_true());
    assert!(!verdict(&karmada, Some("example/flotilla:8")).is_true());
    karmada.metadata.generation += 1;
    assert!(!verdict(&karmada, None).is_true());
}
