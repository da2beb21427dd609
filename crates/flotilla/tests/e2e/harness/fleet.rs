//! A running control plane with its members.

use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use flotilla_local::{PLANE, member_name};

use super::{Cluster, Sandbox, block_on, servers};

/// It derefs to its [`Sandbox`], for running commands and killing processes.
pub struct Fleet {
    pub plane: Cluster,
    sandbox: Arc<Sandbox>,
    shared: bool,
}

impl Fleet {
    /// The fleet that most tests share: three members, all features, and a new namespace for this test.
    pub fn shared() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(1);
        static SHARED: LazyLock<(Arc<Sandbox>, Cluster)> = LazyLock::new(|| {
            servers();
            let fleet = Fleet::start(Sandbox::new(), "--members 3 --all-features");
            (fleet.sandbox.clone(), fleet.plane.clone())
        });
        let plane = SHARED.1.within(&format!("test-{}", COUNT.fetch_add(1, Ordering::Relaxed)));
        plane.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}");
        Self { plane, sandbox: SHARED.0.clone(), shared: true }
    }

    /// A fleet for this test alone, started with these flags of `up`. Its namespace is `default`.
    pub fn private(flags: &str) -> Self {
        Self::start(Sandbox::exclusive(), flags)
    }

    /// The fleet that a test has started in `sandbox` itself.
    pub fn running_in(sandbox: Sandbox) -> Self {
        Self { plane: Cluster::connect(&sandbox.file("kubeconfig"), PLANE), sandbox: Arc::new(sandbox), shared: false }
    }

    /// `member1`, `member2` and so on, in this test's namespace.
    pub fn member(&self, number: u8) -> Cluster {
        Cluster::connect(&self.file("kubeconfig"), &member_name(number)).within(&self.plane.namespace)
    }

    fn start(sandbox: Sandbox, flags: &str) -> Self {
        sandbox.flotilla(&format!("up {flags}")).succeeds();
        Self::running_in(sandbox)
    }
}

impl Deref for Fleet {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        if self.shared {
            self.sandbox.explain_failure();
            // This gives the members' capacity back. If it fails, the next test will say why.
            let namespaces = self.plane.client.api(&flotilla_runtime::builtin::NAMESPACE, "");
            let _ = block_on(namespaces.delete_if(&self.plane.namespace, |_| true));
        }
    }
}
