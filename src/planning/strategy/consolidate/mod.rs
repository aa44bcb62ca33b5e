//! `ConsolidateNodes`: empties the nodes whose removal saves the most, each as one command.

mod args;
mod autoscaler;
mod headroom;
mod mix;
mod pending;
mod survey;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

pub(crate) use args::{Consolidate, NAME, is_price};
use fixedbitset::FixedBitSet;
use itertools::Itertools;
pub(crate) use mix::{Choice, Mix};
use survey::Survey;

use crate::cluster::model::{AnnotationKeys, Pod, Time};
use crate::cluster::snapshot::{NodeId, PodId, Snapshot};
use crate::planning::plan::{
    self, Config, Cost, Goal, InvalidArgs, Packing, PackingRules, Pin, Planner, Precedence, Strategy, share_among,
};
use crate::planning::scheduler::{Layout, Partition};

/// A node that the planner refuses to empty stays, and the search runs again for the others.
const MOST_SEARCHES: usize = 4;

impl Consolidate {
    /// The pods of each node, the largest first. The nodes that save the most for each move come first, in
    /// case a limit cuts the plan short. A large cluster keeps no place for a pod, so there the nodes with the largest
    /// pods come before those, while there is the most room.
    fn commands(&self, planner: &Planner<'_>, moves: &[(PodId, NodeId)]) -> Vec<(NodeId, Vec<PodId>)> {
        let snapshot = planner.snapshot();
        let share = share_among(snapshot, &moves.iter().map(|&(pod, _)| pod).collect_vec());
        let largest = |pods: &[PodId]| pods.iter().map(|&pod| share(pod)).max().filter(|_| Packing::is_large(snapshot));
        let size = |&pod: &PodId| (Reverse(["cpu", "memory"].map(|name| snapshot.pod(pod).request(name))), pod);
        let pods = moves.iter().map(|&(pod, _)| pod).sorted_by_key(size);
        let by_node = pods.filter_map(|pod| Some((snapshot.node_of(pod)?, pod))).into_group_map().into_iter();
        let saving = |node: NodeId, moves: usize| self.node_cost(snapshot.node(node)) / moves as i64;
        let by_node =
            by_node.sorted_by_cached_key(|(node, pods)| (Reverse((largest(pods), saving(*node, pods.len()))), *node));
        by_node.collect()
    }

    /// Returns the nodes that stay after all.
    fn empty(&self, planner: &mut Planner<'_>, moves: &[(PodId, NodeId)]) -> Vec<NodeId> {
        let rules = PackingRules {
            max_utilization: self.max_utilization,
            min_nodes_per_workload: self.min_nodes_per_workload.get(),
        };
        // A node that goes to a pending pod saves nothing, and is worth emptying only because later ones do.
        let yields = pending::leave_a_node(planner.layout(), moves);
        let mut packing = Packing::new(planner, rules, moves, yields.then_some(Time::MAX));
        let mut refused = Vec::new();
        let start = planner.mark();
        let bill = self.bill(planner.layout());
        for (node, pods) in self.commands(planner, moves) {
            let saving = self.cost_of_using(planner.layout(), node);
            packing.advance_to(planner, &pods);
            packing.empty(planner, &pods, saving, "its node can be emptied, and removed by an autoscaler");
            if !planner.layout().is_unused(node) {
                packing.give_up(planner, node, &pods);
                refused.push(node);
            }
        }
        // A large cluster takes several empty nodes into use at a time, and the commands that were to pay may be refused.
        if Packing::is_large(planner.snapshot()) && self.bill(planner.layout()) > bill {
            planner.take_back_to(start);
        }
        refused
    }

    fn bill(&self, layout: &Layout<'_>) -> i64 {
        layout.nodes_in_use().ones().map(|node| self.cost_of_using(layout, NodeId::at(node))).sum()
    }
}

impl Strategy for Consolidate {
    fn goals(&self) -> Vec<Goal> {
        vec![Goal::Improve]
    }

    fn propose(&self, _: Goal, planner: &mut Planner<'_>) {
        let mut refused = Vec::new();
        let mut survey = Survey::new(self, planner, &refused);
        planner.report_lower_bound(survey.lower_bound());
        let start = planner.mark();
        for _ in 0..MOST_SEARCHES {
            let moves = survey.search(planner.layout());
            let known = refused.len();
            if moves.is_empty() {
                break;
            }
            refused.extend(self.empty(planner, &moves));
            survey = Survey::new(self, planner, &refused);
            if refused.len() == known {
                break;
            }
        }
        let spared = self.keep_headroom(planner, start, |planner, moves| refused.extend(self.empty(planner, moves)));
        if !spared.is_empty() {
            survey = Survey::new(self, planner, &refused);
        }
        // A node that could be emptied, and is not, stays for the headroom if any has.
        let unexplained = if spared.is_empty() { Pin::NoRoom } else { Pin::Headroom };
        let spared: FixedBitSet = spared.into_iter().map(NodeId::index).collect();
        for (node, pin) in survey.into_pins(planner.layout(), unexplained) {
            let pin = if spared.contains(node.index()) { Some(Pin::Headroom) } else { pin };
            planner.report_node(node, self.price(planner.snapshot().node(node)), pin);
        }
    }

    fn still_wants_moved(&self, layout: &Layout<'_>, pod: PodId) -> Option<bool> {
        Some(layout.snapshot().node_of(pod).is_some_and(|node| self.cost_of_using(layout, node) > 0))
    }

    fn precedence(&self) -> Option<Precedence> {
        Some(Precedence::Tidiness)
    }

    /// The price of a node that only this pod would keep in use. So no other balancing move adds to the bill.
    fn cost<'a>(&'a self, _: Goal, layout: &'a Layout<'_>, pod: PodId) -> Cost<'a> {
        let is_alone = move |node: NodeId| layout.tenants(node).all(|other| other == pod);
        Cost::by_node(move |node| if is_alone(node) { self.cost_of_using(layout, node) } else { 0 }).with_groups(
            move || Partition::uniform(0, FixedBitSet::clone(&layout.nodes_in_use())).except(layout.node_of(pod)),
        )
    }

    fn explain(&self, _: &Layout<'_>, _: PodId) -> Option<String> {
        Some("its node stays in use, and the plan says why".to_owned())
    }

    fn explain_cost(&self, _: &Layout<'_>, _: PodId, _: NodeId) -> Option<String> {
        Some(format!("a node is better only if it stays in use and within {} %", self.max_utilization))
    }

    fn depends_on_templates_alone(&self) -> bool {
        true
    }

    fn selects(&self, pod: &Pod) -> bool {
        self.evictable_namespaces.selects(pod)
    }

    fn annotations(&self) -> AnnotationKeys {
        self.annotation_keys()
    }

    fn validate(&self) -> Result<(), InvalidArgs> {
        self.check()
    }
}

/// What the search finds with the default arguments. The scheduler model has not checked it.
pub(crate) struct Estimate {
    pub emptied: Vec<NodeId>,
    /// Empty nodes that get pods.
    pub opened: Vec<NodeId>,
    pub moves: usize,
    pub max_utilization: f64,
}

pub(crate) fn estimate(snapshot: &Snapshot, config: &Config) -> Option<Estimate> {
    let args = Consolidate::default();
    plan::with_planner(snapshot, config, NAME, Box::new(Consolidate::default()), |planner| {
        let moves = Survey::new(&args, planner, &[]).search(planner.layout());
        let emptied = moves.iter().filter_map(|&(pod, _)| snapshot.node_of(pod)).sorted().dedup().collect();
        let opened = moves.iter().map(|&(_, node)| node).sorted().dedup();
        let layout = planner.layout();
        let opened = opened.filter(|&node| layout.is_unused(node) && args.cost_of_using(layout, node) > 0).collect();
        Estimate { emptied, opened, moves: moves.len(), max_utilization: args.max_utilization }
    })
}
