//! What the planner knows, and no move changes.

use std::iter::repeat;
use std::sync::Arc;
use std::time::Duration;

use fixedbitset::FixedBitSet;
use foldhash::HashSet;
use itertools::Itertools;

use super::command::{Method, Subject};
use super::cost::Cost;
use super::goal::{Goal, Precedence};
use super::hold::Hold;
use super::resilience::Guard;
use super::settings::Settings;
use super::step::{Preferences, Step, Turn};
use crate::cluster::model::{Name, Pod, Time, duration};
use crate::cluster::snapshot::{NodeId, PodId, Snapshot};
use crate::planning::scheduler::{OldPod, both, without};

/// The cluster is sick while this many nodes, and one in `SICK_SHARE`, went unready within `SICK_SECONDS`.
const SICK_NODES: usize = 3;
const SICK_SHARE: usize = 5;
const SICK_SECONDS: Time = 5 * 60;

pub(super) struct Context<'a> {
    pub snapshot: &'a Snapshot,
    pub settings: &'a Settings,
    pub steps: Vec<&'a Step<dyn Preferences>>,
    /// Each goal of each step.
    pub turns: Vec<Turn<'a>>,
    pub earlier: Earlier,
    /// The nodes that have been ready for too short a time to be the reason for a move.
    pub fresh: FixedBitSet,
    /// What holds all balancing moves, if the cluster is sick.
    pub sickness: Option<Hold>,
}

/// What the cycle's earlier plans have come to.
#[derive(Default)]
pub(crate) struct Earlier {
    /// The pods that count against its limits.
    pub spent: Vec<Arc<Pod>>,
    /// Those that are not to be tried again.
    pub excluded: HashSet<PodId>,
}

/// A pod that a strategy has proposed.
#[derive(Clone, Copy)]
pub(super) struct Candidate<'a> {
    pub turn: Turn<'a>,
    pub pod: PodId,
    pub origin: NodeId,
    /// The only nodes that will do, if the strategy has chosen any.
    pub destinations: Option<&'a FixedBitSet>,
    /// Even on those.
    pub must_lower_cost: bool,
    /// For a command whose strategy chooses each landing and answers for the cost: the nodes to keep clear.
    pub avoided: Option<&'a FixedBitSet>,
    /// Its node is being emptied, and has our taint.
    pub empties: bool,
    /// The nodes that would be too full if replacements that have no node yet came too.
    pub contested: Option<&'a FixedBitSet>,
    /// For a move that packs.
    pub guard: Option<Guard<'a>>,
    /// A move that a plan has shown as a surge stays one, although the need may seem to have passed.
    pub is_planned_surge: bool,
    pub planned_attempts: u32,
}

impl<'a> Candidate<'a> {
    pub(super) fn new(turn: Turn<'a>, pod: PodId, origin: NodeId) -> Self {
        Self {
            turn,
            pod,
            origin,
            destinations: None,
            must_lower_cost: false,
            avoided: None,
            contested: None,
            empties: false,
            guard: None,
            is_planned_surge: false,
            planned_attempts: 1,
        }
    }

    /// Those of the nodes where a landing serves the goal, given the strategy's own cost.
    pub(super) fn better_among(&self, nodes: &FixedBitSet, cost: &Cost<'_>) -> FixedBitSet {
        let at_origin = cost.at(self.origin);
        match (self.destinations, self.turn.goal, at_origin) {
            (Some(chosen), ..) => {
                let mut better = both(nodes, chosen);
                if better.contains(self.origin.index()) {
                    better.remove(self.origin.index());
                }
                match at_origin.filter(|_| self.avoided.is_none()) {
                    Some(at_origin) if self.must_lower_cost => cost.nodes_where(&better, |cost| cost < at_origin),
                    Some(at_origin) => cost.nodes_where(&better, |cost| cost <= at_origin),
                    None => better,
                }
            }
            (None, Goal::Restart, _) => nodes.clone(),
            (None, Goal::Comply, None) => without(nodes, &FixedBitSet::from_iter([self.origin.index()])),
            _ => cost.nodes_where(nodes, |cost| Some(cost) < at_origin),
        }
    }
}

impl<'a> Context<'a> {
    pub(super) fn new(snapshot: &'a Snapshot, settings: &'a Settings, steps: Vec<&'a Step<dyn Preferences>>) -> Self {
        let is_recent = |time: Time| snapshot.is_before(time + SICK_SECONDS);
        let unready = snapshot.nodes().filter(|(_, node)| !node.ready && node.ready_changed.is_some_and(is_recent));
        let unready = unready.count();
        let all = snapshot.nodes().len();
        let sickness =
            (unready >= SICK_NODES && unready * SICK_SHARE >= all).then_some(Hold::SickCluster { unready, all });
        let age = |since: Time| Duration::from_secs((snapshot.now - since).max(0).unsigned_abs());
        let ready = snapshot.nodes().filter(|(_, node)| node.ready);
        let ready = ready.filter_map(|(id, node)| Some((id, node.ready_changed?)));
        let fresh: Vec<_> = ready.filter(|&(_, since)| age(since) < settings.min_node_ready_age).collect();
        let settling = fresh.iter().map(|&(_, since)| duration::after(since, settings.min_node_ready_age)).min();
        let back_offs = snapshot.objects.history.ends_of_back_offs();
        settling.into_iter().chain(back_offs).for_each(|end| snapshot.expect_change_at(end));
        let fresh = fresh.into_iter().map(|(node, _)| node.index()).collect();
        let goals = steps.iter().enumerate().flat_map(|step| repeat(step).zip(step.1.strategy.goals()));
        let turns = goals.map(|((index, &step), goal)| Turn { index, step, goal }).collect();
        Self { snapshot, settings, steps, turns, earlier: Earlier::default(), fresh, sickness }
    }

    /// By goal, then by precedence, and then as the policy lists them.
    pub(super) fn turns_in_order(&self) -> Vec<Turn<'a>> {
        let turns_for = |goal: Goal| {
            let enabled = self.turns.iter().copied().filter(move |turn| turn.goal == goal).unique_by(|turn| turn.index);
            enabled.sorted_by_key(|turn| (!turn.is_eviction_guard(), turn.precedence().unwrap_or(Precedence::Tidiness)))
        };
        Goal::RUN_ORDER.into_iter().flat_map(turns_for).collect()
    }

    /// What is left of the pod when its replacement is created.
    pub(super) fn old_pod(&self, pod: PodId, method: Method) -> OldPod {
        match method {
            Method::Surge => OldPod::Running,
            Method::Evict | Method::Migrate => self.settings.after_eviction(self.snapshot, self.snapshot.pod(pod)),
        }
    }

    pub(super) fn is_fresh(&self, node: NodeId) -> bool {
        self.fresh.contains(node.index())
    }

    /// Each enabled goal of each strategy that selects the pod, and whose profile may touch it as the mover's may.
    pub(super) fn turns_about(&self, pod: PodId, mover: Turn<'_>) -> impl Iterator<Item = Turn<'a>> {
        self.turns.iter().copied().filter(move |Turn { step, .. }| {
            step.strategy.selects(self.snapshot.pod(pod))
                && (step.protections == mover.step.protections
                    || !step.protections.bar_for_good(self.snapshot, self.settings, pod))
        })
    }

    /// Those whose cost the mover may not raise.
    pub(super) fn turns_with_a_veto(&self, pod: PodId, mover: Turn<'_>) -> impl Iterator<Item = Turn<'a>> {
        self.turns_about(pod, mover).filter(move |&other| other != mover && !mover.outranks(other))
    }

    pub(super) fn subject(&self, Candidate { turn, pod, origin, .. }: Candidate<'_>, reason: &str) -> Subject {
        Subject {
            namespace: self.snapshot.pod(pod).namespace.clone(),
            pod: self.snapshot.pod(pod).name.clone(),
            node: self.snapshot.node(origin).name.clone(),
            workload: Name::new(&self.snapshot.workload_of(pod).owner.to_string()),
            profile: Name::new(&turn.step.profile),
            strategy: Name::new(&turn.step.name),
            goal: turn.goal,
            reason: Name::new(reason),
        }
    }
}
