//! Where an installation stands after a reconcile.

use std::fmt;
use std::time::Duration;

use flotilla_object::Time;

/// In the order in which they come up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Certificates,
    Etcd,
    ApiServer,
    Flotilla,
    /// Last, because its garbage collector looks for new kinds only twice a minute.
    Controllers,
}

impl Stage {
    pub const ALL: [Self; 5] = [Self::Certificates, Self::Etcd, Self::ApiServer, Self::Flotilla, Self::Controllers];
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// An earlier stage is not ready.
    Pending,
    /// On its way; the text says what it waits for.
    Waiting(String),
    /// It will not get ready unless somebody acts.
    Stalled(Stall),
    /// The text says what there is.
    Ready(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stall {
    /// `None` if the host refuses to make one.
    pub pod: Option<String>,
    /// One word, for a condition: `ImagePull`, `UnboundClaim`, `Unschedulable`, `Refused`, `CrashLoop`, ...
    pub reason: &'static str,
    pub cause: String,
    /// The container's last lines.
    pub log: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// Every stage, in order.
    pub stages: Vec<(Stage, State)>,
    /// What this reconcile wrote, such as `created Deployment karmada-apiserver`.
    pub changes: Vec<String>,
    /// What is not as safe as it could be, and holds nothing up.
    pub warnings: Vec<String>,
    /// When the last scheduled backup that succeeded ended.
    pub last_backup: Option<Time>,
    /// The tags of the images.
    pub flotilla_version: String,
    pub kubernetes_version: String,
    /// The Secret whose [`KUBECONFIG_KEY`](super::KUBECONFIG_KEY) is the admin's kubeconfig.
    pub admin_secret: String,
    /// The Service in front of the API server.
    pub api_service: String,
    /// The URL in the admin's kubeconfig.
    pub server: String,
    /// When the first certificate expires.
    pub expiry: Option<Time>,
    /// When another reconcile is due, even if nothing changes on the host.
    pub retry_after: Duration,
}

impl Report {
    pub fn is_ready(&self) -> bool {
        self.current().is_none()
    }

    /// The first stage that is not ready.
    pub fn current(&self) -> Option<&(Stage, State)> {
        self.stages.iter().find(|(_, state)| !matches!(state, State::Ready(_)))
    }

    pub fn stall(&self) -> Option<&Stall> {
        self.stages.iter().find_map(|(_, state)| match state {
            State::Stalled(stall) => Some(stall),
            _ => None,
        })
    }
}

/// Where a removal stands after a reconcile.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Removal {
    /// What this reconcile deleted, such as `Deployment karmada-apiserver`.
    pub deleted: Vec<String>,
    /// What is still on its way out. The removal is over when this is `None`.
    pub waiting: Option<String>,
    /// Once it is over: each thing that stays, and why.
    pub kept: Vec<String>,
}

/// The error of a request that no further reconcile can satisfy: it is unsound, or would lose data, or the installation
/// is another front end's. Nothing was changed.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal(pub Vec<String>);

impl std::error::Error for Refusal {}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("\n"))
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Certificates => "certificates",
            Self::Etcd => "etcd",
            Self::ApiServer => "API server",
            Self::Flotilla => "Flotilla",
            Self::Controllers => "controllers",
        })
    }
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(pod) = &self.pod {
            write!(f, "pod {pod}: ")?;
        }
        f.write_str(&self.cause)?;
        self.log.iter().try_for_each(|line| write!(f, "\n  | {line}"))
    }
}
