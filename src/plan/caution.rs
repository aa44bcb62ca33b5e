//! Reasons to distrust a move that the model likes: earlier ones failed, or the nodes are in flux.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use super::hold::{Hold, hold_if};
use super::{Config, Cost, Goal, Planner, Subject, Verdict};
use crate::model::{Name, Node, Pod, Time, duration};
use crate::scheduler::Tally;
use crate::snapshot::{NodeId, PodId, Snapshot};

/// The cluster is sick while this many nodes, and one in `SICK_SHARE`, went unready within `SICK_SECONDS`.
const SICK_NODES: usize = 3;
const SICK_SHARE: usize = 5;
const SICK_SECONDS: Time = 5 * 60;
const MOST_NAMED_NODES: usize = 3;

/// The state of the nodes as a whole.
#[derive(Clone, Copy)]
pub(super) struct Caution {
    now: Time,
    min_ready_age: Duration,
    has_fresh_nodes: bool,
    /// How many of how many nodes have just gone unready, if that makes the cluster sick.
    sick: Option<(usize, usize)>,
}

impl Caution {
    pub(super) fn new(snapshot: &Snapshot, config: &Config) -> Self {
        let (now, all) = (snapshot.now, snapshot.nodes().len());
        let is_recent = |time: Time| snapshot.is_before(time + SICK_SECONDS);
        let unready = snapshot.nodes().filter(|(_, node)| !node.ready && node.ready_changed.is_some_and(is_recent));
        let sick = Some((unready.count(), all)).filter(|&(count, _)| count >= SICK_NODES && count * SICK_SHARE >= all);
        let caution = Self { now, min_ready_age: config.min_node_ready_age, has_fresh_nodes: false, sick };
        let fresh = snapshot.nodes().filter(|(_, node)| caution.is_fresh(node));
        let settling =
            fresh.filter_map(|(_, node)| Some(duration::after(node.ready_changed?, caution.min_ready_age))).min();
        let back_offs = snapshot.objects.history.ends_of_back_offs();
        settling.into_iter().chain(back_offs).for_each(|end| snapshot.expect_change_at(end));
        Self { has_fresh_nodes: settling.is_some(), ..caution }
    }

    fn is_fresh(&self, node: &Node) -> bool {
        let age = |since: Time| Duration::from_secs((self.now - since).max(0).unsigned_abs());
        node.ready && node.ready_changed.is_some_and(|since| age(since) < self.min_ready_age)
    }

    fn fresh_hold(&self, node: &Node) -> Hold {
        Hold::FreshNode { node: node.name.clone(), age: duration::display(self.min_ready_age) }
    }

    /// A fresh node is the reason for a move unless a settled one would do as well. It may still get the replacement.
    pub(super) fn check_destinations(
        &self,
        snapshot: &Snapshot,
        goal: Goal,
        cost: &Cost<'_>,
        good: impl Iterator<Item = NodeId>,
    ) -> Result<(), Hold> {
        if !self.has_fresh_nodes || !goal.is_optional() {
            return Ok(());
        }
        let best = good.min_by_key(|&node| (cost.at(node), self.is_fresh(snapshot.node(node))));
        let fresh = best.map(|node| snapshot.node(node)).filter(|node| self.is_fresh(node));
        fresh.map_or(Ok(()), |node| Err(self.fresh_hold(node)))
    }

    /// For the plan, which says so even if no pod is held.
    pub(super) fn notes(&self, snapshot: &Snapshot, config: &Config) -> Vec<String> {
        let mut notes = Vec::new();
        for step in &config.steps {
            let back_off = snapshot.objects.history.strategy_back_off(&step.profile, &step.name, self.now);
            notes.extend(back_off.map(|back_off| format!("{} (profile {}) is {back_off}.", step.name, step.profile)));
        }
        if !config.steps.iter().any(|step| step.strategy.goals().into_iter().any(Goal::is_optional)) {
            return notes;
        }
        if let Some((unready, all)) = self.sick {
            notes.push(format!("Spread and Improve moves are held: {}.", Hold::SickCluster { unready, all }));
        }
        let fresh = snapshot.nodes().filter(|(_, node)| self.is_fresh(node)).map(|(_, node)| node.name()).collect_vec();
        if !fresh.is_empty() {
            let names = fresh.iter().take(MOST_NAMED_NODES).join(", ");
            let more = fresh.len().saturating_sub(MOST_NAMED_NODES);
            let more = if more > 0 { format!(" and {more} more") } else { String::new() };
            notes.push(format!(
                "Nodes that have been ready for less than {} (minNodeReadyAge) are no reason for a Spread or Improve \
                 move: {names}{more}.",
                duration::display(self.min_ready_age)
            ));
        }
        notes
    }
}

impl Planner<'_> {
    /// Whether the node has been ready for too short a time to be the reason for a move.
    pub(crate) fn is_fresh(&self, node: NodeId) -> bool {
        self.caution.is_fresh(self.snapshot().node(node))
    }

    /// A fresh node, if the skew would be within its limit without those.
    pub(crate) fn fresh_cause_of_skew(&self, tally: &Tally, max_skew: u32) -> Option<NodeId> {
        if !self.caution.has_fresh_nodes {
            return None;
        }
        let counts = self.snapshot().nodes().filter_map(|(node, _)| Some((tally.count_at(node)?, node)));
        let (fresh, settled): (Vec<_>, Vec<_>) = counts.partition(|&(_, node)| self.is_fresh(node));
        let settled = settled.into_iter().map(|(count, _)| count).chain(tally.lacks_domains().then_some(0));
        let skew = settled.minmax().into_option().map_or(0, |(least, most)| most - least);
        fresh.into_iter().min().filter(|_| skew <= max_skew).map(|(_, node)| node)
    }

    /// Reports the pods as held, by what holds them anyway or else by that node.
    pub(crate) fn wait_for_fresh_node(&mut self, node: NodeId, pods: Vec<PodId>, reason: &str) -> Verdict {
        let fresh = self.caution.fresh_hold(self.snapshot().node(node));
        for pod in pods {
            let Some(origin) = self.origin(pod) else { continue };
            self.hold(pod, origin, reason, self.check_pod(pod, origin).err().unwrap_or_else(|| fresh.clone()));
        }
        Verdict::Refused
    }

    pub(super) fn check_caution(&self, pod: PodId, origin: NodeId) -> Result<(), Hold> {
        let (snapshot, step) = (self.snapshot(), self.step());
        // Nothing replaces it, so nothing can go wrong.
        if snapshot.pod(pod).is_finished() {
            return Ok(());
        }
        let (history, workload) = (&snapshot.objects.history, snapshot.workload_of(pod));
        if let Some(back_off) = history.workload_back_off(&workload.namespace, &workload.owner, snapshot.now) {
            return Err(Hold::WorkloadBackedOff(back_off.clone()));
        }
        if let Some(back_off) = history.strategy_back_off(&step.profile, &step.name, snapshot.now) {
            return Err(Hold::StrategyBackedOff(back_off.clone()));
        }
        if !self.goal().is_optional() {
            return Ok(());
        }
        self.caution.sick.map_or(Ok(()), |(unready, all)| Err(Hold::SickCluster { unready, all }))?;
        hold_if(self.is_fresh(origin), || self.caution.fresh_hold(snapshot.node(origin)))
    }

    /// The nodes on which the pod would be no better off, for a move that is about to be made.
    pub(super) fn no_better_nodes(&self, pod: PodId, origin: NodeId) -> Option<Arc<[Name]>> {
        if !self.is_recheck() || self.goal() <= Goal::Restart {
            return None;
        }
        let cost = self.step().strategy.cost(self.goal(), self.layout(), pod);
        let at_origin = cost.at(origin)?;
        let nodes = self.snapshot().nodes().filter(|&(node, _)| cost.at(node) >= Some(at_origin));
        Some(nodes.map(|(_, node)| node.name.clone()).collect())
    }
}

/// Whether the strategy that made a move would like its replacement as well on the old node, all else being as it is.
pub(crate) fn is_no_better(snapshot: &Snapshot, config: &Config, moved: &Subject, replacement: &Pod) -> Option<bool> {
    let step = config.steps.iter().find(|step| step.profile == moved.profile && step.name == moved.strategy)?;
    let pod =
        snapshot.namespace(&replacement.namespace)?.pods().find(|&pod| snapshot.pod(pod).uid == replacement.uid)?;
    let (origin, landing) = (snapshot.node_named(&Name::new(&moved.node))?, snapshot.node_of(pod)?);
    let planner = Planner::new(snapshot, config, None);
    let cost = step.strategy.cost(moved.goal, planner.layout(), pod);
    Some(cost.at(landing)? >= cost.at(origin)?)
}
