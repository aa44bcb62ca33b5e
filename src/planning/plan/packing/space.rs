//! The nodes that stay in use, and how much room each has below `maxUtilization`.

use std::cell::{RefCell, RefMut};

use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use super::scale::Scale;
use crate::cluster::snapshot::{NodeId, PodId};
use crate::planning::packing::fits;
use crate::planning::plan::planner::Planner;
use crate::planning::scheduler::{Layout, both};

/// It bounds the memory where each pod has a size of its own.
const MOST_KNOWN_SIZES: usize = 512;

pub(super) struct Space<'a> {
    pub scale: Scale<'a>,
    /// The nodes that stay in use and may get pods.
    kept: FixedBitSet,
    /// By node and then by resource, as last measured.
    free: Vec<i64>,
    /// The node of each measurement since the first.
    measured: Vec<NodeId>,
    /// By size, the nodes that had room for it after so many measurements.
    roomy: RefCell<HashMap<Vec<i64>, (usize, FixedBitSet)>>,
}

impl<'a> Space<'a> {
    pub(super) fn new(planner: &Planner<'a>, max_utilization: f64, moves: &[(PodId, NodeId)]) -> Self {
        let snapshot = planner.snapshot();
        let layout = planner.layout();
        let scale = Scale::new(moves.iter().map(|&(pod, _)| snapshot.pod(pod)), max_utilization);
        let cost = moves.first().map(|&(pod, _)| planner.turn.cost(layout, pod));
        let costs_nothing = |node: NodeId| cost.as_ref().is_some_and(|cost| cost.at(node) == Some(0));
        let mut kept = snapshot.all_nodes();
        snapshot.nodes().for_each(|(node, _)| kept.set(node.index(), planner.may_fill(node) && costs_nothing(node)));
        moves.iter().filter_map(|&(pod, _)| snapshot.node_of(pod)).for_each(|origin| kept.remove(origin.index()));
        let free = snapshot.nodes().flat_map(|(node, _)| scale.free(layout, node)).collect();
        Self { scale, kept, free, measured: Vec::new(), roomy: RefCell::default() }
    }

    pub(super) fn kept(&self) -> impl Iterator<Item = NodeId> {
        self.kept.ones().map(NodeId::at)
    }

    pub(super) fn is_kept(&self, node: NodeId) -> bool {
        self.kept.contains(node.index())
    }

    pub(super) fn keep(&mut self, layout: &Layout<'_>, node: NodeId) {
        self.kept.insert(node.index());
        self.measure(layout, node);
    }

    pub(super) fn free(&self, node: NodeId) -> &[i64] {
        let resources = self.scale.names.len();
        &self.free[node.index() * resources..][..resources]
    }

    /// For a node that has gained or lost a pod.
    pub(super) fn measure(&mut self, layout: &Layout<'_>, node: NodeId) {
        let known = &mut self.free[node.index() * self.scale.names.len()..];
        known.iter_mut().zip(self.scale.free(layout, node)).for_each(|(known, free)| *known = free);
        self.measured.push(node);
    }

    /// Of the kept nodes and the booked one, those that are like the pod's own and have room for it.
    pub(super) fn with_room(
        &self,
        layout: &Layout<'_>,
        pod: PodId,
        size: &[i64],
        booked: Option<NodeId>,
    ) -> FixedBitSet {
        let Some(origin) = layout.snapshot().node_of(pod) else { return FixedBitSet::new() };
        let mut nodes = self.kept.clone();
        nodes.extend(booked.map(NodeId::index));
        nodes.intersect_with(layout.peers.of_node(origin));
        nodes.intersect_with(&self.roomy(size));
        nodes
    }

    /// Of the kept nodes among these.
    pub(super) fn count_with_room(&self, size: &[i64], nodes: &FixedBitSet) -> usize {
        both(&self.kept, nodes).intersection_count(&self.roomy(size))
    }

    /// How many pods of this size the kept nodes could take.
    pub(super) fn places_for(&self, size: &[i64]) -> usize {
        let places = |node: NodeId| {
            let amounts = self.free(node).iter().zip(size).filter(|&(_, &size)| size > 0);
            amounts.map(|(free, size)| (free / size).max(0) as usize).min().unwrap_or(0)
        };
        self.kept().map(places).fold(0, usize::saturating_add)
    }

    fn roomy(&self, size: &[i64]) -> RefMut<'_, FixedBitSet> {
        let has_room = |node: NodeId| fits(size, self.free(node));
        RefMut::map(self.roomy.borrow_mut(), |known| {
            if known.len() >= MOST_KNOWN_SIZES {
                known.clear();
            }
            let (seen, roomy) = known.entry(size.to_vec()).or_insert_with(|| {
                let mut roomy = FixedBitSet::with_capacity(self.kept.len());
                roomy.extend((0..self.kept.len()).filter(|&node| has_room(NodeId::at(node))));
                (self.measured.len(), roomy)
            });
            let changed = &self.measured[std::mem::replace(seen, self.measured.len())..];
            changed.iter().for_each(|&node| roomy.set(node.index(), has_room(node)));
            roomy
        })
    }
}
