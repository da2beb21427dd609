//! What can happen next.

use flotilla_api::{names::Identity, rollout::Action};
use proptest::{prelude::*, sample::select};

pub const CLUSTERS: [&str; 3] = ["east", "north", "west"];

/// Both workloads need the ConfigMap, and `Db` needs the claim too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Object {
    Web,
    Db,
    Settings,
    Data,
}

impl Object {
    pub const ALL: [Self; 4] = [Self::Web, Self::Db, Self::Settings, Self::Data];

    pub fn id(self) -> Identity {
        let (version, kind, name) = match self {
            Self::Web => ("apps/v1", "Deployment", "web"),
            Self::Db => ("apps/v1", "Deployment", "db"),
            Self::Settings => ("v1", "ConfigMap", "settings"),
            Self::Data => ("v1", "PersistentVolumeClaim", "data"),
        };
        Identity::new(version, kind, "shop", name)
    }

    pub fn is_workload(self) -> bool {
        matches!(self, Self::Web | Self::Db)
    }

    pub fn needs(self, other: Self) -> bool {
        matches!((self, other), (Self::Web | Self::Db, Self::Settings) | (Self::Db, Self::Data))
    }
}

/// Each kind has its own watch, and so its own lag.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Watch {
    Templates,
    Policies,
    Bindings,
    Works,
    Clusters,
}

impl Watch {
    pub const ALL: [Self; 5] = [Self::Templates, Self::Policies, Self::Bindings, Self::Works, Self::Clusters];
}

#[derive(Clone, Debug)]
pub enum Move {
    Apply {
        object: Object,
        version: u8,
        replicas: i32,
    },
    Delete(Object),
    Policy {
        clusters: Vec<&'static str>,
        divided: bool,
    },
    DeletePolicy,
    /// By hand.
    DeleteBinding(Object),
    /// By hand.
    DeleteWork(Object, &'static str),
    /// Puts a NoExecute taint on, or takes it off.
    Taint(&'static str),
    /// Starts a drain, or ends it.
    Drain(&'static str),
    /// Puts the namespace under a Tenant that allows these clusters.
    Tenant(Vec<&'static str>),
    /// Has the policy, as it now is, ask for failback and for this floor, and report drift or not.
    Extend(i32, bool),
    /// Somebody edits the copy on its member.
    Tamper(Object, &'static str),
    /// The member stops answering, or answers again.
    Outage(&'static str),
    /// It leaves, or a new and empty cluster of that name joins.
    Membership(&'static str),
    /// One cache catches up.
    See(Watch),
    Pass(Object),
    /// A pass is killed after so many writes, and the controller starts afresh.
    Crash(Object, usize),
    /// A new leader passes over this object while it has listed no other's records.
    TakeOver(Object),
    /// The member's side reconciles one Work.
    Deliver(Object, &'static str),
    /// The member's pods become ready.
    Pods(&'static str),
    /// The control plane notices how each cluster is, and collects its garbage.
    Housekeeping,
    /// Everything gets one go, but the caches of these watches stay behind, and no pod becomes ready.
    Round {
        lagging: Vec<Watch>,
    },
    /// Creates the rollout policy, or gives it other stages.
    Stages(Stages),
    /// Labels every object's copy on `west` with this number; 0 deletes the override.
    Override(u8),
    /// For the release so many before the newest.
    Act(Action, i64),
    /// The rollout's controller takes a step. With a number, it is killed after so many writes.
    Decide(Option<usize>),
    Wait(i64),
    /// So many rounds, with pods that start.
    Flow(usize),
}

/// Pods of this version never become ready.
pub const BAD: u8 = 9;

#[derive(Clone, Copy, Debug, Default)]
pub struct Stages {
    /// A first stage of this cluster alone, which soaks.
    pub canary: Option<&'static str>,
    /// These four are of the stage that has the others.
    pub is_manual: bool,
    pub has_window: bool,
    pub max_concurrent: usize,
    pub max_skipped: i32,
    pub rolls_back: bool,
}

pub fn staged_story() -> impl Strategy<Value = Vec<Move>> {
    let (object, cluster) = (|| select(&Object::ALL[..]), || select(&CLUSTERS[..]));
    let stages = (prop::option::of(cluster()), any::<[bool; 3]>(), 1..3_usize, 0..2).prop_map(
        |(canary, [is_manual, has_window, rolls_back], max_concurrent, max_skipped)| {
            Move::Stages(Stages { canary, is_manual, has_window, max_concurrent, max_skipped, rolls_back })
        },
    );
    let actions = [Action::Approve, Action::Pause, Action::Resume, Action::Retry, Action::Promote, Action::Rollback];
    let step = prop_oneof![
        8 => (object(), select(&[0, 1, 2, BAD][..]), 1..7)
            .prop_map(|(object, version, replicas)| Move::Apply { object, version, replicas }),
        2 => object().prop_map(Move::Delete),
        1 => (0..3_u8).prop_map(Move::Override),
        2 => (prop::sample::subsequence(&CLUSTERS[..], 1..=3), any::<bool>())
            .prop_map(|(clusters, divided)| Move::Policy { clusters, divided }),
        1 => stages.clone(),
        3 => Just(Move::Act(Action::Approve, 0)),
        5 => (select(actions.to_vec()), 0..3_i64).prop_map(|(action, back)| Move::Act(action, back)),
        1 => object().prop_map(Move::DeleteBinding),
        1 => (object(), cluster()).prop_map(|(object, cluster)| Move::DeleteWork(object, cluster)),
        2 => cluster().prop_map(Move::Outage),
        1 => cluster().prop_map(Move::Membership),
        2 => select(&Watch::ALL[..]).prop_map(Move::See),
        2 => object().prop_map(Move::Pass),
        2 => (object(), 0..4_usize).prop_map(|(object, writes)| Move::Crash(object, writes)),
        2 => object().prop_map(Move::TakeOver),
        4 => prop::option::of(0..3_usize).prop_map(Move::Decide),
        2 => select(&[10, 100][..]).prop_map(Move::Wait),
        3 => prop::sample::subsequence(&Watch::ALL[..], 0..=2).prop_map(|lagging| Move::Round { lagging }),
        10 => (1..5_usize).prop_map(Move::Flow),
    ];
    (stages, prop::collection::vec(step, 0..30)).prop_map(|(first, rest)| [vec![first], rest].concat())
}

pub fn story() -> impl Strategy<Value = Vec<Move>> {
    prop::collection::vec(everyday_step(), 0..50)
}

pub fn maintenance_story() -> impl Strategy<Value = Vec<Move>> {
    let step = prop_oneof![
        3 => select(&CLUSTERS[..]).prop_map(Move::Drain),
        1 => select(&CLUSTERS[..]).prop_map(Move::Taint),
        1 => prop::sample::subsequence(&CLUSTERS[..], 1..=3).prop_map(Move::Tenant),
        2 => (0..3, any::<bool>()).prop_map(|(floor, reports)| Move::Extend(floor, reports)),
        2 => (select(&[Object::Web, Object::Db][..]), select(&CLUSTERS[..])).prop_map(|(it, cluster)| Move::Tamper(it, cluster)),
        3 => (1..4_usize).prop_map(Move::Flow),
        15 => everyday_step(),
    ];
    prop::collection::vec(step, 0..25)
}

fn everyday_step() -> impl Strategy<Value = Move> {
    let (object, cluster) = (|| select(&Object::ALL[..]), || select(&CLUSTERS[..]));
    prop_oneof![
        4 => (object(), 0..3_u8, 1..7).prop_map(|(object, version, replicas)| Move::Apply { object, version, replicas }),
        1 => object().prop_map(Move::Delete),
        5 => (prop::sample::subsequence(&CLUSTERS[..], 1..=3), any::<bool>())
            .prop_map(|(clusters, divided)| Move::Policy { clusters, divided }),
        1 => Just(Move::DeletePolicy),
        1 => object().prop_map(Move::DeleteBinding),
        2 => (object(), cluster()).prop_map(|(object, cluster)| Move::DeleteWork(object, cluster)),
        1 => cluster().prop_map(Move::Taint),
        2 => cluster().prop_map(Move::Outage),
        1 => cluster().prop_map(Move::Membership),
        6 => select(&Watch::ALL[..]).prop_map(Move::See),
        6 => object().prop_map(Move::Pass),
        6 => (object(), 0..4_usize).prop_map(|(object, writes)| Move::Crash(object, writes)),
        4 => object().prop_map(Move::TakeOver),
        4 => (object(), cluster()).prop_map(|(object, cluster)| Move::Deliver(object, cluster)),
        3 => cluster().prop_map(Move::Pods),
        2 => Just(Move::Housekeeping),
        6 => prop::sample::subsequence(&Watch::ALL[..], 0..=2).prop_map(|lagging| Move::Round { lagging }),
    ]
}
