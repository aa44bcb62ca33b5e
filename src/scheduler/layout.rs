//! Where pods are once the accepted moves are made: an overlay on the snapshot.
//!
//! A moved pod stands for its own replacement, which has the same labels and spec. So a move is
//! one [`Layout::place`], and another undoes it.

use super::lookup::Lookup;
use crate::model::Demand;
use crate::snapshot::{NodeId, PodId, Snapshot};

/// The cluster as it will be after the moves accepted so far, with pending pods placed where the
/// scheduler is likely to put them.
#[non_exhaustive]
pub struct Layout<'a> {
    snapshot: &'a Snapshot,
    pub(crate) lookup: Lookup<'a>,
    at: Vec<Option<NodeId>>,
    /// By node, the pods that take up room there: those that `at` names, and lingering ones.
    occupants: Vec<Vec<PodId>>,
    /// By node, the sum of its occupants' footprints.
    load: Vec<Demand>,
}

impl<'a> Layout<'a> {
    pub(super) fn new(snapshot: &'a Snapshot) -> Self {
        let nodes = snapshot.nodes().len();
        let mut layout = Self {
            snapshot,
            lookup: Lookup::new(snapshot),
            at: vec![None; snapshot.pods().len()],
            occupants: vec![Vec::new(); nodes],
            load: vec![Demand::default(); nodes],
        };
        for (id, _) in snapshot.pods().filter(|(_, pod)| !pod.is_finished()) {
            layout.place(id, snapshot.node_of(id));
        }
        layout
    }

    /// The cluster before any move.
    pub fn snapshot(&self) -> &'a Snapshot {
        self.snapshot
    }

    /// Where the pod, or its replacement if it is to move, will run. A finished pod is nowhere.
    pub fn node_of(&self, pod: PodId) -> Option<NodeId> {
        self.at[pod.index()]
    }

    /// The pods that will take up room on the node, terminating ones included.
    pub fn pods_on(&self, node: NodeId) -> impl Iterator<Item = PodId> {
        self.occupants(node).iter().copied().filter(move |&pod| self.node_of(pod) == Some(node))
    }

    pub(super) fn occupants(&self, node: NodeId) -> &[PodId] {
        &self.occupants[node.index()]
    }

    pub(super) fn load(&self, node: NodeId) -> &Demand {
        &self.load[node.index()]
    }

    pub(super) fn place(&mut self, pod: PodId, to: Option<NodeId>) {
        if let Some(from) = std::mem::replace(&mut self.at[pod.index()], to) {
            self.occupants[from.index()].retain(|&occupant| occupant != pod);
            // Saturated sums cannot be subtracted from.
            self.load[from.index()] = self.sum(self.occupants(from).iter().copied());
        }
        if let Some(to) = to {
            self.occupy(pod, to);
        }
    }

    /// Takes up the pod's room on a node without placing it there, as its terminating self does.
    pub(super) fn occupy(&mut self, pod: PodId, node: NodeId) {
        self.occupants[node.index()].push(pod);
        self.load[node.index()].add(&self.snapshot.pod(pod).footprint);
    }

    pub(super) fn sum(&self, pods: impl Iterator<Item = PodId>) -> Demand {
        let mut sum = Demand::default();
        pods.for_each(|pod| sum.add(&self.snapshot.pod(pod).footprint));
        sum
    }
}
