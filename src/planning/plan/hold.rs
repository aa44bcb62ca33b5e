//! Why a pod that a strategy wants moved stays where it is. The sentences are in `wording`.

use std::hash::{Hash, Hasher};
use std::time::Duration;

use arcstr::ArcStr;

use super::controls::Pause;
use super::rule::PlacementRule;
use crate::cluster::history::BackOff;
use crate::cluster::model::{Fault, KubeletRefusal, Name, Owner, TermsSource};
use crate::cluster::snapshot::{Key, Kind};
use crate::planning::scheduler::Unknown;

/// The variant names are public: they are the `cause` in JSON and the `reason` in metrics.
#[derive(Clone, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[cfg_attr(test, derive(strum::VariantNames))]
#[rustfmt::skip]
pub(crate) enum Hold {
    Mirror,
    Terminating,
    OwnPod,
    NotSelected,
    NamespaceExcluded { namespace: Name, annotation: &'static str },
    DaemonSet,
    Bare { failed: bool },
    SystemCritical,
    Priority { priority: i32, threshold: i32 },
    PriorityClassMissing(String),
    LocalStorage(Vec<Name>),
    VolumeClaim(Name),
    ResourceClaims,
    NoBudget,
    LabelSelector,
    NamespaceSelector { is_read: bool },
    NodeSelector { at_origin: bool },
    MinReplicas { replicas: usize, minimum: u32 },
    MinPodAge(Duration),
    PreferNoEviction,
    AutoscalerAnnotation(&'static str),
    JobWouldFail(JobFailure),

    /// With the annotation.
    Excluded(TermsSource, &'static str),
    InvalidAnnotation(Fault),
    StrategySkipped(TermsSource),
    OutsideTeamWindow(TermsSource),

    EvictionInProgress,
    NotApproved(Harm),
    NotEvictable,
    NeighbourStays(ArcStr),
    PartnerStays { pod: ArcStr, depends_on_layout: bool },
    NodeRefilled,
    RoomLost,
    Contested,
    SurgeFirst,
    OutsideWindow,
    Paused(Pause),
    NodeNotReady,
    RunsToCompletion,
    WorkloadBackedOff(BackOff),
    StrategyBackedOff(BackOff),
    SickCluster { unready: usize, all: usize },
    FreshNode { node: Name, age: Duration },
    RollingOut,
    /// With whether surges are off, and one would get past it.
    Budget(Name, bool),
    BudgetSpent(Name),
    BudgetUnhealthy(Name),
    OverlappingBudgets(Vec<Name>),
    UnreadableBudget(String),
    /// With an owner, the counts are of all its workloads.
    Pace { disrupted: u32, allowance: u32, owner: Option<Owner>, set_by: Option<TermsSource> },
    LastReadyReplica,
    Downtime,
    StillStarting,

    SurgeDeclined(TermsSource),
    SurgeUnread(Kind),
    SurgeNeedsDeployment(Owner),
    SurgeRecreate,
    SurgeForbidden,
    SurgeVolume(String),
    SurgeRevisions,
    SurgeLimit(u32),
    /// With whether only the downtime rules out a plain eviction.
    SurgeNoRoom(NodeCounts, bool),
    SurgeSkew { node: Name, can_steer: bool },

    NodeLimit(Limit),
    NamespaceLimit(Limit),
    TotalLimit(Limit),

    NotReplaced,
    Pinned,
    OtherRevision,
    PlacedByOperator(Owner),
    UnmodelledScheduler(Name),
    UnknownLanding(Unknown),
    /// Without counts, there is room only once a pod is gone that has to run until it is replaced.
    NoLanding(Option<NodeCounts>),
    WouldPreempt(Key),
    DoomedLanding(Name),
    KubeletRefuses { node: Name, refusal: KubeletRefusal },
    /// If too many nodes are refused to price them, those are counted apart from the better ones.
    NoImprovement { node: Name, better: NodeCounts, refused: Option<Box<NodeCounts>>, way_out: WayOut },
    Conflict { node: Name, other: Box<Opponent> },
    LessResilient { node: Name, rule: PlacementRule },
    /// With the node that it is adding or draining.
    KarpenterAtWork(Name),
    /// With whether surges or steering are off, and together would give it several tries.
    LowOdds(Odds, bool),
    /// With the hold that steering would have lifted.
    NotSteerable(Box<Hold>, Unsteerable),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Limit {
    pub most: u32,
    /// How many moves that this plan does not show count against it.
    pub earlier: u32,
    /// The size of its command, if the limit is reached only partway through that.
    pub together: Option<usize>,
}

/// What would give a pod a better landing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum WayOut {
    Unknown,
    /// It is off, and there is a good node to steer to.
    Steering,
    /// Why no usable node is better and what to change, in the strategy's own words.
    Strategy {
        cause: &'static str,
        setting: Option<Name>,
    },
}

/// What a plan shows of a move, so that approving the plan accepts it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Harm {
    Downtime,
    DataLoss,
    Pending,
    Preemption,
}

/// What would fail a Job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum JobFailure {
    Limit,
    LimitPerIndex,
    Policy,
    Unread,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Unsteerable {
    Tolerated,
    Scheduler,
    TooManyNodes { needed: usize, most: usize },
    Outweighed,
}

/// Compared by its bits, so that a hold can be interned.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Odds(pub f64);

impl PartialEq for Odds {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Odds {}

impl Hash for Odds {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

impl From<f64> for Odds {
    fn from(odds: f64) -> Self {
        Self(odds)
    }
}

/// The strategy whose work a move would undo.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Opponent {
    pub strategy: String,
    pub profile: String,
    /// What makes it ask less, in its own words.
    pub setting: Option<String>,
}

/// Nodes by what keeps a replacement off them, as the scheduler's events count them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NodeCounts {
    pub open: u32,
    /// Not ready, or being removed.
    pub unusable: u32,
    pub unknown: u32,
    /// By the filter's own words.
    pub refused: Box<[(Box<str>, u32)]>,
}

impl Hold {
    pub(crate) fn cause(&self) -> &'static str {
        self.into()
    }

    pub(crate) fn is_limit(&self) -> bool {
        matches!(self, Self::NodeLimit(_) | Self::NamespaceLimit(_) | Self::TotalLimit(_))
    }

    /// For a limit that the first moves of a command have used up. They are taken back, so the plan stays below it.
    pub(super) fn note_command(&mut self, moves: usize) {
        if let Self::NodeLimit(limit) | Self::NamespaceLimit(limit) | Self::TotalLimit(limit) = self {
            limit.together = Some(moves);
        }
    }

    /// Whether it lasts only until the workload's other pods are up.
    pub(crate) fn awaits_replicas(&self) -> bool {
        matches!(self, Self::Pace { .. } | Self::LastReadyReplica | Self::BudgetSpent(_))
    }

    /// Whether it only puts the move off.
    pub(crate) fn passes_with_time(&self) -> bool {
        matches!(
            self,
            Self::WorkloadBackedOff(_)
                | Self::StrategyBackedOff(_)
                | Self::SickCluster { .. }
                | Self::FreshNode { .. }
                | Self::KarpenterAtWork(_)
        )
    }

    /// Whether it rests on where other pods are, and so may pass once those have moved.
    pub(crate) fn depends_on_layout(&self) -> bool {
        self.is_about_scores()
            || matches!(
                self,
                Self::NoLanding(_)
                    | Self::SurgeNoRoom(..)
                    | Self::UnmodelledScheduler(_)
                    | Self::WouldPreempt(_)
                    | Self::NotSteerable(..)
                    | Self::Contested
                    | Self::RoomLost
                    | Self::PartnerStays { depends_on_layout: true, .. }
            )
    }

    /// Whether the scheduler would choose badly among the nodes that fit, which steering may mend.
    pub(super) fn is_about_scores(&self) -> bool {
        matches!(
            self,
            Self::DoomedLanding(_)
                | Self::KubeletRefuses { .. }
                | Self::NoImprovement { .. }
                | Self::Conflict { .. }
                | Self::LessResilient { .. }
                | Self::SurgeSkew { .. }
                | Self::LowOdds(..)
        )
    }

    /// Whether it says why the pod cannot be surged wherever it would land.
    pub(crate) fn rules_out_a_surge(&self) -> bool {
        matches!(
            self,
            Self::SurgeDeclined(_)
                | Self::SurgeUnread(_)
                | Self::SurgeNeedsDeployment(_)
                | Self::SurgeRecreate
                | Self::SurgeForbidden
                | Self::SurgeVolume(_)
                | Self::SurgeRevisions
        )
    }

    /// Whether it ends when the moves that are under way do.
    pub(crate) fn waits_for_other_moves(&self) -> bool {
        matches!(
            self,
            Self::Pace { .. } | Self::SurgeLimit(_) | Self::BudgetSpent(_) | Self::RollingOut | Self::Contested
        )
    }
}

/// Holds the pod if the condition is true.
pub(super) fn hold_if(condition: bool, hold: impl FnOnce() -> Hold) -> Result<(), Hold> {
    if condition { Err(hold()) } else { Ok(()) }
}
