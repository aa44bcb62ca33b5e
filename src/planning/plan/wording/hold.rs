//! What a hold says, and the setting that lifts it.

use std::fmt;

use itertools::Itertools;

use crate::cluster::history::Outcome;
use crate::cluster::model::{KubeletRefusal, OS, TeamTerms, duration};
use crate::cluster::text::counted;
use crate::planning::plan::{
    COMMAND_LINE, Goal, Harm, Held, Hold, JobFailure, Limit, NodeCounts, Odds, Opponent, Unsteerable, WayOut,
};

const NEEDS_SURGE: &str = "only a surge can move it safely, and";
const EVICT_ANNOTATION: &str = "the pod annotation descheduler.alpha.kubernetes.io/evict";

impl fmt::Display for Unsteerable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tolerated => write!(f, "it tolerates the taint"),
            Self::Scheduler => write!(f, "its scheduler is not known to score taints"),
            Self::TooManyNodes { needed, most } => {
                write!(f, "that takes taints on {needed} nodes, and {most} may have one")
            }
            Self::Outweighed => write!(f, "other scores outweigh a taint"),
        }
    }
}

impl fmt::Display for Harm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Downtime => "cause downtime",
            Self::DataLoss => "lose local data",
            Self::Pending => "leave the replacement Pending",
            Self::Preemption => "preempt other pods",
        })
    }
}

impl fmt::Display for JobFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Limit => "would fail its Job for good: backoffLimit leaves no retry",
            Self::LimitPerIndex => "would fail its Job for good: backoffLimitPerIndex leaves its index no retry",
            Self::Policy => "would fail its Job for good, by a rule of its podFailurePolicy",
            Self::Unread => "may fail its Job for good: the Job was not read, so its backoffLimit is unknown",
        })
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mirror => write!(f, "it is a mirror of a static pod"),
            Self::Terminating => write!(f, "it is already terminating"),
            Self::OwnPod => write!(f, "it is the pod that this program runs in"),
            Self::NotSelected => write!(f, "the flags leave it out, and other pods could move only together with it"),
            Self::NamespaceExcluded { annotation, .. } => write!(f, "its namespace has the annotation {annotation}"),
            Self::DaemonSet => write!(f, "it belongs to a DaemonSet"),
            Self::Bare { .. } => write!(f, "no controller would replace it"),
            Self::SystemCritical => write!(f, "it has system-critical priority"),
            Self::Priority { priority, threshold } => {
                write!(f, "its priority {priority} is not below the threshold {threshold}")
            }
            Self::PriorityClassMissing(name) => {
                write!(f, "the priority class {name} that sets the threshold was not found")
            }
            Self::LocalStorage(volumes) => write!(f, "it has local storage in volume {}", volumes.iter().format(", ")),
            Self::VolumeClaim(name) => write!(f, "it has the volume claim {name}"),
            Self::ResourceClaims => write!(f, "it has resource claims"),
            Self::NoBudget => write!(f, "no disruption budget covers it"),
            Self::LabelSelector => write!(f, "it does not match the evictor's labelSelector"),
            Self::NamespaceSelector { is_read: true } => {
                write!(f, "its namespace does not match the evictor's namespaceLabelSelector")
            }
            Self::NamespaceSelector { .. } => {
                write!(f, "its namespace was not read, so the evictor's namespaceLabelSelector cannot be checked")
            }
            Self::NodeSelector { at_origin: true } => write!(f, "its node does not match the evictor's nodeSelector"),
            Self::NodeSelector { .. } => write!(f, "it fits on no node that matches the evictor's nodeSelector"),
            Self::MinReplicas { replicas, minimum } => {
                write!(f, "its workload has {replicas} of the {minimum} replicas that eviction requires")
            }
            Self::MinPodAge(age) => write!(f, "it has run for less than {}", duration::display(*age)),
            Self::PreferNoEviction => {
                write!(f, "it has the annotation descheduler.alpha.kubernetes.io/prefer-no-eviction")
            }
            Self::AutoscalerAnnotation(key) => write!(f, "it has the annotation {key}"),
            Self::JobWouldFail(cause) => write!(f, "its eviction {cause}"),
            Self::Excluded(source, key) => write!(f, "{} keeps it in place", source.annotation(key)),
            Self::InvalidAnnotation(fault) => write!(f, "{fault}"),
            Self::StrategySkipped(source) => write!(f, "{} names this strategy", source.annotation(TeamTerms::SKIP)),
            Self::OutsideTeamWindow(source) => {
                write!(f, "no window in {} is open", source.annotation(TeamTerms::WINDOWS))
            }
            Self::EvictionInProgress => write!(f, "an earlier eviction is still migrating it"),
            Self::NotApproved(harm) => write!(f, "the move would now {harm}, which the approved plan did not show"),
            Self::NotEvictable => write!(f, "its namespace is not evictable, so its node cannot be emptied"),
            Self::NeighbourStays(pod) => write!(f, "{pod} cannot leave the same node, so that cannot be emptied"),
            Self::PartnerStays { pod, .. } => write!(f, "it moves only together with {pod}, which is held"),
            Self::NodeRefilled => write!(f, "pods came to its node after the plan to empty it was made"),
            Self::SurgeFirst => write!(f, "a surge from its node has to finish first"),
            Self::Contested => write!(f, "a replacement that has no node yet could land where it matters"),
            Self::RoomLost => write!(f, "the room that it frees would go to another pending pod, or be of no use"),
            Self::OutsideWindow => write!(f, "no eviction window is open"),
            Self::Paused(pause) => write!(f, "{pause}"),
            Self::NodeNotReady => write!(f, "its node is not ready, so the eviction could not finish"),
            Self::RunsToCompletion => write!(f, "it runs to completion, and its work would be lost"),
            Self::WorkloadBackedOff(back_off) => write!(f, "its workload is {back_off}"),
            Self::StrategyBackedOff(back_off) => write!(f, "the strategy is {back_off}"),
            Self::SickCluster { unready, all } => {
                write!(f, "the cluster is sick: {unready} of {all} nodes went unready in the last five minutes")
            }
            Self::FreshNode { node, age } => write!(
                f,
                "node {node} has been ready for less than {}, and is no reason for a move yet",
                duration::display(*age)
            ),
            Self::RollingOut => write!(f, "its workload is rolling out"),
            Self::Budget(name, _) => {
                write!(f, "disruption budget {name} allows no disruption although its pods are healthy")
            }
            Self::BudgetSpent(name) => write!(f, "disruption budget {name} has no disruption left"),
            Self::BudgetUnhealthy(name) => {
                write!(f, "disruption budget {name} has too few healthy pods to let even an unready one go")
            }
            Self::OverlappingBudgets(names) => write!(
                f,
                "disruption budgets {} overlap, and the API refuses to evict a pod that has several",
                names.iter().format(" and ")
            ),
            Self::UnreadableBudget(name) => write!(f, "disruption budget {name} could not be read, and may cover it"),
            Self::Pace { disrupted, allowance, owner, .. } => {
                let whose = owner.as_ref().map_or_else(|| "workload".to_owned(), |owner| format!("owner {owner}"));
                write!(f, "its {whose} has {disrupted} disrupted or not coming up, and may have {allowance} at a time")
            }
            Self::LastReadyReplica => write!(f, "it is the last ready replica of a workload that has others down"),
            Self::Downtime => write!(f, "it is its workload's only ready replica, and the policy allows no downtime"),
            Self::StillStarting => write!(f, "it is still starting, and its workload has no ready replica"),
            Self::SurgeDeclined(source) => {
                write!(f, "{NEEDS_SURGE} {} does not allow one", source.annotation(TeamTerms::SURGE))
            }
            Self::SurgeUnread(kind) => {
                write!(f, "{NEEDS_SURGE} that cannot be judged without reading {}", kind.resource())
            }
            Self::SurgeNeedsDeployment(owner) => {
                write!(f, "{NEEDS_SURGE} {owner} is not known to be a Deployment with ReplicaSets")
            }
            Self::SurgeRecreate => {
                write!(f, "{NEEDS_SURGE} its Deployment's strategy is Recreate, so two copies must not run")
            }
            Self::SurgeForbidden => write!(f, "{NEEDS_SURGE} its Deployment has maxSurge 0"),
            Self::SurgeVolume(name) => write!(f, "{NEEDS_SURGE} its volume {name} cannot be written from two nodes"),
            Self::SurgeRevisions => write!(f, "{NEEDS_SURGE} its Deployment has pods of several revisions"),
            Self::SurgeLimit(limit) => {
                write!(f, "its Deployment's maxSurge of {limit} is used up, or it has a pod too many")
            }
            Self::SurgeNoRoom(nodes, _) => {
                write!(f, "{NEEDS_SURGE} no node can take the replacement while it runs: {}", count(nodes, "feasible"))
            }
            Self::SurgeSkew { node, .. } => write!(
                f,
                "{NEEDS_SURGE} the replacement could land on {node}, which exceeds a maxSkew once the old pod is gone"
            ),
            Self::NotSteerable(hold, cause) => write!(f, "{hold}; it cannot be steered, because {cause}"),
            Self::NodeLimit(limit) => f.write_str(&limit.describe(" for its node")),
            Self::NamespaceLimit(limit) => f.write_str(&limit.describe(" for its namespace")),
            Self::TotalLimit(limit) => f.write_str(&limit.describe("")),
            Self::NotReplaced => write!(f, "no controller would replace it, so nothing would land anywhere"),
            Self::Pinned => write!(f, "its controller ties it to this node, so the replacement would come back"),
            Self::OtherRevision => {
                write!(f, "its controller's template has changed, so the replacement would run another version")
            }
            Self::PlacedByOperator(owner) => write!(
                f,
                "no scheduler placed it: the operator of {owner} writes its nodeName, so nothing says that the \
                 replacement would land elsewhere"
            ),
            Self::UnmodelledScheduler(name) => {
                write!(f, "it fits on no other node, and scheduler {name} is not modelled, so it may well come back")
            }
            Self::KubeletRefuses { node, refusal } => {
                write!(f, "the replacement could land on {node}, whose kubelet would refuse it: ")?;
                match refusal {
                    KubeletRefusal::Os(os) => write!(f, "it needs {os}, which the scheduler does not check"),
                    KubeletRefusal::StrictGroups => write!(f, "its runtime has no supplementalGroupsPolicy"),
                }
            }
            Self::UnknownLanding(cause) => write!(f, "its landing is unknown: {cause}"),
            Self::NoLanding(None) => {
                write!(f, "no node can take the replacement: none has room while it is still running")
            }
            Self::NoLanding(Some(nodes)) => write!(f, "no node can take the replacement: {}", count(nodes, "feasible")),
            Self::WouldPreempt(pod) => write!(f, "the replacement would fit nowhere at first, and could preempt {pod}"),
            Self::DoomedLanding(node) => {
                write!(f, "the replacement could land on {node}, which is not ready or is being removed")
            }
            Self::NoImprovement { node, better, refused, way_out } => {
                match way_out {
                    WayOut::Strategy { cause, .. } => f.write_str(cause)?,
                    _ if better.open == 0 => f.write_str("no node that it can use is better")?,
                    _ => write!(f, "the replacement could land on {node}, which is no better")?,
                }
                let label = if better.open == 0 { "better nodes that it cannot use" } else { "better nodes" };
                let better = count(better, "that the scheduler does not clearly prefer");
                let refused = refused.as_ref().map(|nodes| count(nodes, "")).unwrap_or_default();
                let mut lists =
                    [(label, better), ("refused", refused)].into_iter().filter(|(_, nodes)| !nodes.is_empty());
                lists.try_for_each(|(label, nodes)| write!(f, "; {label}: {nodes}"))
            }
            Self::Conflict { node, other } => {
                write!(f, "the replacement could land on {node}, which is worse for {}", other.strategy)
            }
            Self::LessResilient { node, rule } => write!(f, "the replacement could land on {node}, where {rule}"),
            Self::KarpenterAtWork(node) => write!(
                f,
                "Karpenter is adding or draining node {node}, and could launch one too many if its nodes were tainted"
            ),
            Self::LowOdds(Odds(odds), _) => write!(
                f,
                "the scheduler scores a sample of the nodes, and the odds of a better one are {:.0} %",
                (odds * 100.0).floor()
            ),
        }
    }
}

impl Limit {
    fn describe(self, scope: &str) -> String {
        let Self { most, earlier, together } = self;
        let state = match together {
            Some(moves) => format!("leaves too little for the {moves} pods that move only together"),
            None => "is reached".to_owned(),
        };
        let earlier = (earlier > 0).then(|| format!(", counting {}", counted(earlier, "earlier move")));
        format!("the cycle's limit of {most}{scope} {state}{}", earlier.unwrap_or_default())
    }
}

impl Opponent {
    pub(super) fn remedy(&self) -> String {
        let Self { strategy, profile, setting } = self;
        let first = setting.as_ref().map(|setting| format!("{setting}; or ")).unwrap_or_default();
        format!("{first}leave the pod out of {strategy} in profile {profile}, or disable that")
    }
}

fn count(nodes: &NodeCounts, open: &str) -> String {
    let ours = [
        (open, nodes.open),
        ("not ready or being removed", nodes.unusable),
        ("unknown because of an unreadable object", nodes.unknown),
    ];
    let all = ours.into_iter().sorted().chain(nodes.refused.iter().map(|(refusal, count)| (&**refusal, *count)));
    all.filter(|&(_, count)| count > 0).map(|(text, count)| format!("{count} {text}")).join(", ")
}

impl Held {
    /// What to change so that the pod may move. Nothing lets the replacement of a mere improvement go Pending.
    pub(crate) fn setting(&self) -> Option<String> {
        if self.subject.profile.as_str() == COMMAND_LINE {
            return self.hold.flag();
        }
        self.hold.setting().filter(|_| self.subject.goal <= Goal::Spread || !matches!(*self.hold, Hold::NoLanding(_)))
    }
}

impl Hold {
    /// What to change so that the pod may move.
    pub(crate) fn setting(&self) -> Option<String> {
        let either = |flag: &str, protection: &str| {
            format!("{flag}: true, or {protection} in podProtections.defaultDisabled (DefaultEvictor)")
        };
        let or_downtime = |change: &str| format!("{change}; or allowDowntime: true, or {EVICT_ANNOTATION}");
        let setting: &str = match self {
            Self::Downtime => &or_downtime("a second replica; surge: WhenNeeded, for a Deployment"),
            Self::StillStarting => &or_downtime("waiting until it is ready"),
            Self::JobWouldFail(JobFailure::Unread) => &format!("list and watch on jobs; or {EVICT_ANNOTATION}"),
            Self::JobWouldFail(_) => {
                "a first rule in the Job's podFailurePolicy that ignores the condition DisruptionTarget; or the pod \
                 annotation descheduler.alpha.kubernetes.io/evict"
            }
            Self::OtherRevision => &format!("finishing or undoing the update; or {EVICT_ANNOTATION}"),
            Self::SurgeDeclined(source) => &or_downtime(&source.annotation(TeamTerms::SURGE)),
            Self::Excluded(source, key) => &source.annotation(key),
            Self::InvalidAnnotation(fault) => &fault.remedy(),
            Self::StrategySkipped(source) => &source.annotation(TeamTerms::SKIP),
            Self::OutsideTeamWindow(source) => &source.annotation(TeamTerms::WINDOWS),
            Self::Pace { set_by: Some(source), .. } => &source.annotation(TeamTerms::PACE),
            Self::SurgeUnread(kind) => &or_downtime(&format!("list and watch on {}", kind.resource())),
            Self::SurgeNeedsDeployment(_) => &or_downtime("a second replica"),
            Self::SurgeRecreate => &or_downtime("strategy.type: RollingUpdate"),
            Self::SurgeForbidden => &or_downtime("strategy.rollingUpdate.maxSurge"),
            Self::SurgeVolume(_) => &or_downtime("a ReadWriteMany volume"),
            Self::SurgeRevisions => &or_downtime("finishing or undoing the rollout"),
            Self::SurgeNoRoom(_, true) => &or_downtime("room for one more replica"),
            Self::SurgeNoRoom(..) => "room for one more replica",
            Self::SurgeLimit(_) => "strategy.rollingUpdate.maxSurge of the Deployment",
            Self::SurgeSkew { can_steer: true, .. } | Self::NoImprovement { way_out: WayOut::Steering, .. } => {
                "steering: true"
            }
            Self::SurgeSkew { .. } => "a higher maxSkew in the pod's topologySpreadConstraints",
            Self::NoImprovement { way_out: WayOut::Strategy { setting: Some(setting), .. }, .. } => setting,
            Self::NotSteerable(_, Unsteerable::TooManyNodes { .. }) => "maxSteeringTaints",
            Self::NotSteerable(_, Unsteerable::Tolerated) => "the pod's tolerations",
            Self::NotSteerable(_, Unsteerable::Scheduler) => "--scheduler-config",
            Self::DaemonSet => &either("evictDaemonSetPods", "DaemonSetPods"),
            Self::Bare { failed: true } => &either("evictFailedBarePods", "FailedBarePods"),
            Self::SystemCritical => &either("evictSystemCriticalPods", "SystemCriticalPods"),
            Self::LocalStorage(_) => {
                &(either("evictLocalStoragePods", "PodsWithLocalStorage")
                    + "; or the volume's name in disposableVolumes, or in the annotation rebalancer/disposable-volumes")
            }
            Self::Budget(name, true) => {
                &format!("minAvailable or maxUnavailable of PodDisruptionBudget {name}; or surge: WhenNeeded")
            }
            Self::Budget(name, _) | Self::BudgetSpent(name) => {
                &format!("minAvailable or maxUnavailable of PodDisruptionBudget {name}")
            }
            Self::BudgetUnhealthy(name) => {
                &format!("unhealthyPodEvictionPolicy: AlwaysAllow in PodDisruptionBudget {name}")
            }
            Self::KubeletRefuses { refusal: KubeletRefusal::Os(os), .. } => {
                &format!("a nodeSelector {OS}: {os} in the pod's template")
            }
            Self::Conflict { other, .. } => &other.remedy(),
            Self::KubeletRefuses { .. } => "a nodeSelector in the pod's template for the nodes that can run it",
            Self::UnmodelledScheduler(_) => "--scheduler-config, if it is a profile of kube-scheduler",
            Self::WouldPreempt(_) => "expendablePodsPriorityCutoff, if that pod exists to be preempted",
            Self::NamespaceExcluded { namespace, annotation } => {
                &format!("the annotation {annotation} of Namespace {namespace}")
            }
            Self::Paused(pause) => &pause.resuming_command(),
            Self::NotApproved(_) => "a new plan",
            Self::NotSelected => "-n and --selector",
            Self::Bare { failed: false } | Self::RunsToCompletion => EVICT_ANNOTATION,
            Self::Priority { .. } | Self::PriorityClassMissing(_) => "priorityThreshold (DefaultEvictor)",
            Self::VolumeClaim(_) => "ignorePvcPods, or PodsWithPVC in podProtections.extraEnabled (DefaultEvictor)",
            Self::ResourceClaims => "PodsWithResourceClaims in podProtections.extraEnabled (DefaultEvictor)",
            Self::NoBudget => "ignorePodsWithoutPDB, or PodsWithoutPDB in podProtections.extraEnabled (DefaultEvictor)",
            Self::LabelSelector => "labelSelector (DefaultEvictor)",
            Self::NamespaceSelector { is_read: true } => {
                "the namespace's labels; or namespaceLabelSelector (DefaultEvictor)"
            }
            Self::NamespaceSelector { .. } => "list and watch on namespaces, or a dump that has them",
            Self::NodeSelector { .. } => "nodeSelector (DefaultEvictor)",
            Self::MinReplicas { .. } => "minReplicas (DefaultEvictor)",
            Self::MinPodAge(_) => "minPodAge (DefaultEvictor)",
            Self::PreferNoEviction => "noEvictionPolicy: Preferred (DefaultEvictor)",
            Self::AutoscalerAnnotation(_) => "honorAutoscalerAnnotations: false",
            Self::OverlappingBudgets(_) => "the selectors of those PodDisruptionBudgets",
            Self::Pace { .. } => "maxUnavailablePerWorkload",
            Self::NodeLimit(_) => "maxNoOfPodsToEvictPerNode",
            Self::NamespaceLimit(_) => "maxNoOfPodsToEvictPerNamespace",
            Self::TotalLimit(_) => "maxNoOfPodsToEvictTotal",
            Self::UnknownLanding(_) => "allowUnknownLandings: true",
            // The scheduler would put it on a node that is not usable, and so not leave it Pending.
            Self::NoLanding(Some(NodeCounts { unusable: 0, unknown: 0, .. })) => {
                "allowPendingReplacements: true, if an autoscaler would add a node for it"
            }
            Self::WorkloadBackedOff(back_off) | Self::StrategyBackedOff(back_off) => match back_off.outcome {
                Outcome::CameBack => {
                    "--scheduler-config, if the scheduler is not configured as assumed; `rebalancer history clear` \
                     ends this back-off"
                }
                _ => "`rebalancer history clear` ends this back-off",
            },
            Self::LessResilient { rule, .. } => rule.setting(),
            Self::FreshNode { .. } => "minNodeReadyAge",
            Self::LowOdds(_, true) => "minLandingOdds; or steering: true, with surge: WhenNeeded",
            Self::LowOdds(..) => "minLandingOdds",
            Self::NotEvictable => "evictableNamespaces",
            Self::OutsideWindow => "evictionWindows",
            Self::Mirror
            | Self::Terminating
            | Self::OwnPod
            | Self::EvictionInProgress
            | Self::NodeRefilled
            | Self::Contested
            | Self::SurgeFirst
            | Self::RoomLost
            | Self::KarpenterAtWork(_)
            | Self::NeighbourStays(_)
            | Self::PartnerStays { .. }
            | Self::NodeNotReady
            | Self::SickCluster { .. }
            | Self::RollingOut
            | Self::UnreadableBudget(_)
            | Self::LastReadyReplica
            | Self::NotReplaced
            | Self::Pinned
            | Self::PlacedByOperator(_)
            | Self::NotSteerable(_, Unsteerable::Outweighed)
            | Self::DoomedLanding(_)
            | Self::NoLanding(_)
            | Self::NoImprovement { .. } => return None,
        };
        Some(setting.to_owned())
    }
}
