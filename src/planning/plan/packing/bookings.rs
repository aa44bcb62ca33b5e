//! The room that the search has set aside for each pod, and where else a pod may land without harm to the others.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::space::Space;
use crate::cluster::model::{Attraction, HOSTNAME, Name, Pod, ZONE};
use crate::cluster::snapshot::{NodeId, PodId, Snapshot};
use crate::planning::packing::{add, fits};
use crate::planning::plan::resilience::{Floors, SoftRule};
use crate::planning::plan::rule::PlacementRule;
use crate::planning::scheduler::{Layout, keep_possible_nodes};

struct Booking {
    node: NodeId,
    size: Vec<i64>,
    /// Pods of one kind have the same size and may use the same nodes, so they can trade places.
    kind: usize,
    /// Other pods decide where it may go, so a place that suits another of its size may not suit it.
    minds_others: bool,
    /// In another zone than the planned one, it could leave a replica no zone that keeps the workload resilient.
    keeps_its_zone: bool,
}

pub(super) struct Bookings<'a> {
    snapshot: &'a Snapshot,
    by_pod: HashMap<PodId, Booking>,
    /// By node, the pods that are still to come, and the sum of their sizes.
    awaited: Vec<Vec<PodId>>,
    booked: Vec<Vec<i64>>,
}

impl<'a> Bookings<'a> {
    pub(super) fn new(layout: &Layout<'a>, space: &Space<'_>, moves: &[(PodId, NodeId)], min_nodes: u32) -> Self {
        let snapshot = layout.snapshot();
        let mut bookings = Self {
            snapshot,
            by_pod: HashMap::default(),
            awaited: vec![Vec::new(); snapshot.nodes().len()],
            booked: vec![vec![0; space.scale.names.len()]; snapshot.nodes().len()],
        };
        let mut kinds = HashMap::default();
        let moving: HashSet<PodId> = moves.iter().map(|&(pod, _)| pod).collect();
        let unmoved = |pod: PodId| layout.node_of(pod).filter(|_| !moving.contains(&pod));
        for &(id, node) in moves {
            let pod = snapshot.pod(id);
            let next = kinds.len();
            let soft_rules = SoftRule::all_about(layout, id);
            let floors = Floors::of(layout, id, min_nodes).each(layout);
            let unmet = floors.filter(|floor| floor.witnesses(snapshot, id, unmoved).len() < floor.fewest);
            let unmet = unmet.map(|floor| floor.rule).collect_vec();
            let keeps_its_zone =
                unmet.contains(&PlacementRule::SingleZone) || soft_rules.iter().any(|rule| !rule.is_over_hosts());
            let minds_others = has_hard_rules(pod) || !soft_rules.is_empty() || !unmet.is_empty();
            let replicas = minds_others.then(|| snapshot.workload_id(id));
            let likeness = (&pod.footprint, &pod.spec.node_affinity, &pod.spec.tolerations, &pod.claims, replicas);
            let kind = *kinds.entry(likeness).or_insert(next);
            bookings
                .by_pod
                .insert(id, Booking { node, size: space.scale.size(pod), kind, minds_others, keeps_its_zone });
            bookings.book(id, node);
        }
        snapshot.nodes().for_each(|(node, _)| bookings.relieve(layout, space, node));
        bookings
    }

    pub(super) fn node_of(&self, pod: PodId) -> Option<NodeId> {
        self.by_pod.get(&pod).map(|booking| booking.node)
    }

    /// Whether all others still have a place if the pod goes to this node, which has room for it.
    pub(super) fn is_harmless(&self, space: &Space<'_>, pod: PodId, node: NodeId) -> bool {
        self.like(pod, node).is_some() || self.has_spare_room(space, pod, node)
    }

    /// The pod takes up room there from now on. If that was the place of another, that one gets its place.
    pub(super) fn arrive(&mut self, space: &Space<'_>, pod: PodId, landing: NodeId) {
        let Some(planned) = self.node_of(pod) else { return };
        self.cancel(pod);
        let has_displaced = self.is_overbooked(space, landing) || self.by_pod[&pod].minds_others;
        if let Some(other) = self.like(pod, landing).filter(|_| has_displaced && landing != planned) {
            self.cancel(other);
            self.book(other, planned);
        }
    }

    /// Sets room aside on the node for a pod that has no booking.
    pub(super) fn book(&mut self, pod: PodId, node: NodeId) {
        let Some(booking) = self.by_pod.get_mut(&pod) else { return };
        booking.node = node;
        self.awaited[node.index()].push(pod);
        add(&mut self.booked[node.index()], &booking.size, 1);
    }

    pub(super) fn cancel(&mut self, pod: PodId) {
        let Some(Booking { node, size, .. }) = self.by_pod.get(&pod) else { return };
        if self.awaited[node.index()].extract_if(.., |other| *other == pod).count() > 0 {
            add(&mut self.booked[node.index()], size, -1);
        }
    }

    /// A replacement that landed elsewhere than planned has left room that must go to the pod whose place it took.
    fn relieve(&mut self, layout: &Layout<'_>, space: &Space<'_>, node: NodeId) {
        let largest_first = self.awaited[node.index()].iter().sorted_by_key(|&pod| Reverse(&self.by_pod[pod].size));
        for pod in largest_first.copied().collect_vec() {
            if !self.is_overbooked(space, node) {
                return;
            }
            let displaced = self.snapshot.pod(pod);
            let mut possible = self.snapshot.all_nodes();
            keep_possible_nodes(layout, displaced, &mut possible);
            let meets_a_replica = |other: NodeId| {
                let mut others = layout.tenants(other).chain(self.awaited[other.index()].iter().copied());
                others.any(|other| self.snapshot.workload_id(other) == self.snapshot.workload_id(pod))
            };
            let others =
                space.with_room(layout, pod, &self.by_pod[&pod].size, Some(node)).into_ones().map(NodeId::at).filter(
                    |&other| {
                        possible.contains(other.index())
                            && self.has_spare_room(space, pod, other)
                            && !(shuns_others(displaced) && meets_a_replica(other))
                    },
                );
            if let Some(other) = others.min_by_key(|&other| self.spare(space, other).collect_vec()) {
                self.cancel(pod);
                self.book(pod, other);
            }
        }
    }

    /// By resource.
    fn spare(&self, space: &Space<'_>, node: NodeId) -> impl Iterator<Item = i64> {
        space.free(node).iter().zip(&self.booked[node.index()]).map(|(&free, booked)| free.max(0) - booked)
    }

    fn is_overbooked(&self, space: &Space<'_>, node: NodeId) -> bool {
        self.spare(space, node).any(|spare| spare < 0)
    }

    /// In another zone than the planned one, a pod with a rule about zones could shut out a replica.
    fn has_spare_room(&self, space: &Space<'_>, pod: PodId, node: NodeId) -> bool {
        let Booking { node: planned, size, keeps_its_zone, .. } = &self.by_pod[&pod];
        let spec = &self.snapshot.pod(pod).spec;
        let spreads = spec.spread.iter().filter(|spread| spread.hard).map(|spread| &spread.topology_key);
        let rules = spec.affinity.iter().filter(|rule| rule.attraction == Attraction::Forbidden);
        let is_alike = |key: &Name| self.snapshot.node(node).label(key) == self.snapshot.node(*planned).label(key);
        fits(size, self.spare(space, node))
            && (!keeps_its_zone || is_alike(&Name::new(ZONE)))
            && spreads.chain(rules.map(|rule| &rule.topology_key)).filter(|key| key.as_str() != HOSTNAME).all(is_alike)
    }

    /// A pod of the same kind that the node awaits.
    fn like(&self, pod: PodId, node: NodeId) -> Option<PodId> {
        let kind = self.by_pod[&pod].kind;
        self.awaited[node.index()].iter().copied().find(|other| self.by_pod[other].kind == kind)
    }
}

fn has_hard_rules(pod: &Pod) -> bool {
    shuns_others(pod) || pod.spec.spread.iter().any(|spread| spread.hard)
}

fn shuns_others(pod: &Pod) -> bool {
    !pod.spec.ports.is_empty() || pod.spec.affinity.iter().any(|rule| rule.attraction == Attraction::Forbidden)
}
