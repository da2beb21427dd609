//! What no edit of a fault run may lose: each claim that has ever been seen on a member, and the members' own objects.

use std::collections::BTreeMap;

use anyhow::ensure;
use flotilla_object::ObjectExt;
use serde_json::{Value, json};

use crate::harness::{Cluster, block_on, eventually};

const CLAIM: &str = "PersistentVolumeClaim";

/// By member, kind and name, the UID.
pub struct Keepsakes(BTreeMap<(usize, String, String), String>);

impl Keepsakes {
    /// Gives every member but the last an object of its own, beside our copies.
    pub fn lay(members: &[Cluster]) -> Self {
        members[..2].iter().for_each(|it| it.apply("{apiVersion: v1, kind: Secret, metadata: {name: own}}"));
        let mut this = Self(BTreeMap::new());
        this.check(members);
        assert!(this.0.keys().any(|(_, kind, _)| kind == CLAIM), "no claim has arrived");
        this
    }

    pub fn check(&mut self, members: &[Cluster]) {
        let mut found = BTreeMap::new();
        for (index, member) in members.iter().enumerate() {
            let objects =
                [CLAIM, "Secret"].into_iter().flat_map(|kind| member.list(kind)).filter(|it| !it.is_terminating());
            found.extend(objects.map(|it: Value| ((index, it.kind().into(), it.name().into()), it.uid().to_owned())));
        }
        for (object, uid) in &self.0 {
            assert_eq!(found.get(object), Some(uid), "{object:?} was lost");
        }
        self.0 = found;
    }

    /// The claims' own templates went with the namespace, and so do they.
    pub fn outlast_the_namespace(mut self, plane: &Cluster, members: &[Cluster]) {
        for member in ["member1", "member2"] {
            let kept = format!("{member}: Namespace {} is not deleted, since it holds Secret own", plane.namespace);
            plane.within("default").expect_event(&plane.namespace, &kept);
        }
        eventually("the namespace to go where it holds nothing", || {
            // No controller lets deleted claims go on a bare member. Its attempts on the namespace would never end,
            // and would count among the writes of the next seed.
            for claim in members[2].list(CLAIM).iter().filter(|it| it.is_terminating()) {
                let release = json!({"metadata": {"finalizers": null}});
                block_on(members[2].api(CLAIM).merge_patch::<Value>(claim.name(), &release))?;
            }
            ensure!(members[2].get("Namespace", &plane.namespace).is_none(), "it is still there");
            Ok(())
        });
        self.0.retain(|(_, kind, _), _| kind != CLAIM);
        self.check(members);
        assert!(self.0.keys().all(|(_, kind, _)| kind != CLAIM), "{:?}", self.0);
    }
}
