//! Telling etcd that one of its three members starts again from nothing.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use flotilla_object::ObjectExt;
use flotilla_runtime::wait;
use serde_json::{Value, json};

use super::Members;
use crate::components::EtcdAccess;
use crate::external_etcd::Address;

/// etcd takes a new member only once the others have been connected for some seconds.
const LIMIT: Duration = Duration::from_secs(60);
const CHANGE_PATIENCE: Duration = Duration::from_secs(10);

/// Removes the member whose peer URL is `peer`, and adds a new one of that URL, which may then join with no data.
///
/// `etcd` names all three. Nothing is changed unless the other two make a quorum and this one is outside it, so
/// the quorum is the same two before, between and after. It may be killed and called again.
pub async fn swap_member(etcd: &EtcdAccess, peer: &str) -> Result<()> {
    let (members, host) = (Members::of(etcd)?, Address::parse(peer)?.host);
    let (lost, others): (Vec<_>, Vec<_>) = members.all.iter().partition(|member| member.host == host);
    let ([lost], [first, second]) = (&lost[..], &others[..]) else { bail!("{host} is not one of three members") };
    ensure!(members.confirm(lost).await.is_err(), "the member at {host} works, and so is not replaced");

    let is_removed = Cell::new(false);
    wait::until("etcd to take the new member", LIMIT, || async {
        for other in [first, second] {
            members.confirm(other).await.context("the other two members must both work")?;
        }
        let ask = |path, body| members.post(first, path, body, CHANGE_PATIENCE);
        match entry(&ask("cluster/member/list", json!({})).await?, peer)? {
            // An earlier try added it, and lost the answer.
            Some(_) if is_removed.get() => return Ok(()),
            Some(id) => drop(ask("cluster/member/remove", json!({"ID": id})).await?),
            None => {}
        }
        is_removed.set(true);
        // Each goes by its own record of its connections, and one may go on refusing although both work.
        let add = |through| members.post(through, "cluster/member/add", json!({"peerURLs": [peer]}), CHANGE_PATIENCE);
        match add(first).await {
            Ok(_) => Ok(()),
            Err(_) => add(second).await.map(drop),
        }
    })
    .await
}

/// The id of the member at `peer`, if it is listed.
fn entry(list: &Value, peer: &str) -> Result<Option<Value>> {
    let (own, others): (Vec<_>, Vec<_>) = list
        .list_at(&["members"])
        .iter()
        .partition(|member| member.list_at(&["peerURLs"]).iter().any(|url| url == peer));
    // A member has no name until it has started.
    let started = others.iter().filter(|member| !member.str_at(&["name"]).is_empty() && member["isLearner"] != true);
    ensure!(
        others.len() == 2 && started.count() == 2,
        "etcd's list of members has been changed by hand; it must have two others, both started"
    );
    Ok(own.first().map(|member| member["ID"].clone()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_is_swapped_only_beside_exactly_two_that_have_started() {
        let member = |name: &str, url: &str| json!({"ID": format!("id-{url}"), "name": name, "peerURLs": [url]});
        let [a, b, c] = ["a", "b", "c"].map(|name| member(name, name));
        for (members, expected) in [
            (json!([a, b, c]), Some(Some(json!("id-c")))),
            (json!([a, b, member("", "c")]), Some(Some(json!("id-c")))),
            (json!([a, b]), Some(None)),
            (json!([a, c]), None),
            (json!([a, member("", "b"), c]), None),
            (json!([a, b, c, member("d", "d")]), None),
        ] {
            assert_eq!(entry(&json!({"members": members}), "c").ok(), expected, "{members}");
        }
    }
}
