//! The ClusterRole and binding that the control plane ships for its proxy. They are no workload, and never stay.

use anyhow::Result;
use flotilla_api::accounts;
use flotilla_api::names::{IMPERSONATOR, Identity};
use flotilla_object::ApiResource;
use flotilla_runtime::Client;
use flotilla_runtime::builtin::{CLUSTER_ROLE, CLUSTER_ROLE_BINDING};
use serde_json::Value;

use super::revocation::Holdings;
use super::{Left, Place, Unjoin, Unjoined};

impl Unjoined {
    /// Deletes them on the member, or says why they are left. Call it once the Cluster and the accounts have gone.
    pub(super) async fn revoke_impersonation(&mut self, member: &Client, holdings: &Holdings, request: &Unjoin) {
        let mut names = self.grants.clone();
        names.extend(holdings.grants());
        // They are named after their account, which may be of an earlier pair.
        let removed = self.removed.iter().map(|(_, object)| object).filter(|object| object.kind == "ServiceAccount");
        names.extend(removed.map(|account| account.name.clone()).filter(|name| name.starts_with(IMPERSONATOR)));
        for name in &names {
            for kind in [&CLUSTER_ROLE_BINDING, &CLUSTER_ROLE] {
                let object = Identity::new(&kind.api_version(), &kind.kind, "", name);
                match revoke(member, kind, name, request).await {
                    Ok(found) if found || self.grants.contains(name) => self.removed.push((Place::Member, object)),
                    Ok(_) => {}
                    Err(error) => self.left.push(Left { place: Place::Member, why: format!("{error:#}"), object }),
                }
            }
        }
    }
}

/// Whether there was one that had come to the member under this cluster's name.
async fn revoke(client: &Client, kind: &ApiResource, name: &str, request: &Unjoin) -> Result<bool> {
    let api = client.api(kind, "");
    let is_ours = |live: &Value| accounts::is_grant_for(live, &request.name);
    let found =
        if request.dry_run { api.get(name).await?.filter(is_ours) } else { api.delete_if(name, is_ours).await? };
    Ok(found.is_some())
}
