//! How many clusters a bootstrap token admits.

use flotilla_api::agent::{Allowance, BOUND_TOKEN_GROUP};
use flotilla_object::digest;
use serde_json::Value;

use super::approval::Request;

/// What the token's Secret must record before the request is granted, if anything. An error is the reason to deny it.
///
/// A cluster is known by its id, so one whose registration failed can try again, under any name.
pub fn admit(request: &Request, token: Option<&Value>) -> Result<Option<String>, String> {
    let Allowance { most, mut admitted } = Allowance::of(token.ok_or("the token has been deleted")?);
    let cluster = digest(&request.cluster_id);
    let Some(most) = most.filter(|_| !admitted.contains(&cluster)) else { return Ok(None) };
    // A token that names several clusters was made for each of them.
    let named = request.groups.iter().filter(|group| group.starts_with(BOUND_TOKEN_GROUP)).count();
    if admitted.len() >= most.max(named) {
        let used =
            if admitted.len() == 1 { "another cluster".into() } else { format!("{} other clusters", admitted.len()) };
        return Err(format!(
            "the token is used up, by {used}; make a new one with `flotilla token create`, whose --max-clusters \
             lets one token admit several"
        ));
    }
    admitted.push(cluster);
    Ok(Some(admitted.join(",")))
}

#[cfg(test)]
mod tests {
    use flotilla_api::agent::{ADMITTED, MAX_CLUSTERS};
    use flotilla_object::ObjectExt;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_token_admits_one_cluster_unless_it_was_made_for_more() {
        for (most, named, asking, admitted) in [
            (None, 0, "abab", "aa"),
            (None, 1, "aba", "aa"),
            (None, 2, "abc", "ab"),
            (Some("many"), 0, "ab", "a"),
            (Some("2"), 0, "aabcba", "aabba"),
            (Some("0"), 0, "abc", "abc"),
        ] {
            let mut token = json!({});
            most.into_iter().for_each(|most| token.set_annotation(MAX_CLUSTERS, most));
            let groups = Vec::from_iter((0..named).map(|number| format!("{BOUND_TOKEN_GROUP}c{number}")));
            let gets_in = |id: &char| {
                let request = Request { cluster_id: id.to_string(), groups: groups.clone(), ..Request::default() };
                let verdict = admit(&request, Some(&token));
                verdict.iter().flatten().for_each(|record| token.set_annotation(ADMITTED, record));
                verdict.is_ok()
            };
            assert_eq!(String::from_iter(asking.chars().filter(gets_in)), admitted, "{most:?} {named}");
        }
        assert!(admit(&Request::default(), None).unwrap_err().contains("deleted"));
    }
}
