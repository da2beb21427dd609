use super::*;
use crate::tests::{edited, local};

fn three() -> Stored {
    Stored { installation: edited(|it| local(it).workload.replicas = 3), started: true, ..Stored::default() }
}

#[test]
fn only_a_member_that_is_down_beside_two_that_work_is_replaced() {
    type Case = (fn(&mut Stored), &'static str, &'static str, &'static str);
    let cases: [Case; 9] = [
        (|_| (), "ac", "karmada-etcd-b", ""),
        (|it| it.begin_replacing("karmada-etcd-b"), "ac", "karmada-etcd-b", ""),
        (|_| (), "abc", "karmada-etcd-b", "works, and replacing it"),
        (|_| (), "a", "karmada-etcd-b", "without karmada-etcd-c"),
        (|_| (), "ab", "karmada-etcd-b", "without karmada-etcd-c"),
        (|_| (), "ac", "b", "name one of karmada-etcd-a, "),
        (|it| it.begin_replacing("karmada-etcd-a"), "ac", "karmada-etcd-b", "karmada-etcd-a is still being replaced"),
        (|it| it.removed = true, "ac", "karmada-etcd-b", "not running"),
        (|it| local(&mut it.installation).workload.replicas = 1, "", "karmada-etcd", "the only copy"),
    ];
    for (edit, serving, member, expected) in cases {
        let mut record = three();
        edit(&mut record);
        let serving: Vec<_> = serving.chars().map(|letter| format!("karmada-etcd-{letter}")).collect();
        let found = refusal(&record, &serving, member).unwrap_or_default();
        assert!(found.contains(expected) && found.is_empty() == expected.is_empty(), "{expected}: {found}");
    }
}

#[test]
fn only_a_certain_loss_is_acted_on_and_any_other_names_the_command() {
    let stalled = |cause: &str| State::Stalled(Stall { pod: None, reason: "Any", cause: cause.into(), log: vec![] });
    let waiting = || State::Waiting("a pod".into());
    for (state, node, lost, has_command) in [
        (waiting(), Node::Up, false, false),
        (waiting(), Node::Down("n"), false, true),
        (waiting(), Node::Gone("n"), true, true),
        (stalled("etcd keeps crashing"), Node::Up, false, true),
        (stalled("it cannot start: hostPath type check failed: /a is not a directory"), Node::Up, true, true),
        (stalled(DATA_IS_GONE), Node::Up, true, true),
    ] {
        assert_eq!(is_lost(&state, node), lost, "{state:?} {node:?}");
        let said = |refusal| format!("{:?}", explained(state.clone(), node, "m", "ns", refusal));
        assert_eq!(said(None).contains("replace-etcd-member m -n ns"), has_command, "{state:?} {node:?}");
        assert!(!said(Some("no".into())).contains("replace-etcd-member"));
    }
}
