//! How a control plane takes one of its own accounts off a member, with nothing but that account's rights.

use flotilla_api::accounts::Mark;
use flotilla_object::ObjectExt;
use serde_json::Value;

#[derive(Debug, PartialEq)]
pub enum Step<'a> {
    /// Another control plane needs it too, and the last to leave deletes it.
    Unmark(&'a Value),
    /// Has the member's garbage collector delete it after `owner`, when we can no longer ask for anything.
    Tie {
        object: &'a Value,
        owner: &'a Value,
    },
    Delete(&'a Value),
}

/// What becomes of the account's token.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Revoked,
    Shared,
    /// There is none, or `join` did not make it.
    Untouched,
}

/// `objects` are the account's, as far as they exist: its binding, its role, itself and its token Secret.
///
/// In that order, the first can own the others, and its deletion alone ends the account's rights.
pub fn steps<'a>(mark: &Mark, objects: &'a [Value]) -> (Vec<Step<'a>>, Fate) {
    let marked = objects.iter().filter(|object| mark.is_on(object));
    let (shared, own): (Vec<_>, Vec<_>) = marked.partition(|object| mark.other_on(object).is_some());
    let holds_token = |objects: &[&Value]| objects.iter().any(|it| matches!(it.kind(), "ServiceAccount" | "Secret"));
    let fate = match (holds_token(&own), holds_token(&shared)) {
        (true, _) => Fate::Revoked,
        (false, true) => Fate::Shared,
        (false, false) => Fate::Untouched,
    };
    let mut steps = Vec::from_iter(shared.into_iter().map(Step::Unmark));
    if let Some((&owner, others)) = own.split_first() {
        steps.extend(others.iter().map(|&object| Step::Tie { object, owner }));
        steps.push(Step::Delete(owner));
    }
    (steps, fate)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_bears_our_mark_alone_goes_and_the_rights_go_last() {
        let kinds = ["Binding", "Role", "ServiceAccount", "Secret"];
        for (planes, expected, fate) in [
            (["a"; 4], "Role<Binding ServiceAccount<Binding Secret<Binding -Binding", Fate::Revoked),
            (["", "", "a", "a"], "Secret<ServiceAccount -ServiceAccount", Fate::Revoked),
            (["", "", "", "a"], "-Secret", Fate::Revoked),
            (["", "", "ab", "ab"], "~ServiceAccount ~Secret", Fate::Shared),
            (["b"; 4], "", Fate::Untouched),
            ([""; 4], "", Fate::Untouched),
        ] {
            let object = |(kind, planes): (&str, &str)| {
                let mut object = json!({"kind": kind});
                planes
                    .chars()
                    .for_each(|plane| object.set_annotation(&Mark::new(&plane.to_string(), "east").key, "east"));
                object
            };
            let objects = Vec::from_iter(kinds.into_iter().zip(planes).map(object));
            let (found, found_fate) = steps(&Mark::new("a", "east"), &objects);
            let words = found.iter().map(|step| match step {
                Step::Unmark(object) => format!("~{}", object.kind()),
                Step::Tie { object, owner } => format!("{}<{}", object.kind(), owner.kind()),
                Step::Delete(object) => format!("-{}", object.kind()),
            });
            assert_eq!((&*Vec::from_iter(words).join(" "), found_fate), (expected, fate), "{planes:?}");
        }
    }
}
