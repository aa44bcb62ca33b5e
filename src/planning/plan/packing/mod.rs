//! Carries out what a search for fewer nodes has found: it proposes each node's command, and offers each pod nodes.
//!
//! On a small cluster a pod can be steered to the place that the search has booked for it. On a large one that would
//! take too many taints, and the scheduler's sample would often miss the node. There only a reserve is kept.

mod bookings;
mod reserve;
mod scale;
mod space;

use bookings::Bookings;
use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use itertools::Itertools;
use reserve::Reserve;
pub(crate) use scale::{Scale, share_among};
use space::Space;

use super::command::PackingRules;
use super::planner::Planner;
use super::proposal::Proposal;
use super::resilience::{Resilience, SoftRule};
use crate::cluster::model::Time;
use crate::cluster::snapshot::{NodeId, PodId, Snapshot};
use crate::planning::packing::{add, fits};
use crate::planning::scheduler::Layout;

/// Among more nodes, finding each move's fewest taints would have most of them come and go all the time.
const MOST_NODES_FOR_FEWEST_TAINTS: usize = 48;
/// Among more kept nodes than this, steering a pod to one would take too many taints.
const MOST_NODES_TO_AIM_AMONG: usize = 24;
/// The scheduler scores every node of a cluster up to this size.
const MOST_NODES_WITH_BOOKINGS: usize = 100;
/// In each pool. Enough that the scheduler's sample meets one.
const FEWEST_NODES_WITH_ROOM: usize = 10;
/// Some are in another zone than it needs, and some go to the other pods of its node.
const PLACES_FOR_A_LARGE_POD: usize = 3;

/// How room is kept for the pods that are still to come.
enum Room<'a> {
    /// A small cluster has a place for each.
    Booked(Bookings<'a>),
    /// A large cluster has only a reserve, and none without steering.
    Shared(Option<Reserve>),
}

/// The strategy's cost of a pod on an unused node has to be what that node would add to the bill, and 0 elsewhere.
pub(crate) struct Packing<'a> {
    rules: PackingRules,
    space: Space<'a>,
    /// The nodes that are out of use once all the moves are made, and those that are tainted for every move.
    leaving: FixedBitSet,
    avoided: FixedBitSet,
    yields_to_pending_at: Option<Time>,
    planned: HashMap<PodId, NodeId>,
    room: Room<'a>,
    /// On a large cluster, the empty nodes that are to get pods and are not on offer yet.
    to_open: Vec<NodeId>,
    aims: bool,
    /// A replacement has no node yet, so room may only seem to be taken. A pod then waits for its best choice.
    is_in_flux: bool,
    /// Of the current command: the pod that was last offered nodes, and where the earlier ones went.
    latest: Option<PodId>,
    landings: Vec<(PodId, NodeId)>,
}

impl<'a> Packing<'a> {
    /// Whether the cluster is too large to keep a place for each pod.
    pub(crate) fn is_large(snapshot: &Snapshot) -> bool {
        snapshot.nodes().len() > MOST_NODES_WITH_BOOKINGS
    }

    /// For all the moves that are still to be made, each with the node that is meant for it. Pods that were pending
    /// at the given time may take an emptied node.
    pub(crate) fn new(
        planner: &Planner<'a>,
        rules: PackingRules,
        moves: &[(PodId, NodeId)],
        yields_to_pending_at: Option<Time>,
    ) -> Self {
        let snapshot = planner.snapshot();
        let layout = planner.layout();
        let is_large = Self::is_large(snapshot);
        let space = Space::new(planner, rules.max_utilization, moves);
        let origins = moves.iter().filter_map(|&(pod, _)| snapshot.node_of(pod));
        let unused =
            snapshot.nodes().map(|(node, _)| node).filter(|&node| layout.is_unused(node) && !space.is_kept(node));
        let unused = unused.collect_vec();
        let avoided = origins.clone().chain(unused.iter().copied().filter(|&node| layout.may_be_packed(node)));
        let avoided = avoided.filter(|_| snapshot.nodes().len() > MOST_NODES_FOR_FEWEST_TAINTS);
        let mut leaving = FixedBitSet::with_capacity(snapshot.nodes().len());
        leaving.extend(origins.chain(unused.iter().copied()).map(NodeId::index));
        moves.iter().for_each(|&(_, node)| leaving.remove(node.index()));
        let to_open = moves.iter().map(|&(_, node)| node).filter(|node| is_large && unused.binary_search(node).is_ok());
        Self {
            rules,
            to_open: to_open.unique().collect(),
            leaving,
            avoided: avoided.map(NodeId::index).collect(),
            yields_to_pending_at,
            planned: moves.iter().copied().collect(),
            room: match is_large {
                true => Room::Shared(planner.steers().then(|| Reserve::new(layout, &space, moves))),
                false => Room::Booked(Bookings::new(layout, &space, moves, rules.min_nodes_per_workload)),
            },
            aims: planner.steers() && space.kept().count() <= MOST_NODES_TO_AIM_AMONG,
            is_in_flux: !planner.state.scheduler.expected.is_empty(),
            latest: None,
            landings: Vec::new(),
            space,
        }
    }

    /// The nodes that are tainted for every move.
    pub(super) fn avoided(&self) -> &FixedBitSet {
        &self.avoided
    }

    /// For a plan, whose commands are made one after another: from now on, room is kept only for later pods.
    pub(crate) fn advance_to(&mut self, planner: &Planner<'_>, pods: &[PodId]) {
        if let Room::Shared(Some(reserve)) = &mut self.room {
            reserve.pay(planner.snapshot(), &self.space, pods);
        }
        self.keep_room_for(planner.layout(), pods);
    }

    /// On a large cluster: takes as many empty nodes into use as these pods need, and keeps the pools free that others do.
    pub(super) fn keep_room_for(&mut self, layout: &Layout<'_>, pods: &[PodId]) {
        let Room::Shared(Some(reserve)) = &mut self.room else { return };
        for pod in pods {
            if self.to_open.is_empty() {
                break;
            }
            let Some(pool) = self.planned.get(pod).map(|&node| reserve.pool_of(node)) else { continue };
            let size = self.space.scale.size(layout.snapshot().pod(*pod));
            while let Some(place) = self.to_open.iter().position(|node| pool.contains(node.index()))
                && self.space.count_with_room(&size, pool) < FEWEST_NODES_WITH_ROOM
            {
                let node = self.to_open.remove(place);
                self.space.keep(layout, node);
                self.avoided.difference_with(&FixedBitSet::from_iter([node.index()]));
            }
        }
        reserve.review(&self.space);
    }

    /// Of a large cluster's remaining pods, the largest, if few places for them are left. The scheduler would spread
    /// smaller pods over those places.
    pub(super) fn short_of_room(&self, snapshot: &Snapshot, remaining: impl Iterator<Item = PodId>) -> FixedBitSet {
        let Room::Shared(_) = self.room else { return FixedBitSet::new() };
        let pods = remaining.sorted().collect_vec();
        let share = share_among(snapshot, &pods);
        let Some(largest) = pods.iter().copied().max_by_key(|&pod| share(pod)) else { return FixedBitSet::new() };
        let large = pods.iter().filter(|&&pod| 2 * share(pod) > share(largest)).map(|pod| pod.index()).collect_vec();
        let places = self.space.places_for(&self.space.scale.size(snapshot.pod(largest)));
        let is_short = places < PLACES_FOR_A_LARGE_POD * large.len() + FEWEST_NODES_WITH_ROOM;
        large.into_iter().filter(|_| is_short).collect()
    }

    /// Proposes the pods of one node, unless the nodes that they would take into use cost as much as that `saving`.
    /// A large cluster takes several into use at a time, which only several commands can pay for.
    pub(crate) fn empty(&mut self, planner: &mut Planner<'_>, pods: &[PodId], saving: i64, reason: &str) {
        let Some(origin) = pods.first().and_then(|&pod| planner.snapshot().node_of(pod)) else { return };
        if let Room::Booked(bookings) = &self.room {
            let destinations = pods.iter().filter_map(|&pod| bookings.node_of(pod)).unique();
            let cost = planner.turn.cost(planner.layout(), pods[0]);
            if destinations.filter_map(|node| cost.at(node)).sum::<i64>() >= saving {
                return;
            }
        }
        let proposal = Proposal {
            resilience: Some(Resilience {
                min_nodes: self.rules.min_nodes_per_workload,
                leaving: self.leaving.clone(),
            }),
            packing: Some((self.rules, saving)),
            avoided: self.avoided.clone(),
            yields_to_pending_at: self.yields_to_pending_at,
            ..Proposal::new(pods.iter().copied()).emptying(origin)
        };
        let _ = planner.propose_command(&proposal, reason, Some(self));
        self.settle(planner.layout(), origin, pods);
    }

    /// The node of these pods stays after all.
    pub(crate) fn give_up(&mut self, planner: &Planner<'_>, origin: NodeId, pods: &[PodId]) {
        self.leaving.remove(origin.index());
        self.avoided.difference_with(&FixedBitSet::from_iter([origin.index()]));
        match &mut self.room {
            Room::Booked(bookings) => pods.iter().for_each(|&pod| bookings.cancel(pod)),
            // Its room keeps later commands from being refused too.
            Room::Shared(_) if planner.may_fill(origin) => self.space.keep(planner.layout(), origin),
            Room::Shared(_) => {}
        }
    }

    /// Sets of nodes, the best first. The layout has the command's earlier pods moved.
    pub(super) fn offers(&mut self, layout: &Layout<'_>, pod: PodId) -> Vec<FixedBitSet> {
        self.follow(layout);
        if !self.planned.contains_key(&pod) {
            return Vec::new();
        }
        self.latest = Some(pod);
        let size = self.space.scale.size(layout.snapshot().pod(pod));
        let mut sets = match &self.room {
            Room::Booked(bookings) => self.offers_around_bookings(layout, bookings, pod, &size),
            Room::Shared(reserve) => {
                let with_room = self.space.with_room(layout, pod, &size, None);
                let unreserved = reserve.as_ref().map(|reserve| reserve.open_to(pod, &with_room));
                unreserved.into_iter().chain([with_room]).collect()
            }
        };
        sets.retain(|nodes| !nodes.is_clear());
        sets.dedup();
        sets
    }

    fn offers_around_bookings(
        &self,
        layout: &Layout<'_>,
        bookings: &Bookings<'_>,
        pod: PodId,
        size: &[i64],
    ) -> Vec<FixedBitSet> {
        let Some(planned) = bookings.node_of(pod) else { return Vec::new() };
        let with_room = self.space.with_room(layout, pod, size, Some(planned));
        let roomy = || with_room.ones().map(NodeId::at);
        let harmless = roomy().filter(|&node| bookings.is_harmless(&self.space, pod, node)).collect_vec();
        let evenest = evenest(layout, pod, &harmless);
        let aims = self.aims && (evenest.contains(&planned) || !harmless.contains(&planned));
        let aimed = aims.then(|| roomy().filter(|&node| node == planned).collect_vec());
        let as_set = |nodes: Vec<NodeId>| {
            let mut set = FixedBitSet::with_capacity(layout.snapshot().nodes().len());
            set.extend(nodes.into_iter().map(NodeId::index));
            set
        };
        let sets = aimed.into_iter().chain([evenest, harmless]).map(as_set).chain([with_room]);
        sets.take(if self.is_in_flux { 1 } else { usize::MAX }).collect()
    }

    /// Updates the room and the bookings after a command, whether it was accepted or not.
    fn settle(&mut self, layout: &Layout<'_>, origin: NodeId, pods: &[PodId]) {
        self.follow(layout);
        let tried = std::mem::take(&mut self.landings);
        tried.iter().for_each(|&(_, node)| self.space.measure(layout, node));
        for &pod in pods {
            let landing = layout.node_of(pod).filter(|&node| node != origin);
            landing.into_iter().for_each(|node| self.space.keep(layout, node));
            let rehearsed = tried.iter().find(|&&(other, _)| other == pod).map(|&(_, node)| node);
            match (&mut self.room, rehearsed) {
                (Room::Booked(bookings), _) if landing.is_some() => bookings.cancel(pod),
                // A move that was only tried still needs its place.
                (Room::Booked(bookings), Some(node)) => bookings.book(pod, node),
                _ => {}
            }
        }
    }

    fn follow(&mut self, layout: &Layout<'_>) {
        let Some(pod) = self.latest.take() else { return };
        let landing = layout.node_of(pod).filter(|&node| Some(node) != layout.snapshot().node_of(pod));
        let Some(landing) = landing else { return };
        self.space.measure(layout, landing);
        if let Room::Booked(bookings) = &mut self.room {
            bookings.arrive(&self.space, pod, landing);
        }
        self.landings.push((pod, landing));
    }
}

/// Those of the nodes that the pod would take beyond `max_utilization` if the replacements that have no node yet came
/// too. The layout has each of those on its likeliest node, but the scheduler may choose any other that has room.
pub(super) fn contested_nodes(
    planner: &Planner<'_>,
    rules: PackingRules,
    pod: PodId,
    nodes: &FixedBitSet,
) -> FixedBitSet {
    let snapshot = planner.snapshot();
    let layout = planner.layout();
    let unplaced = &planner.state.scheduler.expected.pods;
    let scale = Scale::new(unplaced.iter().chain([&pod]).map(|&pod| snapshot.pod(pod)), rules.max_utilization);
    let others = unplaced.iter().map(|&other| (layout.node_of(other), scale.size(snapshot.pod(other)))).collect_vec();
    let is_contested = |&node: &NodeId| {
        let free = scale.free(layout, node).collect_vec();
        let mut sum = scale.size(snapshot.pod(pod));
        let rivals = others.iter().filter(|(likeliest, size)| *likeliest != Some(node) && fits(size, &free));
        rivals.for_each(|(_, size)| add(&mut sum, size, 1));
        !fits(&sum, &free)
    };
    nodes.ones().map(NodeId::at).filter(|node| !others.is_empty() && is_contested(node)).map(NodeId::index).collect()
}

/// Those of the nodes that are best for the pod's soft rules over hosts, to within their `maxSkew`.
fn evenest(layout: &Layout<'_>, pod: PodId, nodes: &[NodeId]) -> Vec<NodeId> {
    let mut nodes = nodes.to_vec();
    for rule in SoftRule::all_about(layout, pod).into_iter().filter(SoftRule::is_over_hosts) {
        let counts = rule.others(layout, pod).nodes;
        let count = |&node: &NodeId| counts.value_at(node).unwrap_or(0);
        let lowest = nodes.iter().map(count).min().unwrap_or(0);
        nodes.retain(|node| count(node) - lowest < rule.max_skew);
    }
    nodes
}
