//! Holds back a template that rests on an object which this version cannot decode.
//!
//! The caches lack such an object, and a pass would take it for deleted: it would move or change running copies.

use anyhow::{Result, bail};
use flotilla_api::keys::annotation;
use flotilla_object::ObjectExt;
use flotilla_plan::claim::{Claim, bind, skip};
use flotilla_runtime::{Key, Store, Stored};
use serde_json::Value;

use super::executor::Executor;

impl Executor<'_> {
    pub(super) fn require_readable(&self) -> Result<()> {
        let (cx, binding) = (self.cx, self.binding.as_ref());
        cx.tenants.require(if skip::is_namespace(self.id) { &self.id.name } else { &self.id.namespace })?;
        if let Some(Claim { namespace, name, by_service: false, .. }) = binding.and_then(|it| Claim::on(&it.metadata)) {
            require(cx.policies.store(&namespace), "policy", Key::new(&namespace, &name))?;
        }
        if cx.clusters.has_unreadable() {
            for name in binding.into_iter().flat_map(bind::targets) {
                require(&cx.clusters, "cluster", Key::new("", name))?;
            }
        }
        let scopes =
            [(annotation::APPLIED_OVERRIDES, &*self.id.namespace), (annotation::APPLIED_CLUSTER_OVERRIDES, "")];
        for (record, namespace) in scopes {
            let store = cx.overrides.store(namespace);
            for work in self.works.iter().filter(|_| store.has_unreadable()) {
                let rules: Value = serde_json::from_str(work.metadata.annotation(record).unwrap_or("[]"))?;
                for rule in rules.list_at(&[]) {
                    require(store, "override policy", Key::new(namespace, rule.str_at(&["policyName"])))?;
                }
            }
        }
        Ok(())
    }
}

fn require(store: &Store<impl Stored>, what: &str, key: Key) -> Result<()> {
    match store.unreadable(&key) {
        Some(why) => bail!("its copies are left as they are, since its {what} {key} cannot be read: {why}; mend that"),
        None => Ok(()),
    }
}
